"""Leaving out each of 50 groups, beside fitting again without each."""

import numpy as np
import pandas as pd
from scipy import special, stats

import credo
from benchmarks.harness import Row, best_time, timed

GROUPS, SIZE, FORMULA = 50, 12, "y ~ x + (1 | g)"


def refitted(data, family, group):
    """The group's log density under a fit without it, by quadrature, and that fit's seconds."""
    rest, own = data[data.g != group], data[data.g == group]
    seconds, fit = timed(lambda: credo.regress(FORMULA, rest, family=family, rng=group))
    draws = {name: values.ravel()[::4] for name, values in fit.draws.items() if "[" not in name}
    nodes, y = np.linspace(-6, 6, 61), own.y.to_numpy()[:, None, None]
    eta = draws["Intercept"] + draws["x"] * own.x.to_numpy()[:, None, None]
    eta = eta + nodes[:, None] * draws["sd(Intercept|g)"]
    if family == "normal":
        logs = stats.norm.logpdf(y, eta, draws["sigma"])
    else:
        logs = special.log_expit((2 * y - 1) * eta)
    chances = special.softmax(-(nodes**2) / 2) @ np.exp(logs.sum(axis=0))
    return np.log(chances.mean()), seconds


def run():
    rng = np.random.default_rng(0)
    x, g = rng.normal(size=GROUPS * SIZE), np.arange(GROUPS * SIZE) // SIZE
    eta = 0.5 * x + rng.normal(size=GROUPS)[g]
    for family, y in {"normal": rng.normal(eta), "logistic": 1 * (rng.logistic(eta) > 0)}.items():
        data = pd.DataFrame({"x": x, "g": g, "y": y})
        fit = credo.regress(FORMULA, data, family=family, rng=0)
        truth, seconds = np.array([refitted(data, family, group) for group in range(GROUPS)]).T
        gaps, ours = fit.loo(by="g")["elpd"] - truth, best_time(lambda fit=fit: fit.loo(by="g"), 2)
        yield Row(f"loo(by=), {family}", ours, seconds.sum(), "50 refits", target=10)
        yield Row(f"{family}: the largest gap in a group's elpd", abs(gaps).max(), unit="nats")
        yield Row(f"{family}: the gap in the total", gaps.sum(), unit="nats")
