"""Effects integrated out at many points, against the general form, dense Gaussians and chains."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import credo
from credo.data.read import as_chunks
from credo.regression.context import FitContext
from credo.regression.priors import Priors
from credo.regression.problem import OutcomeOptions, Roles, build_model
from credo.regression.random_effects import search
from tests.regression.worlds import r_table

FORMULAS = [
    "y ~ x + (1 | g)",
    "y ~ x + z + (x + z | g) + (1 | h)",
    "y ~ C(h) + s(x, k=6) + (z || g)",
    "y ~ s(x, k=5) + s(z, k=5)",
]


def uneven(seed=0):
    """Its groups have from one row, which cannot tell their effects apart, to many."""
    rng = np.random.default_rng(seed)
    g = np.repeat(np.arange(24), rng.geometric(0.2, 24))
    (x, z), h = rng.normal(3, 2, (2, len(g))), rng.integers(4, size=len(g))
    y = np.sin(x) + rng.normal(size=24)[g] * (1 + 0.3 * z) + 0.5 * h + rng.normal(size=len(g))
    return {"y": y, "x": x, "z": z, "g": g, "h": h, "w": rng.uniform(0.5, 2, len(g))}


@pytest.mark.parametrize("formula", FORMULAS)
@pytest.mark.parametrize("method", ["posterior", "map", "mle"])
def test_the_closed_form_is_laplaces_approximation(formula, method):
    problem = build_model(formula, as_chunks(uneven()), OutcomeOptions("normal"), Roles())
    context = FitContext.of(problem, Priors(problem.model, {}, defaults=method != "mle"))
    found = search.nested_mode(context)
    found = found if method == "posterior" else search.marginal_maximum(context, method)
    moves = np.random.default_rng(1).normal(0, 0.5, (len(found.mode.point), 16))
    points = found.mode.point[:, None] + moves
    values, gradients = found.marginal.collapsed.gradient(points)
    general = [found.marginal.evaluate(point).value for point in points.T]
    np.testing.assert_allclose(values, general, atol=1e-5)
    ahead, behind = (found.marginal.collapsed.values(points + h * moves) for h in (1e-5, -1e-5))
    np.testing.assert_allclose((ahead - behind) / 2e-5, (gradients * moves).sum(axis=0), 1e-6, 1e-5)


def test_the_evidence_and_the_draws_given_sigma_are_a_dense_gaussians():
    table = uneven()
    y, x, g, w = (table[name] for name in "yxgw")
    priors = {"Intercept": credo.Normal(1, 2), "x": credo.Normal(0, 0.1), "sigma": 1.3}
    priors["sd(Intercept|g)"] = credo.HalfNormal(1)
    options = {"weights": "w", "weights_are": "precisions", "priors": priors, "rng": 0}
    fit = credo.regress("y ~ x + (1 | g)", table, **options)
    design = np.column_stack([np.ones(len(y)), x, g[:, None] == np.arange(24)])
    sds, logs, means, squares = np.arange(0.01, 5, 0.02), [], [], []
    for sd in sds:
        centre, prior = np.eye(26)[0], np.diag([4, 0.01, *[sd**2] * 24])
        covariance = design @ prior @ design.T + np.diag(1.3**2 / w)
        gain = np.linalg.solve(covariance, design @ prior).T
        logs.append(stats.multivariate_normal(design @ centre, covariance).logpdf(y))
        means.append(np.append(centre + gain @ (y - design @ centre), sd))
        squares.append(means[-1] ** 2 + np.append(np.diag(prior - gain @ design @ prior), 0))
    masses = np.exp(logs) * stats.halfnorm.pdf(sds) * 0.02
    mean, square = (np.average(each, axis=0, weights=masses) for each in (means, squares))
    names = ["Intercept", "x", *(f"Intercept|g[{k}]" for k in range(24)), "sd(Intercept|g)"]
    draws, sd = np.array([np.ravel(fit.draws[name]) for name in names]), np.sqrt(square - mean**2)
    error = 4 / fit.diagnostics.tail_ess**0.5
    assert fit.diagnostics.ok
    np.testing.assert_allclose((draws.mean(axis=1) - mean) / sd, 0, atol=error)
    np.testing.assert_allclose(draws.std(axis=1) / sd, 1, atol=error)
    evidence = fit.evidence(rng=0)
    assert evidence.log_evidence == pytest.approx(np.log(masses.sum()), abs=4 * evidence.error)


def test_a_funnel_in_the_scales_agrees_with_chains_on_all_the_effects(monkeypatch):
    formula, table = "distance ~ age + Sex + (age | Subject)", r_table("nlme", "Orthodont")
    fit = credo.regress(formula, table, rng=0)
    monkeypatch.setattr(search, "pooled_squares", lambda *_: None)
    chains = credo.regress(formula, table, rng=0)
    assert (fit.diagnostics.route, chains.diagnostics.route) == ("importance", "hmc")
    assert fit.diagnostics.ok
    assert fit.diagnostics.r_hat < 1.01
    shares = np.array([0.05, 0.5, 0.95])
    variances = sum(1 / each.diagnostics.tail_ess for each in (fit, chains))
    for name, draws in fit.draws.items():
        seen = [np.mean(chains.draws[name] < edge) for edge in np.quantile(draws, shares)]
        assert (abs(seen - shares) < 4.5 * np.sqrt(shares * (1 - shares) * variances)).all(), name


def test_rounding_makes_no_peak_far_out():
    problem = build_model(FORMULAS[1], as_chunks(uneven()), OutcomeOptions("normal"), Roles())
    found = search.nested_mode(FitContext.of(problem, Priors(problem.model, {}, defaults=True)))
    moves = 10 * np.random.default_rng(0).standard_cauchy((len(found.mode.point), 4096))
    with np.errstate(all="ignore"):
        values = found.marginal.collapsed.values(found.mode.point[:, None] + moves)
    assert not (values > found.mode.value).any()


def grouped_counts():
    table, rng = uneven(), np.random.default_rng(2)
    eta = 0.4 * (table["y"] - table["y"].mean())
    return table | {
        "count": rng.negative_binomial(3, 3 / (3 + np.exp(eta))),
        "rank": np.digitize(eta + rng.logistic(size=len(eta)), [-1, 1]),
        "time": np.exp(eta) * rng.weibull(2, len(eta)),
        "seen": rng.random(len(eta)) < 0.8,
    }


@pytest.mark.parametrize(
    ("formula", "family"),
    [
        ("count ~ x + C(h) + (1 | g)", "poisson"),
        ("count ~ x + offset(z) + (x | g)", "negbinomial"),
        ("rank ~ z + (x + z || g)", "ordinal-logit"),
        ("surv(time, seen) ~ x + (1 | g)", "weibull"),
    ],
)
@pytest.mark.parametrize("method", ["map", "mle"])
def test_one_pass_for_many_points_is_the_general_approximation(formula, family, method):
    rows, roles = as_chunks(grouped_counts()), Roles(weights="w", weights_are="frequencies")
    problem = build_model(formula, rows, OutcomeOptions(family), roles)
    context = FitContext.of(problem, Priors(problem.model, {}, defaults=method != "mle"))
    marginal, mode, *_ = search.marginal_maximum(context, method)
    marginal = replace(marginal, anchor=0.0)
    points = mode.point[:, None] + np.random.default_rng(1).normal(0, 0.3, (len(mode.point), 32))
    inner = marginal.inner.copy()
    values, gradients = marginal.grouping.gradient(marginal.joint, marginal.scales, points, inner)
    general = [marginal.evaluate(point) for point in points.T]
    np.testing.assert_allclose(values, [each.value for each in general], atol=1e-6)
    np.testing.assert_allclose(gradients.T, [each.gradient for each in general], 1e-4, 1e-4)
    np.testing.assert_allclose(inner, general[-1].point, atol=1e-7)
