"""Answer a problem by the method that was asked for."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from credo.errors import ParameterError
from credo.families.ordinal import Ordinal
from credo.inference.hmc.sampler import Effort
from credo.inference.priors import Prior
from credo.numerics.arrays import Seed, generator
from credo.regression.answer import Answer
from credo.regression.large.verified import folded_posterior, is_costly, is_out_of_core
from credo.regression.model import Model
from credo.regression.point import estimate, exact_fit
from credo.regression.posterior import Route, posterior
from credo.regression.priors import Priors
from credo.regression.problem import Problem
from credo.regression.setting import Setting


@dataclass(frozen=True)
class Plan:
    """How to fit: the method, the priors that the user gave, and how to sample."""

    method: str
    priors: Mapping[str, Prior]
    effort: Effort = field(default_factory=Effort)
    route: Route = "auto"
    conjugate: Any = None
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
    if plan.method == "mle" and isinstance(model.likelihood, Ordinal):
        seen = problem.survey.weights(model.likelihood.levels) > 0
        if not seen.all():
            return _with_empty_levels(problem, plan, seen, rng)
    setting = Setting.of(problem, priors or plan.priors_of(model))
    if plan.method == "posterior" and not len(setting.coordinates.free):
        raise ParameterError('Every parameter is fixed. Free one, or use "mle" for the likelihood.')
    if setting.exact and (plan.method == "mle" or setting.residual_weight > 0):
        answer = exact_fit(setting)
        return replace(answer, estimate=None, errors=None) if plan.method == "posterior" else answer
    # With few rows to spare, the coefficients' spread depends strongly on sigma.
    tight = model.likelihood.quadratic and setting.residual_weight < 30 + model.size / 2
    tight = tight and plan.method == "posterior" and len(setting.hump_starts) < 2
    if model.design.groups or tight:
        from credo.regression.groups.fitting import marginal_estimate

        if plan.method == "posterior":
            return _nested_posterior(setting, plan, generator(rng))
        return marginal_estimate(setting, plan.method, problem.log_constant())
    if plan.method == "posterior":
        return posterior(setting, plan.effort, plan.route, generator(rng))
    return estimate(setting, plan.method, problem.log_constant())


def _nested_posterior(setting: Setting, plan: Plan, rng: np.random.Generator) -> Answer:
    """Chains on a fold where the rows are many for each effect, or not in memory."""
    from credo.regression.groups.fitting import nested_posterior

    sample, rows = partial(nested_posterior, effort=plan.effort, rng=rng), setting.rows
    # A fold keeps about (remainder / aim)² rows, and small groups have large remainders.
    saves = is_costly(setting) and rows.totals.rows > 250 * setting.priors.model.size**1.5
    if is_out_of_core(setting) or (saves and plan.route == "auto"):
        first = replace(setting, rows=rows.sample) if is_out_of_core(setting) else setting
        rough = sample(first, route="gaussian")
        if rough.diagnostics.ok and first is setting:
            return rough
        on_fold = partial(sample, route="hmc" if plan.route == "auto" else plan.route)
        if folded := folded_posterior(setting, rough, on_fold, rng):
            return folded
    return sample(setting, route=plan.route)


def _with_empty_levels(problem: Problem, plan: Plan, seen: np.ndarray, rng: Seed) -> Answer:
    """The likelihood is highest where an empty level has no width, or lies beyond an end."""
    model = problem.model
    if any(key.startswith("cut") and key in model.names for key in plan.priors):
        raise ParameterError(
            "Cut points cannot be fixed while a level has no rows. Drop the level."
        )
    levels = np.array(model.likelihood.levels, dtype=object)
    narrow = replace(model, likelihood=replace(model.likelihood, levels=tuple(levels[seen])))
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
    return replace(answer, drawn=centred, estimate=value, errors=errors, notes=notes)
