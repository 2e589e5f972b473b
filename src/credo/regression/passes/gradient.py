"""One fused pass for the log likelihood and its gradient at many points. The lanes are points."""

from collections.abc import Callable

import numpy as np

from credo.families.kernel import Stages
from credo.numerics.arrays import Floats, Integers
from credo.numerics.compiling import callback_over, jitable, loop
from credo.numerics.primitives import Value
from credo.numerics.simd.products import add_scaled, multiply
from credo.numerics.simd.vectors import (
    WIDTH,
    ahead,
    aligned,
    aligned_empty,
    broadcast_window,
    call,
    load,
    spread,
    store,
    window,
)
from credo.regression.passes.tiles import (
    BASE,
    CODES,
    COUNT,
    DATA,
    FIRST,
    INPUT,
    TILE,
    WEIGHT,
    RowSource,
    fill,
    gather,
)

_PLANE = TILE * WIDTH  # One input, for a tile of rows and one set of lanes.


def gradient_pass(
    stages: Stages, source: RowSource, theta: Floats, start: int, stop: int, wanted: bool
) -> Floats:
    """For ``theta`` (size, S): the gradient, if ``wanted``, with the log likelihood below it."""
    size, points = theta.shape
    room = len(source.addresses) * TILE + 2 * source.inputs * _PLANE
    room += 2 * (size + 1) * points * (points > WIDTH)
    work = np.empty(room + source.hoisted * WIDTH + 8)
    picks = np.empty(len(source.slots) * TILE, np.int64)
    out = aligned_empty((size * wanted + 1, points))
    densities = _densities(stages.prepare, stages.row if wanted else stages.value)
    _gradient_loop(densities, source, theta, start, stop, wanted, work, picks, out)
    return out


@callback_over
def _densities(prepare: Callable[..., Value], row: Callable[..., Value]) -> Callable[..., None]:
    def gradient_densities(
        tile: Value, x: Value, kept: Value, partials: Value, out: Value, count: int, inputs: int
    ) -> None:
        """Add a tile's weighted log densities to ``out``, and write their ``partials`` in x."""
        hoisted, value = window(kept, WIDTH, 0), spread(0.0)
        prepare(window(x, _PLANE, inputs), hoisted)
        for r in range(count):
            weight = tile[WEIGHT * TILE + r]
            data = broadcast_window(ahead(tile, DATA * TILE + r), TILE, 0)
            at = window(ahead(x, r * WIDTH), _PLANE, inputs)
            gradient = window(ahead(partials, r * WIDTH), _PLANE, inputs)
            value += row(data, at, hoisted, gradient, None) * weight
            if weight != 1.0:
                for k in range(inputs):
                    gradient[k] = gradient[k] * weight
        add_scaled(out, 0, value, 1.0)

    return gradient_densities


@loop
def _gradient_loop(
    densities: int,
    source: RowSource,
    theta: Floats,
    start: int,
    stop: int,
    wanted: bool,
    work: Floats,
    picks: Integers,
    out: Floats,
) -> None:
    (size, points), inputs = theta.shape, source.inputs
    tile = aligned(work, 0)
    x = ahead(tile, len(source.addresses) * TILE)
    partials = ahead(x, inputs * _PLANE)
    hoisted = ahead(partials, inputs * _PLANE)
    # Each of several sets of lanes gets its own run of parameters, and another of sums.
    several = points > WIDTH
    packed = ahead(hoisted, source.hoisted * WIDTH) if several else ahead(theta, 0)
    packed_sums = ahead(packed, (size + 1) * points) if several else ahead(out, 0)
    fill(packed_sums, len(out) * points, 0.0)
    for lane in range(0, points * several, WIDTH):
        for j in range(size):
            store(packed, lane * (size + 1) + j * WIDTH, load(theta, j * points + lane))

    for first in range(start, stop, TILE):
        count = min(TILE, stop - first)
        gather(source, first, count, first == start, tile, picks)
        for lane in range(0, points, WIDTH):
            set_inputs(source, tile, picks, count, ahead(packed, lane * (size + 1)), x, _PLANE)
            sums = ahead(packed_sums, lane * len(out))
            value = ahead(sums, (len(out) - 1) * WIDTH)
            call(densities, (tile, x, hoisted, partials, value, count, inputs))
            if wanted:
                add_scores(source, tile, picks, count, partials, _PLANE, sums)

    for lane in range(0, points * several, WIDTH):
        for j in range(len(out)):
            store(out, j * points + lane, load(packed_sums, lane * len(out) + j * WIDTH))


@jitable
def set_inputs(
    source: RowSource, tile: Value, picks: Value, count: int, theta: Value, x: Value, apart: int
) -> None:
    """Write the inputs of a tile's rows at one set of lanes, in planes that are so far apart."""
    slots, linear = source.slots, source.linear
    slot_values = ahead(tile, (len(source.addresses) - len(slots)) * TILE)
    for k in range(len(linear)):
        plane, columns = ahead(x, k * apart), ahead(tile, linear[k, FIRST] * TILE)
        for r in range(count):
            store(plane, r * WIDTH, spread(columns[r - TILE]))
        own, dense = ahead(theta, linear[k, BASE] * WIDTH), linear[k, COUNT]
        multiply(columns, 1, TILE, count, own, WIDTH, dense, plane, WIDTH)
    for slot in range(len(slots)):
        k, picked = slots[slot, INPUT], ahead(picks, slot * TILE)
        plane = ahead(x, k * apart)
        if k < len(linear):
            for r in range(count):
                chosen = load(theta, picked[r] * WIDTH)
                add_scaled(plane, r * WIDTH, chosen, slot_values[slot * TILE + r])
        else:  # Only ``prepare`` reads a shared parameter, and from the first row.
            for r in range(1 if k < len(linear) + source.shared else count):
                store(plane, r * WIDTH, load(theta, picked[r] * WIDTH))


@jitable
def add_scores(
    source: RowSource,
    tile: Value,
    picks: Value,
    count: int,
    partials: Value,
    apart: int,
    out: Value,
) -> None:
    """The transpose of ``set_inputs``: add the gradient in θ, given that in the inputs."""
    slots, linear = source.slots, source.linear
    slot_values = ahead(tile, (len(source.addresses) - len(slots)) * TILE)
    for k in range(len(linear)):
        plane, columns = ahead(partials, k * apart), ahead(tile, linear[k, FIRST] * TILE)
        own, dense = ahead(out, linear[k, BASE] * WIDTH), linear[k, COUNT]
        multiply(columns, TILE, 1, dense, plane, WIDTH, count, own, WIDTH)
    for slot in range(len(slots)):
        plane, picked = ahead(partials, slots[slot, INPUT] * apart), ahead(picks, slot * TILE)
        if slots[slot, CODES]:
            for r in range(count):
                scale = slot_values[slot * TILE + r]
                add_scaled(out, picked[r] * WIDTH, load(plane, r * WIDTH), scale)
        else:  # Every row picks the same parameter, whose sum can stay in registers.
            summed = spread(0.0)
            for r in range(count):
                summed += load(plane, r * WIDTH) * slot_values[slot * TILE + r]
            add_scaled(out, picked[0] * WIDTH, summed, 1.0)
