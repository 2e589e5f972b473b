"""The columns of a list of terms: their positions, names and centring."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import compress, pairwise, product
from typing import NamedTuple

import numpy as np

from credo.errors import FormulaError, LimitError, quoted
from credo.formula.encode.centring import Centring, centre
from credo.formula.encode.coding import Block, Levels, code_terms
from credo.formula.parse.syntax import Node, backticked
from credo.formula.parse.terms import Formula, Product, RightSide, Varying
from credo.numerics.arrays import Integers, frozen

SLOTS_FROM = 4
MOST_GROUP_EFFECTS = 50

# Names that a parameter has or could have, and the empty name.
_RESERVED = re.compile(
    r"(Intercept|sigma|df|shape|cut|sd|cor|coef|cuts)?\Z|cut\[\d+\]\Z|(sd|cor)\(.*\||Intercept\|"
)


class Term(NamedTuple):
    """A term's label, and the positions of its coefficients."""

    label: str
    positions: range


class Layout(NamedTuple):
    """``constant`` is the position whose centred column is 1, and ``slotted`` flags blocks.

    ``computed`` counts the arrays that encoding makes, beyond the table's own columns. ``slots``
    has the start and size of each slotted block, and ``dense`` all other positions, the constant
    first.
    """

    names: tuple[str, ...]
    terms: tuple[Term, ...]
    blocks: tuple[Block, ...]
    slotted: tuple[bool, ...]
    constant: int | None
    centring: Centring
    computed: int
    slots: tuple[tuple[int, int], ...]
    dense: Integers


@lru_cache(maxsize=16)
def lay_out(
    formula: Formula, levels: tuple[tuple[str, tuple[str, ...]], ...], texts: frozenset[str]
) -> tuple[Layout, ...]:
    """For each side in turn, the layout of its terms and then that of each group term.

    ``levels`` pairs each factor with its levels, and ``texts`` are the columns that hold text.
    """
    sides = formula.sides.values()
    return tuple(layout for side in sides for layout in _layouts(side, dict(levels), texts))


def _layouts(side: RightSide, levels: Levels, texts: frozenset[str]) -> list[Layout]:
    sources: list[RightSide | Varying] = [side, *side.groups]
    layouts = [_layout(source, levels, texts) for source in sources]
    varying: set[tuple[frozenset[str], str]] = set()
    for group, layout in zip(side.groups, layouts[1:], strict=True):
        grouping = quoted([":".join(group.columns)])
        if len(layout.names) > MOST_GROUP_EFFECTS:
            raise LimitError(
                f"{len(layout.names):,} effects vary by {grouping} in one term, and the limit is "
                f"{MOST_GROUP_EFFECTS}. For a factor f with many levels, write (1 | g:f)."
            )
        for effect in layout.names:
            if (key := (frozenset(group.columns), effect)) in varying:
                raise FormulaError(
                    f"{quoted([effect])} varies by {grouping} in two group terms. Keep one: "
                    "(0 + x | g) has no intercept, and (1 + x || g) has no correlation."
                )
            varying.add(key)
    return layouts


def _layout(source: RightSide | Varying, levels: Levels, texts: frozenset[str]) -> Layout:
    coded = list(code_terms([()] * source.intercept + list(source.terms), levels, texts))
    blocks = tuple(block for _, own in coded for block in own)
    constant = next((block for block in blocks if not block.monomial.powers), None)
    centred = True
    if isinstance(source, Varying):
        # A change of basis among effects keeps the model only if their covariance is free.
        constant = constant if source.intercept else None
        centred = source.intercept and source.correlated
    spell, names = _unique_names(blocks, levels)
    terms, slotted = [], []
    for term, own in coded:
        positions = range(own[0].start, own[-1].start + own[-1].size)
        terms.append(Term(_label(term, spell), positions))
        wide = isinstance(source, RightSide) and len(positions) >= SLOTS_FROM
        slotted += [wide and bool(block.factors) for block in own]
    position = constant.start if constant else None
    slots = tuple(cell_range(block, position) for block in compress(blocks, slotted))
    dense = np.ones(len(names), dtype=bool)
    for start, size in slots:
        dense[start : start + size] = False
    columns = np.flatnonzero(dense)
    return Layout(
        names,
        tuple(terms),
        blocks,
        tuple(slotted),
        position,
        centre(blocks, constant, centred),
        sum(map(_arrays, blocks, slotted)),
        slots,
        frozen(columns[np.argsort(columns != position, kind="stable")]),
    )


def cell_range(block: Block, constant: int | None) -> tuple[int, int]:
    """The start and size of a block's columns, apart from the constant."""
    skipped = block.start == constant
    return block.start + skipped, block.size - skipped


def _arrays(block: Block, slotted: bool) -> int:
    if block.factors:
        return 1 if slotted else block.size
    return bool(block.pieces) and (block.variate is None or block.variate.kind != "name")


def _unique_names(
    blocks: Sequence[Block], levels: Levels
) -> tuple[Callable[[Node], str], tuple[str, ...]]:
    """Odd names lose their backticks, unless two coefficients would then share a name."""
    for spell in (_plain, _as_written):
        names = tuple(name for block in blocks for name in _names(block, levels, spell))
        if len(set(names)) == len(names):
            return spell, names
    twin = next(name for name, after in pairwise(sorted(names)) if name == after)
    raise FormulaError(
        f"Two coefficients would be named {quoted([twin])}. Remove a term or rename a level."
    )


def _column(part: Node) -> Node:
    return part.parts[0] if part.calls("C") else part


def _as_written(part: Node) -> str:
    part = _column(part)
    reserved = part.kind == "name" and _RESERVED.match(part.word)
    return backticked(part.word) if reserved else part.text


def _plain(part: Node) -> str:
    part = _column(part)
    plain = part.kind == "name" and not _RESERVED.match(part.word)
    return part.word if plain else _as_written(part)


def _label(term: Product, spell: Callable[[Node], str]) -> str:
    return ":".join(map(spell, term)) or "Intercept"


def _names(block: Block, levels: Levels, spell: Callable[[Node], str]) -> Iterator[str]:
    factors, choices = iter(block.factors), []
    for part, suffix in block.pieces:
        name = spell(part)
        if suffix is None:
            factor = next(factors)
            choices.append([f"{name}[{level}]" for level in levels[factor.column][-factor.size :]])
        else:
            choices.append([name + suffix])
    return (":".join(cell[::-1]) or "Intercept" for cell in product(*choices[::-1]))
