"""Make a family from a family and its modifiers, as a subclass of them all."""

import math
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import cache

from credo.errors import FormulaError, ParameterError, require_choice
from credo.families.base import RegressionFamily
from credo.families.modifiers.censoring import Censoring
from credo.families.modifiers.truncation import Truncation
from credo.families.modifiers.zeros import ExtraZeros
from credo.formula.parse.response import OutcomeForm


def modified(family: RegressionFamily, zeros: str | None, form: OutcomeForm) -> RegressionFamily:
    """``family`` with extra ``zeros``, then truncated and censored as ``form`` says."""
    if zeros is not None:
        _check_zeros(family, zeros)
    if (form.censoring or form.truncation) and not family.has_tails:
        raise FormulaError(
            f"The {family.name} family cannot be censored or truncated. For a time to an event, "
            "choose cox, weibull, lognormal or loglogistic."
        )
    if family.only_survival and (zeros or not form.survival):
        raise FormulaError(
            f"The {family.name} family needs an outcome such as surv(time, event). For other "
            "kinds of censoring, choose weibull, lognormal or loglogistic."
        )
    truncates: str | None = form.truncation
    if truncates == "left" and family.support.discrete and 0 < form.limits[0] <= 1:
        truncates = "zero"
    bounded = form.limits != (-math.inf, math.inf)
    recipe = type(family), zeros, truncates, form.censoring, form.survival, bounded
    family = _rebuilt(recipe, {})
    return replace(family, limits=form.limits) if isinstance(family, Truncation) else family


def _check_zeros(family: RegressionFamily, zeros: str) -> None:
    require_choice("kind of zeros", zeros, ("inflated", "hurdle"))
    support = family.support
    if family.categorical or support.low != 0:
        raise ParameterError(
            f"zeros= needs a family for counts or positive numbers, not {family.name}. Name one, "
            "such as negbinomial or gamma."
        )
    if zeros == "hurdle" and "trials" in family.options:
        raise ParameterError(f'The {family.name} family takes zeros="inflated", but no hurdle.')
    if zeros == "inflated" and not support.discrete:
        raise ParameterError(
            f'The {family.name} family has no zeros of its own to add to. Use zeros="hurdle".'
        )


@cache
def _subclass(
    base: type[RegressionFamily],
    zeros: str | None,
    truncates: str | None,
    censors: str | None,
    survival: bool,
    bounded: bool,
) -> type[RegressionFamily]:
    recipe = base, zeros, truncates, censors, survival, bounded
    mixins: list[type[RegressionFamily]] = []
    modifiers: list[str] = []
    body: dict[str, object] = {"__reduce__": _reducer(recipe)}
    if zeros:
        mixins, modifiers = [ExtraZeros], [zeros]
        body |= {"hurdle": zeros == "hurdle"}
        body |= {"needs": ("trials",)} if "trials" in base.options else {}
        body |= {"support": base.support._replace(with_zero=True)}
        body |= {"alternatives": {k: v for k, v in base.alternatives.items() if "zeros" not in k}}
    if truncates:
        mixins, modifiers = (
            [Truncation, *mixins],
            [*modifiers, "entry" if survival else "truncated"],
        )
        body |= {"truncates": truncates, "additive": False}
        body |= {"link_gives_mean": False} if bounded else {}
    if censors:
        mixins, modifiers = [Censoring, *mixins], [*modifiers, "censored"]
        body |= {"censors": censors, "survival": survival}
    body |= {"modifiers": tuple(modifiers), "zeros": zeros}
    return dataclass(frozen=True)(type(base.__name__, (*mixins, base), body))


def _reducer(recipe: tuple[object, ...]) -> Callable[[RegressionFamily], tuple[object, ...]]:
    """Workers on a cluster make the class again, as they cannot import it."""
    return lambda family: (
        _rebuilt,
        (recipe, {f.name: getattr(family, f.name) for f in fields(family)}),
    )


def _rebuilt(recipe: tuple[object, ...], values: dict[str, object]) -> RegressionFamily:
    return _subclass(*recipe)(**values)  # type: ignore[arg-type]
