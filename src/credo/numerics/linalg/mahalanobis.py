"""Squared Mahalanobis distances |W (x − centre)|², for a lower triangular or diagonal W."""

import numpy as np

from credo.numerics.arrays import Floats, frozen
from credo.numerics.compiling import loop
from credo.numerics.elementwise import COMPILE_FROM
from credo.numerics.linalg.cholesky import applied
from credo.numerics.simd.vectors import WIDTH, load, spread, store


def squared_distances(x: Floats, centre: Floats, whitener: Floats, diagonal: bool) -> Floats:
    """One value for each vector, with broadcasting. A ``diagonal`` W comes as a vector."""
    size = x.shape[-1]
    batched = centre.ndim > 1 or whitener.ndim > (1 if diagonal else 2)
    if x.size < COMPILE_FROM or batched or x.size < WIDTH * size:
        gaps = x - centre
        return squared_lengths(gaps * whitener if diagonal else applied(whitener, gaps))
    arrays = (x.reshape(-1, size), centre, np.atleast_2d(whitener))
    rows, centre, whitener = (frozen(np.ascontiguousarray(array)) for array in arrays)
    result = np.empty(len(rows))
    _fill_distances(rows, centre, whitener, result)
    return result.reshape(x.shape[:-1])


def row_sums(values: Floats) -> Floats:
    """Sums along the last axis, which BLAS does far faster than NumPy when that is short."""
    return values @ np.ones(values.shape[-1])


def squared_lengths(vectors: Floats) -> Floats:
    lengths: Floats = np.einsum("...i,...i->...", vectors, vectors)
    return lengths


@loop
def _fill_distances(rows: Floats, centre: Floats, whitener: Floats, result: Floats) -> None:
    size = len(centre)
    block = np.zeros((size, WIDTH))
    lengths = np.empty(WIDTH)
    for first in range(0, len(rows), WIDTH):
        count = min(WIDTH, len(rows) - first)
        for lane in range(count):
            for j in range(size):
                block[j, lane] = rows[first + lane, j] - centre[j]
        length = spread(0.0)
        if len(whitener) == 1:
            for j in range(size):
                one = whitener[0, j] * load(block, j * WIDTH)
                length += one * one
        else:
            # Two coordinates at a time share their loads, and keep both multipliers busy.
            for i in range(size - 1, -1, -2):
                one, other = whitener[i, i] * load(block, i * WIDTH), spread(0.0)
                for j in range(i):
                    column = load(block, j * WIDTH)
                    one += whitener[i, j] * column
                    other += whitener[i - 1, j] * column
                length += one * one + other * other
        store(lengths, 0, length)
        for lane in range(count):
            result[first + lane] = lengths[lane]
