"""Priors that are not log-concave, which can hide the main mode from a search that starts at 0."""

import numpy as np
import pytest
from scipy import special, stats

import credo

SPIKE = credo.Mixture([credo.Normal(0, 0.02), credo.Normal(0, 1)], [0.5, 0.5])
CASES = {
    "spike and slab": (SPIKE, lambda b: np.logaddexp(*stats.norm(0, [[0.02], [1]]).logpdf(b))),
    "narrow Student-t": (credo.StudentT(3, 0, 0.01), stats.t(3, 0, 0.01).logpdf),
    "LogNormal": (credo.LogNormal(-4, 1), stats.lognorm(1, scale=np.exp(-4)).logpdf),
}


def table(slope, rows=200):
    rng = np.random.default_rng(0)
    x = rng.normal(size=rows)
    return {"x": x, "y": 1.0 * (slope * x + rng.logistic(size=rows) > 0), "g": np.arange(rows) % 5}


@pytest.mark.parametrize("slope", [0.4, 2])
@pytest.mark.parametrize("case", CASES)
def test_the_posterior_and_its_mode_against_quadrature(case, slope):
    (prior, log_prior), data = CASES[case], table(slope)
    grid = np.linspace(-1, 4, 10_001)
    signed = (2 * data["y"] - 1) * data["x"]
    log_density = special.log_expit(np.outer(grid, signed)).sum(axis=1) + log_prior(grid)
    mass = special.softmax(log_density)
    mean, priors = mass @ grid, {"x": prior, "Intercept": 0}
    fit = credo.regress("y ~ x", data, priors=priors, rng=0)
    assert fit.diagnostics.ok
    error = (mass @ (grid - mean) ** 2 / fit.diagnostics.bulk_ess) ** 0.5
    assert fit.coef["x"] == pytest.approx(mean, abs=4 * error)
    mode = credo.regress("y ~ x", data, priors=priors, method="map")
    assert mode.coef["x"] == pytest.approx(grid[log_density.argmax()], abs=5e-4)


@pytest.mark.parametrize("formula", ["y ~ x + (1 | g)", "y ~ x + C(g)"])
def test_a_clear_effect_escapes_the_spike_beside_other_terms(formula):
    narrow = credo.Mixture([credo.Normal(0, 1e-3), credo.Normal(0, 1)], [0.5, 0.5])
    fit, slab = (
        credo.regress(formula, table(2), priors={"x": prior}, method="map")
        for prior in (narrow, credo.Normal(0, 1))
    )
    assert fit.coef == pytest.approx(slab.coef, abs=1e-4)


def test_too_many_modes_are_refused():
    rng = np.random.default_rng(0)
    data = {f"x{j}": rng.normal(size=100) for j in range(20)} | {"y": rng.normal(size=100)}
    narrow = credo.Mixture([credo.Normal(0, 1e-4), credo.Normal(0, 1)], [0.5, 0.5])
    with pytest.raises(credo.FitError, match="more modes than Credo can cover"):
        credo.regress("y ~ .", data, priors={"coef": narrow}, rng=0)


def test_a_long_tail_is_not_left_out_by_guided_trajectories():
    (prior, log_prior), data, grid = CASES["LogNormal"], table(0.4), np.linspace(-1, 4, 10_001)
    signed = (2 * data["y"] - 1) * data["x"]
    mass = special.softmax(special.log_expit(np.outer(grid, signed)).sum(axis=1) + log_prior(grid))
    priors = {"x": prior, "Intercept": 0}
    sds = [credo.regress("y ~ x", data, priors=priors, rng=seed).sd["x"] for seed in range(16)]
    truth = (mass @ (grid - mass @ grid) ** 2) ** 0.5
    assert abs(np.mean(sds) - truth) < 3 * stats.sem(sds)
