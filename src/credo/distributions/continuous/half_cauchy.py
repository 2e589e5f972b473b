"""The half-Cauchy distribution."""

import math
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from credo.distributions.continuous.student_t import SINE, log_fall, student_derivatives
from credo.distributions.core.base import moment
from credo.distributions.core.domains import POSITIVE
from credo.distributions.core.family import Formulas, ScaleFamily
from credo.distributions.core.scalar import Derivatives
from credo.numerics.compiling import jitable
from credo.numerics.optimize.roots import positive_crossing
from credo.numerics.primitives import (
    Value,
    anywhere,
    at_least,
    at_most,
    exp,
    expm1,
    log,
    log1p,
    polynomial,
    where,
)
from credo.numerics.special.tails import LOG_CDF, view_tail
from credo.statistics.dataset import Observations

# atan(z) / z in z², for |z| up to tan(π / 8); and cos(z) in z², up to π / 4.
_ATAN = tuple((-1) ** k / (2 * k + 1) for k in range(20))
_COSINE = tuple((-1) ** k / math.factorial(2 * k) for k in range(9))


@jitable
def _log_density(x: Value, scale: Value) -> Value:
    return where(x < 0.0, -math.inf, -log_fall(x / scale, 1.0) - log(scale * (0.5 * math.pi)))


@jitable
def half_cauchy_tail(x: Value, scale: Value, wanted: Value) -> Value:
    # The upper tail at z is the lower tail at 1 / z.
    x = at_least(x, 0.0)
    z = at_most(x, scale) / at_least(x, scale)
    turned = z > math.sqrt(2.0) - 1.0
    z = where(turned, (z - 1.0) / (z + 1.0), z)
    tail = where(turned, 0.5, 0.0) + z * polynomial(z * z, _ATAN) * (2.0 / math.pi)
    return view_tail(log(tail), where(x < scale, 1.0, -1.0), wanted)


@jitable
def half_cauchy_quantile(level: Value, scale: Value, given: Value) -> Value:
    rest = 1.0 - level
    if anywhere(abs(given) == LOG_CDF):
        level, rest = exp(level), -expm1(level)
    angle, side = 0.5 * math.pi * at_most(level, rest), where(level < rest, given, -given)
    sine, cosine = angle * polynomial(angle * angle, SINE), polynomial(angle * angle, _COSINE)
    return scale * where(side > 0.0, sine, cosine) / where(side > 0.0, cosine, sine)


@jitable
def _nearness(x: Value, scale: Value) -> Value:
    return 1.0 / (1.0 + (x / scale) * (x / scale))


@jitable
def _zero_and_log(x: Value) -> tuple[Value, Value]:
    return where(x == 0.0, 1.0, 0.0), log(where(x == 0.0, 1.0, x))


class HalfCauchy(ScaleFamily):
    """The distribution of |X|, for a Cauchy X about 0. Its median is ``scale``.

    >>> round(HalfCauchy(5).cdf(5), 12)
    0.5
    """

    parameters: ClassVar = {"scale": POSITIVE}
    _formulas = Formulas(_log_density, half_cauchy_tail, half_cauchy_quantile)
    scale: Value

    def __init__(self, scale: ArrayLike) -> None:
        super().__init__(scale)

    @moment
    def mean(self) -> Value:
        return math.inf

    @moment
    def sd(self) -> Value:
        return math.inf

    def _entropy(self) -> Value:
        return np.log(self.scale) + math.log(2 * math.pi)

    def _kl(self, other: Self) -> Value:
        gap = self.scale - other.scale
        return np.log1p(0.25 * (gap / self.scale) * (gap / other.scale))

    def _traced(self, x: Value) -> Value:
        z = x / self.scale
        return -log1p(z * z) - log(self.scale) - math.log(0.5 * math.pi)

    def _derivatives(self, x: Value) -> Derivatives:
        return student_derivatives(x / self.scale, 1.0, self.scale)

    @classmethod
    def _estimate_scale(cls, data: Observations) -> float:
        zeros, logs = data.averages(_zero_and_log, outputs=2).tolist()
        if zeros >= 0.5:
            raise cls._no_maximum("half or more of the values are 0", "Model the zeros apart.")
        start = exp(logs / (1 - zeros))  # The log of a draw is symmetric about that of the scale.
        return positive_crossing(lambda scale: data.average(_nearness, scale) - 0.5, start)
