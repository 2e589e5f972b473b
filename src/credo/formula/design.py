"""A formula with all that it has learned from a table, ready to encode any rows."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from credo.data.chunks.base import Chunks
from credo.data.columns import Column, Labels, Numbers
from credo.data.table import Table
from credo.errors import DataError, quoted, require_choice, suggestion
from credo.formula.encode.encoding import Encoder
from credo.formula.encode.groups import GroupTerm
from credo.formula.encode.matrix import DesignMatrix, Encoded, RowReport
from credo.formula.encode.model_frame import ModelFrame, require_room
from credo.formula.encode.selection import Needs, counted, select
from credo.formula.encode.smooths import Basis
from credo.formula.learn.counts import RowCounts, checked_columns
from credo.formula.learn.learning import lumps_of, relearn_groups, text_columns
from credo.formula.outcome import OutcomeTransform, inverted
from credo.formula.parse.arithmetic import COMPARISONS
from credo.formula.parse.response import OutcomeForm
from credo.formula.parse.terms import MAIN
from credo.formula.predictor import PredictorDesign
from credo.formula.roles import ColumnRoles
from credo.formula.saving import restored, stored
from credo.formula.variables import Variable, variables_of
from credo.numerics.arrays import Flags, Floats
from credo.statistics.same_rows import first_mismatch

__all__ = ["Design", "DesignMatrix", "Encoded", "GroupTerm", "PredictorDesign", "Variable"]

NEW_LEVELS = ("error", "empty", "average")


@dataclass(frozen=True, eq=False)
class Design(PredictorDesign):
    """The main predictor's design, with those of the other parameters as ``parts``."""

    _roles: ColumnRoles

    @property
    def weight_scale(self) -> float:
        return self._roles.weight_scale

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
        return self._formula.outcome_name

    @property
    def outcome_form(self) -> OutcomeForm:
        """The censoring and truncation that the formula allows."""
        return self._formula.response.form(self._learned.kinds)

    @cached_property
    def outcome_transform(self) -> OutcomeTransform | None:
        """How to get back to the outcome's column, if the outcome is a monotone transform of it."""
        transform = inverted(self._formula.outcome, self._learned.transforms)
        if transform is None or transform.column in self._formula.derived:
            return None
        two_sided = any(step.needs_one_side for step in transform.steps)
        return None if two_sided and not self._learned.one_sided else transform

    def log_jacobian(self, encoded: Encoded) -> Floats:
        """What turns each fitted row's log likelihood into that of the outcome's own column."""
        if self.outcome_transform is None or encoded.original is None:
            return np.zeros(encoded.rows)
        each = self.outcome_transform.log_jacobian(encoded.original)
        # A censored row has a probability, which is the same on any scale.
        return np.where(np.equal(*encoded.censoring), each, 0.0) if encoded.censoring else each

    @property
    def outcome_columns(self) -> list[str]:
        """The columns that the outcome and its bounds are made from."""
        response = self._formula.response
        return self._formula.sources([*response.required, *response.bounds])

    @property
    def offset_columns(self) -> list[str]:
        """The columns that only offsets use."""
        formula = self._formula
        terms = (term for side in formula.sides.values() for term in side.every_term)
        others = set(formula.sources(part for term in terms for part in term))
        return [name for name in formula.sources(formula.offsets) if name not in others]

    @property
    def compared_columns(self) -> list[str]:
        """The columns at some of whose values predictions jump, as in a comparison."""
        formula = self._formula
        nodes = (node for part in formula.parts for node in part.walk())
        jumps = (n for n in nodes if n.joins(*COMPARISONS, "%") or n.word in formula.derived)
        return formula.sources(jumps)

    @cached_property
    def columns(self) -> tuple[str, ...]:
        """All the columns that a fit reads."""
        return self._roles.read_columns(self._formula)

    @cached_property
    def variables(self) -> dict[str, Variable]:
        """The table's columns that the right sides use, by name."""
        return variables_of(self._formula, self._learned)

    @property
    def derived_factors(self) -> dict[str, tuple[str, ...]]:
        """The levels of factors such as weekday(d), which ``changes`` can set as if columns."""
        levels = self._learned.levels
        return {name: own for name, own in levels.items() if name in self._formula.derived}

    @property
    def derived_columns(self) -> list[str]:
        """The table's columns that the ``derived_factors`` come from."""
        return self._formula.sources(self._formula.derived[own] for own in self.derived_factors)

    @property
    def smoothed_columns(self) -> dict[str, str | None]:
        """Each column in a smooth, with any factor whose levels have a curve each."""
        return {
            name: term.by and term.by.parts[0].word
            for term in self._formula.smooths
            for name in self._formula.sources(term.arguments)
        }

    @property
    def references(self) -> dict[str, str]:
        """The reference level of each factor that some term codes by contrasts."""
        layouts = (layout for side in self._sides.values() for layout in side._layouts)
        codings = (own for layout in layouts for block in layout.blocks for own in block.factors)
        contrasted = {coding.column for coding in codings if not coding.full}
        return {name: own[0] for name, own in self._learned.levels.items() if name in contrasted}

    @property
    def blanks(self) -> Literal["keep", "drop"]:
        """What becomes of a row with a blank predictor."""
        return "keep" if self._learned.blanks.means else "drop"

    @property
    def counts(self) -> RowCounts:
        """How many rows it was learned from, and how many were left out."""
        return self._learned.counts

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

    def read(self, table: Table) -> Table:
        """The table, with each column read as it was for the fit."""
        return table.read_as(self._learned.conventions)

    def usable(self, table: Table) -> Flags:
        """Which rows have the predictors and groups that a prediction needs."""
        kept = select(self.read(table), self._predicting_needs(groups=True)).kept
        return np.ones(table.rows, dtype=bool) if kept is None else kept

    def encode(
        self,
        table: Table,
        *,
        fitting: bool,
        groups: bool = True,
        new_levels: str | None = None,
        changes: Mapping[str, Column | Floats | float | str] | None = None,
    ) -> Encoded:
        """The rows of ``table`` that lack nothing that is needed.

        Only ``fitting`` needs the outcome, weights, others and labels, and refuses an unseen
        group. Without ``groups``, the group terms are skipped and their columns are not needed.

        An unseen level of a factor is an error, which offers the other ``NEW_LEVELS`` if the
        caller has that option. Terms and offsets see the ``changes``, but no row changes group.
        """
        learned = self._learned
        needs = self._fitting_needs if fitting else self._predicting_needs(groups)
        if new_levels is not None:
            require_choice("rule for new levels", new_levels, NEW_LEVELS)
        if new_levels == "empty" and not fitting:
            needs = needs._replace(closed=tuple(n for n in needs.labels if n in learned.levels))
        grouped = table = self.read(table)
        for name, value in (changes or {}).items():
            table = table.replace(name, self._column(name, value, table.rows))
        rows = ModelFrame(table, needs, learned.transforms, grouped=grouped)
        self._check_dates(rows)

        sides = self._sides
        computed = sum(layout.computed for side in sides.values() for layout in side._layouts)
        computed += sum(len(side._curved) for side in sides.values())
        require_room(computed, rows.count)
        encoder = Encoder(rows, learned.levels, learned.centres, learned.level_weights)
        if new_levels != "average":
            self._refuse_unseen(rows, encoder.unseen, offer=new_levels is not None)
        matrices = {n: side._matrix(rows, encoder, fitting, groups) for n, side in sides.items()}
        untried = {n: own for n, own in rows.filled.items() if n not in learned.blanks.patterns}
        averaged = {name: untried[name] for name in untried if name in rows.numbers}
        report = RowReport.of(rows, counted(averaged | encoder.unseen))
        return self._roles.encoded(self._formula, rows, matrices, report, fitting)

    def count(self, table: Table) -> RowCounts:
        """How many of the rows of ``table`` a fit uses, with the sums that identify them."""
        return RowCounts.of(self._formula, ModelFrame(self.read(table), self._fitting_needs))

    def differing_column(self, counts: RowCounts) -> str | None:
        """A column in which rows of the same total weight differ from those learned from."""
        place = first_mismatch(self.counts.pairing, counts.pairing, self.total_weight)
        return None if place is None else checked_columns(self._formula)[place]

    def recounted(self, counts: RowCounts, every: Chunks[Table] | None = None) -> "Design":
        """The design for other rows, with its centres and scales as they were.

        Given ``every`` one of those rows, it has their groups.
        """
        # Priors use the sd that divides by one less than the weight, which must not move with it.
        before, after = (w / (w - 1) if w >= 2 else 1 for w in (self.total_weight, counts.weight))
        scale = math.sqrt(before / after)
        spreads = [own._replace(sd=own.sd * scale) for own in self._learned.spreads]
        learned = self._learned._replace(counts=counts, spreads=spreads)
        if every is not None and self._formula.groups:
            tables = every.only(self.columns).map(self.read)
            learned = relearn_groups(self._formula, self._fitting_needs, learned, tables)
        return replace(self, _learned=learned)

    def resized(self, sizes: Mapping[int, int]) -> "Design":
        """The design with another k for some smooths, by their index."""
        bases = [*self._learned.bases]
        for index, size in sizes.items():
            counts = bases[index].counts
            assert counts is not None
            bases[index] = Basis.of(bases[index].box, counts, size)
        return replace(self, _learned=self._learned._replace(bases=bases))

    @property
    def _sides(self) -> dict[str, PredictorDesign]:
        return {MAIN: self, **self.parts}

    def _settled(self, needs: Needs, fitting: bool) -> Needs:
        """The ``needs``, with each predictor read as the kind that it was learned as."""
        texts = text_columns(self._formula, self._learned.kinds)
        bare = {part.word for part in self._formula.parts if part.kind == "name"}
        needs = needs.settled(bare - texts, texts)
        lumps = lumps_of(self._formula, self._learned.group_levels | self._learned.levels)
        return needs._replace(fills=self._learned.blanks.fills(fitting), lumps=lumps)

    @cached_property
    def _fitting_needs(self) -> Needs:
        return self._settled(self._roles.needs(self._formula), fitting=True)

    def _predicting_needs(self, groups: bool) -> Needs:
        formula, learned = self._formula, self._learned
        parts = formula.parts if groups else formula.fixed_parts
        needs = self._settled(
            Needs.of(formula, parts, formula.grouping_columns if groups else ()), False
        )
        return needs._replace(known=tuple({**learned.group_levels, **learned.levels}.items()))

    def _column(self, name: str, value: Column | Floats | float | str, rows: int) -> Column:
        if isinstance(value, Labels | Numbers):
            return value
        if isinstance(value, str):
            return Labels(np.zeros(rows, np.int32), (value,))
        return Numbers(np.full(rows, value, float), self._learned.kinds.get(name) == "dates")

    def _check_dates(self, rows: ModelFrame) -> None:
        for name, column in rows.numbers.items():
            dated = self._learned.kinds.get(name) == "dates"
            if column.dated != dated and rows.has_values(name):
                was, now = ("dates", "numbers") if dated else ("numbers", "dates")
                raise DataError(
                    f"{quoted([name])} held {was} when the model was fitted, but now holds {now}. "
                    f"Give it as {was}."
                )

    def _refuse_unseen(self, rows: ModelFrame, unseen: Mapping[str, Flags], offer: bool) -> None:
        for name, flags in unseen.items():
            if (written := flags & ~rows.filled[name] if name in rows.filled else flags).any():
                row, labels = int(written.argmax()), rows.labels[name]
                level = labels.levels[labels.codes[row]]
                ways = (
                    ' To predict the other rows, pass new_levels="empty" (--new-levels empty). To '
                    'take a new level as the average of the fitted ones, pass "average".'
                )
                raise DataError(
                    f"{quoted([name])} is {quoted([level])} in {rows.place(row)}, a level that the "
                    f"model was not fitted to. {suggestion(level, self._learned.levels[name])}"
                    f"{ways * offer}"
                )

    def to_fields(self) -> dict[str, object]:
        """The design as text, numbers and arrays, for an archive."""
        return stored(self._formula, self._learned, self._roles)

    @classmethod
    def from_fields(cls, fields: dict[str, Any]) -> "Design":
        """Rebuild a design from ``to_fields()``, checking that the fields agree."""
        formula, learned, roles = restored(fields)
        return cls(formula, learned, MAIN, roles)
