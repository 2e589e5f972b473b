"""Carry a saved posterior forward as a Gaussian prior, and measure the error that this makes.

The Gaussian is the quadratic that best fits the log density at the saved draws. What it leaves,
δ, is mostly cubic. To first order it acts on the new posterior as a slope E[∇δ], which the same
draws give, so the Gaussian is tilted by that. The stated error is for what then remains.

Each batch stays in the prior as a quadratic around its *anchor*, the mode when it came. As the mode
drifts from those, what the quadratics miss adds up, and the new rows' own likelihood measures that.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from credo.analysis.draws import thinned
from credo.errors import FitError
from credo.inference.answer import Answer
from credo.inference.engine import RouteChoice, sample_posterior
from credo.inference.log_posterior import LogPosterior
from credo.inference.target import Quadratic, TargetSum
from credo.numerics.arrays import Floats, Integers
from credo.numerics.linalg.curvature import Curvature
from credo.numerics.optimize.newton import Mode, find_mode
from credo.regression.constraints import Parametrisation
from credo.regression.context import FitContext
from credo.regression.coordinates import coordinates_of
from credo.regression.fit import FittedRegression
from credo.regression.layout import ParameterLayout
from credo.regression.passes.likelihood import LogLikelihood
from credo.regression.passes.rows import PackedRows
from credo.regression.priors import PriorGroup, Priors
from credo.regression.problem import Problem
from credo.regression.subsampling.verified import is_out_of_core, subsampled_posterior

MOST_ERROR = 0.1
"""The most that an update may move any mean or sd from that of a fit to all the rows, in sds."""

_MOST_DRAWS, _MOST_ANCHORS = 8192, 8
_MARGIN = 1.5  # On the drift, for earlier rows that were not quite like the new ones.
_NODES, _NODE_WEIGHTS = np.polynomial.hermite_e.hermegauss(9)


class CannotCarry(FitError):
    """The saved posterior cannot stand in for its rows. The message says why."""


class _Spent(Priors):
    """Priors that are already in the saved posterior, which leaves only their bounds."""

    @cached_property
    def terms(self) -> list[PriorGroup]:
        return []


class _Gaussian(NamedTuple):
    """``white`` holds the draws in standard form, and ``misses`` their δ."""

    mean: Floats
    root: Floats
    white: Floats
    misses: Floats


def carried(
    fit: FittedRegression, anchors: Floats | None, problem: Problem, rng: np.random.Generator
) -> tuple[Answer, Floats]:
    """The posterior after the rows of ``problem``, whose ``inherited`` is the error so far.

    ``anchors``, before and after, has a column for each: its rows' weight, then the centred mode.
    """
    _require_summary(fit)
    layout = ParameterLayout(problem.model, tail_allowed=False)
    rows = LogLikelihood.of(layout, problem.chunks.map(partial(PackedRows.of, layout)))
    context = FitContext(rows, _Spent(problem.model, fit.plan.priors, True), problem.summary, [])
    parametrisation, plan = context.parametrisation, fit.plan
    old, max_step = _gaussian(fit.answer, parametrisation), parametrisation.parameters.max_step
    inverse = np.linalg.inv(old.root)
    prior = Quadratic(old.mean, Curvature.dense(inverse.T @ inverse))
    first = find_mode(TargetSum(context.target(jacobian=False), prior), old.mean, max_step)
    if first.ending != "converged":
        raise CannotCarry("the new rows are too unlike the earlier ones")
    prior = replace(prior, centre=old.mean + old.root @ _skew_correction(old, first))
    mode = find_mode(TargetSum(context.target(jacobian=False), prior), first.point, max_step)
    if anchors is None:
        anchors = np.vstack([[fit.model.design.total_weight], fit.answer.centre])
    latest = np.vstack(
        [[problem.model.design.total_weight], parametrisation.centred(mode.point[:, None])]
    )
    points = coordinates_of(parametrisation, np.hstack([anchors[1:], thinned(fit, 16)]))[1]
    counted = len(anchors.T) - bool(old.misses.any())  # The draws show what the last one misses.
    shares = anchors[0, :counted] / latest[0]
    drift = partial(_drift, context.target(jacobian=False), points[:, :counted], shares, mode)
    error = _error(fit.answer, old, first, mode, parametrisation, drift)
    if not error <= MOST_ERROR:
        raise CannotCarry(
            f"the saved posterior is too far from Gaussian for these rows: means or sds could be "
            f"off by {error:.2g} sd, and the limit is {MOST_ERROR}"
        )

    def sample(rows: FitContext, route: RouteChoice = "hmc") -> Answer:
        on_subsample = partial(subsampled_posterior, rows, sample=sample, rng=rng)
        return sample_posterior(
            TargetSum(rows.target(jacobian=False), prior),
            [mode],
            rng,
            keep=parametrisation.centred,
            judge=context.priors.judged,
            effort=plan.effort,
            route=route,
            surrogate=on_subsample if is_out_of_core(rows) else None,
        )

    answer = replace(sample(context, plan.route), inherited=error)
    return answer, np.hstack([_fewer(anchors, answer), latest])


def _fewer(anchors: Floats, answer: Answer) -> Floats:
    """With too many, merge the two neighbours that differ least, by Ward's criterion."""
    if len(anchors.T) < _MOST_ANCHORS:
        return anchors
    weights, sds = anchors[0], answer.centred.std(axis=(1, 2))
    gaps = ((np.diff(anchors[1:])[sds > 0] / sds[sds > 0, None]) ** 2).sum(axis=0)
    at = int(np.argmin(gaps / (1 / weights[1:] + 1 / weights[:-1])))
    pair, merged = anchors[:, at : at + 2], np.delete(anchors, at + 1, axis=1)
    merged[:, at] = pair[0].sum(), *np.average(pair[1:], axis=1, weights=pair[0])
    return merged


def _drift(rows: LogPosterior, anchors: Floats, shares: Floats, mode: Mode, lines: Floats) -> float:
    """The most that a mean moves, in sds, or an sd changes, by the quadratics' remainders.

    The rows of each anchor are taken to be like its one of ``shares`` times the new ``rows``.
    """
    here, means, sds = rows.expand(mode.point), np.zeros(len(lines.T)), np.zeros(len(lines.T))
    for point, share in zip(anchors.T.copy(), shares, strict=True):
        there = rows.expand(point)
        means += (
            share
            * (here.gradient - there.gradient + there.curvature @ (mode.point - point))
            @ lines
        )
        sds += share * (lines * (here.curvature @ lines - there.curvature @ lines)).sum(axis=0) / 2
    return float(np.max(abs(np.append(means, sds))))


def _require_summary(fit: FittedRegression) -> None:
    """Refuse a fit whose draws cannot show how near to Gaussian it is."""
    answer, size = fit.answer, len(fit.answer.centred)
    if answer.estimate is not None:
        raise CannotCarry(f'method="{fit.method}" leaves no posterior to build on')
    if not fit.diagnostics.ok:
        raise CannotCarry("the saved posterior failed its checks")
    if fit.diagnostics.route != "gaussian" and answer.log_density is None:
        raise CannotCarry("the saved posterior is too far from Gaussian")
    unknowns = size if answer.log_density is None else (size + 1) * (size + 2) // 2
    if 2 * unknowns > min(answer.centred[0].size, _MOST_DRAWS):
        raise CannotCarry(f"its draws are too few to describe {size:,} parameters together")


def _gaussian(answer: Answer, parametrisation: Parametrisation) -> _Gaussian:
    most = None if answer.log_density is None else _MOST_DRAWS
    centred = answer.centred.reshape(len(answer.centred), -1)[:, :most]
    points = coordinates_of(parametrisation, centred)[1]
    size, count = points.shape
    mean, root = points.mean(axis=1), np.linalg.cholesky(np.atleast_2d(np.cov(points)))
    white = np.asarray(np.linalg.solve(root, points - mean[:, None]), np.float64)
    if answer.log_density is None:  # These draws have exactly the checked Gaussian's moments.
        return _Gaussian(mean, root, white, np.zeros(count))
    values, (later, earlier) = answer.log_density.ravel()[:count], np.tril_indices(size)
    features = np.vstack([np.ones(count), white, white[later] * white[earlier]])
    weights = np.linalg.solve(features @ features.T, features @ (values := values - values.mean()))
    misses = (values - weights @ features) / math.sqrt(1 - len(features) / count)
    precision = np.zeros((size, size))
    precision[later, earlier] = -weights[1 + size :]
    factor = Curvature.dense(precision + precision.T).factor()
    if factor is None:
        raise CannotCarry("the saved posterior is too far from Gaussian")
    middle, stretch = factor.solve(weights[1 : 1 + size]), factor.unwhiten(np.eye(size))
    white = np.asarray(np.linalg.solve(stretch, white - middle[:, None]), np.float64)
    return _Gaussian(mean + root @ middle, root @ stretch, white, misses)


def _skew_correction(old: _Gaussian, mode: Mode) -> Floats:
    """E[∇δ] over the new posterior, in the old one's standard form, if δ is cubic."""
    size = len(old.mean)
    move = np.linalg.solve(old.root, mode.point - old.mean)
    spread = np.linalg.solve(old.root, mode.factor.unwhiten(np.eye(size)))
    squares = np.outer(move, move) + spread @ spread.T - np.eye(size)
    cubics = old.misses * np.einsum("is,is->s", old.white, squares @ old.white)
    return np.asarray(old.white @ cubics / (2 * len(cubics)))


def _error(
    answer: Answer,
    old: _Gaussian,
    first: Mode,
    mode: Mode,
    parametrisation: Parametrisation,
    drift: Callable[[Floats], float],
) -> float:
    """How many sds any printed mean or sd may lie from that of a fit to all the rows."""
    size = len(old.mean)
    steps = np.column_stack(
        [np.zeros(size), mode.point - first.point, mode.factor.unwhiten(np.eye(size))]
    )
    printed = parametrisation.priors.judged(
        parametrisation.centred(mode.point[:, None] + 1e-3 * steps)
    )
    changes = printed[:, 1:] - printed[:, :1]
    sds = np.hypot.reduce(changes[:, 1:], axis=1)
    corrected = float(np.max(abs(changes[sds > 0, 0]) / sds[sds > 0]))
    # What is dropped now also errs as later rows arrive, by about this much in each direction.
    lasting = 1.25 * float(old.misses.std()) / math.sqrt(size)
    earlier = math.hypot(answer.inherited or 0.0, np.nan_to_num(answer.diagnostics.error))
    # Errors of unknown direction are cubic too, so they grow with a move beyond the usual.
    move = np.linalg.solve(old.root, mode.point - old.mean)
    growth = 1 + max(float(move @ move) / size - 2, 0.0)
    # In trials against full fits, about a third of the correction was left over.
    in_means = math.hypot(0.75 * corrected, growth * math.hypot(lasting, earlier))
    lines = mode.factor.unwhiten((changes[sds > 0, 1:] / sds[sds > 0, None]).T)
    in_means = float(np.maximum(in_means, _MARGIN * drift(lines)))
    if not old.misses.any():
        return in_means
    stretch = _stretch(old, mode, lines, np.flatnonzero(sds > 0), parametrisation)
    # In such trials, higher terms added up to as much again.
    return max(in_means, math.hypot(2 * stretch, earlier))


def _stretch(
    old: _Gaussian, mode: Mode, lines: Floats, which: Integers, parametrisation: Parametrisation
) -> float:
    """The most that δ changes a printed sd, as a share of it, if δ is cubic.

    Each parameter in ``which`` moves by one sd along its column of ``lines``. One that is skewed,
    as df is, has its sd in its far tail, which δ changes far more than it does the mean.
    """
    along = old.white.T @ np.linalg.solve(old.root, lines)
    moved = old.white.T @ np.linalg.solve(old.root, mode.point - old.mean)
    curvatures, skews = (old.misses * moved) @ along**2, old.misses @ along**3
    missed = np.outer(curvatures, _NODES**2 / 2) + np.outer(skews, (_NODES**3 - 3 * _NODES) / 6)
    printed, shares = parametrisation.priors.judged, _NODE_WEIGHTS / _NODE_WEIGHTS.sum()
    at_nodes = (printed(parametrisation.centred(mode.point[:, None] + t * lines)) for t in _NODES)
    values = np.column_stack([each[which, np.arange(len(which))] for each in at_nodes])
    values -= (values @ shares)[:, None]
    squares = (values / abs(values).max(axis=1, keepdims=True)) ** 2
    changes = (missed * (squares / (squares @ shares)[:, None] - 1)) @ shares
    return float(abs(changes).max()) / (2 * len(old.misses))
