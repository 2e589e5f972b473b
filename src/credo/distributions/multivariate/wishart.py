"""The Wishart distribution."""

import math

import numpy as np

from credo.distributions.continuous.gamma import Gamma
from credo.distributions.core.base import moment
from credo.distributions.multivariate.random_matrix import RandomMatrix
from credo.numerics.arrays import Floats
from credo.numerics.primitives import Value


class Wishart(RandomMatrix):
    """The scatter of ``df`` normal vectors with covariance ``scale``, so its mean is df · scale.

    ``df`` is any number above the matrix's size less 1. Near that bound, draws are singular to
    within rounding, and ``sample_cholesky`` and ``logpdf_cholesky`` keep their digits.

    >>> Wishart(2.2, np.eye(3)).mean.diagonal()
    array([2.2, 2.2, 2.2])
    """

    _power = 1

    @moment
    def mean(self) -> Floats:
        return self._df_with(2) * self._matrix.matrix

    @moment
    def mode(self) -> Floats:
        """NaN for df below the size plus 1, where the density has no bound."""
        spare = self._df_with(2) - (self._matrix.size + 1)
        return np.where(spare >= 0, spare * self._matrix.matrix, math.nan)

    def _covariance(self, product: Floats, crossed: Floats, axes: int) -> Floats:
        return self._df_with(axes) * crossed

    def _triangle(self, lower: Floats) -> Floats:
        return self._matrix.whiten_columns(lower)

    def _factor(self, triangle: Floats) -> Floats:
        return self._matrix.lower @ triangle

    def _diagonal(self, df: Value, scale: Value) -> Gamma:
        return Gamma(0.5 * df, scale=2 * scale)
