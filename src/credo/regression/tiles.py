"""The parts that the compiled passes over rows share.

A pass copies a tile of rows into the cache, once, and does all its work on it there. A row has
some *inputs*, which the likelihood turns into a log density. The first inputs are linear
predictors, which all use the dense columns. Everything else is a *slot*, which adds one
parameter, chosen by the row's code and times the row's value, to one input: a factor's level, a
group's effect, a cut point, or sigma.
"""

from typing import Any, NamedTuple

from credo.numerics.arrays import Floats, Integers
from credo.numerics.compiling import jitable
from credo.numerics.simd.vectors import WIDTH, ahead, load, pointer, spread, store

TILE = 128
"""Rows in a tile."""

Y, AID, WEIGHT, OFFSET, DENSE = range(5)
"""Where a tile holds each column. The slots' values follow the dense columns."""

INPUT, START, STRIDE, CODES = range(4)
"""The fields of a slot. The address of its codes is 0 where every row's code is 0."""


class Source(NamedTuple):
    """Where the rows are, so that the user's own columns are read in place.

    Column c is ``(values - affine[c, 0]) * affine[c, 1]`` with the values at ``addresses[c]``,
    or the constant ``affine[c, 1]`` where that address is 0. ``like_codes`` only gives a type.
    """

    addresses: Integers
    affine: Floats
    slots: Integers
    like_codes: Integers
    dense: int
    predictors: int
    inputs: int


@jitable
def gather(source: Source, first: int, count: int, fresh: bool, tile: Any, picks: Any) -> None:
    """Fill ``tile`` with rows, and ``picks`` with the parameter that each slot picks in each."""
    columns = len(source.addresses)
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
        elif fresh or column >= DENSE + source.dense:
            fill(out, TILE, scale)
        for row in range(count, TILE):
            out[row] = 0.0
    slots = len(source.slots)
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
def fill(out: Any, count: int, value: float) -> None:
    for position in range(0, count, WIDTH):
        store(out, position, spread(value))


@jitable
def add_scaled(out: Any, position: int, lanes: Any, scale: float) -> None:
    store(out, position, load(out, position) + lanes * scale)


@jitable
def multiply(
    numbers: Any,
    across: int,
    along: int,
    count: int,
    lanes: Any,
    lane_stride: int,
    depth: int,
    out: Any,
    out_stride: int,
) -> None:
    """out[i] += Σ_t numbers[i across + t along] lanes[t], for i < count and t < depth.

    Three sums at a time share each load. A fourth would not fit AVX2's registers.
    """
    for i in range(0, count, 3):
        # The last sums may repeat a row, and are then not stored.
        last = count - 1 - i
        a0 = ahead(numbers, i * across)
        a1 = ahead(a0, min(1, last) * across)
        a2 = ahead(a0, min(2, last) * across)
        sum0 = sum1 = sum2 = spread(0.0)
        for t in range(depth):
            shared = load(lanes, t * lane_stride)
            sum0 += shared * a0[t * along]
            sum1 += shared * a1[t * along]
            sum2 += shared * a2[t * along]
        add_scaled(out, i * out_stride, sum0, 1.0)
        if last > 0:
            add_scaled(out, (i + 1) * out_stride, sum1, 1.0)
        if last > 1:
            add_scaled(out, (i + 2) * out_stride, sum2, 1.0)
