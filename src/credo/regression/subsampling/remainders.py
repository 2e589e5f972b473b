"""How far each row's log density is from a quadratic, over the width of the posterior."""

from collections.abc import Callable

import numpy as np

from credo.numerics.arrays import Floats, Integers
from credo.numerics.compiling import loop_over
from credo.numerics.primitives import Value
from credo.numerics.simd.vectors import (
    WIDTH,
    ahead,
    aligned,
    broadcast_window,
    load,
    spread,
    store,
    total,
    window,
)
from credo.numerics.threads import parallel_map, ranges
from credo.regression.passes.rows import PackedRows
from credo.regression.passes.tiles import (
    BASE,
    COUNT,
    DATA,
    FIRST,
    INPUT,
    TILE,
    WEIGHT,
    RowSource,
    gather,
)

_PIECE = 256 * TILE


def remainders(rows: PackedRows, centre: Floats, probes: Floats) -> Floats:
    """The root mean square, at the ``probes`` (size, 16), of what each row's expansion misses.

    The trapezoid rule on the gradients at ``centre`` and a probe is exact for a quadratic, and
    misses half of a cubic term, so no curvature is needed.
    """
    stages, source, out = rows.kernel.rows, rows.source, np.empty(rows.count)
    loop = _remainder_loop(stages.prepare, stages.row)
    ends = np.concatenate([np.repeat(centre[:, None], WIDTH, axis=1), probes], axis=1)

    def measure(piece: tuple[int, int]) -> None:
        lanes = 4 * source.inputs + 2 * source.hoisted
        work = np.empty(len(source.addresses) * TILE + lanes * WIDTH + 8)
        loop(source, ends, *piece, work, np.empty(len(source.slots) * TILE, np.int64), out)

    parallel_map(measure, ranges(rows.count, _PIECE))
    return out


@loop_over
def _remainder_loop(
    prepare: Callable[..., Value], row: Callable[..., Value]
) -> Callable[..., None]:
    def remainder_loop(
        source: RowSource,
        ends: Floats,
        start: int,
        stop: int,
        work: Floats,
        picks: Integers,
        out: Floats,
    ) -> None:
        addresses, _, slots, _, linear, _, _, inputs, hoisted_count = source
        tile, both = aligned(work, 0), 2 * WIDTH
        slot_values = ahead(tile, (len(addresses) - len(slots)) * TILE)
        x = ahead(tile, len(addresses) * TILE)
        partials, kept = ahead(x, inputs * both), ahead(x, 2 * inputs * both)
        for first in range(start, stop, TILE):
            count = min(TILE, stop - first)
            gather(source, first, count, first == start, tile, picks)
            for r in range(count):
                data, miss = broadcast_window(ahead(tile, DATA * TILE + r), TILE, 0), spread(0.0)
                for end in range(0, both, WIDTH):
                    for k in range(inputs):
                        eta = spread(0.0)
                        if k < len(linear):
                            columns = ahead(tile, linear[k, FIRST] * TILE + r)
                            eta += columns[-TILE]
                            for j in range(linear[k, COUNT]):
                                eta += (
                                    load(ends, (linear[k, BASE] + j) * both + end)
                                    * columns[j * TILE]
                                )
                        for slot in range(len(slots)):
                            if slots[slot, INPUT] == k:
                                chosen = load(ends, picks[slot * TILE + r] * both + end)
                                eta += chosen * slot_values[slot * TILE + r]
                        store(x, k * both + end, eta)
                    at = window(ahead(x, end), both, inputs)
                    hoisted = window(ahead(kept, end), both, hoisted_count)
                    if r == 0:
                        prepare(at, hoisted)
                    gradient = window(ahead(partials, end), both, inputs)
                    miss = row(data, at, hoisted, gradient, None) - miss
                for k in range(0, inputs * both, both):
                    move = load(x, k + WIDTH) - load(x, k)
                    miss -= move * (load(partials, k) + load(partials, k + WIDTH)) * 0.5
                out[first + r] = 2 * tile[WEIGHT * TILE + r] * (total(miss * miss) / WIDTH) ** 0.5

    return remainder_loop
