"""Find a family by its name, or choose one for an outcome."""

from functools import cache
from importlib import import_module

from credo.errors import require_choice
from credo.families.base import Likelihood
from credo.families.survey import Survey

FAMILIES = {
    "normal": "Normal",
    "student": "Student",
    "logistic": "Logistic",
    "probit": "Probit",
    "softmax": "Softmax",
    "ordinal-probit": "OrdinalProbit",
    "ordinal-logit": "OrdinalLogit",
    "poisson": "Poisson",
    "negbinomial": "NegativeBinomial",
}
"""Each family's name, which is also its file's, and its class."""


def find_family(name: str) -> type[Likelihood]:
    require_choice("family", name, FAMILIES)
    return _imported(name)


@cache
def _imported(name: str) -> type[Likelihood]:
    module = import_module(f"{__package__}.{name.replace('-', '_')}")
    family: type[Likelihood] = getattr(module, FAMILIES[name])
    return family


def choose_family(survey: Survey, trials: bool, known_errors: bool) -> tuple[str, str]:
    """The family for an outcome, and the reason."""
    if trials:
        return "logistic", "has trials"
    if known_errors:
        return "normal", "has standard errors"
    if survey.tally is not None and sum(weight > 0 for weight in survey.tally.values()) <= 2:
        return "logistic", "has two values"
    if survey.ordered:
        return "ordinal-logit", "has ordered levels"
    return ("softmax", "is text") if survey.text else ("normal", "is numeric")
