"""A chunk's usable rows with their outcomes, and each one's log density under many draws."""

from dataclasses import dataclass, fields, replace
from functools import cached_property, partial

import numpy as np

from credo.analysis.draws import in_blocks
from credo.data.chunks.base import Chunks
from credo.data.columns import Labels, Numbers
from credo.data.table import Table
from credo.errors import DataError, quoted
from credo.families.outcome import Outcome, OutcomeSummary, level_codes
from credo.formula.design import DesignMatrix, Encoded
from credo.numerics.arrays import Floats
from credo.regression.model import Model
from credo.regression.passes.pointwise import RowDensities
from credo.regression.prediction.linear import LinearPredictors
from credo.regression.problem import Problem


@dataclass(frozen=True, eq=False)
class ObservedRows:
    """``given`` rows of a table, of which those in ``encoded`` are used."""

    model: Model
    given: int
    encoded: Encoded
    outcome: Outcome
    summary: OutcomeSummary

    @classmethod
    def of(cls, model: Model, table: Table) -> "ObservedRows":
        problem = Problem.of(model, Chunks([table], table.names))
        [(encoded, outcome)] = problem.chunks.each(lambda chunk: chunk)
        levels = model.family.levels
        if levels and not model.trials and (lost := level_codes(outcome.column, levels) < 0).any():
            raise DataError(
                f"The model knows the outcomes {quoted(levels)}, but {quoted([outcome.name])} is "
                f"none of them in {outcome.place(int(lost.argmax()))}. Correct that row, or fit "
                "the model again on all the rows."
            )
        return cls(model, table.rows, encoded, outcome, problem.summary)

    @property
    def rows(self) -> int:
        return self.encoded.rows

    @cached_property
    def weights(self) -> Floats:
        return np.ones(self.rows) if self.outcome.weights is None else self.outcome.weights

    @cached_property
    def trials(self) -> Floats:
        return self.outcome.known.get("trials", np.ones(self.rows))

    def known(self, rows: slice = slice(None)) -> dict[str, Floats]:
        """What the family knows of some rows, each as (rows, 1)."""
        return {name: values[rows, None] for name, values in self.outcome.known.items()}

    @cached_property
    def y(self) -> Floats:
        """The outcome as ``simulate`` gives it: a number, or a position among the levels."""
        return self.model.family.observe(self.outcome)

    def to_given(self, values: Floats) -> Floats:
        """Values along the last axis for every row of the table, with NaN for those not used."""
        if self.encoded.kept is None:
            return values
        every = np.full((*values.shape[:-1], self.given), np.nan)
        every[..., self.encoded.kept] = values
        return every

    @cached_property
    def log_jacobian(self) -> Floats:
        """What turns each row's log density of a transformed outcome into that of its column."""
        return self.model.design.log_jacobian(self.encoded) * (
            not self.model.family.support.discrete
        )

    @cached_property
    def log_density(self) -> RowDensities:
        """Each row's log density as (rows, S), given linear predictors and a slice of the rows."""
        return RowDensities(self.model, self.encoded, self.outcome)

    def log_likelihood(self, linear: LinearPredictors, rows: slice, weights: Floats) -> Floats:
        """That of a run of rows with these weights, under each draw."""

        def block(part: slice) -> Floats:
            own = slice(rows.start + part.start, rows.start + part.stop)
            return np.asarray(weights[part] @ self.log_density(linear, own))

        return np.asarray(sum(in_blocks(block, len(weights), linear.draws.shape[1])))


def held_out(model: Model, table: Table) -> tuple[ObservedRows, Table]:
    """The cases of rows whose groups and levels may be new, and those of the rows that are used."""
    design = model.design
    table = design.read(table)
    if model.weights and not table.find(model.weights):
        table = table.replace(model.weights, Numbers(np.ones(table.rows)))
    plain = table  # Only the outcome is read from this, with any level standing for all.
    for name, kind, levels, _ in design.variables.values():
        if kind == "factor":
            codes = table.labels(name, levels).codes.clip(max=0)
            plain = plain.replace(name, Labels(codes, levels[:1]))
    regrouped = replace(model, design=design.recounted(design.counts, Chunks.of(plain)))
    cases = ObservedRows.of(regrouped, plain)
    used = table if (kept := cases.encoded.kept) is None else table.take(kept)
    own = design.encode(used, fitting=False, new_levels="average")
    matrices = {each.name: getattr(own, each.name) for each in fields(DesignMatrix)}
    encoded = replace(cases.encoded, parts=own.parts, **matrices)
    return replace(cases, model=model, encoded=encoded), used


def cases_of(model: Model, tables: Chunks[Table]) -> Chunks[ObservedRows]:
    """The cases of each chunk."""
    return tables.only(model.design.columns).map(partial(ObservedRows.of, model))
