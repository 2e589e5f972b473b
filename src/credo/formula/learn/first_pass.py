"""The first pass over the data: usable rows, the kinds and levels of columns, and moments."""

from collections.abc import Mapping, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from credo.data.columns import Labels
from credo.data.options import Convention
from credo.data.table import Table
from credo.errors import DataError, quoted
from credo.formula.encode.model_frame import ModelFrame, require_room
from credo.formula.encode.selection import Needs, read
from credo.formula.learn.counts import RowCounts
from credo.formula.parse.derived import sources
from credo.formula.parse.syntax import Expression
from credo.formula.parse.terms import Formula
from credo.statistics.levels import LevelWeights
from credo.statistics.moments import Moments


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
    kind = "declared" if labels.declared else rows.table.kind(name)
    return LevelWeights.of(labels, labels.codes, rows.weights, kind)
