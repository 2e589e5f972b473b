"""Symmetric matrices shaped like an arrow, and their Cholesky factors.

The first coordinates, the *head*, may all interact. The rest, the *tail*, fall into equal blocks
that interact with the head but not with each other, as the levels of a large factor do. All work
is linear in the number of blocks. A dense matrix is an arrow with no tail.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from types import ModuleType
from typing import cast

import numpy as np

from credo.numerics.arrays import Floats, Integers
from credo.numerics.compiling import loop
from credo.numerics.linalg.matrices import Matrix

_MOST_DENSE_TAIL = 64


def sparse_blocks(blocks: Floats) -> Matrix:
    from scipy.sparse import bsr_array

    return bsr_array((blocks, np.arange(len(blocks)), np.arange(len(blocks) + 1)))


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


@dataclass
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

    @property
    def entries(self) -> int:
        """About how many a product with it reads."""
        return self.head.size + 2 * self.cross.size

    def _with(self, head: Floats, cross: Floats, blocks: Floats) -> "Curvature":
        return Curvature(head, cross, blocks, self.links)

    def __add__(self, other: "Curvature") -> "Curvature":
        assert self.links is None or other.links is None
        parts = self.head + other.head, self.cross + other.cross, self.blocks + other.blocks
        return (self if other.links is None else other)._with(*parts)

    def __mul__(self, number: float) -> "Curvature":
        assert self.links is None
        return self._with(self.head * number, self.cross * number, self.blocks * number)

    def __matmul__(self, columns: Floats) -> Floats:
        head, tail = columns[: len(self.head)], columns[len(self.head) :]
        if not len(tail):
            return self.head @ head
        below = self._tail_product(tail)
        below += self.cross @ head
        return np.concatenate([self.head @ head + self.cross.T @ tail, below])

    def matrix(self) -> Matrix:
        """The whole of it, which is sparse if the tail is long."""
        if len(self.cross) <= _MOST_DENSE_TAIL:
            return self @ np.eye(len(self.head) + len(self.cross)) if len(self.cross) else self.head
        from scipy.sparse import block_array, csr_array

        parts = [self.head, self.cross.T], [csr_array(self.cross), self._tail_matrix()]
        return block_array(parts, format="csr")

    def _tail_matrix(self) -> Matrix:
        assert self.links is None
        return sparse_blocks(self.blocks)

    def _tail_product(self, columns: Floats) -> Floats:
        product = _by_block(self.blocks, columns)
        if self.links is not None:
            product[1:] += (self.links * columns[:-1].T).T
            product[:-1] += (self.links * columns[1:].T).T
        return product

    def plus_blocks(self, matrices: Sequence[Floats]) -> "Curvature":
        """With a matrix added to each of a grouping's blocks. The last are those of the tail."""
        return self._with(self.head, self.cross, self.blocks + matrices[-1])

    def rooted(self, roots: Sequence[Floats]) -> "Curvature":
        """The curvature in u, where each block of the tail is its grouping's root times u."""
        (count, width, _), root = self.blocks.shape, roots[-1]
        if width == 1:
            return self._with(self.head, self.cross * root, self.blocks * root**2)
        cross = root.T @ self.cross.reshape(count, width, len(self.head))
        return self._with(self.head, cross.reshape(self.cross.shape), root.T @ self.blocks @ root)

    def rough(self) -> "Curvature":
        """The same, whose solves need only be good to a few figures if that is quicker."""
        return self

    def diagonal(self) -> Floats:
        return np.concatenate([self.head.diagonal(), self.blocks.diagonal(0, 1, 2).ravel()])

    def plus_diagonal(self, values: Floats) -> "Curvature":
        head, blocks, width = self.head.copy(), self.blocks, self.blocks.shape[1]
        head.flat[:: len(head) + 1] += values[: len(head)]
        if len(blocks):
            blocks = blocks + values[len(head) :].reshape(-1, width, 1) * np.eye(width)
        return self._with(head, self.cross, blocks)

    def stretched(self, slopes: Floats) -> "Curvature":
        """The curvature in new head coordinates, in which the old ones have these slopes."""
        return self._with(self.head * slopes * slopes[:, None], self.cross * slopes, self.blocks)

    def through(self, head_map: Matrix) -> "Curvature":
        """The curvature in new head coordinates w, where the old ones are ``head_map @ w``."""
        return self._with(head_map.T @ self.head @ head_map, self.cross @ head_map, self.blocks)

    def holding(self, held: Integers) -> "Curvature":
        """The curvature with some head coordinates cut loose, so that no step moves them."""
        if not len(held):
            return self
        head, cross = self.head.copy(), self.cross.copy()
        head[held], head[:, held], cross[:, held] = 0.0, 0.0, 0.0
        head[held, held] = 1.0
        return self._with(head, cross, self.blocks)

    def conditionals(self, factor: "Factor") -> list[tuple[Floats, Matrix]]:
        """For each grouping of the tail, its blocks and their cross part with all that is before.

        The later groupings are integrated out.
        """
        return [(self.blocks, self.cross)]

    def factor(self) -> "Factor | None":
        """The Cholesky factor, or None where the matrix is not positive definite."""
        blocks, cross, rest, links = self.blocks, self.cross, self.head, self.links
        if links is not None:
            pivots, links, failed = _lapack().dpttrf(blocks.ravel(), links)
            if failed:
                return None
            blocks, cross = pivots[:, None, None], _along(links, cross)
        if len(blocks):
            blocks = _inverse_roots(blocks)
            if not (blocks[:, -1, -1] >= 0).all():
                return None
            cross = _by_block(blocks, cross)
            rest = rest - cross.T @ cross
        head = inverse_cholesky(rest)
        return None if head is None else Factor(head, cross, blocks, links)


def inverse_cholesky(matrix: Floats) -> Floats | None:
    """The inverse of the lower Cholesky factor, if the matrix is positive definite."""
    if not len(matrix):
        return matrix
    lapack = _lapack()
    upper, failed = lapack.dpotrf(matrix.T)
    # Whatever is not finite reaches the diagonal, or fails the factorisation there.
    if failed or not math.isfinite(sum(upper.diagonal().tolist())):
        return None
    return np.transpose(lapack.dtrtri(upper, overwrite_c=True)[0])


def block_columns(count: int, width: int) -> Floats:
    """So many identity matrices, one above another."""
    return np.tile(np.eye(width), (count, 1))


@cache
def _lapack() -> ModuleType:
    """LAPACK itself, as NumPy's wrappers cost more than a small matrix does."""
    from scipy.linalg import lapack

    return cast(ModuleType, lapack)


def _inverse_roots(matrices: Floats) -> Floats:
    """Those of the lower Cholesky factors. A matrix that is not positive definite ends in NaN."""
    if matrices.shape[-1] == 1:
        return np.where(matrices > 0, matrices, np.nan) ** -0.5
    _invert_roots(np.ascontiguousarray(matrices), inverses := np.zeros(matrices.shape))
    return inverses


@loop
def _invert_roots(matrices: Floats, inverses: Floats) -> None:
    """By Gram and Schmidt's process in the matrix's inner product, a row at a time."""
    for k in range(len(matrices)):
        matrix, inverse = matrices[k], inverses[k]
        for i in range(len(matrix)):
            pivot, inverse[i, i] = matrix[i, i], 1.0
            for j in range(i):
                entry = 0.0
                for m in range(j + 1):
                    entry += matrix[i, m] * inverse[j, m]
                pivot -= entry * entry
                for m in range(j + 1):
                    inverse[i, m] -= entry * inverse[j, m]
            for m in range(i + 1):
                inverse[i, m] /= math.sqrt(pivot) if pivot > 0 else math.nan


@dataclass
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

    @cached_property
    def follow(self) -> Floats:
        """How far the tail's mode falls as each of the head's coordinates rises."""
        return self._unwhiten_tail(self.cross)

    def unwhiten(self, white: Floats) -> Floats:
        """L⁻ᵀ z, whose covariance is the inverse of the curvature when z is standard normal."""
        head: Floats = self.head.T.dot(white[: len(self.head)])
        if not len(self.cross):
            return head
        rest = white[len(self.head) :] - self.cross @ head
        return np.concatenate([head, self._unwhiten_tail(rest)])

    def whiten(self, distances: Floats) -> Floats:
        """The inverse of ``unwhiten``, for a tail of plain blocks."""
        head, tail = distances[: len(self.head)], distances[len(self.head) :]
        tail = (
            _by_block(np.linalg.inv(self.blocks).astype(float).swapaxes(1, 2), tail)
            + self.cross @ head
        )
        return np.vstack([np.linalg.solve(self.head.T, head), tail])

    def _unwhiten_tail(self, white: Floats) -> Floats:
        return _along(self.links, _by_block(self.blocks.swapaxes(1, 2), white), "T")

    def whiten_gradient(self, gradient: Floats) -> Floats:
        """L⁻¹ g: a gradient, in the coordinates that ``unwhiten`` takes."""
        if not len(self.cross):
            return np.asarray(self.head.dot(gradient))
        tail = self._whiten_tail(gradient[len(self.head) :])
        head = self.head @ (gradient[: len(self.head)] - self.cross.T @ tail)
        return np.concatenate([head, tail])

    def _whiten_tail(self, gradient: Floats) -> Floats:
        return _by_block(self.blocks, _along(self.links, gradient))

    def solve(self, gradient: Floats) -> Floats:
        return self.unwhiten(self.whiten_gradient(gradient))

    def pivots(self) -> Floats:
        """The curvature that each coordinate has left, once those before it are eliminated."""
        inverse = np.concatenate([self.head.diagonal(), self.blocks.diagonal(0, 1, 2).ravel()])
        return inverse**-2.0

    def log_determinant(self) -> float:
        return float(np.log(self.pivots()).sum())

    def determinant_correction(self) -> tuple[float, float]:
        """What a finer estimate adds to ``log_determinant``, and its standard error."""
        return 0.0, 0.0

    def trace_columns(self, held: Integers, most: int) -> Iterator[Floats]:
        """Columns x, in batches, with Σ xᵀ B x = tr(B C⁻¹) for any B of this curvature C's shape.

        They leave out the ``held`` coordinates. As B joins no two blocks of the tail, one column
        serves them all.
        """
        size, sources = len(self.head), sorted({*range(len(self.head))} - {*held.tolist()})
        for first in range(0, max(len(sources), 1), most):
            own = self.head[sources[first : first + most]].T
            if not len(self.cross):
                yield own
                continue
            tail = -self.follow @ own
            more = self._tail_columns() if first + most >= len(sources) else tail[:, :0]
            columns = np.zeros((self.size, own.shape[1] + more.shape[1]))
            columns[:size, : own.shape[1]], columns[size:] = own, np.hstack([tail, more])
            yield columns

    def _tail_columns(self) -> Floats:
        if self.links is not None:
            return np.sqrt(self.linked_variances())[:, None]
        return self.blocks.swapaxes(1, 2).reshape(len(self.cross), -1)

    def linked_variances(self) -> Floats:
        """Those of a tridiagonal tail given the head, by Takahashi's recursion."""
        assert self.links is not None
        return _along(-(self.links**2), self.blocks.ravel() ** 2, "T")

    def linked_covariances(self) -> tuple[Floats, Floats]:
        """Its whole variances, and the covariances of successive entries."""
        assert self.links is not None
        own, shared = self.linked_variances(), self.follow @ self.head.T
        successive = np.vecdot(shared[1:], shared[:-1]) - self.links * own[1:]
        return own + np.vecdot(shared, shared), successive

    def sds(self, rows: Matrix) -> Floats:
        """The sd of each combination of coordinates in ``rows``, a dense or sparse matrix."""
        size, head, spread = len(self.head), rows, np.zeros(1)
        if len(self.cross):
            through, spread = self._tail_parts(rows[:, size:])
            head = rows[:, :size] - through
        # Squares would overflow for parameters in extreme units.
        sds: Floats = np.hypot(np.hypot.reduce(head @ self.head.T, axis=1, initial=0.0), spread)
        return sds

    def _tail_parts(self, rows: Matrix) -> tuple[Floats, Floats]:
        """How combinations of the tail fall as the head rises, and their sds given the head."""
        if self.links is not None:  # No row then has two entries in the tail.
            spread = abs(rows) @ np.sqrt(self.linked_variances())
            return rows @ self.follow, spread
        if isinstance(rows, np.ndarray):
            tail = _by_block(self.blocks, rows.T).T
        else:
            tail = rows.tocsr() @ sparse_blocks(self.blocks.swapaxes(1, 2))
        return tail @ self.cross, np.sqrt((tail * tail).sum(axis=1))
