"""The rows that the rest of the table makes most surprising."""

from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from credo.analysis.cases import Cases, finite_shared
from credo.analysis.draws import centre, in_blocks, thinned
from credo.data.chunks.base import Chunks
from credo.distributions.continuous.normal import Normal
from credo.distributions.continuous.student_t import StudentT
from credo.distributions.counts.binomial import Binomial
from credo.distributions.counts.negative_binomial import NegativeBinomial
from credo.distributions.counts.poisson import Poisson
from credo.families.base import ENDLESS, Classes
from credo.families.counts import Counts
from credo.families.measured import Measured
from credo.numerics.arrays import Floats
from credo.regression.linear import Linear

if TYPE_CHECKING:
    from credo.regression.fit import Regression

MOST_OUTLIERS, _DRAWS = 10, 4096


class Outlier(NamedTuple):
    """``chance`` is the probability that any row of the table would lie so far out."""

    chance: float
    place: str


def outliers(fit: "Regression", cases: Chunks[Cases]) -> list[Outlier]:
    """The few most surprising rows, in order."""
    middle, linear = Linear(fit.model, centre(fit)), Linear(fit.model, thinned(fit, _DRAWS))
    parts = list(cases.each(partial(_furthest, middle, linear)))
    rows = sum(weight for weight, _ in parts)
    found = sorted(row for _, part in parts for row in part)[:MOST_OUTLIERS]
    return [Outlier(float(-np.expm1(rows * np.log1p(-tail))), place) for tail, place in found]


def _furthest(middle: Linear, linear: Linear, cases: Cases) -> tuple[float, list[Outlier]]:
    blocks = in_blocks(partial(_tails, cases, middle), cases.rows, 1)
    tails, found = np.concatenate([np.empty((0, 1)), *blocks])[:, 0], []
    for row in np.argsort(tails, kind="stable")[:MOST_OUTLIERS].tolist():
        # Importance weights take the row out of the posterior, which it has pulled towards itself.
        own = slice(row, row + 1)
        logs = -min(cases.weights[row], 1.0) * cases.log_density(linear, own)[0]
        tail = np.average(_tails(cases, linear, own)[0], weights=np.exp(logs - logs.max()))
        found.append(Outlier(float(np.fmin(tail, 1.0)), cases.outcome.place(row)))
    return float(cases.weights.sum()), found


def _tails(cases: Cases, linear: Linear, rows: slice) -> Floats:
    """The probability of an outcome at least as far out as each row's, as (rows, S)."""
    likelihood, y = cases.model.likelihood, cases.y[rows, None]
    shared = finite_shared(linear)
    mean = likelihood.mean(linear(cases.encoded, rows), shared)
    if isinstance(likelihood, Classes):
        own = np.take_along_axis(mean, y.astype(np.intp)[None], axis=0)
        return np.asarray((mean * (mean <= own)).sum(axis=0))
    outcome: Any
    if isinstance(likelihood, Measured):
        outcome = StudentT(shared[1], 0, 1) if len(shared) > 1 else Normal(0, 1)
        return np.asarray(2 * outcome.sf(abs(y - mean) / (shared[0] * cases.errors[rows, None])))
    if isinstance(likelihood, Counts):
        mean = mean.clip(0, ENDLESS)
        outcome = NegativeBinomial(shared[0], mean=mean) if len(shared) else Poisson(mean)
    elif cases.model.trials:
        outcome = Binomial(cases.trials[rows, None], mean)
    else:
        return np.where(y > 0, mean, 1 - mean)
    return np.asarray(2 * np.minimum(outcome.cdf(y), outcome.sf(y - 1)).clip(max=0.5))
