"""Leave-one-out cross-validation: how well the model predicts each row from the others."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from credo.analysis.draws import in_blocks, require_noise, require_posterior, thinned
from credo.analysis.pointwise import ObservedRows
from credo.analysis.result import Result
from credo.analysis.training import problem_of, recounted, training_cases
from credo.data.chunks.base import Chunks
from credo.display.summary import Block, Table, number
from credo.errors import FitError
from credo.inference.diagnostics.psis import leave_out, most_reliable_shape
from credo.numerics.arrays import Floats, Seed, generator, whole_number
from credo.progress import progress
from credo.regression.fit import FittedRegression
from credo.regression.linear import LinearPredictors
from credo.regression.solve import solve

if TYPE_CHECKING:
    from matplotlib.axes import Axes


_MOST_DRAWS, _LEAST_DRAWS, _BUDGET = 16_384, 400, 2**27  # The budget is in rows times draws.
_LOOK_AGAIN = 0.5  # The Pareto k from which a row gets all the draws.
_MOST_REFITS, _LEAST_REFITS, _REFIT_ROWS = 30, 3, 1_000_000


@dataclass(frozen=True, eq=False, repr=False)
class Loo(Result):
    """``elpd`` is the sum of the rows' log densities, each predicted without that row.

    ``se`` is its standard error, and ``p_loo`` the effective number of parameters. The columns
    have one entry for each row of the table, which is NaN where the fit dropped the row.
    ``unreliable`` counts the rows whose Pareto k passed ``limit`` and that were not refitted.
    """

    elpd: float
    se: float
    p_loo: float
    limit: float
    unreliable: int

    @property
    def ok(self) -> bool:
        """Whether every row's figure can be relied on."""
        return not self.unreliable and self.diagnostics.ok

    @property
    def refitted(self) -> int:
        """How many rows were left out exactly, by fitting again."""
        return int(self.columns["refitted"].sum())

    @property
    def verdict(self) -> str:
        refitted = f"{self.refitted:,} refitted exactly"
        if self.unreliable:
            return (
                f"UNRELIABLE, and probably too high: rows with Pareto k above {self.limit:.2g}: "
                f"{self.unreliable:,} left as they are, {refitted}. Allow more with refits= "
                "(--refits), which needs data that fits in memory."
            )
        if self.refitted:
            return f"Reliable: rows with Pareto k above {self.limit:.2g}: {refitted}."
        return f"Reliable: every row's Pareto k is below {self.limit:.2g}."

    def table(self) -> Any:
        """One row for each row of the table, in its kind of frame."""
        if self.rows is not None and self.rows.in_memory:
            first, *others = self.rows.each(lambda table: table)
            if not others:
                return first.answer(self.columns)
        return super().table()

    def record(self) -> dict[str, Any]:
        names = "elpd", "se", "p_loo", "refitted", "unreliable", "ok", "verdict"
        return {"formula": self.fit.formula} | {name: getattr(self, name) for name in names}

    def _describe(self) -> tuple[str, list[Block]]:
        figures = [
            ("Log predictive density (elpd)", number(self.elpd, self.se or None)),
            ("Its standard error", number(self.se, self.se or None)),
            ("Effective parameters", f"{self.p_loo:,.1f}"),
        ]
        title = f"Leave-one-out cross-validation: {self.fit.formula}"
        return title, [Table((), figures), self.verdict]

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Each row's Pareto k, which is high where one row moves the posterior a lot."""
        from credo.analysis.plots import plot_influence

        return plot_influence(self.columns["pareto_k"], self.columns["refitted"], self.limit, ax)


def loo(fit: FittedRegression, data: Any, refits: int | None, rng: Seed) -> Loo:
    require_posterior(fit, "Cross-validation")
    require_noise(fit, "Cross-validation")
    used, random = fit.model.design.rows_used, generator(rng)
    if refits is None:
        refits = min(max(_REFIT_ROWS // used, _LEAST_REFITS), _MOST_REFITS)
    refits, rows = whole_number("refits", refits, least=0), fit.rows(data)
    cases = training_cases(fit, rows)
    # With many rows, each barely moves the posterior, and few draws measure that. The total's
    # bias is about the number of parameters over twice the draws, so those set a floor.
    enough = max(_BUDGET / used, _LEAST_DRAWS, 2 * fit.model.size)
    few, every = (
        LinearPredictors(fit.model, thinned(fit, min(n, _MOST_DRAWS))) for n in (enough, np.inf)
    )
    with progress("Cross-validating") as report:
        local = report if cases.in_memory else None
        parts = list(cases.each(partial(_smoothed, few=few, every=every, report=local)))
    elpd, within, shapes, weights = np.concatenate(parts, axis=1)

    limit = most_reliable_shape(every.draws.shape[1])
    doubtful, refitted = np.flatnonzero(shapes > limit), np.zeros(len(elpd), dtype=bool)
    if cases.in_memory:
        chunks = list(cases.each(lambda chunk: chunk))
        with progress("Refitting") as report:
            worst = doubtful[np.argsort(-shapes[doubtful], kind="stable")][:refits]
            for done, row in enumerate(worst.tolist()):
                report(done / len(worst))
                if (exact := _without(fit, chunks, row, random)) is not None:
                    elpd[row], refitted[row] = exact, True
    total, se = weighted_total(elpd, weights)
    columns = {"elpd": elpd, "pareto_k": shapes, "weight": weights, "refitted": refitted}
    p_loo = weighted_total(within, weights)[0] - total
    return Loo(fit, rows, columns, total, se, p_loo, limit, len(doubtful) - int(refitted.sum()))


def weighted_total(values: Floats, weights: Floats) -> tuple[float, float]:
    """The sum over the rows that are used, and its standard error."""
    used = weights > 0
    values, weights = values[used], weights[used]
    total = float(weights @ values)
    return total, math.sqrt(weights @ (values - total / weights.sum()) ** 2)


def _smoothed(
    cases: ObservedRows, few: LinearPredictors, every: LinearPredictors, report: Any
) -> Floats:
    """For each given row: its density left out and left in, its Pareto k, and its weight."""
    shares = np.minimum(cases.weights, 1.0)

    def block(rows: slice, linear: LinearPredictors = few) -> Floats:
        if report:
            report(rows.start / cases.rows)
        return leave_out(cases.log_density(linear, rows), shares[rows])

    blocks = in_blocks(block, cases.rows, few.draws.shape[1] * cases.model.linear_predictors)
    found = np.hstack([np.empty((3, 0)), *blocks])
    if few.draws.shape != every.draws.shape:
        for row in np.flatnonzero(found[2] > _LOOK_AGAIN).tolist():
            found[:, row : row + 1] = block(slice(row, row + 1), every)
    return cases.to_given(np.vstack([found, cases.weights]))


def _without(
    fit: FittedRegression, chunks: list[ObservedRows], row: int, rng: np.random.Generator
) -> float | None:
    """The log density of a row of the table under a fit without it, if that passes its checks."""
    starts = np.cumsum([0, *(chunk.given for chunk in chunks)])
    which = int(np.searchsorted(starts, row, side="right")) - 1
    own, at = chunks[which], row - int(starts[which])
    if own.encoded.kept is not None:
        at = int(np.count_nonzero(own.encoded.kept[:at]))
    weights, counts = own.weights.copy(), fit.model.design.counts
    weights[at] -= (share := min(weights[at], 1.0))
    left = counts.weight - share * own.trials[at]
    if left <= 0:
        return None
    fewer = replace(own, outcome=own.outcome._replace(weights=weights))
    rest = Chunks[ObservedRows]([*chunks[:which], fewer, *chunks[which + 1 :]], ())
    model = recounted(fit.model, counts._replace(weight=left))
    try:
        refit = replace(fit, answer=solve(problem_of(model, rest), fit.plan, rng))
    except FitError:  # Under flat priors, the other rows may not determine every coefficient.
        return None
    logs = own.log_density(LinearPredictors(fit.model, thinned(refit)), slice(at, at + 1))[0]
    density = float(np.logaddexp.reduce(logs)) - math.log(len(logs))
    return density if refit.diagnostics.ok and math.isfinite(density) else None
