"""The Bernoulli distribution."""

import math
from typing import Any, ClassVar, Self

import numpy as np

from credo.distributions.core.base import Sampler, Shape, derived, moment
from credo.distributions.core.counting import Counting
from credo.distributions.core.domains import PROBABILITY, Counts
from credo.distributions.counts.binomial import binomial_kl
from credo.numerics.arrays import Floats
from credo.numerics.compiling import jitable
from credo.numerics.elementwise import evaluate
from credo.numerics.primitives import Value, log, log1p, where
from credo.numerics.special.tails import CDF, SF
from credo.statistics.dataset import Observations


@jitable
def _log_mass(k: Value, log_p: Value, log_q: Value) -> Value:
    return where(k == 1.0, log_p, where(k == 0.0, log_q, where(k == k, -math.inf, k)))


@jitable
def _step(x: Value, below: Value, between: Value, above: Value) -> Value:
    return where(x < 0.0, below, where(x < 1.0, between, where(x == x, above, x)))


@jitable
def _logs(p: Value) -> tuple[Value, Value]:
    return log(p), log1p(-p) + 0.0


@jitable
def _quantile(level: Value, at_zero: Value, low: Value, high: Value, given: Value) -> Value:
    ending = level == where(given > 0.0, 2.0 - given, where(given == SF, 0.0, -math.inf))
    passed = (given * level > given * at_zero) | ending
    return where(level == level, where(passed, high, low), level)


class Bernoulli(Counting):
    """1 with probability ``p``, and otherwise 0.

    >>> Bernoulli.fit([True, False, True, True])
    Bernoulli(p=0.75)
    """

    parameters: ClassVar = {"p": PROBABILITY}
    observable = Counts("0 or 1", most=1)
    p: Value

    def __init__(self, p: Any) -> None:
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
        log_p, log_q = evaluate(_logs, self.p, outputs=2)
        return np.where(self.var > 0, -self.p * log_p - (1 - self.p) * log_q, 0.0)

    def _kl(self, other: Self) -> Value:
        return binomial_kl(1.0, self.p, other.p)

    def _ratio(self, k: Floats) -> Value:
        return np.full(k.shape, self.p) / (1.0 - self.p)

    def _logpdf_at(self, k: Value) -> Value:
        return evaluate(_log_mass, k, *evaluate(_logs, self.p, outputs=2))

    def _levels(self, wanted: float) -> tuple[float, Value, float]:
        """The tail below 0, from 0 and from 1."""
        if abs(wanted) == CDF:
            return (0.0, 1 - self.p, 1.0) if wanted > 0 else (1.0, self.p, 0.0)
        log_p, log_q = evaluate(_logs, self.p, outputs=2)
        return (-math.inf, log_q, 0.0) if wanted > 0 else (0.0, log_p, -math.inf)

    def _tail_at(self, k: Value, wanted: float) -> Value:
        return evaluate(_step, k, *self._levels(wanted))

    def _span(self, x: Value, widest: float = 0.0) -> None:
        """A table would be no quicker."""

    def _inverse(self, level: Value, given: Value) -> Value:
        if type(given) is not float:
            return super()._inverse(level, given)
        return evaluate(_quantile, level, self._levels(given)[1], *self.support, given)

    def _draw_by_numpy(self, rng: "np.random.Generator", shape: Shape) -> Value:
        return np.asarray(rng.random(shape) < self.p).astype(np.int64)

    def _bulk_sampler(self) -> Sampler:
        return self._draw_by_numpy

    @classmethod
    def _fit(cls, data: Observations, **fixed: Any) -> Self:
        return cls(fixed.get("p", data.moments.mean))
