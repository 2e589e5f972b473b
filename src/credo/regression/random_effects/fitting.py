"""The three methods, for a model whose scales are fitted around everything else."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from credo.errors import FitError, quoted
from credo.inference.answer import Answer
from credo.inference.diagnostics.verdict import Diagnostics
from credo.inference.engine import RouteChoice, sample_posterior
from credo.inference.fit import POINT_DRAWS, Optimum, with_prior_modes, with_tails_checked
from credo.inference.hmc.sampler import Effort
from credo.inference.laplace import gaussian_draws
from credo.inference.prior_checks import has_heavy_tails
from credo.inference.target import BlockDiagonal, Quadratic, TargetSum, anchored
from credo.numerics.arrays import Floats, Integers
from credo.numerics.optimize.newton import find_mode
from credo.regression.context import FitContext
from credo.regression.failures import no_mode
from credo.regression.modes.rivals import Rival, checked_for_rivals
from credo.regression.point import limit_notes
from credo.regression.posterior import separation_notes
from credo.regression.random_effects.marginal import Evaluation
from credo.regression.random_effects.nested_density import NestedDensity
from credo.regression.random_effects.search import NestedMode, nested_mode
from credo.regression.subsampling.verified import is_costly, is_out_of_core, subsampled_posterior

_FAR_OUT, _ROUNDED = 0.005, 1e-4


def check_groups(context: FitContext) -> list[str]:
    """Refuse group effects that are the same thing as the noise, and note any that nearly are."""
    model, priors = context.priors.model, context.priors
    notes: list[str] = []
    if model.se or model.family.noise_known or priors.fixed.keys() & {*model.shared[:1]}:
        return notes
    for term in (term for term in model.design.groups if not term.timeline):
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
        and (model.design.groups or model.penalties)
        and not model.serial
        and not model.family.modifiers
        and context.squares.noise < 1e-9
        and context.squares.spare > 0
    ):
        raise FitError(
            "The predictors and group effects give the outcome exactly, so the data cannot tell "
            "the effects from the noise. Fit one row for each group, with no group term."
            if model.design.groups
            else "The predictors give the outcome exactly, so there is no noise to smooth away. "
            "Write plain terms in place of s(...)."
            if model.smooths
            else "The predictors give the outcome exactly, so there is no noise to shrink the "
            "slopes by. Is the outcome among them?"
        )
    return notes


def nested_density(context: FitContext, found: NestedMode | None = None) -> NestedDensity:
    """The joint posterior, whitened around the mode of the scales' marginal."""
    marginal, mode, at, *_ = found = found or nested_mode(context)
    if mode.ending == "drifting":
        raise FitError("The posterior of the scales is improper. Give them proper priors.")
    # A search that fell short still gives usable coordinates, and the checks judge the result.
    if not np.isfinite(mode.value + mode.factor.head).all():
        raise no_mode(context.parametrisation, "posterior", Optimum(marginal.joint, at.mode))
    if (
        context.priors.model.shrunk
        and context.rows.cost < marginal.joint.cost
        and not marginal.pooled
    ):
        # With few rows, a pass over them costs less than their sums of squares do.
        found = found._replace(marginal=replace(marginal, exact=marginal.joint.on(context.rows)))
    return NestedDensity(context.parametrisation, found)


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
        return replace(answer, freedoms=rough.freedoms)
    notes, found = context.notes + check_groups(context), found or nested_mode(context)
    density = nested_density(context, found)
    notes += separation_notes(context, Optimum(found.marginal.joint, found.at.mode))
    # A subsample keeps about (remainder / aim)² rows, and small groups have large remainders.
    large = context.rows.totals.rows > 250 * context.priors.model.size**1.5
    saves = route == "auto" and large and is_costly(context)
    answer = sample_posterior(
        density,
        density.modes,
        rng,
        keep=partial(density.centred, rng=rng),
        size=context.priors.model.parameter_count,
        judge=context.priors.judged,
        effort=effort,
        route="importance" if route == "auto" and density.is_collapsed else route,
        surrogate=partial(subsampled_posterior, context, sample=chains, rng=rng) if saves else None,
    )
    notes += _held_back(context, answer)
    answer = replace(answer, notes=tuple(notes), log_density=None, freedoms=found.freedoms)
    rivals = [*found.rivals]
    if any(map(has_heavy_tails, context.parametrisation.readout.priors.values())):
        first, others = _given_scales(context, found)
        answer = with_tails_checked(answer, [first], context.parametrisation.readout)
        rivals += others
    return checked_for_rivals(answer, context.priors.model, rivals)


def _held_back(context: FitContext, answer: Answer) -> list[str]:
    """Say so if groups separate the outcomes, which leaves an sd far out in its default prior."""
    priors, model = context.priors, context.priors.model
    names = [
        model.names[j]
        for own in (model.covariances if model.family.levels else ())
        for j, prior in enumerate(priors.sd_defaults(own), own.start)
        if j not in priors.on_scales and prior.sf(answer.centred[j].mean()) < _FAR_OUT
    ]
    return [
        f"The groups nearly separate the outcomes, so only its prior limits {quoted(names)}, and "
        "with it the size of the coefficients. Quote probabilities, from means or effects."
    ] * bool(names)


def _given_scales(context: FitContext, found: NestedMode) -> tuple[Optimum, list[Rival]]:
    """The joint mode at the modal covariances, and others that heavy-tailed priors give it."""
    joint, layout, readout = (
        found.marginal.joint,
        context.rows.layout,
        context.parametrisation.readout,
    )
    blocks = [layout.index[block.positions] for block in layout.groupings]
    prior = Quadratic(np.zeros(layout.model.size), BlockDiagonal(blocks, found.at.precisions))
    given, precisions = found.at.conditional, np.zeros(layout.model.size)
    precisions[joint.parameters.free[given.penalised]] = given.sds**-2.0
    target = joint.on(anchored(TargetSum(joint.likelihood, prior), 0 * precisions, precisions))
    first = Optimum(target, find_mode(target, found.at.point, target.parameters.max_step))
    here, cause = readout.to_centred(first.values[:, None])[:, 0], "Use wider or Normal priors."
    return first, [
        Rival(here, readout.to_centred(each.values[:, None])[:, 0], rise, cause)
        for each in with_prior_modes([first], readout)
        if each is not first
        for rise in [each.mode.log_mass - first.mode.log_mass]
    ]


def marginal_estimate(
    context: FitContext, method: str, log_constant: float, found: NestedMode
) -> Answer:
    """The estimate at the maximum of the Laplace approximation, which was ``found``."""
    notes, model = context.notes + check_groups(context), context.priors.model
    marginal, mode, at, rivals, _ = found
    parameters, scales, outer = marginal.joint.parameters, marginal.scales, marginal.outer
    parametrisation = context.parametrisation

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

    size = len(mode.point)
    nudged = mode.point[:, None] + 1e-6 * mode.factor.unwhiten(np.eye(size, size + 1, 1))
    around = centred(nudged, np.repeat(at.mode.point[:, None], size + 1, axis=1))
    with np.errstate(invalid="ignore"):
        value, printed = around[:, 0].copy(), model.printed(around)
        errors = 1e6 * np.hypot.reduce(printed[:, 1:] - printed[:, :1], axis=1, initial=0.0)
    conditional = Optimum(marginal.joint, at.mode).errors(parametrisation.readout)
    np.copyto(errors[: model.size], conditional, where=model.is_random)
    errors[scales.layout.order[[*parameters.pinned]]] = math.nan
    notes += limit_notes(context, parameters, method)
    notes += [rival.note for rival in rivals[:1] if rival.rise > -10]
    errors[pinned := [model.size + index for index in scales.pinned]] = math.nan
    if pinned := sorted({*pinned} - {each.start for each in model.smooths}):  # Those are lines.
        names = quoted(model.names[j] for j in pinned)
        notes.append(
            f"The fit is singular: it is best with {names} at a limit. The default method shows "
            "how much the data say there."
        )
    priors = marginal.joint.transform(at.mode.point[:, None]).log_prior[0]
    loglik = at.value - priors - marginal.log_prior(mode.point) + log_constant
    correction, error = at.spherical.factor.determinant_correction()
    loglik -= correction / 2
    if error > _ROUNDED:
        notes.append(
            "With so many crossed groups, the effects' own errors and the log likelihood are "
            f"stochastic estimates. The latter has a standard error of {error / 2:.1g}."
        )
    answer = Answer(drawn, Diagnostics("gaussian"), (*notes,), value, errors, float(loglik))
    return replace(answer, log_density=np.array([at.value]), freedoms=found.freedoms)


def _response(outer: Integers, at: Evaluation, moves: Floats) -> Floats:
    pushes = at.curvature @ moves
    pushes[outer] = 0.0
    return at.mode.factor.solve(pushes)
