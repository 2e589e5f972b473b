"""Symmetric matrices shaped like an arrow, and their Cholesky factors.

The first coordinates, the *head*, may all interact. The rest, the *tail*, fall into equal blocks
that interact with the head but not with each other, as the levels of a large factor do. All work
is linear in the number of blocks. A dense matrix is an arrow with no tail.
"""

import math
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from credo.numerics.arrays import Floats


def _by_block(blocks: Floats, columns: Floats) -> Floats:
    """Multiply by a block-diagonal matrix."""
    count, width, _ = blocks.shape
    stacked = columns.reshape(count, width, columns.size // max(count * width, 1))
    return (blocks * stacked if width == 1 else blocks @ stacked).reshape(columns.shape)


@dataclass(slots=True)
class Curvature:
    """Minus a Hessian: ``head`` is (m, m), ``cross`` (G d, m) and ``blocks`` (G, d, d)."""

    head: Floats
    cross: Floats
    blocks: Floats

    @classmethod
    def dense(cls, matrix: Floats) -> "Curvature":
        return cls(matrix, np.empty((0, len(matrix))), np.empty((0, 1, 1)))

    def __add__(self, other: "Curvature") -> "Curvature":
        return Curvature(
            self.head + other.head, self.cross + other.cross, self.blocks + other.blocks
        )

    def __mul__(self, number: float) -> "Curvature":
        return Curvature(self.head * number, self.cross * number, self.blocks * number)

    def __matmul__(self, columns: Floats) -> Floats:
        head, tail = columns[: len(self.head)], columns[len(self.head) :]
        if not len(tail):
            return self.head @ head
        below = self.cross @ head + _by_block(self.blocks, tail)
        return np.concatenate([self.head @ head + self.cross.T @ tail, below])

    def diagonal(self) -> Floats:
        return np.concatenate([self.head.diagonal(), self.blocks.diagonal(0, 1, 2).ravel()])

    def plus_diagonal(self, values: Floats) -> "Curvature":
        head, blocks, width = self.head.copy(), self.blocks, self.blocks.shape[1]
        head.flat[:: len(head) + 1] += values[: len(head)]
        if len(blocks):
            blocks = blocks + values[len(head) :].reshape(-1, width, 1) * np.eye(width)
        return Curvature(head, self.cross, blocks)

    def stretched(self, slopes: Floats) -> "Curvature":
        """The curvature in new head coordinates, in which the old ones have these slopes."""
        return Curvature(self.head * slopes * slopes[:, None], self.cross * slopes, self.blocks)

    def through(self, head_map: Any) -> "Curvature":
        """The curvature in new head coordinates w, where the old ones are ``head_map @ w``."""
        return Curvature(head_map.T @ self.head @ head_map, self.cross @ head_map, self.blocks)

    def holding(self, held: Any) -> "Curvature":
        """The curvature with some head coordinates cut loose, so that no step moves them."""
        if not len(held):
            return self
        head, cross = self.head.copy(), self.cross.copy()
        head[held], head[:, held], cross[:, held] = 0.0, 0.0, 0.0
        head[held, held] = 1.0
        return Curvature(head, cross, self.blocks)

    def factor(self) -> "Factor | None":
        """The Cholesky factor, or None where the matrix is not positive definite."""
        blocks, cross, rest = self.blocks, self.cross, self.head
        if len(blocks):
            try:
                blocks = _inverse_roots(blocks)
            except np.linalg.LinAlgError:
                return None
            cross = _by_block(blocks, cross)
            rest = rest - cross.T @ cross
        if not len(rest):
            return Factor(rest, cross, blocks)
        lapack = _lapack()
        upper, failed = lapack.dpotrf(rest.T)
        # Whatever is not finite reaches the diagonal, or fails the factorisation there.
        if failed or not math.isfinite(sum(upper.diagonal().tolist())):
            return None
        return Factor(lapack.dtrtri(upper, overwrite_c=True)[0].T, cross, blocks)


@cache
def _lapack() -> Any:
    """LAPACK itself, as NumPy's wrappers cost more than a small matrix does."""
    from scipy.linalg import lapack

    return lapack


def _inverse_roots(matrices: Floats) -> Floats:
    if matrices.shape[-1] == 1:
        if not (matrices > 0).all():
            raise np.linalg.LinAlgError
        return matrices**-0.5
    # Inverting the upper triangle needs no row swaps, so mixed units cost no accuracy.
    upper = np.linalg.cholesky(matrices, upper=True)
    return np.linalg.inv(upper).swapaxes(-1, -2).astype(np.float64, copy=False)


@dataclass(slots=True)
class Factor:
    """The L of a curvature L Lᵀ, with the tail eliminated first.

    ``head`` and ``blocks`` hold the inverses of L's diagonal parts. ``cross`` is the
    curvature's cross part, multiplied by those ``blocks``.
    """

    head: Floats
    cross: Floats
    blocks: Floats

    @property
    def size(self) -> int:
        return len(self.head) + len(self.cross)

    def unwhiten(self, white: Floats) -> Floats:
        """L⁻ᵀ z, whose covariance is the inverse of the curvature when z is standard normal."""
        head: Floats = self.head.T.dot(white[: len(self.head)])
        if not len(self.cross):
            return head
        rest = white[len(self.head) :] - self.cross @ head
        return np.concatenate([head, _by_block(self.blocks.swapaxes(1, 2), rest)])

    def whiten_gradient(self, gradient: Floats) -> Floats:
        """L⁻¹ g: a gradient, in the coordinates that ``unwhiten`` takes."""
        if not len(self.cross):
            return np.asarray(self.head.dot(gradient))
        tail = _by_block(self.blocks, gradient[len(self.head) :])
        head = self.head @ (gradient[: len(self.head)] - self.cross.T @ tail)
        return np.concatenate([head, tail])

    def solve(self, gradient: Floats) -> Floats:
        return self.unwhiten(self.whiten_gradient(gradient))

    colour, pull = unwhiten, whiten_gradient

    def pivots(self) -> Floats:
        """The curvature that each coordinate has left, once those before it are eliminated."""
        inverse = np.concatenate([self.head.diagonal(), self.blocks.diagonal(0, 1, 2).ravel()])
        return inverse**-2.0

    def sds(self, rows: Any) -> Floats:
        """The sd of each combination of coordinates in ``rows``, a dense or sparse matrix."""
        size = len(self.head)
        head, spread = rows, 0.0
        if len(self.cross):
            from scipy.sparse import bsr_array, csr_array

            count = len(self.blocks)
            layout = (self.blocks.swapaxes(1, 2), np.arange(count), np.arange(count + 1))
            tail = csr_array(rows[:, size:]) @ bsr_array(layout)
            head, spread = rows[:, :size] - tail @ self.cross, np.sqrt((tail * tail).sum(axis=1))
        # Squares would overflow for parameters in extreme units.
        sds: Floats = np.hypot(np.hypot.reduce(head @ self.head.T, axis=1, initial=0.0), spread)
        return sds
