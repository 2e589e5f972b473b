"""Leave-one-out densities by Pareto-smoothed importance sampling.

The method is that of Vehtari, Simpson, Gelman, Yao and Gabry (2024). The largest ratios are
replaced by quantiles of a generalised Pareto distribution, fitted as by Zhang and Stephens (2009).
"""

import math

import numpy as np

from credo.numerics.arrays import Floats
from credo.numerics.compiling import jitable, loop
from credo.numerics.primitives import at_least, at_most, exp, expm1, log, log1p, where
from credo.numerics.simd.vectors import WIDTH, load, padded, spread, store, total

_FAR = 300.0


def most_reliable_shape(draws: int) -> float:
    """The largest Pareto k at which this many draws give a usable estimate."""
    return min(1 - 1 / math.log10(draws), 0.7)


def leave_out(log_densities: Floats, shares: Floats) -> Floats:
    """Each row's log predictive density without it, the same with it, and its Pareto k.

    ``log_densities`` is (rows, S), with S a multiple of 16, and is reordered in place. Leaving a
    row out removes the power ``shares``, at most 1, of its density from the posterior.
    """
    rows, draws = log_densities.shape
    length = math.ceil(min(draws / 5, 3 * math.sqrt(draws)))
    log_densities.partition(length, axis=1)
    log_densities[:, : length + 1].sort(axis=1)
    room = padded(max(length, 30 + math.isqrt(length)))
    out = np.empty((3, rows))
    _leave_out(log_densities, shares, length, np.arange(room) + 0.5, *np.empty((3, room)), out)
    return out


@jitable
def _fit_pareto(
    excess: Floats, count: int, halves: Floats, grid: Floats, scores: Floats
) -> tuple[float, float]:
    """The shape and scale, from ``count`` values in falling order. The rest is scratch."""
    points = 30 + int(math.sqrt(count))
    quartile = excess[count - int(count / 4 + 0.5)]
    for lane in range(0, points, WIDTH):
        rate = (1.0 - exp(0.5 * log(points / load(halves, lane)))) / (3.0 * quartile)
        rate = rate + 1.0 / excess[0]
        logs = spread(0.0)
        for first in range(0, count, WIDTH):  # One logarithm serves a product of many factors.
            product = spread(1.0)
            for i in range(first, min(first + WIDTH, count)):
                product = product * (1.0 - rate * excess[i])
            logs = logs + log(product)
        store(grid, lane, rate)
        store(scores, lane, count * (log(-rate * count / logs) - 1.0) - logs)
    top, mass, moment = -math.inf, 0.0, 0.0
    for j in range(points):
        top = max(top, scores[j])
    for j in range(points):
        weight = math.exp(max(scores[j] - top, -_FAR))
        mass, moment = mass + weight, moment + weight * grid[j]
    best, logs = moment / mass, spread(0.0)
    for lane in range(0, count, WIDTH):
        logs = logs + where(load(halves, lane) < count, log1p(-best * load(excess, lane)), 0.0)
    shape = total(logs) / count
    # Ten imagined values pull the shape towards 0.5, which steadies short tails.
    return (count * shape + 5.0) / (count + 10.0), -shape / best


@loop
def _leave_out(
    values: Floats,
    shares: Floats,
    length: int,
    halves: Floats,
    excess: Floats,
    grid: Floats,
    scores: Floats,
    out: Floats,
) -> None:
    draws = values.shape[1]
    for row in range(len(values)):
        start, share = row * draws, shares[row]
        lowest, cutoff = values[row, 0], values[row, length]
        count = length  # Ties with the cutoff, from rejected proposals, stay out of the tail.
        while count and values[row, count - 1] == cutoff:
            count -= 1
        tops = load(values, start)
        for lane in range(WIDTH, draws, WIDTH):
            tops = at_least(tops, load(values, start + lane))
        store(grid, 0, tops)
        highest = grid[0]
        for j in range(1, WIDTH):
            highest = max(highest, grid[j])

        floor = math.exp(max(share * (lowest - cutoff), -_FAR))
        for lane in range(0, count, WIDTH):
            ratio = exp(at_least(share * (lowest - load(values, start + lane)), -_FAR))
            store(excess, lane, ratio - floor)
        shape, scale = math.inf, 0.0
        if floor > 1.0 - 1e-9:  # The ratios are bounded, or the row does not depend on the draws.
            shape = -math.inf
        elif count > 4:
            shape, scale = _fit_pareto(excess, count, halves, grid, scores)
        if not scale > 0.0:
            shape, count = (shape if shape == -math.inf else math.inf), 0

        within = weights = weighted = spread(0.0)
        for lane in range(0, draws, WIDTH):
            value = load(values, start + lane)
            within = within + exp(at_least(value - highest, -_FAR))
            weight = exp(at_least(share * (lowest - value), -_FAR))
            # A ratio times its density is constant where the whole row is left out.
            rest = spread(1.0)
            if share < 1.0:
                rest = exp(at_least((1.0 - share) * (value - highest), -_FAR))
            if lane < count:
                above = at_most(load(halves, lane) / count, 1.0)
                smooth = at_most(floor + scale * expm1(-shape * log(above)) / shape, 1.0)
                change = where(above < 1.0, smooth / weight, 1.0)
                weight, rest = weight * change, rest * change
            weights, weighted = weights + weight, weighted + rest
        level = share * lowest + (1.0 - share) * highest
        out[0, row] = level + math.log(total(weighted) / total(weights))
        out[1, row] = highest + math.log(total(within) / draws)
        out[2, row] = shape
