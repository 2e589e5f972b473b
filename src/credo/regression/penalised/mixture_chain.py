"""A partly collapsed Gibbs sampler for the sparse linear mixed model (BSLMM; Zhou et al., 2013).

Each slope has a small normal part, and perhaps a large one. The rows are turned to the principal
axes of the slopes' columns, where integrating the small parts out leaves independent noise of
variance sigma² + sd² λ. So the chain holds only those two scales and the large parts.
"""

import math
from typing import NamedTuple

import numpy as np

from credo.numerics.arrays import Floats, Integers
from credo.numerics.compiling import jitable, loop
from credo.numerics.primitives import log
from credo.numerics.simd.vectors import WIDTH, load, spread, store, total
from credo.regression.penalised.shrinkage import USUAL_COUNT

_SCALE_STEPS = 9


class Axes(NamedTuple):
    """``columns`` (any, m) and ``y`` on axes with these ``eigenvalues``, in whole lanes.

    Those of the shrunk slopes come first, and each of them has some similar ``neighbours``. The
    others' coefficients have independent priors of mean 0 and these ``precisions``. There are
    ``spare`` more rows, in which the columns and the outcome are all 0.
    """

    columns: Floats
    y: Floats
    eigenvalues: Floats
    neighbours: Integers
    precisions: Floats
    spare: float


class ScalePriors(NamedTuple):
    """The log ``densities`` of log sigma and log sd, on even grids between their ``ends``.

    The large parts' sd is any one of the ``slabs``.
    """

    densities: Floats
    ends: Floats
    slabs: Floats


class Chain:
    """Its state is each large part or 0, the other coefficients, log sigma and log sd."""

    def __init__(self, axes: Axes, priors: ScalePriors, rng: np.random.Generator) -> None:
        self._axes, self._priors, self._rng = axes, priors, rng
        scales = rng.normal([-1.0, -1.0 - math.log(len(axes.neighbours)) / 2], 0.7)
        self._state = np.append(np.zeros(len(axes.columns)), scales.clip(*priors.ends.T))
        self._residuals = axes.y.copy()

    def run(self, count: int, sweeps: int) -> Floats:
        """The next ``count`` states that are so many ``sweeps`` apart, as rows."""
        kept = np.empty((count, len(self._state)))
        _advance(self._axes, self._priors, self._state, self._residuals, sweeps, self._rng, kept)
        return kept

    def completed(self, states: Floats) -> Floats:
        """Columns of whole coefficients, sigma and sd. The draw is Bhattacharya et al.'s (2016)."""
        axes, whole, shrunk = self._axes, states.T.copy(), len(self._axes.neighbours)
        sigma, sd = whole[-2:] = np.exp(whole[-2:])
        whole[:shrunk] += sd * self._rng.standard_normal((shrunk, len(sd)))
        misses = axes.y - whole[:-2].T @ axes.columns
        misses -= sigma[:, None] * self._rng.standard_normal(misses.shape)
        misses /= np.add.outer((sigma / sd) ** 2, axes.eigenvalues)
        whole[:shrunk] += axes.columns[:shrunk] @ misses.T
        return whole


@loop
def _advance(
    axes: Axes,
    priors: ScalePriors,
    state: Floats,
    residuals: Floats,
    sweeps: int,
    rng: np.random.Generator,
    out: Floats,
) -> None:
    columns, neighbours, precisions = axes.columns, axes.neighbours, axes.precisions
    shrunk, weights = len(neighbours), np.empty(len(residuals))
    for draw in range(len(out)):
        for _ in range(sweeps):
            _move_scales(axes, priors, state, residuals, rng, weights)
            count, squares = 0, 0.0
            for j in range(shrunk):
                count += state[j] != 0
                squares += state[j] ** 2
            precision = _slab(priors.slabs, count, squares, rng) ** -2
            _flip(columns, shrunk, count, precision, weights, state, residuals, rng)
            _swap(columns, neighbours, precision, weights, state, residuals, rng)
            for j in range(shrunk, len(columns)):
                score, information = _evidence(columns, j, state[j], weights, residuals)
                value = _drawn(score, information + precisions[j - shrunk], rng)
                _set(columns, j, value, state, residuals)
        for j in range(len(state)):
            out[draw, j] = state[j]


@jitable
def _slab(slabs: Floats, count: int, squares: float, rng: np.random.Generator) -> float:
    """Draw the large parts' sd, given their sum of ``squares``, by the Gumbel-max trick."""
    best, chosen = -math.inf, 0.0
    for slab in slabs:
        height = -count * math.log(slab) - squares / slab**2 / 2 - math.log(rng.exponential())
        if height > best:
            best, chosen = height, slab
    return chosen


@jitable
def _flip(
    columns: Floats,
    shrunk: int,
    count: int,
    precision: float,
    weights: Floats,
    state: Floats,
    residuals: Floats,
    rng: np.random.Generator,
) -> None:
    """Propose to add or drop each large part, with its size and their share integrated out."""
    odds = _log_prior_odds(count, shrunk)
    for j in range(shrunk):
        score, information = _evidence(columns, j, state[j], weights, residuals)
        slack, large = rng.standard_exponential(), state[j] != 0
        if not large and score**2 < -2 * (odds + slack) * (information + precision):
            continue  # Most are refused by a bound, which takes no logarithm.
        count -= large
        gain = _log_prior_odds(count, shrunk) + _log_bayes_factor(score, information, precision)
        large = gain > (slack if large else -slack)
        value = _drawn(score, information + precision, rng) if large else 0.0
        _set(columns, j, value, state, residuals)
        count += large
        odds = _log_prior_odds(count, shrunk)


@jitable
def _swap(
    columns: Floats,
    neighbours: Integers,
    precision: float,
    weights: Floats,
    state: Floats,
    residuals: Floats,
    rng: np.random.Generator,
) -> None:
    """Propose to pass a large part between similar columns, which flips alone seldom do."""
    rank = int(rng.random() * neighbours.shape[1])
    for j in range(len(neighbours)):
        k = neighbours[j, rank]
        if (state[j] == 0) == (state[k] == 0):
            continue
        old, new = (k, j) if state[j] == 0 else (j, k)
        _set(columns, old, 0.0, state, residuals)
        score, information = _evidence(columns, old, 0.0, weights, residuals)
        rival = _evidence(columns, new, 0.0, weights, residuals)
        loss = _log_bayes_factor(score, information, precision)
        if loss - _log_bayes_factor(rival[0], rival[1], precision) < rng.standard_exponential():
            old, (score, information) = new, rival
        _set(columns, old, _drawn(score, information + precision, rng), state, residuals)


@jitable
def _move_scales(
    axes: Axes,
    priors: ScalePriors,
    state: Floats,
    residuals: Floats,
    rng: np.random.Generator,
    weights: Floats,
) -> None:
    """Metropolis steps in log sigma, in log sd, and in their ratio at one total variance.

    They leave each axis's precision in ``weights``.
    """
    sigma, sd, typical = state[-2], state[-1], axes.eigenvalues.mean()
    height = _log_density(axes, priors, sigma, sd, residuals, weights)
    for step in range(_SCALE_STEPS):
        move = (rng.random() - 0.5) * 6 * 0.02 ** rng.random()
        first, second = (sigma + move, sd) if step % 3 else (sigma, sd + move)
        if step % 3 == 2:
            share = 1 / (1 + typical * math.exp(2 * (sd - sigma)))
            growth = math.log1p(share * math.expm1(2 * move)) / 2
            first, second = first - growth, second - growth
        other = _log_density(axes, priors, first, second, residuals, weights)
        if height - other < rng.standard_exponential():
            sigma, sd, height = first, second, other
    state[-2], state[-1] = sigma, sd
    _log_density(axes, priors, sigma, sd, residuals, weights)


@jitable
def _log_density(
    axes: Axes, priors: ScalePriors, sigma: float, sd: float, residuals: Floats, weights: Floats
) -> float:
    """That of log sigma and log sd, given the large parts."""
    noise, small, sums = math.exp(2 * sigma), math.exp(2 * sd), spread(0.0)
    for i in range(0, len(weights), WIDTH):
        weight, residual = 1.0 / (load(axes.eigenvalues, i) * small + noise), load(residuals, i)
        store(weights, i, weight)
        sums += log(weight) - weight * residual * residual
    value: float = total(sums) / 2 - axes.spare * sigma
    for k, at in enumerate((sigma, sd)):
        low, high, last = priors.ends[k, 0], priors.ends[k, 1], priors.densities.shape[1] - 1
        if not low <= at <= high:
            return -math.inf
        if low < high:
            place = (at - low) / (high - low) * last
            cell = min(int(place), last - 1)
            below, above = priors.densities[k, cell], priors.densities[k, cell + 1]
            value += below + (place - cell) * (above - below)
    return value


@jitable
def _log_prior_odds(others: int, shrunk: int) -> float:
    """Those of a large part, given how many ``others`` have one."""
    return math.log((1 + others) / (shrunk / USUAL_COUNT + shrunk - 1 - others))


@jitable
def _log_bayes_factor(score: float, information: float, precision: float) -> float:
    return (score**2 / (information + precision) - math.log1p(information / precision)) / 2


@jitable
def _drawn(score: float, precision: float, rng: np.random.Generator) -> float:
    return score / precision + rng.standard_normal() / math.sqrt(precision)


@jitable
def _evidence(
    columns: Floats, j: int, value: float, weights: Floats, residuals: Floats
) -> tuple[float, float]:
    """The score at 0 and the information of a coefficient that now has this ``value``."""
    scores = squares = spread(0.0)
    for i in range(0, len(weights), WIDTH):
        column = load(columns, j * len(weights) + i)
        weighted = column * load(weights, i)
        scores += weighted * load(residuals, i)
        squares += weighted * column
    return total(scores) + total(squares) * value, total(squares)


@jitable
def _set(columns: Floats, j: int, value: float, state: Floats, residuals: Floats) -> None:
    change, state[j] = value - state[j], value
    for i in range(0, len(residuals), WIDTH):
        store(residuals, i, load(residuals, i) - load(columns, j * len(residuals) + i) * change)
