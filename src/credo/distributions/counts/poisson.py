"""The Poisson distribution."""

import math
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from credo.distributions.core.base import Shape, derived, moment
from credo.distributions.core.counting import (
    LARGEST_COUNT,
    CountFamily,
    clip_tail,
    count_kl,
    only_counts,
)
from credo.distributions.core.domains import NON_NEGATIVE
from credo.distributions.core.family import Formulas
from credo.numerics.autodiff import functions as traceable
from credo.numerics.compiling import jitable
from credo.numerics.primitives import Value, at_least, at_most, floor, log, where
from credo.numerics.special.deviance import gamma_kernel
from credo.numerics.special.incomplete import gamma_tail
from credo.statistics.dataset import Observations


@jitable
def _log_mass(k: Value, rate: Value) -> Value:
    count = at_least(k, 1.0)
    inside = gamma_kernel(count, rate - count, log(rate)) - log(count)
    return only_counts(k, LARGEST_COUNT, where(k == 0.0, 0.0 - rate, inside))


@jitable
def _tail(x: Value, rate: Value, wanted: Value) -> Value:
    # At most k events have come while the wait for the next is still going on.
    shape = floor(at_most(at_least(x, 0.0), 1e300)) + 1.0
    inside = gamma_tail(shape, rate, rate - shape, log(rate), -wanted)
    return clip_tail(x, math.inf, inside, wanted)


class Poisson(CountFamily):
    """The number of events that come independently, with mean ``rate``.

    >>> round(Poisson(1500).logcdf(12), 9)
    -1432.220543091
    """

    _exponential_family = True
    parameters: ClassVar = {"rate": NON_NEGATIVE}
    _formulas = Formulas(_log_mass, _tail)
    rate: Value

    def __init__(self, rate: ArrayLike) -> None:
        super().__init__(rate)

    @derived
    def support(self) -> tuple[Value, Value]:
        return 0.0, where(self.rate > 0, math.inf, 0.0)

    @moment
    def mean(self) -> Value:
        return self.rate

    def _mean_between(self, low: Value, high: Value, log_mass: Value) -> Value:
        return self._by_size_bias(self, low - 1, high - 1, log_mass)

    @moment
    def var(self) -> Value:
        return self.rate

    @moment
    def mode(self) -> Value:
        return floor(self.rate)

    def _kl(self, other: Self) -> Value:
        return count_kl(self.rate, other.rate, other.rate - self.rate)

    def _traced(self, x: Value) -> Value:
        return x * log(self.rate) - self.rate - traceable.log_gamma(x + 1.0)

    def _draw_by_numpy(self, rng: "np.random.Generator", shape: Shape) -> Value:
        return rng.poisson(self.rate, shape)

    @classmethod
    def _fit(cls, data: Observations, **fixed: Value) -> Self:
        return cls(**fixed) if fixed else cls(data.moments.mean)
