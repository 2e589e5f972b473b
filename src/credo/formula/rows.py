"""The usable rows of a table, and the values of a formula's expressions in them."""

from collections.abc import Iterable, Mapping, Sequence
from functools import reduce
from typing import Any, NamedTuple, Protocol
from weakref import WeakSet

import numpy as np

from credo.data.columns import Column, Labels, Numbers
from credo.data.table import Table
from credo.errors import DataError, quoted
from credo.formula.arithmetic import FUNCTIONS, LEARNED, OPERATORS
from credo.formula.syntax import Node
from credo.formula.terms import columns_of
from credo.numerics.arrays import Flags, Floats

KNOWN_FINITE: WeakSet[Column] = WeakSet()
"""Columns that have been scanned and hold only finite numbers, so that none is scanned twice."""


class Transform(Protocol):
    """What ``scale``, ``poly`` or ``spline`` has learned."""

    def apply(self, x: Floats) -> Floats:
        """The transformed values; for a basis, its columns along the first axis."""


class Needs(NamedTuple):
    """The columns to read: as numbers, as labels, as whichever they hold, and as weights."""

    numbers: tuple[str, ...] = ()
    labels: tuple[str, ...] = ()
    either: tuple[str, ...] = ()
    weights: tuple[str, ...] = ()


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
    labels = {name: table.labels(name) for name in needs.labels}
    for name in needs.either:
        if isinstance(column := table.column(name), Numbers):
            numbers[name] = column
        else:
            labels[name] = column
    return numbers, labels


class Rows:
    """The rows of a table that lack nothing and have some weight.

    ``kept`` flags them, or is None if they are all. ``numbers`` and ``labels`` hold only them.
    """

    def __init__(self, table: Table, needs: Needs, transforms: Mapping[str, Transform]) -> None:
        self._table, self._transforms = table, transforms
        self._values: dict[str, Floats] = {}
        self.numbers, self.labels = read(table, needs)
        self.kept: Flags | None = None
        self.count = table.rows
        self.weights = self._weights(needs.weights)
        unsound = [name for name, column in self.numbers.items() if not _is_finite(column)]
        gaps = {name: self.numbers[name].missing for name in unsound}
        gaps |= {name: column.missing for name, column in self.labels.items()}
        self.missing_by_column = {
            name: count for name, gap in gaps.items() if (count := int(np.count_nonzero(gap)))
        }
        self.missing = 0
        if self.missing_by_column:
            self.kept = ~reduce(np.logical_or, (gaps[name] for name in self.missing_by_column))
            self.missing = table.rows - int(np.count_nonzero(self.kept))
        if self.weights is not None and not self.weights.all():
            self.kept = self.weights > 0 if self.kept is None else self.kept & (self.weights > 0)
        if self.kept is not None:
            self._keep(np.flatnonzero(self.kept))
        for name in unsound:
            if (row := first_unsound(self.numbers[name].values)) is not None:
                raise DataError(
                    f"{quoted([name])} is infinite in {self.place(row)}. "
                    "Correct that value, or leave the cell empty to drop the row."
                )

    def _weights(self, names: Sequence[str]) -> Floats | None:
        columns = [self.numbers[name].values for name in names]
        for name, values in zip(names, columns, strict=True):
            if (wrong := (values < 0) | (values == np.inf)).any():
                row = int(wrong.argmax())
                raise DataError(
                    f"{quoted([name])} counts rows or trials, so it must be finite and not "
                    f"negative, but it is {values[row]:g} in {self.place(row)}. Correct that row."
                )
        with np.errstate(over="ignore"):
            weights: Floats | None = reduce(np.multiply, columns) if columns else None
        if weights is not None and (weights > 1e150).any():
            row = self.place(int((weights > 1e150).argmax()))
            raise DataError(f"The weight from {quoted(names)} is too large in {row}. Correct it.")
        return weights

    def _keep(self, index: Any) -> None:
        self.count = len(index)
        self.numbers = {name: column.take(index) for name, column in self.numbers.items()}
        self.labels = {name: column.take(index) for name, column in self.labels.items()}
        self.weights = None if self.weights is None else self.weights[index]

    def place(self, row: int) -> str:
        """Where the user finds one of the kept rows."""
        return self._table.place(row if self.kept is None else int(np.flatnonzero(self.kept)[row]))

    def values(self, node: Node) -> Floats:
        """An expression's value in each row. An impossible one is an error."""
        if node.kind == "name":
            return self.numbers[node.word].values
        if node.text not in self._values:
            with np.errstate(all="ignore"):
                self._values[node.text] = self._compute(node)
        return self._values[node.text]

    def _compute(self, node: Node) -> Any:
        if node.kind == "column":
            return self.values(node.parts[0])[int(node.word)]
        if node.kind == "number":
            return self._checked(node, np.full(self.count, float(node.word)))
        values = self.values(node.parts[0])
        if node.kind == "chain":
            for operator, part in zip(node.operators, node.parts[1:], strict=True):
                values = OPERATORS[operator](values, self.values(part)).astype(float, copy=False)
        elif node.kind == "sign" and node.word == "-":
            values = -values
        elif node.calls(*LEARNED):
            values = self._transforms[node.text].apply(values)
        elif node.calls(*FUNCTIONS):
            values = FUNCTIONS[node.word](values)
        else:
            return values
        return self._checked(node, values)

    def _checked(self, node: Node, values: Floats) -> Floats:
        if (row := first_unsound(values)) is not None:
            raise self.impossible(node.text, [node], row)
        return values

    def impossible(self, text: str, nodes: Sequence[Node], row: int) -> DataError:
        """The error for an expression that has no finite value in a row."""
        inputs = [
            f"{quoted([name])} is {self.numbers[name].values[row]:g}"
            for name in columns_of(nodes)[:4]
        ]
        cause = f", where {' and '.join(inputs)}" if inputs else ""
        return DataError(
            f"{quoted([text])} has no finite value in {self.place(row)}{cause}. "
            "Correct or remove that row, or change the formula."
        )


def first_unsound(values: Floats) -> int | None:
    """The first row, along the last axis, that holds something other than a finite number."""
    finite = np.isfinite(values)
    return None if finite.all() else int(np.atleast_2d(finite).all(axis=0).argmin())


def _is_finite(column: Numbers) -> bool:
    if column not in KNOWN_FINITE and first_unsound(column.values) is None:
        KNOWN_FINITE.add(column)
    return column in KNOWN_FINITE
