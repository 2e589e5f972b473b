"""Point estimates: maximum likelihood, and the posterior's mode."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from credo.errors import quoted
from credo.inference.answer import Answer
from credo.inference.diagnostics.verdict import Diagnostics
from credo.inference.fit import Optimum, point_estimate, second_mode
from credo.inference.parameters import Parameters
from credo.regression.context import FitContext, Optima
from credo.regression.failures import no_maximum, no_mode


def _freedom(context: FitContext) -> float:
    """In least squares, sigma and the errors divide by n - p."""
    priors, model = context.priors, context.priors.model
    known = model.se or model.scale in priors.fixed
    least_squares = model.has_sufficient_statistics and not (priors.defaults or known)
    return context.residual_weight if least_squares else math.inf


def point_modes(context: FitContext) -> Optima:
    model, target, starts = context.priors.model, context.target(jacobian=False), context.starts()
    if (freedom := _freedom(context)) <= 0:
        raise no_maximum(model, "mle")
    if math.isfinite(freedom):
        starts[0][context.squares.sigma] *= math.sqrt(model.design.total_weight / freedom)
        target = target.on(context.squares.with_weight(freedom))
    return context.maximise(target, starts)


def estimate(
    context: FitContext, method: str, log_constant: float, optima: Sequence[Optimum]
) -> Answer:
    """The highest of the ``optima``, with standard errors from the curvature there."""
    weight, freedom = context.priors.model.design.total_weight, _freedom(context)
    parametrisation = context.parametrisation
    if optima[0].mode.ending != "converged":
        raise no_mode(parametrisation, method, optima[0])
    answer = point_estimate(optima[0], parametrisation.readout)
    loglik = answer.loglik
    if math.isfinite(freedom):  # At its peak, the log likelihood of m rows is -m (log sigma + 1/2).
        loglik = weight * (loglik / freedom - math.log(freedom / weight) / 2)
    notes = context.notes + other_modes(context, optima)
    notes += limit_notes(context, optima[0].target.parameters, method)
    return replace(answer, notes=tuple(notes), loglik=loglik + log_constant, freedom=freedom)


def limit_notes(context: FitContext, parameters: Parameters, method: str) -> list[str]:
    """A note for each parameter whose estimate is on a bound."""
    model, notes = context.priors.model, []
    highest = f"The {'likelihood' if method == 'mle' else 'posterior'} is highest at"
    for at, value in parameters.pinned.items():
        name = model.names[position := int(context.rows.layout.order[at])]
        if position in model.cuts and not model.family.ordered:
            continue  # A flat stretch of a baseline is nothing to remark on.
        if math.isinf(value):
            simpler = model.constant_parameters[position].limit
            notes.append(f"{highest} infinite {name}, so this is the {simpler} family's fit.")
        elif (own := model.constant_parameters.get(position)) and value == own.bounds[0]:
            notes.append(f"{highest} a {name} of {value:g}, which has no standard error.")
        else:
            notes.append(f"{highest} the bound on {quoted([name])}, which has no standard error.")
    return notes


def other_modes(context: FitContext, optima: Sequence[Optimum]) -> list[str]:
    """A note on the second mode, if its coefficients are not the first's."""
    among = slice(len(context.priors.model.design.names))
    note = second_mode(optima, context.parametrisation.readout, among)
    cause = "" if context.priors.multimodal else " The two treat different rows as outliers."
    return [note + cause] if note else []


def exact_fit(context: FitContext) -> Answer:
    """The answer where the predictors give the outcome with no error."""
    model = context.priors.model
    centred = context.rows.layout.to_centred(context.squares.best[:, None])[:, 0]
    for position, parameter in model.constant_parameters.items():
        centred[position] = 0.0 if parameter.is_scale else math.inf
    errors = np.full(model.size, 0.0 if context.residual_weight > 0 else math.nan)
    note = "The predictors give the outcome exactly, so sigma is 0. Is the outcome one of them?"
    draws = np.broadcast_to(centred[:, None, None], (model.size, 1000, 4))
    return Answer(draws, Diagnostics("exact"), (note,), centred, errors, math.inf)
