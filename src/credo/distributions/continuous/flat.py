"""The flat prior."""

import math
from typing import NoReturn

import numpy as np
from numpy.typing import ArrayLike

from credo.distributions.core.base import Distribution, Shape, plain
from credo.errors import DataError, ParameterError
from credo.numerics.arrays import as_numbers
from credo.numerics.primitives import Value


class Flat(Distribution):
    """A prior that favours no value. Its total is infinite, so it has no moments, tails or draws.

    >>> Flat().logpdf(1e6)
    0.0
    """

    discrete = False
    support = (-math.inf, math.inf)

    def __init__(self) -> None:
        super().__init__()

    def logpdf(self, x: ArrayLike) -> Value:
        return plain(np.where(np.isnan(as_numbers("x", x, DataError)), math.nan, 0.0))

    def derivatives(self, x: ArrayLike) -> tuple[Value, Value]:
        """The first and second derivatives of the log density, which are 0."""
        return self.logpdf(x), self.logpdf(x)

    def _derivatives(self, x: Value) -> tuple[Value, Value]:
        return 0.0, 0.0

    def _draw(self, rng: "np.random.Generator", shape: Shape) -> NoReturn:
        raise ParameterError(
            "Flat() has an infinite total, so it cannot be drawn from. Use a wide Normal."
        )
