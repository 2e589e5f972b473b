"""Design matrices, held as dense columns and as the codes of indicator columns."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

import numpy as np

from credo.data.columns import Codes, Column, Labels
from credo.errors import quoted
from credo.formula.encode.model_frame import ModelFrame
from credo.numerics.arrays import Flags, Floats, Integers

Range: TypeAlias = tuple[Floats, Floats]
"""Each row's lower and upper bound, which may be infinite."""


class DenseColumn(NamedTuple):
    """The column at ``position`` is ``values - shift``. The values may be the user's own."""

    position: int
    values: Floats
    shift: float


class IndicatorColumns(NamedTuple):
    """``size`` columns from ``start`` on, of which each row fills at most one.

    A row holds its entry of ``values`` (None for 1) at ``start + code``, or nothing if the code
    is -1.
    """

    start: int
    size: int
    codes: Codes
    values: Floats | None


class AveragedLevels(NamedTuple):
    """What the indicator columns from ``start`` on hold in rows that have an unseen level.

    Such a row holds ``shares[code]`` times its entry of ``values``. Other rows have code -1.
    """

    start: int
    shares: Floats
    codes: Codes
    values: Floats | None

    def times(self, coefficients: Floats, rows: slice = slice(None)) -> Floats:
        """What some rows add to the linear predictor, as (rows, S), given θ as (columns, S)."""
        codes, places = np.unique(self.codes[rows], return_inverse=True)
        shares = self.shares[codes] * (codes >= 0)[:, None]
        added: Floats = (shares @ coefficients[self.start :][: shares.shape[1]])[places]
        return added if self.values is None else added * self.values[rows, None]


class NewGroups(NamedTuple):
    """Each row's position among the ``labels`` of unseen groups, or -1 in a known group.

    A serial term's are in order. ``gaps`` has the steps from each to the fitted effects before and
    after it, and to the last new one, which are infinite if a fitted one lies between.
    """

    codes: Codes
    labels: tuple[str, ...]
    gaps: Floats | None = None


class AdjacentEffects(NamedTuple):
    """The serial effects before and after each row, as (2, rows), and the steps to them."""

    which: Integers
    gaps: Floats


@dataclass(frozen=True, eq=False)
class DesignMatrix:
    """One linear predictor's centred columns, without the constant, in the usable rows.

    ``groups`` has, for each group term, each row's group (-1 if unseen) and each random effect's
    values (None for 1). Only new rows are ever ``averaged``. ``places`` has, for each smooth, what
    gives each row's cell, and which rows have its level. A serial term has ``neighbours``.
    """

    rows: int
    offset: Floats | None
    dense: list[DenseColumn]
    slots: list[IndicatorColumns]
    averaged: list[AveragedLevels]
    groups: list[tuple[Codes, list[Floats | None]]]
    new_groups: list[NewGroups | None]
    places: list[tuple[Callable[[], Integers], Floats | None]]
    neighbours: list[AdjacentEffects | None]


class RowReport(NamedTuple):
    """How many of some ``rows`` are ``unusable``, and why.

    The rest count cells in each column: those that are ``blank`` or hold an ``unseen`` level, and
    those that the model has not seen and takes as ``averaged``.
    """

    rows: int
    unusable: int
    blank: Counter[str]
    unseen: Counter[str]
    averaged: Counter[str]

    @classmethod
    def of(cls, rows: ModelFrame, averaged: Mapping[str, int]) -> "RowReport":
        """The report on the table that these ``rows`` are from."""
        selection = rows.selection
        blank, unseen = Counter(selection.missing_by_column), Counter(selection.unseen_by_column)
        return cls(rows.table.table.rows, selection.missing, blank, unseen, Counter(averaged))

    def merge(self, other: "RowReport") -> "RowReport":
        """The report on the rows of both."""
        return RowReport(
            self.rows + other.rows,
            self.unusable + other.unusable,
            self.blank + other.blank,
            self.unseen + other.unseen,
            self.averaged + other.averaged,
        )

    def notes(self) -> list[str]:
        """What to tell one who asked for predictions. It is empty if all went plainly."""
        notes = []
        if self.unusable:
            causes = {"is blank": self.blank, "has a new level": self.unseen}
            why = "; ".join(by_column(cells, fault) for fault, cells in causes.items() if cells)
            notes.append(f"{self.unusable:,} of {self.rows:,} rows got no prediction: {why}.")
        if self.averaged:
            cells = by_column(self.averaged, "has a level or a blank that the fit never saw")
            notes.append(f"The average of the fitted rows stands in where {cells}.")
        return notes


def by_column(cells: Mapping[str, int], fault: str, most: int = 8) -> str:
    """Say in how many rows each column has a fault, the worst first.

    >>> by_column({"a": 1, "b": 1200, "c": 30}, "is blank", most=2)
    '"b" is blank in 1,200 rows, "c" in 30, and 1 other column'
    """
    (first, count), *others = sorted(cells.items(), key=lambda item: (-item[1], item[0]))
    said = [f"{quoted([first])} {fault} in {count:,} row{'s' * (count != 1)}"]
    said += [f"{quoted([name])} in {count:,}" for name, count in others[: most - 1]]
    if len(cells) > most:
        said.append(f"and {len(cells) - most:,} other column{'s' * (len(cells) > most + 1)}")
    return ", ".join(said)


@dataclass(frozen=True, eq=False)
class Encoded(DesignMatrix):
    """The main design matrix, with those of the other parameters as ``parts``.

    ``kept`` flags the usable rows, or is None if they are all. Rows for fitting also have their
    ``outcome``, the ``original`` values of its column if it is an expression of one, and the
    columns that were named as ``weights`` (with the other numbers) and as ``labels``.

    With ``censoring``, the true outcome lies in that range, and ``outcome`` is only typical of it.
    With ``truncation``, a row outside that range could not have been seen.
    """

    parts: Mapping[str, DesignMatrix]
    kept: Flags | None
    report: RowReport
    outcome: Column | None = None
    original: Floats | None = None
    censoring: Range | None = None
    truncation: Range | None = None
    weights: dict[str, Floats] = field(default_factory=dict)
    labels: dict[str, Labels] = field(default_factory=dict)
