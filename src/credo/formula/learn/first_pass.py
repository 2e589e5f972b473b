"""The first pass over the data: usable rows, the kinds and levels of columns, and moments."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import compress
from typing import NamedTuple

import numpy as np

from credo.data.columns import Labels
from credo.data.options import Convention
from credo.data.table import Table
from credo.errors import DataError, quoted
from credo.formula.encode.derived import OTHER
from credo.formula.encode.model_frame import ModelFrame, require_room
from credo.formula.encode.selection import BLANK, Needs, read
from credo.formula.learn.counts import RowCounts
from credo.formula.parse.derived import sources
from credo.formula.parse.syntax import Expression
from credo.formula.parse.terms import Formula
from credo.numerics.arrays import Floats
from credo.statistics.moments import Moments


class LevelWeights(NamedTuple):
    """The weight of each level. ``order`` is "declared", or else the column's kind."""

    levels: tuple[str, ...]
    weights: Floats
    order: str

    def merge(self, other: "LevelWeights") -> "LevelWeights":
        """The weights in the rows of both."""
        if self.levels == other.levels:
            return self._replace(weights=self.weights + other.weights)
        totals = dict(zip(self.levels, self.weights.tolist(), strict=True))
        for level, weight in zip(other.levels, other.weights.tolist(), strict=True):
            totals[level] = totals.get(level, 0.0) + weight
        # Chunks that declare different levels have declared no order for the whole.
        orders = {own.order for own in (self, other) if own.levels != (BLANK,)}
        order = "numbers" if orders == {"numbers"} else "text"
        levels = sorted(totals.keys() - {BLANK})
        if order == "numbers":
            with suppress(ValueError):  # Codes that keep their spelling may not read as numbers.
                levels = sorted(levels, key=lambda level: float(level.replace(",", ".")))
        levels += [BLANK] * (BLANK in totals)
        return LevelWeights(tuple(levels), np.array([totals[level] for level in levels]), order)

    def take(self, positions: Sequence[int]) -> "LevelWeights":
        """Some of the levels, in the order given."""
        levels = tuple(self.levels[position] for position in positions)
        return LevelWeights(levels, self.weights[list(positions)], self.order)

    def lumped(self, count: int) -> "LevelWeights":
        """The ``count`` heaviest levels, then one for all the others. Ties go by spelling."""
        weights = dict(zip(self.levels, self.weights.tolist(), strict=True))
        # Rounding in the sums of weights must not decide a tie.
        ranked = sorted(weights.keys() - {BLANK, OTHER}, key=lambda v: (-np.float32(weights[v]), v))
        rest = {*ranked[count:], OTHER} & weights.keys()
        totals = {
            level: own for level, own in weights.items() if level not in rest and level != BLANK
        }
        totals |= {OTHER: sum(weights[level] for level in sorted(rest))} if rest else {}
        totals |= {BLANK: weights[BLANK]} if BLANK in weights else {}
        return LevelWeights(tuple(totals), np.array([*totals.values()]), "declared")

    def used(self) -> "LevelWeights":
        """The levels that have rows."""
        return self if self.weights.all() else self.take(np.flatnonzero(self.weights).tolist())


class DesignStatistics(NamedTuple):
    """``kinds`` says whether each column holds text, dates or numbers.

    ``moments`` has an entry for each expression in ``measured``.
    """

    counts: RowCounts
    kinds: dict[str, str]
    conventions: dict[str, Convention]
    tallies: dict[str, LevelWeights]
    measured: list[str]
    moments: Moments

    def merge(self, other: "DesignStatistics") -> "DesignStatistics":
        """The statistics of the rows of both. A chunk with no usable row has no say in kinds."""
        counts = self.counts.merge(other.counts)
        if not (self.counts.used and other.counts.used):
            return (self if self.counts.used else other)._replace(counts=counts)
        kinds = merged_kinds(self.kinds, other.kinds)
        conventions = other.conventions | self.conventions
        tallies = {name: tally.merge(other.tallies[name]) for name, tally in self.tallies.items()}
        moments = self.moments.merge(other.moments)
        return DesignStatistics(counts, kinds, conventions, tallies, self.measured, moments)


def merged_kinds(first: Mapping[str, str], later: Mapping[str, str]) -> dict[str, str]:
    """The kinds of the columns of two chunks, which must agree."""
    for name, kind in first.items():
        if later.get(name, kind) != kind:
            raise DataError(
                f"{quoted([name])} holds {kind} in one part of the data and "
                f"{later[name]} in another. Give it one type in every part."
            )
    return {**first, **later}


def first_pass(
    formula: Formula, needs: Needs, expressions: Sequence[Expression], table: Table
) -> DesignStatistics:
    """Summarise one chunk, measuring those of the ``expressions`` that are numeric."""
    numbers, _ = read(table, needs)
    expressions = [node for node in expressions if node.kind != "name" or node.word in numbers]
    plain = [node for node in expressions if node.kind == "name"]
    moments, finite = None, set()
    if table.rows and not needs.weights and not needs.fills:
        # Most tables lack nothing, and then this one reading both shows so and measures them.
        moments = Moments.of_columns([numbers[node.word].values for node in plain])
        finite = {node.word for node in compress(plain, np.isfinite(moments.mean))}
    rows = ModelFrame(table, needs, finite=finite)
    counts = RowCounts.of(formula, rows)
    if not rows.count:
        return DesignStatistics(counts, {}, {}, {}, [], Moments())
    computed = [node for node in expressions if node.kind != "name"]
    require_room(len(computed), rows.count)
    if moments is None or rows.kept is not None:
        moments = measure(rows, plain + computed)
    elif computed:
        moments = Moments.side_by_side([moments, measure(rows, computed)])
    factors = {name: rows.groups[name] for name in formula.grouping_columns} | rows.labels
    columns = (*needs.columns, *formula.sources(formula.response.bounds))
    return DesignStatistics(
        counts,
        _source_kinds(formula, rows) | kinds_of(rows),
        {name: table.convention(name) for name in columns if rows.has_values(name)},
        {name: _tally(name, labels, rows) for name, labels in factors.items()},
        [node.text for node in plain + computed],
        moments,
    )


def measure(rows: ModelFrame, expressions: Sequence[Expression]) -> Moments:
    """The moments of each expression."""
    return Moments.of_columns([rows.values(node) for node in expressions], rows.weights)


def kinds_of(rows: ModelFrame) -> dict[str, str]:
    """The kind of each column of numbers or levels, unless it is blank throughout the ``rows``."""
    kinds = dict.fromkeys(rows.labels, "text")
    kinds |= {name: "dates" if own.dated else "numbers" for name, own in rows.numbers.items()}
    both = (name for name in rows.labels if name in rows.numbers)
    kinds |= {name: rows.table.kind(name) for name in both}
    return {name: kind for name, kind in kinds.items() if rows.has_values(name)}


def _source_kinds(formula: Formula, rows: ModelFrame) -> dict[str, str]:
    """The kinds of the columns that derived ones come from."""
    filled = filter(rows.has_values, formula.derived.keys() & set(formula.predictor_columns))
    return {name: rows.table.kind(name) for name in sources(sorted(filled), formula.derived)}


def _tally(name: str, labels: Labels, rows: ModelFrame) -> LevelWeights:
    weights = np.bincount(labels.codes, rows.weights, len(labels.levels)).astype(float)
    order = "declared" if labels.declared else rows.table.kind(name)
    return LevelWeights(labels.levels, weights, order)
