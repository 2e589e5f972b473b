"""The left side of a formula: an outcome, with any censoring and truncation around it."""

import math
from collections.abc import Mapping
from typing import Literal, NamedTuple, TypeAlias

from credo.errors import FormulaError, quoted
from credo.formula.parse.arithmetic import check_fixed, constant_value
from credo.formula.parse.derived import named
from credo.formula.parse.syntax import Expression

Sides: TypeAlias = Literal["left", "right", "both"] | None

_CENSORED_FORMS = ("surv", "censored", "interval")
# Each function's number of plain arguments, its keywords, and how it is written.
_SIGNATURES = {
    "surv": (2, {"entry"}, "surv(time, event), or surv(stop, event, entry=start)"),
    "censored": (1, {"low", "high"}, "censored(y, low=0, high=100), with one bound or both"),
    "interval": (2, set(), "interval(low, high)"),
    "truncated": (1, {"low", "high"}, "truncated(y, low=1, high=100), with one bound or both"),
}


class BoundPair(NamedTuple):
    """Two expressions, or None for no bound."""

    low: Expression | None = None
    high: Expression | None = None

    @property
    def constants(self) -> tuple[float, float]:
        """The bounds that are numbers, and infinity for the others."""
        low, high = (
            end if node is None or _has_column(node) else float(constant_value(node))
            for node, end in zip(self, (-math.inf, math.inf), strict=True)
        )
        return low, high

    @property
    def sides(self) -> Sides:
        if self.low and self.high:
            return "both"
        return "left" if self.low else "right" if self.high else None


class OutcomeForm(NamedTuple):
    """The sides on which a formula allows censoring and truncation.

    For times to events, which are ``survival``, ``event`` says what marks one. ``limits`` are the
    bounds of truncated(...) that are the same in every row, and otherwise infinite.
    """

    censoring: Sides
    truncation: Sides
    survival: bool
    event: str
    limits: tuple[float, float]


class LeftSide(NamedTuple):
    """An outcome's ``value``, with what is known of how it was observed.

    It has at most one of an ``event``, the ``limits`` at which it is censored, and the ``ends``
    of an interval. Rows were seen only after their ``entry``, or within the ``window``.
    """

    value: Expression
    event: Expression | None = None
    entry: Expression | None = None
    limits: BoundPair = BoundPair()
    ends: BoundPair = BoundPair()
    window: BoundPair = BoundPair()

    @property
    def required(self) -> list[Expression]:
        """What a usable row must have."""
        return [node for node in (self.value, self.event, self.entry) if node]

    @property
    def bounds(self) -> list[Expression]:
        """What a row may lack, and then has no bound."""
        return [node for node in (*self.limits, *self.ends, *self.window) if node]

    @property
    def is_partial(self) -> bool:
        """Whether it has censoring or truncation."""
        return bool(self.event or self.bounds)

    def form(self, kinds: Mapping[str, str]) -> OutcomeForm:
        """Given the ``kinds`` of the columns, if they are known."""
        event = self.event.text if self.event else ""
        if self.event and not any(sign in event for sign in "<=>"):
            event += " = yes" if kinds.get(self.event.word) == "text" else " = 1"
        censoring = "right" if self.event else self.ends.sides or self.limits.sides
        truncation = "left" if self.entry else self.window.sides
        return OutcomeForm(censoring, truncation, bool(event), event, self.window.constants)


def response_of(left: Expression, derived: dict[str, Expression]) -> LeftSide:
    """Take off the functions around an outcome. An interval's value is added to ``derived``."""
    if any(node.calls("lump") for node in derived.values()):
        raise FormulaError("lump(...) is for predictors. Pool an outcome's levels in the table.")
    response = LeftSide(left)
    seen: set[str] = set()
    while (call := response.value).calls(*_SIGNATURES):
        plain, keywords = _arguments(call)
        kinds = {"censoring" if call.calls(*_CENSORED_FORMS) else "truncation"}
        kinds |= {"truncation"} if "entry" in keywords else set()
        if kinds & seen:
            raise FormulaError(
                f"{quoted([left.text])} has {(kinds & seen).pop()} twice. Give both bounds to one "
                "function. entry= is truncation too."
            )
        seen |= kinds
        response = response._replace(value=plain[0])
        if call.calls("surv"):
            response = response._replace(event=plain[1], entry=keywords.get("entry"))
        elif call.calls("interval"):
            response = response._replace(value=named(call, derived), ends=BoundPair(*plain))
        elif call.calls("censored"):
            response = response._replace(limits=BoundPair(**keywords))
        else:
            response = response._replace(window=BoundPair(**keywords))
    for node in (*response.required, *response.bounds) if seen else ():
        check_fixed(node, left, constant=node not in (response.value, response.event))
    return response


def _has_column(expression: Expression) -> bool:
    return any(node.kind == "name" for node in expression.walk())


def _arguments(call: Expression) -> tuple[list[Expression], dict[str, Expression]]:
    count, allowed, example = _SIGNATURES[call.word]
    plain = [part for part in call.parts if part.kind != "keyword"]
    keywords = {part.word: part.parts[0] for part in call.parts if part.kind == "keyword"}
    repeated = len(plain) + len(keywords) < len(call.parts)
    constant = not any(map(_has_column, plain))
    if (
        len(plain) != count
        or len(call.parts) < 2
        or keywords.keys() - allowed
        or repeated
        or constant
    ):
        raise FormulaError(f"{quoted([call.text])} cannot be read. Write {example}.")
    return plain, keywords
