"""Profile intervals, likelihood-ratio tests and covariances, against R."""

import numpy as np
import pytest
from scipy import stats

import credo
from tests.regression import worlds

BIRTHS, SLEEP = worlds.r_table("MASS", "birthwt"), worlds.r_table("lme4", "sleepstudy")


def test_a_logistic_fit_is_glms():
    fit = credo.regress("low ~ lwt + smoke", BIRTHS, method="mle")
    # R interpolates its profile, to about four figures.
    assert fit.interval("smoke") == pytest.approx((0.04086881, 1.31735856), abs=1e-4)
    assert fit.interval("Intercept") == pytest.approx((-0.88316262, 2.25474755), abs=1e-4)
    assert fit.test(smoke=0) == pytest.approx((4.3500184, 1, 0.037009), rel=1e-4)
    np.testing.assert_allclose(fit.cov[0], [0.633483, -4.66325e-03, -5.5114e-02], rtol=1e-4)


def test_a_group_fit_is_lme4s():
    fit = credo.regress("Reaction ~ Days + (1 | Subject)", SLEEP, method="mle")
    assert fit.interval("sd(Intercept|Subject)") == pytest.approx((26.00712, 52.93598), rel=1e-5)
    assert fit.interval("sigma") == pytest.approx((27.813847, 34.591050), rel=1e-5)
    assert fit.interval("Days") == pytest.approx((8.886551, 12.048021), rel=1e-5)
    slopes = credo.regress("Reaction ~ Days + (Days | Subject)", SLEEP, method="mle")
    mixture = stats.chi2.sf(42.1393, [1, 2]).mean()
    assert slopes.test({"sd(Days|Subject)": 0}) == pytest.approx((42.1393, 2, mixture), rel=1e-4)


def test_least_squares_has_an_exact_interval_for_sigma():
    fit = credo.regress("bwt ~ lwt", BIRTHS, method="mle")
    ends = fit.coef["sigma"] * np.sqrt(187 / stats.chi2.ppf([0.95, 0.05], 187))
    np.testing.assert_allclose(fit.interval("sigma", 0.9), ends)


def test_a_mode_is_profiled_under_its_own_priors():
    """With sigma known the posterior is Gaussian, and so the profile is the table's interval."""
    fit = credo.regress("bwt ~ lwt + age", BIRTHS[:12], method="map", priors={"sigma": 200})
    for name, low, high in zip(fit["parameter"], fit["lower"], fit["upper"], strict=True):
        assert fit.interval(name) == pytest.approx((low, high), rel=1e-6)


def test_a_posterior_answers_from_its_draws():
    fit = credo.regress("low ~ lwt + smoke", BIRTHS, rng=0)
    draws = np.array([each.ravel() for each in fit.draws.values()])
    np.testing.assert_allclose(fit.cov, np.cov(draws))
    np.testing.assert_allclose(fit.interval("lwt", 0.8), np.quantile(draws[1], [0.1, 0.9]))
    with pytest.raises(credo.ParameterError, match="mle"):
        fit.test(lwt=0)
