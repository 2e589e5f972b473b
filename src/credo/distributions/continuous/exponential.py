"""The exponential distribution."""

import math
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from credo.distributions.core.base import moment
from credo.distributions.core.domains import POSITIVE
from credo.distributions.core.family import Formulas, ScaleFamily
from credo.distributions.core.scalar import Derivatives
from credo.numerics.compiling import jitable
from credo.numerics.elementwise import evaluate
from credo.numerics.primitives import Value, anywhere, log, log1p, where
from credo.numerics.special.deviance import log_shortfall
from credo.numerics.special.tails import CDF, LOG_CDF, log_complement, view_tail
from credo.statistics.dataset import Observations


@jitable
def _log_density(x: Value, rate: Value) -> Value:
    return where(x < 0.0, -math.inf, log(rate) - rate * x)


@jitable
def _tail(x: Value, rate: Value, wanted: Value) -> Value:
    return view_tail(-rate * x, -1.0, wanted)


@jitable
def exponential_quantile(level: Value, rate: Value, given: Value) -> Value:
    if anywhere(given != CDF):
        log_level = where(abs(given) == CDF, log(level), level)
        return (0.0 - where(given > 0.0, log_complement(log_level), log_level)) / rate
    return (0.0 - log1p(-level)) / rate


class Exponential(ScaleFamily):
    """The waiting time for an event that comes at a steady ``rate``.

    >>> Exponential(rate=4).mean
    0.25
    """

    _log_concave = _light_tailed = _exponential_family = True
    parameters: ClassVar = {"rate": POSITIVE}
    _formulas = Formulas(_log_density, _tail, exponential_quantile)
    _scale_power = -1
    rate: Value

    def __init__(self, *, rate: ArrayLike) -> None:
        super().__init__(rate)

    @moment
    def mean(self) -> Value:
        return 1 / self.rate

    @moment
    def sd(self) -> Value:
        return self.mean

    def _entropy(self) -> Value:
        return 1 - np.log(self.rate)

    def _kl(self, other: Self) -> Value:
        gap = (other.rate - self.rate) / self.rate
        return evaluate(log_shortfall, gap, np.log(other.rate) - np.log(self.rate))

    def _traced_tail(self, x: Value, side: float) -> Value:
        return view_tail(-self.rate * x, -1.0, side * LOG_CDF)

    def _derivatives(self, x: Value) -> Derivatives:
        return -self.rate, 0.0

    @classmethod
    def _estimate_scale(cls, data: Observations) -> float:
        cls._require_spread(data, 0.0)
        return float(data.moments.mean)
