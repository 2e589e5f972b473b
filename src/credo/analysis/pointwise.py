"""A chunk's usable rows with their outcomes, and each one's log density under many draws."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from credo.data.chunks.base import Chunks
from credo.data.table import Table
from credo.errors import DataError, quoted
from credo.families.base import ENDLESS
from credo.families.outcome import Outcome, OutcomeSummary, level_codes
from credo.formula.design import Encoded
from credo.numerics.arrays import Floats, Integers
from credo.numerics.elementwise import evaluate
from credo.regression.linear import LinearPredictors
from credo.regression.model import Model
from credo.regression.passes.pointwise import pointwise_pass
from credo.regression.passes.shared_term import shared_picks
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
    def _data(self) -> tuple[Floats, Integers]:
        """The kernel's data for each row, and the shared parameters that it picks."""
        data: dict[str, Floats | float] = {
            "y": self.y,
            **self.outcome.known,
            **self.model.family.constants(),
        }
        derived = (
            evaluate(each.function, *(data[name] for name in each.names))
            for each in self.model.kernel.pointwise.derived
        )
        columns = np.column_stack(np.broadcast_arrays(*data.values(), *derived))
        return columns, shared_picks(self.model, self.y)

    def log_density(self, linear: LinearPredictors, rows: slice) -> Floats:
        """The log density of each row, with all constants, as (rows, S) with S a multiple of 16."""
        model, (data, picks) = self.model, self._data
        eta = np.ascontiguousarray(linear(self.encoded, rows))
        shared = np.nan_to_num(
            linear.draws[model.shared], nan=np.nan, posinf=ENDLESS, neginf=-ENDLESS
        )
        return pointwise_pass(model.kernel.pointwise, data[rows], eta, shared, picks[rows])


def cases_of(model: Model, tables: Chunks[Table]) -> Chunks[ObservedRows]:
    """The cases of each chunk."""
    return tables.only(model.design.columns).map(partial(ObservedRows.of, model))
