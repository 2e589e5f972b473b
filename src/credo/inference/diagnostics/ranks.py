"""The values at a few ranks in many sets of draws, by counting, which is quicker than sorting."""

import math
from statistics import NormalDist

import numpy as np

from credo.numerics.arrays import Flags, Floats, Integers
from credo.numerics.compiling import jitable, loop
from credo.numerics.primitives import Value, anywhere, where
from credo.numerics.simd.vectors import WIDTH, ahead, load, spread, total

COUNT_FROM = 100_000
"""Fewer values than this are sorted."""

_REACH, _ROOM, _TRIES = 14, 128, 10  # Ranks on each side of a guess, and most in a bracket.


def at_ranks(rows: Floats, ranks: Integers) -> Floats:
    """Each row's values at these ranks and the next, as (rows, ranks, 2). It may reorder rows."""
    size = rows.shape[1]
    pairs = np.full((len(rows), len(ranks), 2), np.nan)
    left: slice | Flags = slice(None)
    if rows.size >= COUNT_FROM and size % WIDTH == 0 and size > 4 * _ROOM:
        scores = np.array([NormalDist().inv_cdf((rank + 0.5) / size) for rank in ranks.tolist()])
        _select(np.ascontiguousarray(rows), ranks, scores, pairs, np.empty(_ROOM + WIDTH))
        left = np.isnan(pairs).any(axis=(1, 2))
    rest = rows[left]
    rest.sort()
    pairs[left] = rest[:, np.column_stack([ranks, np.minimum(ranks + 1, size - 1)])]
    return pairs


@loop
def _select(rows: Floats, ranks: Integers, scores: Floats, pairs: Floats, found: Floats) -> None:
    """Put the values at each rank and the next in ``pairs``, unless a row is too irregular.

    The search starts where a normal would have the rank, which is ``scores`` sds from the mean.
    """
    count, size = rows.shape
    for index in range(count):
        row = ahead(rows, index * size)
        sums = squares = spread(0.0)
        for at in range(0, size, WIDTH):
            distance = load(row, at) - row[0]
            sums, squares = sums + distance, squares + distance * distance
        mean = total(sums) / size
        sd = math.sqrt(total(squares) / size - mean * mean)
        for which in range(len(ranks) if 0 < sd < math.inf else 0):
            rank, score = ranks[which], scores[which]
            guess, gap = row[0] + mean + score * sd, 2.5 * sd * math.exp(score * score / 2) / size
            for _ in range(_TRIES):
                low, high = guess - _REACH * gap, guess + _REACH * gap
                under, upto = _counts(row, size, low, high)
                if under <= rank < upto - 1 and upto - under <= _ROOM:
                    _collect(row, size, low, high, found)
                    pairs[index, which, 0] = found[rank - under]
                    pairs[index, which, 1] = found[rank - under + 1]
                    break
                gap *= 2 * _REACH / max(upto - under, _REACH / 2)
                guess += (rank + 1 - (under + upto) / 2) * gap


@jitable
def _counts(row: Value, size: int, low: float, high: float) -> tuple[int, int]:
    """How many values lie under each of two bounds."""
    under = upto = spread(0.0)
    for at in range(0, size, WIDTH):
        values = load(row, at)
        under = where(values < low, under + 1.0, under)
        upto = where(values < high, upto + 1.0, upto)
    return int(total(under)), int(total(upto))


@jitable
def _collect(row: Value, size: int, low: float, high: float, found: Floats) -> None:
    """Put the values from ``low`` up to ``high`` in ``found``, in order."""
    count = 0
    for at in range(0, size, WIDTH):
        values = load(row, at)
        if anywhere((values >= low) & (values < high)):
            for each in range(at, at + WIDTH):
                found[count] = row[each]
                count += (row[each] >= low) & (row[each] < high)
    for last in range(1, count):
        value, place = found[last], last
        while place and found[place - 1] > value:
            found[place] = found[place - 1]
            place -= 1
        found[place] = value
