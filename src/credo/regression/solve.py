"""Answer a problem by the method that was asked for."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np

from credo.errors import ParameterError
from credo.inference.answer import Answer
from credo.inference.engine import RouteChoice
from credo.inference.hmc.sampler import Effort
from credo.inference.priors import Prior
from credo.numerics.arrays import Seed, generator
from credo.regression.context import FitContext
from credo.regression.model import Model
from credo.regression.point import estimate, exact_fit
from credo.regression.posterior import posterior
from credo.regression.priors import Priors
from credo.regression.problem import Problem

if TYPE_CHECKING:
    from credo.distributions.multivariate.normal_inverse_gamma import NormalInverseGamma


@dataclass(frozen=True)
class Plan:
    """How to fit: the method, the priors that the user gave, and how to sample."""

    method: str
    priors: Mapping[str, Prior]
    effort: Effort = field(default_factory=Effort)
    route: RouteChoice = "auto"
    conjugate: "NormalInverseGamma | None" = None
    """One Normal-Inverse-Gamma prior on everything, in place of ``priors``."""

    def priors_of(self, model: Model) -> Priors:
        return Priors(model, self.priors, defaults=self.method != "mle" and self.conjugate is None)


def solve(problem: Problem, plan: Plan, rng: Seed, priors: Priors | None = None) -> Answer:
    """``priors``, if given, take the place of the plan's."""
    model = problem.model
    if plan.conjugate is not None:
        from credo.regression.exact import conjugate_answer

        draws = plan.effort.draws
        return conjugate_answer(problem, plan.conjugate, plan.method, draws, generator(rng))
    if plan.method == "mle" and model.family.ordered:
        seen = problem.summary.weights(model.family.levels) > 0
        if not seen.all():
            return _with_empty_levels(problem, plan, seen, rng)
    context = FitContext.of(problem, priors or plan.priors_of(model))
    if plan.method == "posterior" and not len(context.parametrisation.parameters.free):
        raise ParameterError('Every parameter is fixed. Free one, or use "mle" for the likelihood.')
    if context.exact and (plan.method == "mle" or context.residual_weight > 0):
        answer = exact_fit(context)
        return replace(answer, estimate=None, errors=None) if plan.method == "posterior" else answer
    # With few rows to spare, the coefficients' spread depends strongly on sigma.
    tight = model.has_sufficient_statistics and context.residual_weight < 30 + model.size / 2
    tight = tight and plan.method == "posterior" and len(context.prior_mode_starts) < 2
    if model.covariances or tight:
        from credo.regression.random_effects.fitting import marginal_estimate, multilevel_posterior

        if plan.method == "posterior":
            return multilevel_posterior(context, plan.effort, plan.route, generator(rng))
        return marginal_estimate(context, plan.method, problem.log_constant())
    if plan.method == "posterior":
        return posterior(context, plan.effort, plan.route, generator(rng))
    return estimate(context, plan.method, problem.log_constant())


def _with_empty_levels(problem: Problem, plan: Plan, seen: np.ndarray, rng: Seed) -> Answer:
    """The likelihood is highest where an empty level has no width, or lies beyond an end."""
    model = problem.model
    if any(key.startswith("cut") and key in model.names for key in plan.priors):
        raise ParameterError(
            "Cut points cannot be fixed while a level has no rows. Drop the level."
        )
    levels = np.array(model.family.levels, dtype=object)
    narrow = replace(model, family=replace(model.family, levels=tuple(levels[seen])))
    answer = solve(replace(problem, model=narrow), plan, rng)
    below = np.cumsum(seen)[:-1]  # How many levels with rows lie under each cut point.
    source = np.insert(
        np.delete(np.arange(len(answer.centred)), narrow.cuts),
        narrow.cuts[0],
        narrow.cuts[np.clip(below - 1, 0, len(narrow.cuts) - 1)],
    )
    assert answer.estimate is not None
    assert answer.errors is not None
    centred, value, errors = answer.centred[source], answer.estimate[source], answer.errors[source]
    for ends, limit in ((below == 0, -np.inf), (below == seen.sum(), np.inf)):
        centred[model.cuts[ends]], value[model.cuts[ends]] = limit, limit
        errors[model.cuts[ends]] = np.nan
    note = f"No row is at {', '.join(levels[~seen])}, so the estimate gives that no probability."
    notes = (*answer.notes, note)
    return replace(
        answer, drawn=centred, estimate=value, errors=errors, notes=notes, correlated=None
    )
