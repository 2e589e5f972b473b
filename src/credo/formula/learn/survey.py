"""The first pass over the data: usable rows, the kinds and levels of columns, and moments."""

from collections import Counter
from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from credo.data.columns import Labels
from credo.data.table import Table
from credo.errors import DataError, quoted
from credo.formula.encode.rows import Rows, require_room
from credo.formula.encode.selection import Needs, Selection, read, select
from credo.formula.learn import moments
from credo.formula.learn.moments import Moments
from credo.formula.learn.pairing import pairing_of
from credo.formula.parse.syntax import Node
from credo.numerics.arrays import Floats


class Tally(NamedTuple):
    """The weight of each level. ``order`` is "declared", or else the column's kind."""

    levels: tuple[str, ...]
    weights: Floats
    order: str

    def merge(self, other: "Tally") -> "Tally":
        """The tally of the rows of both."""
        if self.levels == other.levels:
            return self._replace(weights=self.weights + other.weights)
        totals = dict(zip(self.levels, self.weights.tolist(), strict=True))
        for level, weight in zip(other.levels, other.weights.tolist(), strict=True):
            totals[level] = totals.get(level, 0.0) + weight
        # Chunks that declare different levels have declared no order for the whole.
        order = self.order if self.order == other.order != "declared" else "text"
        levels = tuple(sorted(totals, key=float if order == "numbers" else str))
        return Tally(levels, np.array([totals[level] for level in levels]), order)

    def take(self, positions: Sequence[int]) -> "Tally":
        """Some of the levels, in the order given."""
        levels = tuple(self.levels[position] for position in positions)
        return Tally(levels, self.weights[list(positions)], self.order)


class Counts(NamedTuple):
    """How many rows were used, lacked a value, or had no weight; and the weight of those used.

    ``pairing`` holds the sums by which those rows are known again.
    """

    used: int
    missing: int
    weightless: int
    weight: float
    missing_by_column: dict[str, int]
    pairing: Floats

    @classmethod
    def of(cls, table: Table, rows: Selection, paired: Sequence[str]) -> "Counts":
        """The counts of one chunk, of which ``rows`` are used."""
        weight = float(rows.rows if rows.weights is None else rows.weights.sum())
        weightless = table.rows - rows.rows - rows.missing
        pairing = pairing_of(rows, paired) if rows.rows else np.zeros((len(paired), 3))
        return cls(rows.rows, rows.missing, weightless, weight, rows.missing_by_column, pairing)

    @np.errstate(all="ignore")
    def merge(self, other: "Counts") -> "Counts":
        """The counts of the rows of both."""
        return Counts(
            self.used + other.used,
            self.missing + other.missing,
            self.weightless + other.weightless,
            self.weight + other.weight,
            dict(Counter(self.missing_by_column) + Counter(other.missing_by_column)),
            self.pairing + other.pairing,
        )


class Survey(NamedTuple):
    """``kinds`` says whether each column holds text, dates or numbers.

    ``moments`` has an entry for each expression in ``measured``.
    """

    counts: Counts
    kinds: dict[str, str]
    tallies: dict[str, Tally]
    measured: list[str]
    moments: Moments

    def merge(self, other: "Survey") -> "Survey":
        """The survey of the rows of both. A chunk with no usable row has no say in kinds."""
        counts = self.counts.merge(other.counts)
        if not (self.counts.used and other.counts.used):
            return (self if self.counts.used else other)._replace(counts=counts)
        for name, kind in self.kinds.items():
            if other.kinds[name] != kind:
                raise DataError(
                    f"{quoted([name])} holds {kind} in one part of the data and "
                    f"{other.kinds[name]} in another. Give it one type in every part."
                )
        tallies = {name: tally.merge(other.tallies[name]) for name, tally in self.tallies.items()}
        both = moments.merge(self.moments, other.moments)
        return Survey(counts, self.kinds, tallies, self.measured, both)


def survey(
    table: Table, needs: Needs, expressions: Sequence[Node], paired: Sequence[str]
) -> Survey:
    """Survey one chunk, measuring those of the ``expressions`` that are numeric."""
    numbers, _ = read(table, needs)
    expressions = [node for node in expressions if node.kind != "name" or node.word in numbers]
    plain = [node for node in expressions if node.kind == "name"]
    measured, finite = None, set()
    if table.rows and not needs.weights:
        # Most tables lack nothing, and then this one reading both shows so and measures them.
        measured = moments.of_columns([numbers[node.word].values for node in plain], None)
        finite = {node.word for node in compress(plain, np.isfinite(measured.mean))}
    selection = select(table, needs, finite)
    rows = Rows(table, selection, {})
    counts = Counts.of(table, selection, paired)
    if not rows.count:
        return Survey(counts, {}, {}, [], moments.side_by_side([]))
    computed = [node for node in expressions if node.kind != "name"]
    require_room(len(computed), rows.count)
    if measured is None or rows.kept is not None:
        measured = measure(rows, plain + computed)
    elif computed:
        measured = moments.side_by_side([measured, measure(rows, computed)])
    kinds = {name: _kind(table, name) for name in (*rows.numbers, *needs.either)}
    tallies = {name: _tally(table, name, labels, rows) for name, labels in rows.labels.items()}
    return Survey(counts, kinds, tallies, [node.text for node in plain + computed], measured)


def measure(rows: Rows, expressions: Sequence[Node]) -> Moments:
    """The moments of each expression."""
    return moments.of_columns([rows.values(node) for node in expressions], rows.weights)


def _kind(table: Table, name: str) -> str:
    column = table.column(name)
    return "text" if isinstance(column, Labels) else "dates" if column.dated else "numbers"


def _tally(table: Table, name: str, labels: Labels, rows: Rows) -> Tally:
    weights = np.bincount(labels.codes, rows.weights, len(labels.levels)).astype(float)
    try:
        kind = "declared" if labels.declared else _kind(table, name)
    except DataError:  # Numbers mixed with text are refused as a column, but make sound labels.
        kind = "text"
    return Tally(labels.levels, weights, kind)
