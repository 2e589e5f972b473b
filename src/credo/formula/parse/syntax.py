"""Parse a formula's text into a tree. Nothing here gives the tree a meaning."""

import re
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from typing import Any, NamedTuple, cast

from lark import Lark, Token, UnexpectedInput, UnexpectedToken

from credo.errors import FormulaError, LimitError

MOST_CHARACTERS = 200_000
MOST_DEPTH = 100

# Beyond ASCII a name holds anything but spaces and the dashes, quotes and signs that word
# processors substitute. \w would leave out the vowels of many scripts.
_LETTER = r"[^\s\x00-\x7f‐-‟−∼～×]"
_NAME = rf"\.?(?:[A-Za-z_]|{_LETTER})(?:[A-Za-z0-9_.]|{_LETTER})*"

# One grammar serves terms and arithmetic, with R's precedence.
_GRAMMAR = r"""
start: equation (";" equation)* ";"?
equation: bars "~" bars
?bars: test (BAR test)* -> chain
?test: sum (COMPARE sum)? -> chain
?sum: product (SIGN product)* -> chain
?product: cross (TIMES cross)* -> chain
?cross: unary (COLON unary)* -> chain
?unary: atom | atom POWER unary -> chain | SIGN unary -> sign
?atom: (NAME | QUOTED | NUMBER | TEXT | DOT) -> leaf
    | "(" bars ")" -> parentheses
    | NAME "(" argument ("," argument)* ")" -> call
?argument: bars | NAME "=" bars -> keyword
BAR: /\|\|?/
COMPARE: /[<>]=?|[=!]=/
SIGN: /[+-]/
TIMES: /\*(?!\*)|\/|%/
COLON: ":"
POWER: /\^|\*\*/
DOT: "."
NAME: /NAME_PATTERN/
QUOTED: /`([^`]|``)+`/
NUMBER: /([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?/
TEXT: /"[^"]*"|'[^']*'/
%ignore /\s+/
""".replace("NAME_PATTERN", _NAME)


class Expression(NamedTuple):
    """A piece of a formula. ``text`` is its one spelling, and so its identity.

    The ``kind`` is name, number, text, dot, sign, chain, parentheses, call or keyword, or else
    column, for one column of a basis. A chain joins its ``parts`` by ``operators`` of equal rank.
    """

    kind: str
    text: str
    word: str = ""
    parts: tuple["Expression", ...] = ()
    operators: tuple[str, ...] = ()
    depth: int = 0

    def calls(self, *functions: str) -> bool:
        """Whether this is a call of one of the ``functions``."""
        return self.kind == "call" and self.word in functions

    def joins(self, *operators: str) -> bool:
        """Whether this is a chain that has one of the ``operators``."""
        return self.kind == "chain" and any(own in operators for own in self.operators)

    def walk(self) -> Iterator["Expression"]:
        """Every node of the tree, parts before their whole, without any reference level."""
        if (self.kind, self.word) != ("keyword", "ref"):
            for part in self.parts:
                yield from part.walk()
        yield self


class Equation(NamedTuple):
    """The two sides of a "~"."""

    left: Expression
    right: Expression


def name_node(column: str) -> Expression:
    """The node that stands for a column."""
    plain = re.fullmatch(_NAME, column)
    return Expression("name", column if plain else backticked(column), column)


def backticked(column: str) -> str:
    """A column's name as it can always be written."""
    return "`" + column.replace("`", "``") + "`"


def _branch(
    kind: str, text: str, word: str, parts: Sequence[Expression], operators: Sequence[str] = ()
) -> Expression:
    depth = 1 + max(part.depth for part in parts)
    if depth > MOST_DEPTH:
        raise LimitError(
            f"The formula is nested more than {MOST_DEPTH} deep. Remove needless parentheses, "
            "or compute the expression as a column of the table."
        )
    return Expression(kind, text, str(word), tuple(parts), tuple(operators), depth)


class _Builder:
    """A method for each rule of the grammar, called as the parser completes it."""

    def start(self, items: list[Equation]) -> tuple[Equation, ...]:
        return tuple(items)

    def equation(self, items: list[Expression]) -> Equation:
        return Equation(*items)

    def leaf(self, items: list[Token]) -> Expression:
        kind, text = items[0].type.lower(), str(items[0])
        if kind == "quoted":
            return name_node(text[1:-1].replace("``", "`"))
        return Expression(kind, text, text[1:-1] if kind == "text" else text)

    def chain(self, items: list[Any]) -> Expression:
        parts: list[Expression] = items[::2]
        if len(parts) == 1:
            return parts[0]
        operators = ["^" if token == "**" else str(token) for token in items[1::2]]
        text = parts[0].text + "".join(
            (operator if operator in "/^:" else f" {operator} ") + part.text
            for operator, part in zip(operators, parts[1:], strict=True)
        )
        return _branch("chain", text, "", parts, operators)

    def sign(self, items: tuple[Token, Expression]) -> Expression:
        return _branch("sign", items[0] + items[1].text, items[0], items[1:])

    def parentheses(self, items: list[Expression]) -> Expression:
        return _branch("parentheses", f"({items[0].text})", "", items)

    def call(self, items: tuple[Token, *tuple[Expression, ...]]) -> Expression:
        arguments = ", ".join(part.text for part in items[1:])
        return _branch("call", f"{items[0]}({arguments})", items[0], items[1:])

    def keyword(self, items: tuple[Token, Expression]) -> Expression:
        return _branch("keyword", f"{items[0]}={items[1].text}", items[0], items[1:])


@cache
def _parser() -> Lark:
    return Lark(_GRAMMAR, parser="lalr", lexer="basic", transformer=_Builder())


@lru_cache(maxsize=64)
def equations(text: str) -> tuple[Equation, ...]:
    """The outcome's equation, and one for each parameter that follows a ";".

    >>> [(left.text, right.text) for left, right in equations("log( y )~I(`b`**2);sigma~a")]
    [('log(y)', 'I(b^2)'), ('sigma', 'a')]
    """
    if len(text) > MOST_CHARACTERS:
        raise LimitError(
            f"The formula has {len(text):,} characters, and the limit is {MOST_CHARACTERS:,}. "
            'Write "y ~ ." for all the other columns.'
        )
    try:
        return cast("tuple[Equation, ...]", _parser().parse(text))
    except UnexpectedInput as error:
        ended = isinstance(error, UnexpectedToken) and error.token.type == "$END"
        place = len(text.rstrip()) if ended else error.pos_in_stream or 0
        raise FormulaError(
            f"The formula cannot be read at character {place + 1}. "
            f"{_way_out(text, place)}\n{_pointer(text, place)}"
        ) from None


def _way_out(text: str, place: int) -> str:
    before, found = text[:place].rstrip(), text[place : place + 1]
    if "~" not in text or not before:
        return 'Write the outcome, then "~", then the predictors, as in "y ~ a + b".'
    if found in ("", ";") and before.count("(") > before.count(")"):
        return 'A "(" is never closed. Add the ")".'
    if ";" in before and "~" not in before.rpartition(";")[2]:
        return 'After ";", write a parameter, "~" and its predictors, as in "y ~ a; sigma ~ b".'
    if found in ("", ";"):
        return f'A term must follow "{before[-1]}". For no predictors, write "y ~ 1".'
    if found in "`'\"" and text.count(found) % 2:
        return f"This {found} is never closed. Add the other one."
    if found == "~" and "~" in before:
        return 'An equation has only one "~". Join predictors with "+", and equations with ";".'
    if found == ")" and before.count("(") <= before.count(")"):
        return 'This ")" closes nothing. Remove it, or add the "(".'
    if found == "%" and before[-1] == "%":
        return 'For a remainder, write one "%", as in x % 7.'
    if found in ")~+-*/:^|" and before[-1] in "(~+-*/:^|,=":
        return f'A term must come between "{before[-1]}" and "{found}".'
    if not found.isascii() and not re.match(_NAME, found):
        return "Type plain signs and straight quotes, or put an odd name in backticks."
    return (
        'Join terms with "+". A name with spaces or punctuation, or that starts with a digit, '
        "goes in backticks, as in `body mass`."
    )


def _pointer(text: str, place: int) -> str:
    """The text around ``place`` on one line, above a caret."""
    start = max(place - 50, 0)
    shown = "".join(c if c.isprintable() else " " for c in text[start : place + 25])
    return f"    {shown}\n    {' ' * (place - start)}^"
