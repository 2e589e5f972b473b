"""Gaussian processes beside scikit-learn's, with a length for each input and learned noise."""

import tracemalloc
import warnings
from functools import partial

import numpy as np
from sklearn.gaussian_process import GaussianProcessRegressor, kernels

import credo
from benchmarks.harness import Row, best_time, timed

PEER = "scikit-learn"


def table(rows, rng):
    x = rng.uniform(-3, 3, (rows, 3))
    signal = np.sin(1.5 * x[:, 0]) + np.tanh(x[:, 1] * x[:, 0] / 2) + 0.3 * x[:, 2]
    return x, signal + 0.2 * rng.normal(size=rows)


def fit_peer(x, y):
    covariance = kernels.ConstantKernel() * kernels.RBF(np.ones(3)) + kernels.WhiteKernel()
    with warnings.catch_warnings(action="ignore"):
        return GaussianProcessRegressor(covariance, normalize_y=True).fit(x, y)


def error(predicted, truth):
    return float(np.sqrt(np.mean((predicted - truth) ** 2)))


def fits(rows, rng):
    (x, y), (new, truth) = table(rows, rng), table(2000, rng)
    seconds, peer = timed(partial(fit_peer, x, y))
    if rows < 1000:
        seconds = best_time(partial(fit_peer, x, y), 2)
    target, theirs = 4 if rows == 2000 else None, error(peer.predict(new), truth)
    for name, covariance in [("same", credo.covariances.SquaredExponential()), ("default", None)]:
        fit = partial(credo.GaussianProcess(covariance).fit, x, y)
        case, gp = f"{rows:,} × 3, {name} covariance", fit()
        yield Row(f"fit, {case}", best_time(fit, 1), seconds, PEER, target=target)
        ours = error(gp.predict(new).mean, truth)
        yield Row(f"held-out error, {case}", ours, theirs, PEER, "RMSE")
    if rows == 2000:
        ours, theirs = partial(gp.predict, new), partial(peer.predict, new, return_std=True)
        yield Row("predict 2,000 with sds", best_time(ours), best_time(theirs), PEER)
        yield Row("add one row to 2,000", best_time(partial(gp.update, new[0], truth[0])))
        yield Row("leave one out, 2,000", best_time(gp.loo))
        tracemalloc.start()
        fit()
        yield Row(
            "peak memory of the fit", tracemalloc.get_traced_memory()[1] / 8 / rows**2, unit="n × n"
        )
        tracemalloc.stop()


def run():
    rng = np.random.default_rng(0)
    for rows in (60, 400, 2000):
        yield from fits(rows, rng)
    x, y = table(50, rng)
    posterior = partial(credo.GaussianProcess().fit, x, y, method="posterior", rng=0)
    yield Row("posterior over the hyperparameters, 50 × 3", timed(posterior)[0])
