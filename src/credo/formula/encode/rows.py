"""The values of a formula's expressions in the usable rows of a table."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from credo.data.table import Table
from credo.errors import DataError, LimitError, quoted
from credo.formula.encode.selection import Selection, first_unsound
from credo.formula.parse.arithmetic import FUNCTIONS, LEARNED, OPERATORS
from credo.formula.parse.syntax import Node
from credo.formula.parse.terms import columns_of
from credo.numerics.arrays import Floats

MOST_VALUES = 2**30


class Transform(Protocol):
    """What ``scale``, ``poly`` or ``spline`` has learned."""

    def apply(self, x: Floats) -> Floats:
        """The transformed values; for a basis, its columns along the first axis."""


def require_room(columns: int, rows: int) -> None:
    """Refuse to compute more values than memory is likely to hold."""
    if columns * rows > MOST_VALUES:
        raise LimitError(
            f"The formula computes {columns:,} columns of {rows:,} rows, and the limit is "
            f"{MOST_VALUES * 8 >> 30} GB. Use fewer interactions and splines, or give the data as "
            "a Parquet file, which is read a part at a time."
        )


class Rows:
    """Evaluates each expression once in the selected rows."""

    def __init__(
        self, table: Table, selection: Selection, transforms: Mapping[str, Transform]
    ) -> None:
        self._table, self._transforms = table, transforms
        self._values: dict[str, Floats] = {}
        self.kept, self.count, self.weights = selection.kept, selection.rows, selection.weights
        self.numbers, self.labels = selection.numbers, selection.labels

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
