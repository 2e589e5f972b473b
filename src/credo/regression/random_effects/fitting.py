"""The three methods, for a model whose scales are fitted around everything else."""

import math
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from credo.errors import FitError, quoted
from credo.inference.answer import Answer
from credo.inference.diagnostics.verdict import Diagnostics
from credo.inference.engine import RouteChoice, sample_posterior
from credo.inference.fit import POINT_DRAWS, Optimum
from credo.inference.hmc.sampler import Effort
from credo.inference.laplace import gaussian_draws
from credo.numerics.arrays import Floats, Integers
from credo.numerics.optimize.newton import Mode
from credo.regression.context import FitContext
from credo.regression.failures import no_maximum, no_mode
from credo.regression.passes.rows import PackedRows
from credo.regression.passes.subsets import taken
from credo.regression.point import limit_notes
from credo.regression.posterior import separation_notes
from credo.regression.random_effects.marginal import Evaluation, Marginal
from credo.regression.random_effects.partial_noncentring import PartiallyNoncentred
from credo.regression.random_effects.scales import GroupScales
from credo.regression.subsampling.verified import is_costly, is_out_of_core, subsampled_posterior
from credo.regression.widening import RoughFit

_ANCHOR = 1e-5
_CACHED_GROUPS = 1000
_AT_LIMIT = 15.0  # An sd this large, in a scale's coordinate, comes from the anchor alone.


def check_groups(context: FitContext) -> list[str]:
    """Refuse group effects that are the same thing as the noise, and note any that nearly are."""
    model, priors = context.priors.model, context.priors
    notes: list[str] = []
    if model.se or model.family.noise_known or priors.fixed.keys() & {*model.shared[:1]}:
        return notes
    for term in model.design.groups:
        if term.counts.max() <= 1 and not term.sd.all():
            raise FitError(
                f"Every group of {quoted([term.name])} has one row, so the data cannot tell its "
                "effects from the noise. Drop the group term, or group by something coarser."
            )
        if model.family.location_scale and term.counts.max() <= len(term.effects):
            notes.append(
                f"No group of {quoted([term.name])} has more rows than effects, so the data can "
                "hardly tell those effects from the noise."
            )
    if (
        model.scale is not None
        and model.design.groups
        and context.squares.noise < 1e-9
        and context.squares.spare > 0
    ):
        raise FitError(
            "The predictors and group effects give the outcome exactly, so the data cannot tell "
            "the effects from the noise. Fit one row for each group, with no group term."
        )
    return notes


def _start(context: FitContext) -> Floats:
    model = context.priors.model
    theta = context.starts()[0].copy() if context.priors.multimodal else context.plain_start()
    if model.scale is not None:
        spare = 1 - model.size / model.design.total_weight
        sigma = context.squares.noise / math.sqrt(spare) if spare > 0.1 else 0.5
        if not (model.has_sufficient_statistics or context.priors.multimodal) and spare > 0.1:
            theta = context.squares.best + theta * (context.squares.best == 0)
        theta[context.rows.layout.index[model.scale]] = sigma
    return theta


def _in_group_order(rows: PackedRows) -> PackedRows:
    """Sorted by the largest grouping, so that a pass reads its effects in turn, not at random."""
    codes = max(rows.slots, key=lambda slot: slot.start).codes
    return rows if codes is None else taken(rows, np.argsort(codes, kind="stable"))


class NestedMode(NamedTuple):
    """The ``mode`` of the scales' marginal posterior, with the evaluation ``at`` it."""

    marginal: Marginal
    mode: Mode
    at: Evaluation

    def rough(self, context: FitContext) -> RoughFit | None:
        """The coefficients' sds are given the scales, and only the effects are integrated out."""
        marginal, mode, at = self
        if mode.ending != "converged" or not math.isfinite(at.value):
            return None
        inner = RoughFit.of(context, Optimum(marginal.joint, at.mode))
        outer, scales = marginal.outer, marginal.scales.parameters
        sigma = context.rows.layout.order[marginal.joint.parameters.free[outer]]
        inner.sds[sigma] *= mode.sds[: len(outer)]
        point, sds = mode.point[len(outer) :], np.zeros(scales.size)
        sds[scales.free] = scales.slopes(point) * mode.sds[len(outer) :]
        values, sds = scales.to_natural(np.hstack([scales.values(point[:, None]), sds[:, None]])).T
        count = len(at.mode.point) - sum(block.size for block in marginal.blocks)
        effects = at.curvature.holding(np.arange(count)).factor() or at.mode.factor
        loglik = at.value - at.mode.value + inner.loglik - marginal.log_prior(mode.point)
        loglik += float(np.log(at.mode.factor.pivots() / effects.pivots()).sum()) / 2
        return RoughFit(np.append(inner.values, values), np.append(inner.sds, sds), loglik)


def nested_mode(context: FitContext) -> NestedMode:
    rows, quadratic = context.rows, context.priors.model.has_sufficient_statistics
    if rows.chunks.in_memory and rows.layout.tail[0] > _CACHED_GROUPS and not quadratic:
        context = replace(context, rows=replace(rows, chunks=rows.chunks.map(_in_group_order)))
    joint = context.target(jacobian=True)
    parametrisation, layout = context.parametrisation, rows.layout
    outer = np.flatnonzero(layout.order[joint.parameters.free] == layout.model.scale)
    scales = GroupScales(layout, context.priors, jacobian=True)
    marginal = Marginal(joint, scales, outer, parametrisation.point(_start(context)))
    marginal, mode = marginal.maximise(scales.start(), enough=1e-3)
    return NestedMode(marginal, mode, marginal.evaluate(mode.point))


def nested_density(context: FitContext, found: NestedMode | None = None) -> PartiallyNoncentred:
    """The joint posterior, whitened around the mode of the scales' marginal."""
    marginal, mode, at = found or nested_mode(context)
    if mode.ending == "drifting":
        raise FitError("The posterior of the scales is improper. Give them proper priors.")
    # A search that fell short still gives usable coordinates, and the checks judge the result.
    if not np.isfinite(mode.value + mode.factor.head).all():
        raise no_mode(context.parametrisation, "posterior", Optimum(marginal.joint, at.mode))
    return PartiallyNoncentred(context.parametrisation, marginal, mode, at)


def multilevel_posterior(
    context: FitContext,
    effort: Effort,
    route: RouteChoice,
    rng: np.random.Generator,
    found: NestedMode | None = None,
) -> Answer:
    """HMC on a control-variate subsample when groups are large or out of core, else on all rows."""
    chains = partial(multilevel_posterior, effort=effort, route="hmc", rng=rng)
    if is_out_of_core(context):
        rough = multilevel_posterior(context.in_memory(), effort, "gaussian", rng)
        sample = partial(chains, route="gaussian") if route == "gaussian" else chains
        answer = subsampled_posterior(context, rough, sample, rng)
        assert answer is not None
        return answer
    notes, density = context.notes + check_groups(context), nested_density(context, found)
    notes += separation_notes(context, Optimum(density.marginal.joint, density.inner_mode))
    # A subsample keeps about (remainder / aim)² rows, and small groups have large remainders.
    large = context.rows.totals.rows > 250 * context.priors.model.size**1.5
    saves = route == "auto" and large and is_costly(context)
    answer = sample_posterior(
        density,
        [density.gaussian],
        rng,
        keep=density.centred,
        judge=context.priors.judged,
        effort=effort,
        route=route,
        surrogate=partial(subsampled_posterior, context, sample=chains, rng=rng) if saves else None,
    )
    return replace(answer, notes=tuple(notes), log_density=None)


def marginal_estimate(context: FitContext, method: str, log_constant: float) -> Answer:
    """Maximise the Laplace approximation with the effects integrated out."""
    notes, model = context.notes + check_groups(context), context.priors.model
    marginal, mode = _maximise(context, method)
    parameters, scales, outer = marginal.joint.parameters, marginal.scales, marginal.outer
    at, parametrisation = marginal.evaluate(mode.point), context.parametrisation

    def centred(points: Floats, inner: Floats) -> Floats:
        inner[outer] = points[: len(outer)]
        joint = parametrisation.centred(inner, parameters)
        return np.concatenate([joint, scales.centred(points[len(outer) :])])

    @np.errstate(all="ignore")
    def drawn() -> Floats:
        """The effects move with the coefficients, and have their own error besides."""
        rng = np.random.default_rng(0)
        points = gaussian_draws(mode, POINT_DRAWS, rng)
        moves = np.zeros((len(at.mode.point), POINT_DRAWS))
        moves[outer] = points[: len(outer)] - mode.point[: len(outer), None]
        moves[parameters.bounds.which] = 0.0
        inner = gaussian_draws(at.mode, POINT_DRAWS, rng) - _response(outer, at, moves)
        return centred(points, inner)[..., None]

    value = centred(mode.point[:, None], at.mode.point[:, None].copy())

    nudged = mode.point[:, None] + 1e-6 * mode.factor.unwhiten(np.eye(len(mode.point)))
    inner = np.repeat(at.mode.point[:, None], len(mode.point), axis=1)
    with np.errstate(invalid="ignore"):
        changes = model.printed(centred(nudged, inner)) - model.printed(value)
    errors = 1e6 * np.hypot.reduce(changes, axis=1, initial=0.0)
    first = model.population_size
    errors[first : model.size] = Optimum(marginal.joint, at.mode).errors(parametrisation.readout)[
        first:
    ]
    errors[scales.layout.order[[*parameters.pinned]]] = math.nan
    notes += limit_notes(context, parameters, method)
    if pinned := [model.size + index for index in scales.pinned]:
        errors[pinned] = math.nan
        names = quoted(model.names[j] for j in pinned)
        notes.append(
            f"The fit is singular: it is best with {names} at a limit. The default method shows "
            "how much the data say there."
        )
    priors = marginal.joint.transform(at.mode.point[:, None]).log_prior[0]
    loglik = at.value - priors - marginal.log_prior(mode.point) + log_constant
    answer = Answer(drawn, Diagnostics("gaussian"), (*notes,), value[:, 0], errors, float(loglik))
    return replace(answer, log_density=np.array([at.value]))


def _response(outer: Integers, at: Evaluation, moves: Floats) -> Floats:
    pushes = at.curvature @ moves
    pushes[outer] = 0.0
    return at.mode.factor.solve(pushes)


def _maximise(context: FitContext, method: str) -> tuple[Marginal, Mode]:
    """Search with what is bounded anchored, pin what lies at a limit, and search again freely."""
    parametrisation, layout, joint = (
        context.parametrisation,
        context.rows.layout,
        context.target(False),
    )
    parameters, effects = joint.parameters, layout.model.size - layout.model.population_size
    theta = _start(context)
    start, end = parametrisation.point(theta), context.with_effects_held(joint, theta)
    if end.mode.ending == "drifting" and not parameters.limits_reached(end.mode.step):
        raise no_mode(parametrisation, method, end)
    if end.mode.ending == "converged" and layout.model.family.log_concave:
        start, bounded = end.mode.point.copy(), start[parameters.bounds.which]
        start[parameters.bounds.which] = bounded  # The joint mode takes sigma too low.
    scales, count = GroupScales(layout, context.priors, jacobian=False), len(start) - effects
    marginal = Marginal(joint, scales, np.arange(count), start, _ANCHOR)
    marginal, mode = marginal.maximise(scales.start(), enough=1e-8)
    if mode.ending != "converged":
        raise no_maximum(layout.model, method)

    loose = marginal.bounded & (mode.sds > _AT_LIMIT)
    point, rest = np.append(mode.point[:count], marginal.inner[count:]), mode.point[count:]
    outwards = np.append(np.where(loose, mode.point, 0.0)[:count], np.zeros(effects))
    ends = np.where(abs(rest) > 3, scales.parameters.bounds.limits(rest), 0.0)[loose[count:]]
    pinned = dict(zip(scales.parameters.free[loose[count:]].tolist(), ends.tolist(), strict=True))
    if math.inf in pinned.values():
        raise FitError(
            "There is no estimate, because the groups separate the outcomes: the fit keeps "
            "improving as a group sd grows. Use the default method, whose priors keep it finite."
        )
    joint = joint.over(parameters.pinning(parameters.limits_reached(outwards)))
    start = joint.parameters.point(parameters.values(point[:, None])[:, 0])
    marginal = Marginal(
        joint, replace(scales, pinned=pinned), np.arange(len(start) - effects), start
    )
    if marginal.quadratic:  # Care then costs little, and the last step gives the curvature.
        marginal = marginal.with_care()
    marginal, mode = marginal.maximise(rest[~loose[count:]], enough=1e-10)
    if mode.ending != "converged":
        raise no_maximum(layout.model, method)
    if marginal.careful:
        return marginal, mode
    factor = marginal.with_care().expand(mode.point).curvature.factor()
    return marginal, replace(mode, factor=factor or mode.factor)
