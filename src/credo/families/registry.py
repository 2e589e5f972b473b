"""Find a family by its name, or choose one for an outcome."""

from importlib import import_module

from credo.errors import require_choice
from credo.families.base import Family
from credo.families.outcome import OutcomeSummary

FAMILIES = {
    "normal": "normal.NormalFamily",
    "student": "student.StudentFamily",
    "logistic": "logistic.LogisticFamily",
    "probit": "probit.ProbitFamily",
    "softmax": "softmax.SoftmaxFamily",
    "ordinal-probit": "ordinal.OrdinalProbit",
    "ordinal-logit": "ordinal.OrdinalLogit",
    "poisson": "poisson.PoissonFamily",
    "negbinomial": "negbinomial.NegativeBinomialFamily",
    "gamma": "gamma.GammaFamily",
}
"""Each family's name, and where it is. A fit imports only its own."""


def find_family(name: str) -> Family:
    require_choice("family", name, FAMILIES)
    module, _, kind = FAMILIES[name].partition(".")
    family: Family = getattr(import_module(f"{__package__}.{module}"), kind)()
    return family


def choose_family(summary: OutcomeSummary, trials: bool, known_errors: bool) -> tuple[str, str]:
    """The family for an outcome, and the reason."""
    if trials:
        return "logistic", "has trials"
    if known_errors:
        return "normal", "has standard errors"
    if summary.tally is not None and sum(weight > 0 for weight in summary.tally.values()) <= 2:
        return "logistic", "has two values"
    if summary.ordered:
        return "ordinal-logit", "has ordered levels"
    return ("softmax", "is text") if summary.text else ("normal", "is numeric")
