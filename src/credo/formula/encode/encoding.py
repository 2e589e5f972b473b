"""Form the centred model's columns from the rows of a table."""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from credo.data.columns import Codes, match_levels
from credo.errors import DataError, quoted, suggestion
from credo.formula.encode.coding import Block, Levels
from credo.formula.encode.layout import Layout, cell_range
from credo.formula.encode.rows import Rows
from credo.formula.encode.selection import first_unsound
from credo.numerics.arrays import Floats


class Dense(NamedTuple):
    """The column at ``position`` is ``values - shift``. The values may be the user's own."""

    position: int
    values: Floats
    shift: float


class Slot(NamedTuple):
    """``size`` columns from ``start`` on, of which each row fills at most one.

    A row holds its entry of ``values`` (None for 1) at ``start + code``, or nothing if the code
    is -1.
    """

    start: int
    size: int
    codes: Codes
    values: Floats | None


def codes_among(rows: Rows, name: str, known: tuple[str, ...], strict: bool = True) -> Codes:
    """Each row's position among the ``known`` levels. Others get -1, unless that is an error."""
    labels = rows.labels[name]
    if labels.levels == known:
        return labels.codes
    codes, unseen = match_levels(labels, known)
    if unseen and strict:
        row = int(codes.argmin())
        level = labels.levels[labels.codes[row]]
        raise DataError(
            f"{quoted([name])} is {quoted([level])} in {rows.place(row)}, a level that the model "
            f"was not fitted to. {suggestion(level, known)}"
        )
    return codes


class Encoder:
    """Forms the columns of blocks for one set of rows."""

    def __init__(self, rows: Rows, levels: Levels, centres: Mapping[str, float]) -> None:
        self._rows, self._levels, self._centres = rows, levels, centres
        self._codes: dict[str, Codes] = {}

    def columns(self, layout: Layout) -> Iterator[Dense | Slot]:
        """Every column but the constant."""
        for block, centred, slotted in zip(
            layout.blocks, layout.centring.centred, layout.slotted, strict=True
        ):
            if block.factors:
                slot = self.slot(block, centred, layout)
                if slotted:
                    yield slot
                    continue
                for code in range(slot.size):
                    inside = slot.codes == code
                    values = inside.astype(float) if slot.values is None else slot.values * inside
                    yield Dense(slot.start + code, values, 0.0)
            elif (variate := block.variate) is not None:
                shift = self._centres[variate.text] if centred else 0.0
                yield Dense(block.start, self._rows.values(variate), shift)
            elif (product := self.product(block, centred)) is not None:
                yield Dense(block.start, product, 0.0)

    def effects(self, layout: Layout) -> list[Floats | None]:
        """Every column of a group term, with None for the constant."""
        effects: list[Floats | None] = [None] * len(layout.names)
        for column in self.columns(layout):
            assert isinstance(column, Dense)
            effects[column.position] = (
                column.values - column.shift if column.shift else column.values
            )
        return effects

    def slot(self, block: Block, centred: frozenset[str], layout: Layout) -> Slot:
        """The columns of a block that has factors."""
        start, size = cell_range(block, layout.constant)
        return Slot(start, size, self.cells(block, size < block.size), self.product(block, centred))

    def cells(self, block: Block, skip_first: bool = False) -> Codes:
        """Each row's cell in a block that has factors, or -1."""
        first, *others = block.factors
        cells, stride = self._coded(first.column, first.full), first.size
        for factor in others:
            codes = self._coded(factor.column, factor.full)
            cells = np.where((cells | codes) < 0, np.int32(-1), cells + np.int32(stride) * codes)
            stride *= factor.size
        return cells - np.int32(1) if skip_first else cells

    def _coded(self, name: str, full: bool) -> Codes:
        if name not in self._codes:
            self._codes[name] = codes_among(self._rows, name, self._levels[name])
        return self._codes[name] if full else self._codes[name] - np.int32(1)

    def product(self, block: Block, centred: frozenset[str]) -> Floats | None:
        """The block's monomial in each row, or None if it is 1."""
        if not block.monomial.powers:
            return None
        factors = []
        with np.errstate(all="ignore"):
            for variate, power in block.monomial.powers:
                values = self._rows.values(variate)
                shifted = (
                    values - self._centres[variate.text] if variate.text in centred else values
                )
                factors += [shifted] * power
            product: Floats = math.prod(factors[1:], start=factors[0])
        if (row := first_unsound(product)) is not None:
            text = ":".join(part.text for part, _ in block.pieces)
            raise self._rows.impossible(text, [node for node, _ in block.monomial.powers], row)
        return product
