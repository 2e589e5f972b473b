"""Survival curves, concordance and the check of proportional hazards, against R's survival."""

import json

import numpy as np
import pytest
from scipy import integrate, optimize, stats

import credo
from credo.analysis.survival.follow_up import FollowUp
from tests.regression import worlds

LUNG = worlds.r_table("survival", "cancer")
FORMULA, NEW = "surv(time, status == 2) ~ age + C(sex)", {"age": [60, 70], "sex": [1, 2]}


@pytest.fixture(scope="module")
def cox():
    return credo.regress(FORMULA, LUNG, rng=0)


def test_curves_medians_and_restricted_means_are_near_survfits(cox):
    curves = cox.survival(NEW, [180, 365, 730])
    chances = [0.68826, 0.35523, 0.08064, 0.76707, 0.47967, 0.16744]
    errors = np.array([0.03610, 0.04332, 0.02660, 0.03771, 0.05763, 0.05209])
    assert (abs(curves["estimate"] - chances) < 0.6 * errors).all()
    np.testing.assert_allclose(curves["sd"], errors, rtol=0.15)
    np.testing.assert_allclose(curves.medians["estimate"], [286, 361], rtol=0.02)
    np.testing.assert_allclose(curves.restricted_means["estimate"], [328.2, 396.5], rtol=0.01)
    assert curves.restricted_means.pairs()["estimate"] == pytest.approx(68.3, abs=3)


def test_a_weibulls_medians_are_survregs_even_past_the_times_asked_for():
    fit = credo.regress(FORMULA, LUNG, family="weibull", method="mle")
    for times in (None, 30):
        medians = fit.survival(NEW, times).medians
        np.testing.assert_allclose(medians["estimate"], [282.91521, 366.74329], rtol=1e-5)
        np.testing.assert_allclose(medians["sd"], [22.45073, 42.58974], rtol=0.05)


@pytest.mark.parametrize("family", ["lognormal", "gamma", "negbinomial"])
def test_figures_are_those_of_the_fitted_distribution(family):
    table = LUNG.assign(time=LUNG.time // 30 + 1)
    fit = credo.regress("surv(time, status == 2) ~ 1", table, family=family, method="mle")
    truth = worlds.outcome(family, {"x": 0, **fit.coef}, 0.0)
    curves = fit.survival(times=[3, 20])
    np.testing.assert_allclose(curves["estimate"], truth.sf([3, 20]))
    assert curves.medians["estimate"] == pytest.approx(truth.median(), rel=1e-3)
    area = integrate.quad(truth.sf, 0, 20, points=range(20))[0]
    assert curves.restricted_means["estimate"] == pytest.approx(area, rel=1e-3)


def test_a_group_that_is_not_named_is_averaged_over():
    fit = credo.regress(f"{FORMULA} + (1 | ph.ecog)", LUNG, family="lognormal", method="mle")
    [sd] = (value for name, value in fit.coef.items() if name.startswith("sd("))
    spread = np.hypot(sd, fit.coef["sigma"])
    wanted = stats.norm.sf(np.log(500), fit.coef["Intercept"] + 60 * fit.coef["age"], spread)
    assert fit.survival({"age": [60], "sex": [1]}, 500)["estimate"] == pytest.approx(wanted, 1e-3)


def test_concordance_and_kaplan_meier_allow_for_ties_and_late_entry():
    heart = worlds.r_table("survival", "heart")
    columns = heart.start.to_numpy(), heart.stop.to_numpy(), heart.event.to_numpy() == 1
    rows = FollowUp(*columns, np.ones(len(heart)))
    assert rows.concordance(-heart.age.to_numpy()) == pytest.approx((0.57545917238, 0.03775584909))
    times, shares = rows.kaplan_meier()
    found = shares[times.searchsorted([50, 500], "right") - 1]
    np.testing.assert_allclose(found, [0.6754806818, 0.3212240149])


def test_a_score_has_concordance_and_no_figure_that_censoring_would_bias():
    score = credo.regress(FORMULA, LUNG, family="weibull", method="mle").score(LUNG)
    assert score.concordance == pytest.approx(0.6029029679)
    assert np.isnan([score.rmse, score.coverage]).all()


def test_hazards_that_are_not_proportional_are_found(cox):
    """R's cox.zph gives 0.0005 for karno, and 0.25 on the lung table."""
    veteran = worlds.r_table("survival", "veteran")
    checks = credo.regress("surv(time, status) ~ karno + age + trt", veteran, rng=0).check()
    assert checks.fired == ["proportional hazards"]
    assert '"karno" on the hazard changes' in str(checks)
    assert cox.check().fired == []


def test_the_plot_has_a_curve_and_steps_for_each_level(cox):
    lines = cox.plot("survival", by="sex").lines
    assert [line.get_drawstyle() for line in lines] == ["default"] * 2 + ["steps-post"] * 2
    for sex, curve, steps in zip((1, 2), lines[:2], lines[2:], strict=True):
        rows, (times, shares) = LUNG[LUNG.sex == sex], steps.get_data()
        truth = stats.ecdf(stats.CensoredData.right_censored(rows.time, rows.status == 1)).sf
        np.testing.assert_allclose(shares, truth.evaluate(times))
        wanted = cox.survival(times=365, within="sex")["estimate"][sex - 1]
        assert np.interp(365, *curve.get_data()) == pytest.approx(wanted, abs=0.002)


def test_the_command_gives_the_same_from_a_saved_fit(cox, cli, tmp_path):
    cox.save(model := tmp_path / "cox.credo")
    (new := tmp_path / "new.csv").write_text("age,sex\n60,1\n70,2\n")
    found = json.loads(cli("survival", model, new, "--times", "180,365", "--json").out)
    assert found == cox.survival(NEW, [180, 365]).record()


@pytest.mark.parametrize(
    ("new", "times", "message"),
    [(NEW, [-1, 5], "from 0 on"), (NEW, "soon", "numbers"), (LUNG, None, "228 rows.*data=")],
)
def test_bad_input(cox, new, times, message):
    with pytest.raises(credo.CredoError, match=message):
        cox.survival(new, times)
    with pytest.raises(credo.ParameterError, match=r"surv\(time, event\)"):
        credo.regress("time ~ age", LUNG, method="mle").survival()


def test_a_fit_scores_the_share_that_it_held_out(cli, tmp_path):
    LUNG.to_csv(path := tmp_path / "lung.csv", index=False)
    arguments = "fit", path, FORMULA, "--holdout", "0.25", "--method", "mle"
    found = json.loads(cli(*arguments, "--json").out)
    assert (found["rows_used"], found["holdout"]["rows_used"]) == (171, 57)
    assert f"{found['holdout']['concordance']:.2f}"[:3] in cli(*arguments).out.split("concord")[1]


@pytest.mark.parametrize(("rows", "levels", "shape"), [(600, 3, 12), (11_000, 120, 1.5)])
def test_an_average_curve_and_its_band_are_those_of_all_the_rows(rows, levels, shape):
    rng = np.random.default_rng(0)
    x, g = rng.normal(size=rows), rng.integers(levels, size=rows)
    time = rng.weibull(shape, rows) * np.exp(0.7 * x + 0.3 * rng.normal(size=levels)[g])
    table = {"x": x, "g": g, "time": np.minimum(time, 2), "seen": time < 2}
    fit = credo.regress("surv(time, seen) ~ x + C(g)", table, family="weibull", method="mle")
    design = np.column_stack([np.ones(rows), x, g[:, None] == np.arange(1, levels)])

    def chance(parameters):
        scales = np.exp(design @ parameters[:-1])
        return stats.weibull_min.sf(0.8, parameters[-1], scale=scales).mean()

    best, curve = np.array([*fit.coef.values()]), fit.survival(times=0.8)
    gradient = optimize.approx_fprime(best, chance)
    assert curve["estimate"] == pytest.approx(chance(best), abs=2e-5)
    assert curve["sd"] == pytest.approx(np.sqrt(gradient @ fit.cov @ gradient), rel=0.04)
