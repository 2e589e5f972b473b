"""Compiled work on sparse matrices. The lanes are columns of what they multiply."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from credo.numerics.arrays import Floats, Integers
from credo.numerics.compiling import loop
from credo.numerics.simd.vectors import WIDTH, aligned_empty, load, padded, spread, store
from credo.numerics.threads import parallel_map, ranges

_PIECE = 2**19  # Products that are worth a thread.


def product(rows: Any, columns: Floats, shift: Floats) -> Floats:
    """``shift`` plus compressed sparse ``rows`` times whole lanes of columns."""
    out, columns = aligned_empty((rows.shape[0], columns.shape[1])), np.ascontiguousarray(columns)
    starts, places = (each.astype(np.int32, copy=False) for each in (rows.indptr, rows.indices))
    pieces = min(2 * (rows.nnz + len(out)) * out.shape[1] // _PIECE, 8) or 1
    parallel_map(
        lambda piece: _product(starts, places, rows.data, columns, shift, out, *piece),
        ranges(len(out), -(-len(out) // pieces)),
    )
    return out


@loop
def _product(
    starts: Integers,
    places: Integers,
    values: Floats,
    x: Floats,
    shift: Floats,
    out: Floats,
    first: int,
    last: int,
) -> None:
    count = x.shape[1]
    for i in range(first, last):
        for lane in range(0, count, WIDTH):
            total = spread(shift[i])
            for at in range(starts[i], starts[i + 1]):
                total += load(x, places[at] * count + lane) * values[at]
            store(out, i * count + lane, total)


class SparseUpper(NamedTuple):
    """A ``diagonal``, and the entries to its right as compressed sparse rows."""

    diagonal: Floats
    starts: Integers
    columns: Integers
    values: Floats

    @classmethod
    def of(cls, diagonal: Floats, upper: Any) -> "SparseUpper":
        upper.sort_indices()
        places = (each.astype(np.int32, copy=False) for each in (upper.indptr, upper.indices))
        return cls(np.ascontiguousarray(diagonal), next(places), next(places), upper.data)

    def matrix(self) -> Any:
        """The triangle as a SciPy array."""
        from scipy.sparse import csr_array, diags_array

        above = csr_array((self.values, self.columns, self.starts), (len(self.diagonal),) * 2)
        return above + diags_array(self.diagonal)

    def incomplete_cholesky(self) -> "SparseUpper":
        """U of the same pattern, with U Uᵀ equal to the symmetric matrix on that pattern."""
        root = self._replace(diagonal=self.diagonal.copy(), values=self.values.copy())
        _factorise(*root, np.zeros(len(self.diagonal)))
        return root

    def symmetric_product(self, columns: Floats) -> Floats:
        return _on_lanes(lambda x: _multiply(*self, x, out := np.zeros(x.shape)) or out, columns)

    def solve(self, columns: Floats, transposed: bool = False) -> Floats:
        """U⁻¹ or U⁻ᵀ times the columns."""
        return _on_lanes(lambda x: _solve(*self, out := x.copy(), transposed) or out, columns)

    def whitened_product(self, matrix: "SparseUpper", columns: Floats) -> Floats:
        """U⁻¹ ``matrix`` U⁻ᵀ times the columns, which stand for the first rows, with 0 below."""
        (both := aligned_empty((2, len(self.diagonal), WIDTH))).fill(0.0)
        x, out = both
        own = slice(len(columns)), slice(columns.shape[1])
        x[own] = columns
        _solve(*self, x, True)
        _multiply(*matrix, x, out)
        _solve(*self, out, False)
        return np.asarray(out[own])


def _on_lanes(work: Callable[[Floats], Floats], columns: Floats) -> Floats:
    count = columns.size // len(columns)
    if count % WIDTH == 0:
        return work(np.ascontiguousarray(columns))
    filled = np.zeros((len(columns), padded(count)))
    filled[:, :count] = columns.reshape(-1, count)
    return work(filled)[:, :count].copy().reshape(columns.shape)


@loop
def _factorise(
    diagonal: Floats, starts: Integers, columns: Integers, values: Floats, row: Floats
) -> None:
    for i in range(len(diagonal) - 1, -1, -1):
        pivot = diagonal[i]
        for at in range(starts[i + 1] - 1, starts[i] - 1, -1):
            j, entry = columns[at], values[at]
            for other in range(starts[j], starts[j + 1]):
                entry -= values[other] * row[columns[other]]
            row[j] = values[at] = entry / diagonal[j]
            pivot -= row[j] * row[j]
        for at in range(starts[i], starts[i + 1]):
            row[columns[at]] = 0.0
        # The fill that was dropped can leave no pivot, though the matrix is positive definite.
        diagonal[i] = math.sqrt(pivot if pivot > 0 else diagonal[i])


@loop
def _multiply(
    diagonal: Floats, starts: Integers, columns: Integers, values: Floats, x: Floats, out: Floats
) -> None:
    count = x.shape[1]
    for lane in range(0, count, WIDTH):
        for i in range(len(diagonal)):
            own = load(x, i * count + lane)
            total = load(out, i * count + lane) + own * diagonal[i]
            for at in range(starts[i], starts[i + 1]):
                there = columns[at] * count + lane
                total += load(x, there) * values[at]
                store(out, there, load(out, there) + own * values[at])
            store(out, i * count + lane, total)


@loop
def _solve(
    diagonal: Floats,
    starts: Integers,
    columns: Integers,
    values: Floats,
    x: Floats,
    transposed: bool,
) -> None:
    size, count = x.shape
    for lane in range(0, count, WIDTH):
        for step in range(size):
            i = step if transposed else size - 1 - step
            own = load(x, i * count + lane)
            for at in range(starts[i], starts[i if transposed else i + 1]):
                own -= load(x, columns[at] * count + lane) * values[at]
            own = own * (1 / diagonal[i])
            store(x, i * count + lane, own)
            for at in range(starts[i], starts[i + 1 if transposed else i]):
                there = columns[at] * count + lane
                store(x, there, load(x, there) - own * values[at])
