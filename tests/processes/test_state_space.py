"""The Kalman filter and smoother, against dense matrices and against closed forms."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import signal, stats

import credo
from credo import GaussianProcess, StudentTProcess
from credo.processes import kalman
from credo.processes.algebra import Scales
from credo.processes.covariances import (
    Constant,
    Growth,
    Linear,
    Matern12,
    Matern32,
    Matern52,
    Noise,
    Periodic,
    SquaredExponential,
)
from credo.processes.evidence import MarginalLikelihood
from credo.processes.hyperparameters import Axis

RNG = np.random.default_rng(0)
T = RNG.uniform(0, 30, 90).round(1)
Y = np.sin(T) + 0.1 * T + 0.3 * RNG.normal(size=90)
NEW = np.array([31, T[3], -2, 14.05, 14.05, 900, 7.77])


def routed(monkeypatch, filtered):
    monkeypatch.setattr(kalman, "suits", lambda *_: filtered)
    monkeypatch.setattr(kalman, "_CELLS_AT_ONCE", 64)


@pytest.mark.parametrize(
    "covariance",
    [
        Matern12(2, 1),
        Matern32(2, 1) + Constant(2) + Linear(9, 1),
        Matern52(3, 1) * Matern32(5, 2) * Matern52(np.inf, 1),
        Periodic(6.3, 0.3, 1) * Matern32(20, 1) + Periodic(2, 3, 0.2) * Linear(9, 1),
        Growth(ratio=3, sd=1) * (Periodic(6, 1.5, 1, harmonics=4) + Noise(0.2)),
        Noise(1),
    ],
)
def test_the_filter_gives_what_the_dense_matrix_does(covariance, monkeypatch):
    answers = []
    for filtered in (False, True):
        routed(monkeypatch, filtered)
        tp = StudentTProcess(covariance + Noise(0.3)).fit(T[:70], Y[:70]).update(T[70:], Y[70:])
        new, joint, loo = tp.predict(NEW), tp.predict(NEW[:5], noise=False, joint=True), tp.loo()
        answers.append([tp.log_evidence, new.mean, new.sd, joint.mean, joint.cov, loo.mean, loo.sd])
    for dense, filtered in zip(*answers, strict=True):
        assert_allclose(filtered, dense, 1e-8, 1e-9)


@pytest.mark.parametrize("df", [4.0, np.inf])
def test_the_filters_gradient_is_the_dense_one(df, monkeypatch):
    covariance = Growth(sd=1) * (Matern52() + Noise()) + Matern12() * Periodic(harmonics=3)
    scaled = covariance._scaled_to(Scales([Axis(T, 0)], ["t"], 1.0))
    target = MarginalLikelihood(scaled, np.sort(T)[:, None], Y[T.argsort()], df, 1e-10, 1.0)
    point, found = np.log([own.typical for own in target.free]) - 0.3, []
    for filtered in (False, True):
        routed(monkeypatch, filtered)
        found.append(target.expand(point))
    assert found[1].value == pytest.approx(found[0].value, 1e-12)
    assert_allclose(found[1].gradient, found[0].gradient, 1e-4, 1e-4)


def autoregression(rows, rho):
    shocks = np.random.default_rng(1).normal(size=rows)
    shocks[1:] *= np.sqrt(1 - rho**2)
    return signal.lfilter([1], [1, -rho], shocks)


def test_a_long_matern12_series_is_an_autoregression():
    rho, y = np.exp(-1 / 20), autoregression(50_000, np.exp(-1 / 20))
    gp = GaussianProcess(Matern12(20, 1) + Noise(0), mean=0).fit(np.arange(len(y)), y)
    steps = stats.norm.logpdf(y[1:], rho * y[:-1], np.sqrt(1 - rho**2))
    assert gp.log_evidence == pytest.approx(stats.norm.logpdf(y[0]) + steps.sum(), abs=1e-5)
    ahead = gp.predict(len(y) + 9)
    assert_allclose([ahead.mean, ahead.var], [[rho**10 * y[-1]], [1 - rho**20]], 1e-7)
    assert_allclose(gp.loo().mean[1:-1], rho / (1 + rho**2) * (y[2:] + y[:-2]), 0, 1e-7)


def test_a_long_series_recovers_its_settings_and_covers_the_truth():
    rows = 60_000
    truth = autoregression(rows, np.exp(-1 / 20))
    y = truth + 0.5 * np.random.default_rng(2).normal(size=rows)
    gp = GaussianProcess(Matern12()).fit(np.arange(rows), y)
    error = np.sqrt(2 * 20 / rows)
    assert_allclose(list(gp.hyperparameters.values()), [1, 20, 0.5], 4 * error)
    low, high = gp.predict(np.arange(rows), noise=False).interval()
    assert abs(((low < truth) & (truth < high)).mean() - 0.95) < 4 * np.sqrt(0.05 * 5 / rows)


def test_a_covariance_with_no_state_space_form_keeps_the_limit():
    class Changed(Matern32):
        def profile(self, squares):
            return SquaredExponential().profile(squares)

    for covariance in (SquaredExponential(), Changed(1, 1) + Noise(1)):
        with pytest.raises(credo.LimitError, match=r"80.0 GB.*Matérn"):
            GaussianProcess(covariance).fit(range(10**5), range(10**5))
