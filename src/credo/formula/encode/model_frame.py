"""The model frame: the values of a formula's expressions in the usable rows of a table."""

from collections.abc import Collection, Mapping, Sequence
from typing import Protocol

import numpy as np

from credo.data.columns import Column, Numbers, as_decimals
from credo.data.table import Table
from credo.errors import DataError, LimitError, quoted
from credo.formula.encode.selection import Needs, first_unsound, select
from credo.formula.parse.arithmetic import LEARNED, evaluated, has_boundary, require_quoted_dates
from credo.formula.parse.syntax import Expression
from credo.formula.parse.terms import columns_of
from credo.numerics.arrays import Flags, Floats

MOST_VALUES = 2**30


class StatefulTransform(Protocol):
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


class ModelFrame:
    """Evaluates each expression once in the usable rows. Its other arguments are for ``select``."""

    def __init__(
        self,
        table: Table,
        needs: Needs,
        transforms: Mapping[str, StatefulTransform] | None = None,
        finite: Collection[str] = (),
        grouped: Table | None = None,
    ) -> None:
        self.table, self._transforms = needs.view(table), transforms or {}
        self.selection = selection = select(table, needs, finite, grouped)
        self._values: dict[str, Floats] = {}
        self.kept, self.count, self.weights = selection.kept, selection.rows, selection.weights
        self.numbers, self.labels = selection.numbers, selection.labels
        self.groups, self.filled = selection.groups, selection.filled

    def place(self, row: int) -> str:
        """Where the user finds one of the kept rows."""
        return self.table.table.place(
            row if self.kept is None else int(np.flatnonzero(self.kept)[row])
        )

    def refuse(
        self, wrong: Flags, fault: str, values: Floats, way_out: str = "Correct or remove that row."
    ) -> None:
        """Raise an error for the first row that is ``wrong``, with its value."""
        if wrong.any():
            row = int(wrong.argmax())
            raise DataError(f"{fault} {values[row]:g} in {self.place(row)}. {way_out}")

    def has_values(self, name: str) -> bool:
        """Whether any row has a value of its own in a column."""
        return bool(self.count) and not (name in self.filled and self.filled[name].all())

    def outcome(self, node: Expression) -> Column:
        """An outcome, as the numbers or labels that it holds."""
        if node.calls("C"):
            return self.labels[node.parts[0].word]
        if node.kind != "name":
            return Numbers(self.values(node))
        numeric = isinstance(self.table.column(node.word), Numbers)
        return self.numbers[node.word] if numeric else self.labels[node.word]

    def values(self, node: Expression) -> Floats:
        """An expression's value in each row. An impossible one is an error."""
        if node.kind == "name":
            return self.numbers[node.word].values
        if node.text not in self._values:
            with np.errstate(all="ignore"):
                self._values[node.text] = self._compute(node)
        return self._values[node.text]

    @np.errstate(all="ignore")
    def decimal_values(self, node: Expression) -> Floats:
        """The values to set against a boundary, in which single precision's 0.1 is 0.1."""
        values = self.values(node)
        if node.kind == "name":
            return as_decimals(values)
        if not node.parts or has_boundary(node) or node.calls("blank", *LEARNED):
            return values
        return evaluated(node, [*map(self.decimal_values, node.parts)])

    def _compute(self, node: Expression) -> Floats:
        if node.kind == "column":
            return np.asarray(self.values(node.parts[0])[int(node.word)])
        if node.calls("blank"):
            name = node.parts[0].word
            return self.filled[name].astype(float)
        require_quoted_dates(node, lambda name: self.numbers[name].dated)
        if node.kind == "number":
            values = np.full(self.count, float(node.word))
        elif node.calls(*LEARNED):
            values = self._transforms[node.text].apply(self.values(node.parts[0]))
        else:
            operand = self.decimal_values if has_boundary(node) else self.values
            values = evaluated(node, [*map(operand, node.parts)])
        if (row := first_unsound(values)) is not None:
            raise self.impossible(node.text, [node], row)
        return values

    def impossible(self, text: str, nodes: Sequence[Expression], row: int) -> DataError:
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
