import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import special, stats

import credo
from credo.data.chunks.base import Chunks
from credo.data.table import as_table
from tests.regression import worlds


def by_hand(fit, data, **changes):
    """Each row's prediction with some columns changed, as (rows, levels or 1)."""
    return fit.predict_draws(data.assign(**changes)).mean(axis=0).reshape(len(data), -1)


@pytest.mark.parametrize("family", worlds.ALL)
def test_effects_are_what_changing_the_data_does(family, world):
    fit, data = world(family, "y ~ x * z + x^2 + g")
    data = data[:10]  # So few that no polynomial stands in for any draw.
    slope = (by_hand(fit, data, x=data.x + 1e-4) - by_hand(fit, data, x=data.x - 1e-4)) / 2e-4
    found = fit.effects("x", data=data)
    np.testing.assert_allclose(found["mean"], slope.mean(axis=0), atol=1e-6)
    levels = [
        (by_hand(fit, data, g=own) - by_hand(fit, data, g="a")).mean(axis=0) for own in "bcdef"
    ]
    np.testing.assert_allclose(fit.effects("g", data=data)["mean"], np.ravel(levels), atol=1e-9)


def test_the_slope_under_an_interaction_and_a_square_has_its_own_interval(fitted):
    fit, data = fitted("normal", "y ~ a * b + a^2 + g")
    draws = fit.draws
    truth = draws["a"] + draws["a:b"] * data.b.mean() + 2 * draws["a^2"] * data.a.mean()
    row = fit.effects("a", prob=0.8).table().iloc[0]
    expected = [truth.mean(), truth.std(ddof=1), *np.quantile(truth, [0.1, 0.9])]
    assert row[["mean", "sd", "lower", "upper"]].tolist() == pytest.approx(expected, rel=1e-6)


def test_splines_logs_and_groups(fitted):
    fit, data = fitted("logistic", "y ~ spline(a, 3) + log(b + 5) + (1 + a | site)", groups=8)
    data = data[:100]
    for name in "ab":
        rise = by_hand(fit, data, **{name: data[name] + 0.5}) - by_hand(fit, data)
        found = fit.effects(name, by="site", change=0.5, data=data)
        truth = pd.Series(rise[:, 0]).groupby(data.site).mean()
        assert found["by"].tolist() == [*map(str, truth.index)]
        np.testing.assert_allclose(found["mean"], truth, atol=1e-9)
    assert fit.effects()["variable"].tolist() == ["a", "b"]


def test_a_point_estimate_has_the_coefficients_own_interval(simulate):
    fit = credo.regress("y ~ a", simulate("normal", 12), method="mle")
    ours, theirs = fit.effects("a").table().iloc[0], fit.table().iloc[1]
    for name in ("estimate", "se", "lower", "upper"):
        assert ours[name] == pytest.approx(theirs[name], rel=1e-6)


def test_ratios_of_averages_and_of_odds(simulate):
    data = simulate("logistic")
    fit = credo.regress("y ~ a + g", data, method="mle")
    low, high = (fit.predict(data.assign(a=value))["mean"].mean() for value in (-1, 2))
    odds = high / (1 - high) / (low / (1 - low))
    for scale, truth in {"difference": high - low, "ratio": high / low, "odds": odds}.items():
        assert fit.effects("a", between=(-1, 2), scale=scale)["estimate"] == pytest.approx([truth])
    assert fit.curve("a", at=[-1, 2])["estimate"] == pytest.approx([low, high])


def test_weights_trials_chunks_and_missing_rows_change_nothing(simulate):
    data = simulate("logistic", 90).assign(w=np.arange(90) % 3, n=1 + np.arange(90) % 2)
    data.loc[4, "y"], data.loc[5, "a"] = np.nan, np.nan
    counted = data.assign(y=data.y * data.n)
    fit = credo.regress("y ~ a * g", counted, weights="w", trials="n", method="mle")
    rows = data.loc[data.index.repeat(data.w * data.n)].dropna()
    truth = credo.regress("y ~ a * g", rows, method="mle").effects(by="g")["estimate"]
    assert fit.effects(by="g")["estimate"] == pytest.approx(truth, rel=1e-5)
    parts = [as_table(counted[start:stop]) for start, stop in ((0, 1), (1, 50), (50, 50), (50, 90))]
    found = fit.effects(by="g", data=Chunks(parts, counted.columns))
    assert sorted(found["estimate"]) == pytest.approx(sorted(truth), rel=1e-5)


def test_effects_follow_units_and_ignore_offsets(simulate):
    data = simulate("normal")
    plain = credo.regress("y ~ a + a^2", data, method="mle").effects("a")["estimate"]
    moved = data.assign(a=1.7e9 + 1e3 * data.a, y=1e9 + data.y)
    found = credo.regress("y ~ a + a^2", moved, method="mle").effects("a")["estimate"]
    assert 1e3 * found == pytest.approx(plain, rel=1e-5)


def test_a_variable_with_no_slope_gets_a_stated_change(simulate):
    data = simulate("normal").assign(b=lambda rows: rows.b.clip(0), d=lambda rows: 1 * (rows.a > 1))
    fit = credo.regress("y ~ I(a > 0) + sqrt(b) + d + offset(site)", data, method="mle")
    found = fit.effects()
    assert found["contrast"].tolist() == ["+1", f"+{data.b.std(ddof=0):.2g}", "1 vs 0"]
    crossing = ((data.a > -1) & (data.a <= 0)).mean() * fit.coef["I(a > 0)"]
    assert found["estimate"][[0, 2]] == pytest.approx([crossing, fit.coef["d"]])


def test_within_splits_a_number_at_its_quartiles(fitted):
    fit, data = fitted("normal", "y ~ a * b + a^2 + g")
    slopes = fit.coef["a"] + fit.coef["a:b"] * data.b + 2 * fit.coef["a^2"] * data.a
    truth = slopes.groupby(pd.qcut(data.b, 4), observed=True).mean()
    np.testing.assert_allclose(fit.effects("a", within="b")["mean"], truth, rtol=1e-6)


@pytest.mark.parametrize("family", ["logistic", "poisson"])
def test_a_polynomial_stands_in_for_most_draws_only_where_it_is_close(family, simulate):
    for rows in (12, 900):
        data = simulate(family, rows)
        fit = credo.regress("y ~ a", data, family=family, rng=0)
        mean = special.expit if family == "logistic" else np.exp
        found = fit.effects("a", change=1, data=data.loc[data.index.repeat(900 // rows)]).draws[0]
        chosen = np.arange(len(found)) * fit.draws["a"].size // len(found)
        start, slope = (fit.draws[name].ravel()[chosen[::7]] for name in ("Intercept", "a"))
        eta = start + np.outer(data.a, slope)
        truth = (mean(eta + slope) - mean(eta)).mean(axis=0)
        assert (found[::7] - truth).std() < (1e-9 if rows == 12 else 0.02) * truth.std()


def test_tables_come_back_in_the_kind_of_frame_that_went_in(fitted, reloaded):
    fit, data = fitted("logistic")
    assert isinstance(fit.effects("a").table(), pd.DataFrame)
    loaded = reloaded(fit)
    with pytest.raises(credo.CredoError, match="data="):
        loaded.effects("a")
    assert isinstance(
        loaded.effects("a", data=data[["a", "g"]].to_dict("list")).table(), pl.DataFrame
    )


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        ({"variable": "aa"}, 'Did you mean "a"'),
        ({"variable": "a", "by": "gg"}, 'no column "gg"'),
        ({"variable": "g", "change": 1}, "has levels"),
        ({"variable": "a", "change": 0}, "other than 0"),
        ({"variable": "g", "between": ("p", "z")}, 'no level "z"'),
        ({"variable": "a", "between": (0, "x")}, "finite number"),
        ({"between": (0, 1)}, "one variable"),
        ({"scale": "odds"}, "Only a probability"),
        ({"prob": 95}, "between 0 and 1"),
        ({"data": {"a": [None], "g": ["p"]}}, "No row"),
    ],
)
def test_bad_requests(request_, message, fitted):
    with pytest.raises(credo.CredoError, match=message):
        fitted("normal")[0].effects(**request_)


def test_odds_and_rate_ratios(fitted):
    fit, _ = fitted("poisson")
    found = fit.ratios()
    assert found["parameter"].tolist() == ["a", "g[q]", "g[r]"]
    truth = np.quantile(np.exp(fit.draws["g[q]"]), [0.5, 0.025, 0.975])
    assert [found[name][1] for name in ("ratio", "lower", "upper")] == pytest.approx(
        truth, rel=1e-5
    )
    assert "Rate ratios" in found.summary()
    cells = {"x": [0, 0, 1, 1], "y": [0, 1, 0, 1], "n": [30, 10, 15, 25]}
    odds = credo.regress("y ~ x", cells, weights="n", method="mle").ratios()
    woolf = np.exp(stats.norm.ppf(0.975) * np.sqrt((1 / np.array(cells["n"])).sum()))
    assert [odds["ratio"][0], odds["upper"][0]] == pytest.approx([5, 5 * woolf])
    with pytest.raises(credo.ParameterError, match='scale="odds"'):
        fitted("probit")[0].ratios()


def test_the_probability_of_a_statement(fitted):
    fit, _ = fitted("softmax", "y ~ a * b + a^2 + g")
    a, q, square = (fit.draws[name] for name in ("v/a", "v/g[q]", "w/a^2"))
    truths = {
        "v/a > v/g[q]": a > q,
        "0.5<`v/a`<=0.8 or not exp(v/g[q]) > 2": (a > 0.5) & (a <= 0.8) | (np.exp(q) <= 2),
        "abs(w/a^2) < v/a^2 / 2 + 0.1 & -v/a < -.6": (abs(square) < fit.draws["v/a^2"] / 2 + 0.1)
        & (a > 0.6),
    }
    for statement, truth in truths.items():
        assert 0 < fit.probability(statement) == truth.mean() < 1


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("a", "Cannot read"),
        ("a = 0", "Cannot read"),
        ("g[z] > 0", r'no parameter "g\[z\]"'),
        ("open('made') > 0", 'no parameter "open"'),
        ("a.real > 0", "no parameter"),
        ("log(g[r]) > 0", "no value"),
        ("(" * 240 + "a > 0" + ")" * 240, "Cannot read"),
        ("a > " + "9" * 400, "Cannot read"),
        ("a + " * 200 + "a > 0", "500 characters"),
    ],
)
def test_bad_statements(statement, message, fitted):
    with pytest.raises(credo.CredoError, match=message):
        fitted("normal")[0].probability(statement)


def test_row_weights_show_the_outliers(simulate):
    data = simulate("normal", 60)
    data.loc[7, "y"] += 30
    data.loc[9, "a"] = np.nan
    found = credo.regress("y ~ a", data, family="student", rng=0).row_weights(keep=True)
    assert found.weight.idxmin() == 7
    assert found.weight[7] < 0.02 < 0.2 < found.weight.drop(7).min()
    assert found.weight.isna().equals(data.a.isna())
    # At the estimate, they are the weights under which least squares gives the same line.
    fit, data = credo.regress("y ~ a", data, family="student", method="mle"), data.dropna()
    weights = fit.row_weights(data).weight
    line = np.polyfit(data.a, data.y, 1, w=np.sqrt(weights))
    assert line == pytest.approx([fit.coef["a"], fit.coef["Intercept"]], rel=1e-6)
    assert weights.mean() == pytest.approx(1, abs=1e-6)
    with pytest.raises(credo.ParameterError, match="student"):
        credo.regress("y ~ a", data, method="mle").row_weights()
