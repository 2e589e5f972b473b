"""The operations that a formula may use, beside arithmetic and comparisons.

A formula is a plain function of these. Called from Python it runs on NumPy. Inside a compiled
loop it runs on ``lanes``: short vectors that the processor handles in one instruction. So a
formula does not branch on its data. It selects with ``where``, combines conditions with ``&`` and
``|``, and may skip a rare, costly case with ``if anywhere(condition):``.

Python floats go to the ``math`` module, which is several times as quick for one number, and give
NumPy's infinities and NaN. Comparing them gives a ``bool``, which ``~`` does not negate.
"""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

Value: TypeAlias = Any
"""A number, an array, lanes or a symbol."""


class Symbolic:
    """A value in a function that is being traced, which records what is done with it."""

    def apply(self, function: Callable[..., Value], *arguments: Value) -> Value:
        """The value of a primitive at ``arguments``, of which this is one."""
        raise NotImplementedError


_LOG_LARGEST = 709.7827128933841


def exp(x: Value) -> Value:
    if type(x) is float:
        return math.exp(x) if x < _LOG_LARGEST else x * math.inf
    return np.exp(x)


def expm1(x: Value) -> Value:
    if type(x) is float:
        return math.expm1(x) if x < _LOG_LARGEST else x * math.inf
    return np.expm1(x)


def log(x: Value) -> Value:
    if type(x) is float:
        return math.log(x) if x > 0.0 else -math.inf if x == 0.0 else math.nan
    return np.log(x)


def log1p(x: Value) -> Value:
    if type(x) is float:
        return math.log1p(x) if x > -1.0 else -math.inf if x == -1.0 else math.nan
    return np.log1p(x)


def sqrt(x: Value) -> Value:
    if type(x) is float:
        return math.sqrt(x) if x >= 0.0 else math.nan
    return np.sqrt(x)


def floor(x: Value) -> Value:
    if type(x) is float:
        return x // 1.0 if abs(x) < math.inf else x
    return np.floor(x)


def copysign(size: Value, sign: Value) -> Value:
    if type(size) is float and type(sign) is float:
        return math.copysign(size, sign)
    return np.copysign(size, sign)


def where(condition: Value, yes: Value, no: Value) -> Value:
    if condition is True:
        return yes
    if condition is not False and isinstance(condition, np.ndarray):
        return np.where(condition, yes, no)
    if isinstance(condition, Symbolic):
        return condition.apply(where, condition, yes, no)
    return yes if condition else no


def anywhere(condition: Value) -> bool:
    if condition is False or condition is True:
        return condition
    return isinstance(condition, Symbolic) or bool(np.count_nonzero(condition))


def at_least(x: Value, bound: Value) -> Value:
    """The larger of the two. A NaN in ``x`` stays NaN."""
    if type(x) is np.ndarray and type(bound) is float and bound == bound:
        return np.maximum(x, bound)
    below = x < bound
    return x if below is False else where(below, bound, x)


def at_most(x: Value, bound: Value) -> Value:
    """The smaller of the two. A NaN in ``x`` stays NaN."""
    if type(x) is np.ndarray and type(bound) is float and bound == bound:
        return np.minimum(x, bound)
    above = x > bound
    return x if above is False else where(above, bound, x)


def polynomial(x: Value, coefficients: tuple[float, ...]) -> Value:
    """c[0] + c[1] x + c[2] x² + …"""
    total = coefficients[-1]
    if type(x) is float:
        for coefficient in coefficients[-2::-1]:
            total = total * x + coefficient
        return total
    for coefficient in coefficients[-2::-1]:
        total *= x  # The first product is a new array, and the rest reuse it.
        total += coefficient
    return total
