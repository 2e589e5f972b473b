"""A forecast of a series' last rows from those before, beside the seasonal naive one."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from credo.numerics.arrays import Floats
from credo.processes.conditioned import Conditioned
from credo.processes.hyperparameters import Axis
from credo.processes.search import RoughMode, approach

_LEAST_STEPS = 12


class Backtest(NamedTuple):
    """Root mean squared errors on the last ``rows``, and the share in their 95% intervals.

    ``naive_error`` is that of repeating the last ``lag``, the season that does best at it.
    """

    rows: int
    error: float
    naive_error: float
    lag: float
    coverage: float

    @classmethod
    def restored(cls, saved: Mapping[str, Any]) -> "Backtest":
        return cls(int(saved["rows"]), *(float(saved[name]) for name in cls._fields[1:]))


def backtest(mode: RoughMode) -> Backtest | None:
    """Hold out the longest season, or at most a third of the series, and learn the rest anew."""
    evidence = mode.target.evidence
    periods = [term.period for term in mode.target.covariance(mode.point).terms if term.harmonics]
    if not periods:
        return None
    t, y, axis = evidence.x[:, 0], evidence.residuals, Axis(evidence.x[:, 0], 0)
    horizon = min(max(*periods, _LEAST_STEPS * axis.gap), axis.span / 3)
    seen = int(np.searchsorted(t, t[-1] - horizon + min(axis.gap, horizon) / 2))
    earlier = mode.target.of_rows(np.arange(seen))
    covariance = earlier.covariance(approach(earlier, mode.point, enough=0.3).point)
    prior = Conditioned.prior(covariance, float(y[:seen].mean()), evidence.df, evidence.jitter, 1)
    forecast = prior.extended(evidence.x[:seen], y[:seen]).pointwise(evidence.x[seen:], True)
    (low, high), truth = forecast.interval(0.95), y[seen:]
    # A year of whole weeks repeats both seasons.
    lags = periods + [round(period / min(periods)) * min(periods) for period in periods]
    naive, lag = min((_rms(truth - _repeated(axis, y, seen, lag)), lag) for lag in lags)
    covered = float(((low <= truth) & (truth <= high)).mean())
    return Backtest(len(truth), _rms(truth - forecast.mean), naive, lag, covered)


def _repeated(axis: Axis, y: Floats, seen: int, lag: float) -> Floats:
    """For each later row, the mean at the nearest time in the last cycle that was seen."""
    times, which = np.unique(axis.values[:seen], return_inverse=True)
    later = axis.values[seen:]
    cycles = np.ceil((later - times[-1] - axis.gap / 2) / lag).clip(1)
    nearest = np.searchsorted((times[1:] + times[:-1]) / 2, later - cycles * lag)
    return np.asarray(np.bincount(which, y[:seen])[nearest] / np.bincount(which)[nearest])


def _rms(errors: Floats) -> float:
    return math.sqrt(np.square(errors).mean())
