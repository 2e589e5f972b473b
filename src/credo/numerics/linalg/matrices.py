"""Linear maps between sets of parameters: dense while small, where SciPy's overhead would rule."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from credo.numerics.arrays import Floats
from credo.numerics.linalg.sparse import product
from credo.numerics.simd.vectors import WIDTH

Matrix: TypeAlias = Any
"""A NumPy array, or a SciPy sparse array by rows."""

Entries: TypeAlias = tuple[Any, Any, ArrayLike]
"""Rows, columns and values, which broadcast, and name no place twice."""

_MOST_DENSE = 150


def from_parts(parts: Sequence[Entries], size: int) -> Matrix:
    """The square matrix that is the sum of these sets of entries."""
    if size <= _MOST_DENSE:
        summed = np.zeros((size, size))
        for rows, columns, values in parts:
            summed[rows, columns] += np.asarray(values)
        return summed
    from scipy.sparse import csr_array

    flat = [[np.ravel(array) for array in np.broadcast_arrays(*part)] for part in parts]
    rows, columns, values = map(np.concatenate, zip(*flat, strict=True))
    return csr_array((values, (rows, columns)), (size, size), np.float64)


def identity(size: int) -> Matrix:
    if size <= _MOST_DENSE:
        return np.eye(size)
    from scipy.sparse import eye_array

    return eye_array(size, format="csr")


def stack(matrices: Sequence[Matrix]) -> Matrix:
    if len(matrices) == 1:
        return matrices[0]
    if all(isinstance(each, np.ndarray) for each in matrices):
        return np.concatenate(matrices)
    from scipy.sparse import csr_array, vstack

    return vstack([csr_array(each) for each in matrices], format="csr")


def scale_rows(rows: Matrix, scales: Floats) -> Matrix:
    return by_rows(rows * scales[:, None])


def by_rows(any_matrix: Matrix) -> Matrix:
    return any_matrix if isinstance(any_matrix, np.ndarray) else any_matrix.tocsr()


def thinnest(array: Matrix) -> Matrix:
    """The array, as a sparse one if that multiplies faster."""
    if not isinstance(array, np.ndarray):
        return array
    tall = len(array) > 1000 and array.shape[1] < 8  # BLAS is slow on those.
    if not tall and (
        array.shape[1] <= _MOST_DENSE // 3 or np.count_nonzero(array) > array.size // 8
    ):
        return np.ascontiguousarray(array)
    from scipy.sparse import csr_array

    return csr_array(array)


def dense(any_matrix: Matrix) -> Floats:
    return any_matrix if isinstance(any_matrix, np.ndarray) else np.asarray(any_matrix.toarray())


def _fills_lanes(columns: Floats) -> bool:
    return not columns.shape[1] % WIDTH and columns.dtype == float


def linear(matrix: Matrix) -> "Affine":
    return Affine(by_rows(matrix), np.zeros(matrix.shape[0]))


class Affine(NamedTuple):
    """The map from x to ``matrix @ x + shift``."""

    matrix: Matrix
    shift: Floats

    def __call__(self, columns: Floats) -> Floats:
        if not isinstance(self.matrix, np.ndarray) and _fills_lanes(columns):
            return product(by_rows(self.matrix), columns, np.ascontiguousarray(self.shift))
        mapped: Floats = self.matrix.dot(columns)
        mapped += self.shift[:, None]
        return mapped
