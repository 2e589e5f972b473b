"""The Bernoulli distribution."""

import math
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from credo.distributions.core.base import Sampler, Shape, derived, moment
from credo.distributions.core.counting import clip_tail
from credo.distributions.core.domains import PROBABILITY, WholeNumbers
from credo.distributions.core.family import Formulas, Parametric
from credo.distributions.counts.binomial import binomial_kl
from credo.numerics.compiling import jitable
from credo.numerics.primitives import Value, anywhere, log, log1p, where
from credo.numerics.special.tails import LOG_CDF, SF
from credo.statistics.dataset import Observations


@jitable
def _log_mass(k: Value, p: Value) -> Value:
    return where(k == 1.0, log(p), where(k == 0.0, log1p(-p) + 0.0, where(k == k, -math.inf, k)))


@jitable
def _tail_at_zero(p: Value, wanted: Value) -> Value:
    if anywhere(abs(wanted) == LOG_CDF):
        return where(wanted > 0.0, log1p(-p) + 0.0, log(p))
    return where(wanted > 0.0, 1.0 - p, p)


@jitable
def _tail(x: Value, p: Value, wanted: Value) -> Value:
    return clip_tail(x, 1.0, where(x == x, _tail_at_zero(p, wanted), x), wanted)


@jitable
def _quantile(level: Value, p: Value, given: Value) -> Value:
    ending = level == where(given > 0.0, 2.0 - given, where(given == SF, 0.0, -math.inf))
    passed = (given * level > given * _tail_at_zero(p, given)) | ending
    return where(level == level, where((passed & (p > 0.0)) | (p == 1.0), 1.0, 0.0), level)


class Bernoulli(Parametric):
    """1 with probability ``p``, and otherwise 0.

    >>> Bernoulli.fit([True, False, True, True])
    Bernoulli(p=0.75)
    """

    _exponential_family = True
    parameters: ClassVar = {"p": PROBABILITY}
    _formulas = Formulas(_log_mass, _tail, _quantile)
    observable = WholeNumbers("0 or 1", most=1)
    discrete = True
    p: Value

    def __init__(self, p: ArrayLike) -> None:
        super().__init__(p)

    @derived
    def support(self) -> tuple[Value, Value]:
        return where(self.p == 1, 1.0, 0.0), where(self.p == 0, 0.0, 1.0)

    @moment
    def mean(self) -> Value:
        return self.p

    @moment
    def var(self) -> Value:
        return self.p * (1 - self.p)

    @moment
    def sd(self) -> Value:
        return np.sqrt(self.var)

    @moment
    def mode(self) -> Value:
        return where(self.p >= 0.5, 1.0, 0.0)

    def _entropy(self) -> Value:
        mean_log = self.p * self._logpdf(1.0) + (1 - self.p) * self._logpdf(0.0)
        return np.where(self.var > 0, -mean_log, 0.0)

    def _kl(self, other: Self) -> Value:
        return binomial_kl(1.0, self.p, other.p)

    def _traced_tail(self, x: Value, side: float) -> Value:
        return _tail(x, self.p, side * LOG_CDF)

    def _draw(self, rng: "np.random.Generator", shape: Shape) -> Value:
        return np.asarray(rng.random(shape) < self.p).astype(np.int64)

    def _bulk_sampler(self) -> Sampler:
        return self._draw

    @classmethod
    def _fit(cls, data: Observations, **fixed: Value) -> Self:
        return cls(**fixed) if fixed else cls(data.moments.mean)
