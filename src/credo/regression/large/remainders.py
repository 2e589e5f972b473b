"""How far each row's log density is from a quadratic, over the width of the posterior."""

from collections.abc import Callable
from typing import Any

import numpy as np

from credo.numerics.arrays import Floats, Integers
from credo.numerics.compiling import loop_over
from credo.numerics.simd.vectors import WIDTH, ahead, aligned, load, spread, store, total, window
from credo.numerics.threads import parallel_map, ranges
from credo.regression.rows import Rows
from credo.regression.tiles import AID, DENSE, INPUT, OFFSET, TILE, WEIGHT, Source, Y, gather

_PIECE = 256 * TILE


def remainders(rows: Rows, centre: Floats, probes: Floats) -> Floats:
    """The root mean square, at the ``probes`` (size, 16), of what each row's expansion misses.

    The trapezoid rule on the slopes at ``centre`` and a probe is exact for a quadratic, and
    misses half of a cubic term, so no curvature is needed.
    """
    loop, source, out = _remainder_loop(rows.likelihood.row), rows.source, np.empty(rows.count)
    ends = np.concatenate([np.repeat(centre[:, None], WIDTH, axis=1), probes], axis=1)

    def measure(piece: tuple[int, int]) -> None:
        work = np.empty(len(source.addresses) * TILE + 4 * source.inputs * WIDTH + 8)
        loop(*source, ends, *piece, work, np.empty(len(source.slots) * TILE, np.int64), out)

    parallel_map(measure, ranges(rows.count, _PIECE))
    return out


@loop_over
def _remainder_loop(row: Callable[..., Any]) -> Callable[..., None]:
    def remainder_loop(
        addresses: Integers,
        affine: Floats,
        slots: Integers,
        like_codes: Integers,
        dense: int,
        predictors: int,
        inputs: int,
        ends: Floats,
        start: int,
        stop: int,
        work: Floats,
        picks: Integers,
        out: Floats,
    ) -> None:
        source = Source(addresses, affine, slots, like_codes, dense, predictors, inputs)
        tile, both = aligned(work, 0), 2 * WIDTH
        x = ahead(tile, len(addresses) * TILE)
        slope = ahead(x, inputs * both)
        for first in range(start, stop, TILE):
            count = min(TILE, stop - first)
            gather(source, first, count, first == start, tile, picks)
            for r in range(count):
                y, aid = spread(tile[Y * TILE + r]), spread(tile[AID * TILE + r])
                miss = spread(0.0)
                for end in range(0, both, WIDTH):
                    for k in range(inputs):
                        eta = spread(tile[OFFSET * TILE + r] if k < predictors else 0.0)
                        for j in range(dense if k < predictors else 0):
                            coefficient = load(ends, (k * dense + j) * both + end)
                            eta += coefficient * tile[(DENSE + j) * TILE + r]
                        for slot in range(len(slots)):
                            if slots[slot, INPUT] == k:
                                chosen = load(ends, picks[slot * TILE + r] * both + end)
                                eta += chosen * tile[(DENSE + dense + slot) * TILE + r]
                        store(x, k * both + end, eta)
                    at = window(ahead(x, end), both, inputs)
                    miss = row(y, aid, at, window(ahead(slope, end), both, inputs), None) - miss
                for k in range(0, inputs * both, both):
                    move = load(x, k + WIDTH) - load(x, k)
                    miss -= move * (load(slope, k) + load(slope, k + WIDTH)) * 0.5
                out[first + r] = 2 * tile[WEIGHT * TILE + r] * (total(miss * miss) / WIDTH) ** 0.5

    return remainder_loop
