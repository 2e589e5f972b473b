"""Rank-normalised split R-hat, and bulk and tail effective sample sizes (ESS).

The definitions are those of Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021).
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from credo.numerics.arrays import Floats, Integers
from credo.numerics.compiling import jitable, loop
from credo.numerics.simd.vectors import WIDTH, load, padded, spread, total
from credo.numerics.threads import parallel_map, ranges


class Convergence(NamedTuple):
    """One value for each parameter, or NaN for one that does not vary."""

    r_hat: Floats
    bulk_ess: Floats
    tail_ess: Floats


def convergence(draws: Floats) -> Convergence:
    """Measure ``draws`` of shape (parameters, draws, chains), whose chains have an even length."""
    count, length, chains = draws.shape
    half = length // 2
    size = 2 * half * chains
    scores = _normal_scores(size)
    results = np.full((count, 3), np.nan)

    def measure(piece: tuple[int, int]) -> None:
        part = draws[piece[0] : piece[1]]
        split = np.concatenate([part[:, :half], part[:, -half:]], axis=2).reshape(len(part), size)
        work = np.zeros(padded(size) + WIDTH), np.empty(2 * chains), np.empty(size)
        order = split.argsort(axis=1)
        _measure(split, order, scores, results[piece[0] : piece[1]], *work, np.empty_like(order[0]))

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
def _measure(
    split: Floats,
    orders: Integers,
    scores: Floats,
    results: Floats,
    series: Floats,
    means: Floats,
    distances: Floats,
    folded: Integers,
) -> None:
    size = split.shape[1]
    for index in range(len(split)):
        values, order = split[index], orders[index]
        if not values[order[0]] < values[order[size - 1]]:
            continue
        _fold(values, order, distances, folded)
        r_hat, tail = 0.0, math.inf
        for task in range(4):  # Ranks, folded ranks, then the two tails.
            if task < 2:
                _score(distances if task else values, folded if task else order, scores, series)
            else:
                edge = values[order[int((0.05 if task == 2 else 0.95) * (size - 1))]]
                for i in range(size):
                    series[i] = values[i] <= edge
            within, pooled = _variances(series, size, means)
            ess = _effective_size(series, size, len(means), within, pooled) if task != 1 else 0.0
            if task == 0:
                results[index, 1] = ess
            if task < 2:
                r_hat = max(r_hat, math.sqrt(pooled / within))
            else:
                tail = min(tail, ess)
        results[index, 0], results[index, 2] = r_hat, tail


@jitable
def _fold(values: Floats, order: Integers, distances: Floats, folded: Integers) -> None:
    """The distances from the median and their order, by merging outwards from the middle."""
    size = len(values)
    left, right = size // 2 - 1, size // 2
    median = (values[order[left]] + values[order[right]]) / 2
    for i in range(size):
        distances[i] = abs(values[i] - median)
    for i in range(size):
        low, high = order[max(left, 0)], order[min(right, size - 1)]
        take_low = (right >= size) | ((left >= 0) & (distances[low] <= distances[high]))
        folded[i] = high + take_low * (low - high)
        left -= take_low
        right += 1 - take_low


@jitable
def _score(values: Floats, order: Integers, scores: Floats, series: Floats) -> None:
    first = 0
    for last in range(len(values)):
        if last + 1 == len(values) or values[order[last + 1]] != values[order[last]]:
            for tied in range(first, last + 1):
                series[order[tied]] = scores[first + last]
            first = last + 1


@jitable
def _variances(series: Floats, size: int, means: Floats) -> tuple[float, float]:
    """Centre each chain, and give the variance within chains and the pooled estimate."""
    chains = len(means)
    length = size // chains
    for chain in range(chains):
        means[chain] = 0.0
    for start in range(0, size, chains):
        row = series[start : start + chains]
        for chain in range(chains):
            means[chain] += row[chain] * (1 / length)
    for start in range(0, size, chains):
        row = series[start : start + chains]
        for chain in range(chains):
            row[chain] -= means[chain]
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
