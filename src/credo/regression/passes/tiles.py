"""The parts that the compiled passes over rows share.

A pass copies a tile of rows into the cache, once, and does all its work on it there. A row has
some *inputs*, which the likelihood turns into a log density. The first inputs are linear
predictors, each with its offset and dense columns. Everything else is a *slot*, which adds one
parameter, chosen by the row's code and times the row's value, to one input: a factor's level, a
random effect, a shared parameter or a cut point.
"""

from typing import NamedTuple

from credo.numerics.arrays import Floats, Integers
from credo.numerics.compiling import jitable
from credo.numerics.primitives import Value
from credo.numerics.simd.vectors import WIDTH, ahead, load, pointer, spread, store

TILE = 128
"""Rows in a tile."""

WEIGHT, DATA = range(2)
"""A tile holds the weight, the kernel's data, each design matrix, then the slots' values."""

FIRST, COUNT, BASE, PLACE = range(4)
"""The fields of a linear predictor: its first dense column, which follows its offset; their number;
where their coefficients start in θ; and where they start in a row that is padded to whole lanes."""

INPUT, START, STRIDE, CODES = range(4)
"""The fields of a slot. The address of its codes is 0 where every row's code is 0."""


class RowSource(NamedTuple):
    """Where the rows are, so that the user's own columns are read in place.

    Column c is ``(values - affine[c, 0]) * affine[c, 1]`` with the values at ``addresses[c]``,
    or the constant ``affine[c, 1]`` where that address is 0. ``like_codes`` only gives a type.
    There is a row of ``linear`` for each linear predictor. Between them they have so many
    ``designs``, and the next inputs are so many ``shared`` parameters.
    """

    addresses: Integers
    affine: Floats
    slots: Integers
    like_codes: Integers
    linear: Integers
    designs: int
    shared: int
    inputs: int
    hoisted: int


@jitable
def gather(
    source: RowSource, first: int, count: int, fresh: bool, tile: Value, picks: Value
) -> None:
    """Fill ``tile`` with rows, and ``picks`` with the parameter that each slot picks in each."""
    columns, slots = len(source.addresses), len(source.slots)
    for column in range(columns):
        out = ahead(tile, column * TILE)
        shift, scale = source.affine[column, 0], source.affine[column, 1]
        if source.addresses[column]:
            values = ahead(pointer(source.addresses[column], tile), first)
            whole = count - count % WIDTH
            for row in range(0, whole, WIDTH):
                store(out, row, (load(values, row) - shift) * scale)
            for row in range(whole, count):
                out[row] = (values[row] - shift) * scale
        elif fresh or column >= columns - slots:
            fill(out, TILE, scale)
        for row in range(count, TILE):
            out[row] = 0.0
    for slot in range(slots):
        start, stride = source.slots[slot, START], source.slots[slot, STRIDE]
        address = source.slots[slot, CODES]
        codes = ahead(pointer(address, source.like_codes), first)
        values, picked = ahead(tile, (columns - slots + slot) * TILE), ahead(picks, slot * TILE)
        for row in range(count):
            code = codes[row] if address else 0
            picked[row] = start + max(code, 0) * stride
            values[row] = values[row] if code >= 0 else 0.0


@jitable
def fill(out: Value, count: int, value: float) -> None:
    for position in range(0, count, WIDTH):
        store(out, position, spread(value))
