"""The functions and arithmetic of a formula: which are allowed, and what they are products of."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from credo.errors import FormulaError, LimitError, quoted, suggestion
from credo.formula.parse.syntax import Expression
from credo.numerics.arrays import Floats

MOST_POWER = 30
MOST_BASIS_COLUMNS = {"poly": 20, "spline": 100}

FUNCTIONS: dict[str, np.ufunc] = {
    "log": np.log,
    "log2": np.log2,
    "log10": np.log10,
    "log1p": np.log1p,
    "sqrt": np.sqrt,
    "exp": np.exp,
    "abs": np.abs,
    "sin": np.sin,
    "cos": np.cos,
}
OPERATORS: dict[str, np.ufunc] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "%": np.mod,
    "^": np.power,
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
    "==": np.equal,
    "!=": np.not_equal,
}
COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
CALENDAR = ("weekday", "month", "hour")
BASES = tuple(MOST_BASIS_COLUMNS)
LEARNED = ("scale", *BASES)

_WHOLE_TERMS = (*BASES, "C", "offset", "s", "ar1")
_UNQUOTED_DATE = re.compile(r"(19|20)\d\d(\d{4})?|\d+(( - |/)\d+){2}|\d{4} - \d\d")
_SIZE_KEYWORDS = {"poly": "degree", "spline": "df"}
_ELSEWHERE = {
    **dict.fromkeys(["factor", "as.factor", "relevel"], 'Write C(x), or C(x, ref="b").'),
    **dict.fromkeys(["ns", "bs", "cr", "rcs"], "Write s(x), or spline(x, 5) for a fixed size."),
    **dict.fromkeys(["te", "ti", "t2"], "Write s(x, z) for a surface."),
    **dict.fromkeys(["ln", "np.log"], "Write log(x)."),
    "cbind": "Make the successes the outcome, and give the column of trials as trials=.",
    **dict.fromkeys(
        ["Surv", "surv", "censored", "interval", "truncated"],
        "surv, censored, interval and truncated stand around the whole outcome, in lower case.",
    ),
    "Q": "Put an odd name in backticks, as in `body mass`.",
}


def evaluated(node: Expression, operands: Sequence[Floats]) -> Floats:
    """A fixed function, a sign, parentheses or a chain of operators, given its parts' values."""
    values = operands[0]
    if node.kind == "chain":
        for operator, operand in zip(node.operators, operands[1:], strict=True):
            values = OPERATORS[operator](values, operand).astype(float, copy=False)
    elif node.kind == "sign" and node.word == "-":
        values = -values
    elif node.calls(*FUNCTIONS):
        values = FUNCTIONS[node.word](values)
    return values


def has_boundary(node: Expression) -> bool:
    """Whether the last digit of an operand can decide the result."""
    return node.joins(*COMPARISONS, "%")


@np.errstate(all="ignore")
def fixed_value(node: Expression, columns: Mapping[str, Floats]) -> Floats:
    """The value of arithmetic that learns nothing from the rows, given its columns."""
    if node.kind in ("name", "number"):
        return columns[node.word] if node.kind == "name" else np.array(float(node.word))
    return evaluated(node, [fixed_value(part, columns) for part in node.parts])


def constant_value(node: Expression) -> Floats:
    """The value of arithmetic that has no column."""
    return fixed_value(node, {})


def require_quoted_dates(node: Expression, is_dated: Callable[[str], bool]) -> None:
    """Refuse to compare dates with 2024 or 2024-06-01, which would be a number of days."""
    parts = [*map(bare, node.parts)] if node.joins(*COMPARISONS) else []
    dated = any(part.kind == "name" and is_dated(part.word) for part in parts)
    if dated and any(_UNQUOTED_DATE.fullmatch(part.text) for part in parts):
        raise FormulaError(
            f"{quoted([node.text])} compares dates with a number. Put the date in quotes, as in "
            "I(day >= '2024-06-01')."
        )


def check_arithmetic(expression: Expression, constant: bool = False) -> None:
    """Refuse an expression that does not give one number for each row, or a ``constant``."""
    for node in reversed(list(expression.walk())):
        shown = quoted([node.text])
        if node.calls(*_WHOLE_TERMS):
            raise FormulaError(
                f"{shown} must stand as a term of its own on the right of the formula, "
                "and not inside a function, a power or arithmetic."
            )
        if node.kind == "call":
            _check_call(node)
        elif node.kind == "text":
            raise FormulaError(
                f"Text in quotes, such as {node.text[:60]}, is not a number. "
                "A column's name goes in backticks, and text is compared as in I(plan == 'pro')."
            )
        elif node.kind == "dot" or node.joins(":", "|", "||"):
            raise FormulaError(f'{shown} is not arithmetic. Use columns, numbers and "+ - * / ^".')
    if not constant and not any(node.kind == "name" for node in expression.walk()):
        raise FormulaError(
            f"{quoted([expression.text])} uses no column. "
            "A column whose name is a number goes in backticks."
        )


def _check_call(call: Expression) -> None:
    known = [*FUNCTIONS, "I", "scale"]
    if call.word not in known:
        way_out = _ELSEWHERE.get(call.word) or suggestion(
            call.word, [*_WHOLE_TERMS, *known, *CALENDAR, "lump"]
        )
        raise FormulaError(f"Formulas have no function {quoted([call.word])}. {way_out}")
    only_argument(call)


def check_fixed(expression: Expression, within: Expression, constant: bool = False) -> None:
    """Refuse an expression that is not arithmetic, or that must first be learned from the rows."""
    check_arithmetic(expression, constant)
    if any(node.calls(*LEARNED) for node in expression.walk()):
        raise FormulaError(
            f"scale(...) cannot stand inside {quoted([within.text])}. Write out the arithmetic."
        )


def only_argument(call: Expression) -> Expression:
    """The argument of a function that takes one."""
    if len(call.parts) > 1 or call.parts[0].kind == "keyword":
        raise FormulaError(
            f"{call.word} takes one argument, as in {call.word}(x), "
            f"but the formula has {quoted([call.text])}."
        )
    return call.parts[0]


def basis_size(call: Expression) -> int:
    """The number of columns of ``poly(x, k)`` or ``spline(x, k)``."""
    size = call.parts[-1]
    if size.kind == "keyword" and size.word == _SIZE_KEYWORDS[call.word]:
        size = size.parts[0]
    count = literal(size) if len(call.parts) == 2 and call.parts[0].kind != "keyword" else None
    if count is None or count < 1 or not count.is_integer():
        raise FormulaError(
            f"{call.word} takes a column and a whole number of at least 1, as in "
            f"{call.word}(x, 3), but the formula has {quoted([call.text])}."
        )
    if count > (most := MOST_BASIS_COLUMNS[call.word]):
        raise LimitError(f"{quoted([call.text])} is too large: {call.word} has {most} at most.")
    return int(count)


def bare(node: Expression) -> Expression:
    """The expression inside any parentheses and ``I(...)``."""
    while node.kind == "parentheses" or node.calls("I"):
        node = node.parts[0]
    return node


def literal(node: Expression) -> float | None:
    node = bare(node)
    return float(node.word) if node.kind == "number" else None


class Monomial(NamedTuple):
    """``multiplier`` times whole powers of variates: expressions that are not products."""

    multiplier: float = 1.0
    powers: tuple[tuple[Expression, int], ...] = ()

    def times(self, other: "Monomial") -> "Monomial":
        """The product, with each variate once."""
        powers = {node.text: (node, power) for node, power in self.powers}
        for node, power in other.powers:
            powers[node.text] = (node, power + powers.get(node.text, (node, 0))[1])
        return Monomial(self.multiplier * other.multiplier, tuple(powers.values()))


def monomials(node: Expression) -> list[Monomial]:
    """Each column of a numeric part of a term, as a product of variates."""
    if not node.calls(*BASES):
        return [_monomial(node)]
    columns = [
        Expression("column", f"{node.text}[{index + 1}]", str(index), (node,))
        for index in range(basis_size(node))
    ]
    return [Monomial(1.0, ((column, 1),)) for column in columns]


def _monomial(node: Expression) -> Monomial:
    node = bare(node)
    product = _as_product(node)
    if (
        product is None
        or not 0 < abs(product.multiplier) < math.inf
        or sum(power for _, power in product.powers) > MOST_POWER
    ):
        return Monomial(1.0, ((node, 1),))
    return product


def _as_product(node: Expression) -> Monomial | None:
    if node.kind == "number":
        return Monomial(float(node.word))
    if node.kind == "sign":
        return Monomial(float(node.word + "1")).times(_monomial(node.parts[0]))
    product = Monomial()
    if node.joins("^"):
        power = literal(node.parts[1])
        if power is None or not power.is_integer() or not 1 <= power <= MOST_POWER:
            return None
        base = _monomial(node.parts[0])
        for _ in range(int(power)):
            product = product.times(base)
        return product
    if not node.joins("*", "/") or node.joins("%") or len(node.parts) > MOST_POWER:
        return None
    for operator, part in zip(("*", *node.operators), map(_monomial, node.parts), strict=True):
        if operator == "/" and part.powers:
            return None
        product = product.times(part if operator == "*" else Monomial(1 / part.multiplier))
    return product
