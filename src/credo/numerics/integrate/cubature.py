"""Averages over the unit cube, by tanh-sinh rules or randomised quasi-Monte Carlo, each checked.

Points are passed as the log odds of their coordinates, which keeps the digits of both tails.
"""

import logging
import math
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from typing import TypeAlias

import numpy as np

from credo.errors import FitError
from credo.numerics.arrays import Floats

Integrand: TypeAlias = Callable[[Floats], Floats]
"""From points (n, dimensions) to values with n on the first axis."""

REPEATS = 16
MOST_ERROR = 0.01
"""The standard error, relative to the mean size of the values, past which there is no answer."""

_POINTS = 2**18
_AT_ONCE = 2**12
_LATTICE_POINTS = 2**13
# Of all odd multipliers, this has the least worst-case error over lattices of 2⁹ to 2¹³ points,
# for coordinates that each matter 0.7 times as much as the one before.
_MULTIPLIER = 3883
_REACH = 3.6  # Here the tanh-sinh rule is within 1e-25 of the cube's faces.


@np.errstate(invalid="ignore")
def average(function: Integrand, dimensions: int, enough: float = 1e-5) -> Floats:
    """The mean of ``function``: by a product rule where that settles, else by quasi-Monte Carlo.

    That stops early at a relative standard error of ``enough``.
    """
    last, error, step = None, math.inf, 0.5
    while dimensions <= 3 and step > 2**-10 and (2 * _REACH / step + 1) ** dimensions <= _POINTS:
        sums = np.sum([_sums(function(z), w) for z, w in _product_rule(step, dimensions)], axis=0)
        if last is not None:
            change = _relative(abs(sums - last), sums[1])
            # A divergent integral can cancel by symmetry, but then its absolute value moves.
            error = math.inf if change[1].max() > MOST_ERROR else change[0].max()
            if error <= 1e-8:
                break
        last, step = sums, step / 2
    if error <= 1e-5:
        return np.asarray(sums[0])
    shifts = np.random.default_rng(0).random((REPEATS, dimensions, 1))
    lattice = lru_cache(1)(partial(_lattice, dimensions))

    def batch(repeat: int, start: int, stop: int) -> Floats:
        # Folding makes the integrand periodic, which a lattice needs.
        half = lattice(start, stop) + shifts[repeat]
        half = abs(half - np.rint(half)).clip(2.0**-54, 0.5 - 2.0**-54)
        return function(np.log(half / (0.5 - half)).T)

    return repeated_average(batch, enough)


def repeated_average(batch: Callable[[int, int, int], Floats], enough: float = 1e-5) -> Floats:
    """The mean of ``batch(repeat, start, stop)``, with an error from independent repeats."""
    count, sums = 0, np.zeros(())
    while count < _LATTICE_POINTS:
        stop = max(2 * count, _LATTICE_POINTS // 4)
        ones = np.ones(stop - count)
        sums = sums + np.array([_sums(batch(r, count, stop), ones) for r in range(REPEATS)])
        count = stop
        mean, size = sums.mean(axis=0) / count
        with np.errstate(invalid="ignore"):
            spread = _relative(sums[:, 0] / count - mean, size).std(axis=0, ddof=1)
        error = float(spread.max()) / math.sqrt(REPEATS)
        if error <= enough and size.all():
            break
    if error > MOST_ERROR:
        raise FitError(
            f"This average did not settle: its standard error is {error:.0%} after "
            f"{count * REPEATS:,} points. It may not exist, or may rest on a rare event."
        )
    logging.getLogger("credo").info(f"This average has a relative standard error of {error:.0e}.")
    return np.asarray(mean)


def _sums(values: Floats, weights: Floats) -> Floats:
    with np.errstate(invalid="ignore"):
        return np.array([np.tensordot(weights, part, 1) for part in (values, abs(values))])


def _relative(errors: Floats, size: Floats) -> Floats:
    """Errors over the size. Where that is 0, infinite or NaN, more points would change nothing."""
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.where((size > 0) & (size < math.inf), errors / size, 0.0)


def _product_rule(step: float, dimensions: int) -> Iterator[tuple[Floats, Floats]]:
    """Tanh-sinh points and weights, a part at a time."""
    t = step * np.arange(-int(_REACH / step), int(_REACH / step) + 1)
    log_odds = np.pi * np.sinh(t)
    weights = np.cosh(t) / np.cosh(log_odds / 2) ** 2
    weights /= weights.sum()
    indices = np.indices((len(t),) * dimensions).reshape(dimensions, len(t) ** dimensions).T
    for part in np.array_split(indices, len(indices) // _AT_ONCE + 1):
        yield log_odds[part], weights[part].prod(axis=1)


def _lattice(dimensions: int, start: int, stop: int) -> Floats:
    """The points that a Korobov lattice of ``stop`` adds to one of ``start``, 0 or half as many."""
    steps = np.array([pow(_MULTIPLIER, power, stop) for power in range(dimensions)])
    return np.outer(steps, np.arange(1, stop, 2) if start else np.arange(stop)) % stop / stop
