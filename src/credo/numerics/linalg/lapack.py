"""Cholesky steps for one large matrix, in place, so that it is the only one in memory.

LAPACK reads a C-ordered lower triangle as a Fortran-ordered upper one, so each call passes the
transpose and nothing is copied.
"""

from contextlib import AbstractContextManager
from typing import Any

import numpy as np
from scipy.linalg import blas, lapack

from credo.numerics.arrays import Floats
from credo.numerics.threads import blas_threads, thread_count

_THREADED_FROM = 700


def threads_for(size: int) -> AbstractContextManager[Any]:
    """Let BLAS use threads only on matrices large enough to repay waking them."""
    return blas_threads(thread_count() if size >= _THREADED_FROM else 1)


def factorise_in_place(matrix: Floats) -> bool:
    """Turn the lower triangle of A into L, and clear the rest. Say whether A allowed that."""
    failed = lapack.dpotrf(matrix.T, overwrite_a=True)[1]
    return not failed and bool(np.isfinite(matrix[-1, -1]))


def invert_in_place(lower: Floats) -> None:
    """Turn L into the lower triangle of A⁻¹."""
    lapack.dpotri(lower.T, overwrite_c=True)


def whiten_rows(lower: Floats, rows: Floats) -> Floats:
    """L⁻¹ x for each row x of a C-ordered matrix, which is overwritten."""
    if not rows.size:
        return rows
    return np.asarray(blas.dtrsm(1.0, lower.T, rows.T, trans_a=True, overwrite_b=True).T)


def whiten(lower: Floats, vector: Floats) -> Floats:
    """L⁻¹ x."""
    return np.asarray(blas.dtrsv(lower.T, vector, trans=1))


def solve_whitened(lower: Floats, white: Floats) -> Floats:
    """A⁻¹ x, from L⁻¹ x."""
    return np.asarray(blas.dtrsv(lower.T, white))


def subtract_gram(matrix: Floats, rows: Floats) -> None:
    """Take B Bᵀ from the lower triangle of a matrix."""
    if rows.size:
        blas.dsyrk(-1.0, rows.T, beta=1.0, c=matrix.T, trans=True, overwrite_c=True)


def inverse_norm(lower: Floats) -> float:
    """An estimate of the 1-norm of A⁻¹, in quadratic time."""
    reciprocal = float(lapack.dpocon(lower.T, 1.0)[0])
    return 1 / reciprocal if reciprocal else np.inf
