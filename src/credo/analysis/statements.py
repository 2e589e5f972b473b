"""Arithmetic and statements about parameters, which are parsed but never run."""

import ast
import re
from collections.abc import Callable, Mapping
from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np

from credo.errors import LimitError, ParameterError, quoted, suggestion
from credo.formula.parse.arithmetic import FUNCTIONS
from credo.numerics.arrays import Floats

MOST_CHARACTERS = 500

_OPERATORS: dict[type, Any] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
}
_SIGNS = {"^": "**", "&&": " and ", "&": " and ", "||": " or ", "|": " or ", "≥": ">=", "≤": "<="}
_FORM = (
    'A quantity is arithmetic on parameters, as in "a / b". A probability compares them with < or '
    '>, as in "abs(a) < 0.1 and b > 0".'
)


def probability(statement: object, draws: Mapping[str, Floats]) -> float:
    """The share of the draws in which ``statement`` holds.

    >>> probability("g[b] > 2 * x", {"g[b]": np.array([1.0, 3, 5, 7]), "x": np.ones(4)})
    0.75
    """
    return Reader(statement, draws, np.asarray).probability()


class Reader:
    """Parameters' names hold any characters, so each gives way to a plain one before parsing.

    ``fetch`` gives a parameter's values from its entry in ``draws``.
    """

    def __init__(
        self, statement: object, draws: Mapping[str, Any], fetch: Callable[[Any], Floats]
    ) -> None:
        if not isinstance(statement, str):
            raise ParameterError(f"A statement is text, not {statement!r}. {_FORM}")
        if len(statement) > MOST_CHARACTERS:
            raise LimitError(f"A statement may have {MOST_CHARACTERS} characters. Shorten it.")
        self._statement, self._draws, self._fetch = statement, draws, fetch
        spellings = {name: name for name in draws if name in statement}
        spellings |= {f"`{name}`": name for name in spellings if f"`{name}`" not in spellings}
        spellings |= {
            name[1:-1]: name for name in draws if name[0] == "`" and name[1:-1] not in draws
        }
        self._names: dict[str, str] = {}
        longest = sorted(spellings, key=len, reverse=True)
        known = rf"(?<![\w.])(?:{'|'.join(map(re.escape, longest)) or '(?!)'})(?![\w.\[])"

        def plain(found: re.Match[str]) -> str:
            if found[0] not in spellings:
                return _SIGNS[found[0]]
            self._names[stand_in := f"_{len(self._names)}_"] = spellings[found[0]]
            return stand_in

        signs = "|".join(map(re.escape, _SIGNS))
        self.text = " ".join(re.sub(f"{known}|{signs}", plain, statement).split())

    def probability(self) -> float:
        return float(np.mean(self._read(self.truth)))

    def quantity(self) -> Floats:
        """The value of arithmetic, in each draw."""
        return np.asarray(self._read(self._defined))

    @property
    def unbounded(self) -> bool:
        """Whether it may have no mean, as it exponentiates or divides by more than a number."""
        return bool(re.search(r"/(?! ?[\d.])|exp|\*\*(?! ?[\d.])", self.text))

    def _read(self, meaning: Callable[[ast.expr], Any]) -> Any:
        try:
            with np.errstate(all="ignore"):
                return meaning(ast.parse(self.text, mode="eval").body)
        except ParameterError:
            raise
        except (SyntaxError, ValueError, OverflowError, RecursionError, MemoryError):
            raise self.unreadable() from None

    def _defined(self, node: ast.expr) -> Any:
        if np.isnan(values := self.value(node)).any():
            raise ParameterError(
                f"{quoted([self._statement])} has no value in some draws, as a logarithm has none "
                "below 0. Write it so that it always has one."
            )
        return values

    def unreadable(self) -> ParameterError:
        for word in re.findall(r"[^\s<>=()+*^&-]+", self._statement):
            plain = word in {*FUNCTIONS, "and", "or", "not", "/", "|"} or word[0] in "0123456789."
            if not plain and not any(word in name for name in self._names.values()):
                return ParameterError(
                    f"There is no parameter {quoted([word])}. {suggestion(word, self._draws)}"
                )
        return ParameterError(f"Cannot read the statement {quoted([self._statement])}. {_FORM}")

    def truth(self, node: ast.expr) -> Any:
        match node:
            case ast.BoolOp(op, values):
                join = np.logical_and if isinstance(op, ast.And) else np.logical_or
                return reduce(join, map(self.truth, values))
            case ast.UnaryOp(ast.Not(), operand):
                return np.logical_not(self.truth(operand))
            case ast.Compare(left, ops, others) if all(type(op) in _OPERATORS for op in ops):
                sides = [self._defined(side) for side in (left, *others)]
                pairs = zip(ops, pairwise(sides), strict=True)
                return reduce(np.logical_and, (_OPERATORS[type(op)](*pair) for op, pair in pairs))
        raise self.unreadable()

    def value(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(int(value) | float(value)):
                return np.float64(value)
            case ast.Name(name) if name in self._names:
                return self._fetch(self._draws[self._names[name]])
            case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
                return _OPERATORS[type(op)](self.value(operand))
            case ast.BinOp(left, sign, right) if type(sign) in _OPERATORS:
                return _OPERATORS[type(sign)](self.value(left), self.value(right))
            case ast.Call(ast.Name(name), [argument], []) if name in FUNCTIONS:
                return FUNCTIONS[name](self.value(argument))
        raise self.unreadable()
