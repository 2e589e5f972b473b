"""SciPy's tails and quantiles, for short arrays of ordinary values.

Below the size at which formulas are compiled, their loops run in NumPy at a fifth of the speed of
SciPy's. These give None wherever SciPy may lose digits, and the caller then uses the formula.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from credo.numerics.elementwise import COMPILE_FROM
from credo.numerics.primitives import Value
from credo.numerics.special.tails import CDF

_LEAST_SHAPE, _MOST_SHAPE = 0.5, 1000.0
_LEAST_TAIL = 1e-20


@cache
def _library(family: str) -> tuple[Any, ...]:
    """The lower and the upper tail of a standard distribution, and the inverse of each."""
    from scipy import special

    if family == "student":
        tail, inverse = special.stdtr, special.stdtrit
        return tail, lambda df, z: tail(df, -z), inverse, lambda df, level: -inverse(df, level)
    return tuple(getattr(special, f"{family}inc{ending}") for ending in ("", "c", "inv", "cinv"))


def _suits(shapes: tuple[Value, ...], x: Value, view: Value) -> bool:
    if type(view) is not float or type(x) is type(shapes[0]) is type(shapes[-1]) is float:
        return False
    return 1 < np.broadcast(x, *shapes).size < COMPILE_FROM and all(
        np.min(shape) >= _LEAST_SHAPE and np.max(shape) <= _MOST_SHAPE for shape in shapes
    )


def ordinary_tail(
    family: str,
    shapes: tuple[Value, ...],
    x: Value,
    wanted: float,
    standardise: Callable[[Value], Value] = lambda x: x,
) -> Value | None:
    """A view of the tail of the standard "gamma", "beta" or "student" at ``standardise(x)``."""
    if not _suits(shapes, x, wanted):
        return None
    own, other = _library(family)[:2] if wanted > 0 else _library(family)[1::-1]
    with np.errstate(all="ignore"):
        x = standardise(x)
    tail = own(*shapes, x)
    if not tail.min() > _LEAST_TAIL:
        return None
    if abs(wanted) == CDF:
        return tail
    logs, near_one = np.log(tail), tail > 0.9
    rest = other(*(np.broadcast_to(value, tail.shape)[near_one] for value in (*shapes, x)))
    logs[near_one] = np.log1p(-rest)
    return logs if rest.min(initial=math.inf) > _LEAST_TAIL else None


def ordinary_quantile(
    family: str, shapes: tuple[Value, ...], level: Value, given: Value
) -> Value | None:
    """The inverse of ``ordinary_tail``."""
    if not (_suits(shapes, level, given) and abs(given) == CDF):
        return None
    # Close to one half, the Student-t's quantile needs digits that SciPy does not keep.
    distance = np.abs(level - 0.5)
    if not (np.min(level) > _LEAST_TAIL and np.max(level) < 1) or np.any(
        (distance < 1e-5) & (distance > 0)
    ):
        return None
    return _library(family)[2 if given > 0 else 3](*shapes, level)
