"""The operations that a formula may use, beside arithmetic and comparisons.

A formula is a plain function of these. Called from Python it runs on NumPy. Inside a compiled
loop it runs on ``lanes``: short vectors that the processor handles in one instruction. So a
formula does not branch on its data. It selects with ``where``, combines conditions with ``&`` and
``|``, and may skip a rare, costly case with ``if anywhere(condition):``.
"""

from typing import Any, TypeAlias

import numpy as np

Value: TypeAlias = Any
"""A number, an array or lanes."""


def exp(x: Value) -> Value:
    return np.exp(x)


def expm1(x: Value) -> Value:
    return np.expm1(x)


def log(x: Value) -> Value:
    return np.log(x)


def log1p(x: Value) -> Value:
    return np.log1p(x)


def sqrt(x: Value) -> Value:
    return np.sqrt(x)


def floor(x: Value) -> Value:
    return np.floor(x)


def copysign(size: Value, sign: Value) -> Value:
    return np.copysign(size, sign)


def where(condition: Value, yes: Value, no: Value) -> Value:
    if isinstance(condition, np.ndarray):
        return np.where(condition, yes, no)
    return yes if condition else no


def anywhere(condition: Value) -> bool:
    return bool(condition.any() if isinstance(condition, np.ndarray) else condition)


def at_least(x: Value, bound: Value) -> Value:
    """The larger of the two. A NaN in ``x`` stays NaN."""
    return where(x < bound, bound, x)


def at_most(x: Value, bound: Value) -> Value:
    """The smaller of the two. A NaN in ``x`` stays NaN."""
    return where(x > bound, bound, x)


def polynomial(x: Value, coefficients: tuple[float, ...]) -> Value:
    """c[0] + c[1] x + c[2] x² + …"""
    total = coefficients[-1]
    for coefficient in coefficients[-2::-1]:
        total = total * x + coefficient
    return total
