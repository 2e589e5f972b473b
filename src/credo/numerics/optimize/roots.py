"""Roots of monotone functions: Brent's method, galloping search and safeguarded Newton."""

import math
from collections.abc import Callable
from functools import cache

import numpy as np

from credo.errors import FitError
from credo.numerics.arrays import Floats
from credo.numerics.primitives import Value, anywhere, at_least, at_most, floor, where

_LOG_RANGE = 700.0
_SIZE_BITS = np.int64(2**63 - 1)
_NEWTON_STEPS = 30
_FEW, _AROUND = 400, np.arange(-3.0, 3.0)


def crossing(rising: Callable[[float], float], start: float = 0.0, step: float = 0.5) -> float:
    """Where ``rising`` passes from negative to positive, for an argument on the scale of a log."""
    from scipy.optimize import brentq

    near, rising = start, cache(rising)  # Brent's method asks again for the bracket's ends.
    step = math.copysign(step, -rising(start))
    while abs(near - start) < 2 * _LOG_RANGE:
        far = near + step
        if (value := rising(far)) * math.copysign(1.0, step) >= 0:
            return float(brentq(rising, near, far, xtol=1e-15 * min(abs(step), 1.0), maxiter=500))
        if value != value:
            break
        near, step = far, math.copysign(min(2 * abs(step), 50.0), step)
    raise FitError("No solution lies within the range of floating-point numbers.")


def positive_crossing(rising: Callable[[float], float], start: float) -> float:
    """``crossing`` for a positive argument."""

    def scaled(power: float) -> float:
        value = start * math.exp(power) if power < _LOG_RANGE else math.inf
        return rising(value) if 0 < value < math.inf else math.nan

    return start * math.exp(crossing(scaled))


def first_whole(reached: Callable[[Value], Value], guess: Value, low: Value, high: Value) -> Value:
    """The first whole number from ``low`` at which ``reached`` holds, as it does at ``high``.

    An array of guesses has the shape of the answer.
    """
    below, above, step = low - 1.0, high, 1.0
    trial = at_most(at_least(guess, low), high)
    if type(trial) is np.ndarray and trial.size <= _FEW:  # A call costs more than its trials do.
        near = (trial + _AROUND.reshape(-1, *[1] * trial.ndim)).clip(low, high)
        found = reached(near)
        below = np.where(found, below, near).max(axis=0)
        above, found, step = np.where(found, near, above).min(axis=0), found[-1], _AROUND[-1]
    else:
        found = reached(trial)
        below, above = where(found, below, trial), where(found, trial, above)
    while True:
        # Stride away from the guess until the answer is passed, and then bisect.
        middle = floor(0.5 * below + 0.5 * at_most(above, 1.7e308))
        step = at_least(step, 1e-15 * abs(trial))
        trial = where(found, at_least(above - step, middle), at_most(below + step, middle))
        if not anywhere((middle > below) & (middle < above)):
            return above
        trial, step = at_least(trial, low), 3.0 * step
        found = reached(trial)
        below, above = where(found, below, trial), where(found, trial, above)


def _ranks(bits: "np.typing.NDArray[np.int64]") -> "np.typing.NDArray[np.int64]":
    """Swap between the bits of doubles and integers in the doubles' own order."""
    return np.asarray(bits ^ ((bits >> 63) & _SIZE_BITS))


def _halfway(low: Floats, high: Floats) -> Floats:
    """The double with as many doubles down to ``low`` as up to ``high``."""
    first, last = _ranks(low.view(np.int64)), _ranks(high.view(np.int64))
    return _ranks(np.asarray((first >> 1) + (last >> 1) + (first & last & 1))).view(np.float64)


def invert(rising: Callable[[Floats], tuple[Value, Value]], low: Value, high: Value) -> Floats:
    """Where each of an array of functions reaches 0, between bounds of that array's shape.

    ``rising`` gives values and slopes. Newton's steps are taken while they stay in the bracket.
    Otherwise, and where the slope is NaN, bisection ends within 64 steps whatever the range.
    """
    low, high = np.array(low, dtype=np.float64), np.array(high, dtype=np.float64)
    middle = 0.5 * low + 0.5 * high
    x = np.where(np.isfinite(middle), middle, _halfway(low, high))
    done = ~(low < high)
    for count in range(_NEWTON_STEPS + 66):
        value, slope = rising(x)
        low, high = np.where(value < 0, x, low), np.where(value < 0, high, x)
        newton, halfway = x - value / slope, _halfway(low, high)
        inside = (newton >= low) & (newton <= high) & (count < _NEWTON_STEPS) & (slope < math.inf)
        closed = halfway == low
        settled = inside & (abs(newton - x) <= 1e-9 * abs(x)) & (abs(value) < 1e-9)
        x = np.where(done, x, np.where(closed, high, np.where(inside, newton, halfway)))
        done = done | closed | settled
        if done.all():
            break
    return x
