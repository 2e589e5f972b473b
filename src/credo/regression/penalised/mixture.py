"""The posterior of a linear model whose slopes have the default mixture prior (BSLMM)."""

import math
from dataclasses import replace

import numpy as np
from scipy.linalg import eigh, lapack

from credo.distributions.continuous.flat import Flat
from credo.distributions.continuous.normal import Normal
from credo.errors import LimitError
from credo.inference.answer import Answer
from credo.inference.diagnostics.convergence import convergence
from credo.inference.diagnostics.verdict import Diagnostics
from credo.inference.hmc.sampler import MOST_VALUES, Effort
from credo.numerics.arrays import Floats, Integers
from credo.numerics.linalg.matrices import Affine, Entries, dense, from_parts
from credo.numerics.simd.vectors import padded
from credo.numerics.threads import parallel_map
from credo.progress import progress
from credo.regression.context import FitContext
from credo.regression.layout import ParameterLayout
from credo.regression.penalised.mixture_chain import Axes, Chain, ScalePriors
from credo.regression.penalised.shrinkage import SLABS
from credo.regression.priors import WIDTH, Priors

_CHAINS, _DRAWS, _NEIGHBOURS = 8, 400, 6
_GRID, _SCALE_RANGE = 8192, (1e-7, 1e4)  # In the outcome's sds.
_EXACT = (
    "The predictors give the outcome exactly, so sigma is 0 but for rounding. Is the outcome one "
    "of them, or are rows repeated?"
)


def can_mix(priors: Priors) -> bool:
    """Whether the shrunk slopes are the only random effects, and all else is normal."""
    model = priors.model
    given = (j for j in (*priors.own, *priors.fixed) if j < model.coefficient_count)
    normal = all(type(priors.own.get(j)) is Normal for j in given)
    return model.has_sufficient_statistics and not model.se and len(model.scaled) == 1 and normal


def mixture_posterior(context: FitContext, effort: Effort, rng: np.random.Generator) -> Answer:
    """Draws of the whole slopes, with their checks."""
    return _sampled(context, effort, rng)[0]


def large_parts(
    context: FitContext, effort: Effort, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Centred draws that lack the small parts, and the move that a unit of each of those makes."""
    _, states, to_theta = _sampled(context, effort, rng)
    layout, whole = context.rows.layout, np.vstack([*states]).T
    whole[-2:], shrunk = np.exp(whole[-2:]), len(layout.model.penalties[0].effects)
    moves = dense(layout.to_centred.matrix @ to_theta.matrix[:, :shrunk]) / layout.model.unit
    return _centred(layout, to_theta, whole), moves


def _centred(layout: ParameterLayout, to_theta: Affine, whole: Floats) -> Floats:
    return np.vstack([layout.to_centred(to_theta(whole[:-1])), whole[-1] * layout.model.unit])


def _sampled(
    context: FitContext, effort: Effort, rng: np.random.Generator
) -> tuple[Answer, Floats, Affine]:
    """Double the sweeps for each draw until the checks pass, or the effort is spent."""
    priors, half = context.priors, math.ceil(max(_DRAWS, effort.draws / _CHAINS) / 2)
    if 2 * half * _CHAINS * priors.model.size > MOST_VALUES:
        raise LimitError("So many draws would take more than the limit of 4 GB. Ask for fewer.")
    (axes, to_theta), scales = _reduced(context), _scale_priors(priors)
    chains = [Chain(axes, scales, stream) for stream in rng.spawn(_CHAINS)]
    # About 30 seconds' worth, but enough for a usual posterior however costly a sweep is.
    cost = 2 * half * _CHAINS * (2e-10 * axes.columns.size + 5e-6)
    most = max(32, 30 / cost) * effort.multiple

    def drawn(count: int, sweeps: int) -> Floats:
        return np.stack(parallel_map(lambda chain: chain.run(count, sweeps), chains))

    def centred(index: int) -> Floats:
        return _centred(context.rows.layout, to_theta, chains[index].completed(states[index]))

    with progress("Sampling") as report:
        sweeps, states = 2, drawn(3 * half, 2)[:, half:]
        while True:
            # The two scales mix most slowly, and cost little to check.
            last, checks = 2 * sweeps > most, _checks(np.ascontiguousarray(states[..., -2:].T))
            if last or checks.ok or math.isnan(checks.r_hat):
                draws = np.stack(parallel_map(centred, range(_CHAINS)), axis=2)
                checks = _checks(priors.judged(draws.reshape(len(draws), -1)).reshape(draws.shape))
                if last or checks.ok:
                    break
            report(math.log(sweeps := 2 * sweeps) / math.log(2 * most))
            states = np.hstack([states[:, 1::2], drawn(half, sweeps)])
    vanished = states[..., -2].mean() < math.log(10 * _SCALE_RANGE[0])
    notes = *context.notes, *[_EXACT] * bool(vanished and priors.model.scale not in priors.fixed)
    return Answer(draws, checks, notes, freedoms=np.full(1, math.nan)), states, to_theta


def _checks(draws: Floats) -> Diagnostics:
    return replace(Diagnostics.of_chains(convergence(draws), 0), route="gibbs")


def _reduced(context: FitContext) -> tuple[Axes, Affine]:
    """The rows on their principal axes, and the map from a chain's coefficients and sigma to θ."""
    layout, model = context.rows.layout, context.priors.model
    [penalty], (matrix, shift) = model.penalties, layout.to_centred
    others = np.setdiff1d(np.arange(model.coefficient_count), penalty.effects)
    own, rest = layout.index[penalty.effects], layout.index[others]
    units = penalty.weights * model.unit / matrix[penalty.effects, own]

    # Each of the other coefficients gives way to the combination that its prior is on.
    combinations, means, precisions = _normal_priors(context.priors, others)
    inverse = np.linalg.inv((in_theta := combinations @ matrix)[:, rest])
    follow, base = -inverse @ in_theta[:, own] * units, np.zeros(model.size)
    base[rest] = inverse @ (means - combinations @ shift)
    x, y = _fewest_rows(context)
    shrunk, free = x[:, own] * units + x[:, rest] @ follow, x[:, rest] @ inverse

    # They are then turned to be independent in the prior, and nearly so given the rows.
    values, vectors = np.linalg.eigh(shrunk @ shrunk.T)
    values, turned = values.clip(0), vectors.T @ free
    information = turned.T @ (turned / (1 + values / (np.median(values) or 1.0))[:, None])
    precisions, basis = eigh(np.diag(precisions), information + np.diag(precisions))

    lanes = 0, padded(len(y)) - len(y)
    rows = np.pad(
        np.column_stack([shrunk, free @ basis, y - x @ base]).T @ vectors, [(0, 0), lanes]
    )
    spare = float(context.rows.shared_term.weights.sum()) - rows.shape[1]
    neighbours = _neighbours(shrunk)
    axes = Axes(rows[:-1], rows[-1], np.pad(values, lanes), neighbours, precisions.clip(0), spare)
    parts: list[Entries] = [
        (own, np.arange(len(own)), units),
        (rest[:, None], np.arange(model.size - 1), np.hstack([follow, inverse @ basis])),
        (layout.index[model.shared], model.size - 1, 1.0),
    ]
    return axes, Affine(from_parts(parts, model.size), base)


def _normal_priors(priors: Priors, positions: Integers) -> tuple[Floats, Floats, Floats]:
    """What these coefficients' priors are on, with their means and precisions. A flat one has 0."""
    rows, (means, precisions) = dense(priors.to_defaults[positions]), np.zeros((2, len(positions)))
    for own, prior, default in priors.terms:
        if own[0] < priors.model.coefficient_count:
            at = positions.searchsorted(own)
            means[at], precisions[at] = prior.mean, prior.sd**-2.0
            rows[at] = rows[at] if default else dense(priors.model.to_printed[own])
    return rows, means, precisions


def _fewest_rows(context: FitContext) -> tuple[Floats, Floats]:
    """Columns and an outcome with the same sums of products, by a pivoted Cholesky factor."""
    value, scores, curvature = context.rows.gram
    products = np.block([[curvature.head, scores[:, None]], [scores, -2 * value]])
    factor, pivots, rank, _ = lapack.dpstrf(products.T, overwrite_a=True)
    rows = np.triu(factor[:rank])[:, pivots.argsort()]
    return rows[:, :-1], rows[:, -1]


def _neighbours(columns: Floats) -> Integers:
    """The few columns that each is most correlated with."""
    directions = columns / np.linalg.norm(columns, axis=0).clip(1e-100)
    alike = abs(directions.T @ directions)
    np.fill_diagonal(alike, -1.0)
    return np.ascontiguousarray(alike.argpartition(-_NEIGHBOURS)[:, -_NEIGHBOURS:])


def _scale_priors(priors: Priors) -> ScalePriors:
    model, [penalty] = priors.model, priors.model.penalties
    [(position, sigma)] = model.constant_parameters.items()
    known = {int(term.positions[0]): term.distribution for term in priors.terms}
    known[penalty.start] = priors.on_scales.get(penalty.start, priors.sd_defaults(penalty)[0])
    densities, ends = np.zeros((2, _GRID)), np.empty((2, 2))
    for k, (j, unit) in enumerate([(position, model.unit_of(sigma)), (penalty.start, model.unit)]):
        bounds = [priors.fixed[j]] * 2 if j in priors.fixed else priors.bounds(j)
        ends[k] = np.log(np.divide(bounds, unit).clip(*_SCALE_RANGE))
        if j not in priors.fixed:
            grid = np.linspace(ends[k, 0], ends[k, 1], _GRID)
            densities[k] = grid + known.get(j, Flat()).logpdf(unit * np.exp(grid))
    # A check of sensitivity stretches the large parts' prior as it does the small ones'.
    stretch = priors.typical_sds(penalty) / Priors.typical_sds(priors, penalty)
    return ScalePriors(densities, ends, stretch * WIDTH * SLABS)
