"""Say why a search found no mode."""

import numpy as np

from credo.errors import FitError, quoted
from credo.inference.fit import Optimum
from credo.regression.constraints import Parametrisation
from credo.regression.model import Model

PERFECT = 2.0
"""Levels whose log likelihood is this near 0 are completely separated."""

TIES = (
    "A Student-t density has no bound when many rows can be fitted exactly, as when one value of "
    "the outcome is very common or rows are few. Fix df at a larger value, drop terms, or choose "
    "another family."
)


def drifting_names(parametrisation: Parametrisation, optimum: Optimum) -> list[str]:
    """The parameters that grow without end, with the fastest first."""
    model, mode = parametrisation.layout.model, optimum.mode
    ends = np.column_stack([mode.point + mode.step, mode.point])
    change = parametrisation.centred(ends, optimum.target.parameters)
    sizes = np.zeros(model.size)
    with np.errstate(invalid="ignore"):
        change = np.nan_to_num(abs(change[:, 0] - change[:, 1]))
    for predictor in model.predictors:
        design, own = predictor.design, predictor.coefficients
        # A level's column is small on average, but moves its own rows in full.
        spans = np.where(design.gap > 0, design.gap, predictor.column_scales)
        sizes[own] = change[own] * spans / predictor.standardisation[1]
        if design.intercept is not None:
            sizes[own[:, design.intercept]] *= 1e-4
    if not sizes.any():
        sizes = change
    return [model.names[j] for j in np.argsort(-sizes) if sizes[j] > 0.05 * sizes.max()]


def drift(parametrisation: Parametrisation, optimum: Optimum) -> str:
    """Why a search drifted. Only a discrete outcome is separated, and only by its mean."""
    model, names = parametrisation.layout.model, drifting_names(parametrisation, optimum)
    verb = "grows" if len(names) == 1 else "grow"
    rise = f"the fit keeps improving as {quoted(names)} {verb} without end"
    first = model.names.index(names[0]) if names else 0
    for predictor in model.predictors[1:]:
        if first in predictor.coefficients and (parameter := predictor.parameter):
            limit = f", towards the {parameter.limit} family" if parameter.limit else ""
            return f"the data do not limit {parameter.name} in some rows: {rise}{limit}"
    if model.family.support.discrete and first not in model.constant_parameters:
        return f"the data are separated: {rise}"
    return f"the data set no limit: {rise}"


def vanishing_noise(
    parametrisation: Parametrisation, optimum: Optimum, extreme: float = 10.0
) -> list[str]:
    """The parameters of a continuous outcome's noise that a search has taken past this log size."""
    model = parametrisation.layout.model
    if model.family.support.discrete:
        return []
    centred = parametrisation.centred(optimum.mode.point[:, None], optimum.target.parameters)[:, 0]
    sizes = np.zeros(model.size)
    for position, parameter in model.constant_parameters.items():
        if parameter.bounds == (0, np.inf) and not parameter.limit:
            sizes[position] = np.log(centred[position] / model.unit_of(parameter))
    for each in model.predictors[1:]:
        if each.parameter and not each.parameter.limit:
            own = each.coefficients[0]
            sizes[own] = centred[own] * each.spans(model.design.total_weight)
            if each.design.intercept is not None:
                sizes[own[each.design.intercept]] -= each.centre
    return [model.names[j] for j in np.flatnonzero(abs(sizes) > extreme)]


def is_only_far(parametrisation: Parametrisation, optimum: Optimum) -> bool:
    """Whether a drift has all but reached a mode that proper but very wide priors put far out."""
    return parametrisation.priors.all_proper and not vanishing_noise(parametrisation, optimum)


def no_mode(parametrisation: Parametrisation, method: str, optimum: Optimum) -> FitError:
    """The error for a search that did not converge."""
    model = parametrisation.layout.model
    what = "likelihood" if method == "mle" else "posterior"
    names = vanishing_noise(parametrisation, optimum)
    if names and (model.family.log_concave or len(model.predictors) > 1):
        rows = "in all rows, or in those of some level" if len(model.predictors) > 1 else ""
        return FitError(
            f"The predictors can give the outcome exactly{rows and ' '}{rows}, so the {what} keeps "
            f"rising as the noise there vanishes, through {quoted(names)}. Drop terms, merge "
            "small levels, or fix that parameter with a prior that is a number."
        )
    if optimum.mode.ending == "drifting":
        cause = drift(parametrisation, optimum)
        if method == "mle":
            return FitError(
                f"There is no maximum-likelihood estimate, because {cause}. Use the default "
                "method, whose priors keep the answer finite, or drop or merge those terms."
            )
        if not parametrisation.priors.all_proper:
            return FitError(f"The posterior is improper, because {cause}. Give them proper priors.")
    if method == "mle" and model.family.levels and optimum.mode.value > -PERFECT:
        return FitError(
            "There is no maximum-likelihood estimate, because the data are separated: every row's "
            "outcome can be predicted. Use the default method, whose priors keep the answer finite."
        )
    return no_maximum(model, method)


def no_maximum(model: Model, method: str) -> FitError:
    """The error for a density that is flat or unbounded."""
    if model.scaled and method != "posterior" and not model.has_sufficient_statistics:
        return FitError(
            f'No maximum was found. With group terms, method="{method}" rests on Laplace\'s '
            "approximation, which breaks down where groups nearly separate the outcomes or tails "
            "are very heavy. Use the default method, which does not need it."
        )
    if not model.family.log_concave:
        return FitError(f"No maximum was found. {TIES}")
    what = "the likelihood" if method == "mle" else "the posterior"
    return FitError(
        f"No maximum of {what} was found: it may be unbounded, or flat in some direction. "
        "Try fewer terms, or "
        + ("the default method, which has priors." if method == "mle" else "firmer priors.")
    )
