"""Monotone maps with their log Jacobians, by formula or by Richardson extrapolation."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from credo.distributions.core.expectation import vectorised
from credo.distributions.core.univariate import Univariate
from credo.errors import LimitError, ParameterError
from credo.numerics.arrays import Flags, Floats
from credo.numerics.optimize.roots import invert
from credo.numerics.primitives import Value

Function = Callable[[Value], Value]

_STEPS, _MOST_TURNS = 14, 50


class Map(NamedTuple):
    """y = forward(x), for x in ``domain``.

    ``log_slope`` gives the log Jacobian, log |dy / dx|, at x.
    """

    forward: Function
    inverse: Function
    log_slope: Function
    log_slope_derivatives: Callable[[Value], tuple[Value, Value]]
    domain: tuple[float, float] = (-math.inf, math.inf)


def _logistic(x: Value) -> Value:
    return np.exp(-np.logaddexp(0.0, -x))


def _logit(x: Value) -> Value:
    return np.log(x) - np.log1p(-x)


def _power(forward: Function, inverse: Function, factor: float, exponent: float) -> Map:
    """A map of the positive numbers, whose slope has the size factor × x^exponent."""
    return Map(
        forward,
        inverse,
        lambda x: math.log(factor) + exponent * np.log(x),
        lambda x: (exponent / x, -exponent / x / x),
        (0.0, math.inf),
    )


def power_map(power: float) -> Map:
    return _power(lambda x: x**power, lambda y: y ** (1 / power), abs(power), power - 1)


IDENTITY = Map(lambda x: x, lambda y: y, lambda x: 0.0, lambda x: (0.0, 0.0))
NAMED = {
    "exp": Map(np.exp, np.log, lambda x: x, lambda x: (1.0, 0.0)),
    "log": _power(np.log, np.exp, 1.0, -1.0),
    "sqrt": _power(np.sqrt, np.square, 0.5, -0.5),
    "square": _power(np.square, np.sqrt, 2.0, 1.0),
    "reciprocal": _power(np.reciprocal, np.reciprocal, 1.0, -2.0),
    "logistic": Map(
        _logistic,
        _logit,
        lambda x: -np.logaddexp(0.0, x) - np.logaddexp(0.0, -x),
        lambda x: (-np.tanh(0.5 * x), -2 * _logistic(x) * _logistic(-x)),
    ),
    "logit": Map(
        _logit,
        _logistic,
        lambda x: -np.log(x) - np.log1p(-x),
        lambda x: (1 / (1 - x) - 1 / x, 1 / (1 - x) ** 2 + 1 / x**2),
        (0.0, 1.0),
    ),
}


def _extrapolated(estimates: list[Value], noises: list[Value]) -> Value:
    """Richardson's limit of estimates at steps that shrink by 3, taken where they agree best."""
    best: Value = math.nan
    least: Value = math.inf
    earlier: list[Value] = []
    for estimate, noise in zip(estimates, noises, strict=True):
        row = [estimate]
        for order, coarse in enumerate(earlier[:4], 1):
            row.append(row[-1] + (row[-1] - coarse) / (9.0**order - 1))
            error = abs(row[-1] - coarse) + noise
            best, least = np.where(error < least, row[-1], best), np.fmin(error, least)
        earlier = row
    return best


def differences(function: Function, x: Value, step: Value, orders: int) -> list[Value]:
    """The first ``orders`` derivatives, of at most two, by central differences."""
    # Each step is made exactly the distance between two doubles.
    steps = [(x + step / 3.0**level) - x for level in range(_STEPS)]
    centre, sides = function(x), [(function(x + h), function(x - h), h) for h in steps]
    tables = [[(above - below) / (2 * h) for above, below, h in sides]]
    if orders > 1:
        tables.append([((above - centre) + (below - centre)) / h / h for above, below, h in sides])
    # A function that is itself a difference carries more noise than one rounding.
    noise = 2e-16 * abs(centre) + (1e-14 if orders > 1 else 0.0)
    return [
        _extrapolated(table, [noise / h**order for h in steps])
        for order, table in enumerate(tables, 1)
    ]


def _jumps(f: Function, x: Floats) -> tuple[Flags, Floats, Floats]:
    """Which steps of x hold a jump or a pole, and the two sides of each, by bisection."""
    y = f(x)
    (low, high), (first, last) = (x[:-1], x[1:]), (y[:-1], y[1:])
    bulk = y[len(y) * np.arange(1, 4) // 4]
    rounding = 1e-12 * abs(np.diff(bulk, axis=0)).min(axis=0)
    least = np.fmax(0.05 * abs(last - first), rounding)
    for _ in range(60):
        value = f(middle := (low + high) / 2)
        left = abs(value - first) > abs(last - value)
        low, first = np.where(left, [low, first], [middle, value])
        high, last = np.where(left, [middle, value], [high, last])
        stays = abs(last - first) > np.maximum(least, 1e-9 * np.fmin(abs(first), abs(last)))
        if not stays.any():
            break
    # A further step keeps a side that landed on the pole itself away from it.
    return stays & (high - low < 1e-6 * np.diff(x, axis=0)), 2 * low - high, 2 * high - low


def _grid(base: Univariate) -> Floats:
    """Quantiles that reach to 2e-12 in each tail, on an axis before the batch's."""
    levels = _logistic(
        np.linspace(-3, 3, max(2000 // (math.prod(base.batch_shape) or 1), 100)) ** 3
    )
    return np.asarray(base.quantile(levels.reshape(-1, *[1] * len(base.batch_shape))))


def require_continuous(base: Univariate, f: Function) -> None:
    """Refuse a jump where the base has a density, as the inverse would give that to the gap."""
    broken, below, _ = _jumps(f, _grid(base))
    if broken.any() and len(places := below[broken & (base.pdf(below) > 0)]):
        raise ParameterError(
            f"The function jumps near {places[0]:.6g}, so it has no inverse across the gap. "
            "Use X.map(f), which takes each side apart."
        )


def turning_points(base: Univariate, f: Function) -> list[float]:
    """Where f turns or jumps, among the base's quantiles."""
    x = np.unique(_grid(base))
    broken, below, above = _jumps(f, x)
    moving = np.flatnonzero((steps := np.sign(np.diff(f(x)))) * ~broken)
    if (np.convolve(steps[400:-400] == 0, np.ones(3)) == 3).any():
        raise ParameterError(
            "The function is level over a range, so the result is partly discrete. Use expect, or "
            "apply it to draws."
        )
    turns = np.flatnonzero(np.diff(steps[moving]))
    if len(turns) + broken.sum() > _MOST_TURNS:
        raise LimitError(f"The function turns over {_MOST_TURNS} times. Apply it to draws.")
    low, high, side = x[moving[turns]], x[moving[turns + 1] + 1], steps[moving[turns]]
    for _ in range(100):  # Ternary search.
        left, right = (2 * low + high) / 3, (low + 2 * high) / 3
        rising = side * (f(right) - f(left)) > 0
        low, high = np.where(rising, left, low), np.where(rising, high, right)
    return list(np.union1d(low, np.append(below[broken], above[broken])).tolist())


def from_functions(
    base: Univariate, forward: Function, inverse: Function | None, derivative: Function | None
) -> Map:
    """A user's map. An inverse that is not given comes by bisection, and a slope by differences."""
    forward, (low, high) = vectorised(forward), base.support
    quartiles = base.interval(0.5)

    def step(x: Value) -> Value:
        room = np.minimum(x - low, high - x)
        return 0.3 * np.minimum(room, quartiles[1] - quartiles[0] + 1e-3 * abs(x))

    slope = (
        vectorised(derivative) if derivative else lambda x: differences(forward, x, step(x), 1)[0]
    )

    def log_slope(x: Value) -> Value:
        return np.log(abs(slope(x)))

    def log_slope_derivatives(x: Value) -> tuple[Value, Value]:
        first, second = differences(log_slope, x, step(x), 2)
        return first, second

    def solved(y: Value) -> Value:
        sign = np.sign(forward(np.asarray(quartiles[1])) - forward(np.asarray(quartiles[0])))
        ends = np.broadcast_arrays(low, high, y, sign)[:2]

        def miss(x: Value) -> tuple[Value, Value]:
            value = sign * (forward(x) - y)
            # A map that overflows to NaN is taken to have passed y on that side.
            return np.where(np.isnan(value), x - quartiles[0], value), math.nan

        return np.where(np.isnan(y), math.nan, invert(miss, *ends))

    backward = vectorised(inverse) if inverse else solved
    return Map(forward, backward, log_slope, log_slope_derivatives)
