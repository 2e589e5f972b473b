"""How many rows a design was learned from, and the checksums by which they are known again."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from credo.data.columns import Column
from credo.data.table import Table
from credo.formula.encode.selection import Selection, counted
from credo.formula.parse.terms import Formula, columns_of
from credo.numerics.arrays import Floats
from credo.statistics.same_rows import as_scores, checksums


class RowCounts(NamedTuple):
    """How many rows were used, lacked a value, or had no weight; and the weight of those used.

    ``pairing`` holds the checksums of the ``checked_columns``.
    """

    used: int
    missing: int
    weightless: int
    weight: float
    missing_by_column: dict[str, int]
    pairing: Floats
    filled_by_column: dict[str, int]

    @classmethod
    def of(cls, formula: Formula, table: Table, rows: Selection) -> "RowCounts":
        """The counts of one chunk, of which ``rows`` are used."""
        columns: dict[str, Column] = {**rows.groups, **rows.labels, **rows.numbers}
        scores = [as_scores(columns[name]) for name in checked_columns(formula)]
        return cls(
            used=rows.rows,
            missing=rows.missing,
            weightless=table.rows - rows.rows - rows.missing,
            weight=float(rows.rows if rows.weights is None else rows.weights.sum()),
            missing_by_column=rows.missing_by_column,
            pairing=checksums(scores, rows.weights),
            filled_by_column=counted(rows.filled),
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
        )


def checked_columns(formula: Formula) -> list[str]:
    """The outcome's column and two more, which show a shuffle and cost a fit next to nothing."""
    return list(dict.fromkeys([*columns_of([formula.outcome]), *formula.predictor_columns]))[:3]
