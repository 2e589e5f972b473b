"""Lower Cholesky factors L of matrices A = L Lᵀ, for one matrix or a batch.

Every step here commutes with rescaling a coordinate, so mixed units cost no accuracy.
"""

import numpy as np

from credo.numerics.arrays import Flags, Floats

EPSILON = float(np.finfo(float).eps)
_ASYMMETRY = 1e-8
_FEW = 8
_LAPACK_FROM = 96
"""The size from which SciPy's triangular routines repay the time that they take to import."""


def transposed(matrices: Floats) -> Floats:
    return matrices.swapaxes(-1, -2)


def diagonal(matrices: Floats) -> Floats:
    return matrices.diagonal(0, -2, -1)


def outer(vectors: Floats) -> Floats:
    return vectors[..., :, None] * vectors[..., None, :]


def gram(roots: Floats) -> Floats:
    """B Bᵀ, exactly symmetric."""
    return symmetrised(roots @ transposed(roots))


def symmetrised(matrices: Floats) -> Floats:
    half = 0.5 * matrices
    return half + transposed(half)


def applied(matrices: Floats, vectors: Floats) -> Floats:
    """The product of each matrix and vector, with broadcasting."""
    if matrices.ndim == 2:
        return vectors @ matrices.T
    products: Floats = np.einsum("...ij,...j->...i", matrices, vectors)
    return products


def asymmetric(matrices: Floats) -> Flags:
    """The entries that differ from their mirror images, on the scale of a correlation."""
    flags: Flags = matrices != transposed(matrices)
    if np.count_nonzero(flags):
        with np.errstate(invalid="ignore"):
            tolerance = _ASYMMETRY * outer(np.sqrt(abs(diagonal(matrices))))
            flags = abs(matrices - transposed(matrices)) > tolerance
    return flags


def factorise(matrices: Floats) -> Floats:
    """L for each symmetric matrix. Its diagonal ends in NaN where A is not positive definite.

    >>> factorise(np.array([[[4.0, 2], [2, 10]], [[1, 3], [3, 1]]]))[:, 1]
    array([[ 1.,  3.],
           [ 3., nan]])
    """
    try:
        return np.linalg.cholesky(matrices).astype(float, copy=False)
    except np.linalg.LinAlgError:  # NumPy refuses the whole batch, and does not say where.
        return _factorise_by_columns(matrices)


def _factorise_by_columns(matrices: Floats) -> Floats:
    lower = np.zeros(matrices.shape)
    with np.errstate(all="ignore"):
        for j in range(matrices.shape[-1]):
            column = matrices[..., j:, j] - applied(lower[..., j:, :j], lower[..., j, :j])
            lower[..., j:, j] = column / np.sqrt(column[..., :1])
    return lower


def factorise_root(roots: Floats) -> Floats:
    """L for A = B Bᵀ, from B, which keeps the digits that forming A would lose."""
    rows, columns = roots.shape[-2:]
    if roots.ndim > 2 and rows <= 16 and roots.size >= 2**18:  # LAPACK's calls cost more.
        from credo.numerics.linalg.rotations import triangles

        return transposed(triangles(transposed(roots)))
    upper = np.zeros((*roots.shape[:-1], rows))
    upper[..., :columns, :] = np.linalg.qr(transposed(roots), mode="r")
    return transposed(upper * np.where(diagonal(upper) < 0, -1.0, 1.0)[..., None]) + 0.0


def dependent(lower: Floats, from_root: bool = False) -> Flags:
    """The coordinates that the ones before them determine, to within rounding, or overdetermine.

    A factor that came ``from_root`` has twice the digits of one that came from A.
    """
    rounding = 4 * lower.shape[-1] * EPSILON
    least = (rounding if from_root else rounding**0.5) * np.hypot.reduce(lower, axis=-1)
    flags: Flags = ~(diagonal(lower) > least)
    return flags


def invert_lower(lower: Floats) -> Floats:
    """L⁻¹, which is not finite where L has 0 or NaN on its diagonal."""
    size = lower.shape[-1]
    few = lower.size <= _FEW * size * size or size >= _LAPACK_FROM
    if few and np.count_nonzero(diagonal(lower) > 0) * size == lower.size > 0:
        if size < _LAPACK_FROM:
            # Elimination finds nothing to pivot in an upper triangle, so this only substitutes.
            return transposed(np.linalg.inv(transposed(lower)).astype(float, copy=False))
        from scipy.linalg.lapack import dtrtri

        each = [dtrtri(one.T)[0].T for one in lower.reshape(-1, size, size)]
        return np.asarray(each[0] if lower.ndim == 2 else each).reshape(lower.shape)
    inverse = np.zeros(lower.shape)
    with np.errstate(all="ignore"):
        for i in range(size):
            inverse[..., i, i] = reciprocal = 1 / lower[..., i, i]
            row = (lower[..., i, None, :i] @ inverse[..., :i, :i])[..., 0, :]
            inverse[..., i, :i] = row * -reciprocal[..., None]
    return inverse


def log_determinant(lower: Floats) -> Floats:
    """log det A."""
    logs: Floats = 2 * np.add.reduce(np.log(diagonal(lower)), axis=-1)
    return logs
