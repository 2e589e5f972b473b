"""Processes on so few rows that their settings are not known."""

import numpy as np
import pytest
from scipy import stats

import credo
from credo.processes.covariances import Matern32, SquaredExponential


def waves(rng, rows, inputs=1):
    x = rng.uniform(0, 6, (rows, inputs))
    return x, np.sin(x[:, 0] * rng.uniform(0.5, 2)) + rng.normal(0, 0.3, rows)


@pytest.mark.parametrize(
    ("blank", "rows", "inputs"),
    [
        (credo.GaussianProcess(), 5, 1),
        (credo.StudentTProcess(), 5, 1),
        (credo.GaussianProcess(SquaredExponential()), 5, 1),
        (credo.StudentTProcess(Matern32()), 10, 3),
    ],
    ids=["default", "Student-t", "own covariance", "several inputs"],
)
def test_intervals_cover_new_rows(blank, rows, inputs):
    rng, shares = np.random.default_rng(0), {None: [], "mle": []}
    for _ in range(12):
        x, y = waves(rng, rows + 100, inputs)
        for method, own in shares.items():
            levels = blank.fit(x[:rows], y[:rows], method=method).predict(x[rows:]).cdf(y[rows:])
            own.append(np.mean(abs(levels - 0.5) < 0.475))
    error = stats.sem(shares[None])
    assert abs(np.mean(shares[None]) - 0.95) < 3 * error < 0.95 - np.mean(shares["mle"])


def test_the_settings_are_still_the_best_and_any_number_of_rows_can_follow(tmp_path):
    x, y = waves(np.random.default_rng(1), 700)
    blank = credo.GaussianProcess()
    fit, plain = (blank.fit(x[:15], y[:15], method=method) for method in (None, "mle"))
    assert fit.hyperparameters == plain.hyperparameters
    assert fit.diagnostics.ok
    fit.save(tmp_path / "few.credo")
    loaded = credo.load(tmp_path / "few.credo")
    assert str(loaded) == str(fit)
    assert loaded.update(x[15], y[15]).hyperparameters == fit.hyperparameters
    assert loaded.update(x[15:], y[15:]).hyperparameters == blank.fit(x, y).hyperparameters


def test_whole_functions_follow_the_mixture_and_need_one_matrix_at_a_time():
    fit = credo.StudentTProcess().fit(*waves(np.random.default_rng(2), 8))
    draws = fit.sample([1.0, 9.0], (20, 100), noise=True, rng=0)
    for levels in fit.predict([1.0, 9.0]).cdf(draws).reshape(-1, 2).T:
        assert stats.kstest(levels, "uniform").pvalue > 0.001
    assert fit.sample(np.linspace(0, 6, 1300), rng=0).shape == (1300,)
