"""Which slopes to shrink, and how widely: a short Gibbs run under a mixture of normals (BayesR).

That run (Erbe et al., 2012) treats the outcome as normal, and is not checked. It only sets the
relative widths of priors, under which the model itself is then fitted and checked.
"""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from credo.errors import ParameterError, quoted
from credo.numerics.arrays import Floats, Integers
from credo.numerics.compiling import loop
from credo.regression.layout import ParameterLayout
from credo.regression.passes.likelihood import LogLikelihood
from credo.regression.passes.rows import PackedRows
from credo.regression.penalised.shrinkage import Horseshoe, Ridge, ShrunkSlopes, SlopePrior
from credo.regression.problem import Problem
from credo.regression.solve import Plan

LEAST_SLOPES, ROWS_FOR_EACH = 20, 5
"""The default shrinks so many slopes or more, if they have fewer than so many rows each."""

_SLABS, _SWEEPS = 6, 1200


def with_shrinkage(problem: Problem, plan: Plan) -> Problem:
    """The problem with the slopes shrunk that the user, or else the default, would have so."""
    model, shrunk = problem.model, []
    asked = {key: own for key, own in plan.priors.items() if isinstance(own, SlopePrior)}
    for index, predictor in enumerate(model.predictors):
        prior, design = asked.pop(predictor.key, None), predictor.design
        if not (prior or (index == 0 and _shrinks_by_default(problem, plan))):
            continue
        slopes = predictor.slopes.reshape(len(predictor.prefixes), -1)
        named = np.isin(slopes, [j for j, name in enumerate(model.names) if name in plan.priors])
        columns = slopes[0, ~named.any(axis=0)] - predictor.coefficients[0, 0]
        if prior and not len(columns):
            raise ParameterError(f"{prior!r} has no slopes to shrink. Add terms, or leave it out.")
        # A factor of many levels is often there to be adjusted for, and not to predict.
        count = np.isin(columns, design.dense).sum()
        if prior or (count >= LEAST_SLOPES and model.design.total_weight < ROWS_FOR_EACH * count):
            alike = isinstance(prior, Ridge) or index or len(predictor.prefixes) > 1
            widths = np.ones(len(columns)) if alike else _widths(problem, columns)
            widths /= np.median(widths) if prior else np.sqrt(np.mean(widths**2))
            shrunk.append(ShrunkSlopes(index, prior, columns, widths))
    for key, prior in asked.items():
        raise ParameterError(
            f'{prior!r} is a prior for all the slopes. Give it as "coef", not {quoted([key])}.'
        )
    for prior in (each.prior for each in shrunk):
        if model.is_survey or plan.method == "mle":
            raise ParameterError(
                f'{prior!r} is a prior, which neither "mle" nor sampling weights can learn.'
            )
        if isinstance(prior, Horseshoe) and plan.method == "map":
            raise ParameterError("A horseshoe has no mode. Use the default method, or Ridge().")
    return replace(problem, model=replace(model, shrunk=tuple(shrunk))) if shrunk else problem


def _shrinks_by_default(problem: Problem, plan: Plan) -> bool:
    model = problem.model
    wide = len(model.design.dense) >= max(LEAST_SLOPES, model.design.total_weight / ROWS_FOR_EACH)
    return wide and plan.adapts and not ("coef" in plan.priors or plan.conjugate or model.is_survey)


def _widths(problem: Problem, columns: Integers) -> Floats:
    """Reduce least squares to as many rows as its rank, with the unshrunk columns taken out."""
    model, main = problem.model, problem.model.main
    layout = ParameterLayout(model, tail_allowed=False)
    rows = LogLikelihood.of(layout, problem.chunks.map(partial(PackedRows.of, layout)))
    value, scores, curvature = rows.gram
    own = layout.index[main.coefficients[0, columns]]
    others = np.setdiff1d(layout.index[main.coefficients[0]], own)
    inverse = np.linalg.pinv(curvature.head[np.ix_(others, others)], 1e-10, hermitian=True)
    mixed = curvature.head[np.ix_(own, others)]
    squares = -2 * value - scores[others] @ inverse @ scores[others]
    units = (main.column_scales / main.spans(model.design.total_weight))[columns]
    products = (curvature.head[np.ix_(own, own)] - mixed @ inverse @ mixed.T) * np.outer(
        units, units
    )
    values, vectors = np.linalg.eigh(products)
    if not (kept := values > 1e-9 * max(values[-1], 1.0)).any() or squares <= 0:
        return np.ones(len(own))
    roots, vectors = np.sqrt(values[kept]), vectors[:, kept].T
    y = vectors @ ((scores[own] - mixed @ inverse @ scores[others]) * units) / roots
    count = max(model.design.total_weight - len(others), len(y))
    rest = max(squares - y @ y, 1e-9 * squares)
    variances = _variances(roots[:, None] * vectors, y, rest, count)
    # The rows are used twice, so only a slope that stands well clear gets a width of its own.
    return np.sqrt(np.maximum(variances, 10 * np.median(variances)))


def _variances(x: Floats, y: Floats, rest: float, count: float) -> Floats:
    """Each slope's mean square, from rows ``x`` and ``y`` that leave ``rest`` of the squares."""
    rng, columns = np.random.default_rng(0), np.ascontiguousarray(x.T)
    norms, total, size = np.vecdot(columns, columns), y @ y + rest, len(columns)
    slabs = np.geomspace(0.01 / size, 0.5, _SLABS) * total / norms.mean()
    slopes, sums, residuals = np.zeros(size), np.zeros(size), y.copy()
    counts = size * slabs[0] / slabs
    for sweep in range(-_SWEEPS // 4, _SWEEPS):
        noise = (residuals @ residuals + rest + 0.01 * total) / rng.chisquare(count + 1)
        shares, counts = rng.gamma(counts + 1.0), np.zeros(_SLABS)
        random = rng.random(size), rng.standard_normal(size)
        _sweep(
            columns,
            norms,
            slabs,
            shares,
            noise,
            *random,
            slopes,
            residuals,
            counts,
            np.empty(_SLABS),
        )
        sums += slopes**2 * (sweep >= 0)
    return sums / _SWEEPS


@loop
def _sweep(
    columns: Floats,
    norms: Floats,
    slabs: Floats,
    shares: Floats,
    noise: float,
    uniforms: Floats,
    normals: Floats,
    slopes: Floats,
    residuals: Floats,
    counts: Floats,
    odds: Floats,
) -> None:
    """Draw each slope's component with the slope integrated out, and then the slope."""
    for j in range(len(slopes)):
        score = norms[j] * slopes[j]
        for i in range(len(residuals)):
            score += columns[j, i] * residuals[i]
        total, top = 0.0, 1 / (norms[j] + noise / slabs[-1])
        for k in range(len(slabs)):
            spread = 1 / (norms[j] + noise / slabs[k])
            total += (
                shares[k]
                * math.sqrt(spread / slabs[k])
                * math.exp(score**2 * (spread - top) / (2 * noise))
            )
            odds[k] = total
        k = 0
        while odds[k] < uniforms[j] * total:
            k += 1
        spread = 1 / (norms[j] + noise / slabs[k])
        change = score * spread + math.sqrt(noise * spread) * normals[j] - slopes[j]
        slopes[j] += change
        counts[k] += 1
        for i in range(len(residuals)):
            residuals[i] -= columns[j, i] * change
