"""The rows that a model was fitted to, made sure of before anything is concluded from them."""

import math
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

import numpy as np

from credo.analysis.pointwise import ObservedRows, cases_of
from credo.data.chunks.base import Chunks
from credo.data.table import Table
from credo.errors import DataError
from credo.families.outcome import OutcomeSummary
from credo.formula.learn.counts import RowCounts
from credo.numerics.arrays import Floats
from credo.regression.fit import FittedRegression
from credo.regression.model import Model
from credo.regression.problem import Chunk, Problem


class _DesignSums(NamedTuple):
    """The weight of some rows, the weighted sum of each design column, and their outcomes."""

    weight: float
    sums: Floats
    summary: OutcomeSummary

    @classmethod
    def of(cls, cases: ObservedRows) -> "_DesignSums":
        weights, sums = cases.weights * cases.trials, np.zeros(len(cases.model.design.names))
        for position, values, shift in cases.encoded.dense:
            sums[position] = weights @ (values - shift)
        for start, size, codes, scale in cases.encoded.slots:
            each = weights if scale is None else weights * scale
            sums[start : start + size] = np.bincount(codes + 1, each, size + 1)[1:]
        if (intercept := cases.model.design.intercept) is not None:
            sums[intercept] = weights.sum()
        return cls(float(weights.sum()), sums, cases.summary)

    def merge(self, other: "_DesignSums") -> "_DesignSums":
        summary = self.summary.merge(other.summary)
        return _DesignSums(self.weight + other.weight, self.sums + other.sums, summary)


def training_cases(fit: FittedRegression, data: object) -> Chunks[ObservedRows]:
    """The rows of ``data``, or those that the fit holds, which must be the ones it was fitted to.

    A model keeps no rows, so they are known by their number, their columns' means, and how the
    outcome goes with the first predictors.
    """
    model, design = fit.model, fit.model.design
    tables = fit.rows(data).only(design.columns)
    cases = cases_of(model, tables)
    weight, sums, summary = cases.reduce(_DesignSums.of, _DesignSums.merge)
    fault = ""
    if not math.isclose(weight, design.total_weight, rel_tol=1e-9):
        fault = f"they count as {weight:,.10g} rows, not {design.total_weight:,.10g}"
    elif fit.answer.inherited is None:  # An update keeps the first fit's means.
        moved = abs(sums / weight - design.mean) > 1e-6 * np.hypot(design.sd, design.mean)
        moved[design.smoothed] = False  # A basis knows its means only roughly.
        centre, unit = model.family.standard(summary)
        if moved.any():
            fault = f'"{design.names[int(moved.argmax())]}" differs'
        elif abs(centre - model.centre) + abs(unit - model.unit) > 1e-6 * unit + math.ulp(centre):
            fault = f'"{design.outcome_name}" differs'
    if not fault and (
        name := design.differing_column(tables.reduce(design.count, RowCounts.merge))
    ):
        fault = f'"{name}" differs'
    if fault:
        raise DataError(
            f"These are not the rows that the model was fitted to: {fault}. Pass the table as it "
            "was then, as data= (--data), or fit the model again."
        )
    return cases


def problem_of(model: Model, cases: Chunks[ObservedRows]) -> Problem:
    """The problem of fitting ``model`` to these rows."""
    return Problem(model, cases.map(_chunk), reduce(OutcomeSummary.merge, cases.each(_summary)))


def _chunk(cases: ObservedRows) -> Chunk:
    return cases.encoded, cases.outcome


def _summary(cases: ObservedRows) -> OutcomeSummary:
    return cases.summary


def recounted(model: Model, counts: RowCounts, every: Chunks[Table] | None = None) -> Model:
    """The model for other rows, with its centres, scales and default priors as they were."""
    return replace(model, design=model.design.recounted(counts, every))
