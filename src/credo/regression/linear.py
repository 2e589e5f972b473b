"""The linear predictors of encoded rows, for many draws of the centred parameters at once."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from credo.formula.design import Encoded
from credo.numerics.arrays import Floats
from credo.regression.model import Model


@dataclass(frozen=True, eq=False)
class Linear:
    """``draws`` is (parameters, S)."""

    model: Model
    draws: Floats

    @cached_property
    def shared(self) -> Floats:
        return self.draws[self.model.shared]

    @cached_property
    def _coefficients(self) -> Floats:
        """(predictors, design columns, S), as a view."""
        shape = self.model.coefficients.shape
        return self.draws[: shape[0] * shape[1]].reshape(*shape, -1)

    def __call__(self, encoded: Encoded, rows: slice, offset: bool = True) -> Floats:
        """The linear predictors of some rows, as (predictors, rows, S)."""
        count, intercept = len(range(encoded.rows)[rows]), self.model.design.intercept
        positions = [column.position for column in encoded.dense]
        x = np.ones((len(positions) + (intercept is not None), count))
        for out, column in zip(x, encoded.dense, strict=False):
            np.subtract(column.values[rows], column.shift, out=out)
        eta: Floats = x.T @ self._coefficients[:, positions + [intercept] * (intercept is not None)]
        for start, _, codes, values in encoded.slots:
            scale = (codes[rows] >= 0) * (1.0 if values is None else values[rows])
            eta += self._coefficients[:, start + codes[rows].clip(0)] * scale[:, None]
        if offset and encoded.offset is not None:
            eta += encoded.offset[rows, None]
        return eta
