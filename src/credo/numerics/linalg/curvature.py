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


def _along(links: Floats | None, columns: Floats, order: str = "N") -> Floats:
    """Solve with a unit lower bidiagonal matrix, or for the order "T" with its transpose."""
    if links is None or not columns.size:
        return columns
    bands = np.array([np.ones(len(columns)), np.append(links, 0.0)])
    return np.ascontiguousarray(_lapack().dtbtrs(bands, columns, "L", order, "U")[0])


@dataclass(slots=True)
class Curvature:
    """Minus a Hessian: ``head`` is (m, m), ``cross`` (G d, m) and ``blocks`` (G, d, d).

    A tail of blocks of 1 may be tridiagonal, with ``links`` between successive ones.
    """

    head: Floats
    cross: Floats
    blocks: Floats
    links: Floats | None = None

    @classmethod
    def dense(cls, matrix: Floats) -> "Curvature":
        return cls(matrix, np.empty((0, len(matrix))), np.empty((0, 1, 1)))

    def __add__(self, other: "Curvature") -> "Curvature":
        assert self.links is None or other.links is None
        links = other.links if self.links is None else self.links
        return Curvature(
            self.head + other.head, self.cross + other.cross, self.blocks + other.blocks, links
        )

    def __mul__(self, number: float) -> "Curvature":
        assert self.links is None
        return Curvature(self.head * number, self.cross * number, self.blocks * number)

    def __matmul__(self, columns: Floats) -> Floats:
        head, tail = columns[: len(self.head)], columns[len(self.head) :]
        if not len(tail):
            return self.head @ head
        below = self.cross @ head + _by_block(self.blocks, tail)
        if self.links is not None:
            below[1:] += (self.links * tail[:-1].T).T
            below[:-1] += (self.links * tail[1:].T).T
        return np.concatenate([self.head @ head + self.cross.T @ tail, below])

    def diagonal(self) -> Floats:
        return np.concatenate([self.head.diagonal(), self.blocks.diagonal(0, 1, 2).ravel()])

    def plus_diagonal(self, values: Floats) -> "Curvature":
        head, blocks, width = self.head.copy(), self.blocks, self.blocks.shape[1]
        head.flat[:: len(head) + 1] += values[: len(head)]
        if len(blocks):
            blocks = blocks + values[len(head) :].reshape(-1, width, 1) * np.eye(width)
        return Curvature(head, self.cross, blocks, self.links)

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
        return Curvature(head, cross, self.blocks, self.links)

    def factor(self) -> "Factor | None":
        """The Cholesky factor, or None where the matrix is not positive definite."""
        blocks, cross, rest, links = self.blocks, self.cross, self.head, self.links
        if links is not None:
            pivots, links, failed = _lapack().dpttrf(blocks.ravel(), links)
            if failed:
                return None
            blocks, cross = pivots[:, None, None], _along(links, cross)
        if len(blocks):
            try:
                blocks = _inverse_roots(blocks)
            except np.linalg.LinAlgError:
                return None
            cross = _by_block(blocks, cross)
            rest = rest - cross.T @ cross
        if not len(rest):
            return Factor(rest, cross, blocks, links)
        lapack = _lapack()
        upper, failed = lapack.dpotrf(rest.T)
        # Whatever is not finite reaches the diagonal, or fails the factorisation there.
        if failed or not math.isfinite(sum(upper.diagonal().tolist())):
            return None
        return Factor(lapack.dtrtri(upper, overwrite_c=True)[0].T, cross, blocks, links)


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
    curvature's cross part, multiplied by the inverse of L's tail. That is a unit bidiagonal
    matrix of any ``links``, times its diagonal.
    """

    head: Floats
    cross: Floats
    blocks: Floats
    links: Floats | None = None

    @property
    def size(self) -> int:
        return len(self.head) + len(self.cross)

    def unwhiten(self, white: Floats) -> Floats:
        """L⁻ᵀ z, whose covariance is the inverse of the curvature when z is standard normal."""
        head: Floats = self.head.T.dot(white[: len(self.head)])
        if not len(self.cross):
            return head
        rest = white[len(self.head) :] - self.cross @ head
        return np.concatenate([head, self._unwhiten_tail(rest)])

    def _unwhiten_tail(self, white: Floats) -> Floats:
        return _along(self.links, _by_block(self.blocks.swapaxes(1, 2), white), "T")

    def whiten_gradient(self, gradient: Floats) -> Floats:
        """L⁻¹ g: a gradient, in the coordinates that ``unwhiten`` takes."""
        if not len(self.cross):
            return np.asarray(self.head.dot(gradient))
        tail = _by_block(self.blocks, _along(self.links, gradient[len(self.head) :]))
        head = self.head @ (gradient[: len(self.head)] - self.cross.T @ tail)
        return np.concatenate([head, tail])

    def solve(self, gradient: Floats) -> Floats:
        return self.unwhiten(self.whiten_gradient(gradient))

    def pivots(self) -> Floats:
        """The curvature that each coordinate has left, once those before it are eliminated."""
        inverse = np.concatenate([self.head.diagonal(), self.blocks.diagonal(0, 1, 2).ravel()])
        return inverse**-2.0

    def linked_variances(self) -> Floats:
        """Those of a tridiagonal tail given the head, by Takahashi's recursion."""
        assert self.links is not None
        return _along(-(self.links**2), self.blocks.ravel() ** 2, "T")

    def linked_covariances(self) -> tuple[Floats, Floats]:
        """Its whole variances, and the covariances of successive entries."""
        assert self.links is not None
        own, shared = self.linked_variances(), self._unwhiten_tail(self.cross @ self.head.T)
        successive = np.vecdot(shared[1:], shared[:-1]) - self.links * own[1:]
        return own + np.vecdot(shared, shared), successive

    def sds(self, rows: Any) -> Floats:
        """The sd of each combination of coordinates in ``rows``, a dense or sparse matrix."""
        size = len(self.head)
        head, spread = rows, 0.0
        if self.links is not None:  # No row then has two entries in the tail.
            head = rows[:, :size] - rows[:, size:] @ self._unwhiten_tail(self.cross)
            spread = abs(rows[:, size:]) @ np.sqrt(self.linked_variances())
        elif len(self.cross):
            from scipy.sparse import bsr_array, csr_array

            count = len(self.blocks)
            layout = (self.blocks.swapaxes(1, 2), np.arange(count), np.arange(count + 1))
            tail = csr_array(rows[:, size:]) @ bsr_array(layout)
            head, spread = rows[:, :size] - tail @ self.cross, np.sqrt((tail * tail).sum(axis=1))
        # Squares would overflow for parameters in extreme units.
        sds: Floats = np.hypot(np.hypot.reduce(head @ self.head.T, axis=1, initial=0.0), spread)
        return sds
