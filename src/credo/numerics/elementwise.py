"""Evaluate a formula over arrays: with NumPy when they are small, compiled when they are large."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from credo.numerics.compiling import loop_over
from credo.numerics.lanes import WIDTH, load_each, store_each
from credo.numerics.primitives import Value
from credo.numerics.threads import parallel_map, ranges

COMPILE_FROM = 50_000
"""The number of results from which a formula runs compiled."""

_PIECE = 65_536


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
    shape = np.broadcast_shapes(*shapes) if len(shapes) > 1 else shapes[0] if shapes else ()
    count = math.prod(shape)
    if count < COMPILE_FROM:
        with np.errstate(all="ignore"):
            return function(*[np.float64(a) if type(a) is float else a for a in arguments])
    sources = tuple(_flat(argument, shape) for argument in arguments)
    results = tuple(np.empty(count) for _ in range(outputs))
    run = _elementwise(function)
    parallel_map(lambda piece: run(sources, results, *piece), ranges(count, _PIECE))
    shaped = tuple(result.reshape(shape) for result in results)
    return shaped if outputs > 1 else shaped[0]


def _flat(argument: Value, shape: tuple[int, ...]) -> Value:
    """A plain number, or else a read-only run of doubles, so that few variants are compiled."""
    if np.size(argument) == 1:
        return float(np.asarray(argument).item())
    flat = np.ascontiguousarray(np.broadcast_to(argument, shape), dtype=np.float64).reshape(-1)
    flat.flags.writeable = False
    return flat
