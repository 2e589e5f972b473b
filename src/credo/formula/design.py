"""A formula with all that it has learned from a table, ready to encode any rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import takewhile
from typing import Any, Literal, NamedTuple

import numpy as np

from credo.data.chunks.base import Chunks
from credo.data.columns import Codes, Column, Numbers
from credo.data.table import Table
from credo.errors import DataError, quoted
from credo.formula.encode.centring import Triplets
from credo.formula.encode.encoding import Dense, Encoder, Slot
from credo.formula.encode.groups import Grouping, GroupTerm, NewGroups, group_codes, group_labels
from credo.formula.encode.layout import Layout, Term
from credo.formula.encode.rows import Rows, require_room
from credo.formula.encode.selection import Needs, needs_of, select
from credo.formula.learn.learning import (
    Learned,
    first_survey,
    fitting_needs,
    layouts_of,
    learn,
    text_columns,
)
from credo.formula.learn.pairing import first_mismatch, paired_columns
from credo.formula.learn.spreads import Spreads
from credo.formula.learn.survey import Counts, Survey
from credo.formula.parse.reading import read_formula
from credo.formula.parse.terms import MAIN, Formula, RightSide, Varying, columns_of
from credo.formula.saving import restored, stored
from credo.numerics.arrays import Flags, Floats, Integers, frozen

__all__ = [
    "Dense",
    "Design",
    "DesignMatrix",
    "Draft",
    "Encoded",
    "GroupTerm",
    "NewGroups",
    "PredictorDesign",
    "Slot",
    "Term",
    "Variable",
    "learn_design",
]


class Variable(NamedTuple):
    """A column that the right side uses. Its kind is "group" if it only defines groups."""

    name: str
    kind: Literal["number", "factor", "group"]
    levels: tuple[str, ...]
    dated: bool


@dataclass(frozen=True, eq=False)
class DesignMatrix:
    """One linear predictor's centred columns, without the constant, in the usable rows.

    ``groups`` has, for each group term, each row's group (-1 if unseen) and each effect's values
    (None for 1).
    """

    rows: int
    offset: Floats | None
    dense: list[Dense]
    slots: list[Slot]
    groups: list[tuple[Codes, list[Floats | None]]]
    new_groups: list[NewGroups | None]


@dataclass(frozen=True, eq=False)
class Encoded(DesignMatrix):
    """The main design matrix, with those of the other parameters as ``parts``.

    ``kept`` flags the usable rows, or is None if they are all.
    """

    parts: Mapping[str, DesignMatrix]
    kept: Flags | None
    outcome: Column | None
    weights: dict[str, Floats]


@dataclass(frozen=True, eq=False)
class PredictorDesign:
    """The centred model of one linear predictor. Its coefficients θ match ``names`` by position."""

    _formula: Formula
    _learned: Learned
    _name: str

    @cached_property
    def _span(self) -> slice:
        """Where its layouts are among those of all sides."""
        sides = self._formula.sides
        before = takewhile(lambda name: name != self._name, sides)
        start = sum(1 + len(sides[name].groups) for name in before)
        return slice(start, start + 1 + len(sides[self._name].groups))

    @cached_property
    def _layouts(self) -> tuple[Layout, ...]:
        return layouts_of(self._formula, self._learned.kinds, self._learned.levels)[self._span]

    @cached_property
    def _spreads(self) -> list[Spreads]:
        return self._learned.spreads[self._span]

    @cached_property
    def _groupings(self) -> list[tuple[Varying, Grouping]]:
        found = dict(zip(self._formula.groups, self._learned.groupings, strict=True))
        return [(group, found[group]) for group in self._formula.sides[self._name].groups]

    @property
    def names(self) -> tuple[str, ...]:
        """The names of the printed coefficients."""
        return self._layouts[0].names

    @property
    def terms(self) -> tuple[Term, ...]:
        """The terms, the intercept included, with the positions of their coefficients."""
        return self._layouts[0].terms

    @property
    def intercept(self) -> int | None:
        """The position whose centred column is the constant 1, if there is one."""
        return self._layouts[0].constant

    @cached_property
    def to_printed(self) -> Triplets:
        """The rows, columns and values of the sparse matrix T with printed = T θ."""
        return self._layouts[0].centring.to_printed(self._learned.centres)

    @property
    def mean(self) -> Floats:
        """The weighted mean of each centred column."""
        return frozen(self._spreads[0].mean)

    @property
    def sd(self) -> Floats:
        """The sd of each centred column, dividing by the total weight. It is 0 for a constant."""
        return frozen(self._spreads[0].sd)

    @property
    def gap(self) -> Floats:
        """The distance between a centred column's values if it has exactly two, and else 0."""
        return frozen(self._spreads[0].gap)

    @property
    def slot_ranges(self) -> tuple[tuple[int, int], ...]:
        """The start and size of each slot that ``encode`` gives."""
        return self._layouts[0].slots

    @property
    def dense(self) -> Integers:
        """The columns that are in no slot, which start with the constant if there is one."""
        return self._layouts[0].dense

    @cached_property
    def groups(self) -> tuple[GroupTerm, ...]:
        """The group terms."""
        learned, terms = self._learned, []
        for index, (group, grouping) in enumerate(self._groupings, 1):
            layout = self._layouts[index]
            levels = group_labels(grouping.cells, [learned.group_levels[c] for c in group.columns])
            rows, columns, values = layout.centring.to_printed(learned.centres)
            matrix = np.zeros((len(layout.names),) * 2)
            matrix[rows, columns] = values
            _, sd, gap = self._spreads[index]
            arrays = map(frozen, (matrix, sd, gap, grouping.counts))
            name = ":".join(group.columns)
            terms.append(GroupTerm(name, levels, layout.names, group.correlated, *arrays))
        return tuple(terms)

    def _matrix(self, rows: Rows, encoder: Encoder, fitting: bool, groups: bool) -> DesignMatrix:
        matrix = _offset_alone(self._formula.sides[self._name], rows)
        columns = list(encoder.columns(self._layouts[0]))
        matrix.dense.extend(column for column in columns if isinstance(column, Dense))
        matrix.slots.extend(column for column in columns if isinstance(column, Slot))
        levels = self._learned.group_levels
        for index, (group, grouping) in enumerate(self._groupings if groups else (), 1):
            codes, new = group_codes(rows, group.columns, levels, grouping, fitting)
            matrix.groups.append((codes, encoder.effects(self._layouts[index])))
            matrix.new_groups.append(new)
        return matrix


@dataclass(frozen=True, eq=False)
class Design(PredictorDesign):
    """The main predictor's design, with those of the other parameters as ``parts``."""

    weights: tuple[str, ...]
    others: tuple[str, ...]

    @cached_property
    def parts(self) -> Mapping[str, PredictorDesign]:
        """The design of each parameter that has an equation, in the order written."""
        names = list(self._formula.sides)[1:]
        return {name: PredictorDesign(self._formula, self._learned, name) for name in names}

    @property
    def formula(self) -> str:
        """The formula as it was written."""
        return self._formula.text

    @property
    def outcome_name(self) -> str:
        """The outcome's column, or its expression."""
        return _outcome_name(self._formula)

    @property
    def columns(self) -> tuple[str, ...]:
        """All the columns that a fit reads."""
        return Draft(self._formula, self.weights, self.others).columns

    @cached_property
    def variables(self) -> dict[str, Variable]:
        """The columns that the right side uses, by name."""
        learned, variables = self._learned, {}
        for name in columns_of(self._formula.parts):
            levels, dated = learned.levels.get(name, ()), learned.kinds.get(name) == "dates"
            variables[name] = Variable(name, "factor" if levels else "number", levels, dated)
        for name, levels in learned.group_levels.items():
            variables.setdefault(name, Variable(name, "group", levels, False))
        return variables

    @property
    def rows_used(self) -> int:
        """How many rows it was learned from."""
        return self._learned.counts.used

    @property
    def rows_missing(self) -> int:
        """How many rows were left out for a missing value."""
        return self._learned.counts.missing

    @property
    def missing_by_column(self) -> dict[str, int]:
        """How many values each column lacked, if any."""
        return dict(self._learned.counts.missing_by_column)

    @property
    def rows_weightless(self) -> int:
        """How many complete rows were left out for a weight of 0."""
        return self._learned.counts.weightless

    @property
    def total_weight(self) -> float:
        """The weight of the rows used."""
        return self._learned.counts.weight

    def encode(self, table: Table, *, fitting: bool, groups: bool = True) -> Encoded:
        """The rows of ``table`` that lack nothing that is needed.

        Only ``fitting`` needs the outcome, weights and others, and refuses an unseen group.
        Without ``groups``, the group terms are skipped and their columns are not needed.
        """
        formula, learned = self._formula, self._learned
        rows = Rows(table, select(table, self._needs(fitting, groups)), learned.transforms)
        self._check_dates(rows)
        sides = {MAIN: self, **self.parts}
        computed = sum(layout.computed for side in sides.values() for layout in side._layouts)
        require_room(computed, rows.count)
        encoder = Encoder(rows, learned.levels, learned.centres)
        matrices = {
            name: own._matrix(rows, encoder, fitting, groups) for name, own in sides.items()
        }
        return _encoded(formula, matrices, self.weights + self.others, table, rows, fitting)

    def count(self, table: Table) -> Counts:
        """How many of the rows of ``table`` a fit uses, with the sums that identify them."""
        rows = select(table, self._needs(fitting=True, groups=True))
        return Counts.of(table, rows, paired_columns(self._formula))

    def differing_column(self, counts: Counts) -> str | None:
        """A column in which rows of the same total weight differ from those learned from."""
        place = first_mismatch(self._learned.counts.pairing, counts.pairing, self.total_weight)
        return None if place is None else paired_columns(self._formula)[place]

    def _needs(self, fitting: bool, groups: bool) -> Needs:
        """The columns to read, each as the kind that it was learned as."""
        formula, learned = self._formula, self._learned
        needs, outcome = _sides(formula, text_columns(formula, learned.kinds), groups)
        if not fitting:
            return needs._replace(known=tuple({**learned.group_levels, **learned.levels}.items()))
        numbers = needs.numbers + outcome.numbers + self.others
        return Needs(numbers, needs.labels + outcome.labels, outcome.either, self.weights)

    def _check_dates(self, rows: Rows) -> None:
        for name, column in rows.numbers.items():
            dated = self._learned.kinds.get(name) == "dates"
            if rows.count and column.dated != dated:
                was, now = ("dates", "numbers") if dated else ("numbers", "dates")
                raise DataError(
                    f"{quoted([name])} held {was} when the model was fitted, but now holds {now}. "
                    f"Give it as {was}."
                )

    def to_fields(self) -> dict[str, Any]:
        """The design as text, numbers and arrays, for an archive."""
        return stored(self._formula, self.weights, self.others, self._learned)

    @classmethod
    def from_fields(cls, fields: dict[str, Any]) -> "Design":
        """Rebuild a design from ``to_fields()``, checking that the fields agree."""
        formula, weights, others, learned = restored(fields)
        return cls(formula, learned, MAIN, weights, others)


@lru_cache(maxsize=64)
def _sides(formula: Formula, texts: frozenset[str], groups: bool) -> tuple[Needs, Needs]:
    """What the right side reads, given the columns that hold ``texts``, and what the left does."""
    parts = formula.parts if groups else formula.fixed_parts
    needs = needs_of(parts, formula.grouping_columns if groups else ())
    numbers = needs.numbers + tuple(name for name in needs.either if name not in texts)
    labels = needs.labels + tuple(name for name in needs.either if name in texts)
    return Needs(numbers, labels), needs_of([formula.outcome])


def _offset_alone(side: RightSide, rows: Rows) -> DesignMatrix:
    offsets = [rows.values(offset) for offset in side.offsets]
    offset = sum(offsets[1:], start=offsets[0]) if offsets else None
    return DesignMatrix(rows.count, offset, [], [], [], [])


def _encoded(
    formula: Formula,
    matrices: dict[str, DesignMatrix],
    roles: Sequence[str],
    table: Table,
    rows: Rows,
    fitting: bool,
) -> Encoded:
    """The matrices together, and for ``fitting`` the outcome and the columns of ``roles``."""
    outcome = _outcome(formula, table, rows) if fitting else None
    weights = {name: rows.numbers[name].values for name in roles if fitting}
    main = vars(matrices.pop(MAIN))
    return Encoded(**main, parts=matrices, kept=rows.kept, outcome=outcome, weights=weights)


def _outcome(formula: Formula, table: Table, rows: Rows) -> Column:
    outcome, name = formula.outcome, _outcome_name(formula)
    if outcome.calls("C"):
        return rows.labels[name]
    if outcome.kind != "name":
        return Numbers(rows.values(outcome))
    return rows.numbers[name] if isinstance(table.column(name), Numbers) else rows.labels[name]


def _outcome_name(formula: Formula) -> str:
    outcome = formula.outcome.parts[0] if formula.outcome.calls("C") else formula.outcome
    return outcome.word if outcome.kind == "name" else outcome.text


class Draft(NamedTuple):
    """A formula that has been read against a table's names, and has yet to see its rows."""

    formula: Formula
    weights: tuple[str, ...]
    others: tuple[str, ...]

    @classmethod
    def read(
        cls,
        text: str,
        names: Sequence[str],
        weights: Sequence[str],
        others: Sequence[str],
        force_intercept: bool,
    ) -> "Draft":
        """As for ``learn_design``."""
        formula = read_formula(text, tuple(names), (*weights, *others), force_intercept)
        return cls(formula, tuple(weights), tuple(others))

    @property
    def columns(self) -> tuple[str, ...]:
        """Those that a fit reads."""
        needs = fitting_needs(*self)
        return needs.numbers + needs.labels + needs.either + needs.weights

    @property
    def outcome_name(self) -> str:
        return _outcome_name(self.formula)

    @property
    def part_names(self) -> tuple[str, ...]:
        """The parameters that have an equation, in the order written."""
        return tuple(self.formula.sides)[1:]

    def survey(self, table: Table) -> Survey:
        """One chunk's part of the first pass."""
        return first_survey(self.formula, fitting_needs(*self), table)

    def encode(self, table: Table, *, fitting: bool) -> Encoded:
        """The usable rows without their predictors, unless the formula ``learns_outcome``."""
        rows = Rows(table, select(table, fitting_needs(*self)), {})
        matrices = {name: _offset_alone(side, rows) for name, side in self.formula.sides.items()}
        return _encoded(self.formula, matrices, self.weights + self.others, table, rows, fitting)

    def learn(self, chunks: Chunks[Table], found: Survey | None = None) -> Design:
        """The design, given what the first pass ``found`` if that has been made."""
        found = found or chunks.reduce(self.survey, Survey.merge)
        learned = learn(self.formula, fitting_needs(*self), chunks, found)
        return Design(self.formula, learned, MAIN, self.weights, self.others)


def learn_design(
    text: str,
    chunks: Chunks[Table],
    *,
    weights: Sequence[str] = (),
    others: Sequence[str] = (),
    force_intercept: bool = False,
) -> Design:
    """Learn a formula's levels, centres and knots.

    A row counts as often as the product of its ``weights`` columns. ``others`` are further
    numeric columns that a row must have.

    >>> from credo.data.chunks.base import as_chunks
    >>> data = {"y": [1, 3, 2, 5], "x": [1, 2, 3, 6], "g": ["a", "b", "a", "b"]}
    >>> learn_design("y ~ x * g", as_chunks(data)).names
    ('Intercept', 'x', 'g[b]', 'x:g[b]')
    """
    draft = Draft.read(text, chunks.names, weights, others, force_intercept)
    return draft.learn(chunks.only(draft.columns))
