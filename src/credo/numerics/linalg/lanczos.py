"""Functions and extreme eigenvectors of a symmetric matrix that is known only by its products."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from credo.numerics.arrays import Floats
from credo.numerics.simd.vectors import WIDTH

Operator: TypeAlias = Callable[[Floats], Floats]
"""Multiplies columns by the matrix."""

_MOST_STEPS = 400


class Krylov(NamedTuple):
    """For each of S columns z, the Ritz ``values`` (S, k) and ``vectors`` (S, k, k) from it."""

    basis: list[Floats]
    lengths: Floats
    values: Floats
    vectors: Floats

    def times(self, function: Callable[[Floats], Floats]) -> Floats:
        """f(A) z."""
        weights = self.vectors @ (function(self.values) * self.vectors[:, 0])[..., None]
        pairs = zip(self.basis, weights[..., 0].T * self.lengths, strict=True)
        return np.asarray(sum(columns * weight for columns, weight in pairs))

    def quadrature(self, function: Callable[[Floats], Floats]) -> Floats:
        """zᵀ f(A) z (Golub and Meurant, 2010)."""
        return np.asarray(
            np.vecdot(function(self.values), self.vectors[:, 0] ** 2) * self.lengths**2
        )


def lanczos(matrix: Operator, columns: Floats, tolerance: float) -> Krylov:
    """Run from each column until conjugate gradients would leave this share of a residual."""
    lengths = np.sqrt(np.einsum("ij,ij->j", columns, columns))
    basis, diagonal = [columns / np.where(lengths > 0, lengths, 1.0)], []
    links, pivot, residual = [0 * lengths], 1 + 0 * lengths, 1.0 * (lengths > 0)
    for _ in range(_MOST_STEPS):
        image = matrix(basis[-1])
        if len(basis) > 1:
            image -= links[-1] * basis[-2]
        going = residual > tolerance
        diagonal.append(np.where(going, np.einsum("ij,ij->j", image, basis[-1]), 1.0))
        image -= diagonal[-1] * basis[-1]
        link = np.sqrt(np.einsum("ij,ij->j", image, image))
        pivot = diagonal[-1] - links[-1] ** 2 / pivot
        residual = np.where(going & (pivot > 0), residual * link / pivot, 0.0)
        if not (going := residual > tolerance).any():
            break
        links.append(np.where(going, link, 0.0))
        basis.append(image * np.divide(1.0, link, out=0 * lengths, where=going))
    steps = np.arange(len(diagonal))
    bands = np.zeros((len(lengths), len(steps), len(steps)))
    bands[:, steps, steps - 1] = np.transpose(links[: len(steps)])
    bands[:, steps, steps] = np.transpose(diagonal)
    return Krylov(basis[: len(steps)], lengths, *np.linalg.eigh(np.nan_to_num(bands)))


def formed(matrix: Operator, size: int) -> Floats:
    """The whole matrix, from its products with one vector's width of unit columns at a time."""
    units = (np.eye(size, WIDTH, -start) for start in range(0, size, WIDTH))
    return np.ascontiguousarray(np.hstack([*map(matrix, units)])[:, :size])


def extremes(matrix: Operator, start: Floats, steps: int) -> tuple[Floats, Floats]:
    """The Ritz values and vectors of block Lanczos, of which the outermost are the best found."""
    basis, images = np.empty((len(start), 0)), list[Floats]()
    for _ in range(min(steps, len(start) // start.shape[1])):
        block = images[-1] if images else start
        rest = block - basis @ (basis.T @ block)
        if abs(rest).max() < 1e-3 * abs(block).max():  # Each direction is already its own image.
            break
        block = np.linalg.qr(rest)[0]
        block = np.linalg.qr(block - basis @ (basis.T @ block))[0]  # Rounding had left a part.
        basis = np.hstack([basis, block])
        images.append(matrix(block))
    projected = basis.T @ np.hstack(images)
    values, vectors = np.linalg.eigh((projected + projected.T) / 2)
    return values, basis @ vectors
