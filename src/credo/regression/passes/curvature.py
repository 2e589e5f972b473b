"""One fused pass for the log likelihood, gradient and curvature at a point. The lanes are rows."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from credo.families.kernel import Stages
from credo.numerics.arrays import Floats, Integers
from credo.numerics.compiling import callback_over, jitable, loop
from credo.numerics.linalg.curvature import Curvature
from credo.numerics.linalg.matrices import Matrix
from credo.numerics.optimize.objective import Expansion
from credo.numerics.primitives import Value, where
from credo.numerics.simd.products import add_scaled
from credo.numerics.simd.vectors import (
    WIDTH,
    ahead,
    aligned,
    call,
    load,
    padded,
    spread,
    store,
    total,
    window,
)
from credo.regression.passes.tiles import (
    BASE,
    COUNT,
    DATA,
    FIRST,
    INPUT,
    PLACE,
    START,
    TILE,
    WEIGHT,
    RowSource,
    fill,
    gather,
)

_PANEL = 24  # Columns of a tile that stay in the fastest cache.


class Sums(NamedTuple):
    """The gradient with the log likelihood after it, and the curvature.

    ``wide`` has a row for each parameter, and the head's columns with room for whole lanes.
    ``blocks`` holds the tail's, and ``upper`` the sparse rest of a tail that is ``crossed``.
    """

    gradient: Floats
    wide: Floats
    blocks: Floats
    upper: Matrix = 0.0
    crossed: Sequence[tuple[int, int]] = ()

    def merge(self, other: "Sums", join: Callable[[Any, Any], Any] = operator.add) -> "Sums":
        gradient, wide, blocks, upper = map(join, self[:4], other[:4])
        return Sums(gradient, wide, blocks, upper, self.crossed)

    def expansion(self) -> Expansion:
        gradient, wide, blocks, upper, crossed = self
        head = len(wide) - len(blocks) * blocks.shape[1]
        curvature = Curvature(wide[:head, :head], wide[head:, :head], blocks)
        if crossed:
            from credo.numerics.linalg.crossed import CrossedCurvature

            curvature = CrossedCurvature(**vars(curvature), upper=upper, shapes=crossed)
        return Expansion(gradient.item(-1), gradient[:-1], curvature)


def curvature_pass(
    stages: Stages,
    source: RowSource,
    theta: Floats,
    head: int,
    block: int,
    crossed: Sequence[tuple[int, int]],
    span: tuple[int, int, int],
    squares: bool,
) -> Sums:
    """Sum over the tiles whose first rows are ``range(*span)``.

    With ``squares`` the family is idle. The first input is fitted to y by least squares, and the
    curvature has the products of each design's columns.
    """
    size, inputs = len(theta), source.inputs
    width = source.linear.item(-1, PLACE) + padded(source.linear.item(-1, COUNT))
    columns = len(source.addresses) + inputs * (inputs + 2) + width + 1
    work = np.empty(columns * TILE + source.hoisted * WIDTH + 8)
    picks = np.empty(len(source.slots) * TILE, np.int64)
    wide = np.zeros((size, padded(head) + WIDTH))
    sums = Sums(np.zeros(size + 1), wide, np.zeros(((size - head) // block, block, block)))
    densities = _densities(_idle, _squares) if squares else _densities(stages.prepare, stages.row)
    in_tail = int((source.slots[:, START] >= head).sum()) * bool(crossed)
    pairs = np.empty((math.comb(in_tail, 2) * len(range(*span)) * TILE, 3))
    used = _curvature_loop(
        densities, source, theta, *span, squares, width, work, picks, *sums[:3], pairs
    )
    if not crossed:
        return sums
    from scipy.sparse import csr_array

    places = pairs[:used, :2].T.astype(np.int32) - head
    upper = csr_array((pairs[:used, 2], tuple(places)), (size - head,) * 2)
    return sums._replace(upper=upper, crossed=crossed)


@callback_over
def _densities(prepare: Callable[..., Value], row: Callable[..., Value]) -> Callable[..., None]:
    def curvature_densities(
        tile: Value, x: Value, kept: Value, out: Value, count: int, inputs: int
    ) -> None:
        """Add a tile's weighted log densities to ``out``. Their derivatives go after x."""
        hoisted, value = window(kept, WIDTH, 0), spread(0.0)
        prepare(window(x, TILE, inputs), hoisted)
        for r in range(0, count, WIDTH):
            data = window(ahead(tile, DATA * TILE + r), TILE, 0)
            at, weight = window(ahead(x, r), TILE, inputs), load(tile, WEIGHT * TILE + r)
            partials = window(ahead(x, inputs * TILE + r), TILE, inputs)
            neg_hessian = window(ahead(x, 2 * inputs * TILE + r), TILE, inputs * inputs)
            density = row(data, at, hoisted, partials, neg_hessian)
            # Rows past the end have weight 0, but their derivatives may be NaN.
            value += where(weight > 0.0, density * weight, 0.0)
            for k in range(inputs):
                partials[k] = where(weight > 0.0, partials[k] * weight, 0.0)
                for m in range(k + 1):
                    weighed = where(weight > 0.0, neg_hessian[k * inputs + m] * weight, 0.0)
                    neg_hessian[k * inputs + m] = neg_hessian[m * inputs + k] = weighed
        out[0] += total(value)

    return curvature_densities


@jitable
def _idle(x: Value, hoisted: Value) -> None:
    """Least squares has nothing to prepare."""


@jitable
def _squares(data: Value, x: Value, hoisted: Value, partials: Value, neg_hessian: Value) -> Value:
    for k in range(len(x)):
        partials[k] = 0.0
        for m in range(k + 1):
            neg_hessian[k * len(x) + m] = 1.0 if m == k else 0.0
    partials[0] = data[0] - x[0]
    return partials[0] * partials[0] * -0.5


@loop
def _curvature_loop(
    densities: int,
    source: RowSource,
    theta: Floats,
    start: int,
    stop: int,
    step: int,
    squares: bool,
    width: int,
    work: Floats,
    picks: Integers,
    gradient: Floats,
    wide: Floats,
    blocks: Floats,
    pairs: Floats,
) -> int:
    addresses, _, slots, _, linear, designs, shared, inputs, _ = source
    predictors, stride, used = len(linear), wide.shape[1], 0
    if squares:
        predictors, inputs, shared = designs, designs, 0
    # Rows are copied side by side only for the slots that pick a parameter by code.
    coded = len(slots) > source.shared
    tile = aligned(work, 0)
    slot_values = ahead(tile, (len(addresses) - len(slots)) * TILE)
    x = ahead(tile, len(addresses) * TILE)
    first_order, second_order = ahead(x, inputs * TILE), ahead(x, 2 * inputs * TILE)
    by_row = ahead(second_order, inputs * inputs * TILE)
    weighted = ahead(by_row, width * TILE)
    hoisted = ahead(weighted, TILE)
    fill(by_row, width * TILE if coded else 0, 0.0)

    for first in range(start, stop, step):
        count = min(TILE, stop - first)
        gather(source, first, count, first == start, tile, picks)
        for k in range(predictors):
            columns, own = ahead(tile, linear[k, FIRST] * TILE), ahead(theta, linear[k, BASE])
            for r in range(0, TILE, WIDTH):
                eta = load(columns, r - TILE)
                for j in range(linear[k, COUNT]):
                    eta += load(columns, j * TILE + r) * own[j]
                store(x, k * TILE + r, eta)
        fill(ahead(x, predictors * TILE), (inputs - predictors) * TILE, 0.0)
        for slot in range(len(slots)):
            plane, picked = ahead(x, slots[slot, INPUT] * TILE), ahead(picks, slot * TILE)
            k = slots[slot, INPUT]
            # Only ``prepare`` reads a shared one, from the first lanes.
            needed = min(WIDTH, count) if 0 <= k - predictors < shared else count
            for r in range(needed if k < inputs else 0):
                plane[r] += slot_values[slot * TILE + r] * ahead(theta, 0)[picked[r]]

        call(densities, (tile, x, hoisted, ahead(gradient, len(theta)), count, inputs))

        for k in range(predictors):
            columns, dense = ahead(tile, linear[k, FIRST] * TILE), linear[k, COUNT]
            out = ahead(gradient, linear[k, BASE])
            _add_dots(ahead(first_order, k * TILE), columns, dense, count, out)
            for m in range(k + 1):
                weights = ahead(second_order, (k * inputs + m) * TILE)
                _add_products(tile, linear, k, m, count, weights, weighted, wide)
            if coded and (k == 0 or linear[k, FIRST] != linear[k - 1, FIRST]):
                for j in range(dense):
                    out = ahead(by_row, linear[k, PLACE] + j)
                    for r in range(count):
                        out[r * width] = columns[j * TILE + r]
        for slot in range(len(slots)):
            k, picked = slots[slot, INPUT], ahead(picks, slot * TILE)
            if k >= inputs:
                continue
            values, uniform = ahead(slot_values, slot * TILE), 0 <= k - predictors < shared
            if uniform:
                _add_dots(
                    values, ahead(first_order, k * TILE), 1, count, ahead(gradient, picked[0])
                )
            for r in range(0 if uniform else count):
                ahead(gradient, 0)[picked[r]] += values[r] * first_order[k * TILE + r]
            for m in range(predictors):
                own, dense = ahead(by_row, linear[m, PLACE]), linear[m, COUNT]
                weights, into = (
                    ahead(second_order, (k * inputs + m) * TILE),
                    ahead(wide, linear[m, BASE]),
                )
                if uniform:
                    columns = ahead(tile, linear[m, FIRST] * TILE)
                    _add_dots(weights, columns, dense, count, ahead(into, picked[0] * stride))
                for r in range(0 if uniform else count):
                    out, scale = ahead(into, picked[r] * stride), values[r] * weights[r]
                    for lane in range(0, dense, WIDTH):
                        add_scaled(out, lane, load(own, r * width + lane), scale)
            for other in range(slot + 1):
                m = slots[other, INPUT]
                weights = ahead(second_order, (k * inputs + m) * TILE)
                if uniform and m >= predictors:
                    out = ahead(wide, picked[0] * stride + picks[other * TILE])
                    _add_dots(values, weights, 1, count, out)
                elif m < inputs:
                    used = _add_pairs(
                        slot, other, count, slot_values, picks, weights, wide, blocks, pairs, used
                    )

    count, block, _ = blocks.shape
    _mirror(ahead(wide, 0), len(wide) - count * block, stride)
    for index in range(count if block > 1 else 0):
        _mirror(ahead(blocks, index * block * block), block, block)
    return used


@jitable
def _add_products(
    tile: Value,
    linear: Integers,
    k: int,
    m: int,
    count: int,
    weights: Value,
    spare: Value,
    wide: Floats,
) -> None:
    """Add Xₖᵀ diag(weights) Xₘ, or its lower triangle if k is m, a panel of columns at a time."""
    columns, others = ahead(tile, linear[k, FIRST] * TILE), ahead(tile, linear[m, FIRST] * TILE)
    stride, across = wide.shape[1], linear[m, COUNT]
    out = ahead(wide, linear[k, BASE] * stride + linear[m, BASE])
    for left in range(0, across, _PANEL):
        panel = ahead(others, left * TILE)
        for j in range(left if k == m else 0, linear[k, COUNT]):
            for r in range(0, count, WIDTH):
                store(spare, r, load(columns, j * TILE + r) * load(weights, r))
            many = min(_PANEL, (j + 1 if k == m else across) - left)
            _add_dots(spare, panel, many, count, ahead(out, j * stride + left))


@jitable
def _add_dots(column: Value, others: Value, many: int, count: int, out: Value) -> None:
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
def _mirror(square: Value, size: int, stride: int) -> None:
    """Copy the lower triangle, which is all that the sums fill, to the upper."""
    for i in range(size):
        for j in range(i):
            square[j * stride + i] = square[i * stride + j]


@jitable
def _add_pairs(
    slot: int,
    other: int,
    count: int,
    values: Value,
    picks: Integers,
    weights: Value,
    wide: Floats,
    blocks: Floats,
    pairs: Floats,
    used: int,
) -> int:
    """Add the curvature between the parameters that two slots pick.

    In a crossed tail, each entry off the diagonal takes the next row of ``pairs`` that is not used.
    """
    block = blocks.shape[1]
    head = len(wide) - len(blocks) * block
    for r in range(count):
        a, b = ahead(picks, slot * TILE)[r], ahead(picks, other * TILE)[r]
        amount = values[slot * TILE + r] * values[other * TILE + r] * weights[r]
        if a == b and slot != other:
            amount *= 2
        high, low = max(a, b), min(a, b)
        if low < head:
            ahead(wide, high * wide.shape[1])[low] += amount
        elif low < high and block == 1:
            pairs[used, 0], pairs[used, 1], pairs[used, 2] = low, high, amount
            used += 1
        else:
            ahead(blocks, (high - head) * block)[(low - head) % block if block > 1 else 0] += amount
    return used
