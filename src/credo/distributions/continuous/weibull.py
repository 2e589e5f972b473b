"""The Weibull distribution."""

import math

import numpy as np

from credo.distributions.continuous.exponential import exponential_quantile
from credo.distributions.continuous.gamma import Gamma
from credo.distributions.continuous.log_location_scale import (
    LogLocationScale,
    from_standard,
    standard_log,
)
from credo.distributions.core.base import moment
from credo.distributions.core.family import Formulas
from credo.numerics.compiling import jitable
from credo.numerics.elementwise import evaluate
from credo.numerics.optimize.roots import positive_crossing
from credo.numerics.primitives import Value, at_least, at_most, exp, log, polynomial, where
from credo.numerics.special.gamma import log_rising
from credo.numerics.special.incomplete import scaled_exp
from credo.numerics.special.tails import LOG_CDF, view_tail
from credo.statistics.dataset import Observations

# (-1)ᵏ ζ(k) (2ᵏ - 2) / k, from k = 2.
_EXCESS = (1.6449340668482264, -2.4041138063191885, 3.788131317988984, -6.22156653086022, 10.5125)


@jitable
def _log_density(x: Value, shape: Value, scale: Value) -> Value:
    z = standard_log(x, shape, scale)
    return from_standard(x, shape, scale, z - exp(z))


@jitable
def _standard_tail(z: Value, wanted: Value) -> Value:
    # So far down, the lower tail is exp(z) to every digit, and may underflow.
    far = z < -40.0
    return view_tail(where(far, z, -exp(z)), where(far, 1.0, -1.0), wanted)


@jitable
def _tail(x: Value, shape: Value, scale: Value, wanted: Value) -> Value:
    return _standard_tail(standard_log(x, shape, scale), wanted)


@jitable
def _quantile(level: Value, shape: Value, scale: Value, given: Value) -> Value:
    z = log(exponential_quantile(level, 1.0, given))
    return scaled_exp(scale, where((given == LOG_CDF) & (level < -40.0), level, z) / shape)


@jitable
def _tilted(y: Value, shape: Value, origin: Value) -> tuple[Value, Value]:
    weight = exp(at_most(shape * (y - origin), 600.0))
    return weight, weight * (y - origin)


class Weibull(LogLocationScale):
    """The distribution with P(X > x) = exp(-(x / scale)^shape). Its hazard is a power of x.

    >>> round(Weibull(2, 10).logsf(30), 9)
    -9.0
    """

    _formulas = Formulas(_log_density, _tail, _quantile)

    @moment
    def mean(self) -> Value:
        return evaluate(scaled_exp, self.scale, evaluate(log_rising, 1.0, 1 / self.shape))

    def _mean_between(self, low: Value, high: Value, log_mass: Value) -> Value:
        low, high = (np.power(at_least(end, 0.0) / self.scale, self.shape) for end in (low, high))
        return self._by_size_bias(Gamma(1 + 1 / self.shape, rate=1.0), low, high, log_mass)

    @moment
    def sd(self) -> Value:
        step = 1 / self.shape
        # log E[X²] - 2 log E[X] cancels for a large shape, where its series takes over.
        excess = evaluate(log_rising, 1 + step, step) - evaluate(log_rising, 1.0, step)
        excess = where(step < 1e-3, step * step * polynomial(step, _EXCESS), excess)
        return self.mean * np.sqrt(np.expm1(excess))

    @moment
    def mode(self) -> Value:
        return self.scale * np.maximum(1 - 1 / self.shape, 0.0) ** (1 / self.shape)

    def _entropy(self) -> Value:
        return np.euler_gamma * (1 - 1 / self.shape) + np.log(self.scale) - np.log(self.shape) + 1

    def _traced(self, x: Value) -> Value:
        z = self._traced_z(x)
        return z - exp(z) + log(self.shape) - log(x)

    def _traced_tail(self, x: Value, side: float) -> Value:
        z = self._traced_z(x)
        return _standard_tail(z, LOG_CDF) if side > 0 else -exp(z)

    @classmethod
    def _fit_logs(
        cls, logs: Observations, shape: float | None, loc: float | None
    ) -> tuple[float, float]:
        origin = logs.moments.high if loc is None else loc

        def falling(shape: float) -> float:
            """Minus the score of the shape, at the best scale for it unless that is fixed."""
            weight, tilted = logs.averages(_tilted, shape, origin, outputs=2)
            mean = tilted / weight if loc is None else tilted
            return float(mean - logs.moments.distance(origin) - 1 / shape)

        spread = math.hypot(logs.moments.sd, logs.moments.distance(origin))
        shape = shape or positive_crossing(falling, 1 / spread)
        if loc is None:
            loc = origin + math.log(logs.averages(_tilted, shape, origin, outputs=2)[0]) / shape
        return shape, loc
