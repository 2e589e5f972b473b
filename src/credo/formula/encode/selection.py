"""The usable rows of a table: those that lack nothing and have some weight."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from typing import NamedTuple, TypeVar
from weakref import WeakKeyDictionary

import numpy as np

from credo.data.columns import Labels, Numbers, match_levels
from credo.data.table import Table
from credo.errors import DataError, quoted
from credo.formula.encode.derived import DerivedTable
from credo.formula.parse.derived import sources
from credo.formula.parse.syntax import Expression
from credo.formula.parse.terms import Formula, columns_of
from credo.numerics.arrays import Flags, Floats
from credo.numerics.threads import parallel_map
from credo.statistics.levels import BLANK
from credo.statistics.reading import column_weights

Given = TypeVar("Given")
Result = TypeVar("Result")

_THREADS_FROM = 50_000


class Needs(NamedTuple):
    """The columns to read: as numbers, labels, whichever they hold, groups and weights.

    A ``known`` level of a column is never taken for a missing value, and a row that has another
    level of a ``closed`` column is not usable. A blank in one of the ``fills`` becomes the number
    given there, or the level ``BLANK``. The last two fields are those of a ``DerivedTable``.
    """

    numbers: tuple[str, ...] = ()
    labels: tuple[str, ...] = ()
    either: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()
    weights: tuple[str, ...] = ()
    weight_scale: float = 1.0
    known: tuple[tuple[str, tuple[str, ...]], ...] = ()
    closed: tuple[str, ...] = ()
    fills: tuple[tuple[str, float], ...] = ()
    derived: tuple[tuple[str, Expression], ...] = ()
    lumps: tuple[tuple[str, tuple[str, ...]], ...] = ()

    @classmethod
    def of(cls, formula: Formula, parts: Sequence[Expression], groups: Iterable[str]) -> "Needs":
        """The columns that parts of terms and groupings read, before their kinds are known."""
        expressions = [part for part in parts if part.kind != "name" and not part.calls("C")]
        return cls(
            tuple(columns_of(expressions)),
            tuple(columns_of(part for part in parts if part.calls("C"))),
            tuple(part.word for part in parts if part.kind == "name"),
            tuple(groups),
            derived=tuple(formula.derived.items()),
        )

    @property
    def columns(self) -> tuple[str, ...]:
        """The table's own columns among them, and those that derived ones come from."""
        every = self.numbers + self.labels + self.groups + self.either + self.weights
        return tuple(sources(every, dict(self.derived)))

    def view(self, table: Table) -> DerivedTable:
        return DerivedTable(table, self.derived, self.lumps)

    def settled(self, numbers: Collection[str], labels: Collection[str]) -> "Needs":
        """The same, given which of the ``either`` columns are ``numbers`` and ``labels``."""
        return self._replace(
            numbers=self.numbers + tuple(name for name in self.either if name in numbers),
            labels=self.labels + tuple(name for name in self.either if name in labels),
            either=tuple(n for n in self.either if n not in numbers and n not in labels),
        )


def read(table: Table, needs: Needs) -> tuple[dict[str, Numbers], dict[str, Labels]]:
    """The whole columns that are needed, apart from groups."""
    view = needs.view(table)
    numbers = {name: view.numbers(name) for name in (*needs.numbers, *needs.weights)}
    labels = _labels(table, needs.labels, needs)
    for name in needs.either:
        if isinstance(column := view.column(name), Numbers):
            numbers[name] = column
        else:
            labels[name] = column
    return numbers, labels


def _labels(table: Table, names: Sequence[str], needs: Needs) -> dict[str, Labels]:
    known, view = dict(needs.known), needs.view(table)
    return {name: view.labels(name, known.get(name, ())) for name in names}


class Selection(NamedTuple):
    """``kept`` flags the usable rows, or is None if they are all. The columns hold only them.

    ``filled`` flags the blanks that were filled in. ``missing`` counts the rows that lack a value
    or have an unseen level, and the last two fields count those cells in each column.
    """

    kept: Flags | None
    rows: int
    weights: Floats | None
    numbers: dict[str, Numbers]
    labels: dict[str, Labels]
    groups: dict[str, Labels]
    filled: dict[str, Flags]
    missing: int
    missing_by_column: dict[str, int]
    unseen_by_column: dict[str, int]

    def take(self, kept: Flags) -> "Selection":
        """The ``kept`` rows of a selection that has them all."""
        index = np.flatnonzero(kept)
        return self._replace(
            kept=kept,
            rows=len(index),
            weights=None if self.weights is None else self.weights[index],
            numbers=_each(lambda column: column.take(index), self.numbers, len(index)),
            labels=_each(lambda column: column.take(index), self.labels, len(index)),
            groups=_each(lambda column: column.take(index), self.groups, len(index)),
            filled={name: flags[index] for name, flags in self.filled.items()},
        )


# A fit asks for one selection in every pass. Each lasts as long as its table does.
_latest: WeakKeyDictionary[Table, tuple[object, Selection]] = WeakKeyDictionary()


def select(
    table: Table, needs: Needs, finite: Collection[str] = (), grouped: Table | None = None
) -> Selection:
    """The usable rows. Columns already known to be ``finite`` are not scanned.

    The rows' groups are read from ``grouped``, if that is another version of the table.
    """
    numbers, labels = read(table, needs)
    key = (set(numbers), set(labels), needs._replace(numbers=(), labels=(), either=()))
    if (latest := _latest.get(table)) is not None and latest[0] == key:
        return latest[1]
    groups = _labels(grouped or table, needs.groups, needs)
    factors = [
        column_weights(table, name, numbers[name].values, "Weights and trials")
        for name in needs.weights
    ]
    weights = reduce(np.multiply, factors) if factors else None
    if weights is not None and needs.weight_scale != 1:
        weights = weights * needs.weight_scale
    unseen = {name: _unseen(labels[name], dict(needs.known)[name]) for name in needs.closed}
    filled = _fill(needs.fills, numbers, labels, groups)

    doubtful = {name: column for name, column in numbers.items() if name not in finite}
    faults = _each(lambda column: first_unsound(column.values), doubtful, table.rows)
    unsound = {name: numbers[name] for name, row in faults.items() if row is not None}
    gaps: dict[str, Flags] = {}
    for held in (unsound, labels, groups):
        for name, column in held.items():
            gaps[name] = gaps[name] | column.missing if name in gaps else column.missing
    lacking, new = counted(gaps), counted(unseen)
    lost = [*(gaps[name] for name in lacking), *(unseen[name] for name in new)]
    kept = ~reduce(np.logical_or, lost) if lost else None
    missing = 0 if kept is None else table.rows - int(np.count_nonzero(kept))
    if weights is not None and not weights.all():
        kept = weights > 0 if kept is None else kept & (weights > 0)
    _refuse_infinities(table, unsound, kept)

    every = Selection(
        None, table.rows, weights, numbers, labels, groups, filled, missing, lacking, new
    )
    selection = every if kept is None else every.take(kept)
    _latest[table] = key, selection
    return selection


def counted(flags: Mapping[str, Flags]) -> dict[str, int]:
    """How many rows each column flags, if any."""
    return {name: count for name, own in flags.items() if (count := int(np.count_nonzero(own)))}


def _unseen(labels: Labels, known: Sequence[str]) -> Flags:
    return (match_levels(labels, known)[0] < 0) & ~labels.missing


def _fill(
    fills: Iterable[tuple[str, float]], numbers: dict[str, Numbers], *factors: dict[str, Labels]
) -> dict[str, Flags]:
    """Replace columns by ones without blanks, and flag where those were."""
    filled = {}
    for name, value in fills:
        for held in factors:
            if (labels := held.get(name)) is not None:
                filled[name] = labels.missing
                levels = tuple(dict.fromkeys([*labels.levels, BLANK]))
                codes = np.where(filled[name], np.int32(levels.index(BLANK)), labels.codes)
                held[name] = replace(labels, codes=codes, levels=levels)
        if (column := numbers.get(name)) is not None:
            filled[name] = column.missing
            numbers[name] = replace(column, values=np.where(filled[name], value, column.values))
    return filled


def _refuse_infinities(table: Table, columns: Mapping[str, Numbers], kept: Flags | None) -> None:
    for name, column in columns.items():
        if (wrong := np.isinf(column.values) & (True if kept is None else kept)).any():
            raise DataError(
                f"{quoted([name])} is infinite in {table.place(int(wrong.argmax()))}. "
                "Correct that value, or leave the cell empty to drop the row."
            )


def _each(
    work: Callable[[Given], Result], columns: Mapping[str, Given], rows: int
) -> dict[str, Result]:
    given = list(columns.values())
    results = parallel_map(work, given) if rows >= _THREADS_FROM else map(work, given)
    return dict(zip(columns, results, strict=True))


def first_unsound(values: Floats) -> int | None:
    """The first row, along the last axis, that holds something other than a finite number."""
    finite = np.isfinite(values)
    return None if finite.all() else int(np.atleast_2d(finite).all(axis=0).argmin())
