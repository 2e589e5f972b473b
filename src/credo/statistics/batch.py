"""Weighted rows in memory, each of which knows where its user finds it."""

from collections.abc import Callable
from functools import reduce
from typing import NamedTuple, Protocol, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from credo.errors import DataError
from credo.numerics.arrays import Flags, Floats, Integers
from credo.numerics.primitives import Value
from credo.numerics.row_blocks import row_blocks
from credo.numerics.threads import parallel_map, ranges
from credo.statistics.moments import Statistic

Summary = TypeVar("Summary", bound=Statistic)
Keys: TypeAlias = NDArray[np.int64 | np.object_]
"""The distinct names of groups, in order: integers if they all are, and otherwise strings."""

_CELLS = 2**17


class Rule(Protocol):
    """A set of allowed values, such as a distribution's ``Domain``."""

    rule: str

    def contains(self, value: Floats) -> Flags: ...


class Batch(NamedTuple):
    """Values ``x``, and what is ``given`` with each: its trials, exposure or predictors.

    ``groups`` holds each row's group as an index into ``keys``. ``names`` are what the user calls
    ``x`` and ``given``, and ``place`` says where the user finds each of ``origins``. ``missing``
    counts the rows that were left out for an empty cell.
    """

    x: Floats
    weights: Floats | None = None
    given: Value = None
    groups: Integers | None = None
    keys: Keys | None = None
    names: tuple[str, str] = ("the value", "it")
    place: Callable[[int], str] = "at position {}".format
    origins: "range | Integers | None" = None
    missing: int = 0

    @property
    def count(self) -> int:  # type: ignore[override]
        """The number of groups."""
        return 0 if self.keys is None else len(self.keys)

    @property
    def counts(self) -> Floats:
        """The weights, which are 1 where none were given."""
        return np.ones(len(self.x)) if self.weights is None else self.weights

    def where(self, row: int | np.intp) -> str:
        """Where the user finds a row, as in "in row 212"."""
        return self.place(int(row if self.origins is None else self.origins[row]))

    def take(self, rows: slice | Flags | Integers) -> "Batch":
        """Some of the rows. They keep their places."""
        origins: Value = range(len(self.x)) if self.origins is None else self.origins
        if not isinstance(rows, slice):
            if rows.dtype == bool and rows.all():
                return self
            if isinstance(origins, range):
                origins = np.arange(origins.start, origins.stop, origins.step)
        cut: dict[str, Value] = {
            field: values[rows]
            for field in ("x", "given", "weights", "groups")
            if isinstance(values := getattr(self, field), np.ndarray)
        }
        return self._replace(**cut, origins=origins[rows])

    def blocks(self) -> list["Batch"]:
        """The rows, in blocks that fit the cache. There is always at least one."""
        return [self.take(rows) for rows in row_blocks(len(self.x), self.x[:1].size or 1)]

    def usable(self, blank: Flags | None = None) -> "Batch":
        """The rows that are not ``blank`` and have some weight, and the groups that have those."""
        kept = None if blank is None else ~blank
        if self.weights is not None:
            kept = self.weights > 0 if kept is None else kept & (self.weights > 0)
        if kept is None or kept.all():
            return self
        batch = self.take(kept)._replace(missing=0 if blank is None else int(blank.sum()))
        if batch.keys is None or batch.groups is None:
            return batch
        present, groups = compacted(batch.groups)
        return batch._replace(groups=groups, keys=batch.keys[present])

    def require(self, allowed: Value, rule: str, found: Callable[[tuple[int, ...]], str]) -> None:
        """Refuse the first cell that is not ``allowed``, which ``found`` describes."""
        if np.count_nonzero(allowed) < np.size(allowed):
            cell = tuple(map(int, np.argwhere(~np.atleast_1d(allowed))[0]))
            raise DataError(
                f"{rule}, but {found(cell)} {self.where(cell[0])}. Correct or remove that row."
            )

    def require_within(self, domain: Rule, what: str, given: bool = False) -> None:
        """Refuse a value of ``x``, or else of ``given``, that lies outside ``domain``."""
        values = np.atleast_1d(self.given if given else self.x)
        self.require(
            domain.contains(values),
            f"{what} must be {domain.rule}",
            lambda cell: f"{self.names[given]} is {values[cell]:.15g}",
        )

    def total(self, values: Value = 1.0) -> Value:
        """The weighted sum of a number or a vector for each row, or of 1, in each group."""
        weights, groups = self.weights, self.groups
        if not isinstance(values, np.ndarray):
            if groups is not None:
                return values * np.bincount(groups, weights, self.count)
            return values * float(len(self.x) if weights is None else weights.sum())
        if groups is None:
            if weights is None:
                return 1.0 * np.einsum("i...->...", values)
            return np.einsum("i,i...->...", weights, values)
        if values.ndim > 1:
            return np.stack([self.total(column) for column in values.T], axis=-1)
        return 1.0 * np.bincount(
            groups, values if weights is None else weights * values, self.count
        )


def compacted(codes: Integers) -> tuple[Integers, Integers]:
    """``numpy.unique`` with its inverse, in linear time, for small whole numbers from 0."""
    present = np.zeros(codes.max(initial=-1) + 1, dtype=bool)
    present[codes] = True
    return np.flatnonzero(present), codes if present.all() else (present.cumsum() - 1)[codes]


def in_blocks(summarise: Callable[[Batch], Summary], batch: Batch, width: int = 1) -> Summary:
    """Summarise rows in blocks that fit the cache, on threads, unless the groups are many."""
    size = _CELLS // width + 1
    if len(batch.x) <= size or 64 * batch.count > size:
        return summarise(batch)
    parts = parallel_map(
        lambda ends: summarise(batch.take(slice(*ends))), ranges(len(batch.x), size)
    )
    return reduce(lambda first, second: first.merge(second), parts)


def left_out(missing: int) -> str:
    """A note of the rows that had an empty cell, if there were any."""
    if missing == 1:
        return "1 row with a missing value was left out."
    return f"{missing:,} rows with missing values were left out." if missing else ""
