"""Mergeable weighted moments of columns, safe at any offset and scale."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from credo.numerics.arrays import Floats, Integers, frozen
from credo.numerics.compiling import loop
from credo.numerics.primitives import where
from credo.numerics.simd.vectors import WIDTH, load, spread, store, total
from credo.numerics.threads import parallel_map, ranges
from credo.statistics import moments as statistics

COMPILE_FROM = 2**19
"""The number of values from which long columns are summarised by a compiled loop."""

_BLOCK = 2048
_PIECE = 512 * _BLOCK
_BATCH = 2**15
_TINY = 1e-300


class Moments(NamedTuple):
    """Arrays with an entry for each column. ``sd`` divides by the weight.

    ``inner`` is how far any value lies from the nearer of ``low`` and ``high``, within a small
    factor. It is 0 exactly when there are at most two values. A column with a missing or
    infinite value has a mean that is not finite.
    """

    weight: Floats
    mean: Floats
    sd: Floats
    low: Floats
    high: Floats
    inner: Floats

    def take(self, index: Any) -> "Moments":
        """Some of the columns."""
        return Moments(*(entries[index] for entries in self))


def of_constant(value: float, weight: Floats) -> Moments:
    """Columns that hold only ``value``, or nothing where the ``weight`` is 0."""
    filled, zeros = weight > 0, np.zeros(len(weight))
    low, high = np.where(filled, value, np.inf), np.where(filled, value, -np.inf)
    return Moments(weight, np.where(filled, value, 0), zeros, low, high, zeros)


def side_by_side(parts: Sequence[Moments]) -> Moments:
    """The columns of all the ``parts``."""
    if len(parts) == 1:
        return parts[0]
    return Moments(*np.concatenate([np.empty((6, 0)), *parts], axis=1))


def merge(first: Moments, second: Moments) -> Moments:
    """The same columns over the rows of both."""
    return _pool(Moments(*np.array([first, second]).swapaxes(0, 1)))


def _pool(parts: Moments) -> Moments:
    """Merge along the first axis."""
    with np.errstate(all="ignore"):
        weight, low, high = parts.weight.sum(axis=0), parts.low.min(axis=0), parts.high.max(axis=0)
        share = parts.weight / np.maximum(weight, _TINY)
        origin = np.where(weight > 0, low, 0)
        mean = origin + (share * (parts.mean - origin)).sum(axis=0)
        sd = np.hypot.reduce(np.sqrt(share) * np.hypot(parts.sd, parts.mean - mean), axis=0)
        ends = np.concatenate([parts.low, parts.high])
        inner = np.fmax.reduce(np.minimum(ends - low, high - ends), axis=0)
    return Moments(weight, mean, sd, low, high, np.fmax(inner, parts.inner.max(axis=0)))


def of_columns(columns: Sequence[Floats], weights: Floats | None) -> Moments:
    """Summarise columns of one length, which is not 0."""
    rows = len(columns[0]) if columns else 1
    if rows > _BLOCK and rows * len(columns) >= COMPILE_FROM:
        return _of_long_columns(columns, weights)
    batches = ranges(len(columns), max(_BATCH // rows, 1))
    return side_by_side([_of_matrix(np.array(columns[a:b]), weights) for a, b in batches])


@np.errstate(all="ignore")
def _of_matrix(values: Floats, weights: Floats | None) -> Moments:
    """Summarise each row of ``values``, which is overwritten."""
    weight = float(values.shape[1] if weights is None else weights.sum())
    share = np.empty(values.shape[1])
    share[:] = 1 / weight if weights is None else weights / weight
    low, high = np.minimum.reduce(values, 1), np.maximum.reduce(values, 1)
    width = np.maximum(high - low, _TINY)
    inner = high[:, None] - values
    values -= low[:, None]
    inner = np.maximum.reduce(np.minimum(inner, values, out=inner), 1)
    rise = values.dot(share)
    values -= rise[:, None]
    values *= np.reciprocal(width)[:, None]
    values *= values
    sd = width * np.sqrt(values.dot(share))
    return Moments(np.array([weight] * len(low)), low + rise, sd, low, high, inner)


@np.errstate(all="ignore")
def of_cells(values: Floats | None, codes: Integers, size: int, weights: Floats | None) -> Moments:
    """Summarise ``values`` (None for 1) within each of ``size`` cells. Code -1 is in none."""
    cells = np.add(codes, 1, dtype=np.intp)
    if values is None:
        return of_constant(1.0, np.bincount(cells, weights, size + 1)[1:].astype(float))
    found, inner = (
        statistics.Moments.of_groups(values, cells, size + 1, weights),
        np.zeros(size + 1),
    )
    np.maximum.at(inner, cells, np.minimum(values - found.low[cells], found.high[cells] - values))
    every = Moments(found.weight, found.mean, found.sd, found.low, found.high, inner)
    return every.take(slice(1, None))


def _of_long_columns(columns: Sequence[Floats], weights: Floats | None) -> Moments:
    whole = (len(columns[0]) - 1) // WIDTH * WIDTH
    blocks = np.empty((len(columns), -(-whole // _BLOCK) + 1, 6))
    shared = None if weights is None else frozen(weights)

    def scan(piece: tuple[int, int, int]) -> None:
        index, start, stop = piece
        _scan_blocks(frozen(columns[index]), shared, start, stop, blocks[index])

    parallel_map(scan, [(i, *span) for i in range(len(columns)) for span in ranges(whole, _PIECE)])
    rest = np.array([column[whole:] for column in columns])
    blocks[:, -1] = np.transpose(_of_matrix(rest, None if weights is None else weights[whole:]))
    return _pool(Moments(*blocks.T))


@loop
def _scan_blocks(values: Any, weights: Any, first: int, last: int, blocks: Any) -> None:
    """The moments of each block. Its second reading comes from the processor's cache."""
    ends = np.empty(3 * WIDTH)
    for start in range(first, last, _BLOCK):
        stop, origin = min(start + _BLOCK, last), values[start]
        lows, highs, sums, shares = spread(origin), spread(origin), spread(0.0), spread(0.0)
        for position in range(start, stop, WIDTH):
            x = load(values, position)
            lows, highs = where(lows < x, lows, x), where(highs > x, highs, x)
            if weights is None:
                sums = sums + (x - origin)
            else:
                sums = sums + (x - origin) * load(weights, position)
                shares = shares + load(weights, position)
        store(ends, 0, lows)
        store(ends, WIDTH, highs)
        low, high = origin, origin
        for lane in range(WIDTH):
            low, high = min(low, ends[lane]), max(high, ends[WIDTH + lane])
        weight = float(stop - start) if weights is None else total(shares)
        mean, width = origin + total(sums) / weight, max(high - low, _TINY)
        squares, inners, unit = spread(0.0), spread(0.0), 1 / width
        for position in range(start, stop, WIDTH):
            x = load(values, position)
            deviation = (x - mean) * unit
            if weights is None:
                squares = squares + deviation * deviation
            else:
                squares = squares + deviation * deviation * load(weights, position)
            nearer = where(x - low < high - x, x - low, high - x)
            inners = where(inners > nearer, inners, nearer)
        store(ends, 2 * WIDTH, inners)
        inner = 0.0
        for lane in range(WIDTH):
            inner = max(inner, ends[2 * WIDTH + lane])
        block = blocks[start // _BLOCK]
        block[0], block[1], block[2] = weight, mean, width * np.sqrt(total(squares) / weight)
        block[3], block[4], block[5] = low, high, inner
