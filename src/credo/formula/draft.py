"""A formula that has been read against a table's names, and learns its design from the rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

from credo.data.chunks.base import Chunks
from credo.data.table import Table
from credo.errors import require_choice
from credo.formula.design import Design
from credo.formula.encode.matrix import Encoded, RowReport
from credo.formula.encode.model_frame import ModelFrame
from credo.formula.encode.selection import Needs
from credo.formula.learn.blanks import (
    KeptBlanks,
    blank_statistics,
    refuse_heavy_loss,
    with_indicators,
)
from credo.formula.learn.first_pass import DesignStatistics
from credo.formula.learn.identifiers import postcodes
from credo.formula.learn.learning import first_statistics, learn, learns_outcome, text_columns
from credo.formula.parse.names import read_formula
from credo.formula.parse.response import OutcomeForm
from credo.formula.parse.terms import MAIN, Formula
from credo.formula.predictor import offset_alone
from credo.formula.roles import ColumnRoles

BLANKS = ("keep", "drop")


@dataclass(frozen=True, eq=False)
class Draft:
    """A formula that has yet to see its rows.

    >>> from credo.data.read import as_chunks
    >>> data = as_chunks({"y": [1, 3, 2, 5], "x": [1, 2, 3, 6], "g": ["a", "b", "a", "b"]})
    >>> Draft.read("y ~ x * g", data.names).learn(data).names
    ('Intercept', 'x', 'g[b]', 'x:g[b]')
    """

    formula: Formula
    roles: ColumnRoles
    blanks: str | None

    @classmethod
    def read(
        cls,
        text: str,
        names: Sequence[str],
        weights: Sequence[str] = (),
        others: Sequence[str] = (),
        force_intercept: bool = False,
        *,
        labels: Sequence[str] = (),
        blanks: str | None = "drop",
        weight_scale: float = 1.0,
        parameters: Sequence[str] = (),
        index: Sequence[str] = (),
    ) -> "Draft":
        """Read a formula, for a table whose columns have these ``names``.

        ``ColumnRoles`` explains four of the arguments. ``blanks`` is one of ``BLANKS``, or None to
        drop rows unless that loses most of them. No coefficient takes the name of one of the
        family's ``parameters``, and "." leaves out the columns of a saved frame's ``index``.
        """
        if blanks is not None:
            require_choice("rule for blanks", blanks, BLANKS)
        roles = ColumnRoles(tuple(weights), tuple(others), tuple(labels), weight_scale)
        reserved = (*roles.columns, *index)
        formula = read_formula(text, tuple(names), reserved, force_intercept, tuple(parameters))
        return cls(formula, roles, blanks)

    @cached_property
    def _needs(self) -> Needs:
        return self.roles.needs(self.formula).settled((), postcodes(self.formula))

    @property
    def columns(self) -> tuple[str, ...]:
        """Those that a fit reads."""
        return self.roles.read_columns(self.formula)

    @property
    def outcome_name(self) -> str:
        return self.formula.outcome_name

    @property
    def outcome_form(self) -> OutcomeForm:
        return self.formula.response.form({})

    @property
    def part_names(self) -> tuple[str, ...]:
        """The parameters that have an equation, in the order written."""
        return tuple(self.formula.sides)[1:]

    @property
    def shares_first_pass(self) -> bool:
        """Whether ``summarise`` and ``encode`` can be used, as they need nothing learned first."""
        return self.blanks != "keep" and not learns_outcome(self.formula)

    def summarise(self, table: Table) -> DesignStatistics:
        """One chunk's part of the first pass."""
        return first_statistics(self.formula, self._needs, table)

    def encode(self, table: Table, *, fitting: bool) -> Encoded:
        """The usable rows with their offsets, but without their predictors."""
        rows = ModelFrame(table, self._needs)
        matrices = {name: offset_alone(side, rows) for name, side in self.formula.sides.items()}
        return self.roles.encoded(self.formula, rows, matrices, RowReport.of(rows, {}), fitting)

    def learn(self, chunks: Chunks[Table], found: DesignStatistics | None = None) -> Design:
        """The design, given what the first pass ``found`` if that has been made."""
        formula, needs, kept = self.formula, self._needs, KeptBlanks({}, {})
        roles = self.roles.columns
        if self.blanks == "keep" and (seen := blank_statistics(formula, needs, roles, chunks)).rows:
            kept, texts = seen.kept(), text_columns(formula, seen.kinds)
            needs = needs.settled(kept.means.keys() - texts, texts)
            needs = needs._replace(fills=kept.fills(fitting=True))
            formula = with_indicators(formula, kept.patterns, texts)
        if found is None:
            found = chunks.reduce(partial(first_statistics, formula, needs), DesignStatistics.merge)
        if self.blanks is None and found.counts.missing > found.counts.used:
            refuse_heavy_loss(found.counts, blank_statistics(formula, needs, roles, chunks))
        learned = learn(formula, needs, kept, chunks, found)
        return Design(formula, learned, MAIN, self.roles)
