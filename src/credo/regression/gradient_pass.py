"""One fused pass for the log likelihood and its gradient at many points. The lanes are points."""

from collections.abc import Callable
from typing import Any

import numpy as np

from credo.numerics.arrays import Floats, Integers
from credo.numerics.compiling import loop_over
from credo.numerics.simd.vectors import WIDTH, ahead, aligned, load, spread, store, window
from credo.regression.tiles import (
    AID,
    CODES,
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
    multiply,
)

_PLANE = TILE * WIDTH  # One input, for a tile of rows and one set of lanes.


def gradient_pass(
    row: Callable[..., Any], source: Source, theta: Floats, start: int, stop: int, wanted: bool
) -> Floats:
    """For ``theta`` (size, S): the gradient, if ``wanted``, with the log likelihood below it."""
    size, points = theta.shape
    room = len(source.addresses) * TILE + 2 * source.inputs * _PLANE + 2 * (size + 1) * points
    picks = np.empty(len(source.slots) * TILE, np.int64)
    out = np.empty((size + 1, points))
    _gradient_loop(row)(source, theta, start, stop, wanted, np.empty(room + 8), picks, out)
    return out


@loop_over
def _gradient_loop(row: Callable[..., Any]) -> Callable[..., None]:
    def gradient_loop(
        source: Source,
        theta: Floats,
        start: int,
        stop: int,
        wanted: bool,
        work: Floats,
        picks: Integers,
        out: Floats,
    ) -> None:
        addresses, _, slots, _, dense, predictors, inputs = source
        size, points = theta.shape
        tile = aligned(work, 0)
        columns, slot_values = ahead(tile, DENSE * TILE), ahead(tile, (DENSE + dense) * TILE)
        x = ahead(tile, len(addresses) * TILE)
        slope = ahead(x, inputs * _PLANE)
        # Each set of lanes gets its own aligned run of parameters, and another of sums.
        packed = ahead(slope, inputs * _PLANE)
        packed_sums = ahead(packed, (size + 1) * points)
        fill(packed_sums, (size + 1) * points, 0.0)
        for lane in range(0, points, WIDTH):
            for j in range(size):
                store(packed, lane * (size + 1) + j * WIDTH, load(theta, j * points + lane))

        for first in range(start, stop, TILE):
            count = min(TILE, stop - first)
            gather(source, first, count, first == start, tile, picks)
            for lane in range(0, points, WIDTH):
                parameters = ahead(packed, lane * (size + 1))
                sums = ahead(packed_sums, lane * (size + 1))
                for k in range(inputs):
                    plane = ahead(x, k * _PLANE)
                    for r in range(count):
                        offset = tile[OFFSET * TILE + r] if k < predictors else 0.0
                        store(plane, r * WIDTH, spread(offset))
                    if k < predictors:
                        coefficients = ahead(parameters, k * dense * WIDTH)
                        multiply(columns, 1, TILE, count, coefficients, WIDTH, dense, plane, WIDTH)
                for slot in range(len(slots)):
                    plane, picked = ahead(x, slots[slot, INPUT] * _PLANE), ahead(picks, slot * TILE)
                    for r in range(count):
                        chosen = load(parameters, picked[r] * WIDTH)
                        add_scaled(plane, r * WIDTH, chosen, slot_values[slot * TILE + r])

                value = spread(0.0)
                for r in range(count):
                    weight = tile[WEIGHT * TILE + r]
                    slopes = window(ahead(slope, r * WIDTH), _PLANE, inputs)
                    y, aid = spread(tile[Y * TILE + r]), spread(tile[AID * TILE + r])
                    at = window(ahead(x, r * WIDTH), _PLANE, inputs)
                    value += row(y, aid, at, slopes, None) * weight
                    if weight != 1.0:
                        for k in range(inputs):
                            slopes[k] = slopes[k] * weight
                add_scaled(sums, size * WIDTH, value, 1.0)
                if not wanted:
                    continue

                for k in range(predictors):
                    plane, part = ahead(slope, k * _PLANE), ahead(sums, k * dense * WIDTH)
                    multiply(columns, TILE, 1, dense, plane, WIDTH, count, part, WIDTH)
                for slot in range(len(slots)):
                    plane = ahead(slope, slots[slot, INPUT] * _PLANE)
                    picked = ahead(picks, slot * TILE)
                    if slots[slot, CODES]:
                        for r in range(count):
                            scale = slot_values[slot * TILE + r]
                            add_scaled(sums, picked[r] * WIDTH, load(plane, r * WIDTH), scale)
                    else:  # Every row picks the same parameter, whose sum can stay in registers.
                        value = spread(0.0)
                        for r in range(count):
                            value += load(plane, r * WIDTH) * slot_values[slot * TILE + r]
                        add_scaled(sums, picked[0] * WIDTH, value, 1.0)

        for lane in range(0, points, WIDTH):
            for j in range(size + 1):
                store(out, j * points + lane, load(packed_sums, lane * (size + 1) + j * WIDTH))

    return gradient_loop
