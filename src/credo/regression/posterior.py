"""The checked posterior of a regression without random effects."""

from dataclasses import replace
from functools import partial

import numpy as np

from credo.inference.answer import Answer
from credo.inference.engine import RouteChoice
from credo.inference.fit import Optimum, fit
from credo.inference.hmc.mode_jumps import weighty
from credo.inference.hmc.sampler import Effort
from credo.inference.log_posterior import LogPosterior
from credo.numerics.optimize.newton import find_mode
from credo.regression.context import FitContext, Optima
from credo.regression.failures import TIES, drift, no_mode
from credo.regression.modes.rivals import checked_for_rivals
from credo.regression.point import other_modes
from credo.regression.subsampling.control_variates import held_subsample, stiff_part
from credo.regression.subsampling.verified import (
    has_wall,
    is_costly,
    is_out_of_core,
    refusal,
    subsampled_posterior,
)

_DEAR = 1e-5  # Seconds for a gradient, from which a pass over a few rows is much cheaper.
_NEAR = 0.25  # The squared length, in sds, of a last step to the mode.
_SHORT = 0.1  # A longer step from the sample's mode shows that it lacks something: a rare level.


def posterior_modes(context: FitContext) -> Optima:
    target = context.target(jacobian=True)
    return Optima(_near_mode(context, target)) or context.maximise(target)


def posterior(
    context: FitContext,
    effort: Effort,
    route: RouteChoice,
    rng: np.random.Generator,
    optima: Optima | None = None,
) -> Answer:
    """The first to pass: the Laplace approximation, HMC on a subsample, or HMC on all rows."""
    out_of_core = is_out_of_core(context)
    model, parametrisation = context.priors.model, context.parametrisation
    best, *_ = optima = optima or posterior_modes(context)
    modes = [each.mode for each in optima if each.mode.ending == "converged"]
    if out_of_core and route != "gaussian" and modes and len(weighty(modes)) > 1:
        raise refusal(context, "it has several modes")

    surrogate = None
    if out_of_core or (route == "auto" and is_costly(context)):
        chains = partial(posterior, effort=effort, route="hmc", rng=rng)
        surrogate = partial(subsampled_posterior, context, sample=chains, rng=rng)
    if route == "auto" and surrogate and modes and has_wall(context, best):
        route = "hmc"
    failure = partial(no_mode, parametrisation, "posterior")
    all_rows = best.target.likelihood is context.rows and not context.near_centre
    dear = all_rows and best.target.cost > _DEAR
    stiff = partial(stiff_part, best.target, context.rows) if dear else None
    answer = fit(optima, parametrisation.readout, failure, rng, effort, route, surrogate, stiff)

    notes = context.notes + other_modes(context, optima)
    if out_of_core and answer.diagnostics.route == "hmc":
        notes += answer.notes  # The search for separation takes many passes, so it was on few rows.
    else:
        notes += separation_notes(context, best)
    if model.scale is not None and not (model.family.log_concave or answer.diagnostics.ok):
        at_mode = best.printed(parametrisation.readout)[model.scale]
        if answer.centred[model.scale].min() < 1e-3 * at_mode:
            notes.append(f"Chains ran towards a sigma of 0. {TIES}")
    answer = replace(answer, notes=tuple(dict.fromkeys(notes)))
    return checked_for_rivals(answer, model, optima.rivals)


def _near_mode(context: FitContext, target: LogPosterior) -> list[Optimum]:
    """Where passes are dear and a mode is sure to exist, stop short of its last digits."""
    priors = context.priors
    sure = priors.model.family.log_concave and priors.all_proper
    if not (is_out_of_core(context) and sure) or priors.multimodal:
        return []
    start, max_step = (
        context.maximise(target.on(context.rows.sample))[0].mode,
        target.parameters.max_step,
    )
    if start.ending != "converged":
        return []
    # The sample supplies the third derivatives, so one pass does the work of two Newton steps.
    subsample = held_subsample(context.rows, context.parametrisation.theta(start.point))
    mode = find_mode(target.on(subsample), start.point, max_step, enough=1e-8)
    if mode.ending != "converged" or abs(mode.point - start.point).max() >= _SHORT:
        mode = find_mode(target, start.point, max_step, enough=_NEAR)
    return [Optimum(target, mode)]


def separation_notes(context: FitContext, best: Optimum) -> list[str]:
    """Say so if only the priors keep the coefficients finite."""
    if context.priors.model.family.location_scale or context.collinear:
        return []
    # Under separation, the priors supply a good part of the curvature in some direction.
    coefficients = np.ones(context.priors.model.size, bool)
    coefficients[[*context.priors.model.constant_parameters]] = False
    among = coefficients[context.rows.layout.order[best.target.parameters.free]]
    if best.target.transform.prior_share(best.mode.point, best.mode.factor, among) < 0.01:
        return []
    bare, theta = context.without_priors(), context.parametrisation.theta(best.mode.point)
    end = bare.with_effects_held(bare.target(jacobian=False), theta)
    if end.mode.ending != "drifting" or end.target.parameters.limits_reached(end.mode.step):
        return []
    cause = drift(bare.parametrisation, end)
    return [f"{cause[0].upper()}{cause[1:]}. Only the priors limit their size."]
