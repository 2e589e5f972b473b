"""The standard variables that samplers build on: random, or at chosen quantiles.

One sampler then serves both for draws and for the integral behind ``expect``.
"""

import math

import numpy as np

from credo.distributions.continuous.gamma import gamma_shift, log_gamma_draws
from credo.distributions.continuous.normal import normal_quantile
from credo.distributions.core.base import Shape
from credo.numerics.arrays import Floats
from credo.numerics.elementwise import evaluate
from credo.numerics.primitives import Value, anywhere
from credo.numerics.special.tails import CDF, SF

SAFE_SHAPE = 0.1
"""The gamma shape from which only one draw in 1e30 underflows."""


class Variates:
    """Independent standard variables."""

    def __init__(self, rng: "np.random.Generator") -> None:
        self._rng = rng

    def normal(self, shape: Shape) -> Floats:
        return self._rng.standard_normal(shape)

    def gamma(self, alpha: Value, shape: Shape) -> Floats:
        return np.asarray(self._rng.standard_gamma(alpha, shape))

    def log_gamma(self, alpha: Value, shape: Shape) -> Floats:
        """The logs of Gamma(alpha, rate=1) variables."""
        if not anywhere(alpha < SAFE_SHAPE):
            return np.asarray(np.log(self.gamma(alpha, shape)))
        return np.asarray(log_gamma_draws(self._rng, alpha, shape))


class Quantiles(Variates):
    """Variables at the levels in successive columns of ``log_odds``, shared across the batch."""

    def __init__(self, log_odds: Floats, batch: Shape) -> None:
        self._log_odds, self._batch_axes, self.used = log_odds, len(batch), 0

    def _levels(self, shape: Shape) -> tuple[Floats, Floats]:
        """The smaller tail of each variable, and which tail that is."""
        event = shape[1 + self._batch_axes :]
        columns = np.arange(self.used, self.used + math.prod(event))
        self.used += len(columns)
        # Wrapping lets a run with one column count how many are needed.
        log_odds = self._log_odds.take(columns, axis=1, mode="wrap")
        log_odds = log_odds.reshape(shape[0], *[1] * self._batch_axes, *event)
        return 1 / (1 + np.exp(abs(log_odds))), np.where(log_odds < 0, CDF, SF)

    def normal(self, shape: Shape) -> Floats:
        level, tail = self._levels(shape)
        return np.broadcast_to(evaluate(normal_quantile, level, 0.0, 1.0, tail), shape)

    def log_gamma(self, alpha: Value, shape: Shape) -> Floats:
        level, tail = self._levels(shape)
        # A product rule repeats a few levels many times, and a gamma's quantile is costly.
        keys = (level * tail).reshape(len(level), -1)
        axis = 0 if keys.shape[1] > 1 else None
        _, first, which = np.unique(keys, axis=axis, return_index=True, return_inverse=True)
        level, tail = level[first], tail[first]
        shifts = gamma_shift(level, alpha, tail)
        return np.broadcast_to(np.log(alpha) + shifts[which.ravel()], shape)
