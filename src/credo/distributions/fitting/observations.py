"""One column of weighted numbers to fit to, from an array or from chunks of a table."""

import math
import operator
import os
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np

from credo.distributions.core.domains import NON_NEGATIVE, Domain, Interval, as_numbers
from credo.errors import DataError, ParameterError, quoted
from credo.numerics.arrays import Floats
from credo.numerics.elementwise import sums
from credo.numerics.primitives import Value
from credo.statistics.moments import Moments, Tally

if TYPE_CHECKING:
    from credo.data.chunks.base import Chunks
    from credo.data.table import Table

Result = TypeVar("Result")


class Rows(NamedTuple):
    """One chunk. ``kept`` has the positions of these rows among those that ``place`` names."""

    x: Floats
    weights: Floats | None
    place: Callable[[int], str]
    kept: Any = slice(None)
    missing: int = 0
    dropped: int = 0

    def first_fault(self, domain: Domain) -> str:
        """The first value outside ``domain`` and where it is, or nothing."""
        allowed = domain.contains(self.x)
        if allowed.all():
            return ""
        index = int(np.argmin(allowed))
        origin = index if isinstance(self.kept, slice) else int(self.kept[index])
        return f"{self.x[index]:.15g} {self.place(origin)}"


def _at_position(index: int) -> str:
    return f"at position {index}"


def _weighted(x: Floats, weights: Floats | None, place: Callable[[int], str], blank: Any) -> Rows:
    """The rows that count: those that are not ``blank`` and have some weight."""
    if weights is None and blank is False:
        return Rows(x, None, place)
    keep = np.logical_not(blank)
    if weights is not None:
        if fault := Rows(np.where(keep, weights, 0), None, place).first_fault(NON_NEGATIVE):
            raise DataError(f"Weights must be {NON_NEGATIVE.rule}, but one is {fault}.")
        keep = keep & (weights > 0)
    if keep.all():
        return Rows(x, weights, place)
    kept = np.flatnonzero(keep)
    return Rows(
        x[kept],
        None if weights is None else weights[kept],
        place,
        kept,
        int(np.sum(blank)),
        len(x) - len(kept),
    )


def _from_table(table: "Table", column: str, weights_name: str | None) -> Rows:
    x = table.numbers(column).values
    weights = None if weights_name is None else table.numbers(weights_name).values
    blank = np.isnan(x) if weights is None else np.isnan(x) | np.isnan(weights)
    return _weighted(x, weights, lambda index: f"in {table.place(index)}", blank)


def _vector(name: str, values: object) -> Floats:
    array = as_numbers(name, values, DataError)
    if array.ndim == 1:
        return array
    if sum(length != 1 for length in array.shape) > 1:
        raise DataError(f"{name} must be one column of numbers, but it has shape {array.shape}.")
    return array.reshape(-1)


def _is_table(source: object) -> bool:
    named = hasattr(source, "columns") or hasattr(source, "names")
    return named or (
        type(source) is not np.ndarray and isinstance(source, str | os.PathLike | dict)
    )


class Observations:
    """Rows that are only ever reduced, so that a fit is the same in memory and on a cluster."""

    def __init__(self, chunks: "Chunks[Rows] | Rows", name: str = "x") -> None:
        self._chunks, self.name = chunks, name
        self._surveyed: tuple[Moments, int] | None = None

    @classmethod
    def read(cls, source: Any, weights: Any = None, column: str | None = None) -> "Observations":
        """From an array, where NaN is a fault, or a table, where empty cells are left out."""
        if column is None and not _is_table(source):
            x = _vector("x", source)
            weights = None if weights is None else _vector("weights", weights)
            if weights is not None and len(weights) != len(x):
                raise DataError(f"There are {len(x):,} values but {len(weights):,} weights.")
            return cls(_weighted(x, weights, _at_position, False))
        from credo.data.chunks.base import as_chunks

        chunks = as_chunks(source)
        others = [
            name for name in chunks.names if not (isinstance(weights, str) and name == weights)
        ]
        if column is None and len(others) != 1:
            raise ParameterError(f"Say which column to use. The table has {quoted(others, 12)}.")
        name = others[0] if column is None else column
        if not (weights is None or isinstance(weights, str)):
            raise ParameterError("With a table, weights must be the name of one of its columns.")
        chunks = chunks.only([name] if weights is None else [name, weights])
        return cls(chunks.map(lambda table: _from_table(table, name, weights)), name)

    def reduce(
        self, work: Callable[[Rows], Result], merge: Callable[[Result, Result], Result]
    ) -> Result:
        """Apply ``work`` to each chunk, and merge the results in order."""
        chunks = self._chunks
        return work(chunks) if isinstance(chunks, Rows) else chunks.reduce(work, merge)

    def transformed(self, change: Callable[[Floats], Floats]) -> "Observations":
        """The same rows with each value changed."""

        def changed(rows: Rows) -> Rows:
            return rows._replace(x=change(rows.x))

        chunks = self._chunks
        return Observations(
            changed(chunks) if isinstance(chunks, Rows) else chunks.map(changed), self.name
        )

    def survey(self, order: int = 2) -> tuple[Moments, int]:
        """The moments, to the ``order`` that is first asked for, and how many rows are missing."""
        self._surveyed = self._surveyed or self.reduce(
            lambda rows: (Moments.of(rows.x, rows.weights, order), rows.missing),
            lambda first, second: (first[0].merge(second[0]), first[1] + second[1]),
        )
        return self._surveyed

    @property
    def moments(self) -> Moments:
        return self.survey()[0]

    @property
    def note(self) -> str:
        """What was left out."""
        if not (missing := self.survey()[1]):
            return ""
        rows = (
            "1 row with a missing value was"
            if missing == 1
            else f"{missing:,} rows with missing values were"
        )
        return f"{rows} left out."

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

    def beside(self, values: Floats, name: str) -> tuple[Floats, Floats, Floats]:
        """For an array in memory: its rows, their entries of ``values``, and their weights."""
        rows = self._chunks
        if not isinstance(rows, Rows) or values.shape != (len(rows.x) + rows.dropped,):
            raise ParameterError(f"{name} must be one number, or one for each value of an array x.")
        return (
            rows.x,
            values[rows.kept],
            np.ones(len(rows.x)) if rows.weights is None else rows.weights,
        )

    def fault(self, domain: Domain) -> str:
        """The first value outside ``domain`` and where it is, or nothing."""
        low, high = self.moments[-2:]
        if isinstance(domain, Interval) and domain.contains(low) and domain.contains(high):
            return ""
        return self.reduce(
            lambda rows: rows.first_fault(domain), lambda first, second: first or second
        )

    def require(self, domain: Domain, task: str) -> None:
        """Refuse an empty column, or one with a value outside ``domain``."""
        if not 0 < self.moments.weight < math.inf:
            cause = "is no row with a value and a weight above 0"
            if self.moments.weight:
                cause = "is too much weight to add up"
            raise DataError(f"Cannot {task}, as there {cause}.")
        if fault := self.fault(domain):
            raise DataError(
                f"To {task}, each value must be {domain.rule}, but {quoted([self.name])} is "
                f"{fault}. Correct or remove it."
            )

    def averages(self, function: Callable[..., Value], *arguments: float, outputs: int) -> Floats:
        """The weighted mean of each result of the formula ``function(x, *arguments)``."""
        totals = self.reduce(
            lambda rows: sums(function, rows.weights, rows.x, *arguments, outputs=outputs),
            operator.add,
        )
        return np.asarray(totals / self.moments.weight)

    def average(self, function: Callable[..., Value], *arguments: float) -> float:
        """``averages``, for a formula with one result."""
        return float(self.averages(function, *arguments, outputs=1)[0])
