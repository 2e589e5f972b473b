"""Rank-normalised split R-hat, and bulk and tail effective sample sizes (ESS).

The definitions are those of Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021).
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from credo.numerics.arrays import Floats, Integers
from credo.numerics.compiling import jitable, loop
from credo.numerics.simd.vectors import WIDTH, ahead, load, padded, spread, store, total
from credo.numerics.threads import parallel_map, ranges


class Convergence(NamedTuple):
    """One value for each parameter, or NaN for one that does not vary."""

    r_hat: Floats
    bulk_ess: Floats
    tail_ess: Floats


BINS = 256
"""Draws may also be given as bytes, which number equal bins of d / (1 + |d|), for deviations d."""

_MIDDLES = (np.arange(BINS) + 0.5) * (2 / BINS) - 1
_BIN_LEVELS = _MIDDLES / (1 - abs(_MIDDLES))


def convergence(draws: Floats | list[Floats]) -> Convergence:
    """Measure ``draws`` of shape (parameters, draws, chains), whose chains have an even length.

    A list holds successive stretches of the chains.
    """
    stretches = draws if isinstance(draws, list) else [draws]
    count, _, chains = stretches[0].shape
    half = sum(each.shape[1] for each in stretches) // 2
    size, binned = 2 * half * chains, stretches[0].dtype.kind == "u"
    scores, room = _normal_scores(size), BINS if binned else size
    results = np.full((count, 3), np.nan)

    def measure(piece: tuple[int, int]) -> None:
        part = np.concatenate([each[slice(*piece)] for each in stretches], axis=1)
        halves = [part[:, :half], part[:, -half:]]
        split = np.concatenate(halves, axis=2, dtype=np.int32 if binned else float).reshape(
            -1, size
        )
        codes, levels = split, _BIN_LEVELS[None] if binned else np.empty(split.shape)
        if not binned:
            _rank(split, split.argsort(axis=1), codes := np.empty(split.shape, np.int32), levels)
        work = np.empty(room, np.int64), np.empty(room), np.zeros(padded(size) + WIDTH)
        _measure(codes, levels, scores, results[slice(*piece)], *work, np.empty(2 * chains))

    parallel_map(measure, ranges(count, max(1, min(-(-count // 2), 2**18 // size))))
    return Convergence(*results.T)


@lru_cache(maxsize=8)
def _normal_scores(size: int) -> Floats:
    """The normal score of each rank 1, 1.5, 2, …, since ties share the mean of their ranks."""
    from statistics import NormalDist

    levels = (np.arange(2, size + 2) / 2 - 3 / 8) / (size + 1 / 4)
    lower = np.fromiter(map(NormalDist().inv_cdf, levels.tolist()), float, size)
    return np.concatenate([lower, -lower[-2::-1]])


@loop
def _rank(values: Floats, orders: Integers, codes: Integers, levels: Floats) -> None:
    """Write each row's distinct values in order to ``levels``, and their places to ``codes``."""
    for row in range(len(values)):
        code = -1
        for i in range(values.shape[1]):
            at = orders[row, i]
            code += i == 0 or values[row, at] != levels[row, code]
            codes[row, at], levels[row, code] = code, values[row, at]
        if math.isnan(levels[row, code]):
            for at in range(values.shape[1]):
                codes[row, at] = 0


@loop
def _measure(
    all_codes: Integers,
    all_levels: Floats,
    scores: Floats,
    results: Floats,
    below: Integers,
    table: Floats,
    series: Floats,
    means: Floats,
) -> None:
    size = all_codes.shape[1]
    for index in range(len(all_codes)):
        codes, levels = ahead(all_codes, index * size), all_levels[index % len(all_levels)]
        for code in range(len(below)):
            below[code] = 0
        for i in range(size):
            ahead(below, 0)[codes[i]] += 1
        for code in range(1, len(below)):  # Each then counts the draws up to its level.
            below[code] += below[code - 1]
        low, high = _code_at(below, 0), _code_at(below, size - 1)
        r_hat, tail = 0.0, math.inf
        for task in range(4 * (low < high)):  # Ranks, folded ranks, then the two tails.
            if task == 0:
                for code in range(low, high + 1):
                    table[code] = scores[below[code] - 1 + (below[code - 1] if code else 0)]
            elif task == 1:
                _fold(levels, below, low, high, scores, table)
            else:
                edge = _code_at(below, int((0.05 if task == 2 else 0.95) * (size - 1)))
                for code in range(low, high + 1):
                    table[code] = code <= edge
            for i in range(size):
                series[i] = ahead(table, 0)[codes[i]]
            within, pooled = _variances(series, size, means)
            ess = _effective_size(series, size, len(means), within, pooled) if task != 1 else 0.0
            if task == 0:
                results[index, 1] = ess
            if task < 2:
                results[index, 0] = r_hat = max(r_hat, math.sqrt(pooled / within))
            else:
                results[index, 2] = tail = min(tail, ess)


@jitable
def _code_at(below: Integers, rank: int) -> int:
    """That of the draw with this rank, from 0."""
    first, last = 0, len(below) - 1
    while first < last:
        middle = (first + last) // 2
        first, last = (first, middle) if below[middle] > rank else (middle + 1, last)
    return first


@jitable
def _fold(
    levels: Floats, below: Integers, low: int, high: int, scores: Floats, table: Floats
) -> None:
    """Score each level's distance from the median, by merging outwards from the middle."""
    left, done = _code_at(below, below[high] // 2 - 1), 0
    median, right = (levels[left] + levels[_code_at(below, below[high] // 2)]) / 2, left + 1
    while left >= low or right <= high:
        down = abs(levels[left] - median) if left >= low else math.inf
        up = abs(levels[right] - median) if right <= high else math.inf
        goes_left, goes_right = left >= low and not down > up, right <= high and not up > down
        within = below[right - 1 + goes_right] - (
            below[left - goes_left] if left - goes_left >= 0 else 0
        )
        score, done = scores[min(done + within - 1, len(scores) - 1)], within
        # A side that does not move is written again when it does.
        table[max(left, low)] = score if left >= low else table[low]
        table[min(right, high)] = score if right <= high else table[high]
        left, right = left - goes_left, right + goes_right


@jitable
def _variances(series: Floats, size: int, means: Floats) -> tuple[float, float]:
    """Centre each chain, and give the variance within chains and the pooled estimate."""
    chains = len(means)
    length, whole = size // chains, chains - chains % WIDTH
    for lane in range(0, whole, WIDTH):
        sums = spread(0.0)
        for at in range(lane, size, chains):
            sums += load(series, at)
        store(means, lane, sums := sums * (1 / length))
        for at in range(lane, size, chains):
            store(series, at, load(series, at) - sums)
    for chain in range(whole, chains):
        means[chain] = 0.0
        for at in range(chain, size, chains):
            means[chain] += series[at] / length
        for at in range(chain, size, chains):
            series[at] -= means[chain]
    overall = between = 0.0
    for chain in range(chains):
        overall += means[chain] / chains
    for chain in range(chains):
        between += (means[chain] - overall) * (means[chain] - overall) / (chains - 1)
    variance = _lagged(series, size, 0)
    return variance * length / (length - 1), variance + between


@jitable
def _lagged(series: Floats, size: int, shift: int) -> float:
    """The mean lagged product. Zeros follow the series, so the last lanes may run over."""
    products = spread(0.0)
    for position in range(0, size - shift, WIDTH):
        products += load(series, position) * load(series, position + shift)
    mean: float = total(products) / size
    return mean


@jitable
def _effective_size(series: Floats, size: int, chains: int, within: float, pooled: float) -> float:
    """Sum autocorrelations in pairs while the pairs are positive, and keep them decreasing."""
    if pooled == 0:
        return float(size)
    time, least, even = -1.0, math.inf, 1.0
    for lag in range(0, size // chains, 2):
        if lag:
            even = 1 - (within - _lagged(series, size, lag * chains)) / pooled
        pair = even + 1 - (within - _lagged(series, size, (lag + 1) * chains)) / pooled
        if pair <= 0 or lag + 4 >= size // chains:
            time += even if even > 0 or pair >= 0 else 0.0
            break
        least = min(least, pair)
        time += 2 * least
    return size / max(time, 1 / math.log10(size))
