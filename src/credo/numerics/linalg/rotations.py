"""QR by Givens rotations, for matrices so small that a call to LAPACK costs more than its work."""

import math

import numpy as np

from credo.numerics.arrays import Floats, Integers
from credo.numerics.compiling import loop
from credo.numerics.threads import parallel_map, ranges

_CELLS = 2**16


@loop
def rotate_in(uppers: Floats, rows: Floats, starts: Integers) -> None:
    """Add the products of rows to those of upper triangles, by Givens rotations, in place.

    Triangle k takes the rows from ``starts[k]`` to ``starts[k + 1]``, which are overwritten.
    """
    size = rows.shape[1]
    for k in range(len(uppers)):
        for i in range(starts[k], starts[k + 1]):
            for j in range(size):
                top, new = uppers[k, j, j], rows[i, j]
                if new == 0.0:
                    continue
                length = math.sqrt(top * top + new * new)
                if not 1e-150 < length < 1e150:
                    length = math.hypot(top, new)
                cosine, sine = top / length, new / length
                uppers[k, j, j] = length
                for later in range(j + 1, size):
                    above, below = uppers[k, j, later], rows[i, later]
                    uppers[k, j, later] = cosine * above + sine * below
                    rows[i, later] = cosine * below - sine * above


def triangles(matrices: Floats) -> Floats:
    """For each matrix of a batch, the square upper R whose products are those of its rows."""
    *lead, height, size = matrices.shape
    flat = matrices.reshape(-1, height, size)
    uppers = np.zeros((len(flat), size, size))

    def fill(ends: tuple[int, int]) -> None:
        rows = flat[slice(*ends)].copy().reshape(-1, size)
        rotate_in(uppers[slice(*ends)], rows, np.arange(0, len(rows) + 1, height))

    parallel_map(fill, ranges(len(flat), _CELLS // (height * size) + 1))
    return uppers.reshape(*lead, size, size)
