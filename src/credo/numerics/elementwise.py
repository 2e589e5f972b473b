"""Evaluate a formula over arrays: with NumPy when they are small, compiled when they are large."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from credo.numerics.arrays import Floats
from credo.numerics.compiling import loop_over
from credo.numerics.primitives import Value
from credo.numerics.simd.vectors import WIDTH, load_each, store_each
from credo.numerics.threads import parallel_map, ranges

COMPILE_FROM = 50_000
"""The number of results from which a formula runs compiled."""


_PIECE = 131_072


@loop_over
def _elementwise(function: Callable[..., Value]) -> Callable[..., None]:
    def elementwise(sources: Any, outputs: Any, start: int, stop: int) -> None:
        for next_position in range(start, stop, WIDTH):
            position = min(next_position, stop - WIDTH)  # The last lanes overlap those before.
            store_each(outputs, position, function(*load_each(sources, position)))

    return elementwise


def evaluate(function: Callable[..., Value], *arguments: Value, outputs: int = 1) -> Value:
    """``function(*arguments)`` with broadcasting, and without floating-point warnings.

    The arguments are numbers and arrays of doubles. A formula that returns a tuple says how
    long it is in ``outputs``.
    """
    for argument in arguments:
        if type(argument) is not float:
            return _on_arrays(function, arguments, outputs)
    try:
        return function(*arguments)
    except ArithmeticError:  # Python refuses to divide by zero, where NumPy gives infinity or NaN.
        return _on_arrays(function, arguments, outputs)


def _on_arrays(function: Callable[..., Value], arguments: tuple[Value, ...], outputs: int) -> Value:
    shapes = [argument.shape for argument in arguments if isinstance(argument, np.ndarray)]
    shape = np.broadcast(*arguments).shape if len(set(shapes)) > 1 else shapes[0] if shapes else ()
    count = math.prod(shape)
    if count < COMPILE_FROM:
        with np.errstate(all="ignore"):
            try:
                return function(*arguments)
            except ArithmeticError:
                return function(*[np.float64(a) if type(a) is float else a for a in arguments])
    sources = tuple(_flat(argument, shape) for argument in arguments)
    results = tuple(np.empty(count) for _ in range(outputs))
    run = _elementwise(function)
    parallel_map(lambda piece: run(sources, results, *piece), ranges(count, _PIECE))
    shaped = tuple(result.reshape(shape) for result in results)
    return shaped if outputs > 1 else shaped[0]


def sums(
    function: Callable[..., Value], weights: Floats | None, x: Floats, *numbers: float, outputs: int
) -> Floats:
    """The weighted sum over a vector x of each result of ``function(x, *numbers)``.

    Results are made and summed a piece at a time, so they never leave the cache.
    """

    def add(results: Value, rows: slice) -> Floats:
        table = np.asarray(results).reshape(outputs, -1)
        total: Floats = (table if weights is None else table * weights[rows]).sum(axis=1)
        return total

    if len(x) < COMPILE_FROM:
        return add(evaluate(function, x, *numbers), slice(None))
    run, source = _elementwise(function), _flat(x, x.shape)

    def add_piece(piece: tuple[int, int]) -> Floats:
        start, stop = piece
        first = min(start, stop - WIDTH)  # A loop needs a whole set of lanes.
        results = np.empty((outputs, stop - first))
        run((source[first:stop], *map(float, numbers)), tuple(results), 0, stop - first)
        return add(results[:, start - first :], slice(start, stop))

    return np.asarray(np.sum(parallel_map(add_piece, ranges(len(x), _PIECE // 8)), axis=0))


def _flat(argument: Value, shape: tuple[int, ...]) -> Value:
    """A plain number, or else a read-only run of doubles, so that few variants are compiled."""
    if np.size(argument) == 1:
        return float(np.asarray(argument).item())
    flat = np.ascontiguousarray(np.broadcast_to(argument, shape), dtype=np.float64).reshape(-1)
    flat.flags.writeable = False
    return flat
