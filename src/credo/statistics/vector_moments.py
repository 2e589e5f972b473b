"""The mergeable mean and scatter of vectors."""

from functools import reduce
from typing import NamedTuple

import numpy as np

from credo.numerics.arrays import Floats, Integers
from credo.numerics.linalg.cholesky import outer
from credo.numerics.primitives import Value
from credo.numerics.row_blocks import BLOCK_CELLS, map_blocks, row_blocks


class VectorMoments(NamedTuple):
    """The total weight, the mean, and the scatter Σ w (x − mean)(x − mean)ᵀ of some rows.

    The mean is ``centre + residue``, where the centre is one of the rows, so nothing is lost at a
    large offset. Each field may have a leading axis of groups.

    >>> x = 1e9 + np.array([[1.0, 0], [2, 0], [4, 3], [8, 3], [10, 4]])
    >>> VectorMoments.of(x[:2]).merge(VectorMoments.of(x[2:])).scatter.round(9)
    array([[60., 26.],
           [26., 14.]])
    """

    weight: Value
    centre: Floats
    residue: Floats
    scatter: Floats

    @classmethod
    def empty(cls, size: int) -> "VectorMoments":
        """The summary of no rows of ``size`` numbers."""
        return cls(0.0, np.zeros(size), np.zeros(size), np.zeros((size, size)))

    @classmethod
    def of(cls, x: Floats, weights: Floats | None = None) -> "VectorMoments":
        """Summarise a matrix of doubles, with weights that are positive or 0.

        Nothing is checked. A cell that is not finite shows in ``finite``, without another pass.
        """
        if x.size <= BLOCK_CELLS:
            return _of_block(x, weights)
        blocks = map_blocks(
            lambda rows: _of_block(x[rows], None if weights is None else weights[rows]),
            row_blocks(*x.shape),
        )
        return reduce(VectorMoments.merge, blocks)

    @classmethod
    @np.errstate(all="ignore")
    def of_groups(
        cls, x: Floats, groups: Integers, count: int, weights: Floats | None = None
    ) -> "VectorMoments":
        """Summarise each of ``count`` groups, given each row's group as an index."""
        weight = np.bincount(groups, weights, count).astype(np.float64)
        shares = np.ones(len(x)) if weights is None else weights
        centre = np.zeros((count, x.shape[1]))
        centre[groups[shares > 0]] = x[shares > 0]
        gaps = x - centre[groups]
        sums = np.stack([np.bincount(groups, shares * gap, count) for gap in gaps.T], axis=-1)
        residue = sums / (weight + (weight == 0))[:, None]
        columns = np.ascontiguousarray((gaps - residue[groups]).T)
        scatter = np.empty((count, len(columns), len(columns)))
        for i, j in zip(*np.tril_indices(len(columns)), strict=True):
            products = shares * columns[i] * columns[j]
            scatter[:, i, j] = scatter[:, j, i] = np.bincount(groups, products, count)
        return cls(weight, centre, residue, scatter)

    @property
    def mean(self) -> Floats:
        return self.centre + self.residue

    @property
    def finite(self) -> bool:
        return bool(np.isfinite(self.scatter).all())

    def distance(self, point: Value) -> Floats:
        """The mean less ``point``, without the rounding of the mean."""
        return np.asarray((self.centre - point) + self.residue)

    def scatter_about(self, point: Value) -> Floats:
        """Σ w (x − point)(x − point)ᵀ."""
        return np.asarray(
            self.scatter + np.asarray(self.weight)[..., None, None] * outer(self.distance(point))
        )

    def scaled(self, factor: Value) -> "VectorMoments":
        """The same rows, with each weight multiplied by ``factor``."""
        scatter = self.scatter * np.asarray(factor)[..., None, None]
        return self._replace(weight=self.weight * factor, scatter=scatter)

    @np.errstate(all="ignore")
    def merge(self, other: "VectorMoments") -> "VectorMoments":
        weight = self.weight + other.weight
        mine, theirs = (
            np.asarray(part.weight / (weight + (weight == 0)))[..., None] for part in (self, other)
        )
        gap = (other.centre - self.centre) + (other.residue - self.residue)
        heavier = mine >= theirs
        between = outer(gap * np.sqrt(mine * np.asarray(other.weight)[..., None]))
        return VectorMoments(
            weight,
            np.where(heavier, self.centre, other.centre),
            np.where(heavier, self.residue + theirs * gap, other.residue - mine * gap),
            self.scatter + other.scatter + between,
        )


@np.errstate(all="ignore")
def _of_block(x: Floats, weights: Floats | None) -> VectorMoments:
    weight = float(len(x) if weights is None else weights.sum())
    if not weight:
        return VectorMoments.empty(x.shape[1])
    # The heaviest row lies within √rows sds of the mean, which bounds the cancellation below.
    centre = x[0 if weights is None else weights.argmax()].copy()
    # NumPy is slow to broadcast along a short last axis, and quick to repeat a row.
    repeated = centre[None].repeat(len(x), axis=0) if x.flags.c_contiguous else None
    gaps = np.subtract(x, centre if repeated is None else repeated, out=repeated)
    residue = (np.ones(len(x)) if weights is None else weights) @ gaps / weight
    if weights is not None:
        gaps *= np.sqrt(weights)[:, None]
    return VectorMoments(weight, centre, residue, gaps.T @ gaps - weight * outer(residue))
