"""The uniform distribution."""

import math
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from credo.distributions.core.base import Sampler, Shape, derived, moment
from credo.distributions.core.domains import REAL, Interval
from credo.distributions.core.family import Formulas, Parametric, centre_and_scale
from credo.distributions.core.scalar import require_order
from credo.numerics.compiling import jitable
from credo.numerics.primitives import (
    Value,
    anywhere,
    at_least,
    at_most,
    exp,
    expm1,
    log,
    log1p,
    where,
)
from credo.numerics.special.tails import LOG_CDF, LOG_HALF
from credo.statistics.dataset import Observations


@jitable
def _log_density(x: Value, low: Value, high: Value) -> Value:
    inside = LOG_HALF - log(0.5 * high - 0.5 * low)  # Halves, as the whole width may overflow.
    return where((x < low) | (x > high), -math.inf, where(x == x, inside, x))


@jitable
def _tail(x: Value, low: Value, high: Value, wanted: Value) -> Value:
    x, low, high = 0.5 * at_most(at_least(x, low), high), 0.5 * low, 0.5 * high
    near, far = where(wanted > 0.0, x - low, high - x), where(wanted > 0.0, high - x, x - low)
    if anywhere(abs(wanted) == LOG_CDF):
        return where(near < far, log(near / (high - low)), log1p(-far / (high - low)) + 0.0)
    return near / (high - low)


@jitable
def _quantile(level: Value, low: Value, high: Value, given: Value) -> Value:
    share, rest = level, 1.0 - level
    if anywhere(abs(given) == LOG_CDF):
        share, rest = exp(level), -expm1(level)
    below, above = where(given > 0.0, share, rest), where(given > 0.0, rest, share)
    half = 0.5 * high - 0.5 * low
    return where(below < 0.5, low + 2.0 * below * half, high - 2.0 * above * half)


class Uniform(Parametric):
    """Equal density from ``low`` to ``high``. Every point is a mode, and ``mode`` is the middle.

    >>> Uniform(2, 10).cdf(4)
    0.25
    """

    _log_concave = _light_tailed = _ends_are_parameters = True
    parameters: ClassVar = {"low": REAL, "high": REAL}
    _formulas = Formulas(_log_density, _tail, _quantile)
    observable = REAL
    low: Value
    high: Value

    def __init__(self, low: ArrayLike, high: ArrayLike) -> None:
        super().__init__(low, high)
        require_order(self.low, self.high)

    @derived
    def support(self) -> tuple[Value, Value]:
        return self.low, self.high

    @moment
    def mean(self) -> Value:
        return 0.5 * self.low + 0.5 * self.high

    @moment
    def sd(self) -> Value:
        return (0.5 * self.high - 0.5 * self.low) / math.sqrt(3)

    @moment
    def mode(self) -> Value:
        return self.mean

    def _entropy(self) -> Value:
        return -self._logpdf(self.low)

    def _traced_tail(self, x: Value, side: float) -> Value:
        return _tail(x, self.low, self.high, side * LOG_CDF)

    def _draw(self, rng: "np.random.Generator", shape: Shape) -> Value:
        if anywhere(self.sd > 1e307):  # The width may overflow.
            return super()._draw(rng, shape)
        draws = rng.random(shape)
        draws *= self.high - self.low
        draws += self.low
        return draws

    def _bulk_sampler(self) -> Sampler:
        return self._draw

    @classmethod
    def _fit(cls, data: Observations, **fixed: Value) -> Self:
        if fixed:
            low, high = fixed.get("low", -math.inf), fixed.get("high", math.inf)
            rule = f"from {low:.15g} to {high:.15g}"
            cls._require_observable(data, Interval(rule, low, high, closed=(True, True)))
        if len(fixed) < 2:
            cls._require_spread(data, *fixed.values())
        return cls(**{"low": data.moments.low, "high": data.moments.high} | fixed)

    @classmethod
    def _between(cls, low: float, high: float, tail: float, **fixed: float) -> Self:
        centre, reach = centre_and_scale(cls(-1, 1), low, high, tail)
        return cls(centre - reach, centre + reach)
