"""Proportional hazards, against R's coxph and known truths."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate

import credo
from credo.regression.prediction.linear import LinearPredictors
from tests.regression import worlds

LUNG = worlds.r_table("survival", "cancer")
FORMULA = "surv(time, status == 2) ~ age + sex"


def test_coefficients_are_near_the_partial_likelihoods():
    fit = credo.regress(FORMULA, LUNG, rng=0)
    assert (fit.family, fit.diagnostics.ok) == ("cox", True)
    assert "165 (status == 2)" in fit.summary()
    for name, (value, error) in {"age": (0.017045, 0.009223), "sex": (-0.51322, 0.16746)}.items():
        assert fit.coef[name] == pytest.approx(value, abs=0.2 * error)
        assert fit.sd[name] == pytest.approx(error, rel=0.06)


def test_the_unit_of_time_weights_and_split_rows_change_nothing():
    plain = credo.regress(FORMULA, LUNG, method="map")
    counted = LUNG.groupby(["time", "status", "age", "sex"]).size().reset_index(name="n")
    hours = credo.regress(
        FORMULA, counted.assign(time=24 * counted.time), weights="n", method="map"
    )
    np.testing.assert_allclose(hours["estimate"][:2], plain["estimate"][:2], rtol=1e-6)
    whole, cut = LUNG.assign(start=0.0), (LUNG.time / 3).clip(5)
    early = whole.assign(time=cut, status=1)[cut < LUNG.time - 1]
    late = whole.assign(start=cut.where(cut < LUNG.time - 1, 0))
    formula = "surv(time, status == 2, entry=start) ~ age + sex"
    one, other = (
        credo.regress(formula, t, method="mle") for t in (whole, pd.concat([early, late]))
    )
    assert other.loglik == pytest.approx(one.loglik)


def test_the_baseline_is_a_distribution_whose_mean_is_the_area_under_its_curve():
    fit = credo.regress(FORMULA, LUNG, method="mle")
    linear = LinearPredictors(fit.model, fit.answer.estimate[:, None])
    eta = np.array([[[-3.0], [0.0], [3.0]]])
    time = fit.model.family.outcome(linear.inputs_from(eta), {})
    for level in (1e-6, 0.2, 0.9, 1 - 1e-9):
        np.testing.assert_allclose(time.cdf(time.quantile(level)), level, rtol=1e-8)
    area = integrate.quad_vec(time.sf, 0, 1022, epsrel=1e-6)[0]
    np.testing.assert_allclose(time.mean, area, rtol=1e-3)


@pytest.mark.parametrize("step", [0.0, 0.1])
def test_intervals_cover_the_truth_under_a_bathtub_hazard_with_ties(step):
    rng, levels = np.random.default_rng(0), []
    for _ in range(25):
        x = rng.normal(size=250)
        scaled = rng.exponential(size=(2, 250)) / np.exp(0.7 * x)
        times = np.minimum((2 * scaled[0]) ** (1 / 0.6), scaled[1] ** (1 / 3))
        ends = rng.uniform(0.3, 2, 250)
        if step:
            times, ends = (np.ceil(each / step) * step for each in (times, ends))
        table = {"x": x, "t": np.minimum(times, ends), "event": times <= ends}
        fit = credo.regress("surv(t, event) ~ x", table, rng=rng)
        assert fit.diagnostics.ok
        levels.append([np.mean(fit.draws["x"] < 0.7)])
    worlds.assert_uniform(np.array(levels))


def test_group_effects_are_frailties(tmp_path):
    rng, g = np.random.default_rng(0), np.arange(280) % 28
    x, effects = rng.normal(size=280), 0.8 * rng.normal(size=28)
    times = rng.exponential(size=280) / np.exp(0.5 * x + effects[g])
    table = {"x": x, "g": g, "t": times.clip(max=2), "event": times < 2}
    fit = credo.regress("surv(t, event) ~ x + (1 | g)", table, rng=0)
    assert fit.diagnostics.ok
    for name, truth in {"x": 0.5, "sd(Intercept|g)": 0.8}.items():
        assert abs(fit.coef[name] - truth) < 3 * fit.sd[name]
    fit.save(tmp_path / "fit.credo")
    new = {"x": [0.0], "g": [3]}
    assert credo.load(tmp_path / "fit.credo").predict(new).equals(fit.predict(new))


@pytest.mark.parametrize("family", ["cox", "weibull", "lognormal", "gamma"])
def test_rows_censored_at_once_say_nothing(family):
    def fitted(table):
        return credo.regress(FORMULA, table, family=family, method="mle")

    one, other = fitted(LUNG), fitted(pd.concat([LUNG, LUNG[:9].assign(time=0, status=1)]))
    assert other.loglik == pytest.approx(one.loglik, abs=1e-7)
    assert other.coef["sex"] == pytest.approx(one.coef["sex"], abs=1e-3 * one.sd["sex"])
    with pytest.raises(credo.DataError, match=r"time above 0.*half a step"):
        fitted(pd.concat([LUNG, LUNG[:1].assign(time=0, status=2)]))


def test_the_clock_starts_at_the_earliest_entry(tmp_path):
    plain = credo.regress(FORMULA, LUNG, method="map")
    later = LUNG.assign(time=LUNG.time + 5000, start=5000)
    fit = credo.regress("surv(time, status == 2, entry=start) ~ age + sex", later, method="map")
    assert fit.coef == pytest.approx(plain.coef, rel=1e-6)
    fit.save(tmp_path / "fit.credo")
    new = {"age": [60], "sex": [1]}
    for interval in ("mean", "outcome"):
        found = credo.load(tmp_path / "fit.credo").predict(new, interval=interval, rng=0)
        wanted = plain.predict(new, interval=interval, rng=0)
        np.testing.assert_allclose(found.to_numpy() - 5000, wanted.to_numpy(), rtol=1e-5)


def test_a_frailty_on_many_rows_passes_with_little_effort():
    rng = np.random.default_rng(0)
    g, x = rng.integers(250, size=6000), rng.normal(size=6000)
    logs = 0.5 * x + rng.normal(0, 0.7, 250)[g] + rng.normal(0, 1.3, 6000)
    table = {"t": np.exp(logs / 3), "e": rng.random(6000) < 0.8, "x": x, "g": g}
    fit = credo.regress("surv(t, e) ~ x + (1 | g)", table, family="cox", effort=0.05, rng=0)
    assert fit.diagnostics.ok


def test_a_frailtys_share_is_beside_gumbel_noise_and_there_is_no_r2():
    rng = np.random.default_rng(0)
    g, x = np.arange(300) % 15, rng.normal(size=300)
    rows = {"t": rng.exponential(np.exp(x + rng.normal(size=15)[g])), "seen": x < 1, "x": x, "g": g}
    fit = credo.regress("surv(t, seen) ~ x + (1 | g)", rows, family="cox", method="mle")
    between = fit.coef["sd(Intercept|g)"] ** 2
    assert fit.variance_shares()["estimate"][0] == pytest.approx(between / (between + np.pi**2 / 6))
    with pytest.raises(credo.ParameterError, match="score"):
        fit.r2()
