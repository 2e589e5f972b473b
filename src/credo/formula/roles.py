"""The columns that a fit reads beside the right sides of its formula."""

from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from credo.formula.encode.censoring import observed_outcome
from credo.formula.encode.matrix import DesignMatrix, Encoded, RowReport
from credo.formula.encode.model_frame import ModelFrame
from credo.formula.encode.selection import Needs
from credo.formula.outcome import sole_column
from credo.formula.parse.terms import MAIN, Formula, columns_of


class ColumnRoles(NamedTuple):
    """A row counts as often as the product of its ``weights`` columns.

    The first of those is multiplied by ``weight_scale``. ``others`` and ``labels`` are further
    columns, of numbers and of labels, that a row must have.
    """

    weights: tuple[str, ...]
    others: tuple[str, ...]
    labels: tuple[str, ...]
    weight_scale: float

    @property
    def columns(self) -> tuple[str, ...]:
        return self.weights + self.others + self.labels

    @lru_cache(maxsize=64)  # noqa: B019 (roles are only names)
    def needs(self, formula: Formula) -> Needs:
        """How a fit reads its columns, before their kinds are known."""
        response = formula.response
        groups = [*formula.grouping_columns, *self.labels]
        needs = Needs.of(formula, [*response.required, *formula.parts], groups)
        # An outcome that has bounds is a number, whatever its column holds.
        timed = [node for node in (response.value, response.entry) if node and response.is_partial]
        return needs._replace(
            numbers=(*needs.numbers, *columns_of(timed), *self.others),
            weights=self.weights,
            weight_scale=self.weight_scale,
        )

    def read_columns(self, formula: Formula) -> tuple[str, ...]:
        """All the table's columns that a fit reads."""
        bounds = formula.sources(formula.response.bounds)
        return tuple(dict.fromkeys([*self.needs(formula).columns, *bounds]))

    def encoded(
        self,
        formula: Formula,
        rows: ModelFrame,
        matrices: dict[str, DesignMatrix],
        report: RowReport,
        fitting: bool,
    ) -> Encoded:
        """The matrices of all sides together, and for ``fitting`` the columns beside them."""
        parts = {name: matrix for name, matrix in matrices.items() if name != MAIN}
        encoded = Encoded(**vars(matrices[MAIN]), parts=parts, kept=rows.kept, report=report)
        if not fitting:
            return encoded
        weights = {name: rows.numbers[name].values for name in self.weights + self.others}
        if self.weights and self.weight_scale != 1:
            weights[self.weights[0]] = weights[self.weights[0]] * self.weight_scale
        sole = sole_column(formula.outcome)
        outcome, censoring, truncation = observed_outcome(formula.response, rows)
        return replace(
            encoded,
            outcome=outcome,
            original=rows.values(sole[0]) if sole else None,
            censoring=censoring,
            truncation=truncation,
            weights=weights,
            labels={name: rows.groups[name] for name in self.labels},
        )
