"""Posteriors against conjugate results, quadrature and simulation.

Each bound is 4.5 Monte Carlo standard errors, so a sound sampler fails one check in 150,000.
"""

import math
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats

import credo
from credo.inference.importance import sample_by_importance
from credo.numerics.linalg.curvature import Curvature
from credo.numerics.optimize.newton import Mode

X = np.random.default_rng(0).gamma(3.0, 2.0, 8)


def posterior(family, x, **options):
    fit = credo.estimate(family, x, rng=0, **options)
    assert fit.diagnostics.ok
    return fit


def assert_follows(fit, name, cdf):
    levels = cdf(fit.centred[name] if isinstance(name, int) else fit.draws[name])
    ess = np.fmin(np.fmin(fit.diagnostics.bulk_ess, fit.diagnostics.tail_ess), levels.size)
    for level in (0.03, 0.25, 0.5, 0.75, 0.97):
        error = math.sqrt(level * (1 - level) / ess)
        assert np.mean(levels < level) == pytest.approx(level, abs=4.5 * error)


def grid_cdf(grid, log_density):
    """The cdf along the first axis, from a log density at the middles of the grid's cells."""
    mass = np.exp(log_density - log_density.max()).reshape(len(grid), -1).sum(axis=1)
    return lambda x: np.interp(x, grid, (np.cumsum(mass) - mass / 2) / mass.sum())


GAMMA = credo.Gamma(2, rate=3)
CONJUGATE = {
    "poisson": (credo.Poisson, [2, 0, 5], {}, "rate", GAMMA, stats.gamma(9, scale=1 / 6)),
    "zeros": (credo.Poisson, [0, 0], {}, "rate", GAMMA, stats.gamma(2, scale=1 / 5)),
    "exponential": (credo.Exponential, [1.5], {}, "rate", GAMMA, stats.gamma(3, scale=1 / 4.5)),
    "pole": (credo.Bernoulli, [0] * 5, {}, "p", credo.Beta(0.5, 0.5), stats.beta(0.5, 5.5)),
    "binomial": (credo.Binomial, [3, 9], {"n": [4, 20]}, "p", credo.Beta(2, 2), stats.beta(14, 14)),
    "waits": (credo.NegativeBinomial, [4, 7], {"r": 3}, "p", credo.Beta(1, 2), stats.beta(7, 13)),
    "mean": (
        credo.Normal,
        [4, 4],
        {"sd": 2**0.5},
        "mean",
        credo.Normal(0, 1),
        stats.norm(2, 0.5**0.5),
    ),
    "precision": (
        credo.Normal,
        [1, 3],
        {"mean": 0},
        "precision",
        GAMMA,
        stats.gamma(3, scale=1 / 8),
    ),
    "edge": (
        credo.Uniform,
        [1, 5, 2, 3, 4],
        {"low": 0},
        "high",
        credo.Flat(),
        stats.pareto(4, scale=5),
    ),
}


@pytest.mark.parametrize("case", CONJUGATE)
def test_conjugate_posteriors(case):
    family, x, known, name, prior, exact = CONJUGATE[case]
    assert_follows(posterior(family, x, priors={name: prior}, **known), name, exact.cdf)


def test_flat_priors_give_student_s_t_and_its_predictive():
    fit = posterior(credo.Normal, X, priors={"mean": credo.Flat(), "sd": credo.Flat()})
    scale = math.sqrt(X.var() / 6)
    assert_follows(fit, "mean", stats.t(6, X.mean(), scale).cdf)
    points = np.linspace(-3, 15, 7)
    new = stats.t(6, X.mean(), 3 * scale)
    assert fit.predictive.cdf(points) == pytest.approx(new.cdf(points), abs=0.008)


@pytest.mark.parametrize(
    "prior",
    [
        credo.StudentT(2, 5, 0.1),
        credo.Mixture([credo.Normal(0.5, 0.01), credo.Normal(0, 3)]),
        credo.Mixture([credo.Uniform(-2, -0.5), credo.Uniform(0.2, 1)]),
        credo.Mixture([credo.Normal(0, 2), credo.Uniform(0.5, 1)]),
        credo.Truncated(credo.Normal(0, 1), low=3),
    ],
    ids=["conflict", "spike", "gap", "jump", "far edge"],
)
def test_any_prior_in_one_dimension(prior):
    fit = posterior(credo.Normal, [0.0], sd=1, priors={"mean": prior})
    grid = np.arange(-8, 10, 0.001) + 0.0005
    assert_follows(fit, "mean", grid_cdf(grid, prior.logpdf(grid) - grid**2 / 2))


@pytest.mark.parametrize("low", [-math.inf, -1.0])
def test_a_slab_that_has_no_peak_of_its_own_is_not_missed(low):
    sds, shares = np.array([1e-3, 3.0]), np.array([0.3, 0.7])
    prior = credo.Mixture([credo.Normal(0, sd) for sd in sds], shares)
    prior = credo.Truncated(prior, low=low) if low > -math.inf else prior
    fit = posterior(credo.Normal, [0.0], sd=1, priors={"mean": prior})
    parts, masses = stats.norm(0, sds / np.hypot(1, sds)), shares / np.hypot(1, sds)

    def cdf(x):
        return (parts.cdf(x[..., None]) - parts.cdf(low)) @ masses / (parts.sf(low) @ masses)

    assert_follows(fit, "mean", cdf)


def by_importance(log_density, size=1):
    target, factor = (
        SimpleNamespace(values=log_density, cost=0.0),
        Curvature.dense(np.eye(size)).factor(),
    )
    mode = Mode(np.zeros(size), 0.0, factor, "converged", np.zeros(size))
    return sample_by_importance(target, [mode], np.asarray, 0, np.random.default_rng(0))


@pytest.mark.parametrize("size", [1, 3, 6])
def test_rejection_draws_follow_a_normal(size):
    found = by_importance(lambda z: -0.5 * np.square(z).sum(axis=0), size)
    squares = np.square(found.centred).sum(axis=0).ravel()
    assert stats.kstest(squares, stats.chi2(size).cdf).pvalue > 0.001


def test_rejection_reaches_tails_that_have_no_mean():
    truth = stats.cauchy(0, 2**0.5)
    draws = by_importance(lambda z: truth.logpdf(z[0])).centred.ravel()
    assert stats.kstest(draws, truth.cdf).pvalue > 0.001
    far = int(np.sum(abs(draws) > truth.isf(0.002)))
    assert stats.binomtest(far, len(draws), 0.004).pvalue > 0.001


@pytest.mark.parametrize(
    "other",
    [stats.norm(0, 3000), stats.norm(30, 1), stats.t(0.2), stats.norm(2, 0.001)],
    ids=["shelf", "far mode", "tails", "spike"],
)
def test_what_the_first_proposals_miss_is_either_found_or_refused(other):
    def log_density(z):
        return np.logaddexp(2 + stats.norm.logpdf(z[0]), other.logpdf(z[0]))

    def cdf(x):
        return (np.e**2 * stats.norm.cdf(x) + other.cdf(x)) / (np.e**2 + 1)

    if (found := by_importance(log_density)) is not None:
        assert found.diagnostics.route == "importance"
        assert_follows(found, 0, cdf)


def test_proposals_adapt_to_a_curved_ridge_beside_a_skewed_shelf():
    """z₁ is normal about z₀², and z₂ is the log of a Gamma(0.3)."""

    def log_density(z):
        return -0.5 * z[0] ** 2 - 2 * (z[1] - z[0] ** 2) ** 2 + 0.3 * z[2] - np.exp(z[2])

    found = by_importance(log_density, 3)
    assert found.diagnostics.ok
    assert_follows(found, 0, stats.norm.cdf)
    assert_follows(found, 2, stats.loggamma(0.3).cdf)


def test_proposals_reach_the_wide_end_of_a_funnel():
    precision = credo.Gamma(0.5, rate=1)
    fit = posterior(credo.Normal, [-1, 1], priors={"mean": credo.Flat(), "precision": precision})
    assert fit.diagnostics.route == "importance"
    assert_follows(fit, "mean", stats.t(2).cdf)
    assert_follows(fit, "precision", stats.gamma(1, scale=1 / 2).cdf)


def test_chains_take_over_where_importance_sampling_fails():
    """Three rows leave six concentrations on a narrow, curved ridge."""
    x = credo.Dirichlet([1] * 6).sample(3, rng=5)
    assert posterior(credo.Dirichlet, x).diagnostics.route == "hmc"


def test_quadrature_in_two_dimensions():
    priors = {"shape": credo.Uniform(0.5, 6), "rate": credo.HalfCauchy(1)}
    fit = posterior(credo.Gamma, X, priors=priors)
    shape, rate = np.arange(0.5, 6, 0.02) + 0.01, np.arange(0, 3, 0.01) + 0.005
    rows = stats.gamma.logpdf(X[:, None, None], shape[:, None], scale=1 / rate)
    log_density = rows.sum(axis=0) - np.log1p(rate**2)
    assert_follows(fit, "shape", grid_cdf(shape, log_density))
    assert_follows(fit, "rate", grid_cdf(rate, log_density.T))


def test_one_row_makes_a_funnel():
    fit = posterior(
        credo.Normal, [1.0], priors={"mean": credo.Normal(0, 5), "sd": credo.HalfNormal(2)}
    )
    sd = np.arange(0, 12, 0.01) + 0.005
    assert_follows(fit, "sd", grid_cdf(sd, stats.norm.logpdf(1, 0, np.hypot(5, sd)) - sd**2 / 8))


def test_heavy_tails_with_two_modes():
    x = np.array([-5.1, -5, -4.8, 4.5, 5, 5.6])
    fit = posterior(credo.StudentT, x, df=1, scale=0.3, priors={"loc": credo.Flat()})
    grid = np.arange(-12, 12, 0.005)
    assert_follows(fit, "loc", grid_cdf(grid, stats.cauchy.logpdf(x[:, None], grid, 0.3).sum(0)))


def test_condensing_does_not_hide_a_far_cluster():
    cluster = 0.01 * np.random.default_rng(1).normal(size=60)
    fit = posterior(credo.StudentT, np.r_[cluster - 50, 50 - cluster], df=0.3)
    error = 0.5 / math.sqrt(fit.diagnostics.bulk_ess)
    assert np.mean(fit.draws["loc"] > 0) == pytest.approx(0.5, abs=4.5 * error)


def test_a_prior_that_condensed_rows_cannot_serve():
    x = np.random.default_rng(2).standard_cauchy(150)
    grid = np.arange(-2, 2, 0.0005)
    priors = {"scale": credo.Uniform(0.05, 0.05001), "loc": credo.Flat()}
    fit = credo.estimate(credo.StudentT, x, df=1, priors=priors, method="map")
    best = stats.cauchy.logpdf(x[:, None], grid, 0.05001).sum(axis=0).max()
    assert fit.loglik == pytest.approx(best, abs=1e-3)


def test_a_two_way_dirichlet_is_a_beta():
    shares, prior = X / 20, credo.Exponential(rate=0.2)
    fit = posterior(credo.Dirichlet, {"u": shares, "v": 1 - shares}, priors={"alpha": prior})
    a, b = np.arange(0, 20, 0.1) + 0.05, np.arange(0, 50, 0.25) + 0.125
    rows = stats.beta.logpdf(shares[:, None, None], a[:, None], b)
    assert_follows(fit, "alpha[u]", grid_cdf(a, rows.sum(axis=0) - 0.2 * (a[:, None] + b)))


def test_a_correlation_alone():
    x = np.random.default_rng(3).normal(size=(6, 2)) @ [[1, 0.6], [0, 0.8]]
    fit = posterior(credo.MultivariateNormal, x, mean=0, sd=1)
    r = np.arange(-1, 1, 0.002) + 0.001
    rows = stats.norm.logpdf(x[:, 1:], r * x[:, :1], np.sqrt(1 - r * r))
    assert_follows(fit, "cor[0,1]", grid_cdf(r, rows.sum(axis=0)))


def test_shares_are_exact():
    prior = credo.Dirichlet({"y": 3, "x": 0.5})
    fit = posterior(credo.Categorical, ["x", "y", "x"], priors={"p": prior})
    exact = stats.beta(2.5, 4)
    assert (fit.coef["p[x]"], fit.sd["p[x]"]) == pytest.approx((exact.mean(), exact.std()))
    assert fit.interval("p[x]") == pytest.approx(exact.interval(0.95))
    assert fit.predictive.pmf("x") == pytest.approx(exact.mean())
    assert_follows(fit, "p[x]", exact.cdf)
    counts = posterior(credo.Multinomial, [[1, 3], [0, 4]])
    assert counts.predictive == credo.DirichletMultinomial(4, [2, 8])


def test_calibration():
    """The rank of a truth drawn from the prior is uniform among the posterior's draws."""
    priors = {"loc": credo.Normal(1, 2), "scale": credo.LogNormal(0, 0.5)}
    rng, ranks = np.random.default_rng(4), []
    for _ in range(40):
        truth = {name: prior.sample(rng=rng) for name, prior in priors.items()}
        x = credo.Logistic(**truth).sample(12, rng=rng)
        draws = credo.estimate(credo.Logistic, x, priors=priors, rng=rng).draws
        ranks.append([np.mean(draws[name] < value) for name, value in truth.items()])
    for column in np.transpose(ranks):
        assert stats.kstest(column, "uniform").pvalue > 0.001
    assert stats.chi2(80).cdf(np.sum(stats.norm.ppf(ranks) ** 2)) == pytest.approx(0.5, abs=0.499)


def test_a_seed_repeats_at_any_thread_count():
    one, two = (posterior(credo.Gamma, X, threads=count, draws=9000) for count in (1, 2))
    np.testing.assert_array_equal(one.draws["rate"], two.draws["rate"])
    assert one.draws["rate"].size >= 9000
