"""Treatment contrasts: terms as blocks of columns, none of which repeats what is there."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import reduce
from itertools import combinations, product
from typing import NamedTuple, TypeAlias

from credo.errors import LimitError, quoted
from credo.formula.parse.arithmetic import Monomial, monomials
from credo.formula.parse.syntax import Expression
from credo.formula.parse.terms import Product

MOST_COLUMNS = 50_000
MOST_INTERACTION_COLUMNS = 10_000

Levels: TypeAlias = Mapping[str, tuple[str, ...]]
Powers: TypeAlias = frozenset[tuple[str, int]]
Effect: TypeAlias = tuple[Powers, frozenset[str]]
"""Powers of variates times the contrasts of some factors. A model is a direct sum of these."""


class ContrastCoding(NamedTuple):
    """A factor with a column for each level if ``full``, and else for each but the first."""

    column: str
    levels: int
    full: bool

    @property
    def size(self) -> int:
        return self.levels - (not self.full)


class ColumnBlock(NamedTuple):
    """One monomial times each cell of some factors, the first of which varies fastest.

    ``pieces`` spell a column's name: each is a part with its suffix, or with None for a level.
    """

    start: int
    size: int
    monomial: Monomial
    factors: tuple[ContrastCoding, ...]
    pieces: tuple[tuple[Expression, str | None], ...]

    @property
    def powers(self) -> Powers:
        return _powers(self.monomial)

    @property
    def variate(self) -> Expression | None:
        """The variate, if the monomial is just one to the first power."""
        powers = self.monomial.powers
        return powers[0][0] if len(powers) == 1 and powers[0][1] == 1 else None

    def spanned(self) -> Iterator[frozenset[str]]:
        """The sets of factors whose contrasts this block holds."""
        always = frozenset(factor.column for factor in self.factors if not factor.full)
        for some in _subsets([factor.column for factor in self.factors if factor.full]):
            yield always.union(some)


def _powers(monomial: Monomial) -> Powers:
    return frozenset((variate.text, power) for variate, power in monomial.powers)


def _subsets(items: Sequence[str]) -> Iterator[tuple[str, ...]]:
    return (some for size in range(len(items) + 1) for some in combinations(items, size))


def factor_of(part: Expression, texts: frozenset[str]) -> str | None:
    """The column that a part codes as a factor, given the columns that hold ``texts``."""
    if part.calls("C"):
        return part.parts[0].word
    return part.word if part.kind == "name" and part.word in texts else None


def code_terms(
    terms: Sequence[Product], levels: Levels, texts: frozenset[str]
) -> Iterator[tuple[Product, list[ColumnBlock]]]:
    """The blocks of each term that adds columns. The empty term is the intercept."""
    present: set[Effect] = set()
    seen: set[frozenset[str]] = set()
    start = 0
    for term in terms:
        # A column of text and C(...) of it are one factor.
        term = tuple({_identity(part, texts): part for part in term}.values())
        if (identity := frozenset(_identity(part, texts) for part in term)) in seen:
            continue
        seen.add(identity)
        factors = [name for part in term if (name := factor_of(part, texts)) is not None]
        numeric = [monomials(part) for part in term if factor_of(part, texts) is None]
        least = math.prod(map(len, numeric)) * math.prod(len(levels[f]) - 1 for f in factors)
        _check_size(term, factors, levels, start, least)
        blocks, first = [], start
        for choice in product(*(enumerate(columns, 1) for columns in numeric)):
            monomial = reduce(Monomial.times, (column for _, column in choice), Monomial())
            suffixes = [
                f"[{number}]" if column.powers and column.powers[0][0].kind == "column" else ""
                for number, column in choice
            ]
            for fullness in _new_codings(_powers(monomial), factors, present):
                codings = tuple(
                    ContrastCoding(f, len(levels[f]), full) for f, full in fullness.items()
                )
                size = math.prod(coding.size for coding in codings)
                pieces = _pieces(term, texts, fullness, iter(suffixes))
                blocks.append(ColumnBlock(start, size, monomial, codings, pieces))
                start += size
        _check_size(term, factors, levels, first, start - first)
        yield term, blocks


def _identity(part: Expression, texts: frozenset[str]) -> str:
    return f"C({part.text})" if part.kind == "name" and part.word in texts else part.text


def _pieces(
    term: Product, texts: frozenset[str], coded: Mapping[str, bool], suffixes: Iterator[str]
) -> tuple[tuple[Expression, str | None], ...]:
    return tuple(
        (part, next(suffixes) if factor is None else None)
        for part in term
        if (factor := factor_of(part, texts)) is None or factor in coded
    )


def _new_codings(
    powers: Powers, factors: Sequence[str], present: set[Effect]
) -> list[dict[str, bool]]:
    """Which factors each block of a term has, and whether in full.

    The term brings the contrasts of each subset of its factors that is not yet ``present``. Two
    subsets that differ by one factor join into a block that codes it in full. A term that brings
    nothing, such as I(2 * x) after x, keeps its columns, for the fit to report as collinear.
    """
    new = [some for some in _subsets(factors) if (powers, frozenset(some)) not in present]
    present.update((powers, frozenset(some)) for some in new)
    blocks = dict.fromkeys(frozenset((f, False) for f in some) for some in new or [tuple(factors)])
    for factor in reversed(factors):
        for block in list(blocks):
            if (factor, False) in block and (without := block - {(factor, False)}) in blocks:
                del blocks[block], blocks[without]
                blocks[without | {(factor, True)}] = None
    codings = map(dict, sorted(blocks, key=len))
    return [{f: coding[f] for f in factors if f in coding} for coding in codings]


def _check_size(
    term: Product, factors: Sequence[str], levels: Levels, start: int, size: int
) -> None:
    if len(term) > 1 and size > MOST_INTERACTION_COLUMNS:
        limit = f"an interaction may have {MOST_INTERACTION_COLUMNS:,}"
    elif start + size > MOST_COLUMNS:
        limit = f"a whole model may have {MOST_COLUMNS:,}"
    else:
        return
    raise too_large(term, factors, levels, size, limit)


def too_large(
    term: Product, factors: Sequence[str], levels: Levels, size: int, limit: str
) -> LimitError:
    """The error for a term with too many columns, with the likely cause."""
    cause = "Use fewer terms, or smaller ones."
    if factors:
        widest = max(factors, key=lambda factor: len(levels[factor]))
        cause = (
            f"{quoted([widest])} has {len(levels[widest]):,} levels. If it is an id, leave it "
            f"out, or make it a group, as in (1 | {widest[:60]})."
        )
    label = quoted([":".join(part.text for part in term)])
    return LimitError(f"The term {label} needs {size:,} columns or more, and {limit}. {cause}")
