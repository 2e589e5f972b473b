"""The default covariance on so few rows that its settings are not known."""

import numpy as np
from scipy import stats

import credo


def waves(rng, rows):
    x = rng.uniform(0, 6, rows)
    return x, np.sin(x * rng.uniform(0.5, 2)) + rng.normal(0, 0.3, rows)


def test_intervals_cover_new_rows():
    rng, shares = np.random.default_rng(0), {None: [], "mle": []}
    for _ in range(8):
        x, y = waves(rng, 105)
        for method, own in shares.items():
            fit = credo.GaussianProcess().fit(x[:5], y[:5], method=method)
            low, high = fit.predict(x[5:]).interval(0.95)
            own.append(np.mean((low < y[5:]) & (y[5:] < high)))
    error = stats.sem(shares[None])
    assert abs(np.mean(shares[None]) - 0.95) < 3 * error < 0.95 - np.mean(shares["mle"])


def test_the_settings_are_still_the_best_and_any_number_of_rows_can_follow(tmp_path):
    x, y = waves(np.random.default_rng(1), 700)
    fit, plain = (credo.GaussianProcess().fit(x[:15], y[:15], method=m) for m in (None, "mle"))
    assert fit.hyperparameters == plain.hyperparameters
    assert fit.diagnostics.ok
    fit.save(tmp_path / "few.credo")
    grown = credo.load(tmp_path / "few.credo").update(x[15:], y[15:])
    np.testing.assert_allclose(
        grown.predict(x[:5]).sd, plain.update(x[15:], y[15:]).predict(x[:5]).sd
    )
