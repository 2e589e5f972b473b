"""The usable rows of a table: those that lack nothing and have some weight."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import reduce
from typing import NamedTuple, TypeVar
from weakref import WeakKeyDictionary

import numpy as np

from credo.data.columns import Labels, Numbers
from credo.data.table import Table
from credo.errors import DataError, quoted
from credo.formula.parse.syntax import Node
from credo.formula.parse.terms import columns_of
from credo.numerics.arrays import Flags, Floats
from credo.numerics.threads import parallel_map

Given = TypeVar("Given")
Result = TypeVar("Result")

_HEAVIEST = 1e150
_THREADS_FROM = 50_000


class Needs(NamedTuple):
    """The columns to read: as numbers, as labels, as whichever they hold, and as weights.

    A ``known`` level of a column is never taken for a missing value.
    """

    numbers: tuple[str, ...] = ()
    labels: tuple[str, ...] = ()
    either: tuple[str, ...] = ()
    weights: tuple[str, ...] = ()
    known: tuple[tuple[str, tuple[str, ...]], ...] = ()


def needs_of(parts: Sequence[Node], groupings: Iterable[str] = ()) -> Needs:
    """The columns that parts of terms and groupings read, before their kinds are known."""
    expressions = [part for part in parts if part.kind != "name" and not part.calls("C")]
    factors = columns_of(part for part in parts if part.calls("C"))
    return Needs(
        tuple(columns_of(expressions)),
        tuple(dict.fromkeys([*factors, *groupings])),
        tuple(part.word for part in parts if part.kind == "name"),
    )


def read(table: Table, needs: Needs) -> tuple[dict[str, Numbers], dict[str, Labels]]:
    """The whole columns that are needed."""
    numbers = {name: table.numbers(name) for name in (*needs.numbers, *needs.weights)}
    labels = {name: table.labels(name, dict(needs.known).get(name, ())) for name in needs.labels}
    for name in needs.either:
        if isinstance(column := table.column(name), Numbers):
            numbers[name] = column
        else:
            labels[name] = column
    return numbers, labels


class Selection(NamedTuple):
    """``kept`` flags the usable rows, or is None if they are all. The columns hold only them."""

    kept: Flags | None
    rows: int
    weights: Floats | None
    numbers: dict[str, Numbers]
    labels: dict[str, Labels]
    missing: int
    missing_by_column: dict[str, int]


# A fit asks for one selection in every pass. Each lasts as long as its table does.
_latest: WeakKeyDictionary[Table, tuple[object, Selection]] = WeakKeyDictionary()


def select(table: Table, needs: Needs, finite: Collection[str] = ()) -> Selection:
    """The usable rows. Columns already known to be ``finite`` are not scanned."""
    numbers, labels = read(table, needs)
    key = (set(numbers), set(labels), needs.weights, needs.known)
    if (latest := _latest.get(table)) is not None and latest[0] == key:
        return latest[1]
    weights = _weights(table, [(name, numbers[name].values) for name in needs.weights])
    doubtful = {name: column for name, column in numbers.items() if name not in finite}
    faults = _each(lambda column: first_unsound(column.values), doubtful, table.rows)
    unsound = {name: numbers[name] for name, row in faults.items() if row is not None}
    gaps = {name: column.missing for name, column in unsound.items()}
    gaps |= {name: column.missing for name, column in labels.items()}
    by_column = {name: n for name, gap in gaps.items() if (n := int(np.count_nonzero(gap)))}
    kept = ~reduce(np.logical_or, (gaps[name] for name in by_column)) if by_column else None
    missing = 0 if kept is None else table.rows - int(np.count_nonzero(kept))
    if weights is not None and not weights.all():
        kept = weights > 0 if kept is None else kept & (weights > 0)
    for name, column in unsound.items():
        if (wrong := np.isinf(column.values) & (True if kept is None else kept)).any():
            raise DataError(
                f"{quoted([name])} is infinite in {table.place(int(wrong.argmax()))}. "
                "Correct that value, or leave the cell empty to drop the row."
            )
    rows = table.rows
    if kept is not None:
        index = np.flatnonzero(kept)
        rows, weights = len(index), None if weights is None else weights[index]
        numbers = _each(lambda column: column.take(index), numbers, rows)
        labels = _each(lambda column: column.take(index), labels, rows)
    selection = Selection(kept, rows, weights, numbers, labels, missing, by_column)
    _latest[table] = key, selection
    return selection


def _each(
    work: Callable[[Given], Result], columns: Mapping[str, Given], rows: int
) -> dict[str, Result]:
    given = list(columns.values())
    results = parallel_map(work, given) if rows >= _THREADS_FROM else map(work, given)
    return dict(zip(columns, results, strict=True))


def _weights(table: Table, columns: Sequence[tuple[str, Floats]]) -> Floats | None:
    """The product of the columns, with NaN where one is missing."""
    for name, values in columns:
        if (wrong := (values < 0) | (values > _HEAVIEST)).any():
            row = int(wrong.argmax())
            raise DataError(
                f"{quoted([name])} counts rows or trials, so it must be finite and not "
                f"negative, but it is {values[row]:g} in {table.place(row)}. Correct that row."
            )
    return reduce(np.multiply, (values for _, values in columns)) if columns else None


def first_unsound(values: Floats) -> int | None:
    """The first row, along the last axis, that holds something other than a finite number."""
    finite = np.isfinite(values)
    return None if finite.all() else int(np.atleast_2d(finite).all(axis=0).argmin())
