"""The columns of a design matrix: their positions, names and centring."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import compress, pairwise, product
from typing import NamedTuple

import numpy as np

from credo.errors import FormulaError, LimitError, quoted
from credo.formula.encode.centring import PrintingMatrix, centred_variates
from credo.formula.encode.contrasts import ColumnBlock, Levels, code_terms
from credo.formula.parse.syntax import Expression, backticked
from credo.formula.parse.terms import Formula, RandomTerm, RightSide
from credo.numerics.arrays import Integers, frozen

SLOTS_FROM = 4
MOST_GROUP_EFFECTS = 50

# Names that a parameter has or could have, and the empty name.
_RESERVED = re.compile(
    r"(Intercept|sigma|df|shape|cut|sd|cor|coef|cuts)?\Z|cut\[\d+\]\Z|(sd|cor)\(.*\||Intercept\|"
)


class TermColumns(NamedTuple):
    """A term's label, and the positions of its coefficients."""

    label: str
    positions: range


class ColumnLayout(NamedTuple):
    """``constant`` is the position whose centred column is 1, and ``slotted`` flags blocks.

    ``centred`` names the variates that each block centres. ``computed`` counts the arrays that
    encoding makes, beyond the table's own columns. ``slots`` has the start and size of each
    slotted block, and ``dense`` all other positions, the constant first.
    """

    names: tuple[str, ...]
    terms: tuple[TermColumns, ...]
    blocks: tuple[ColumnBlock, ...]
    slotted: tuple[bool, ...]
    constant: int | None
    centred: tuple[frozenset[str], ...]
    computed: int
    slots: tuple[tuple[int, int], ...]
    dense: Integers
    printing: PrintingMatrix


@lru_cache(maxsize=16)
def lay_out(
    formula: Formula, levels: tuple[tuple[str, tuple[str, ...]], ...], texts: frozenset[str]
) -> tuple[ColumnLayout, ...]:
    """For each side in turn, the layout of its terms and then that of each group term.

    ``levels`` pairs each factor with its levels, and ``texts`` are the columns that hold text.
    """
    parameters = (*formula.parameters, *list(formula.sides)[1:])
    sides = (_layouts(side, dict(levels), texts, parameters) for side in formula.sides.values())
    return tuple(layout for layouts in sides for layout in layouts)


def _layouts(
    side: RightSide, levels: Levels, texts: frozenset[str], parameters: tuple[str, ...]
) -> list[ColumnLayout]:
    sources: list[RightSide | RandomTerm] = [side, *side.groups]
    layouts = [_layout(source, levels, texts, parameters) for source in sources]
    varying: set[tuple[frozenset[str], str]] = set()
    for group, layout in zip(side.groups, layouts[1:], strict=True):
        grouping = quoted([":".join(group.columns)])
        if len(layout.names) > MOST_GROUP_EFFECTS:
            raise LimitError(
                f"{len(layout.names):,} effects vary by {grouping} in one term, and the limit is "
                f"{MOST_GROUP_EFFECTS}. For a factor f with many levels, write (1 | g:f)."
            )
        for effect in layout.names:
            if (key := (frozenset(group.columns), "" if group.time else effect)) in varying:
                raise FormulaError(
                    f"{quoted([effect])} varies by {grouping} in two group terms. Keep one: "
                    "(0 + x | g) has no intercept, and (1 + x || g) has no correlation."
                )
            varying.add(key)
    return layouts


def _layout(
    source: RightSide | RandomTerm,
    levels: Levels,
    texts: frozenset[str],
    parameters: tuple[str, ...],
) -> ColumnLayout:
    coded = list(code_terms([()] * source.intercept + list(source.terms), levels, texts))
    blocks = tuple(block for _, own in coded for block in own)
    constant = next((block for block in blocks if not block.monomial.powers), None)
    centred = True
    if isinstance(source, RandomTerm):
        # A change of basis among effects keeps the model only if their covariance is free.
        constant = constant if source.intercept else None
        centred = source.intercept and source.correlated
    spelling, names = _unique_names(blocks, levels, parameters)
    terms, slotted = [], []
    for term, own in coded:
        positions = range(own[0].start, own[-1].start + own[-1].size)
        terms.append(TermColumns(":".join(map(spelling.of, term)) or "Intercept", positions))
        wide = isinstance(source, RightSide) and len(positions) >= SLOTS_FROM
        slotted += [wide and bool(block.factors) for block in own]
    position = constant.start if constant else None
    slots = tuple(cell_range(block, position) for block in compress(blocks, slotted))
    dense = np.ones(len(names), dtype=bool)
    for start, size in slots:
        dense[start : start + size] = False
    columns = np.flatnonzero(dense)
    variates = centred_variates(blocks) if centred else (frozenset[str](),) * len(blocks)
    return ColumnLayout(
        names,
        tuple(terms),
        blocks,
        tuple(slotted),
        position,
        variates,
        sum(map(_arrays, blocks, slotted)),
        slots,
        frozen(columns[np.argsort(columns != position, kind="stable")]),
        PrintingMatrix.of(blocks, variates, position),
    )


def cell_range(block: ColumnBlock, constant: int | None) -> tuple[int, int]:
    """The start and size of a block's columns, apart from the constant."""
    skipped = block.start == constant
    return block.start + skipped, block.size - skipped


def _arrays(block: ColumnBlock, slotted: bool) -> int:
    if block.factors:
        return 1 if slotted else block.size
    return bool(block.pieces) and (block.variate is None or block.variate.kind != "name")


class _Spelling(NamedTuple):
    """How columns and levels are written in the names of coefficients.

    A column that could be taken for one of the ``parameters`` always keeps its backticks.
    """

    parameters: tuple[str, ...]
    backticks: bool
    quotes: bool

    def of(self, part: Expression) -> str:
        part = part.parts[0] if part.calls("C") else part
        if part.kind != "name":
            return part.text
        if _RESERVED.match(part.word) or part.word.partition("/")[0] in self.parameters:
            return backticked(part.word)
        return part.text if self.backticks else part.word

    def names(self, block: ColumnBlock, levels: Levels) -> Iterator[str]:
        factors, choices = iter(block.factors), []
        for part, suffix in block.pieces:
            name = self.of(part)
            if suffix is None:
                factor = next(factors)
                own = levels[factor.column][-factor.size :]
                choices.append([f"{name}[{in_quotes(v) if self.quotes else v}]" for v in own])
            else:
                choices.append([name + suffix])
        return (":".join(cell[::-1]) or "Intercept" for cell in product(*choices[::-1]))


def in_quotes(level: str) -> str:
    """A level as part of a longer name, in which its end would otherwise be unclear."""
    return '"' + level.replace('"', '""') + '"' if re.search(r'[]:"]', level) else level


def _unique_names(
    blocks: Sequence[ColumnBlock], levels: Levels, parameters: tuple[str, ...]
) -> tuple[_Spelling, tuple[str, ...]]:
    """The plainest spelling in which no two coefficients share a name."""
    for backticks, quotes in [(False, False), (True, False), (True, True)]:
        spelling = _Spelling(parameters, backticks, quotes)
        names = tuple(name for block in blocks for name in spelling.names(block, levels))
        if len(set(names)) == len(names):
            return spelling, names
    twin = next(name for name, after in pairwise(sorted(names)) if name == after)
    raise FormulaError(f"Two coefficients would be named {quoted([twin])}. Remove one's term.")
