"""Gaussian processes beside scikit-learn's, with a length for each input and learned noise."""

import time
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


def measured(fit, predict, cases):
    """The mean seconds of a fit, and the mean held-out error."""
    seconds, errors = [], []
    for (x, y), (new, truth) in cases:
        first, model = timed(partial(fit, x, y))
        seconds.append(first if first > 5 else min(timed(partial(fit, x, y))[0] for _ in range(2)))
        errors.append(error(predict(model, new), truth))
    return np.mean(seconds), np.mean(errors), model


def fits(rows, tables, rng):
    """Time and error vary much from one small table to the next, so several are averaged."""
    cases = [(table(rows, rng), table(2000, rng)) for _ in range(tables)]
    seconds, theirs, peer = measured(fit_peer, GaussianProcessRegressor.predict, cases)
    for name, covariance in [("same", credo.covariances.SquaredExponential()), ("default", None)]:
        case, fit = f"{rows:,} × 3, {name} covariance", credo.GaussianProcess(covariance).fit
        time.sleep(0.15)  # Lets the peer's idle threads stop spinning.
        own, ours, gp = measured(fit, credo.GaussianProcess.predict_mean, cases)
        yield Row(f"fit, {case}", own, seconds, PEER, target=4 if rows == 2000 else None)
        yield Row(f"held-out error, {case}", ours, theirs, PEER, "RMSE")
    if rows == 2000:
        (x, y), (new, truth) = cases[-1]
        ours, theirs = partial(gp.predict, new), partial(peer.predict, new, return_std=True)
        yield Row("predict 2,000 with sds", best_time(ours), best_time(theirs), PEER)
        ours, theirs = partial(gp.predict_mean, new), partial(peer.predict, new)
        yield Row("predict 2,000 means", best_time(ours), best_time(theirs), PEER)
        yield Row("add one row to 2,000", best_time(partial(gp.update, new[0], truth[0])))
        yield Row("leave one out, 2,000", best_time(gp.loo))
        tracemalloc.start()
        fit(x, y)
        yield Row(
            "peak memory of the fit", tracemalloc.get_traced_memory()[1] / 8 / rows**2, unit="n × n"
        )
        tracemalloc.stop()


def run():
    rng = np.random.default_rng(0)
    for rows, tables in ((60, 20), (400, 2), (2000, 1)):
        yield from fits(rows, tables, rng)
    x, y = table(50, rng)
    posterior = partial(credo.GaussianProcess().fit, x, y, method="posterior", rng=0)
    yield Row("posterior over the hyperparameters, 50 × 3", timed(posterior)[0])
