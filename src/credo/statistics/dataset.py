"""Rows to fit to. They are only ever reduced, so a fit is the same in memory and on a cluster."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property, partial, reduce
from operator import add
from typing import TYPE_CHECKING, Generic, Self, TypeVar

import numpy as np

from credo.data.columns import Numbers
from credo.data.frames import require_aligned
from credo.errors import DataError, ParameterError, quoted
from credo.numerics.arrays import Floats, as_numbers
from credo.numerics.elementwise import sums
from credo.numerics.keywords import ordered, require_names
from credo.numerics.primitives import Value
from credo.numerics.row_blocks import map_blocks
from credo.statistics.batch import Batch, Rule, left_out
from credo.statistics.moments import Moments, Tally
from credo.statistics.reading import (
    Columns,
    checked_weights,
    chosen_column,
    is_table,
    one_column,
    other_columns,
    read_arrays,
)
from credo.statistics.vector_moments import VectorMoments

if TYPE_CHECKING:
    from credo.data.chunks.base import Chunks
    from credo.data.table import Table

Item = TypeVar("Item")
Result = TypeVar("Result")

_WEIGHTS = "(weights)"


def chunks_of(source: object, kept: bool = True) -> "Chunks[Table]":
    """``as_chunks``, whose import a distribution without data does not wait for."""
    from credo.data.read import as_chunks

    return as_chunks(source, kept)


class Blocks(Generic[Item]):
    """The rows of each chunk in blocks that fit the cache, which threads share."""

    def __init__(self, chunks: "Chunks[list[Item]]") -> None:
        self._chunks = chunks

    def map(self, work: Callable[[Item], Result]) -> "Blocks[Result]":
        return Blocks(self._chunks.map(partial(map_blocks, work)))

    def reduce(
        self, work: Callable[[Item], Result], merge: Callable[[Result, Result], Result]
    ) -> Result:
        def summarise(blocks: list[Item]) -> Result:
            # A few blocks at a time, as each result may be larger than its block.
            batches = (blocks[start : start + 64] for start in range(0, len(blocks), 64))
            return reduce(merge, (part for batch in batches for part in map_blocks(work, batch)))

        return self._chunks.reduce(summarise, merge)


class Dataset:
    """A batch for each chunk of a table, or the one batch of an array."""

    def __init__(self, chunks: "Chunks[Batch] | Batch") -> None:
        from credo.data.chunks.base import Chunks

        self.chunks = Chunks[Batch]([chunks], ()) if isinstance(chunks, Batch) else chunks

    def reduce(
        self, work: Callable[[Batch], Result], merge: Callable[[Result, Result], Result]
    ) -> Result:
        """Apply ``work`` to each chunk, and merge the results in order."""
        return self.chunks.reduce(work, merge)

    @cached_property
    def blocks(self) -> Blocks[Batch]:
        return Blocks(self.chunks.map(Batch.blocks))

    def label(self, column: int) -> str:
        """What the user calls a column."""
        raise NotImplementedError

    def require(self, domain: Rule, user: str, gaps: bool = False, verb: str = "fit") -> None:
        """Refuse no rows, or a cell outside ``domain`` that is not one of the ``gaps`` allowed."""

        def check(block: Batch) -> float:
            allowed = domain.contains(block.x)
            block.require(
                allowed | np.isnan(block.x) if gaps else allowed,
                f"To {verb} {user}, each value must be {domain.rule}",
                lambda cell: f"{self.label(cell[-1])} is {block.x[cell]:.15g}",
            )
            return float(block.total())

        require_weight(self.blocks.reduce(check, add), user, verb)


def require_weight(weight: float, user: str, verb: str = "fit") -> None:
    """Refuse a total weight of 0, or one that overflows."""
    if not 0 < weight < math.inf:
        cause = "too much weight to add up" if weight else "no row with values and a weight above 0"
        raise DataError(f"Cannot {verb} {user}, as there is {cause}.")


class Observations(Dataset):
    """Rows of one number. ``length`` is that of the array that they came from, if they did."""

    def __init__(self, chunks: "Chunks[Batch] | Batch", name: str = "x", length: int = -1) -> None:
        super().__init__(chunks)
        self.name, self._length = name, length

    @classmethod
    def read(cls, source: object, weights: object = None, column: str | None = None) -> Self:
        """From an array, or from a table's ``column``."""
        if column is None and not is_table(source):
            require_aligned({"x": source, "weights": weights})
            x = one_column("x", as_numbers("x", source, DataError))
            return cls(read_arrays(x, weights), length=len(x))
        require_names(weights=weights)
        chunks = chunks_of(source)
        name = chosen_column(chunks.names, column, weights)
        return cls(Columns(name, weights=weights).batches(chunks), name)  # type: ignore[arg-type]

    def label(self, column: int) -> str:
        return quoted([self.name])

    def transformed(self, change: Callable[[Floats], Floats]) -> "Observations":
        """The same rows with each value changed."""
        changed = self.chunks.map(lambda rows: rows._replace(x=change(rows.x)))
        return Observations(changed, self.name)

    @cached_property
    def _summary(self) -> tuple[Moments, int]:
        return self.reduce(
            lambda rows: (Moments.of(rows.x, rows.weights), rows.missing),
            lambda first, second: (first[0].merge(second[0]), first[1] + second[1]),
        )

    @property
    def moments(self) -> Moments:
        return self._summary[0]

    @property
    def note(self) -> str:
        """What was left out."""
        return left_out(self._summary[1])

    @cached_property
    def tally(self) -> Tally:
        """The distinct values with their weights."""
        return self.reduce(lambda rows: Tally.of(rows.x, rows.weights), Tally.merge)

    def sketch(self, size: int) -> Tally:
        """At most ``size`` weighted values that are spread as the data are."""
        return self.reduce(
            lambda rows: Tally.of(rows.x, rows.weights).thinned(size),
            lambda first, second: first.merge(second).thinned(size),
        )

    def median(self) -> float:
        """The exact weighted median. Only the values near it are held, if a sketch finds them."""
        low, high = self.sketch(4096).quantiles([0.49, 0.51])
        near = self.transformed(lambda x: x.clip(low, high)).tally
        middle = near.median
        return middle if low < middle < high else self.tally.median

    def beside(self, values: Floats, name: str) -> Batch:
        """An array's rows, with their entries of ``values`` as what is given."""
        if values.shape != (self._length,):
            raise ParameterError(f"{name} must be one number, or one for each value of an array x.")
        (rows,) = self.chunks.each(lambda rows: rows)
        return rows._replace(given=values if rows.origins is None else values[rows.origins])

    def within(self, interval: Rule) -> bool:
        """Whether every value lies in an ``interval``, which its extremes show."""
        return bool(interval.contains(np.array([self.moments.low, self.moments.high])).all())

    def averages(self, function: Callable[..., Value], *arguments: float, outputs: int) -> Floats:
        """The weighted mean of each result of the formula ``function(x, *arguments)``."""
        totals = self.reduce(
            lambda rows: sums(function, rows.weights, rows.x, *arguments, outputs=outputs), add
        )
        return np.asarray(totals / self.moments.weight)

    def average(self, function: Callable[..., Value], *arguments: float) -> float:
        """``averages``, for a formula with one result."""
        return float(self.averages(function, *arguments, outputs=1)[0])


class Vectors(Dataset):
    """Rows of ``size`` numbers, whose columns may have ``names``."""

    def __init__(
        self, chunks: "Chunks[Batch] | Batch", size: int, names: tuple[str, ...] | None = None
    ) -> None:
        super().__init__(chunks)
        self.size, self.names = size, names

    @classmethod
    def read(
        cls,
        source: object,
        weights: object = None,
        columns: Sequence[str] | None = None,
        gaps: bool = False,
    ) -> Self:
        """From an array with a row on each step of its first axis, or from a table's columns."""
        require_aligned({"x": source, "weights": weights})
        if not is_table(source):
            if columns is not None:
                raise ParameterError("columns= picks from a table, but x is an array.")
            x = as_numbers("x", source, DataError)
            if not x.size or not x.ndim:
                raise DataError(f"x must hold rows of numbers, but its shape is {x.shape}.")
            return cls(read_arrays(x.reshape(len(x), -1), weights), x[0].size)
        chunks = chunks_of(source)
        columns = other_columns(chunks.names, weights) if columns is None else columns
        names = (columns,) if isinstance(columns, str) else tuple(ordered("columns", columns))
        if not names or len(set(names)) < len(names):
            raise ParameterError(f"columns must name each column once, not {list(names)}.")
        if not (weights is None or isinstance(weights, str)):
            if not chunks.in_memory:
                raise ParameterError("With a large table, weights must name one of its columns.")
            table = chunks.to_table()
            table = table.replace(_WEIGHTS, Numbers(checked_weights(weights, table.rows)))
            chunks, weights = chunks_of(table), _WEIGHTS
        return cls(Columns(names, weights=weights, gaps=gaps).batches(chunks), len(names), names)

    @classmethod
    def of_chunks(
        cls,
        chunks: "Chunks[Table]",
        cells: "Callable[[Table], Floats]",
        names: Sequence[str],
        weights: str | None = None,
    ) -> Self:
        """From the matrix of ``cells`` that each chunk gives, with its gaps."""
        columns = Columns(tuple(names), weights=weights, cells=cells, gaps=True)
        return cls(chunks.map(columns.read), len(names), tuple(names))

    def label(self, column: int) -> str:
        return f"column {column}" if self.names is None else quoted([self.names[column]])

    @cached_property
    def note(self) -> str:
        """What was left out."""
        return left_out(self.reduce(lambda rows: rows.missing, add))

    def changed(self, change: Callable[[Batch], Floats], size: int) -> "Vectors":
        """The same rows, with ``size`` new cells in each."""
        return Vectors(self.chunks.map(lambda rows: rows._replace(x=change(rows))), size)

    def moments(self) -> VectorMoments:
        return self.reduce(lambda rows: VectorMoments.of(rows.x, rows.weights), VectorMoments.merge)

    def means(self, cells: Callable[[Batch], Floats] = lambda block: block.x) -> Floats:
        """The weighted mean of each column, or of each that ``cells`` makes from a block."""
        totals = self.blocks.reduce(
            lambda block: np.append(block.counts @ cells(block), block.total()), add
        )
        return np.asarray(totals[:-1] / totals[-1])
