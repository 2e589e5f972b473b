"""The rows that the rest of the table makes most surprising."""

from functools import partial
from typing import NamedTuple

import numpy as np

from credo.analysis.draws import in_blocks, thinned
from credo.analysis.pointwise import ObservedRows
from credo.data.chunks.base import Chunks
from credo.numerics.arrays import Floats
from credo.regression.fit import FittedRegression
from credo.regression.prediction.linear import LinearPredictors

MOST_OUTLIERS, _DRAWS = 10, 4096


class Outlier(NamedTuple):
    """``chance`` is the probability that any row of the table would lie so far out."""

    chance: float
    place: str


def outliers(fit: FittedRegression, cases: Chunks[ObservedRows]) -> list[Outlier]:
    """The few most surprising rows, in order."""
    middle, linear = (
        LinearPredictors(fit.model, fit.answer.centre),
        LinearPredictors(fit.model, thinned(fit, _DRAWS)),
    )
    parts = list(cases.each(partial(_furthest, middle, linear)))
    rows = sum(weight for weight, _ in parts)
    found = sorted(row for _, part in parts for row in part)[:MOST_OUTLIERS]
    return [Outlier(float(-np.expm1(rows * np.log1p(-tail))), place) for tail, place in found]


def _furthest(
    middle: LinearPredictors, linear: LinearPredictors, cases: ObservedRows
) -> tuple[float, list[Outlier]]:
    blocks = in_blocks(partial(_tails, cases, middle), cases.rows, 1)
    tails, found = np.concatenate([np.empty((0, 1)), *blocks])[:, 0], []
    for row in np.argsort(tails, kind="stable")[:MOST_OUTLIERS].tolist():
        # Importance weights take the row out of the posterior, which it has pulled towards itself.
        own = slice(row, row + 1)
        logs = -min(cases.weights[row], 1.0) * cases.log_density(linear, own)[0]
        tail = np.average(_tails(cases, linear, own)[0], weights=np.exp(logs - logs.max()))
        found.append(Outlier(float(np.fmin(tail, 1.0)), cases.outcome.place(row)))
    return float(cases.weights.sum()), found


def _tails(cases: ObservedRows, linear: LinearPredictors, rows: slice) -> Floats:
    """The probability of an outcome at least as far out as each row's, as (rows, S)."""
    inputs = linear.inputs(cases.encoded, rows)
    return cases.model.family.surprise(cases.y[rows, None], inputs, cases.known(rows))
