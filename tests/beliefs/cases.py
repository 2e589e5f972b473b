"""A worked case for each prior of each pair. The tests find the pairs, and fail if one has none."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

import credo

ROWS = 23
COV = np.array([[2.0, 0.6, -0.3], [0.6, 1.0, 0.2], [-0.3, 0.2, 0.5]])
SCALE = np.array([[1.5, -0.4, 0.1], [-0.4, 3.0, 0.7], [0.1, 0.7, 0.9]])
LOC = np.array([1.0, -2.0, 0.5])


class Case(NamedTuple):
    """``density`` is SciPy's log density of each row, at a draw of the parameters."""

    family: Any
    prior: Any
    known: dict
    data: np.ndarray
    given: dict
    density: Callable

    def belief(self, **options):
        return credo.Belief(self.family, **{"prior": self.prior} | self.known | options)

    def add(self, belief, rows=slice(None), **options):
        given = {name: values[rows] for name, values in self.given.items()}
        return belief.update(self.data[rows], **given, **options)


def cases(offset=0.0):
    """With an ``offset``, the data and whatever locates them are moved by it."""
    rng = np.random.default_rng(5)
    y, vectors = offset + rng.normal(1, 2, ROWS), offset + rng.normal(size=(ROWS, 3)) @ SCALE
    n, exposure = rng.integers(0, 30, ROWS), rng.uniform(0.5, 3, ROWS)
    wins, counts = rng.binomial(n, 0.3), offset + rng.poisson(4, ROWS)
    flips, picks, waits = rng.integers(0, 2, ROWS), rng.integers(0, 3, ROWS), rng.gamma(1, 2, ROWS)
    tallies, x = rng.multinomial(n + 1, [0.2, 0.3, 0.5]), rng.normal(size=(ROWS, 2))
    beta, shares, rate = credo.Beta(2, 3), credo.Dirichlet([1, 2, 0.5]), credo.Gamma(3, rate=2)
    mean, loc, inverse = offset + 0.5, offset + LOC, np.linalg.inv
    coef = LOC + np.array([offset, 0, 0])

    def normal(prior, known, parameters):
        return Case(
            credo.Normal, prior, known, y, {}, lambda t: stats.norm.logpdf(y, *parameters(t))
        )

    def vector(prior, known, parameters):
        def density(t):
            return stats.multivariate_normal.logpdf(vectors, *parameters(t))

        return Case(credo.MultivariateNormal, prior, known, vectors, {}, density)

    def linear(prior, power):
        def density(t):
            return stats.norm.logpdf(y - t[0][0], x @ t[0][1:], t[1] ** power)

        return Case("linear", prior, {}, y, {"x": x}, density)

    return {
        "bernoulli": Case(
            credo.Bernoulli, beta, {}, flips, {}, lambda p: stats.bernoulli.logpmf(flips, p)
        ),
        "binomial": Case(
            credo.Binomial, beta, {}, wins, {"n": n}, lambda p: stats.binom.logpmf(wins, n, p)
        ),
        "categorical": Case(credo.Categorical, shares, {}, picks, {}, lambda p: np.log(p[picks])),
        "multinomial": Case(
            credo.Multinomial,
            shares,
            {},
            tallies,
            {"n": n + 1},
            lambda p: stats.multinomial.logpmf(tallies, n + 1, p),
        ),
        "poisson": Case(
            credo.Poisson,
            rate,
            {},
            counts,
            {"exposure": exposure},
            lambda r: stats.poisson.logpmf(counts, r * exposure),
        ),
        "exponential": Case(
            credo.Exponential,
            rate,
            {},
            offset + waits,
            {},
            lambda r: stats.expon.logpdf(offset + waits, scale=1 / r),
        ),
        "mean": normal(credo.Normal(mean, 3), {"sd": 2}, lambda m: (m, 2)),
        "variance": normal(
            credo.InverseGamma(3, scale=2), {"mean": mean}, lambda v: (mean, v**0.5)
        ),
        "precision": normal(rate, {"mean": mean}, lambda t: (mean, t**-0.5)),
        "mean and variance": normal(
            credo.NormalInverseGamma(mean, 0.7, 3, 2), {}, lambda t: (t[0], t[1] ** 0.5)
        ),
        "mean and precision": normal(
            credo.NormalGamma(mean, 0.7, 3, rate=2), {}, lambda t: (t[0], t[1] ** -0.5)
        ),
        "vector mean": vector(
            credo.MultivariateNormal(loc, SCALE), {"cov": COV}, lambda m: (m, COV)
        ),
        "covariance": vector(credo.InverseWishart(6, SCALE), {"mean": loc}, lambda c: (loc, c)),
        "precision matrix": vector(
            credo.Wishart(6, SCALE), {"mean": loc}, lambda p: (loc, inverse(p))
        ),
        "mean and covariance": vector(credo.NormalInverseWishart(loc, 0.7, 6, SCALE), {}, tuple),
        "mean and precision matrix": vector(
            credo.NormalWishart(loc, 0.7, 6, SCALE), {}, lambda t: (t[0], inverse(t[1]))
        ),
        "linear": linear(credo.NormalInverseGamma(coef, COV, 3, 2), 0.5),
        "linear by precision": linear(credo.NormalGamma(coef, 0.4, 3, rate=2), -0.5),
    }


def assert_same(first, second, offset=0.0, tolerance=1e-11):
    """Two beliefs have one posterior and one evidence. A mean near ``offset`` is rounded there."""
    mine, theirs = first.posterior._arguments(), second.posterior._arguments()
    for name in type(first.posterior).parameters:
        if name in ("mean", "loc"):
            slack = tolerance + 2 * np.spacing(offset)
            np.testing.assert_allclose(mine[name], theirs[name], rtol=0, atol=slack)
        else:
            slack = tolerance * np.abs(mine[name]).max()
            np.testing.assert_allclose(mine[name], theirs[name], rtol=0, atol=slack)
    if first.prior is not None:
        np.testing.assert_allclose(first.log_evidence, second.log_evidence, rtol=tolerance)
