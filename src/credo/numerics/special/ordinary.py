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

# SciPy's closed forms for a Student-t with a few degrees of freedom cancel near the centre.
_LEAST_SHAPE = {"gamma": 0.5, "beta": 0.5, "student": 6.5}
_MOST_SHAPE = 1000.0
_LEAST_TAIL = 1e-20


@cache
def _library(family: str) -> tuple[Any, ...]:
    """The lower and the upper tail of a standard distribution, and the inverse of each."""
    from scipy import special

    if family == "normal":
        tail, inverse = special.ndtr, special.ndtri
        return tail, lambda z: tail(-z), inverse, lambda level: -inverse(level)
    if family == "student":
        tail, inverse = special.stdtr, special.stdtrit
        return tail, lambda df, z: tail(df, -z), inverse, lambda df, level: -inverse(df, level)
    return tuple(getattr(special, f"{family}inc{ending}") for ending in ("", "c", "inv", "cinv"))


def _suits(family: str, shapes: tuple[Value, ...], x: Value, view: Value) -> bool:
    if type(view) is not float or (type(x) is float and {*map(type, shapes)} <= {float}):
        return False
    # The normal has no loop, so a few values are not worth importing SciPy for.
    return (1 if shapes else 200) < np.broadcast(x, *shapes).size < COMPILE_FROM and all(
        np.min(shape) >= _LEAST_SHAPE[family] and np.max(shape) <= _MOST_SHAPE for shape in shapes
    )


def ordinary_tail(
    family: str,
    shapes: tuple[Value, ...],
    x: Value,
    wanted: float,
    standardise: Callable[[Value], Value] = lambda x: x,
) -> Value | None:
    """A view of the tail of the standard "gamma", "beta", "student" or "normal" of x."""
    if not _suits(family, shapes, x, wanted):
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
    if not (_suits(family, shapes, level, given) and abs(given) == CDF):
        return None
    if not (np.min(level) > _LEAST_TAIL and np.max(level) < 1):
        return None
    if family == "student" and np.min(abs(level - 0.5), where=level != 0.5, initial=1) < 1e-5:
        return None
    return _library(family)[2 if given > 0 else 3](*shapes, level)
