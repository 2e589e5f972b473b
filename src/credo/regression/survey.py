"""Design-based variances for sampling weights, by linearisation (Binder, 1983).

The weighted fit is a pseudo-likelihood's. Its variance is the sandwich H⁻¹ (J + P) H⁻¹, where J is
that of the clusters' scores within strata, and P is the priors' part of the curvature H. A
posterior's draws are mapped linearly to that variance, as in Williams and Savitsky (2021).
"""

import math
from collections import Counter
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeAlias

import numpy as np

from credo.errors import DataError, FitError, quoted
from credo.formula.design import Encoded
from credo.inference.answer import Answer
from credo.inference.fit import Optimum, point_estimate
from credo.numerics.arrays import Floats, Integers
from credo.numerics.linalg.curvature import Factor
from credo.numerics.optimize.newton import Mode
from credo.numerics.simd.vectors import padded
from credo.numerics.threads import ranges
from credo.regression.context import FitContext
from credo.regression.coordinates import coordinates_of
from credo.regression.model import Model
from credo.regression.passes.pointwise import RowDensities
from credo.regression.prediction.linear import LinearPredictors
from credo.regression.priors import Priors
from credo.regression.problem import Chunk, Problem

_STEP = 1e-3  # In sds, for the scores as central differences.
_BLOCK = 2**20  # Rows times points.
_UNMEASURED = 0.05  # A design effect this small shows that the fit has absorbed the residuals.

Unit: TypeAlias = tuple[str, str]
"""A stratum and a cluster in it. Without clusters, the second is empty and stands for all rows."""


@dataclass
class _Scores:
    """Each unit's total score, and the sum of the rows' outer products if they are the units."""

    totals: dict[Unit, Floats]
    products: Floats

    def merge(self, other: "_Scores") -> "_Scores":
        more = {unit: self.totals.get(unit, 0.0) + total for unit, total in other.totals.items()}
        return _Scores(self.totals | more, self.products + other.products)


def design_based(
    problem: Problem, priors: Priors, answer: Answer, rng: np.random.Generator
) -> Answer:
    """``answer``, with the uncertainty that comes from how the rows were sampled."""
    if answer.diagnostics.route == "exact":  # With no residuals, no sample would differ.
        return answer
    context, sampled = FitContext.of(problem, priors), answer.estimate is None
    parametrisation = context.parametrisation
    parameters, points = coordinates_of(
        parametrisation, answer.centred.reshape(len(answer.centred), -1)
    )
    target, centre = context.target(jacobian=sampled).over(parameters), points.mean(axis=1)
    if (factor := target.expand(centre).curvature.factor()) is None:
        raise FitError(
            "The weighted fit is too far from Gaussian for design-based errors. Drop terms, merge "
            "rare levels, or give firmer priors."
        )
    axes = factor.unwhiten(np.eye(len(centre)))
    ends = np.repeat(centre[:, None], padded(2 * len(centre)), axis=1)
    ends[:, : 2 * len(centre)] += _STEP * np.hstack([axes, -axes])
    linear = LinearPredictors(problem.model, parametrisation.centred(ends, parameters))
    scores, freedom = _score_variance(problem, linear, len(centre))
    variance = scores + axes.T @ (target.transform.prior_expansion(centre).curvature @ axes)
    notes = answer.notes
    if not sampled:
        root = axes @ _square_root(variance)
        mode = Mode(
            centre,
            0.0,
            Factor(root.T, np.empty((0, len(root))), np.empty((0, 1, 1))),
            "converged",
            centre,
        )
        found = point_estimate(Optimum(target, mode), parametrisation.readout)
        return replace(
            found, notes=notes, estimate=answer.estimate, loglik=answer.loglik, freedom=freedom
        )

    effects, directions = np.linalg.eigh(scores)
    if (unmeasured := directions[:, effects < _UNMEASURED]).size:
        rest = np.eye(len(centre)) - unmeasured @ unmeasured.T
        variance = rest @ variance @ rest + unmeasured @ unmeasured.T
        notes += (
            f"Too few sampling units inform {unmeasured.shape[1]:,} of the {len(centre):,} "
            "directions among the parameters, which keep the model's own uncertainty.",
        )
    white = _square_root(variance) @ np.linalg.solve(axes, points - centre[:, None])
    white *= np.sqrt(freedom / rng.chisquare(freedom, white.shape[1]))  # J is itself uncertain.
    draws = parametrisation.centred(centre[:, None] + axes @ white, parameters)
    return replace(
        answer,
        drawn=draws.reshape(answer.centred.shape),
        notes=notes,
        log_density=None,
        freedom=freedom,
    )


def _square_root(matrix: Floats) -> Floats:
    values, vectors = np.linalg.eigh(matrix)
    return np.asarray((vectors * np.sqrt(values.clip(0))) @ vectors.T)


def _score_variance(problem: Problem, linear: LinearPredictors, size: int) -> tuple[Floats, float]:
    """J along the axes whose ends ``linear`` has, and its degrees of freedom."""
    model = problem.model
    rows = sum(problem.chunks.each(partial(_count_rows, model)), Counter[Unit]())
    counts = (
        Counter(stratum for stratum, _ in rows)
        if model.roles.clusters
        else {s: n for (s, _), n in rows.items()}
    )
    if lonely := sorted(stratum for stratum, count in counts.items() if count < 2):
        where = f"the stratum {quoted(lonely, 3)}" if model.roles.strata else "the table"
        raise DataError(
            f"There is only one {'cluster' if model.roles.clusters else 'row'} in {where}, so its "
            "sampling variance cannot be measured. Merge it with a similar stratum."
        )
    factors = {stratum: count / (count - 1) for stratum, count in counts.items()}
    found = problem.chunks.reduce(partial(_scores, linear, size, factors), _Scores.merge)
    variance, sums = found.products, dict.fromkeys(counts, np.zeros(size))
    for (stratum, _), total in found.totals.items():
        sums[stratum] = sums[stratum] + total
    if model.roles.clusters:
        totals = np.array([total * math.sqrt(factors[s]) for (s, _), total in found.totals.items()])
        variance = totals.T @ totals
    means = np.array([total / math.sqrt(counts[s] - 1) for s, total in sums.items()])
    return variance - means.T @ means, float(sum(counts.values()) - len(counts))


def _units(model: Model, encoded: Encoded) -> tuple[list[Unit], Integers]:
    """A chunk's units, and each row's position among them."""
    codes = np.zeros(encoded.rows, np.int64)
    levels: list[tuple[str, ...]] = []
    for name in (model.roles.strata, model.roles.clusters):
        own, names = (
            (encoded.labels[name].codes, encoded.labels[name].levels) if name else (0, ("",))
        )
        codes, levels = codes * len(names) + own, [*levels, names]
    distinct, positions = np.unique(codes, return_inverse=True)
    pairs = (divmod(code, len(levels[1])) for code in distinct.tolist())
    return [(levels[0][stratum], levels[1][cluster]) for stratum, cluster in pairs], positions


def _count_rows(model: Model, chunk: Chunk) -> Counter[Unit]:
    units, positions = _units(model, chunk[0])
    return Counter(dict(zip(units, np.bincount(positions).tolist(), strict=True)))


def _scores(
    linear: LinearPredictors, size: int, factors: dict[str, float], chunk: Chunk
) -> _Scores:
    (encoded, outcome), model = chunk, linear.model
    assert outcome.weights is not None
    densities, (units, positions) = RowDensities(model, encoded, outcome), _units(model, encoded)
    row_factors = np.array([factors[stratum] for stratum, _ in units])[positions]
    totals, products = np.zeros((len(units), size)), np.zeros((size, size))
    for piece in ranges(encoded.rows, _BLOCK // linear.draws.shape[1] + 1):
        logs = densities(linear, rows := slice(*piece))
        scores = (
            (logs[:, :size] - logs[:, size : 2 * size]) * outcome.weights[rows, None] / (2 * _STEP)
        )
        np.add.at(totals, positions[rows], scores)
        if not model.roles.clusters:
            products += (scores.T * row_factors[rows]) @ scores
    return _Scores(dict(zip(units, totals, strict=True)), products)
