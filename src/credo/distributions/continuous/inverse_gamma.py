"""The inverse gamma distribution."""

import math
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from credo.distributions.continuous.gamma import (
    Gamma,
    estimate_gamma,
    gamma_kl,
    gamma_shift,
    shape_between,
)
from credo.distributions.core.base import Shape, derived, moment
from credo.distributions.core.domains import POSITIVE
from credo.distributions.core.family import Formulas, Parametric
from credo.numerics.arrays import Seed
from credo.numerics.compiling import jitable
from credo.numerics.elementwise import evaluate
from credo.numerics.primitives import Value, anywhere, at_least, log, where
from credo.numerics.special.deviance import gamma_kernel, product_gap
from credo.numerics.special.incomplete import gamma_tail, scaled_exp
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


class InverseGamma(Parametric):
    """The distribution of 1 / X, for X from Gamma(shape, rate=scale).

    >>> InverseGamma(3, scale=4).mean
    2.0
    """

    _exponential_family = True
    parameters: ClassVar = {"shape": POSITIVE, "scale": POSITIVE}
    _formulas = Formulas(_log_density, _tail)
    observable = POSITIVE
    support = (0.0, math.inf)
    shape: Value
    scale: Value

    def __init__(self, shape: ArrayLike, *, scale: ArrayLike) -> None:
        super().__init__(shape, scale)

    @moment
    def mean(self) -> Value:
        return self.scale / np.maximum(self.shape - 1, 0.0)

    @moment
    def sd(self) -> Value:
        return self.mean / np.sqrt(np.maximum(self.shape - 2, 0.0))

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

    def _traced(self, x: Value) -> Value:
        return self._reciprocal._traced(1.0 / x) - 2.0 * log(x)

    def _inverse(self, level: Value, given: Value) -> Value:
        shift = gamma_shift(level, self.shape, -given)
        return evaluate(scaled_exp, self.scale / self.shape, -shift)

    def _draw(self, rng: "np.random.Generator", shape: Shape) -> Value:
        with np.errstate(divide="ignore", over="ignore"):
            return self.scale / rng.standard_gamma(self.shape, shape)

    def sample_log(self, size: int | Shape | None = None, rng: Seed = None) -> Value:
        """The logs of random draws, which are exact where a small shape makes draws overflow."""
        return -self._reciprocal.sample_log(size, rng)

    @classmethod
    def _fit(cls, data: Observations, **fixed: Value) -> Self:
        if not fixed:
            cls._require_spread(data)
        reciprocals = data.transformed(np.reciprocal)
        shape, scale = estimate_gamma(reciprocals, fixed.get("shape"), fixed.get("scale"))
        return cls(shape, scale=scale)

    @classmethod
    def _between(cls, low: float, high: float, tail: float, **fixed: float) -> Self:
        shape = shape_between(low, high, tail)
        return cls(shape, scale=low / cls(shape, scale=1).quantile(tail))
