"""The checked posterior of a regression."""

from typing import Literal

import numpy as np

from credo.inference.engine import infer
from credo.inference.hmc import Effort, Reader
from credo.inference.newton import Mode, find_mode
from credo.likelihoods.measured import Measured
from credo.numerics.arrays import Floats
from credo.regression.answer import Answer
from credo.regression.point import other_modes
from credo.regression.priors import Priors
from credo.regression.search import (
    Anchored,
    drifting_names,
    find_modes,
    limits_reached,
    no_mode,
    reach,
    separation,
)
from credo.regression.setting import Setting
from credo.regression.target import RegressionTarget

Route = Literal["auto", "gaussian", "hmc"]


def posterior(setting: Setting, effort: Effort, route: Route, rng: np.random.Generator) -> Answer:
    target = setting.target(jacobian=True)
    coordinates = target.coordinates
    best, *others = find_modes(target, setting.starts())
    if best.ending != "converged":
        raise no_mode(coordinates, best, "posterior")
    others = [mode for mode in others if mode.ending == "converged"]
    notes = setting.notes + other_modes(coordinates, best, others)
    notes += separation_notes(setting, target, best)
    found = infer(
        target,
        [best, *others],
        rng,
        keep=coordinates.centred,
        judge=judged(setting.priors),
        effort=effort,
        route=route,
    )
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
    effects = np.zeros(len(start))  # Group effects have their own prior, and so stay held.
    effects[len(start) - sum(each.size for each in setting.priors.model.effects) :] = 1.0
    end = find_mode(Anchored(bare, start, effects), start, reach(bare.coordinates))
    if end.ending != "drifting" or limits_reached(bare.coordinates, end):
        return []
    cause = separation(drifting_names(bare.coordinates, end))
    return [f"{cause[0].upper()}{cause[1:]}. Only the priors limit their size."]
