"""Weighted rows of several numbers to fit to, from an array or from chunks of a table."""

import math
import os
from collections.abc import Callable, Sequence
from functools import partial, reduce
from operator import add
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

import numpy as np

from credo.distributions.core.array_domains import Names
from credo.distributions.core.domains import COUNT, NON_NEGATIVE, Domain, as_numbers, first_fault
from credo.errors import DataError, LimitError, ParameterError, quoted
from credo.numerics.arrays import Floats, Integers
from credo.numerics.row_blocks import map_blocks, row_blocks
from credo.statistics.vector_moments import VectorMoments

if TYPE_CHECKING:
    from credo.data.chunks.base import Chunks
    from credo.data.table import Table

Item = TypeVar("Item")
Result = TypeVar("Result")

MOST_REPEATS = 50_000_000
_WEIGHTS = "(weights)"


class Block(NamedTuple):
    """Rows with positive weights. ``place`` says where the user finds each of ``origins``."""

    x: Floats
    weights: Floats | None
    origins: "range | Integers"
    place: Callable[[int], str]

    def take(self, kept: Any) -> "Block":
        if kept.all():
            return self
        weights = None if self.weights is None else self.weights[kept]
        return Block(self.x[kept], weights, np.asarray(self.origins)[kept], self.place)

    def where(self, row: Any) -> str:
        return self.place(int(self.origins[row]))

    @property
    def counts(self) -> Floats:
        """The weights, which are 1 where none were given."""
        return np.ones(len(self.x)) if self.weights is None else self.weights


class Blocks(Generic[Item]):
    """The blocks of each chunk. They are only ever reduced, so fits stream and use all threads."""

    def __init__(self, chunks: "Chunks[list[Item]] | list[Item]") -> None:
        self._chunks = chunks

    def map(self, work: Callable[[Item], Result]) -> "Blocks[Result]":
        chunks, each = self._chunks, partial(map_blocks, work)
        return Blocks(each(chunks) if isinstance(chunks, list) else chunks.map(each))

    def reduce(
        self, work: Callable[[Item], Result], merge: Callable[[Result, Result], Result]
    ) -> Result:
        def summarise(blocks: list[Item]) -> Result:
            # A few blocks at a time, as each result may be larger than its block.
            batches = (blocks[start : start + 64] for start in range(0, len(blocks), 64))
            return reduce(merge, (part for batch in batches for part in map_blocks(work, batch)))

        chunks = self._chunks
        return summarise(chunks) if isinstance(chunks, list) else chunks.reduce(summarise, merge)


class Vectors(NamedTuple):
    """The rows, with how many columns they have and what those are called."""

    blocks: Blocks[Block]
    size: int
    names: Names = None
    tabular: bool = False

    @classmethod
    def read(
        cls, source: Any, weights: Any = None, columns: Sequence[str] | None = None
    ) -> "Vectors":
        """From an array with a row on each step of its first axis, or from a table's columns."""
        if not is_table(source):
            if columns is not None:
                raise ParameterError("columns= picks from a table, but x is an array.")
            x = as_numbers("x", source, DataError)
            if not x.size or not x.ndim:
                raise DataError(f"x must hold rows of numbers, but its shape is {x.shape}.")
            x = x.reshape(len(x), -1)
            weights = None if weights is None else checked_weights(weights, len(x))
            return cls(Blocks(_cut(x, weights, "at position {}".format)), x.shape[1])
        from credo.data.chunks.base import as_chunks
        from credo.data.columns import Numbers

        chunks = as_chunks(source)
        if not (weights is None or isinstance(weights, str)):
            if not chunks.in_memory:
                raise ParameterError("With a large table, weights must name one of its columns.")
            table = chunks.to_table()
            counts, columns = (
                Numbers(checked_weights(weights, table.rows)),
                table.names if columns is None else columns,
            )
            return cls.read(table.replace(_WEIGHTS, counts), _WEIGHTS, columns)
        if columns is None:
            columns = [name for name in chunks.names if name != weights]
        names = (columns,) if isinstance(columns, str) else tuple(columns)
        if not names or len(set(names)) < len(names):
            raise ParameterError(f"columns must name each column once, not {list(names)}.")
        chunks = chunks.only(names if weights is None else (*names, weights))
        return cls.of_chunks(chunks, partial(stacked, names=names), names, weights)

    @classmethod
    def of_chunks(
        cls,
        chunks: "Chunks[Table]",
        cells: "Callable[[Table], Floats]",
        names: Sequence[str],
        weights: str | None = None,
    ) -> "Vectors":
        """From the matrix of ``cells`` that each chunk gives."""
        blocks = Blocks(chunks.map(partial(table_blocks, cells, weights)))
        return cls(blocks, len(names), tuple(names), True)

    def label(self, column: int) -> str:
        return f"column {column}" if self.names is None else quoted([self.names[column]])

    def changed(self, change: Callable[[Block], Floats], size: int) -> "Vectors":
        """The same rows, with ``size`` new cells in each."""
        return Vectors(self.blocks.map(lambda block: block._replace(x=change(block))), size)

    def moments(self) -> VectorMoments:
        return self.blocks.reduce(lambda b: VectorMoments.of(b.x, b.weights), VectorMoments.merge)

    def means(self) -> Floats:
        """The weighted mean of each column."""
        sums = self.blocks.reduce(
            lambda block: np.append(block.counts @ block.x, block.counts.sum()), add
        )
        return np.asarray(sums[:-1] / sums[-1])

    def require(self, domain: Domain, user: str, gaps: bool = False) -> None:
        """Refuse a cell outside ``domain``, unless it is one of the ``gaps`` that are allowed."""

        def check(block: Block) -> float:
            allowed = domain.contains(block.x)
            if not allowed.all() and not (allowed := allowed | (np.isnan(block.x) & gaps)).all():
                row, column = np.argwhere(~allowed)[0]
                raise DataError(
                    f"To fit {user}, each value must be {domain.rule}, but {self.label(column)} "
                    f"is {block.x[row, column]:.15g} {block.where(row)}. Correct or remove it."
                )
            return float(block.counts.sum())

        require_weight(self.blocks.reduce(check, add), user)

    def complete(self) -> tuple["Vectors", str]:
        """A table without its rows that have empty cells, and a note of how many those are."""
        if not self.tabular:
            return self, ""
        count = self.blocks.reduce(lambda b: int(np.isnan(b.x).any(axis=1).sum()), add)
        if not count:
            return self, ""
        blocks = self.blocks.map(lambda block: block.take(~np.isnan(block.x).any(axis=1)))
        return self._replace(blocks=blocks), f"Rows with missing values were left out: {count:,}."


def require_weight(weight: float, user: str) -> None:
    if not 0 < weight < math.inf:
        cause = "too much weight to add up" if weight else "no row with values and a weight above 0"
        raise DataError(f"{user} cannot be fitted, as there is {cause}.")


def is_table(source: object) -> bool:
    kinds = (str, os.PathLike, dict)
    return isinstance(source, kinds) or hasattr(type(source), "columns") or hasattr(source, "names")


def checked_weights(weights: object, rows: int) -> Floats:
    values = as_numbers("weights", weights, DataError)
    if values.shape != (rows,):
        raise DataError(f"There are {rows:,} rows, but the weights have shape {values.shape}.")
    if not (allowed := NON_NEGATIVE.contains(values)).all():
        fault = first_fault(values, allowed)
        raise DataError(f"Weights must be {NON_NEGATIVE.rule}, but one is {fault}.")
    return values


def whole_weights(weights: Floats, user: str) -> Floats:
    """Refuse fractions, for a ``user`` that works on a copy of each row for each time it counts."""
    if not (whole := COUNT.contains(weights)).all():
        raise DataError(
            f"Weights repeat the rows of {user}, so they must be whole numbers, but one is "
            f"{first_fault(weights, whole)}."
        )
    return weights


def repeated(weights: Floats, user: str) -> Integers:
    """The position of each row, as many times as it counts."""
    if (total := whole_weights(weights, user).sum()) > max(MOST_REPEATS, len(weights)):
        raise LimitError(
            f"Weights repeat the rows of {user}, here to {total:,.0f}, and the limit is "
            f"{MOST_REPEATS:,}. Check the weights, or scale them down."
        )
    return np.arange(len(weights)).repeat(weights.astype(np.intp))


def stacked(table: "Table", names: Sequence[str]) -> Floats:
    """The columns as a matrix, with a row for each of the table's."""
    return np.array([table.numbers(name).values for name in names]).T


def table_blocks(
    cells: "Callable[[Table], Floats]", weights: str | None, table: "Table"
) -> list[Block]:
    counts = None if weights is None else table.weights(weights)
    return _cut(cells(table), counts, lambda index: f"in {table.place(index)}")


def _cut(x: Floats, weights: Floats | None, place: Callable[[int], str]) -> list[Block]:
    origins, slices = range(len(x)), row_blocks(*x.shape)
    if weights is None:
        return [Block(x[rows], None, origins[rows], place) for rows in slices]
    return [Block(x[r], weights[r], origins[r], place).take(weights[r] > 0) for r in slices]
