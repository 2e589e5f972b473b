"""Say why a search found no mode."""

import numpy as np

from credo.errors import FitError, quoted
from credo.inference.fit import Optimum
from credo.regression.constraints import Parametrisation
from credo.regression.model import Model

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


def separation(names: list[str]) -> str:
    verb = "grows" if len(names) == 1 else "grow"
    return f"the data are separated: the fit keeps improving as {quoted(names)} {verb} without end"


def no_mode(parametrisation: Parametrisation, method: str, optimum: Optimum) -> FitError:
    """The error for a search that did not converge."""
    if optimum.mode.ending == "drifting":
        cause = separation(drifting_names(parametrisation, optimum))
        if method == "mle":
            return FitError(
                f"There is no maximum-likelihood estimate, because {cause}. Use the default "
                "method, whose priors keep the answer finite, or drop or merge those terms."
            )
        return FitError(f"The posterior is improper, because {cause}. Give them proper priors.")
    return no_maximum(parametrisation.layout.model, method)


def no_maximum(model: Model, method: str) -> FitError:
    """The error for a density that is flat or unbounded."""
    if model.covariances and method != "posterior" and not model.has_sufficient_statistics:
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
