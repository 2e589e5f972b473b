"""Expand Wilkinson notation into fixed effects, offsets and random effects, as lme4 does."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

from credo.errors import FormulaError, LimitError, quoted
from credo.formula.parse.arithmetic import BASES, basis_size, check_arithmetic, only_argument
from credo.formula.parse.derived import with_derived
from credo.formula.parse.response import LeftSide, response_of
from credo.formula.parse.smooths import SmoothTerm, smooth_of
from credo.formula.parse.syntax import Expression, equations, name_node
from credo.formula.parse.terms import (
    MAIN,
    Formula,
    Product,
    RandomTerm,
    RightSide,
    columns_of,
    distinct,
    variates_of,
)

MOST_TERMS = 20_000
MOST_ORDER = 10
_MOST_WORK = 200_000


@lru_cache(maxsize=64)
def expand(
    text: str,
    available: tuple[str, ...],
    force_intercept: bool,
    parameters: tuple[str, ...] = (),
    constants: tuple[str, ...] = (),
) -> Formula:
    """Give a formula its meaning. "." draws on the ``available`` columns.

    >>> side = expand("y ~ a * b - 1", (), False).sides[MAIN]
    >>> [[part.text for part in term] for term in side.terms], side.intercept
    ([['a'], ['b'], ['a', 'b']], False)
    """
    (left, right), *others = equations(text)
    taken = set(columns_of([left]))
    expander = _Expander([name for name in available if name not in taken])
    derived: dict[str, Expression] = {}
    response = response_of(with_derived(left, constants, derived), derived)
    if not response.is_partial:
        response = LeftSide(expander.outcome(response.value))
    sides = {MAIN: expander.side(with_derived(right, constants, derived), force_intercept)}
    for parameter, right in others:
        if parameter.kind != "name":
            raise FormulaError(
                f'After ";" comes the bare name of a parameter, as in "y ~ a; sigma ~ b", not '
                f"{quoted([parameter.text])}. The family gives each parameter its link."
            )
        if parameter.word in sides:
            raise FormulaError(
                f'{quoted([parameter.word])} has two equations. Join their terms with "+".'
            )
        sides[parameter.word] = expander.side(with_derived(right, constants, derived), False)
    dotted = tuple(name for name in available if name in expander.dotted)
    formula = Formula(
        text, response, sides, expander.references, dotted, parameters, constants, derived
    )
    if sum(bool(group.time) for group in formula.groups) > 1:
        raise FormulaError("A model takes one ar1 term. Keep one, or write s(t) for another.")
    predictors = {part.text for part in formula.parts}
    for node in (response.value, response.event, *response.ends):
        if node and node.text in predictors:
            raise FormulaError(
                f"{quoted([node.text])} is both the outcome and a predictor. Remove it on the "
                "right."
            )
    written = columns_of([left, *(right for _, right in equations(text))])
    if twins := derived.keys() & {*written, *dotted}:
        raise FormulaError(f"The column {quoted(twins)} has the name of a term. Rename the column.")
    return formula


@dataclass
class _Sum:
    terms: dict[frozenset[str], Product] = field(default_factory=dict)
    intercept: bool | None = None
    offsets: dict[str, Expression] = field(default_factory=dict)
    groups: dict[RandomTerm, None] = field(default_factory=dict)
    smooths: dict[SmoothTerm, None] = field(default_factory=dict)

    @property
    def special(self) -> bool:
        """Whether it has what can only be added, and not crossed, subtracted or varied."""
        return bool(self.offsets or self.groups or self.smooths)


class _Expander:
    def __init__(self, available: Sequence[str]) -> None:
        self._available = self._dot = available
        self.dotted: set[str] = set()
        self.references: dict[str, str] = {}
        self._work = 0

    def outcome(self, node: Expression) -> Expression:
        if node.calls("C") and len(node.parts) == 1:
            return self._factor(node)
        if node.kind == "chain" and not node.joins("^") and len(columns_of([node])) > 1:
            raise FormulaError(
                f"The outcome must be one column or one function, not {quoted([node.text])}. "
                "Put arithmetic inside I(...), and give trials as trials=."
            )
        check_arithmetic(node)
        return node

    def side(self, node: Expression, force_intercept: bool) -> RightSide:
        groupings = set(columns_of(n.parts[-1] for n in node.walk() if n.joins("|", "||")))
        self._dot = [name for name in self._available if name not in groupings]
        total = self.sum(node)
        intercept = force_intercept or total.intercept is not False
        offsets, groups = tuple(total.offsets.values()), tuple(total.groups)
        if not (total.terms or intercept or total.special):
            raise FormulaError(
                'The formula leaves nothing to fit. For no predictors, write "y ~ 1".'
            )
        smooths = tuple(total.smooths)
        if len({(smooth.label, smooth.by) for smooth in smooths}) < len(smooths):
            raise FormulaError("The formula has one smooth twice, with two values of k. Keep one.")
        written = variates_of(part for term in total.terms.values() for part in term)
        lines = variates_of(line for smooth in smooths for line in smooth.lines)
        smoothed = frozenset(line.text for line in lines) - {node.text for node in written}
        for term in (term for smooth in smooths for term in smooth.plain_terms):
            total.terms.setdefault(_key(term), term)
        return RightSide(self.ordered(total), intercept, offsets, groups, smooths, smoothed)

    def sum(self, node: Expression) -> _Sum:
        total = _Sum()
        self._add(total, node, keep=True)
        return total

    def ordered(self, total: _Sum) -> tuple[Product, ...]:
        self._spend(sum(2 ** len(term) for term in total.terms), len(total.terms))
        return tuple(sorted(total.terms.values(), key=len))

    def _add(self, total: _Sum, node: Expression, keep: bool) -> None:
        """Add the terms of ``node`` to ``total``, or take them away."""
        if node.joins("+", "-"):
            for sign, part in zip(("+", *node.operators), node.parts, strict=True):
                self._add(total, part, keep == (sign == "+"))
        elif node.kind == "sign":
            self._add(total, node.parts[0], keep == (node.word == "+"))
        elif node.kind == "number" and float(node.word) in (0, 1):
            total.intercept = keep == (float(node.word) == 1)
        elif node.kind == "parentheses" and not node.parts[0].joins("|", "||"):
            inner = self.sum(node.parts[0])
            if inner.intercept is not None:
                total.intercept = keep == inner.intercept
            self._include(total, inner, keep)
        else:
            self._include(total, self._piece(node), keep)

    def _include(self, total: _Sum, more: _Sum, keep: bool) -> None:
        self._spend(len(more.terms) + len(more.groups), len(more.terms))
        if not keep and more.special:
            raise FormulaError(
                "Offsets, smooths and group terms cannot be subtracted. Leave them out."
            )
        total.offsets |= more.offsets
        total.groups |= more.groups
        total.smooths |= more.smooths
        for key, term in more.terms.items():
            if keep:
                total.terms.setdefault(key, term)
            else:
                total.terms.pop(key, None)

    def _piece(self, node: Expression) -> _Sum:
        if node.kind == "dot":
            self.dotted.update(self._dot)
            self._spend(0, len(self._dot))
            return _single_terms(map(name_node, self._dot))
        if node.kind == "parentheses":
            return _Sum(groups=dict.fromkeys(self._groups(node.parts[0])))
        if node.calls("ar1"):
            return _Sum(groups={self._serial(node): None})
        if node.calls("s"):
            return _Sum(smooths={smooth_of(node): None})
        if node.calls("offset"):
            check_arithmetic(only_argument(node))
            return _Sum(offsets={node.text: node})
        if node.joins("*", "/", ":") and not node.joins("%"):
            return self._product(node)
        return _single_terms([self._part(node)])

    def _part(self, node: Expression) -> Expression:
        shown = quoted([node.text])
        if node.joins("|", "||"):
            raise FormulaError('A group term needs its own parentheses, as in "y ~ x + (1 | g)".')
        if node.kind == "number":
            raise FormulaError(
                f"{shown} is not a term: only 1 and 0 are, for the intercept or none. Put "
                "arithmetic inside I(...), and a column whose name is a number in backticks."
            )
        if node.joins("^") and node.parts[0].kind in ("parentheses", "dot"):
            raise FormulaError(
                f'{shown} is ambiguous. Write interactions with "*", as in (a + b) * (a + b), '
                "or a power of a sum inside I(...)."
            )
        if node.kind == "chain" and node.operators not in (("^",), ("%",)):
            raise FormulaError(f"Put {shown} inside I(...).")
        if node.calls("C"):
            return self._factor(node)
        if node.calls(*BASES):
            self._spend(basis_size(node), 0)
        check_arithmetic(node.parts[0] if node.calls(*BASES) else node)
        return node

    def _factor(self, call: Expression) -> Expression:
        """``C(x)``, with its reference level noted."""
        column, *options = call.parts
        levels = [o.parts[0] for o in options if o.kind == "keyword" and o.word == "ref"]
        if column.kind != "name" or len(levels) != len(options) or len(levels) > 1:
            raise FormulaError(
                f'C takes a column, as in C(x) or C(x, ref="b"), not {quoted([call.text])}.'
            )
        for level in levels:
            reference = level.word if level.kind in ("text", "name") else level.text
            if self.references.setdefault(column.word, reference) != reference:
                raise FormulaError(f"{quoted([column.word])} has two reference levels. Keep one.")
        return Expression("call", f"C({column.text})", "C", (column,))

    def _product(self, chain: Expression) -> _Sum:
        total, *others = [self._plain(part, chain) for part in chain.parts]
        for operator, right in zip(chain.operators, others, strict=True):
            left = list(total.terms.values())
            if operator == "/":
                left = [tuple(distinct(part for term in left for part in term))]
            self._spend(0, len(left) * len(right.terms))
            crossed = _Sum()
            for term in (_crossed(a, b) for b in right.terms.values() for a in left):
                crossed.terms.setdefault(_key(term), term)
            if operator == ":":
                total = _Sum()
            elif operator == "*":
                self._include(total, right, keep=True)
            self._include(total, crossed, keep=True)
        return total

    def _plain(self, node: Expression, whole: Expression) -> _Sum:
        total = self.sum(node)
        if total.intercept is not None or total.special or node.kind == "sign":
            way = "write s(x, by=g)" if total.smooths else "put arithmetic inside I(...)"
            raise FormulaError(
                f"{quoted([node.text])} cannot be part of {quoted([whole.text])}. "
                f'Add it on its own with "+", or {way}.'
            )
        return total

    def _groups(self, bars: Expression) -> list[RandomTerm]:
        effects, groupings = self.sum(bars.parts[0]), self.sum(bars.parts[1])
        intercept = effects.intercept is not False
        if (
            len(bars.parts) > 2
            or effects.special
            or groupings.special
            or groupings.intercept is not None
            or not (intercept or effects.terms)
            or not groupings.terms
            or any(
                part.kind != "name" and not part.calls("C")
                for term in groupings.terms.values()
                for part in term
            )
        ):
            raise FormulaError(
                f'"({bars.text[:60]})" is not a group term. Write what varies, one bar, and the '
                "grouping columns, as in (1 | g), (1 + x | g) or (1 | school/class)."
            )
        terms, correlated = self.ordered(effects), bars.operators[0] == "|"
        return [
            RandomTerm(tuple(columns_of(grouping)), terms, intercept, correlated)
            for grouping in groupings.terms.values()
        ]

    def _serial(self, call: Expression) -> RandomTerm:
        inner = call.parts[0]
        time, *series = inner.parts if inner.joins("|") else (inner,)
        names = [name for own in series for name in (own.parts if own.joins(":") else (own,))]
        plain = all(node.kind == "name" for node in (time, *names))
        if len(call.parts) > 1 or len(series) > 1 or not plain or time in names:
            raise FormulaError(
                f"{quoted([call.text])} cannot be read. Write the column of times, and any that "
                "names the series, as in ar1(t) or ar1(t | g)."
            )
        return RandomTerm(tuple(columns_of(names)), (), True, True, time)

    def _spend(self, work: int, terms: int) -> None:
        self._work += work
        if terms > MOST_TERMS or self._work > _MOST_WORK:
            raise LimitError(
                f"The formula expands to too many terms (the limit is {MOST_TERMS:,}, and fewer "
                'of high order). Each "*" doubles them, and "." adds one for every column: '
                'list the terms that you need with "+" and ":".'
            )


def _key(term: Product) -> frozenset[str]:
    return frozenset(part.text for part in term)


def _single_terms(parts: Iterable[Expression]) -> _Sum:
    return _Sum({_key((part,)): (part,) for part in parts})


def _crossed(left: Product, right: Product) -> Product:
    term = tuple(distinct([*left, *right]))
    if len(term) > MOST_ORDER:
        raise LimitError(
            f"The formula has an interaction of more than {MOST_ORDER} variables. "
            'Use "+" to list predictors: "*" crosses each with all the others.'
        )
    return term
