"""The Cauchy distribution."""

import math
from typing import Self

import numpy as np

from credo.distributions.continuous.half_cauchy import half_cauchy_quantile, half_cauchy_tail
from credo.distributions.continuous.student_t import StudentT, log_fall
from credo.distributions.core.base import moment
from credo.distributions.core.family import Formulas, SymmetricFamily
from credo.errors import FitError
from credo.numerics.compiling import jitable
from credo.numerics.primitives import Value, copysign, log, log1p
from credo.numerics.special.tails import LOG_HALF, LOG_SF, both_tails, view_tail
from credo.statistics.dataset import Observations


@jitable
def _log_density(x: Value, loc: Value, scale: Value) -> Value:
    return -log_fall((x - loc) / scale, 1.0) - log(scale) - math.log(math.pi)


@jitable
def _tail(x: Value, loc: Value, scale: Value, wanted: Value) -> Value:
    beyond = half_cauchy_tail(abs(x - loc), scale, LOG_SF) + LOG_HALF
    return view_tail(beyond, copysign(1.0, loc - x), wanted)


@jitable
def _quantile(level: Value, loc: Value, scale: Value, given: Value) -> Value:
    log_both, side = both_tails(level, given)
    return loc - side * half_cauchy_quantile(log_both, scale, LOG_SF)


class Cauchy(SymmetricFamily):
    """A Student-t with one degree of freedom. It has no mean, and its quartiles are loc ± scale.

    >>> round(Cauchy(0, 2).cdf(2), 12)
    0.75
    """

    _location_may_split = True
    _formulas = Formulas(_log_density, _tail, _quantile)

    @moment
    def mean(self) -> Value:
        return math.nan

    @moment
    def sd(self) -> Value:
        return math.nan

    def _entropy(self) -> Value:
        return np.log(self.scale) + math.log(4 * math.pi)

    def _kl(self, other: Self) -> Value:
        gap = np.hypot(self.scale - other.scale, self.loc - other.loc)
        return np.log1p(0.25 * (gap / self.scale) * (gap / other.scale))

    def _traced(self, x: Value) -> Value:
        z = (x - self.loc) / self.scale
        return -log1p(z * z) - log(self.scale) - math.log(math.pi)

    @classmethod
    def _fit(cls, data: Observations, **fixed: Value) -> Self:
        if "scale" not in fixed:
            cls._require_spread(data, fixed.get("loc"))
        try:
            fitted = StudentT._fit(data, df=1.0, **fixed)
        except FitError:
            raise cls._no_maximum("the scale shrinks onto one value", "Fix the scale.") from None
        return cls(fitted.loc, fitted.scale)
