"""The Lomax distribution, which predicts an Exponential whose rate follows a Gamma."""

import math
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from credo.distributions.continuous.exponential import Exponential
from credo.distributions.core.base import derived, moment
from credo.distributions.core.domains import POSITIVE
from credo.distributions.core.scalar import Derivatives
from credo.distributions.core.univariate import Univariate
from credo.numerics.primitives import Value


class Lomax(Univariate):
    """The distribution with P(X > x) = (1 + x / scale)^-shape, for x from 0.

    >>> round(Lomax(2, scale=3).sf(3), 12)
    0.25
    """

    parameters: ClassVar = {"shape": POSITIVE, "scale": POSITIVE}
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
        return self.mean * np.sqrt(self.shape / np.maximum(self.shape - 2, 0.0))

    @moment
    def mode(self) -> Value:
        return 0.0

    @derived
    def _of_growth(self) -> Exponential:
        """The distribution of log(1 + X / scale)."""
        return Exponential(rate=self.shape)

    def _growth(self, x: Value) -> Value:
        return np.log1p(np.maximum(x, 0.0) / self.scale)

    def _logpdf(self, x: Value) -> Value:
        inside = np.log(self.shape) - np.log(self.scale) - (self.shape + 1) * self._growth(x)
        return np.where(x < 0, -math.inf, inside)

    def _derivatives(self, x: Value) -> Derivatives:
        gradient = -(self.shape + 1) / (self.scale + x)
        return gradient, -gradient / (self.scale + x)

    def _tail(self, x: Value, wanted: float) -> Value:
        return self._of_growth._tail(self._growth(x), wanted)

    @np.errstate(over="ignore")
    def _inverse(self, level: Value, given: Value) -> Value:
        return self.scale * np.expm1(self._of_growth._inverse(level, given))

    def _entropy(self) -> Value:
        return 1 + 1 / self.shape + np.log(self.scale) - np.log(self.shape)
