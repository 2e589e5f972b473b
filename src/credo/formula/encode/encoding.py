"""Form the centred model's columns from a model frame."""

import math
from collections.abc import Iterator, Mapping

import numpy as np

from credo.data.columns import Codes, match_levels
from credo.errors import DataError, quoted
from credo.formula.encode.contrasts import ColumnBlock, Levels
from credo.formula.encode.layout import ColumnLayout, cell_range
from credo.formula.encode.matrix import AveragedLevels, DenseColumn, IndicatorColumns
from credo.formula.encode.model_frame import ModelFrame, require_room
from credo.formula.encode.selection import first_unsound
from credo.numerics.arrays import Flags, Floats, Integers


def distinct_cells(cells: Integers) -> tuple[Integers, Integers]:
    """The distinct columns of ``cells`` in sorted order, and the position of each among them."""
    ranks = np.zeros(cells.shape[1], dtype=np.int64)
    for codes in cells:
        # Ranking after each column keeps the keys small, however many columns there are.
        keys = ranks * (int(codes.max(initial=0)) + 2) + codes
        _, firsts, ranks = np.unique(keys, return_index=True, return_inverse=True)
    return cells[:, firsts], ranks


class Encoder:
    """Forms the columns of blocks for one set of rows.

    ``unseen`` flags the rows of each factor that has others than its ``levels``. They are encoded
    as the average of the levels, which have these ``level_weights``.
    """

    def __init__(
        self,
        rows: ModelFrame,
        levels: Levels,
        centres: Mapping[str, float],
        level_weights: Mapping[str, Floats],
    ) -> None:
        self._rows, self._centres, self._level_weights = rows, centres, level_weights
        known = {name: own for name, own in levels.items() if name in rows.labels}
        self._codes = {n: match_levels(rows.labels[n], own)[0] for n, own in known.items()}
        self.unseen: dict[str, Flags] = {
            name: codes < 0 for name, codes in self._codes.items() if codes.min(initial=0) < 0
        }

    def columns(
        self, layout: ColumnLayout
    ) -> Iterator[DenseColumn | IndicatorColumns | AveragedLevels]:
        """Every column but the constant."""
        for block, centred, slotted in zip(
            layout.blocks, layout.centred, layout.slotted, strict=True
        ):
            if block.factors:
                start, size = cell_range(block, layout.constant)
                codes = self.cells(block, skip_first=size < block.size)
                slot = IndicatorColumns(start, size, codes, self.product(block, centred))
                averaged = self._averaged(block, slot)
                if slotted:
                    yield slot
                    yield from averaged
                else:
                    yield from _dense(slot, averaged)
            elif (variate := block.variate) is not None:
                shift = self._centres[variate.text] if centred else 0.0
                yield DenseColumn(block.start, self._rows.values(variate), shift)
            elif (product := self.product(block, centred)) is not None:
                yield DenseColumn(block.start, product, 0.0)

    def effects(self, layout: ColumnLayout) -> list[Floats | None]:
        """Every column of a group term, with None for the constant."""
        effects: list[Floats | None] = [None] * len(layout.names)
        for column in self.columns(layout):
            assert isinstance(column, DenseColumn)
            position, values, shift = column
            effects[position] = values - shift if shift else values
        return effects

    def indicator(self, name: str, level: int) -> Floats:
        """1 in the rows of a factor's level, and that level's share in rows of an unseen one."""
        own: Floats = (self._codes[name] == level).astype(float)
        if name in self.unseen:
            own[self.unseen[name]] = self._shares(name)[level]
        return own

    def cells(self, block: ColumnBlock, skip_first: bool = False) -> Codes:
        """Each row's cell in a block that has factors, or -1."""
        first, *others = block.factors
        cells, stride = self._coded(first.column, first.full), first.size
        for factor in others:
            codes = self._coded(factor.column, factor.full)
            cells = np.where((cells | codes) < 0, np.int32(-1), cells + np.int32(stride) * codes)
            stride *= factor.size
        cells = cells - np.int32(1) if skip_first else cells
        return np.maximum(cells, -1) if self.unseen else cells

    def _coded(self, name: str, full: bool) -> Codes:
        return self._codes[name] if full else self._codes[name] - np.int32(1)

    def _averaged(self, block: ColumnBlock, slot: IndicatorColumns) -> list[AveragedLevels]:
        """The slot's columns in the rows with an unseen level, if there are any."""
        names = [factor.column for factor in block.factors]
        if self.unseen.keys().isdisjoint(names):
            return []
        cells = np.array([self._codes[name] for name in names])
        rows = np.flatnonzero((cells < 0).any(axis=0))
        cells, positions = distinct_cells(cells[:, rows])
        require_room(block.size, cells.shape[1])
        shares = np.ones((cells.shape[1], 1))
        for factor, levels in zip(block.factors, cells, strict=True):
            own = (levels[:, None] == np.arange(factor.levels)).astype(float)
            if factor.column in self.unseen:
                own[levels < 0] = self._shares(factor.column)
            shares = (own[:, -factor.size :, None] * shares[:, None]).reshape(len(own), -1)
        codes = np.full(self._rows.count, -1, dtype=np.int32)
        codes[rows] = positions
        return [AveragedLevels(slot.start, shares[:, -slot.size :], codes, slot.values)]

    def _shares(self, name: str) -> Floats:
        if (weights := self._level_weights.get(name)) is None:
            raise DataError(
                f"This model was saved without the number of rows in each level of "
                f"{quoted([name])}, so they cannot be averaged. Fit it again."
            )
        return np.asarray(weights / weights.sum())

    def product(self, block: ColumnBlock, centred: frozenset[str]) -> Floats | None:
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


def _dense(slot: IndicatorColumns, averaged: list[AveragedLevels]) -> Iterator[DenseColumn]:
    for code in range(slot.size):
        column = (slot.codes == code).astype(float)
        for _, shares, codes, _ in averaged:
            column += shares[codes, code] * (codes >= 0)
        if slot.values is not None:
            column *= slot.values
        yield DenseColumn(slot.start + code, column, 0.0)
