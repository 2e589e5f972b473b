"""Conjugate updates beside NumPy's sums, and the decisions on top of them."""

from functools import partial

import numpy as np
import polars as pl
from scipy import optimize, stats

import credo
from benchmarks.harness import Row, best_time

LONE_ROWS = 5000
GROUPS = 1_000_000

BERNOULLI = credo.Belief(credo.Bernoulli, prior=credo.Beta(1, 1))
BINOMIAL = credo.Belief(credo.Binomial, prior=credo.Beta(1, 1))
POISSON = credo.Belief(credo.Poisson, prior=credo.Gamma(1, rate=1))
EXPONENTIAL = credo.Belief(credo.Exponential, prior=credo.Gamma(1, rate=1))
CATEGORICAL = credo.Belief(credo.Categorical, prior=credo.Dirichlet(np.ones(5)))
MULTINOMIAL = credo.Belief(credo.Multinomial, prior=credo.Dirichlet(np.ones(5)))
NORMAL = credo.Belief(credo.Normal, prior=credo.NormalInverseGamma(0, 1, 2, 1))
LINEAR = credo.Belief("linear", prior=credo.NormalInverseGamma(0, 1, 2, 1))


def vectors(size):
    prior = credo.NormalInverseWishart(np.zeros(size), 1, size + 2, 1)
    return credo.Belief(credo.MultivariateNormal, prior=prior)


def posterior(belief, data, **given):
    return belief.update(data, **given).posterior


def sum_and_var(*arrays):
    return [(np.sum(array), np.var(array)) for array in arrays]


def batches(rng, count):
    n = rng.integers(1, 100, count)
    cases = {
        "Bernoulli": (BERNOULLI, rng.integers(0, 2, count), {}),
        "Binomial": (BINOMIAL, rng.binomial(n, 0.3), {"n": n}),
        "Categorical": (CATEGORICAL, rng.integers(0, 5, count), {}),
        "Multinomial": (MULTINOMIAL, rng.poisson(3, (count // 5, 5)), {}),
        "Poisson": (POISSON, rng.poisson(4, count), {}),
        "Poisson, exposure": (POISSON, rng.poisson(4, count), {"exposure": 1 + rng.random(count)}),
        "Exponential": (EXPONENTIAL, rng.exponential(size=count), {}),
        "Normal": (NORMAL, rng.normal(size=count), {}),
    }
    for name, (belief, data, given) in cases.items():
        ours = best_time(partial(posterior, belief, data, **given), budget=1)
        theirs = best_time(partial(sum_and_var, data, *given.values()), budget=1)
        yield Row(f"{name}, {count:,} values", ours, theirs, "numpy sum + var", target=0.5)


def matrices(rng, count, size):
    x, y = rng.normal(size=(count, size)), rng.normal(size=count)
    theirs = best_time(lambda: x.T @ x, budget=1)
    for name, call in {
        "Normal-Inverse-Wishart": partial(posterior, vectors(size), x),
        "Linear": partial(posterior, LINEAR, y, x=x),
    }.items():
        yield Row(
            f"{name}, {count:,} × {size}", best_time(call, budget=1), theirs, "XᵀX", target=0.5
        )


def lone_rows(rng):
    """A stream of rows, with the posterior read after each."""

    def stream(belief, rows):
        for row in rows:
            belief = belief.update(row)
            assert belief.posterior

    for name, (belief, rows) in {
        "Bernoulli": (BERNOULLI, rng.integers(0, 2, LONE_ROWS)),
        "Normal": (NORMAL, rng.normal(size=LONE_ROWS)),
        "Normal-Inverse-Wishart": (vectors(3), rng.normal(size=(LONE_ROWS, 3))),
    }.items():
        seconds = best_time(partial(stream, belief, rows.tolist()), budget=1)
        yield Row(f"{name}, {LONE_ROWS:,} rows one by one", seconds)


def groups(rng):
    by = rng.permutation(np.arange(GROUPS).repeat(3))
    table = {"id": by, "flip": rng.integers(0, 2, len(by)), "y": rng.normal(size=len(by))}
    table["name"] = pl.Series(by).cast(str) + "x"
    for name, belief, columns in [
        ("Bernoulli", BERNOULLI, {"column": "flip"}),
        ("Normal", NORMAL, {"column": "y"}),
        ("Normal-Inverse-Wishart of 2", vectors(2), {"column": ["flip", "y"]}),
        ("Linear", LINEAR, {"column": "y", "x": ["flip"]}),
        ("Bernoulli, named by text", BERNOULLI, {"column": "flip", "by": "name"}),
    ]:
        seconds = best_time(partial(posterior, belief, table, **{"by": "id"} | columns), budget=2)
        yield Row(f"{name}, {GROUPS:,} groups of 3", seconds, 1.0, "one second", target=1)


def decisions(rng):
    def by_draws(arms):
        a, b = (stats.beta(k + 0.5, n - k + 0.5).rvs(100_000, rng) for k, n in arms.values())
        return (b > a).mean(), (a - b).clip(0).mean(), np.quantile(b / a, [0.025, 0.5, 0.975])

    def by_quadrature(arms):
        test = credo.ab(arms)
        return test.p_best, test.expected_loss, test.lift

    for trials, first, second in [(1000, 120, 150), (100_000, 4000, 4150)]:
        arms = {"A": (first, trials), "B": (second, trials)}
        ours, theirs = (best_time(partial(way, arms)) for way in (by_quadrature, by_draws))
        yield Row(f"ab, totals of {trials:,}", ours, theirs, "100,000 SciPy draws", target=2)

    n = rng.integers(1, 3000, 100_000)
    k = rng.binomial(n, rng.beta(8, 40, len(n)))

    def by_scipy():
        found = optimize.minimize(
            lambda t: -stats.betabinom.logpmf(k, n, *np.exp(t)).mean(), [0, 0]
        )
        a, b = np.exp(found.x)
        return stats.beta(a + k, b + n - k).interval(0.95)

    ours = best_time(lambda: credo.shrink({"k": k, "n": n}, "k", trials="n").table(), budget=2)
    yield Row("shrink, 100,000 rates", ours, best_time(by_scipy, budget=2), "SciPy", target=2)


def run():
    rng = np.random.default_rng(0)
    yield from batches(rng, 5_000_000)
    for shape in ((1_000_000, 5), (500_000, 20), (100_000, 100)):
        yield from matrices(rng, *shape)
    yield from lone_rows(rng)
    yield from groups(rng)
    yield from decisions(rng)
