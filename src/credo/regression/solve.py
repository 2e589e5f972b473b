"""Answer a problem by the method that was asked for."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from credo.distributions.multivariate.normal_inverse_gamma import NormalInverseGamma
from credo.errors import ParameterError
from credo.inference.answer import Answer
from credo.inference.engine import RouteChoice
from credo.inference.hmc.sampler import Effort
from credo.inference.priors import Prior
from credo.numerics.arrays import Seed, generator
from credo.regression.context import FitContext
from credo.regression.model import Model
from credo.regression.penalised.mixture import mixture_posterior
from credo.regression.point import estimate, exact_fit, point_modes
from credo.regression.posterior import posterior, posterior_modes
from credo.regression.priors import Priors
from credo.regression.problem import Problem
from credo.regression.review import PriorReview, best_of
from credo.regression.subsampling.verified import is_out_of_core
from credo.regression.survey import design_based

DEFAULT_PRIORS = ("adaptive", "fixed")


@dataclass(frozen=True)
class Plan:
    """How to fit: the method, the priors that the user gave, and how to sample."""

    method: str
    priors: Mapping[str, Prior]
    effort: Effort = field(default_factory=Effort)
    route: RouteChoice = "auto"
    conjugate: NormalInverseGamma | None = None
    """One Normal-Inverse-Gamma prior on everything, in place of ``priors``."""
    default_priors: str = "fixed"
    """Whether the defaults give way to the data ("adaptive"). ``widths`` is how far they did."""
    widths: Mapping[str, float] = field(default_factory=dict)

    @property
    def adapts(self) -> bool:
        return self.default_priors == "adaptive" and self.method != "mle"

    def priors_of(self, model: Model) -> Priors:
        defaults = self.method != "mle" and self.conjugate is None
        return Priors(model, self.priors, defaults, widths=self.widths)


class Solved(NamedTuple):
    """An answer, with the model and the plan as the data left them."""

    model: Model
    plan: Plan
    answer: Answer


def solve(problem: Problem, plan: Plan, rng: Seed, priors: Priors | None = None) -> Answer:
    """The answer under the widths that the plan has, or under ``priors`` in their place."""
    problem, plan = replace(problem, tables=None), replace(plan, default_priors="fixed")
    return solve_anew(problem, plan, rng, priors).answer


def solve_anew(problem: Problem, plan: Plan, rng: Seed, priors: Priors | None = None) -> Solved:
    """The answer, once smooths have bases that are large enough and defaults their widths."""
    model = problem.model
    if plan.conjugate is not None:
        from credo.regression.exact import conjugate_answer

        draws = plan.effort.draws
        answer = conjugate_answer(problem, plan.conjugate, plan.method, draws, generator(rng))
        return Solved(model, plan, answer)
    if plan.method == "mle" and model.family.ordered:
        seen = problem.summary.weights(model.family.levels) > 0
        if not seen.all():
            return Solved(model, plan, _with_empty_levels(problem, plan, seen, rng))
    context = FitContext.of(problem, priors or plan.priors_of(model))
    if any(each.is_mixed for each in model.penalties):
        return Solved(model, plan, mixture_posterior(context, plan.effort, generator(rng)))
    sampled = plan.method == "posterior"
    if sampled and not len(context.parametrisation.parameters.free):
        raise ParameterError('Every parameter is fixed. Free one, or use "mle" for the likelihood.')
    if context.exact and (plan.method == "mle" or context.residual_weight > 0):
        answer = exact_fit(context)
        answer = replace(answer, estimate=None, errors=None) if sampled else answer
        return Solved(model, plan, answer)
    # With few rows to spare, the coefficients' spread depends strongly on sigma.
    tight = model.has_sufficient_statistics and context.residual_weight < 30 + model.size / 2
    if model.scaled or (tight and sampled and len(context.prior_mode_starts) < 2):
        return _nested(problem, context, plan, rng)
    search = posterior_modes if sampled else point_modes
    context, optima = PriorReview(search, best_of)(context, plan.adapts)
    if sampled:
        answer = posterior(context, plan.effort, plan.route, generator(rng), optima)
    else:
        answer = estimate(context, plan.method, problem.log_constant(), optima)
    return _solution(problem, context, plan, answer, rng)


def _solution(
    problem: Problem, context: FitContext, plan: Plan, answer: Answer, rng: Seed
) -> Solved:
    if problem.model.is_survey:
        answer = design_based(problem, context.priors, answer, generator(rng))
    return Solved(problem.model, replace(plan, widths=context.priors.widths), answer)


def _nested(problem: Problem, context: FitContext, plan: Plan, rng: Seed) -> Solved:
    from credo.regression.penalised.basis_size import with_larger_bases
    from credo.regression.random_effects import fitting
    from credo.regression.random_effects.search import NestedMode, marginal_maximum, nested_mode

    fitting.check_groups(context)
    sampled = plan.method == "posterior"
    search = nested_mode if sampled else partial(marginal_maximum, method=plan.method)
    # Out of core, the groups are large, so a sample of rows can judge the bases and the priors.
    whole = plan.method == "mle" or not is_out_of_core(context)
    found = search(judged := context if whole else context.in_memory())
    larger, notes = with_larger_bases(problem, judged, found)
    if larger:
        return solve_anew(larger, plan, rng)
    judged, found = PriorReview(search, NestedMode.rough)(judged, plan.adapts, found)
    context = judged if whole else replace(context.under(judged.priors), conflicts=judged.conflicts)
    if sampled:
        start, random = found if whole else None, generator(rng)
        answer = fitting.multilevel_posterior(context, plan.effort, plan.route, random, start)
    else:
        found, constant = found if whole else search(context), problem.log_constant()
        answer = fitting.marginal_estimate(context, plan.method, constant, found)
    return _solution(problem, context, plan, replace(answer, notes=(*answer.notes, *notes)), rng)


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
