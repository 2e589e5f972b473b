"""Results from R, mpmath and closed forms."""

import math

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import special, stats

import credo
from credo.families.registry import find_family
from tests.regression.worlds import r_table

LINE = {"x": [0, 1, 2, 3, 4, 5], "y": [1, 3, 2, 5, 4, 6]}
RANKS = {"x": range(1, 10), "y": [0, 0, 1, 0, 1, 2, 1, 2, 2]}


def mle(formula, table, **keywords):
    return credo.regress(formula, table, method="mle", **keywords)


def close(mapping, wanted, tolerance=1e-9):
    assert list(mapping.values())[: len(wanted)] == pytest.approx(wanted, rel=tolerance)


def test_separation_has_no_estimate_but_has_a_mode_and_a_posterior():
    table = {"g": [0, 0, 0, 0, 1, 1, 1], "y": [0, 1, 0, 1, 1, 1, 1]}
    with pytest.raises(credo.FitError, match=r'separated.*"g" grows'):
        mle("y ~ g", table)
    priors = dict.fromkeys(["Intercept", "g"], credo.Normal(0, 2.5))
    mode = credo.regress("y ~ g", table, method="map", priors=priors)
    close(mode.coef, [0.26492535632360503, 1.911091998956887])
    posterior = credo.regress("y ~ g", table, rng=0)
    assert posterior.diagnostics.ok
    assert "separated" in posterior.summary()
    with pytest.raises(credo.FitError, match="improper"):
        credo.regress("y ~ g", table, priors=dict.fromkeys(priors, credo.Flat()))


def test_timestamps_as_a_predictor():
    table = {"t": 1.7e9 + 86400 * np.arange(8), "y": [0, 0, 1, 0, 1, 0, 1, 1]}
    fit = mle("y ~ t", table)
    assert fit.coef["t"] == pytest.approx(6.8759763911872454e-6, rel=1e-9)
    ends = fit.predict(table)["mean"].to_numpy()[[0, -1]]
    assert ends == pytest.approx([0.11112555943768089, 0.8888744405623191], rel=1e-9)


@pytest.mark.parametrize("pair", [(False, True), ("no", "yes"), ("N", "Y"), ("z", "YES"), (2, 1)])
def test_the_event_is_yes_however_it_is_spelled(pair):
    table = {"x": range(8), "y": [pair[i] for i in [0, 0, 1, 0, 1, 0, 1, 1]]}
    close(mle("y ~ x", table).coef, [-2.079295260695023, 0.594084360198578])
    close(mle("y ~ x", table, event=pair[0]).coef, [2.079295260695023, -0.594084360198578])


@pytest.mark.parametrize("family", ["logistic", "probit"])
def test_trials_are_rows_counted_together(family):
    table = {"x": [0, 1, 2, 3], "k": [0, 2, 3, 7], "n": [4, 5, 6, 7]}
    y = np.concatenate([np.arange(n) < k for k, n in zip(table["k"], table["n"], strict=True)])
    rows = {"x": np.repeat(table["x"], table["n"]), "y": y}
    for method in ("mle", "map"):
        counted = credo.regress("k ~ x", table, trials="n", family=family, method=method)
        single = credo.regress("y ~ x", rows, family=family, method=method)
        close(counted.coef, list(single.coef.values()))
        close(counted.sd, list(single.sd.values()), 1e-7)
        ways = np.log(special.comb(table["n"], table["k"])).sum()
        assert counted.loglik == pytest.approx(single.loglik + ways)


def test_probit_is_not_clipped():
    fit = mle("y ~ 0 + x", {"x": [-12, -1], "y": [1, 0]}, family="probit", priors={"x": 1})
    assert fit.loglik == pytest.approx(-75.58342678059225, rel=1e-13)


@pytest.mark.parametrize(
    ("family", "wanted"),
    [("ordinal-logit", -40.45867514538708), ("ordinal-probit", -804.6084420137538)],
)
def test_a_middle_category_far_in_the_tail(family, wanted):
    for eta in (-40.0, 41.0):
        value = find_family(family).log_density(1.0, eta, 1.0, 0.0, top=2.0)
        assert value == pytest.approx(wanted, rel=1e-13)


def test_cut_points_and_the_order_of_text():
    wanted = [1.2483056228209362, 4.320355941379453, 8.162700286829908]
    close(mle("y ~ x", RANKS, family="ordinal-logit").coef, wanted)
    order = ["low", "mid", "high"]
    words = RANKS | {"y": [order[y] for y in RANKS["y"]]}
    with pytest.raises(credo.DataError, match="levels="):
        mle("y ~ x", words, family="ordinal-logit")
    close(mle("y ~ x", words, family="ordinal-logit", levels=order).coef, wanted)
    declared = pd.DataFrame(words | {"y": pd.Categorical(words["y"], order, ordered=True)})
    close(mle("y ~ x", declared).coef, wanted)


def test_a_declared_level_with_no_rows_is_kept():
    table, keywords = RANKS, {"family": "ordinal-logit", "levels": [-1, 0, 0.5, 1, 2, 3]}
    estimate = mle("y ~ x", table, **keywords)
    low, high = 4.320355941379453, 8.162700286829908
    close(estimate.coef, [1.2483056228209362, -math.inf, low, low, high, math.inf])
    assert estimate.predict(table).select("-1", "0.5", "3").to_numpy().max() == 0
    mode = credo.regress("y ~ x", table, method="map", **keywords)
    assert mode.coef["cut[2]"] == pytest.approx(mode.coef["cut[3]"])
    posterior = credo.regress("y ~ x", table, rng=0, **keywords)
    chances = posterior.predict(table).to_numpy()
    assert posterior.diagnostics.ok
    assert chances.min() > 0
    np.testing.assert_allclose(chances.sum(axis=1), 1)


def test_frequency_weights_against_r():
    table = r_table("MASS", "housing")
    keywords = {"weights": "Freq", "levels": ["Low", "Medium", "High"]}
    formula = "Sat ~ Infl + Type + Cont"
    assert mle(formula, table, family="ordinal-logit", **keywords).loglik == pytest.approx(
        -3479.149 / 2, abs=1e-3
    )
    assert mle(formula, table, family="softmax", **keywords).loglik == pytest.approx(
        -3470.084 / 2, abs=1e-3
    )


def test_least_squares_intervals_are_exact():
    import statsmodels.formula.api as smf

    table = pd.DataFrame(LINE, index=list("abcdef"))
    theirs, ours = smf.ols("y ~ x", table).fit(), mle("y ~ x", table)
    close(ours.sd, theirs.bse.tolist())
    assert (ours.loglik, ours.coef["sigma"]) == pytest.approx((theirs.llf, theirs.scale**0.5))
    np.testing.assert_allclose(ours.table()[["lower", "upper"]][:2], theirs.conf_int())
    wanted = theirs.get_prediction().summary_frame()
    for interval, prefix in (("mean", "mean_ci"), ("outcome", "obs_ci")):
        found = ours.predict(table, interval=interval)
        assert list(found.index) == list("abcdef")
        np.testing.assert_allclose(found, wanted[["mean", f"{prefix}_lower", f"{prefix}_upper"]])


def test_the_origin_does_not_change_the_predictive_spread():
    shifted = LINE | {"x": np.add(LINE["x"], 500)}
    one = credo.regress("y ~ x", LINE, rng=0).predict({"x": [2.5]}, interval="outcome")
    other = credo.regress("y ~ x", shifted, rng=0).predict({"x": [502.5]}, interval="outcome")
    np.testing.assert_allclose(one, other, rtol=1e-4)


def test_the_flat_posterior_of_a_line_is_students():
    rng = np.random.default_rng(0)
    table = {"x": rng.normal(size=12), "y": rng.normal(size=12)}
    flat = dict.fromkeys(["Intercept", "x", "sigma"], credo.Flat())
    fit, estimate = credo.regress("y ~ x", table, priors=flat, rng=0), mle("y ~ x", table)
    exact = stats.t(9, estimate.coef["x"], estimate.sd["x"] * (10 / 9) ** 0.5)
    for level in (0.05, 0.5, 0.95):
        error = 4 * (level * (1 - level) / fit.diagnostics.tail_ess) ** 0.5
        assert np.mean(fit.draws["x"] < exact.ppf(level)) == pytest.approx(level, abs=error)


def test_known_standard_errors_weight_the_mean():
    table = {"y": np.array([28, 8, -3, 7.0]), "s": np.array([15, 10, 16, 11.0])}
    fit, precision = mle("y ~ 1", table, se="s"), table["s"] ** -2
    mean = precision @ table["y"] / precision.sum()
    assert (fit.coef, fit.sd) == (
        {"Intercept": pytest.approx(mean)},
        {"Intercept": pytest.approx(precision.sum() ** -0.5)},
    )
    assert fit.loglik == pytest.approx(stats.norm(mean, table["s"]).logpdf(table["y"]).sum())
    robust = mle("y ~ 1", table, se="s", family="student", priors={"df": 3})
    rows = stats.t(3, robust.coef["Intercept"], table["s"])
    assert robust.loglik == pytest.approx(rows.logpdf(table["y"]).sum())


@pytest.mark.parametrize("method", ["mle", "posterior"])
@pytest.mark.parametrize("family", ["normal", "student"])
def test_an_exact_fit_has_sigma_zero(family, method):
    x = np.arange(21.0)
    table = {f"x{k}": x**k for k in range(1, 6)} | {"y": sum(x**k for k in range(6))}
    fit = credo.regress("y ~ .", table, family=family, method=method)
    close(fit.coef, [1] * 6 + [0], 1e-7)
    assert "exactly" in fit.summary()


def test_a_badly_conditioned_polynomial():
    import mpmath

    rng = np.random.default_rng(0)
    x = rng.uniform(-9, -3, 60)
    table = {f"x{k}": x**k for k in range(1, 11)} | {"y": np.sin(x) + rng.normal(0, 0.01, 60)}
    with mpmath.workdps(80):
        design = mpmath.matrix(np.column_stack([np.ones(60), *list(table.values())[:-1]]).tolist())
        exact = mpmath.lu_solve(design.T * design, design.T * mpmath.matrix(table["y"].tolist()))
    close(mle("y ~ .", table).coef, [float(value) for value in exact], 1e-4)


def test_limits_of_df_and_shape_are_the_simpler_family():
    rng = np.random.default_rng(0)
    table = {"x": rng.normal(size=80), "y": rng.integers(3, 6, 80)}
    for family, simpler, name in (("negbinomial", "poisson", "shape"), ("student", "normal", "df")):
        fit, plain = (mle("y ~ x", table, family=each) for each in (family, simpler))
        assert fit.coef[name] == math.inf
        assert (fit.coef["x"], fit.loglik) == pytest.approx((plain.coef["x"], plain.loglik))
        assert f"infinite {name}" in fit.summary()
        assert np.isfinite(fit.predict(table, interval="outcome").to_numpy()).all()


def test_a_robust_fit_finds_the_better_mode_and_weighs_both():
    table = r_table("robustbase", "starsCYG").set_axis(["x", "y"], axis=1)
    fit = mle("y ~ x", table, family="student", priors={"df": 1})
    assert (fit.coef["x"], fit.loglik) == pytest.approx((2.33, -49.52), abs=0.01)
    assert "second mode" in fit.summary()
    assert "x is -0.641" in fit.summary()

    priors = dict.fromkeys(["Intercept", "x", "sigma"], credo.Flat()) | {"df": 1}
    posterior = credo.regress("y ~ x", table, family="student", priors=priors, rng=0)
    slope, level, sigma = np.ix_(
        np.arange(-2.975, 6, 0.05), np.arange(4.4, 5.5, 0.02), np.arange(0.1, 0.8, 0.02)
    )
    rows = zip(table["x"] - 4.4, table["y"], strict=True)
    grid = np.exp(sum(np.log(sigma / (sigma**2 + (y - level - slope * x) ** 2)) for x, y in rows))
    share = grid[slope.ravel() < 0.5].sum() / grid.sum()
    error = 4 * (share * (1 - share) / posterior.diagnostics.bulk_ess) ** 0.5
    assert posterior.diagnostics.ok
    assert np.mean(posterior.draws["x"] < 0.5) == pytest.approx(share, abs=error)


def test_default_priors_belong_to_the_centred_model():
    rng = np.random.default_rng(0)
    year, g = rng.integers(2000, 2021, 400), rng.choice(["a", "b"], 400)
    y = 0.28 * (year - 2010) * (g == "b") + rng.normal(size=400)
    fit = credo.regress("y ~ year * g", {"year": year, "g": g, "y": y}, rng=0)
    assert fit.coef["year:g[b]"] == pytest.approx(0.28, abs=4 * fit.sd["year:g[b]"])
    assert fit.sd["year:g[b]"] < 0.02
    means = credo.regress("y ~ 0 + g", {"g": g[:8], "y": 300 + rng.normal(size=8)}, rng=0)
    assert means.coef["g[b]"] == pytest.approx(300, abs=2)


def test_a_bounded_prior_against_quadrature():
    table = {"x": np.arange(8) - 3.5, "y": np.array([1, 1, 0, 1, 0, 1, 0, 0])}
    priors = {"x": credo.HalfNormal(1), "Intercept": 0.3}
    fit = credo.regress("y ~ x", table, priors=priors, rng=0)
    slope = np.arange(0.0005, 5, 0.001)[:, None]
    chances = special.expit((0.3 + slope * table["x"]) * (2 * table["y"] - 1))
    mean = np.average(slope[:, 0], weights=chances.prod(axis=1) * stats.norm.pdf(slope[:, 0]))
    assert fit.coef["x"] == pytest.approx(mean, abs=4 * fit.sd["x"] / fit.diagnostics.bulk_ess**0.5)
    assert (fit.coef["Intercept"], fit.sd["Intercept"]) == (0.3, 0)
    mode = credo.regress("y ~ x", table, priors=priors, method="map")
    assert mode.coef["x"] == pytest.approx(0, abs=1e-12)
    assert "bound" in mode.summary()


@pytest.mark.parametrize("family", ["normal", "poisson"])
def test_a_factor_with_thousands_of_levels(family):
    rng = np.random.default_rng(0)
    g = rng.permutation(np.arange(30_000) % 3000)
    table = pl.DataFrame({"g": g, "y": rng.poisson(rng.uniform(5, 20, 3000)[g])})
    fit = mle("y ~ C(g)", table, family=family)
    means = table.select(pl.col("y").mean().over("g"))["y"]
    np.testing.assert_allclose(fit.predict(table[:500])["mean"], means[:500])
    assert "2,991 more" in fit.summary()


def test_missing_values_are_dropped_in_fitting_and_kept_in_place_in_predictions():
    table = {"a": [1, 2, 3, 4, 5, 6, None, 8], "y": [1, 3, 2, 5, 4, 6, 7, None]}
    fit = mle("y ~ a", table)
    assert "6 used, 2 dropped" in fit.summary()
    np.testing.assert_allclose(fit.predict({"a": [1, np.nan, 6]})["mean"], [9 / 7, np.nan, 40 / 7])


def test_levels_trained_as_text_come_back_as_integers(tmp_path):
    fit = mle("y ~ g", {"g": pd.Categorical(list("112233")), "y": [1, 2, 5, 6, 9, 10]})
    (tmp_path / "new.csv").write_text("G\n3\n1\n2\n")
    for new in ({"g": [3, 1, 2]}, tmp_path / "new.csv"):
        assert fit.predict(new)["mean"].to_list() == pytest.approx([9.5, 1.5, 5.5])
