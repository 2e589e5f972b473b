"""Covariance matrices and their derivatives, a tile at a time.

No tile outgrows the cache, and no derivative is ever held whole. Settings may be arrays of shape
(members, 1, 1), which gives a matrix for each member.
"""

from functools import partial
from operator import add

import numpy as np

from credo.distributions.vector_rows import Blocks
from credo.numerics.arrays import Floats
from credo.numerics.cholesky import diagonal
from credo.numerics.threads import parallel_map, ranges
from credo.processes.algebra import Covariance, Pairs

_SIDE = 192


def _slices(count: int, side: int = _SIDE) -> list[slice]:
    return [slice(*ends) for ends in ranges(count, side)]


def _pairs(a: Floats, b: Floats, same: bool) -> Pairs:
    a, b = np.ascontiguousarray(a.T), np.ascontiguousarray(b.T)
    return Pairs(a[:, :, None], b[:, None, :], np.eye(a.shape[1]) if same else 0.0)


def variances(covariance: Covariance, x: Floats, noise: bool) -> Floats:
    """The covariance of each row with itself."""
    if not len(x):
        return np.empty(0)
    points = x.T[:, :, None]
    return np.asarray(covariance._evaluate(Pairs(points, points, float(noise)))[0] + 0 * points[0])[
        :, 0
    ]


def between(covariance: Covariance, a: Floats, b: Floats) -> Floats:
    """The matrix between two sets of observations, which share no noise."""
    matrix = np.empty((len(a), len(b)))

    @np.errstate(all="ignore")
    def fill(rows: slice) -> None:
        for columns in _slices(len(b), _SIDE**2 // (rows.stop - rows.start)):
            matrix[rows, columns] = covariance._evaluate(_pairs(a[rows], b[columns], False))[0]

    parallel_map(fill, _slices(len(a), _SIDE**2 // min(max(len(b), 1), _SIDE)))
    return matrix


def within(
    covariance: Covariance, x: Floats, jitter: float = 0.0, noise: bool = True, members: int = 1
) -> Floats:
    """Each member's lower triangle, with the diagonal raised by the share ``jitter``."""
    matrices = np.zeros((members, len(x), len(x)))

    @np.errstate(all="ignore")
    def fill(rows: slice) -> None:
        for columns in _slices(rows.stop):
            pairs = _pairs(x[rows], x[columns], noise and rows == columns)
            matrices[:, rows, columns] = covariance._evaluate(pairs)[0]

    parallel_map(fill, _slices(len(x))[::-1])
    matrices.reshape(members, -1)[:, :: len(x) + 1] *= 1 + jitter
    return matrices


def contract(
    covariance: Covariance,
    x: Floats,
    jitter: float,
    wanted: list[int],
    halves: Floats,
    vectors: Floats,
) -> tuple[Floats, Floats]:
    """tr(A D) and D v, for the derivative D in each of the ``wanted`` settings.

    Each member has a vector v, and the lower triangular half T of a symmetric A = T + Tᵀ. The
    results have the shapes (members, wanted) and (members, wanted, rows).
    """
    work = partial(_contract_rows, covariance, x, jitter, wanted, halves, vectors)
    sums = Blocks(_slices(len(x))[::-1]).reduce(work, add)
    return sums[..., -1], sums[..., :-1]


@np.errstate(all="ignore")
def _contract_rows(
    covariance: Covariance,
    x: Floats,
    jitter: float,
    wanted: list[int],
    halves: Floats,
    vectors: Floats,
    rows: slice,
) -> Floats:
    sums = np.zeros((len(vectors), len(wanted), len(x) + 1))
    for columns in _slices(rows.stop):
        slopes = covariance._evaluate(_pairs(x[rows], x[columns], rows == columns))[1]
        half = np.ascontiguousarray(halves[:, rows, columns])
        flat = half.reshape(len(half), -1)
        for place, setting in enumerate(wanted):
            slope = slopes[setting]()
            if np.shape(slope) != half.shape:
                slope = slope + np.zeros(half.shape)
            if rows == columns:
                slope.reshape(flat.shape)[:, :: half.shape[1] + 1] = diagonal(slope) * (1 + jitter)
            else:
                sums[:, place, columns] += (vectors[:, None, rows] @ slope)[:, 0]
            sums[:, place, rows] += (slope @ vectors[:, columns, None])[..., 0]
            sums[:, place, -1] += 2 * np.vecdot(flat, slope.reshape(flat.shape))
    return sums
