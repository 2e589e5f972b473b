"""The checked posterior of a regression."""

from dataclasses import replace
from functools import partial
from typing import Literal

import numpy as np

from credo.families.measured import Measured
from credo.inference.engine import infer
from credo.inference.hmc.mode_jumps import weighty
from credo.inference.hmc.sampler import Effort, Reader
from credo.numerics.arrays import Floats
from credo.numerics.optimize.newton import Mode, find_mode
from credo.regression.answer import Answer
from credo.regression.large.fold import sample_fold
from credo.regression.large.verified import folded_posterior, is_costly, is_out_of_core, refusal
from credo.regression.point import other_modes
from credo.regression.priors import Priors
from credo.regression.search import (
    TIES,
    drifting_names,
    find_modes,
    limits_reached,
    no_mode,
    reach,
    separation,
    with_effects_held,
)
from credo.regression.setting import Setting
from credo.regression.target import RegressionTarget

Route = Literal["auto", "gaussian", "hmc"]

_NEAR = 0.25  # The squared length, in sds, of a last step to the mode.
_SHORT = 0.1  # A longer step from the sample's mode shows that it lacks something: a rare level.


def posterior(setting: Setting, effort: Effort, route: Route, rng: np.random.Generator) -> Answer:
    """The first to pass its check of the Gaussian, chains on a fold, and chains on all the rows."""
    target, distant = setting.target(jacobian=True), is_out_of_core(setting)
    modes, notes = _modes(setting, target)
    several = len(weighty(modes)) > 1
    if distant and several and route != "gaussian":
        raise refusal(setting, "it has several modes")
    if not distant and (several or route != "auto" or not is_costly(setting)):
        notes += separation_notes(setting, target, modes[0])
        return _drawn(target, modes, notes, effort, route, rng)

    gaussian = _drawn(target, modes, notes, effort, "gaussian", rng)
    if route == "gaussian" or (route == "auto" and gaussian.diagnostics.ok):
        return replace(gaussian, notes=(*notes, *separation_notes(setting, target, modes[0])))
    chains = partial(posterior, effort=effort, route="hmc", rng=rng)
    folded = folded_posterior(setting, gaussian, chains, rng)
    if folded and distant:  # The fold has been searched for separation, which takes many passes.
        return replace(folded, notes=tuple(dict.fromkeys([*notes, *folded.notes])))
    notes += separation_notes(setting, target, modes[0])
    if folded:
        return replace(folded, notes=tuple(notes))
    return _drawn(target, modes, notes, effort, "hmc", rng)


def _modes(setting: Setting, target: RegressionTarget) -> tuple[list[Mode], list[str]]:
    """The modes with the highest first, and the notes so far."""
    best, *others = _near_mode(setting, target) or find_modes(target, setting.starts())
    if best.ending != "converged":
        raise no_mode(target.coordinates, best, "posterior")
    others = [mode for mode in others if mode.ending == "converged"]
    return [best, *others], setting.notes + other_modes(target.coordinates, best, others)


def _near_mode(setting: Setting, target: RegressionTarget) -> list[Mode]:
    """Where passes are dear and a mode is sure to exist, stop short of its last digits."""
    priors = setting.priors
    sure = priors.model.likelihood.concave and all(map(priors.is_proper, priors.owners))
    if not (is_out_of_core(setting) and sure) or priors.humped:
        return []
    rows, coordinates, limits = setting.rows, target.coordinates, reach(target.coordinates)
    start = find_modes(RegressionTarget(rows.sample, coordinates, True), setting.starts())[0]
    if start.ending != "converged":
        return []
    # The sample supplies the third derivatives, so one pass does the work of two Newton steps.
    folded = sample_fold(rows, coordinates.theta(start.point))
    mode = find_mode(RegressionTarget(folded, coordinates, True), start.point, limits, enough=1e-8)
    if mode.ending == "converged" and abs(mode.point - start.point).max() < _SHORT:
        return [mode]
    return [find_mode(target, start.point, limits, enough=_NEAR)]


def _drawn(
    target: RegressionTarget,
    modes: list[Mode],
    notes: list[str],
    effort: Effort,
    route: Route,
    rng: np.random.Generator,
) -> Answer:
    keep, judge = target.coordinates.centred, judged(target.coordinates.priors)
    found = infer(target, modes, rng, keep=keep, judge=judge, effort=effort, route=route)
    model = target.coordinates.arrangement.model
    if not (model.likelihood.concave or found.diagnostics.ok):
        sigma = found.draws[model.shared[0]]
        if sigma.min() < 1e-3 * keep(modes[0].point[:, None])[model.shared[0], 0]:
            notes = [*notes, f"Chains ran towards a sigma of 0. {TIES}"]
    return Answer(found.draws, found.diagnostics, tuple(notes), log_density=found.log_density)


def judged(priors: Priors) -> Reader:
    """The printed parameters, with those that are fixed made exactly so, which checks pass over."""

    def printed(centred: Floats) -> Floats:
        values = priors.model.printed(centred)
        values[[*priors.model.hidden, *priors.fixed]] = 0.0
        return values

    return printed


def separation_notes(setting: Setting, target: RegressionTarget, mode: Mode) -> list[str]:
    """Say so if only the priors keep the coefficients finite."""
    if isinstance(setting.priors.model.likelihood, Measured) or setting.collinear:
        return []
    # Under separation, the priors supply a good part of the curvature in some direction.
    if target.prior_share(mode.point, mode.factor) < 0.01:
        return []
    bare = setting.without_priors().target(jacobian=False)
    start = bare.coordinates.point(target.coordinates.theta(mode.point))
    end = with_effects_held(bare, start)
    if end.ending != "drifting" or limits_reached(bare.coordinates, end):
        return []
    cause = separation(drifting_names(bare.coordinates, end))
    return [f"{cause[0].upper()}{cause[1:]}. Only the priors limit their size."]
