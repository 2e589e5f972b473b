"""A chunk's usable rows with their outcomes, and each one's log density under many draws."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from credo.data.chunks.base import Chunks
from credo.data.table import Table
from credo.errors import DataError, quoted
from credo.families.base import ENDLESS, Observed
from credo.families.survey import Outcome, Survey, level_codes
from credo.formula.design import Encoded
from credo.numerics.arrays import Floats, Integers
from credo.numerics.compiling import jitable, loop_over
from credo.numerics.primitives import Value
from credo.numerics.simd.vectors import WIDTH, ahead, load, spread, store, window
from credo.regression.linear import Linear
from credo.regression.model import Model
from credo.regression.problem import Problem


@dataclass(frozen=True, eq=False)
class Cases:
    """``given`` rows of a table, of which those in ``encoded`` are used."""

    model: Model
    given: int
    encoded: Encoded
    outcome: Outcome
    survey: Survey

    @classmethod
    def of(cls, model: Model, table: Table) -> "Cases":
        problem = Problem.of(model, Chunks([table], table.names))
        [(encoded, outcome)] = problem.chunks.each(lambda chunk: chunk)
        levels = model.likelihood.levels
        if levels and not model.trials and (lost := level_codes(outcome.column, levels) < 0).any():
            raise DataError(
                f"The model knows the outcomes {quoted(levels)}, but {quoted([outcome.name])} is "
                f"none of them in {outcome.place(int(lost.argmax()))}. Correct that row, or fit "
                "the model again on all the rows."
            )
        return cls(model, table.rows, encoded, outcome, problem.survey)

    @property
    def rows(self) -> int:
        return self.encoded.rows

    @cached_property
    def weights(self) -> Floats:
        return np.ones(self.rows) if self.outcome.weights is None else self.outcome.weights

    @cached_property
    def errors(self) -> Floats:
        """What multiplies sigma in each row: its known standard error, or 1."""
        return self.encoded.weights[self.model.se] if self.model.se else np.ones(self.rows)

    @cached_property
    def trials(self) -> Floats:
        return np.ones(self.rows) if self.outcome.trials is None else self.outcome.trials

    @cached_property
    def observed(self) -> Observed:
        return self.model.likelihood.observe(self.outcome)

    @cached_property
    def y(self) -> Floats:
        """The outcome as ``simulate`` gives it: a number, or a position among the levels."""
        return np.round(self.observed.y * self.trials) if self.model.trials else self.observed.y

    def to_given(self, values: Floats) -> Floats:
        """Values along the last axis for every row of the table, with NaN for those not used."""
        if self.encoded.kept is None:
            return values
        every = np.full((*values.shape[:-1], self.given), np.nan)
        every[..., self.encoded.kept] = values
        return every

    @cached_property
    def _numbers(self) -> Floats:
        """For each row: y, the aid, the trials, the constant, and the standard error."""
        y, aid, _ = self.observed
        constant = self.model.likelihood.constant(self.outcome) - np.log(self.errors)
        columns = y, 0.0 if aid is None else aid, self.trials, constant, self.errors
        return np.column_stack(np.broadcast_arrays(*columns))

    @cached_property
    def _picks(self) -> Integers:
        """For each row, the shared parameter that each later input takes."""
        picks = np.zeros((self.rows, len(self.observed.picks)), np.int64)
        for column, (first, codes) in zip(picks.T, self.observed.picks, strict=True):
            column[:] = first if codes is None else first + codes.clip(0)
        return picks

    def log_density(self, linear: Linear, rows: slice) -> Floats:
        """The log density of each row, with all constants, as (rows, S) with S a multiple of 16."""
        likelihood, eta = self.model.likelihood, np.ascontiguousarray(linear(self.encoded, rows))
        shared = finite_shared(linear)
        room = 2 * (len(eta) + self._picks.shape[1] + len(shared)) * WIDTH
        run = _density_loop(likelihood.row, likelihood.shared_term or _no_term)
        numbers, picks = self._numbers[rows], self._picks[rows]
        terms = np.empty(eta.shape[2])
        run(eta, shared, numbers, picks, likelihood.term_reads_y, terms, np.empty(room))
        return np.asarray(eta[0])


def cases_of(model: Model, tables: Chunks[Table]) -> Chunks[Cases]:
    """The cases of each chunk."""
    return tables.only(model.design.columns).map(partial(Cases.of, model))


def finite_shared(linear: Linear) -> Floats:
    """The shared parameters with infinities replaced. A sigma in large units stays as it is."""
    shared = np.nan_to_num(linear.shared, nan=np.nan, posinf=ENDLESS, neginf=-ENDLESS)
    return np.ascontiguousarray(shared)


@jitable
def _no_term(y: Value, shared: Any, slope: Any, bend: Any) -> Value:
    return 0.0 * y


@loop_over
def _density_loop(row: Callable[..., Any], term: Callable[..., Any]) -> Callable[..., None]:
    def density_loop(
        eta: Floats,
        shared: Floats,
        numbers: Floats,
        picks: Integers,
        term_reads_y: bool,
        terms: Floats,
        work: Floats,
    ) -> None:
        """Write the densities over the first linear predictor."""
        predictors, rows, draws = eta.shape
        inputs, count = predictors + picks.shape[1], len(shared)
        x = window(ahead(work, 0), WIDTH, inputs)
        slope = window(ahead(work, inputs * WIDTH), WIDTH, inputs)
        shared_slope = window(ahead(work, 2 * inputs * WIDTH), WIDTH, count)
        shared_bend = window(ahead(work, (2 * inputs + count) * WIDTH), WIDTH, count)
        for r in range(rows):
            y, aid = spread(numbers[r, 0]), spread(numbers[r, 1])
            if r == 0 or term_reads_y:
                for lane in range(0, draws, WIDTH):
                    at = window(ahead(shared, lane), draws, count)
                    store(terms, lane, term(y, at, shared_slope, shared_bend))
            for lane in range(0, draws, WIDTH):
                for k in range(predictors):
                    x[k] = load(eta, (k * rows + r) * draws + lane)
                for k in range(inputs - predictors):
                    scale = 1.0 if k else numbers[r, 4]
                    x[predictors + k] = load(shared, picks[r, k] * draws + lane) * scale
                value = row(y, aid, x, slope, None) * numbers[r, 2]
                store(eta, r * draws + lane, value + (load(terms, lane) + numbers[r, 3]))

    return density_loop
