"""Cross-validation of each row or group, by Pareto-smoothed importance sampling (PSIS-LOO)."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from credo.analysis.comparison.cavities import Cavities
from credo.analysis.comparison.group_likelihood import GroupLikelihood
from credo.analysis.comparison.refits import LeftOut, log_density_without
from credo.analysis.draws import (
    in_blocks,
    require_likelihood,
    require_noise,
    require_posterior,
    thinned,
)
from credo.analysis.plots import plot_influence
from credo.analysis.pointwise import ObservedRows
from credo.analysis.result import Result
from credo.analysis.training import training_cases
from credo.data.chunks.base import Chunks
from credo.data.table import Table as Rows
from credo.display.summary import Block, TextTable, number
from credo.errors import DataError, quoted
from credo.inference.diagnostics.psis import leave_out, most_reliable_shape
from credo.numerics.arrays import Floats, Seed, generator, whole_number
from credo.numerics.keywords import require_names
from credo.numerics.threads import parallel_map
from credo.progress import Report, progress
from credo.regression.fit import FittedRegression
from credo.regression.prediction.linear import LinearPredictors

if TYPE_CHECKING:
    from matplotlib.axes import Axes


_MOST_DRAWS, _LEAST_DRAWS, _BUDGET = 16_384, 400, 2**27  # The budget is in rows times draws.
_GROUP_DRAWS = 2048
_LOOK_AGAIN = 0.5  # The Pareto k from which a row gets all the draws.
_MOST_REFITS, _LEAST_REFITS, _REFIT_ROWS = 30, 3, 1_000_000


@dataclass(frozen=True, eq=False, repr=False)
class Loo(Result):
    """``elpd`` is the sum of the rows' log densities, each predicted without that row.

    ``se`` is its standard error, and ``p_loo`` the effective number of parameters. The columns
    have one entry for each row of the table, which is NaN where the fit dropped the row.
    ``unreliable`` counts the rows whose Pareto k passed ``limit`` and that were not refitted.
    With ``by``, whole groups take the place of rows.
    """

    elpd: float
    se: float
    p_loo: float
    limit: float
    unreliable: int
    by: str | None

    @property
    def ok(self) -> bool:
        """Whether every row's figure can be relied on."""
        return not self.unreliable and self.diagnostics.ok

    @property
    def refitted(self) -> int:
        """How many rows were left out by fitting again."""
        return int(self.columns["refitted"].sum())

    @property
    def verdict(self) -> str:
        unit = "group" if self.by else "row"
        high = f"{unit}s with Pareto k above {self.limit:.2g}"
        if self.unreliable:
            return (
                f"UNRELIABLE, and probably too high: {high}: {self.unreliable:,} left as they are, "
                f"{self.refitted:,} refitted. A refit needs data in memory and must pass its "
                "checks, and refits= (--refits) allows more."
            )
        if self.refitted:
            return f"Reliable: {high}: {self.refitted:,} refitted."
        return f"Reliable: every {unit}'s Pareto k is below {self.limit:.2g}."

    @property
    def notes(self) -> list[str]:
        """What a reader should know about these figures."""
        design, notes = self.fit.model.design, []
        if self.fit.model.serial and not self.by:
            notes.append(
                "Note: this fills in a row from both sides in its series. To judge forecasts, "
                "fit the earlier rows and score() the later."
            )
        if self.fit.model.grouped and not self.by:
            notes.append(
                "Note: this predicts a further row of a known group. For new groups, leave out "
                "whole ones with by= (--by)."
            )
        if design.outcome_transform and not self.fit.model.family.support.discrete:
            column = design.outcome_transform.column
            notes.append(f"Note: the densities are of {column} itself, not {design.outcome_name}.")
        return notes

    def table(self) -> Any:
        """One row for each row or group of the table, in its kind of frame."""
        if self.rows is not None and self.rows.in_memory and not self.by:
            first, *others = self.rows.each(lambda table: table)
            if not others:
                return first.answer(self.columns)
        return super().table()

    def record(self) -> dict[str, Any]:
        names = "elpd", "se", "p_loo", "refitted", "unreliable", "ok", "verdict", "by", "notes"
        return {"formula": self.fit.formula} | {name: getattr(self, name) for name in names}

    def _describe(self) -> tuple[str, list[Block]]:
        figures = [
            ("Log predictive density (elpd)", number(self.elpd, self.se or None)),
            ("Its standard error", number(self.se, self.se or None)),
            ("Effective parameters", f"{self.p_loo:,.1f}"),
        ]
        how = f"Cross-validation by {self.by}" if self.by else "Leave-one-out cross-validation"
        return f"{how}: {self.fit.formula}", [TextTable((), figures), *self.notes, self.verdict]

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Each row's Pareto k, which is high where one row moves the posterior a lot."""
        unit = f"Position among the groups of {self.by}" if self.by else "Row"
        return plot_influence(self["pareto_k"], self["refitted"], self.limit, unit, ax)


class _Smoothed(NamedTuple):
    """Each unit's density left out and left in, its Pareto k and its weight, as (4, units).

    If the rows are in memory, they are ``chunks``, in which ``locate`` finds a unit.
    """

    figures: Floats
    limit: float
    chunks: list[ObservedRows]
    locate: Callable[[int], LeftOut]
    labels: dict[str, Sequence[str]]


def loo(fit: FittedRegression, data: Any, by: str | None, refits: int | None, rng: Seed) -> Loo:
    for require in (require_posterior, require_noise, require_likelihood):
        require(fit, "Cross-validation")
    require_names(by=by)
    used, random = fit.model.design.rows_used, generator(rng)
    if refits is None:
        refits = min(max(_REFIT_ROWS // used, _LEAST_REFITS), _MOST_REFITS)
    refits, rows = whole_number("refits", refits, least=0), fit.rows(data)
    cases = training_cases(fit, rows)
    with progress("Cross-validating") as report:
        if by is None:
            found = _by_row(fit, cases, report, random)
        else:
            found = _by_group(fit, rows, by, report, random)
    (elpd, within, shapes, weights), limit = found.figures, found.limit
    doubtful, refitted = np.flatnonzero(shapes > limit), np.zeros(len(elpd), dtype=bool)
    worst = doubtful[np.argsort(-shapes[doubtful], kind="stable")][: refits * bool(found.chunks)]
    with progress("Refitting") as report:
        for done, unit in enumerate(worst.tolist()):
            report(done / len(worst))
            out = found.locate(unit)
            if (density := log_density_without(fit, found.chunks, out, random)) is not None:
                jacobian = out.weights @ found.chunks[out.chunk].log_jacobian[out.rows]
                elpd[unit], refitted[unit] = density + jacobian, True
    total, se = weighted_total(elpd, weights)
    columns = {"elpd": elpd, "pareto_k": shapes, "weight": weights, "refitted": refitted}
    p_loo, left = weighted_total(within, weights)[0] - total, len(doubtful) - int(refitted.sum())
    return Loo(fit, rows, {**found.labels, **columns}, total, se, p_loo, limit, left, by)


def _by_row(
    fit: FittedRegression, cases: Chunks[ObservedRows], report: Report, rng: np.random.Generator
) -> _Smoothed:
    # With many rows, each barely moves the posterior, and few draws measure that. The total's
    # bias is about the number of parameters over twice the draws, so those set a floor.
    enough = max(_BUDGET / fit.model.design.rows_used, _LEAST_DRAWS, 2 * fit.model.size)
    few, every = (
        LinearPredictors(fit.model, thinned(fit, min(n, _MOST_DRAWS))) for n in (enough, np.inf)
    )
    chunks = list(cases.each(lambda chunk: chunk)) if cases.in_memory else []
    cavities = Cavities.of(fit, chunks[0], rng) if chunks else None
    work = partial(
        _smoothed, few=few, every=every, cavities=cavities, report=report if chunks else None
    )
    figures = np.concatenate(list(cases.each(work)), axis=1)

    def locate(row: int) -> LeftOut:
        starts = np.cumsum([0, *(chunk.given for chunk in chunks)])
        which = int(np.searchsorted(starts, row, side="right")) - 1
        own, at = chunks[which], row - int(starts[which])
        if own.encoded.kept is not None:
            at = int(np.count_nonzero(own.encoded.kept[:at]))
        return LeftOut(which, slice(at, at + 1), np.ones(1), min(float(own.weights[at]), 1.0))

    return _Smoothed(figures, most_reliable_shape(every.draws.shape[1]), chunks, locate, {})


def _by_group(
    fit: FittedRegression, rows: Chunks[Rows], by: str, report: Report, rng: np.random.Generator
) -> _Smoothed:
    model = fit.model
    table = model.design.read(rows.only([*model.design.columns, by]).to_table())
    if (kept := ObservedRows.of(model, table).encoded.kept) is not None:
        table = table.take(kept)
    groups = table.labels(by).used()
    if groups.missing.any() or len(groups.levels) < 2:
        blank = f"is blank in {table.place(int(groups.missing.argmax()))}"
        fault = blank if groups.missing.any() else "has one value"
        raise DataError(f"{quoted([by])} {fault}. Choose a column that puts each row in a group.")
    order = np.argsort(groups.codes, kind="stable")
    cases = ObservedRows.of(model, table.take(order))
    units = GroupLikelihood.each(cases, groups.codes[order].astype(np.intp), fit.answer.centre, rng)
    enough = np.clip(_BUDGET / 8 / cases.rows, _LEAST_DRAWS, _GROUP_DRAWS)
    linear = LinearPredictors(model, thinned(fit, enough))

    def smoothed(unit: GroupLikelihood) -> Floats:
        report(unit.rows.start / cases.rows)
        logs = unit(linear, seen=True) + cases.weights[unit.rows] @ cases.log_jacobian[unit.rows]
        return np.append(leave_out(logs[None], np.ones(1)), 1.0)

    def locate(group: int) -> LeftOut:
        def integrated(draws: Floats, seen: bool) -> Floats:
            return units[group](LinearPredictors(model, draws), seen)

        return LeftOut(0, units[group].rows, cases.weights[units[group].rows], 1.0, integrated)

    figures = np.array(parallel_map(smoothed, units)).T
    limit = most_reliable_shape(linear.draws.shape[1])
    return _Smoothed(figures, limit, [cases], locate, {"group": groups.levels})


def weighted_total(values: Floats, weights: Floats) -> tuple[float, float]:
    """The sum over the rows that are used, and its standard error."""
    used = weights > 0
    values, weights = values[used], weights[used]
    total = float(weights @ values)
    return total, math.sqrt(weights @ (values - total / weights.sum()) ** 2)


def _smoothed(
    cases: ObservedRows,
    few: LinearPredictors,
    every: LinearPredictors,
    cavities: Cavities | None,
    report: Report | None,
) -> Floats:
    """For each given row: its density left out and left in, its Pareto k, and its weight."""
    shares = np.minimum(cases.weights, 1.0)

    def block(rows: slice, linear: LinearPredictors = few) -> Floats:
        if report:
            report(rows.start / cases.rows)
        found = leave_out(cases.log_density(linear, rows), shares[rows])
        if cavities:
            found[::2] = leave_out(cavities.log_density(rows), shares[rows])[::2]
        return found

    blocks = in_blocks(block, cases.rows, few.draws.shape[1] * cases.model.linear_predictors)
    found = np.hstack([np.empty((3, 0)), *blocks])
    if few.draws.shape != every.draws.shape and not cavities:
        for row in np.flatnonzero(found[2] > _LOOK_AGAIN).tolist():
            found[:, row : row + 1] = block(slice(row, row + 1), every)
    found[:2] += cases.log_jacobian
    return cases.to_given(np.vstack([found, cases.weights]))
