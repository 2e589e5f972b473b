"""Linear maps between sets of parameters: dense while small, where SciPy's overhead would rule."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from credo.numerics.arrays import Floats

Matrix: TypeAlias = Any
"""A NumPy array, or a SciPy sparse array by rows."""

Entries: TypeAlias = tuple[ArrayLike, ArrayLike, ArrayLike]
"""Rows, columns and values, which broadcast."""

_MOST_DENSE = 150


def matrix(
    rows: ArrayLike, columns: ArrayLike, values: ArrayLike, shape: tuple[int, int]
) -> Matrix:
    """The matrix with these entries, of which any at one place add up."""
    rows, columns, values = np.broadcast_arrays(rows, columns, values)
    rows, columns = rows.astype(np.intp, copy=False), columns.astype(np.intp, copy=False)
    if shape[1] <= _MOST_DENSE:
        cells = (rows * shape[1] + columns).ravel()
        summed = np.bincount(cells, values.ravel(), shape[0] * shape[1])
        return summed.astype(np.float64, copy=False).reshape(shape)
    from scipy.sparse import csr_array

    return csr_array((values.ravel(), (rows.ravel(), columns.ravel())), shape, np.float64)


def from_parts(parts: Sequence[Entries], size: int) -> Matrix:
    """The square matrix with several sets of entries, each of which broadcasts."""
    flat = [[np.ravel(array) for array in np.broadcast_arrays(*part)] for part in parts]
    rows, columns, values = map(np.concatenate, zip(*flat, strict=True))
    return matrix(rows, columns, values, (size, size))


def stack(matrices: Sequence[Matrix]) -> Matrix:
    if all(isinstance(each, np.ndarray) for each in matrices):
        return np.concatenate(matrices)
    from scipy.sparse import csr_array, vstack

    return vstack([csr_array(each) for each in matrices], format="csr")


def scale_rows(rows: Matrix, scales: Floats) -> Matrix:
    return by_rows(rows * scales[:, None])


def by_rows(any_matrix: Matrix) -> Matrix:
    return any_matrix if isinstance(any_matrix, np.ndarray) else any_matrix.tocsr()


def thinnest(array: Floats) -> Matrix:
    """The array, as a sparse one if it is large and mostly zeros."""
    if array.shape[1] <= _MOST_DENSE // 3 or np.count_nonzero(array) > array.size // 8:
        return np.ascontiguousarray(array)
    from scipy.sparse import csr_array

    return csr_array(array)


def dense(any_matrix: Matrix) -> Floats:
    return any_matrix if isinstance(any_matrix, np.ndarray) else np.asarray(any_matrix.toarray())
