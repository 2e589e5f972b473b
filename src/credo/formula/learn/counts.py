"""How many rows a design was learned from, and the checksums by which they are known again."""

from collections import Counter
from operator import add
from typing import NamedTuple

import numpy as np

from credo.data.columns import Column
from credo.formula.encode.censoring import censored_counts
from credo.formula.encode.model_frame import ModelFrame
from credo.formula.encode.selection import counted
from credo.formula.parse.terms import Formula, columns_of
from credo.numerics.arrays import Floats
from credo.statistics.same_rows import as_scores, checksums


class RowCounts(NamedTuple):
    """How many rows were used, lacked a value, or had no weight; and the weight of those used.

    ``pairing`` holds the checksums of the ``checked_columns``. If the outcome has censoring,
    ``censored`` counts the rows that are exact, and censored to the right, left and an interval.
    """

    used: int
    missing: int
    weightless: int
    weight: float
    missing_by_column: dict[str, int]
    pairing: Floats
    filled_by_column: dict[str, int]
    censored: tuple[int, ...]

    @classmethod
    def of(cls, formula: Formula, rows: ModelFrame) -> "RowCounts":
        """The counts of one chunk."""
        columns: dict[str, Column] = {**rows.groups, **rows.labels, **rows.numbers}
        scores = [as_scores(columns[name]) for name in checked_columns(formula)]
        return cls(
            used=rows.count,
            missing=rows.selection.missing,
            weightless=rows.table.table.rows - rows.count - rows.selection.missing,
            weight=float(rows.count if rows.weights is None else rows.weights.sum()),
            missing_by_column=rows.selection.missing_by_column,
            pairing=checksums(scores, rows.weights),
            filled_by_column=counted(rows.filled),
            censored=tuple(censored_counts(formula.response, rows).tolist()),
        )

    @np.errstate(all="ignore")
    def merge(self, other: "RowCounts") -> "RowCounts":
        """The counts of the rows of both."""
        return RowCounts(
            self.used + other.used,
            self.missing + other.missing,
            self.weightless + other.weightless,
            self.weight + other.weight,
            dict(Counter(self.missing_by_column) + Counter(other.missing_by_column)),
            self.pairing + other.pairing,
            dict(Counter(self.filled_by_column) + Counter(other.filled_by_column)),
            tuple(map(add, self.censored, other.censored)),
        )


def checked_columns(formula: Formula) -> list[str]:
    """The outcome's column and two more, which show a shuffle and cost a fit next to nothing."""
    lumps = {name for name, node in formula.derived.items() if node.calls("lump")}
    names = dict.fromkeys([*columns_of(formula.response.required), *formula.predictor_columns])
    return [name for name in names if name not in lumps][:3]  # Lumps change after the first pass.
