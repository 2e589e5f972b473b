"""The three methods, for a model whose scales are fitted around everything else."""

import math
from dataclasses import replace

import numpy as np

from credo.errors import FitError, quoted
from credo.families.measured import Measured
from credo.inference.diagnostics.verdict import Diagnostics
from credo.inference.engine import infer
from credo.inference.hmc.sampler import Effort
from credo.inference.laplace import gaussian_draws
from credo.numerics.arrays import Floats, Integers
from credo.numerics.optimize.newton import Mode
from credo.regression.answer import Answer
from credo.regression.coordinates import Coordinates
from credo.regression.groups.marginal import Evaluation, Marginal
from credo.regression.groups.nested import Nested
from credo.regression.groups.scales import Scales
from credo.regression.large.subsets import taken
from credo.regression.point import DRAWS, limit_note, printed_errors
from credo.regression.posterior import Route, judged, separation_notes
from credo.regression.rows import Rows
from credo.regression.search import limits_reached, no_mode, with_effects_held
from credo.regression.setting import Setting

_ANCHOR = 1e-5
_CACHED_GROUPS = 1000
_AT_LIMIT = 15.0  # An sd this large, in a scale's coordinate, comes from the anchor alone.


def check_groups(setting: Setting) -> list[str]:
    """Refuse group effects that are the same thing as the noise, and note any that nearly are."""
    model, priors = setting.priors.model, setting.priors
    notes: list[str] = []
    if model.se or model.likelihood.noise_known or priors.fixed.keys() & {*model.shared[:1]}:
        return notes
    for term in model.design.groups:
        if term.counts.max() <= 1 and not term.sd.all():
            raise FitError(
                f"Every group of {quoted([term.name])} has one row, so the data cannot tell its "
                "effects from the noise. Drop the group term, or group by something coarser."
            )
        if isinstance(model.likelihood, Measured) and term.counts.max() <= len(term.effects):
            notes.append(
                f"No group of {quoted([term.name])} has more rows than effects, so the data can "
                "hardly tell those effects from the noise."
            )
    measured = isinstance(model.likelihood, Measured) and model.design.groups
    if measured and setting.squares.noise < 1e-9 and setting.squares.spare > 0:
        raise FitError(
            "The predictors and group effects give the outcome exactly, so the data cannot tell "
            "the effects from the noise. Fit one row for each group, with no group term."
        )
    return notes


def _start(setting: Setting, coordinates: Coordinates) -> Floats:
    model = setting.priors.model
    theta = setting.starts()[0].copy() if setting.priors.humped else setting.plain_start()
    if isinstance(model.likelihood, Measured):
        spare = 1 - model.size / model.design.total_weight
        sigma = setting.squares.noise / math.sqrt(spare) if spare > 0.1 else 0.5
        if not (model.likelihood.quadratic or setting.priors.humped) and spare > 0.1:
            theta = setting.squares.best + theta * (setting.squares.best == 0)
        theta[setting.rows.arrangement.index[model.shared[0]]] = sigma
    return coordinates.point(theta)


def _in_group_order(rows: Rows) -> Rows:
    """Sorted by the largest grouping, so that a pass reads its effects in turn, not at random."""
    codes = max(rows.slots, key=lambda slot: slot.start).codes
    return rows if codes is None else taken(rows, np.argsort(codes, kind="stable"))


def nested_density(setting: Setting) -> Nested:
    """The joint posterior, whitened around the mode of the scales' marginal."""
    rows, quadratic = setting.rows, setting.priors.model.likelihood.quadratic
    if rows.chunks.in_memory and rows.arrangement.tail[0] > _CACHED_GROUPS and not quadratic:
        setting = replace(setting, rows=replace(rows, chunks=rows.chunks.map(_in_group_order)))
    joint = setting.target(jacobian=True)
    coordinates, model = joint.coordinates, setting.priors.model
    sigma = model.shared[: isinstance(model.likelihood, Measured)]
    outer = np.flatnonzero(np.isin(coordinates.arrangement.order[coordinates.free], sigma))
    scales = Scales(coordinates.arrangement, setting.priors, True, {})
    marginal = Marginal(joint, scales, outer, _start(setting, coordinates))
    mode = marginal.climb(scales.start(), enough=1e-3)
    if mode.ending == "drifting":
        raise FitError("The posterior of the scales is improper. Give them proper priors.")
    # A search that fell short still gives usable coordinates, and the checks judge the result.
    if not np.isfinite(mode.value + mode.factor.head).all():
        raise no_mode(coordinates, marginal.evaluate(mode.point).mode, "posterior")
    return Nested(marginal, mode)


def nested_posterior(
    setting: Setting, effort: Effort, route: Route, rng: np.random.Generator
) -> Answer:
    notes, nested = setting.notes + check_groups(setting), nested_density(setting)
    notes += separation_notes(setting, nested.marginal.joint, nested.inner_mode)
    keep, judge = nested.centred, judged(setting.priors)
    found = infer(
        nested, [nested.gaussian], rng, keep=keep, judge=judge, effort=effort, route=route
    )
    return Answer(found.draws, found.diagnostics, tuple(notes))


def marginal_estimate(setting: Setting, method: str, log_constant: float) -> Answer:
    """Maximise the Laplace approximation with the effects integrated out."""
    notes, model = setting.notes + check_groups(setting), setting.priors.model
    marginal, mode, pinned = _maximise(setting, method)
    coordinates, scales, outer = marginal.joint.coordinates, marginal.scales, marginal.outer
    at = marginal.evaluate(mode.point)

    def centred(points: Floats, inner: Floats) -> Floats:
        inner[outer] = points[: len(outer)]
        return np.concatenate([coordinates.centred(inner), scales.centred(points[len(outer) :])])

    @np.errstate(all="ignore")
    def drawn() -> Floats:
        """The effects move with the coefficients, and have their own error besides."""
        rng = np.random.default_rng(0)
        points = gaussian_draws(mode, DRAWS, rng)
        moves = np.zeros((len(at.mode.point), DRAWS))
        moves[outer] = points[: len(outer)] - mode.point[: len(outer), None]
        moves[coordinates.bounds.which] = 0.0
        inner = gaussian_draws(at.mode, DRAWS, rng) - _response(outer, at, moves)
        return centred(points, inner)[..., None]

    value = centred(mode.point[:, None], at.mode.point[:, None].copy())

    nudged = mode.point[:, None] + 1e-6 * mode.factor.colour(np.eye(len(mode.point)))
    inner = np.repeat(at.mode.point[:, None], len(mode.point), axis=1)
    with np.errstate(invalid="ignore"):
        changes = model.printed(centred(nudged, inner)) - model.printed(value)
    errors = 1e6 * np.hypot.reduce(changes, axis=1, initial=0.0)
    first = model.coefficients.size + len(model.shared)
    errors[first : model.size] = printed_errors(coordinates, at.mode)[first:]
    printed = model.printed(value)[:, 0]
    for position in coordinates.arrangement.order[[*coordinates.pinned]]:
        errors[position] = math.nan
        notes.append(limit_note(model.names[position], printed[position], method))
    if pinned:
        errors[model.size + np.array([*pinned])] = math.nan
        names = quoted(model.names[model.size + index] for index in pinned)
        notes.append(
            f"The fit is singular: it is best with {names} at a limit. The default method shows "
            "how much the data say there."
        )
    priors = marginal.joint.prior_expansion(at.mode.point).value
    priors += float(scales.roots(mode.point[len(outer) :, None]).log_prior[0])
    loglik = at.value - priors + log_constant
    return Answer(drawn, Diagnostics("gaussian"), (*notes,), value[:, 0], errors, loglik)


def _response(outer: Integers, at: Evaluation, moves: Floats) -> Floats:
    pushes = at.curvature @ moves
    pushes[outer] = 0.0
    return at.mode.factor.solve(pushes)


def _maximise(setting: Setting, method: str) -> tuple[Marginal, Mode, dict[int, float]]:
    """Climb with what is bounded anchored, fix what lies at a limit, and climb again freely."""
    coordinates, arrangement = setting.coordinates, setting.rows.arrangement
    effects, joint = sum(each.size for each in arrangement.model.effects), setting.target(False)
    start = _start(setting, coordinates)
    end = with_effects_held(joint, start)
    if end.ending == "drifting" and not limits_reached(coordinates, end):
        raise no_mode(coordinates, end, method)
    if end.ending == "converged" and arrangement.model.likelihood.concave:
        start, bounded = end.point.copy(), start[coordinates.bounds.which]
        start[coordinates.bounds.which] = bounded  # The joint mode takes sigma too low.
    scales, outer = Scales(arrangement, setting.priors, False, {}), np.arange(len(start) - effects)
    marginal = Marginal(joint, scales, outer, start, _ANCHOR)
    mode = marginal.climb(scales.start(), enough=1e-8)
    if mode.ending != "converged":
        raise no_mode(coordinates, replace(mode, ending="failed"), method)

    loose = marginal.bounded & (mode.factor.sds(np.eye(len(mode.point))) > _AT_LIMIT)
    point, rest, count = marginal.inner.copy(), mode.point[len(outer) :], len(outer)
    point[outer] = mode.point[:count]
    outwards = np.append(np.where(loose, mode.point, 0.0)[:count], np.zeros(effects))
    limits = limits_reached(coordinates, replace(mode, step=outwards))
    ends = np.where(abs(rest) > 3, scales.bounds.limits(rest), 0.0)[loose[count:]]
    pinned = dict(zip(scales.free[loose[count:]].tolist(), ends.tolist(), strict=True))
    if math.inf in pinned.values():
        raise FitError(
            "There is no estimate, because the groups separate the outcomes: the fit keeps "
            "improving as a group sd grows. Use the default method, whose priors keep it finite."
        )
    theta, coordinates = coordinates.theta(point), coordinates.pinning(limits)
    scales, start = Scales(arrangement, setting.priors, False, pinned), coordinates.point(theta)
    joint = setting.target(False, coordinates)
    marginal = Marginal(joint, scales, np.arange(len(start) - effects), start)
    if marginal.quadratic:  # Care then costs little, and the last step gives the curvature.
        marginal.take_care()
    mode = marginal.climb(rest[~loose[count:]], enough=1e-10)
    if mode.ending != "converged":
        raise no_mode(coordinates, replace(mode, ending="failed"), method)
    if marginal.careful:
        return marginal, mode, pinned
    marginal.take_care()
    factor = marginal.expand(mode.point).curvature.factor()
    return marginal, replace(mode, factor=factor or mode.factor), pinned
