"""The geometric distribution."""

import math
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from credo.distributions.core.base import Shape, derived, moment
from credo.distributions.core.counting import LARGEST_COUNT, CountFamily, clip_tail, only_counts
from credo.distributions.core.family import Formulas
from credo.distributions.counts.bernoulli import Bernoulli
from credo.distributions.counts.binomial import binomial_kl
from credo.distributions.counts.negative_binomial import NegativeBinomial
from credo.numerics.compiling import jitable
from credo.numerics.primitives import Value, floor, log, log1p, where
from credo.numerics.special.tails import LOG_CDF, view_tail
from credo.statistics.dataset import Observations


@jitable
def _log_mass(k: Value, p: Value) -> Value:
    return only_counts(k, LARGEST_COUNT, log(p) + where(k == 0.0, 0.0, k * log1p(-p)))


@jitable
def _tail(x: Value, p: Value, wanted: Value) -> Value:
    return clip_tail(x, math.inf, view_tail((floor(x) + 1.0) * log1p(-p), -1.0, wanted), wanted)


class Geometric(CountFamily):
    """The failures before the first success, where each trial succeeds with probability ``p``.

    It starts at 0, as in R. The number of trials, which SciPy counts, is one more.

    >>> round(Geometric(0.25).pmf(2), 12)
    0.140625
    """

    parameters: ClassVar = {"p": NegativeBinomial.parameters["p"]}
    _formulas = Formulas(_log_mass, _tail)
    p: Value

    def __init__(self, p: ArrayLike) -> None:
        super().__init__(p)

    @derived
    def support(self) -> tuple[Value, Value]:
        return 0.0, where(self.p < 1, math.inf, 0.0)

    @moment
    def mean(self) -> Value:
        return (1 - self.p) / self.p

    @moment
    def var(self) -> Value:
        return self.mean / self.p

    @moment
    def sd(self) -> Value:
        return np.sqrt(1 - self.p) / self.p

    @moment
    def mode(self) -> Value:
        return 0.0

    def _entropy(self) -> Value:
        return Bernoulli(self.p).entropy() / self.p

    def _kl(self, other: Self) -> Value:
        return binomial_kl(1 / self.p, self.p, other.p)

    def _traced_tail(self, x: Value, side: float) -> Value:
        return _tail(x, self.p, side * LOG_CDF)

    def _draw_by_numpy(self, rng: "np.random.Generator", shape: Shape) -> Value:
        return rng.geometric(self.p, shape) - 1

    @classmethod
    def _fit(cls, data: Observations, **fixed: Value) -> Self:
        return cls(**fixed) if fixed else cls(1 / (1 + data.moments.mean))
