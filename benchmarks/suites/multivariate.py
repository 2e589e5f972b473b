"""Distributions of vectors and matrices beside SciPy, and imputation beside scikit-learn."""

import numpy as np
from scipy import stats
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer

import credo
from benchmarks.harness import Row, best_time


def compare(case, ours, theirs, target=None, peer="SciPy"):
    return Row(case, best_time(ours, 3, 1.0), best_time(theirs, 3, 1.0), peer, target=target)


def covariance(size, rng):
    return np.cov(rng.normal(size=(size, 2 * size + 5)))


def vectors(rows, size, rng):
    mean, cov, x = rng.normal(size=size), covariance(size, rng), rng.normal(size=(rows, size))
    ours, theirs = credo.MultivariateNormal(mean, cov), stats.multivariate_normal(mean, cov)
    shape = f"{rows:,} × {size}"
    calls = lambda: ours.logpdf(x), lambda: theirs.logpdf(x)
    yield compare(f"normal density, {shape}", *calls, 1 if rows == 1 else 2)
    if size != 10 or rows < 10**6:
        return
    yield compare(
        f"normal draws, {shape}", lambda: ours.sample(rows), lambda: theirs.rvs(rows), 1.5
    )
    yield compare(
        f"normal fit, {shape}",
        lambda: credo.MultivariateNormal.fit(x),
        lambda: stats.multivariate_normal.fit(x),
    )
    t, peer = credo.MultivariateStudentT(4, mean, cov), stats.multivariate_t(mean, cov, 4)
    yield compare(f"Student-t density, {shape}", lambda: t.logpdf(x), lambda: peer.logpdf(x))
    yield compare(f"Student-t draws, {shape}", lambda: t.sample(rows), lambda: peer.rvs(rows), 1.5)
    heavy = t.sample(rows, rng)
    yield Row(
        f"Student-t fit, {shape}", best_time(lambda: credo.MultivariateStudentT.fit(heavy), 1)
    )


def boxes(rows, size, rng, df=None):
    cov, x = covariance(size, rng), rng.normal(size=(rows, size))
    ours, theirs = credo.MultivariateNormal(0, cov), stats.multivariate_normal(cov=cov)
    if df:
        ours, theirs = credo.MultivariateStudentT(df, 0, cov), stats.multivariate_t(None, cov, df)
    case = f"{'Student-t' if df else 'normal'} cdf, {rows:,} × {size}"
    return compare(case, lambda: ours.cdf(x), lambda: theirs.cdf(x), 1.5)


def matrices(family, peer, count, size, rng):
    scale = covariance(size, rng)
    ours, theirs = family(size + 4, scale), peer(size + 4, scale)
    x = ours.sample(count, rng)
    last = np.ascontiguousarray(x.T)
    name = f"{count:,} of {size} × {size}"
    yield compare(
        f"{family.__name__} density, {name}",
        lambda: ours.logpdf(x),
        lambda: theirs.logpdf(last),
        10 if family is credo.Wishart else None,
    )
    if size != 10:
        case = f"{family.__name__} draws, {name}"
        yield compare(case, lambda: ours.sample(count), lambda: theirs.rvs(count), 1.5)


def categories(name, ours, theirs, rows):
    x = ours.sample(rows, rng=0)
    density = (lambda: theirs.logpmf(x)) if ours.discrete else (lambda: theirs.logpdf(x.T))
    yield compare(f"{name} density, {rows:,} × 5", lambda: ours.logpdf(x), density)
    if hasattr(theirs, "rvs"):
        case = f"{name} draws, {rows:,} × 5"
        yield compare(case, lambda: ours.sample(rows), lambda: theirs.rvs(rows), 1.5)


def imputation(rows, size, rng):
    x = credo.MultivariateNormal(0, covariance(size, rng)).sample(rows, rng)
    x[rng.random(x.shape) < 0.1] = np.nan
    table = {f"x{i}": np.ascontiguousarray(column) for i, column in enumerate(x.T)}
    return compare(
        f"impute, {rows:,} × {size}, a tenth missing",
        lambda: credo.impute(table),
        lambda: IterativeImputer().fit_transform(x),
        peer="scikit-learn",
    )


def run():
    rng = np.random.default_rng(0)
    for rows, size in [(1, 3), (10**6, 2), (10**6, 10), (20_000, 100), (4000, 500)]:
        yield from vectors(rows, size, rng)
    yield from (boxes(1000, 2, rng), boxes(5, 5, rng), boxes(2, 10, rng))
    yield from (boxes(20, 3, rng, df=4), boxes(1, 7, rng, df=4))
    for count, size in [(10_000, 3), (2000, 10), (200, 50)]:
        yield from matrices(credo.Wishart, stats.wishart, count, size, rng)
    yield from matrices(credo.InverseWishart, stats.invwishart, 10_000, 3, rng)
    yield from matrices(credo.InverseWishart, stats.invwishart, 200, 50, rng)
    alpha, rows = np.array([0.8, 2, 3, 4, 9]), 500_000
    p = alpha / alpha.sum()
    yield from categories("Dirichlet", credo.Dirichlet(alpha), stats.dirichlet(alpha), rows)
    yield from categories("multinomial", credo.Multinomial(30, p), stats.multinomial(30, p), rows)
    ours, theirs = credo.DirichletMultinomial(30, alpha), stats.dirichlet_multinomial(alpha, 30)
    yield from categories("Dirichlet-multinomial", ours, theirs, rows)
    yield from (imputation(500, 6, rng), imputation(50_000, 10, rng))
