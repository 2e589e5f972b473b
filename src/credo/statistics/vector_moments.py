"""The mergeable mean and scatter matrix of vectors, in square-root form."""

from functools import reduce
from itertools import accumulate, combinations_with_replacement, pairwise
from typing import NamedTuple

import numpy as np

from credo.numerics.arrays import Floats, Integers
from credo.numerics.linalg import cholesky
from credo.numerics.primitives import Value
from credo.numerics.row_blocks import BLOCK_CELLS, map_blocks, row_blocks
from credo.numerics.threads import parallel_map, ranges

_MOST_INFLATION = 1e4  # Of a variance by collinearity, which is also what products lose.
_AT_ONCE = 32  # Blocks, each of which gives a whole matrix of products.
_RANK_TOLERANCE = 1e-12
_FEW_GROUPS, _LARGE_GROUP = 20, 20_000  # These are not worth loading a compiled loop for.


class VectorMoments(NamedTuple):
    """The weight and mean of some rows, and an upper R with RᵀR = Σ w (x − mean)(x − mean)ᵀ.

    R keeps the digits that its square loses where columns are nearly collinear, or where a
    prior's mean lies far from the rows. The mean is ``centre + residue``, as in ``Moments``.
    Each field may have a leading axis of groups.

    >>> x = 1e9 + np.array([[1.0, 0], [2, 0], [4, 3], [8, 3], [10, 4]])
    >>> VectorMoments.of(x[:2]).merge(VectorMoments.of(x[2:])).scatter.round(9)
    array([[60., 26.],
           [26., 14.]])
    """

    weight: Value
    centre: Floats
    residue: Floats
    root: Floats

    @classmethod
    def empty(cls, size: int) -> "VectorMoments":
        return cls(0.0, np.zeros(size), np.zeros(size), np.zeros((size, size)))

    @classmethod
    def of(cls, x: Floats | list[Floats], weights: Floats | None = None) -> "VectorMoments":
        """Summarise the rows of a matrix, or of several side by side. A bad cell shows as NaN."""
        parts = x if isinstance(x, list) else [x]
        count, size = len(parts[0]), sum(part.shape[1] for part in parts)
        # Products are several times as quick as a QR factorisation, and usually as good.
        if count > size and (found := _by_products(parts, weights)) is not None:
            return found

        def factorised(rows: slice) -> VectorMoments:
            x = np.hstack([part[rows] for part in parts])
            return _factorised(x, None if weights is None else weights[rows])

        blocks = ranges(max(count, 1), 4 * max(BLOCK_CELLS // size, size))
        return reduce(cls.merge, map_blocks(factorised, [slice(*ends) for ends in blocks]))

    @classmethod
    def of_groups(
        cls, x: Floats, groups: Integers, count: int, weights: Floats | None
    ) -> "VectorMoments":
        """Summarise ``count`` groups that all have rows, given each row's group as an index."""
        x, order, size = np.ascontiguousarray(x), group_order(groups), x.shape[1]
        starts = np.append(0, np.bincount(groups, minlength=count).cumsum())
        if 0 < count <= max(_FEW_GROUPS, x.size // _LARGE_GROUP):
            each = (
                cls.of(x.take(rows, axis=0), None if weights is None else weights[rows])
                for rows in np.split(order, starts[1:-1])
            )
            return cls(*map(np.array, zip(*each, strict=True)))
        from credo.numerics.linalg.rotations import rotate_in

        whole = cls(*(np.zeros((count, *np.shape(field))) for field in cls.empty(size)))

        @np.errstate(all="ignore")
        def fill(ends: tuple[int, int]) -> None:
            """A run of groups, each about its heaviest row."""
            own, edges = slice(*ends), starts[ends[0] : ends[1] + 1]
            rows, edges = order[edges[0] : edges[-1]], edges - edges[0]
            firsts, sizes, gaps = edges[:-1], np.diff(edges), x.take(rows, axis=0)
            shares, heaviest = np.ones(len(rows)), firsts
            if weights is not None:
                shares = weights[rows]
                tops = np.flatnonzero(shares == np.maximum.reduceat(shares, firsts).repeat(sizes))
                heaviest = tops[np.searchsorted(tops, firsts)]
            weight = whole.weight[own] = np.add.reduceat(shares, firsts)
            whole.centre[own] = gaps.take(heaviest, axis=0)
            gaps -= whole.centre[own].repeat(sizes, axis=0)
            parts = shares / (weight + (weight == 0)).repeat(sizes)
            whole.residue[own] = np.add.reduceat(gaps * parts[:, None], firsts)
            gaps -= whole.residue[own].repeat(sizes, axis=0)
            gaps *= np.sqrt(shares)[:, None]
            rotate_in(whole.root[own], gaps, edges)

        cuts = np.searchsorted(starts, [rows.start for rows in row_blocks(len(x), size)])
        parallel_map(fill, list(pairwise(np.unique([*cuts, count]).tolist())))
        return whole

    @property
    def mean(self) -> Floats:
        return self.centre + self.residue

    @property
    def scatter(self) -> Floats:
        """Σ w (x − mean)(x − mean)ᵀ."""
        return cholesky.gram(cholesky.transposed(self.root))

    @property
    def finite(self) -> bool:
        return bool(np.isfinite(self.root).all())

    def distance(self, point: Value) -> Floats:
        """The mean less ``point``, without the rounding of the mean."""
        return np.asarray((self.centre - point) + self.residue)

    def about(self, point: Value, weight: Value) -> Floats:
        """Rows whose products are the scatter, plus ``weight`` times the mean's from ``point``."""
        return stacked(self.distance(point)[..., None, :] * rooted(weight), self.root)

    def scaled(self, factor: Value) -> "VectorMoments":
        """The same rows, with each weight multiplied by ``factor``."""
        return self._replace(weight=self.weight * factor, root=self.root * rooted(factor))

    @np.errstate(all="ignore")
    def merge(self, other: "VectorMoments") -> "VectorMoments":
        weight = self.weight + other.weight
        mine, theirs = (
            np.asarray(part.weight / (weight + (weight == 0)))[..., None] for part in (self, other)
        )
        gap, heavier = other.distance(self.centre) - self.residue, mine >= theirs
        between = gap[..., None, :] * rooted(self.weight * theirs[..., 0])
        return VectorMoments(
            weight,
            np.where(heavier, self.centre, other.centre),
            np.where(heavier, self.residue + theirs * gap, other.residue - mine * gap),
            triangle(stacked(between, self.root, other.root)),
        )


def group_order(groups: Integers) -> Integers:
    """The rows by group, and in their own order within each. A plain sort beats an argsort."""
    return np.sort(groups.astype(np.int64) * len(groups) + np.arange(len(groups))) % len(groups)


def rooted(weight: Value) -> Floats:
    """The square root of each weight, ready to multiply a matrix."""
    return np.sqrt(np.asarray(weight, dtype=np.float64))[..., None, None]


def stacked(*matrices: Floats) -> Floats:
    """The rows of each matrix in turn, with any axes of groups broadcast."""
    if len(leads := {matrix.shape[:-2] for matrix in matrices}) > 1:
        lead = np.broadcast_shapes(*leads)
        matrices = tuple(np.broadcast_to(m, lead + m.shape[-2:]) for m in matrices)
    return np.concatenate(matrices, axis=-2)


def triangle(rows: Floats) -> Floats:
    """The square upper R whose products are those of ``rows``."""
    return cholesky.transposed(cholesky.factorise_root(cholesky.transposed(rows)))


def rank_shortfall(rows: Floats) -> Value:
    """How many directions the rows leave out, to within rounding, whatever each column's units."""
    reach = abs(rows).max(axis=-2, keepdims=True)
    unit = rows / np.where(reach > 0, reach, 1.0)
    return rows.shape[-1] - np.linalg.matrix_rank(unit, tol=_RANK_TOLERANCE)


@np.errstate(all="ignore")
def _by_products(parts: list[Floats], weights: Floats | None) -> VectorMoments | None:
    """The summary from sums of products, or None if those would lose too many digits."""
    count, centres = len(parts[0]), [_centre(part) for part in parts]
    size = 1 + sum(map(len, centres))

    def products(rows: slice) -> Floats:
        """Those of a constant and the columns. A factorisation reads only the lower triangle."""
        gaps = [p[rows] - c if c.any() else p[rows] for p, c in zip(parts, centres, strict=True)]
        roots = np.ones((len(gaps[0]), 1)) if weights is None else np.sqrt(weights[rows, None])
        columns = [roots, *(gaps if weights is None else [roots * gap for gap in gaps])]
        lower, edges = np.zeros((size, size)), pairwise(accumulate([0, 1, *map(len, centres)]))
        for (across, first), (down, second) in combinations_with_replacement(
            zip(edges, columns, strict=True), 2
        ):
            lower[slice(*down), slice(*across)] = second.T @ first
        return lower

    blocks = row_blocks(count, max(size // 4, 1))
    total = sum(
        sum(map_blocks(products, blocks[slice(*ends)])) for ends in ranges(len(blocks), _AT_ONCE)
    )
    if np.isnan(np.asarray(total)[:, 0]).any():
        return VectorMoments.empty(size - 1)._replace(root=np.full((size - 1, size - 1), np.nan))
    squares, lower = np.diagonal(total), cholesky.factorise(np.asarray(total))
    # Squares near the ends of the range of doubles have lost digits, or a column is constant.
    if not (1e-250 < squares.min() <= squares.max() < 1e300 and np.isfinite(lower).all()):
        return None
    if (np.square(cholesky.invert_lower(lower)).sum(axis=0) * squares).max() > _MOST_INFLATION:
        return None
    weight = float(count if weights is None else weights.sum())
    return VectorMoments(
        weight, np.concatenate(centres), lower[1:, 0] / lower[0, 0], lower[1:, 1:].T
    )


def _centre(x: Floats) -> Floats:
    """A point amid the rows. It is 0 if that will do, which saves a pass to subtract it."""
    sample = x[:: len(x) // 64 + 1]
    mean = sample.mean(axis=0)
    return np.asarray(mean if (abs(mean) > 3 * sample.std(axis=0)).any() else 0 * mean)


@np.errstate(all="ignore")
def _factorised(x: Floats, weights: Floats | None) -> VectorMoments:
    """The summary of a matrix, from a QR factorisation."""
    if not len(x):
        return VectorMoments.empty(x.shape[1])
    weights = np.ones(len(x)) if weights is None else weights
    weight, centre = float(weights.sum()), x[weights.argmax()]
    gaps = x - centre
    residue = np.einsum("i,ij->j", weights / (weight or 1.0), gaps)
    gaps -= residue
    gaps *= np.sqrt(weights)[:, None]
    return VectorMoments(weight, centre, residue, triangle(gaps))
