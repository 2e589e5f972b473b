"""Products and inverses of small matrices, where each lane has a matrix of its own."""

from typing import NamedTuple

import numpy as np

from credo.numerics.arrays import Floats
from credo.numerics.compiling import jitable, loop
from credo.numerics.primitives import Value, log, sqrt
from credo.numerics.simd.vectors import WIDTH, ahead, spread, store, window


class Inverses(NamedTuple):
    """For matrices R Rᵀ: the lower triangles R⁻¹, the ``whole`` inverses, and the log det R."""

    roots: Floats
    whole: Floats
    logs: Floats


def inverses(matrices: Floats, whole: bool) -> Inverses:
    """Those of positive definite matrices (count, width, width, S), which are overwritten.

    They become the ``whole`` inverses, if those are wanted.
    """
    roots, logs = np.empty(matrices.shape), np.empty((len(matrices), matrices.shape[3]))
    _inverses_loop(matrices, roots, logs, whole)
    return Inverses(roots, matrices, logs)


@loop
def _inverses_loop(matrices: Floats, roots: Floats, logs: Floats, whole: bool) -> None:
    count, width, _, points = matrices.shape
    for index in range(count):
        for lane in range(0, points, WIDTH):
            at = index * width * width * points + lane
            own, root = window(ahead(matrices, at), points, 0), window(ahead(roots, at), points, 0)
            store(logs, index * points + lane, -invert_root(own, root, width))
            for i in range(width if whole else 0):
                for j in range(i + 1):
                    entry = spread(0.0)
                    for k in range(i, width):
                        entry += root[k * width + i] * root[k * width + j]
                    own[i * width + j] = own[j * width + i] = entry


@jitable
def product(
    out: Value, a: Value, across: int, along: int, b: Value, width: int, columns: int
) -> None:
    """out = A b, where A[i, k] is a[i across + k along], and b has this many columns."""
    for i in range(width):
        for j in range(columns):
            total = spread(0.0)
            for k in range(width):
                total += a[i * across + k * along] * b[k * columns + j]
            out[i * columns + j] = total


@jitable
def invert_root(matrix: Value, inverse: Value, width: int) -> Value:
    """Factorise matrix = R Rᵀ in place, put R⁻¹ in ``inverse``, and give its log determinant."""
    logs, determinant = spread(0.0), spread(1.0)
    for i in range(width):
        for j in range(i + 1):
            rest = matrix[i * width + j]
            for k in range(j):
                rest -= matrix[i * width + k] * matrix[j * width + k]
            if j < i:
                matrix[i * width + j] = rest * inverse[j * width + j]
            else:
                inverse[i * width + i] = 1.0 / sqrt(rest)
        for j in range(i):
            rest = spread(0.0)
            for k in range(j, i):
                rest -= matrix[i * width + k] * inverse[k * width + j]
            inverse[i * width + j], inverse[j * width + i] = rest * inverse[i * width + i], 0.0
        determinant *= inverse[i * width + i]
        if i % 8 == 7 or i == width - 1:  # A longer product could underflow.
            logs, determinant = logs + log(determinant), spread(1.0)
    return logs
