"""The Laplace distribution."""

import math
from typing import Self

import numpy as np

from credo.distributions.core.base import moment
from credo.distributions.core.family import Formulas, SymmetricFamily
from credo.numerics.compiling import jitable
from credo.numerics.elementwise import evaluate
from credo.numerics.primitives import Value, log, where
from credo.numerics.special.deviance import log_shortfall
from credo.numerics.special.tails import LOG_CDF, LOG_HALF, both_tails, view_tail
from credo.statistics.dataset import Observations


@jitable
def _log_density(x: Value, loc: Value, scale: Value) -> Value:
    return -abs((x - loc) / scale) - log(scale) + LOG_HALF


@jitable
def _tail(x: Value, loc: Value, scale: Value, wanted: Value) -> Value:
    z = (x - loc) / scale
    return view_tail(LOG_HALF - abs(z), where(z > 0.0, -1.0, 1.0), wanted)


@jitable
def _quantile(level: Value, loc: Value, scale: Value, given: Value) -> Value:
    log_both, side = both_tails(level, given)
    return loc + side * scale * log_both


@jitable
def _distance(x: Value, loc: Value) -> Value:
    return abs(x - loc)


class Laplace(SymmetricFamily):
    """The double exponential, with density ∝ exp(-abs(x - loc) / scale).

    ``fit`` gives the median, and the mean distance from it.

    >>> Laplace.fit([1, 2, 4, 9])
    Laplace(loc=3, scale=2.5)
    """

    _cornered = True
    _formulas = Formulas(_log_density, _tail, _quantile)

    @moment
    def sd(self) -> Value:
        return self.scale * math.sqrt(2)

    def _entropy(self) -> Value:
        return np.log(self.scale) + (1 - LOG_HALF)

    def _kl(self, other: Self) -> Value:
        gap, ratio = abs(self.loc - other.loc) / self.scale, self.scale / other.scale
        return evaluate(log_shortfall, ratio - 1, np.log(ratio)) + ratio * (np.expm1(-gap) + gap)

    def _traced_tail(self, x: Value, side: float) -> Value:
        return _tail(x, self.loc, self.scale, side * LOG_CDF)

    @classmethod
    def _fit(cls, data: Observations, **fixed: Value) -> Self:
        if "scale" not in fixed:
            cls._require_spread(data, fixed.get("loc"))
        loc = fixed["loc"] if "loc" in fixed else data.median()
        return cls(loc, fixed.get("scale") or data.average(_distance, loc))
