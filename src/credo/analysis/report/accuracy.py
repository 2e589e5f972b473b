"""A holdout score for the report: fit again to four fifths of the rows, and predict the rest."""

from dataclasses import replace

import numpy as np

from credo.analysis.comparison.score import Score, score, split
from credo.analysis.pointwise import cases_of, held_out
from credo.analysis.training import problem_of, recounted
from credo.data.chunks.base import Chunks
from credo.data.table import Table
from credo.display.summary import Block, number
from credo.errors import DataError, FitError
from credo.formula.learn.counts import RowCounts
from credo.regression.fit import FittedRegression
from credo.regression.solve import solve

_LEAST_ROWS = 50


def held_out_scores(
    fit: FittedRegression, rows: Chunks[Table], rng: np.random.Generator
) -> list[Block]:
    """The scores, after a sentence on how they were found."""
    design, without = fit.model.design, "The page has no holdout score"
    if design.rows_used < _LEAST_ROWS:
        raise FitError(f"{without}, as that takes at least {_LEAST_ROWS} rows.")
    kept, held = split(rows.only(design.columns), 0.2, rng)
    try:
        model = recounted(fit.model, kept.reduce(design.count, RowCounts.merge), kept)
        answer = solve(problem_of(model, cases_of(model, kept)), fit.plan, rng)
        if not answer.diagnostics.ok:
            raise FitError(answer.diagnostics.verdict)
        found = score(replace(fit, model=model, answer=answer), held, fit.prob, rng)
    except (DataError, FitError) as error:
        raise FitError(f"{without}, as a fit to four fifths of the rows failed: {error}") from None
    how = (
        f"The model was fitted again without {found.count:,} random rows, and then predicted them."
    )
    if model.grouped:
        how += " Most are of groups that it had seen. For new groups, use loo(by=)."
    return [how, _against_a_guess(found, held), found.summary().blocks[0], *found.notes]


def _against_a_guess(found: Score, held: Chunks[Table]) -> str:
    """The main score, beside that of the best guess that is the same for every row."""
    if "confusion" in found.tables:
        _, *counts = found.tables["confusion"].values()
        share = np.sum(counts, axis=0).max() / np.sum(counts)
        return (
            f"Its likeliest class is right {found.accuracy:.0%} of the time. Always guessing "
            f"their commonest class is right {share:.0%} of the time."
        )
    if found.concordance > 0:
        return (
            f"Of two such rows, it knows which has the event first {found.concordance:.0%} of the "
            "time. A guess is right half the time."
        )
    cases, _ = held_out(found.fit.model, held.to_table())
    if cases.encoded.censoring:
        return ""
    y = cases.y if cases.encoded.original is None else cases.encoded.original
    spread = np.sqrt(np.cov(y, aweights=cases.weights, ddof=0))
    return (
        f"Its predictions typically miss by {number(found.rmse)} (the root mean square error). "
        f"Guessing the mean for every row misses by {number(float(spread))}."
    )
