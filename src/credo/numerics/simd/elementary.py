"""Exponentials and logarithms of double lanes, to about one unit in the last place.

The C library's versions take one number at a time, so these reduce the argument through its
bits and finish with a polynomial. Infinities, NaN and subnormals behave as in NumPy.
"""

import math
from collections.abc import Callable
from typing import Any

from numba.extending import overload

from credo.numerics import primitives
from credo.numerics.jitable import jitable
from credo.numerics.primitives import Value, anywhere, at_least, at_most, polynomial, where
from credo.numerics.simd.vector_type import DOUBLES, Lanes
from credo.numerics.simd.vectors import from_bits, to_bits

# log 2 in two parts. The first has trailing zero bits, so its whole multiples are exact.
_LOG_2_HIGH, _LOG_2_LOW = 0.6931471803691238, 1.9082149292705877e-10
_LOG2_E = 1 / math.log(2)
# Adding this rounds to a whole number and leaves that number in the low bits.
_ROUNDER = 1.5 * 2.0**52
_TWO_52, _TWO_54 = 2.0**52, 2.0**54
_TINY = 2.0**-1022
_ONE_BITS, _TWO_52_BITS, _ROOT_HALF_BITS = 0x3FF << 52, 0x433 << 52, 0x3FE6A09E667F3BCD

# (exp(r) - 1 - r) / r² for |r| ≤ log(2) / 2, and (2 atanh(s) - 2s) / s³ in s² for |s| ≤ 0.172,
# each interpolated at Chebyshev points in high precision.
_EXP = (
    0.5,
    0.1666666666666667,
    0.04166666666666667,
    0.008333333333326136,
    0.0013888888888883748,
    0.00019841269874820627,
    2.4801587325547743e-05,
    2.7557255400206422e-06,
    2.75572736431103e-07,
    2.5105217004720745e-08,
    2.0914686968086876e-09,
)
_ATANH = (
    0.666666666666667,
    0.39999999999899455,
    0.2857142862599856,
    0.2222221113102852,
    0.1818288939967772,
    0.15331712479381301,
    0.14616562422104645,
)


@jitable
def _reduce(x: Value) -> tuple[Value, Value]:
    """The whole k, and the m near 0, with exp(x) = 2ᵏ (1 + m)."""
    k = (x * _LOG2_E + _ROUNDER) - _ROUNDER
    r = (x - k * _LOG_2_HIGH) - k * _LOG_2_LOW
    return k, r + (r * r) * polynomial(r, _EXP)


@jitable
def _power_of_two(k: Value) -> Value:
    return from_bits(to_bits(k + (_ROUNDER + 1023.0)) << 52)


def _exp(x: Value) -> Value:
    k, m = _reduce(at_most(at_least(x, -746.0), 710.0))
    if anywhere(abs(x) > 700.0):
        # 2ᵏ alone would leave the normal range, so apply it in two halves.
        half = (k * 0.5 + _ROUNDER) - _ROUNDER
        power = _power_of_two(half)
        return (power + power * m) * _power_of_two(k - half)
    power = _power_of_two(k)
    return power + power * m


def _expm1(x: Value) -> Value:
    k, m = _reduce(at_most(at_least(x, -40.0), 710.0))
    half = _power_of_two(k - 1.0)
    return where(abs(x) < 1e-17, x, 2.0 * ((half - 0.5) + half * m))


@jitable
def _log_of_normal(x: Value, addend: Value) -> Value:
    """log(x) + addend, for a positive x that is neither subnormal nor infinite."""
    exponent = (to_bits(x) + (_ONE_BITS - _ROOT_HALF_BITS)) >> 52
    f = from_bits(to_bits(x) - (exponent << 52) + _ONE_BITS) - 1.0
    k = from_bits(exponent | _TWO_52_BITS) - (_TWO_52 + 1023.0)
    s = f / (2.0 + f)
    square = s * s
    # log(1 + f) = 2 atanh(s), and 2s = f - s f keeps the leading term exact.
    rest = s * (square * polynomial(square, _ATANH) - f) + (k * _LOG_2_LOW + addend)
    return k * _LOG_2_HIGH + (f + rest)


@jitable
def _log_at_edges(x: Value, inside: Value) -> Value:
    return where(x > 0.0, where(x < math.inf, inside, x), where(x == 0.0, -math.inf, math.nan))


def _log(x: Value) -> Value:
    if anywhere(~((x >= _TINY) & (x < math.inf))):
        small = x < _TINY
        shift = where(small, -54.0 / _LOG2_E, 0.0)
        return _log_at_edges(x, _log_of_normal(where(small, x * _TWO_54, x), shift))
    return _log_of_normal(x, 0.0)


def _log1p(x: Value) -> Value:
    u = 1.0 + x
    inside = _log_of_normal(u, (x - (u - 1.0)) / u)  # The addend is what rounding took from u.
    if anywhere(~((u > 0.0) & (u < math.inf))):
        return _log_at_edges(u, inside)
    return inside


def _implement(primitive: Callable[..., Any], on_lanes: Any, on_number: Any) -> None:
    def one_number(x: Value) -> Value:
        return on_number(x)

    def choose(x: Value) -> Value:
        return on_lanes if x == DOUBLES else None if isinstance(x, Lanes) else one_number

    overload(primitive, strict=False, jit_options={"forceinline": True})(choose)


_implement(primitives.exp, _exp, math.exp)
_implement(primitives.expm1, _expm1, math.expm1)
_implement(primitives.log, _log, math.log)
_implement(primitives.log1p, _log1p, math.log1p)
