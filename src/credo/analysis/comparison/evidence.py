"""The evidence (the probability of the data, averaged over the priors), by bridge sampling."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from credo.analysis.draws import require_likelihood, require_noise, require_posterior
from credo.analysis.pointwise import ObservedRows
from credo.analysis.prior_draws import JointPrior, improper_names
from credo.analysis.training import problem_of, training_cases
from credo.errors import ParameterError, quoted
from credo.inference.answer import Answer
from credo.inference.bridge import log_integral
from credo.inference.engine import RouteChoice
from credo.inference.evidence import Evidence
from credo.inference.hmc.mode_jumps import weighty
from credo.inference.hmc.sampler import Effort
from credo.inference.laplace import CHECK_DRAWS
from credo.inference.target import Density
from credo.numerics.arrays import Floats, Seed, generator
from credo.numerics.optimize.newton import Mode
from credo.regression.context import FitContext
from credo.regression.fit import FittedRegression
from credo.regression.random_effects.fitting import nested_density
from credo.regression.subsampling.verified import is_out_of_core, refusal, subsampled_posterior


def evidence(fit: FittedRegression, data: Any, rng: Seed) -> Evidence:
    require_likelihood(fit, "The evidence")
    jacobian = 0.0
    if fit.model.design.outcome_transform:
        jacobian = sum(training_cases(fit, data).each(_log_jacobian))
    if fit.plan.conjugate is not None:
        return Evidence(
            fit.formula, fit.answer.log_evidence + jacobian, 0.0, False, fit.diagnostics
        )
    require_posterior(fit, "The evidence")
    require_noise(fit, "The evidence")
    if improper := improper_names(fit.priors):
        raise ParameterError(
            f"The evidence needs proper priors, but that of {quoted(improper)} is flat. Give a "
            "proper one, or compare models with loo()."
        )
    if any(each.is_mixed for each in fit.model.penalties):
        raise ParameterError(
            "The evidence cannot be found under the default prior for many slopes, which is a "
            'mixture. Compare models with loo(), or give priors={"coef": credo.Ridge()}.'
        )
    model, random = fit.model, generator(rng)
    problem = problem_of(model, training_cases(fit, data))
    context = FitContext.of(problem, fit.priors)
    constant, doubt = JointPrior(fit.priors).log_constant(context.parametrisation, random)
    errors = []

    def integrated(rows: FitContext) -> Answer:
        answer, error = _integrated(rows, fit.plan.effort, random)
        errors.append(error)
        return answer

    if is_out_of_core(context):
        if not (model.scaled or model.family.log_concave or _has_one_mode(context)):
            raise refusal(context, "it has several modes")
        answer = subsampled_posterior(context, fit.answer, integrated, random)
        assert answer is not None
        doubt = math.hypot(doubt, answer.diagnostics.error / math.sqrt(CHECK_DRAWS))
    else:
        answer = integrated(context)
    defaults = any(term.default for term in fit.priors.terms)
    value = answer.log_evidence + constant + problem.log_constant() + jacobian
    return Evidence(fit.formula, value, math.hypot(errors[-1], doubt), defaults, answer.diagnostics)


def _log_jacobian(cases: ObservedRows) -> float:
    return float(cases.weights @ cases.log_jacobian)


def _modes(context: FitContext) -> list[Mode]:
    optima = context.maximise(context.target(jacobian=True))
    return [each.mode for each in optima if each.mode.ending == "converged"]


def _has_one_mode(context: FitContext) -> bool:
    return len(weighty(_modes(context))) == 1


def _integrated(
    context: FitContext, effort: Effort, rng: np.random.Generator
) -> tuple[Answer, float]:
    """Draws with the log of the integral of their density, and the standard error of that."""
    model = context.priors.model
    density: Density
    centred: Callable[[Floats], Floats]
    route: RouteChoice = "auto"
    if model.scaled or model.has_sufficient_statistics:
        density = nested = nested_density(context)
        modes, constant, centred = (
            nested.modes,
            nested.plain.log_constant,
            partial(nested.centred, rng=rng),
        )
        route = "importance" if nested.is_collapsed else route
    else:
        density, modes = context.target(jacobian=True), _modes(context)
        constant, centred = 0.0, context.parametrisation.centred
    found, (value, error) = log_integral(density, modes, effort, rng, route)
    draws = partial(centred, found.centred.reshape(len(found.centred), -1))
    return Answer(draws, found.diagnostics, log_evidence=value + constant), error
