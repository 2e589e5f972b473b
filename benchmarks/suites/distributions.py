"""Scalar distributions, beside the faster of SciPy's two interfaces.

Where SciPy would take long, it gets fewer values and its time is scaled up.
"""

from functools import cache, partial

import numpy as np
from scipy import stats

import credo
from benchmarks.harness import Row, best_time, timed

LARGE, PATIENCE = 1_000_000, 0.05

# Credo's family and keywords; SciPy's family, its shapes, and its loc and scale.
FAMILIES = [
    ("Normal", {"mean": 1.5, "sd": 2.0}, "norm", {}, {"loc": 1.5, "scale": 2.0}),
    ("StudentT", {"df": 4.5, "loc": 1, "scale": 2}, "t", {"df": 4.5}, {"loc": 1, "scale": 2}),
    ("Beta", {"a": 2.5, "b": 6.5}, "beta", {"a": 2.5, "b": 6.5}, {}),
    ("Gamma", {"shape": 3.5, "rate": 0.5}, "gamma", {"a": 3.5}, {"scale": 2.0}),
    ("InverseGamma", {"shape": 3.5, "scale": 2.0}, "invgamma", {"a": 3.5}, {"scale": 2.0}),
    ("Exponential", {"rate": 0.5}, "expon", {}, {"scale": 2.0}),
    ("HalfNormal", {"sd": 2.0}, "halfnorm", {}, {"scale": 2.0}),
    ("HalfCauchy", {"scale": 2.0}, "halfcauchy", {}, {"scale": 2.0}),
    ("LogNormal", {"log_mean": 0.0, "log_sd": 0.7}, "lognorm", {"s": 0.7}, {}),
    ("Uniform", {"low": 1.0, "high": 4.0}, "uniform", {}, {"loc": 1.0, "scale": 3.0}),
    ("Logistic", {"loc": 0.0, "scale": 1.0}, "logistic", {}, {}),
    ("Bernoulli", {"p": 0.3}, "bernoulli", {"p": 0.3}, {}),
    ("Binomial", {"n": 40, "p": 0.3}, "binom", {"n": 40, "p": 0.3}, {}),
    ("Poisson", {"rate": 12.5}, "poisson", {"mu": 12.5}, {}),
    ("BetaBinomial", {"n": 40, "a": 2.5, "b": 6.5}, "betabinom", {"n": 40, "a": 2.5, "b": 6.5}, {}),
    ("NegativeBinomial", {"r": 4.5, "p": 0.3}, "nbinom", {"n": 4.5, "p": 0.3}, {}),
]  # fmt: skip

# SciPy's newer classes that are written by hand, which are quicker than the generated ones.
HAND_WRITTEN = {
    "norm": partial(stats.Normal, mu=1.5, sigma=2.0),
    "uniform": partial(stats.Uniform, a=1.0, b=4.0),
    "logistic": getattr(stats, "Logistic", None),
    "binom": hasattr(stats, "Binomial") and partial(stats.Binomial, n=40, p=0.3),
}


@cache
def newer_class(name):
    try:
        return stats.make_distribution(getattr(stats, name))
    except (NotImplementedError, ValueError):
        return None


def newer(name, shapes, place):
    if HAND_WRITTEN.get(name):
        return HAND_WRITTEN[name]()
    made = newer_class(name)(**shapes)
    made = made * place["scale"] if place else made
    return made + place["loc"] if "loc" in place else made


def peers(name, shapes, place, method, argument):
    """Each of SciPy's interfaces as a call that makes the distribution and uses it."""
    classic = getattr(stats, name)
    density = "logpmf" if hasattr(classic, "logpmf") else "logpdf"
    old, new = {"logpdf": (density,) * 2, "cdf": ("cdf",) * 2, "quantile": ("ppf", "icdf")}.get(
        method, ("rvs", "sample")
    )
    if method == "sample":
        rng = np.random.default_rng(0)
        calls = [
            lambda: classic.rvs(**shapes, **place, size=argument, random_state=rng),
            lambda: newer(name, shapes, place).sample(argument, rng=rng),
        ]
    else:
        calls = [
            lambda: getattr(classic, old)(argument, **shapes, **place),
            lambda: getattr(newer(name, shapes, place), new)(argument),
        ]
    usable = HAND_WRITTEN.get(name) or newer_class(name)
    return dict(zip(["scipy.stats", "scipy.stats, new"], calls[: 2 if usable else 1], strict=False))


def scaled_time(call_on, size):
    """The seconds for ``size`` values, from enough that the fixed cost of a call hardly counts."""
    count = min(size, 10)
    overhead = min(timed(call_on(count))[0] for _ in range(2))
    while count < size and timed(call_on(count))[0] < PATIENCE + 10 * min(overhead, PATIENCE):
        count = min(4 * count, size)
    return min(timed(call_on(count))[0] for _ in range(3)) * size / count


def compare(case, method, size, target):
    family, keywords, *peer = case
    make = partial(getattr(credo, family), **keywords)
    rng = np.random.default_rng(1)
    values = rng.random(size) if method == "quantile" else make().sample(size, rng=rng) + 0.0
    if method == "sample":
        ours = partial(make().sample, size, rng=rng)
    else:
        argument = values[0].item() if size == 1 else values
        ours = lambda: getattr(make(), method)(argument)  # noqa: E731

    def call_on(name, count):
        return peers(*peer, method, count if method == "sample" else values[:count])[name]

    if size == 1:
        times = {name: best_time(call, 3) for name, call in peers(*peer, method, argument).items()}
    else:
        times = {
            name: scaled_time(partial(call_on, name), size) for name in peers(*peer, method, 1)
        }
    best = min(times, key=times.get)
    label = "made and used on one" if size == 1 else f"{size:,}"
    return Row(f"{family} {method}, {label}", best_time(ours, 3), times[best], best, target=target)


def fits():
    for size in (100, 1_000, 100_000):
        x = credo.StudentT(4, 10, 2).sample(size, rng=2)
        ours, theirs = (
            best_time(partial(fit, x), 3, 1.0) for fit in (credo.StudentT.fit, stats.t.fit)
        )
        yield Row(f"StudentT fit, {size:,}", ours, theirs, "scipy.stats", target=10)


def batches():
    """What a regression's predictions and checks ask of a distribution for each row and draw."""
    rng = np.random.default_rng(4)
    means, levels = rng.uniform(1, 20, (1000, 200)), rng.random((1000, 1))
    x = rng.poisson(10, levels.shape)
    for ours, theirs in [
        (credo.Normal(means, 2), stats.norm(means, 2)),
        (credo.Gamma(3, scale=means), stats.gamma(3, scale=means)),
        (credo.Poisson(means), stats.poisson(means)),
        (credo.NegativeBinomial(4, mean=means), stats.nbinom(4, 4 / (4 + means))),
    ]:
        for method, peer, argument in [("cdf", "cdf", x), ("quantile", "ppf", levels)]:
            calls = (
                partial(getattr(ours, method), argument),
                partial(getattr(theirs, peer), argument),
            )
            case = f"{type(ours).__name__} {method}, a batch of 1,000 × 200"
            yield Row(case, *(best_time(call, 3, 1.0) for call in calls), "scipy.stats")


def moments():
    x = credo.Normal(1e9, 1).sample(10 * LARGE, rng=3)
    ours, theirs = best_time(lambda: credo.Normal.fit(x)), best_time(lambda: (x.sum(), x.var()))
    yield Row(f"Normal fit, {len(x):,}", ours, theirs, "numpy.sum and numpy.var", target=0.5)


def run():
    for method, size, target in [
        ("logpdf", LARGE, 5),
        ("cdf", LARGE, 1.5),
        ("quantile", LARGE, 1.5),
        ("sample", LARGE, 1.5),
        ("logpdf", 1, 1),
    ]:
        for case in FAMILIES:
            yield compare(case, method, size, target)
    yield from fits()
    yield from batches()
    yield from moments()
