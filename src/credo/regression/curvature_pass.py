"""One fused pass for the log likelihood, gradient and curvature at a point. The lanes are rows."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from credo.numerics.arrays import Floats, Integers
from credo.numerics.compiling import jitable, loop_over
from credo.numerics.linalg.curvature import Curvature
from credo.numerics.optimize.objective import Expansion
from credo.numerics.primitives import where
from credo.numerics.simd.vectors import (
    WIDTH,
    ahead,
    aligned,
    load,
    padded,
    spread,
    store,
    total,
    window,
)
from credo.regression.tiles import (
    AID,
    DENSE,
    INPUT,
    OFFSET,
    TILE,
    WEIGHT,
    Source,
    Y,
    add_scaled,
    fill,
    gather,
)

_PANEL = 24  # Columns of a tile that stay in the fastest cache.


class Sums(NamedTuple):
    """The gradient with the log likelihood after it, and the curvature.

    ``wide`` has a row for each parameter, and the head's columns with room for whole lanes.
    ``blocks`` holds the tail's.
    """

    gradient: Floats
    wide: Floats
    blocks: Floats

    def merge(self, other: "Sums") -> "Sums":
        return Sums(*map(np.add, self, other))

    def expansion(self) -> Expansion:
        gradient, wide, blocks = self
        head = len(wide) - len(blocks) * blocks.shape[1]
        curvature = Curvature(wide[:head, :head], wide[head:, :head], blocks)
        return Expansion(gradient.item(-1), gradient[:-1], curvature)


def curvature_pass(
    row: Callable[..., Any],
    source: Source,
    theta: Floats,
    head: int,
    block: int,
    span: tuple[int, int, int],
    squares: bool,
) -> Sums:
    """Sum over the tiles whose first rows are ``range(*span)``.

    With ``squares``, the first input alone is fitted to y by least squares, and ``row`` is idle.
    """
    size, inputs = len(theta), source.inputs
    columns = len(source.addresses) + inputs * (inputs + 2) + padded(source.dense) + 1
    work, picks = np.empty(columns * TILE + 8), np.empty(len(source.slots) * TILE, np.int64)
    wide = np.zeros((size, padded(head) + WIDTH))
    sums = Sums(np.zeros(size + 1), wide, np.zeros(((size - head) // block, block, block)))
    _curvature_loop(row)(source, theta, *span, squares, work, picks, *sums)
    return sums


@loop_over
def _curvature_loop(row: Callable[..., Any]) -> Callable[..., None]:
    def curvature_loop(
        source: Source,
        theta: Floats,
        start: int,
        stop: int,
        step: int,
        squares: bool,
        work: Floats,
        picks: Integers,
        gradient: Floats,
        wide: Floats,
        blocks: Floats,
    ) -> None:
        addresses, _, slots, _, dense, predictors, inputs = source
        if squares:
            predictors = inputs = 1
        width, stride = -(-dense // WIDTH) * WIDTH, wide.shape[1]
        tile = aligned(work, 0)
        columns, slot_values = ahead(tile, DENSE * TILE), ahead(tile, (DENSE + dense) * TILE)
        x = ahead(tile, len(addresses) * TILE)
        slope, bend = ahead(x, inputs * TILE), ahead(x, 2 * inputs * TILE)
        by_row = ahead(bend, inputs * inputs * TILE)
        weighted = ahead(by_row, width * TILE)
        fill(by_row, width * TILE if len(slots) else 0, 0.0)

        for first in range(start, stop, step):
            count = min(TILE, stop - first)
            gather(source, first, count, first == start, tile, picks)
            for k in range(inputs):
                for r in range(0, TILE, WIDTH):
                    eta = load(tile, OFFSET * TILE + r) if k < predictors else spread(0.0)
                    for j in range(dense if k < predictors else 0):
                        eta += load(columns, j * TILE + r) * ahead(theta, k * dense)[j]
                    store(x, k * TILE + r, eta)
            for slot in range(len(slots)):
                plane, picked = ahead(x, slots[slot, INPUT] * TILE), ahead(picks, slot * TILE)
                for r in range(count if slots[slot, INPUT] < inputs else 0):
                    plane[r] += slot_values[slot * TILE + r] * ahead(theta, 0)[picked[r]]

            value = spread(0.0)
            for r in range(0, count, WIDTH):
                y, weight = load(tile, Y * TILE + r), load(tile, WEIGHT * TILE + r)
                at, slopes = (
                    window(ahead(x, r), TILE, inputs),
                    window(ahead(slope, r), TILE, inputs),
                )
                bends = window(ahead(bend, r), TILE, inputs * inputs)
                if squares:
                    slopes[0], bends[0] = y - at[0], 1.0
                    density = slopes[0] * slopes[0] * -0.5
                else:
                    density = row(y, load(tile, AID * TILE + r), at, slopes, bends)
                # Rows past the end have weight 0, but their derivatives may be NaN.
                value += where(weight > 0.0, density * weight, 0.0)
                for k in range(inputs):
                    slopes[k] = where(weight > 0.0, slopes[k] * weight, 0.0)
                    for m in range(k + 1):
                        weighed = where(weight > 0.0, bends[k * inputs + m] * weight, 0.0)
                        bends[k * inputs + m] = bends[m * inputs + k] = weighed
            gradient[len(theta)] += total(value)

            for k in range(predictors):
                _add_dots(ahead(slope, k * TILE), columns, dense, count, ahead(gradient, k * dense))
                for m in range(k + 1):
                    bends_here = ahead(bend, (k * inputs + m) * TILE)
                    out = ahead(wide, k * dense * stride + m * dense)
                    _add_products(columns, dense, count, bends_here, weighted, out, stride, m == k)

            for j in range(dense if len(slots) else 0):
                for r in range(count):
                    by_row[r * width + j] = columns[j * TILE + r]
            for slot in range(len(slots)):
                k, picked = slots[slot, INPUT], ahead(picks, slot * TILE)
                if k >= inputs:
                    continue
                values = ahead(slot_values, slot * TILE)
                for r in range(count):
                    ahead(gradient, 0)[picked[r]] += values[r] * slope[k * TILE + r]
                    for m in range(predictors):
                        scale = values[r] * bend[(k * inputs + m) * TILE + r]
                        out = ahead(wide, picked[r] * stride + m * dense)
                        for lane in range(0, width, WIDTH):
                            add_scaled(out, lane, load(by_row, r * width + lane), scale)
                for other in range(slot + 1):
                    if slots[other, INPUT] < inputs:
                        bends_here = ahead(bend, (k * inputs + slots[other, INPUT]) * TILE)
                        _add_pairs(slot, other, count, slot_values, picks, bends_here, wide, blocks)

        count, block, _ = blocks.shape
        _mirror(ahead(wide, 0), len(wide) - count * block, stride)
        for index in range(count if block > 1 else 0):
            _mirror(ahead(blocks, index * block * block), block, block)

    return curvature_loop


@jitable
def _add_products(
    columns: Any, dense: int, count: int, bends: Any, spare: Any, out: Any, stride: int, lower: bool
) -> None:
    """Add Xᵀ diag(bends) X, or only its ``lower`` triangle, a panel of columns at a time."""
    for left in range(0, dense, _PANEL):
        panel = ahead(columns, left * TILE)
        for j in range(left if lower else 0, dense):
            for r in range(0, count, WIDTH):
                store(spare, r, load(columns, j * TILE + r) * load(bends, r))
            many = min(_PANEL, (j + 1 if lower else dense) - left)
            _add_dots(spare, panel, many, count, ahead(out, j * stride + left))


@jitable
def _add_dots(column: Any, others: Any, many: int, count: int, out: Any) -> None:
    """Add the products of a tile's column with ``many`` others, of which three share each load."""
    for j in range(0, many, 3):
        last = many - 1 - j
        first = ahead(others, j * TILE)
        second, third = ahead(first, min(1, last) * TILE), ahead(first, min(2, last) * TILE)
        a = b = c = spread(0.0)
        for r in range(0, count, WIDTH):
            shared = load(column, r)
            a += shared * load(first, r)
            b += shared * load(second, r)
            c += shared * load(third, r)
        out[j] += total(a)
        if last > 0:
            out[j + 1] += total(b)
        if last > 1:
            out[j + 2] += total(c)


@jitable
def _mirror(square: Any, size: int, stride: int) -> None:
    """Copy the lower triangle, which is all that the sums fill, to the upper."""
    for i in range(size):
        for j in range(i):
            square[j * stride + i] = square[i * stride + j]


@jitable
def _add_pairs(
    slot: int,
    other: int,
    count: int,
    values: Any,
    picks: Integers,
    bends: Any,
    wide: Floats,
    blocks: Floats,
) -> None:
    """Add the curvature between the parameters that two slots pick."""
    block = blocks.shape[1]
    head = len(wide) - len(blocks) * block
    for r in range(count):
        a, b = ahead(picks, slot * TILE)[r], ahead(picks, other * TILE)[r]
        amount = values[slot * TILE + r] * values[other * TILE + r] * bends[r]
        if a == b and slot != other:
            amount *= 2
        high, low = max(a, b), min(a, b)
        if low < head:
            ahead(wide, high * wide.shape[1])[low] += amount
        else:
            ahead(blocks, (high - head) * block)[(low - head) % block if block > 1 else 0] += amount
