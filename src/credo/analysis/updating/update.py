"""Add rows to a fit, with its design and priors frozen at the first one."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from credo.analysis.pointwise import cases_of
from credo.analysis.population import beside_predictors
from credo.analysis.training import problem_of, recounted, training_cases
from credo.analysis.updating.joined import Joined
from credo.analysis.updating.sequential_update import CannotCarry, carried
from credo.data.chunks.base import Chunks
from credo.data.columns import Numbers
from credo.data.read import as_chunks
from credo.data.table import Table
from credo.errors import DataError, FitError, ParameterError
from credo.formula.learn.counts import RowCounts
from credo.inference.answer import Answer
from credo.numerics.arrays import Floats, Seed, generator
from credo.numerics.keywords import require_names
from credo.regression.fit import FittedRegression
from credo.regression.model import Model
from credo.regression.solve import solve
from credo.statistics.reading import read_weights, repeated

# Up to so many rows, in so many tables, fitting those at hand again costs little.
_MOST_REFITTED, _MOST_PARTS = 100_000, 16


def update(
    fit: FittedRegression,
    anchors: Floats | None,
    more: object,
    data: object,
    weights: str | None,
    rng: Seed,
) -> dict[str, Any]:
    """The fields of the fit that change."""
    if fit.model.is_survey:
        raise ParameterError(
            "A survey's weights and clusters describe one whole sample, so rows cannot be added. "
            "Fit all the rows together, with weights made for them all."
        )
    model, new, random = fit.model, as_chunks(more), generator(rng)
    if weights is not None:
        require_names(weights=weights)
        new = new.only([*filter(new.find, model.design.columns), weights])
        new = new.map(partial(_weighed, model, weights))
    added = new.only(model.design.columns).reduce(model.design.count, RowCounts.merge)
    if not added.used:
        raise DataError("No new row has all the values that the model needs. Check the table.")
    counts = model.design.counts.merge(added)
    earlier = fit.rows(data) if data is not None or fit._tables is not None else None
    names = dict.fromkeys([*model.design.variables, *beside_predictors(model)])
    every = None if earlier is None else Joined([earlier, new], [*names])
    cheap = every and len(every.parts) <= _MOST_PARTS and model.design.rows_used <= _MOST_REFITTED
    if data is None and not cheap:
        try:
            answer, anchors = _from_posterior(fit, anchors, new, added, random)
            model = recounted(model, counts)
            return {"model": model, "answer": answer, "_tables": every, "anchors": anchors}
        except CannotCarry as cause:
            if every is None:
                raise FitError(
                    f"This update needs the earlier rows, because {cause}. Pass them as data= "
                    "(--data)."
                ) from None
    assert every is not None
    training_cases(fit, earlier)
    model = recounted(model, counts, every)
    answer = solve(problem_of(model, cases_of(model, every)), fit.plan, random)
    note = f"Updated with {added.used:,} more rows, by fitting all the rows with the first priors."
    answer = replace(answer, notes=(*answer.notes, note), inherited=0.0)
    return {"model": model, "answer": answer, "_tables": every, "anchors": None}


def _from_posterior(
    fit: FittedRegression,
    anchors: Floats | None,
    new: Chunks[Table],
    added: RowCounts,
    rng: np.random.Generator,
) -> tuple[Answer, Floats | None]:
    if fit.model.scaled:  # Before the new rows are read, as they may bring new groups.
        raise CannotCarry("a posterior with group effects or learned scales is far from Gaussian")
    model = recounted(fit.model, added)
    problem = problem_of(model, cases_of(model, new))
    if fit.plan.conjugate is not None and fit.method == "posterior":
        answer = solve(problem, replace(fit.plan, conjugate=fit.posterior), rng)
        evidence = fit.answer.log_evidence + answer.log_evidence
        note = f"Updated with {added.used:,} more rows, exactly."
        return replace(answer, notes=(note,), inherited=0.0, log_evidence=evidence), None
    answer, anchors = carried(fit, anchors, problem, rng)
    error = max(answer.inherited or 0, 0.01)
    note = (
        f"Updated with {added.used:,} more rows, with a Gaussian approximation of the earlier "
        f"posterior as the prior. Means are within about {error:.2f} sd of those from all the "
        f"rows, and sds within about {error:.0%}, beside Monte Carlo error."
    )
    return replace(answer, notes=(note,)), anchors


def _weighed(model: Model, weights: str, table: Table) -> Table:
    """The table with its ``weights`` as the model's own, or if it has none, as repeated rows."""
    values = np.nan_to_num(np.asarray(read_weights(table, weights)))
    if model.weights is not None:
        return table.replace(model.weights, Numbers(values))
    return table.take(repeated(values, "a regression that was fitted without any"))
