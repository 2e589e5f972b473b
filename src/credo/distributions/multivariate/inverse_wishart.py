"""The inverse Wishart distribution."""

import math

import numpy as np

from credo.distributions.continuous.inverse_gamma import InverseGamma
from credo.distributions.core.base import moment
from credo.distributions.multivariate.random_matrix import RandomMatrix
from credo.numerics.arrays import Floats
from credo.numerics.linalg.cholesky import invert_lower
from credo.numerics.primitives import Value


class InverseWishart(RandomMatrix):
    """The inverse of a draw from Wishart(df, inverse of ``scale``).

    For a matrix of size d, the mean is scale / (df - d - 1). Where a moment does not exist, it is
    infinite on the diagonal and NaN off it.

    >>> InverseWishart(5, [2.0, 6.0]).mean
    array([[1., 0.],
           [0., 3.]])
    """

    _power = -1

    @moment
    def mean(self) -> Floats:
        size = self._matrix.size
        spare = self._df_with(2) - (size + 1)
        return np.where(spare > 0, self.scale / spare, np.where(np.eye(size), math.inf, math.nan))

    @moment
    def mode(self) -> Floats:
        return self._matrix.matrix / (self._df_with(2) + self._matrix.size + 1)

    def _covariance(self, product: Floats, crossed: Floats, axes: int) -> Floats:
        size = self._matrix.size
        spare = self._df_with(axes) - (size + 1)
        finite = (2 * product + spare * crossed) / ((spare + 1) * spare * spare * (spare - 2))
        variances = np.eye(size * size).reshape((size,) * 4) if axes == 4 else True
        return np.where(spare > 2, finite, np.where(variances, math.inf, math.nan))

    def _triangle(self, lower: Floats) -> Floats:
        return self._matrix.times_lower(invert_lower(lower))

    def _factor(self, triangle: Floats) -> Floats:
        return self._matrix.lower @ invert_lower(triangle)

    def _diagonal(self, df: Value, scale: Value) -> InverseGamma:
        return InverseGamma(0.5 * (df - self._matrix.size + 1), scale=0.5 * scale)
