"""Covariance matrices and their derivatives, a tile at a time.

No tile outgrows the cache, and no derivative is ever held whole. A row of ``settings`` for each
of several members gives a matrix for each.
"""

import math
from collections.abc import Callable
from typing import TypeAlias, TypeVar

import numpy as np

from credo.numerics.arrays import Floats
from credo.numerics.primitives import Value
from credo.numerics.threads import parallel_map, ranges
from credo.processes.pairs import Evaluable, Pairs, Slopes

Result = TypeVar("Result")
Kept: TypeAlias = dict[tuple[int, int], Slopes]

_SIDE, _LONE_SIDE = 192, 120
"""The longest side of a tile: where threads share the GIL, and where one thread does all."""
_TILE_CELLS = 2**17
"""The most numbers in the slopes of one tile, unless there are hundreds of settings."""
_KEPT_CELLS = 2**21
"""The most numbers in all the slopes, for which tiles are kept and not worked out again."""


def _slices(count: int, side: int) -> list[slice]:
    """Runs of about equal length."""
    return [slice(*ends) for ends in ranges(count, -(-count // max(-(-count // side), 1)) or 1)]


def _own(covariance: Evaluable) -> Floats:
    return np.array([covariance._settings()])


@np.errstate(all="ignore")
def variances(covariance: Evaluable, x: Floats, noise: bool) -> Floats:
    """The covariance of each row with itself."""
    result, points = np.empty((1, len(x), 1)), x.T[:, :, None]
    if len(x):
        result[:] = covariance._evaluate(Pairs(points, points, float(noise)), _own(covariance))[0]
    return result.reshape(-1)


@np.errstate(all="ignore")
def between(covariance: Evaluable, a: Floats, b: Floats) -> Floats:
    """The matrix between two sets of observations, which share no noise."""
    result, settings = np.empty((len(a), len(b))), _own(covariance)

    def fill(rows: slice) -> None:
        for columns in _slices(len(b), _SIDE**2 // (rows.stop - rows.start)):
            pairs = Pairs.between(a[rows], b[columns])
            result[rows, columns] = covariance._evaluate(pairs, settings)[0][0]

    parallel_map(fill, _slices(len(a), max(_SIDE**2 // max(len(b), 1), 16)))
    return result


@np.errstate(all="ignore")
def within(covariance: Evaluable, x: Floats, jitter: float = 0.0, noise: bool = True) -> Floats:
    """The lower triangle of the rows' matrix, with the diagonal raised by the share ``jitter``."""
    lower: Floats = Triangle(covariance, x, jitter, noise).matrices(_own(covariance))[0][0]
    return lower


class Triangle:
    """The tiles on and below the diagonal of the rows' matrix, at any settings."""

    def __init__(self, covariance: Evaluable, x: Floats, jitter: float, noise: bool = True) -> None:
        self._covariance, self._x, self._jitter, self._noise = covariance, x, jitter, noise
        self._count = len(covariance._settings())
        self._small = self._count * len(x) ** 2 <= _KEPT_CELLS
        side = min(math.isqrt(_TILE_CELLS // self._count), _LONE_SIDE if self._small else _SIDE)
        self._runs = _slices(len(x), max(side, 32))
        self._kept: dict[tuple[int, int], Pairs] = {}

    @property
    def most_members(self) -> int:
        """How many members to take at once."""
        return max(_TILE_CELLS // (self._count * len(self._x) ** 2), 1)

    def _pairs(self, row: int, column: int) -> Pairs:
        if (pairs := self._kept.get((row, column))) is None:
            a, b = self._x[self._runs[row]], self._x[self._runs[column]]
            pairs = Pairs.between(a, b, self._noise and row == column)
            if self._small:
                self._kept[row, column] = pairs
        return pairs

    def _evaluate(self, settings: Floats, row: int, column: int) -> tuple[Value, Slopes]:
        return self._covariance._evaluate(self._pairs(row, column), settings)

    def _each_row(self, work: Callable[[int], Result]) -> list[Result]:
        """The longest rows go first. Small tiles hold the GIL too much to share."""
        rows = range(len(self._runs))[::-1]
        return [work(row) for row in rows] if self._small else parallel_map(work, rows)

    def matrices(self, settings: Floats) -> tuple[Floats, Kept]:
        """Each member's lower triangle, and what ``contract`` can use again."""
        size, kept = len(self._x), {}
        matrices = np.zeros((len(settings), size, size))

        def fill(row: int) -> None:
            for column in range(row + 1):
                tile, slopes = self._evaluate(settings, row, column)
                matrices[:, self._runs[row], self._runs[column]] = tile
                if self._small:
                    kept[row, column] = slopes

        self._each_row(fill)
        matrices.reshape(len(settings), -1)[:, :: size + 1] *= 1 + self._jitter
        return matrices, kept

    def contract(
        self, settings: Floats, kept: Kept, halves: Floats, vectors: Floats
    ) -> tuple[Floats, Floats]:
        """tr(A D) and D v, for the derivative D in each setting.

        Each member has a vector v, and the lower triangular half T of a symmetric A = T + Tᵀ. The
        results have the shapes (members, settings) and (members, settings, rows).
        """
        members, count = settings.shape

        def along(row: int) -> Floats:
            rows = self._runs[row]
            sums, height = np.zeros((members, count, rows.stop + 1)), rows.stop - rows.start
            for column, columns in enumerate(self._runs[: row + 1]):
                slopes = np.empty((members, count, height, columns.stop - columns.start))
                (kept.get((row, column)) or self._evaluate(settings, row, column)[1])(slopes, 1.0)
                flat = slopes.reshape(members, count, -1)
                if row == column:
                    flat[..., :: height + 1] *= 1 + self._jitter
                else:
                    sums[..., columns] += (vectors[:, None, None, rows] @ slopes)[:, :, 0]
                sums[..., rows] += (slopes @ vectors[:, None, columns, None])[..., 0]
                sums[..., -1:] += flat @ halves[:, rows, columns].reshape(members, -1, 1)
            return sums

        total, *shorter = self._each_row(along)
        for sums in shorter:
            total[..., : sums.shape[-1] - 1] += sums[..., :-1]
            total[..., -1] += sums[..., -1]
        return 2 * total[..., -1], total[..., :-1]
