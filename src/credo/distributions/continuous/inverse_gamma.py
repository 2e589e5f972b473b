"""The inverse gamma distribution."""

import math
from typing import Any, ClassVar, Self

import numpy as np

from credo.distributions.continuous.gamma import (
    Gamma,
    estimate_gamma,
    gamma_kl,
    gamma_shift,
    shape_between,
)
from credo.distributions.core.base import Shape, derived, moment
from credo.distributions.core.domains import POSITIVE
from credo.distributions.core.family import Family
from credo.distributions.core.univariate import where_defined
from credo.numerics.arrays import Seed
from credo.numerics.compiling import jitable
from credo.numerics.elementwise import evaluate
from credo.numerics.primitives import Value, anywhere, at_least, log, where
from credo.numerics.special.deviance import gamma_kernel, product_gap
from credo.numerics.special.incomplete import gamma_tail, scaled_exp
from credo.numerics.special.ordinary import completed, ordinary_quantile, ordinary_tail
from credo.statistics.dataset import Observations


@jitable
def _gap(x: Value, shape: Value, scale: Value) -> Value:
    """scale / x - shape."""
    gap, overflowed = -product_gap(x, shape, scale, shape) / x, x * shape == math.inf
    if anywhere(overflowed):
        return where(overflowed, scale / x - shape, gap)
    return gap


@jitable
def _log_density(x: Value, shape: Value, scale: Value) -> Value:
    log_x = log(x)
    result = gamma_kernel(shape, _gap(x, shape, scale), log(scale) - log_x) - log_x
    return where(x <= 0.0, -math.inf, result)


@jitable
def _tail(x: Value, shape: Value, scale: Value, wanted: Value) -> Value:
    x = abs(at_least(x, 0.0))
    return gamma_tail(shape, scale / x, _gap(x, shape, scale), log(scale) - log(x), -wanted)


def _quantile(level: Value, shape: Value, scale: Value, given: Value) -> Value:
    return evaluate(scaled_exp, scale / shape, -gamma_shift(level, shape, -given))


class InverseGamma(Family):
    """The distribution of 1 / X, for X from Gamma(shape, rate=scale).

    >>> InverseGamma(3, scale=4).mean
    2.0
    """

    parameters: ClassVar = {"shape": POSITIVE, "scale": POSITIVE}
    observable = POSITIVE
    support = (0.0, math.inf)
    shape: Value
    scale: Value

    def __init__(self, shape: Any, *, scale: Any) -> None:
        super().__init__(shape, scale)

    @moment
    def mean(self) -> Value:
        return where_defined(self.shape > 1, lambda: self.scale / (self.shape - 1), math.inf)

    @moment
    def sd(self) -> Value:
        return where_defined(self.shape > 2, lambda: self.mean / np.sqrt(self.shape - 2), math.inf)

    @moment
    def mode(self) -> Value:
        return self.scale / (self.shape + 1)

    @moment
    def mean_log(self) -> Value:
        """E[log X]."""
        return -self._reciprocal.mean_log

    @derived
    def _reciprocal(self) -> Gamma:
        return Gamma(self.shape, rate=self.scale)

    def _entropy(self) -> Value:
        return self._reciprocal.entropy() + 2 * self.mean_log

    def _kl(self, other: Self) -> Value:
        return gamma_kl(self.shape, self.scale, other.shape, other.scale)

    def _logpdf(self, x: Value) -> Value:
        return evaluate(_log_density, x, self.shape, self.scale)

    def _derivatives(self, x: Value) -> tuple[Value, Value]:
        ratio = self.scale / x
        return (ratio - self.shape - 1) / x, (self.shape + 1 - 2 * ratio) / x / x

    def _tail(self, x: Value, wanted: float) -> Value:
        found = ordinary_tail(
            "gamma", (self.shape,), x, -wanted, lambda x: self.scale / abs(at_least(x, 0.0))
        )
        return completed(found, evaluate, _tail, x, self.shape, self.scale, wanted)

    def _inverse(self, level: Value, given: Value) -> Value:
        found = ordinary_quantile("gamma", (self.shape,), level, -given, lambda z: self.scale / z)
        return completed(found, _quantile, level, self.shape, self.scale, given)

    def _draw(self, rng: "np.random.Generator", shape: Shape) -> Value:
        with np.errstate(divide="ignore", over="ignore"):
            return self.scale / rng.standard_gamma(self.shape, shape)

    def sample_log(self, size: int | Shape | None = None, rng: Seed = None) -> Value:
        """The logs of random draws, which are exact where a small shape makes draws overflow."""
        return -self._reciprocal.sample_log(size, rng)

    @classmethod
    def _fit(cls, data: Observations, **fixed: Any) -> Self:
        if not fixed:
            cls._require_spread(data)
        reciprocals = data.transformed(np.reciprocal)
        shape, scale = estimate_gamma(reciprocals, fixed.get("shape"), fixed.get("scale"))
        return cls(shape, scale=scale)

    @classmethod
    def _between(cls, low: float, high: float, tail: float, **fixed: Any) -> Self:
        cls._require_free(fixed)
        shape = shape_between(low, high, tail)
        return cls(shape, scale=low / cls(shape, scale=1).quantile(tail))
