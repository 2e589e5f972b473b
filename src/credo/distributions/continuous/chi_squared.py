"""The chi-squared distribution."""

import math
from typing import ClassVar, Self

from numpy.typing import ArrayLike

from credo.distributions.continuous.gamma import Gamma, estimate_gamma
from credo.distributions.core.domains import POSITIVE
from credo.distributions.core.family import Parametric
from credo.numerics.optimize.roots import positive_crossing
from credo.numerics.primitives import Value
from credo.statistics.dataset import Observations


class ChiSquared(Gamma):
    """The sum of the squares of ``df`` standard normals, which is Gamma(df / 2, rate=1 / 2).

    >>> round(ChiSquared(1).quantile(0.95), 6)
    3.841459
    """

    parameters: ClassVar = {"df": POSITIVE}
    _fit_keywords: ClassVar = {}
    _exponential_family = False  # Its fit does not hold the rows' mean.
    df: Value

    def __init__(self, df: ArrayLike) -> None:
        Parametric.__init__(self, df)
        self._set(shape=(shape := 0.5 * self.df), rate=0.5, _terms=(shape, 0.5))

    @classmethod
    def _fit(cls, data: Observations, **fixed: Value) -> Self:
        return cls(**fixed) if fixed else cls(2 * estimate_gamma(data, None, 0.5)[0])

    @classmethod
    def _between(cls, low: float, high: float, tail: float, **fixed: float) -> Self:
        return cls(positive_crossing(lambda df: cls(df).logsf(high) - math.log(2 * tail), high))
