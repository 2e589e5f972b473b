"""The search for the modes of the group scales, with the effects integrated out."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from credo.errors import FitError
from credo.inference.fit import Optimum
from credo.numerics.arrays import Floats
from credo.numerics.linalg.matrices import Matrix, by_rows, dense
from credo.numerics.optimize.newton import Mode
from credo.regression.context import FitContext
from credo.regression.failures import is_only_far, no_mode, vanishing_noise
from credo.regression.modes.level_modes import Summit, level_modes
from credo.regression.modes.rivals import Rival
from credo.regression.passes.subsets import in_group_order
from credo.regression.random_effects.ascent import maximise
from credo.regression.random_effects.collapsed import pooled_squares
from credo.regression.random_effects.marginal import EXACT, Evaluation, Marginal, population_of
from credo.regression.random_effects.one_grouping import OneGrouping
from credo.regression.random_effects.scales import GroupScales
from credo.regression.random_effects.sd_modes import first_scales, sd_starts
from credo.regression.widening import RoughFit

_ANCHORS = 1e-5, 1e-8
_CACHED_GROUPS = 1000
_LOOSE = 15.0  # An sd this large, in a bounded coordinate, shows that the density is level.
_LEVEL = 1e-5  # A fall in log density that is no loss.
_WITHIN = (
    "That happens when a slope differs within and between groups. Add the groups' means of the "
    "predictors as columns."
)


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


class NestedMode(NamedTuple):
    """The ``mode`` of the scales' marginal posterior, with the evaluation ``at`` it.

    Draws must visit its ``rivals``, some of which lie at ``others`` of the marginal's modes.
    """

    marginal: Marginal
    mode: Mode
    at: Evaluation
    rivals: Sequence[Rival] = ()
    others: Sequence[Mode] = ()

    @classmethod
    def above(
        cls, marginal: Marginal, scales: Floats, enough: float, careful: bool = False
    ) -> "NestedMode":
        marginal, mode = maximise(marginal, scales, enough, careful)
        at = marginal.evaluate(mode.point, EXACT if mode.ending == "converged" else 0.0)
        return cls(marginal, mode, at)

    @property
    def scales(self) -> Floats:
        return self.mode.point[len(self.marginal.outer) :]

    @property
    def height(self) -> float:
        """What modes are ranked by: their mass in a posterior, and else their density."""
        if not math.isfinite(self.at.value):
            return -math.inf
        sound = self.marginal.joint.jacobian and self.mode.ending == "converged"
        return self.mode.log_mass if sound else self.at.value

    def centred(self, context: FitContext) -> Floats:
        marginal, point = self.marginal, self.at.point[:, None]
        joint = context.parametrisation.centred(point, marginal.joint.parameters)
        return np.append(joint, marginal.scales.centred(self.scales[:, None]))

    @property
    def freedoms(self) -> Floats:
        """Each penalty's effective degrees of freedom, with those of a smooth's straight lines."""
        penalties = self.marginal.scales.layout.model.penalties
        lines = [each.smooth.basis.lines if each.is_smooth else 0 for each in penalties]
        return self.marginal.freedoms(self.at) + np.array(lines, dtype=np.float64)

    def rough(self, context: FitContext, to: Matrix) -> RoughFit | None:
        """Inner coefficients have their sds given the scales. The likelihood is the marginal's."""
        marginal, mode, at, *_ = self
        if mode.ending != "converged" or not math.isfinite(at.value):
            return None
        inner = RoughFit.of(context, Optimum(marginal.joint, at.mode), to)
        (rows, factor), outer, scales = inner.parts[0], marginal.outer, marginal.scales.parameters
        first = context.priors.model.population_size
        outer_rows = np.zeros((len(inner.values) + scales.size, len(mode.point)))
        outer_rows[:first, : len(outer)] = dense(rows[:first][:, outer])
        slopes = dense(scales.to_natural.matrix)[:, scales.free] * scales.slopes(self.scales)
        outer_rows[len(inner.values) :, len(outer) :] = slopes
        inner_rows = by_rows(rows[:first] * np.isin(range(len(at.point)), outer, invert=True))
        values = np.append(inner.values, scales.to_natural(scales.values(self.scales[:, None])))
        effects = at.curvature.holding(marginal.population).factor() or factor
        loglik = at.value - at.mode.value + inner.loglik - marginal.log_prior(mode.point)
        loglik += float(np.log(factor.pivots() / effects.pivots()).sum()) / 2
        misfit = inner.misfit + at.mode.value - at.joint.value
        return RoughFit(values, [(inner_rows, factor), (outer_rows, mode.factor)], loglik, misfit)


def nested_mode(context: FitContext) -> NestedMode:
    """The heaviest mode of the posterior of the scales."""
    rows, quadratic = context.rows, context.priors.model.has_sufficient_statistics
    if rows.chunks.in_memory and rows.layout.tail[0] > _CACHED_GROUPS and not quadratic:
        context = replace(context, rows=replace(rows, chunks=rows.chunks.map(in_group_order)))
    joint = context.target(jacobian=True)
    parametrisation, layout = context.parametrisation, rows.layout
    scales = GroupScales(layout, context.priors, jacobian=True)
    start, pooled = parametrisation.point(_start(context)), pooled_squares(joint, scales)
    marginal = Marginal(joint, scales, scales.sigma(joint), start, pooled=pooled)
    return _first_mode(context, marginal, 1e-3)


def _first_mode(context: FitContext, marginal: Marginal, enough: float) -> NestedMode:
    """The effects that usual scales give show about what the scales are, which saves steps."""
    scales = first_scales(marginal)
    if context.priors.model.grouped and (found := marginal.inner_mode(scales)):
        inner, shares = found
        marginal = marginal.starting_at(inner)
        scales = marginal.scales.matching(context.parametrisation.theta(inner), shares, scales)
    return _explored(context, NestedMode.above(marginal, scales, enough), enough)


def _explored(context: FitContext, best: NestedMode, enough: float) -> NestedMode:
    """The best of the modes that can be foreseen from this one, with its rivals."""
    if context.near_centre or not np.isfinite(best.at.point).all():
        return best
    marginal, parametrisation = best.marginal, context.parametrisation
    found = [best]
    for inner, scales in sd_starts(marginal, best.mode.point, best.at):
        other = NestedMode.above(marginal.starting_at(inner), scales, enough)
        if all((abs(other.mode.point - old.mode.point) > old.mode.sds).any() for old in found):
            found.append(other)
    best, *others = sorted(found, key=lambda each: -each.height)
    others = [other for other in others if other.mode.ending == "converged"]
    rivals = [
        Rival(best.centred(context), other.centred(context), other.height - best.height, _WITHIN)
        for other in others
    ]
    if context.heavy_tailed:

        def climb(theta: Floats) -> Summit[NestedMode]:
            start = marginal.starting_at(parametrisation.point(theta))
            scales = marginal.scales.covering(theta, best.scales)
            return summit(NestedMode.above(start, scales, enough))

        def summit(each: NestedMode) -> Summit[NestedMode]:
            return Summit(each, parametrisation.theta(each.at.point), each.height)

        (top, *_), moves = level_modes(context.rows, summit(best), climb)
        rivals = rivals if top.found is best else []
        rivals += [Rival.of_level(context.rows.layout, top.theta, move) for move in moves]
        best = top.found
    return best._replace(rivals=rivals, others=[other.mode for other in others])


def marginal_maximum(context: FitContext, method: str) -> NestedMode:
    """Search with what is bounded anchored, pin what lies at a limit, and search again freely."""
    parametrisation, layout = context.parametrisation, context.rows.layout
    joint, theta = context.target(jacobian=False), _start(context)
    parameters, start = joint.parameters, parametrisation.point(theta)
    # Effects as many as the rows would leave the joint mode with no noise at all.
    noisy = layout.model.scale is None or layout.model.size < layout.model.design.rows_used
    if noisy and not (layout.model.has_sufficient_statistics and layout.model.grouped):
        # Rows that are not separated show that the whole table is not.
        some = context.rows.sample if joint.likelihood is context.rows else joint.likelihood
        end = context.with_effects_held(joint.on(some), theta)
        if end.mode.ending != "converged" and some is not joint.likelihood:
            end = context.with_effects_held(joint, theta)
        drifts = end.mode.ending == "drifting" and not context.priors.all_proper
        if drifts and not parameters.limits_reached(end.mode.step):
            raise no_mode(parametrisation, method, end)
        if end.mode.ending == "converged" and layout.model.family.log_concave:
            start, bounded = end.mode.point.copy(), start[parameters.bounds.which]
            start[parameters.bounds.which] = bounded  # The joint mode takes a noise too low.
    outer = population_of(joint, layout)
    scales = GroupScales(layout, context.priors, jacobian=False)
    pooled, grouping = pooled_squares(joint, scales), OneGrouping.of(joint, scales)
    anchor = _ANCHORS[bool(pooled or grouping)]  # With either, the first search is careful already.
    marginal = Marginal(joint, scales, outer, start, anchor, pooled=pooled, grouping=grouping)
    found = first = _first_mode(context, marginal, 1e-6)
    for _ in range(3):
        if not math.isfinite(found.at.value):
            break
        marginal, rest = _pinned(found)
        if found.marginal.anchor == _ANCHORS[1] and len(marginal.bounded) == len(found.mode.point):
            break
        found = NestedMode.above(marginal, rest, 1e-6, careful=True)
    marginal, mode, at, *_ = found
    last = Optimum(marginal.joint, replace(at.spherical, point=at.point, ending="failed"))
    if mode.ending == "drifting" and is_only_far(parametrisation, last):
        mode = replace(mode, ending="converged")
    rounded = vanishing_noise(parametrisation, last, 25.0)  # Only rounding can stop it there.
    if mode.ending != "converged" or rounded or not math.isfinite(at.value):
        raise no_mode(parametrisation, method, last)
    return NestedMode(marginal, mode, at, first.rivals)


def _pinned(found: NestedMode) -> tuple[Marginal, Floats]:
    """The marginal with each limit held that loses nothing, and the coordinates of its scales."""
    marginal, mode, at, *_ = found
    parameters, scales, count = marginal.joint.parameters, marginal.scales, len(marginal.outer)
    loose = marginal.bounded & ~(mode.sds < _LOOSE)
    outwards = np.zeros(len(at.point))
    outwards[marginal.outer] = np.where(loose, mode.point, 0.0)[:count]
    joint = marginal.joint
    if limits := parameters.limits_reached(outwards):
        joint = joint.over(parameters.pinning(limits))
    inner = joint.parameters.point(parameters.values(at.point[:, None])[:, 0])
    outer = population_of(joint, scales.layout)
    marginal = replace(marginal, joint=joint, outer=outer, inner=inner, anchor=_ANCHORS[1])
    values = scales.parameters.values(found.scales[:, None])[:, 0]

    def height(trial: Marginal) -> float:
        point = np.append(inner[trial.outer], trial.scales.parameters.point(values))
        return replace(trial, anchor=0.0).evaluate(point, EXACT).value

    top = at.value + found.marginal.anchor * found.marginal.bounded @ mode.point**2 / 2
    ends = np.where(abs(found.scales) > 3, scales.parameters.bounds.limits(found.scales), 0.0)
    for k in np.flatnonzero(loose[count:]).tolist():
        if ends[k] == math.inf:
            raise FitError(
                "There is no estimate, because the groups separate the outcomes: the fit keeps "
                "improving as a group sd grows. Use the default method, whose priors limit it."
            )
        pinned = {**marginal.scales.pinned, int(scales.parameters.free[k]): float(ends[k])}
        trial = replace(marginal, scales=replace(scales, pinned=pinned))
        if (mode.ending == "drifting" and ends[k]) or height(trial) > top - _LEVEL:
            marginal = trial
    return marginal, marginal.scales.parameters.point(values)
