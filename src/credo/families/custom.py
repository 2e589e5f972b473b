"""A family of the user's own, from a function that returns a distribution.

The function is traced for its log density. It is also tried at a few numbers, which shows the
outcome's support, what the first parameter means, and the units of the others.
"""

import inspect
import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import product
from typing import Any, ClassVar, Self, cast

import numpy as np

from credo.distributions.continuous.log_normal import LogNormal
from credo.distributions.continuous.normal import Normal
from credo.distributions.continuous.uniform import Uniform
from credo.distributions.core.univariate import Univariate
from credo.errors import ArchiveError, ParameterError, quoted, require_choice
from credo.families.base import (
    COUNTS,
    POSITIVES,
    REALS,
    SHARES,
    Parameter,
    RegressionFamily,
    Support,
)
from credo.families.links import IDENTITY, LOG, LOGIT, Link
from credo.families.outcome import OutcomeSummary
from credo.numerics.arrays import Floats
from credo.numerics.autodiff.functions import log_logistic
from credo.numerics.autodiff.graph import Node, as_node, rewritten, schedule, symbol
from credo.numerics.primitives import Value, where

MOST_PARAMETERS = 6
_LINKS = {link.name: link for link in (IDENTITY, LOG, LOGIT)}
_LEVELS = np.array([0.13, 0.5, 0.94])
_DEFINED: list[type["CustomFamily"]] = []


class Family:
    """A regression family from ``function``, which gives the outcome's distribution.

    The function's first parameter has the main formula, and any other may have its own. ``links``
    says which are positive ("log") or between 0 and 1 ("logit"). The function may use arithmetic
    and NumPy's exp, log, log1p, expm1, sqrt and abs. A saved fit loads once it is defined again.

    >>> import credo
    >>> laplace = Family(lambda mean, scale: credo.Laplace(mean, scale), links={"scale": "log"})
    >>> table = {"x": [1, 2, 3, 4, 5, 6, 7, 8], "y": [1.1, 2.3, 2.8, 4.1, 4.9, 6.2, 9.9, 8.1]}
    >>> list(credo.regress("y ~ x", table, family=laplace, rng=0).coef)
    ['Intercept', 'x', 'scale']
    """

    def __init__(
        self,
        function: Callable[..., Univariate],
        links: Mapping[str, str] | None = None,
        name: str | None = None,
    ) -> None:
        if not callable(function) or not isinstance(links, Mapping | None):
            raise ParameterError(
                "A family needs a function that returns a distribution, as in "
                'Family(lambda mean, scale: credo.Laplace(mean, scale), links={"scale": "log"}).'
            )
        names = [*inspect.signature(function).parameters]
        if not 0 < len(names) <= MOST_PARAMETERS:
            raise ParameterError(
                f"A family's function takes from 1 to {MOST_PARAMETERS} parameters."
            )
        for parameter, link in (links or {}).items():
            require_choice("parameter", parameter, names)
            require_choice("link", link, _LINKS)
        chosen = {each: _LINKS[(links or {}).get(each, "identity")] for each in names}
        _DEFINED.append(_define(function, chosen, name))
        self.family = _DEFINED[-1]()

    def __repr__(self) -> str:
        links = {name: link.name for name, link in self.family.links.items()}
        return f"Family({self.family.name!r}, links={links})"


@dataclass(frozen=True)
class CustomFamily(RegressionFamily):
    """Each parameter scales with the outcome's size, ``y_unit``, to one of the ``powers``.

    Newton's method sees any corner in the density with this much ``rounding``.
    """

    y_unit: float = 1.0
    rounding: float = 0.0

    function: ClassVar[Callable[..., Univariate]]
    links: ClassVar[Mapping[str, Link]]
    powers: ClassVar[Sequence[int]]
    origin: ClassVar[type["CustomFamily"]]
    """The class before any modifier."""

    @property
    def parameters(self) -> tuple[Parameter, ...]:  # type: ignore[override]
        return _parameters(cast(Hashable, self.origin), 1.0 if self.location_scale else self.y_unit)

    def _at(self, eta: Value, parameters: Sequence[Value]) -> Univariate:
        return type(self).function(self.link.traced(eta), *parameters)

    def log_density(self, y: Value, eta: Value, *parameters: Value, **corner: Value) -> Value:
        traced: Value = as_node(y)
        density = as_node(self._at(eta, parameters).logpdf(traced))
        return _rounded(density, **corner) if corner else density

    def log_tail(self, y: Value, side: Value, eta: Value, *parameters: Value, **_: Value) -> Value:
        outcome, y = self._at(eta, parameters), as_node(y)
        return where(side > 0.0, outcome.logsf(y), outcome.logcdf(y))

    def distribution(self, *parameters: Floats) -> Univariate:
        return type(self).function(*parameters)

    def constants(self) -> dict[str, float]:
        return {"rounding": 1e-12, "sharpness": 2e12} if self.has_corner else {}

    def rounded_constants(self) -> dict[str, float]:
        return {"rounding": self.rounding, "sharpness": 2 / self.rounding} if self.rounding else {}

    def template(self) -> Self:
        return replace(super().template(), y_unit=1.0, rounding=0.0)

    def learn(
        self, summary: OutcomeSummary, levels: Sequence[str] | None, event: str | None
    ) -> Self:
        values = summary.values
        size = values.mean if self.support.low == 0 else summary.residuals.sd
        return replace(super().learn(summary, levels, event), y_unit=float(size))

    def for_rows(self, rows_per_parameter: float) -> Self:
        return replace(self, rounding=self.has_corner * min(rows_per_parameter ** (-1 / 3), 1.0))

    def standard(self, summary: OutcomeSummary) -> tuple[float, float]:
        if self.link is IDENTITY and self.powers[0] == 1:
            return float(summary.residuals.mean), float(summary.residuals.sd)
        if self.link is LOG and self.support.low != 0:
            return self.powers[0] * math.log(self.y_unit), 1.0
        centre, unit = super().standard(summary)
        return centre * (1 if self.support.discrete else self.powers[0]), unit

    def describe(self, outcome: str) -> str:
        first = f"{quoted([next(iter(self.links))])} of {outcome}"
        return first if self.link is IDENTITY else f"the {self.link.name} of {first}"

    def identity(self) -> dict[str, list[Any]]:
        outcome = type(self).function(*_trial_values(self.links))
        densities = outcome.logpdf(outcome.quantile(_LEVELS)).tolist()
        return {
            "links": [f"{n}: {link.name}" for n, link in self.links.items()],
            "densities": densities,
        }


def defined_again(name: str, saved: Mapping[str, list[Any]]) -> RegressionFamily:
    """The latest family that is the one with this ``identity``."""
    for kind in reversed(_DEFINED):
        own = kind().identity()
        if own["links"] == saved["links"] and np.allclose(
            own["densities"], saved["densities"], rtol=1e-9
        ):
            return kind()
    raise ArchiveError(
        f"it has a family of your own, {quoted([name])}, with the links {quoted(saved['links'])}. "
        "Define that with credo.Family, as it was, before you load the fit."
    )


def _trial_values(links: Mapping[str, Link]) -> list[float]:
    return [float(link.inverse(0.9 + 0.23 * k)) for k, link in enumerate(links.values())]


def _define(
    function: Callable[..., Univariate], links: Mapping[str, Link], name: str | None
) -> type[CustomFamily]:
    values = _trial_values(links)
    outcome = function(*values)
    if not isinstance(outcome, Univariate) or outcome.batch_shape:
        raise ParameterError(
            f"A family's function must return one distribution of one number, not {outcome!r:.80}."
        )
    for k, (parameter, link) in enumerate(links.items()):
        try:
            for eta in (-7.0, 7.0):
                function(*values[:k], float(link.inverse(eta)), *values[k + 1 :])
        except ParameterError as error:
            raise ParameterError(
                f"{quoted([parameter])} cannot take every value that its {link.name} link gives: "
                f'{error} Give it another in links=, which may be "log" or "logit".'
            ) from None
    name, powers = name or type(outcome).__name__.lower(), _powers(function, links)
    first = next(iter(links.values()))
    moves = first is IDENTITY and _same(function(values[0] + 2, *values[1:]), outcome, 1.0, 2.0)
    location_scale = (
        moves and powers == (1, 1, *[0] * (len(links) - 2)) and [*links.values()][1] is LOG
    )
    centres = [
        word for word in ("mean", "median") if math.isclose(getattr(outcome, word), values[0])
    ]
    body = {
        "name": name,
        "title": f"Regression in the family {name}",
        "function": function,
        "links": links,
        "link": first,
        "powers": powers,
        "support": _support(
            outcome, function(*(1.1 * value / (1 + 0.1 * value) for value in values))
        ),
        "location_scale": location_scale,
        "additive": location_scale,
        "centre": next(iter(centres), "mean"),
        "link_gives_mean": bool(centres),
    }
    kind: type[CustomFamily] = type("CustomFamily", (CustomFamily,), body)
    kind.origin, y, inputs = kind, symbol("y"), [symbol("eta"), *map(symbol, [*links][1:])]
    try:
        density = kind().log_density(y, *inputs)
    except TypeError as error:
        raise ParameterError(f"This family's function cannot be traced: {error}") from None
    for node in schedule([density], lambda _: False):
        if isinstance(node.function, np.ufunc):  # Lanes have no such function.
            raise ParameterError(
                f"This family's function cannot be traced for the compiled passes, as it uses "
                f"numpy.{node.function.__name__}. Write it with exp, log and sqrt."
            )
    kind.has_corner = _rounded(density, symbol("rounding"), symbol("sharpness")) is not density
    try:
        kind.has_tails = isinstance(kind().log_tail(y, 1.0, *inputs), Node)
    except TypeError:
        kind.has_tails = False
    return kind


def _support(outcome: Univariate, other: Univariate) -> Support:
    for support in (REALS, POSITIVES, SHARES, COUNTS):
        low, high = outcome.support
        ends = low == support.low and (high == support.high or support.discrete)
        if ends and outcome.discrete == support.discrete and outcome.support == other.support:
            return support
    raise ParameterError(
        "A family's outcome must be any number, a positive one, a share or a count from 0, "
        f"whatever its parameters are, but that of {outcome!r} lies from {low:g} to {high:g}."
    )


def _same(changed: Univariate, outcome: Univariate, scale: float, shift: float) -> bool:
    return bool(
        np.allclose(changed.quantile(_LEVELS), scale * outcome.quantile(_LEVELS) + shift, rtol=1e-9)
    )


def _powers(function: Callable[..., Univariate], links: Mapping[str, Link]) -> tuple[int, ...]:
    """The power of the outcome's unit that each parameter has, or all 0 if it has no unit."""
    values = np.array(_trial_values(links))
    outcome = function(*values)
    choices = (
        (0,) if link is LOGIT or outcome.discrete else (1, 0, -1, 2, -2) for link in links.values()
    )
    for powers in product(*choices):
        if _same(function(*values * 2.0 ** np.array(powers)), outcome, 2.0, 0.0):
            return powers
    return (0,) * len(links)


@cache
def _parameters(kind: type[CustomFamily], y_unit: float) -> tuple[Parameter, ...]:
    def declare(name: str, link: Link, power: int) -> Parameter:
        is_scale, size = kind.location_scale and power == 1, y_unit**power
        if link is LOG:
            return Parameter(
                name, lambda unit: LogNormal(math.log(unit * size), 2.0), LOG, size, is_scale
            )
        if link is LOGIT:
            return Parameter(name, lambda unit: Uniform(0.0, 1.0), link, 0.5)
        return Parameter(name, lambda unit: Normal(0.0, 2.5 * size), link, 0.0)

    return tuple(
        declare(*pair, power) for pair, power in zip(kind.links.items(), kind.powers, strict=True)
    )[1:]


def _rounded(density: Node, rounding: Value, sharpness: Value) -> Node:
    """The density with each |x| as ε log 2 cosh(x / ε), which Newton's method can follow.

    ε is the ``rounding``, and 2 / ε the ``sharpness``.
    """

    def smooth(node: Node) -> Value:
        if node.function is not abs or "eta" not in node.symbols:
            return node
        [x] = node.arguments
        return x - rounding * log_logistic(sharpness * x)

    return rewritten(density, smooth)
