"""Find a family by its name, or choose one for an outcome."""

from collections.abc import Mapping
from importlib import import_module
from typing import TYPE_CHECKING, Any

from credo.errors import ParameterError, quoted, require_choice
from credo.families.base import RegressionFamily
from credo.families.outcome import OutcomeSummary
from credo.formula.parse.response import OutcomeForm

if TYPE_CHECKING:
    from credo.families.custom import Family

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
    "lognormal": "times.lognormal.LogNormalFamily",
    "weibull": "times.weibull.WeibullFamily",
    "loglogistic": "times.loglogistic.LogLogisticFamily",
    "cox": "times.cox.CoxFamily",
    "beta": "beta.BetaFamily",
    "beta-binomial": "beta_binomial.BetaBinomialFamily",
    "cloglog": "cloglog.CloglogFamily",
}
"""Each family's name, and where it is. A fit imports only its own."""


def find_family(name: "str | Family") -> RegressionFamily:
    if isinstance(own := getattr(name, "family", None), RegressionFamily):
        return own
    require_choice("family", name, FAMILIES)
    module, _, kind = FAMILIES[str(name)].rpartition(".")
    family: RegressionFamily = getattr(import_module(f"{__package__}.{module}"), kind)()
    return family


def saved_family(name: str, identity: Mapping[str, list[Any]]) -> RegressionFamily:
    if not identity:
        return find_family(name)
    from credo.families.custom import defined_again

    return defined_again(name, identity)


def modified_family(
    family: RegressionFamily, zeros: str | None, form: OutcomeForm
) -> RegressionFamily:
    """``family`` with any extra zeros, truncation and censoring."""
    if not (zeros is not None or form.censoring or form.truncation):
        return family
    from credo.families.modifiers.compose import modified

    return modified(family, zeros, form)


def family_for(form: OutcomeForm, zeros: str | None) -> tuple[str | None, str]:
    """The family that the form of an outcome calls for, if any, and the reason."""
    if zeros is not None:
        raise ParameterError("zeros= needs a family, such as negbinomial or gamma. Name one.")
    if form.survival:
        return "cox", "is a time to an event"
    return ("normal", "is numeric") if form.censoring or form.truncation else (None, "")


def family_notes(family: RegressionFamily, summary: OutcomeSummary) -> list[str]:
    """Advice on a family that was chosen, for an outcome that it hardly suits."""
    low, mean, high, sd = (getattr(summary.values, n) for n in ("low", "mean", "high", "sd"))
    skewed = low >= 0 and sd > 0.6 * mean and high - mean > 2.5 * (mean - low)
    if not (family.gaussian and skewed):
        return []
    amounts = 'family="gamma", zeros="hurdle"' if low == 0 else 'family="gamma" or "lognormal"'
    return [
        f"{quoted([summary.name])} is never negative and is skewed, so a normal model may suit it "
        f'badly. Try {amounts} for amounts, or family="negbinomial" for counts.'
    ]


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
