import re

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import credo
from credo.analysis.checks import check
from credo.analysis.checks.sensitivity import stretched
from credo.analysis.prior_draws import JointPrior
from tests.regression import worlds


@pytest.mark.parametrize("family", worlds.ALL)
def test_checks_are_quiet_on_data_from_the_model(family):
    table = worlds.sample_table(family, seed=1)
    found = credo.regress("y ~ x", table, rng=0, **worlds.options(family)).check()
    assert {*found["check"]} >= {"calibration", "curvature", "outliers", "prior predictive"}
    assert found.fired == []


def test_checks_are_quiet_on_small_groups_trials_and_known_errors(simulate):
    rng, data = np.random.default_rng(0), simulate("poisson", 200, groups=100)
    assert credo.regress("y ~ a + g + (1 | site)", data, family="poisson", rng=0).check().ok
    data = data.assign(n=rng.integers(1, 40, 200), se=rng.uniform(0.1, 5, 200))
    counted = data.assign(y=rng.binomial(data.n, special.expit(data.a)))
    assert credo.regress("y ~ a", counted, trials="n", rng=0).check().ok
    assert (
        credo.regress("y ~ a", data.assign(y=rng.normal(data.a, data.se)), se="se", rng=0)
        .check()
        .ok
    )


def test_checks_are_quiet_on_many_coefficients_that_are_truly_zero(simulate):
    data = simulate("normal", 450).assign(site=[f"s{row % 90}" for row in range(450)])
    assert credo.regress("y ~ a + g + site", data, method="mle").check().fired == []


def ordinal_with_unlike_slopes(data, rng):
    below = special.expit(np.c_[-1.5 + 0 * data.a, 1.5 - 1.2 * data.a.clip(-2, 2)])
    return (rng.random((len(data), 1)) > below).sum(axis=1)


_BROKEN = [
    ("calibration", "logistic", lambda d, r: r.random(400) < 0.3 + 0.68 * (d.a > 0.5), "predicts"),
    ("curvature", "logistic", lambda d, r: r.logistic(d.a + d.b**2 - 1) > 0, 'along "b"'),
    ("overdispersion", "poisson", lambda d, r: r.poisson(r.gamma(2, 2, 400)), "negbinomial"),
    ("overdispersion", "poisson", lambda d, r: r.binomial(6, 0.7, 400), "too wide"),
    (
        "excess zeros",
        "negbinomial",
        lambda d, r: r.poisson(6, 400) * (r.random(400) < 0.8),
        "are 0",
    ),
    ("outliers", "normal", lambda d, r: r.normal(d.a + 7 * (d.index == 211)), "row 212"),
    ("outliers", "poisson", lambda d, r: r.poisson(3 + 22 * (d.index == 4)), "row 5"),
    ("equal spread", "normal", lambda d, r: r.normal(3 * d.a, np.exp(d.a / 2)), "at higher"),
    ("symmetry", "student", lambda d, r: d.a - r.exponential(size=400), "low side"),
    ("proportional odds", "ordinal-logit", ordinal_with_unlike_slopes, '"a" acts differently'),
]


@pytest.mark.parametrize(("name", "family", "outcome", "words"), _BROKEN)
def test_each_check_fires_on_data_built_to_break_it(name, family, outcome, words, simulate):
    data = simulate("normal", 400)
    data["y"] = outcome(data, np.random.default_rng(1))
    found = credo.regress("y ~ a + b", data, family=family, rng=0).check()
    assert name in found.fired
    assert words in found["sentence"][found["check"] == name][0]


@pytest.mark.parametrize(
    "priors",
    [{"Intercept": credo.Normal(0, 0.1), "sigma": 1.0}, credo.NormalInverseGamma(0.0, 1.0, 20, 2)],
)
def test_the_prior_check_fires_on_priors_in_the_wrong_units(priors, simulate):
    assert (
        "prior predictive"
        in credo.regress("y ~ a", simulate("normal"), priors=priors).check().fired
    )


def test_advice_can_be_followed(simulate):
    rng, data = np.random.default_rng(0), simulate("normal", 600)
    costs = data.assign(y=rng.gamma(2, np.exp(data.a)) * (rng.random(600) > 0.23))
    found = credo.regress("y ~ a", costs, rng=0).check()
    assert (
        'family="gamma" with zeros="hurdle"'
        in found["sentence"][found["check"] == "excess zeros"][0]
    )
    assert credo.regress("y ~ a", costs, family="gamma", zeros="hurdle", rng=0).check().ok
    wide = data.assign(y=np.exp(rng.normal(data.a, np.exp(data.a / 2))))
    found = credo.regress("log(y) ~ a", wide, rng=0).check()
    assert found["sentence"][found["check"] == "equal spread"][0].endswith(
        'Try a formula for sigma, as in "; sigma ~ x".'
    )
    assert credo.regress("log(y) ~ a; sigma ~ a", wide, rng=0).check().ok


def test_residuals_are_checked_along_time_in_any_order(simulate):
    rows = worlds.r_table("datasets", "Seatbelts")
    rows = rows.assign(when=pd.date_range("1969", periods=192, freq="MS"))
    fit = credo.regress("DriversKilled ~ law + PetrolPrice", rows, family="normal", method="mle")
    residuals = rows.DriversKilled - fit.predict()["mean"]
    found = fit.check(rows.sample(frac=1, random_state=0))
    [sentence] = found["sentence"][found["check"] == "serial correlation"]
    stated = float(re.search(r'"when" have a correlation of ([\d.]+)', sentence)[1])
    assert stated == pytest.approx(residuals.autocorr(), abs=0.02)
    panel = simulate("poisson", groups=30).assign(year=lambda own: own.index // 60)
    found = credo.regress("y ~ a + g + (1 | site)", panel, family="poisson", rng=0).check()
    assert "serial correlation" in found["check"]
    assert found.ok


def test_a_column_that_counts_off_a_series_is_a_time_under_any_name():
    def along(formula, rows):
        found = credo.regress(formula, rows, family="normal", method="mle").check()
        return [own.sentence for own in found.findings if own.name == "serial correlation"]

    rows = worlds.r_table("datasets", "Seatbelts")[["DriversKilled", "law", "rear"]]
    [sentence] = along("DriversKilled ~ law", rows.assign(mes=np.arange(192)))
    assert "ar1(mes)" in sentence
    assert not along("DriversKilled ~ law", rows.assign(row_id=np.arange(192)))
    assert not along("DriversKilled ~ law", rows.sort_values("DriversKilled").assign(n=range(192)))
    chicks = worlds.r_table("datasets", "ChickWeight").rename(columns={"Time": "dia"})
    [sentence] = along("weight ~ dia + (1 | Chick)", chicks)
    assert '"dia" have a correlation' in sentence


def test_the_prior_check_states_the_share_of_all_the_rows():
    fit = credo.regress("default ~ student", worlds.r_table("ISLR", "Default"), method="map")
    assert fit.check()["sentence"][-1].endswith("it is 0.0333.")


def test_censored_rows_are_filled_in(simulate):
    data = simulate("normal").assign(y=lambda rows: rows.y.clip(upper=10.5))
    assert credo.regress("censored(y, high=10.5) ~ a + g", data, rng=0).check().ok
    assert not credo.regress("y ~ a + g", data, rng=0).check().ok


def test_weights_are_repeated_rows():
    cells = {"x": [0, 0, 1, 1, 2, 2, 3, 3], "y": [0, 1] * 4, "n": [90, 10, 40, 60, 45, 55, 10, 90]}
    rows = {name: np.repeat(cells[name], cells["n"]) for name in "xy"}
    weighted = credo.regress("y ~ x", cells, weights="n", rng=0).check()
    assert weighted.fired == credo.regress("y ~ x", rows, rng=0).check().fired != []


def test_a_long_table_is_sampled_but_searched_whole_for_outliers(simulate, monkeypatch):
    monkeypatch.setattr(check, "_MOST_ROWS", 50)
    data = simulate("normal", 1000)
    data.loc[500, "y"] += 9
    found = credo.regress("y ~ a + g", data, method="mle").check()
    assert found.fired == ["outliers"]
    assert "one in 20" in found.summary()


def test_prior_draws_follow_the_printed_priors(simulate):
    priors = {"Intercept": credo.Normal(3, 2), "sigma": credo.Normal(0, 1)}
    data = simulate("normal", 60, groups=6).assign(a=lambda rows: rows.a + 5)
    fit = credo.regress("y ~ a + (1 | site)", data, priors=priors, rng=0)
    centred = JointPrior(fit.priors).sample(4000, np.random.default_rng(0))
    draws = dict(zip(fit.model.names, fit.model.printed(centred), strict=True))
    truths = {
        "Intercept": stats.norm(3, 2),
        "a": stats.norm(0, 2.5 * data.y.std() / data.a.std()),
        "sigma": stats.halfnorm(),
        "sd(Intercept|site)": stats.expon(0, data.y.std()),
    }
    for name, truth in truths.items():
        assert stats.kstest(draws[name], truth.cdf).pvalue > 1e-3, name
    assert (
        stats.kstest(draws["Intercept|site[2]"] / draws["sd(Intercept|site)"], "norm").pvalue > 1e-3
    )


def test_sensitivity_is_the_closed_form_under_each_prior():
    priors = {"Intercept": credo.Normal(0, 0.5), "sigma": 1.0}
    found = credo.regress("y ~ 1", {"y": [1.0, 1.5, 0.5, 2.0]}, priors=priors, rng=0).sensitivity()
    for side, sd in {"tighter": 0.25, "fitted": 0.5, "wider": 1.0}.items():
        assert found[side] == pytest.approx([5 / (4 + sd**-2)], abs=0.03)
    assert found.sensitive == ["Intercept"]
    assert found["flips"].tolist() == [True]


def test_sensitivity_moves_the_default_priors(simulate):
    assert not credo.regress("y ~ a", simulate("logistic", 1000), rng=0).sensitivity().sensitive
    separated = {"g": [0, 0, 0, 0, 1, 1, 1], "y": [0, 1, 0, 1, 1, 1, 1]}
    found = credo.regress("y ~ g", separated, rng=0).sensitivity()
    assert found.sensitive[0] == "g"
    assert found["tighter"][1] < found["fitted"][1] < found["wider"][1]
    few = credo.regress("y ~ a + (1 | site)", simulate("normal", 90, groups=3), rng=0).sensitivity()
    assert "sd(Intercept|site)" in few.sensitive


@pytest.mark.parametrize(
    "prior",
    [
        credo.Normal(1, 2),
        credo.StudentT(5, 1, 2),
        credo.HalfNormal(3),
        credo.Exponential(rate=2),
        credo.Gamma(2, rate=0.1),
        credo.Uniform(1, 4),
        credo.Truncated(credo.Normal(0, 2), 0),
    ],
)
def test_a_wider_prior_has_twice_the_sd(prior):
    assert stretched(prior, 2.0).sd == pytest.approx(2 * prior.sd)
