"""Loader's saddle-point form (2000) of gamma and beta densities, in which nothing large cancels.

With a big shape k, the terms k log m, m and log Γ(k) are huge and their sum is small. They reduce
to a deviance, which depends on the gap m - k, and Stirling's remainder.
So the gap is what must be accurate.
"""

import math

from credo.numerics.compiling import jitable
from credo.numerics.primitives import Value, anywhere, log, log1p, polynomial, where
from credo.numerics.special.gamma import LOG_ROOT_TWO_PI, stirling_remainder

_SPLITTER = 2.0**27 + 1.0
_ATANH = tuple(2.0 / odd for odd in range(3, 21, 2))
# Below this shape, plain arithmetic loses under about 1e-13.
_LARGE = 100.0


@jitable
def _multiply_subtract(a: Value, b: Value, c: Value) -> Value:
    """a b - c without rounding the product, by splitting each factor into halves."""
    a_high = _SPLITTER * a - (_SPLITTER * a - a)
    b_high = _SPLITTER * b - (_SPLITTER * b - b)
    a_low, b_low = a - a_high, b - b_high
    exact = (a_high * b_high - c) + (a_high * b_low + a_low * b_high) + a_low * b_low
    return where(exact == exact, exact, a * b - c)  # Splitting overflows above 1e300.


@jitable
def product_gap(a: Value, b: Value, c: Value, shape: Value) -> Value:
    """a b - c, as accurately as a density of this shape needs it."""
    if anywhere(shape > _LARGE * _LARGE):
        return _multiply_subtract(a, b, c)
    return a * b - c


@jitable
def beta_gap(a: Value, b: Value, x: Value, y: Value) -> Value:
    """(a + b) x - a, where y = 1 - x and the smaller of the two is exact."""
    if anywhere((a > _LARGE * _LARGE) & (b > _LARGE * _LARGE)):
        total = a + b
        lost = where(a > b, b - (total - a), a - (total - b))
        low = x <= y
        share = where(low, x, y)
        gap = _multiply_subtract(total, share, where(low, a, b)) + lost * share
        return where(low, gap, -gap)
    return b * x - a * y


@jitable
def near_deviance(k: Value, gap: Value) -> Value:
    """The deviance for |gap| < k / 4, by the series of atanh."""
    v = 0.5 * gap / (k + 0.5 * gap)
    square = v * v
    return v * (gap - k * square * polynomial(square, _ATANH))


@jitable
def deviance(k: Value, gap: Value, log_ratio: Value) -> Value:
    """gap - k log(1 + gap / k), given that logarithm."""
    if anywhere(k > _LARGE):
        near, ratio = abs(gap) < 0.25 * k, gap / k
        if not anywhere(abs(gap) >= 0.25 * k):
            return near_deviance(k, gap)
        # A large k magnifies the rounding of a logarithm that was added up from others.
        log_ratio = where((ratio > -0.75) & (ratio < 1e10), log1p(ratio), log_ratio)
        return where(near, near_deviance(k, gap), gap - k * log_ratio)
    return gap - k * log_ratio


@jitable
def gamma_peak(shape: Value) -> Value:
    """The largest value of log(xᵃ e⁻ˣ / Γ(a)), for the shape a. A deviance is the fall from it."""
    return 0.5 * log(shape) - LOG_ROOT_TWO_PI - stirling_remainder(shape)


@jitable
def gamma_kernel(shape: Value, gap: Value, log_x: Value) -> Value:
    """log(xᵃ e⁻ˣ / Γ(a)), for the shape a, where x = a + gap."""
    fall = deviance(shape, gap, log_x - log(shape))
    return where(gap == math.inf, -math.inf, gamma_peak(shape) - fall)


@jitable
def beta_peak(a: Value, b: Value) -> Value:
    """The largest value of log(xᵃ (1 - x)ᵇ / B(a, b))."""
    remainders = stirling_remainder(a + b) - stirling_remainder(a) - stirling_remainder(b)
    return remainders - 0.5 * log(1.0 / a + 1.0 / b) - LOG_ROOT_TWO_PI


@jitable
def beta_deviance(a: Value, b: Value, gap: Value, log_x: Value, log_y: Value) -> Value:
    """How far log(xᵃ yᵇ) lies below its peak."""
    log_total = log(a + b)
    first = deviance(a, gap, log_x + (log_total - log(a)))
    return first + deviance(b, -gap, log_y + (log_total - log(b)))


@jitable
def beta_kernel(a: Value, b: Value, gap: Value, log_x: Value, log_y: Value) -> Value:
    """log(xᵃ yᵇ / B(a, b)), where y = 1 - x."""
    return beta_peak(a, b) - beta_deviance(a, b, gap, log_x, log_y)


@jitable
def log_shortfall(gap: Value, log_ratio: Value) -> Value:
    """gap - log(1 + gap), given that logarithm, and accurate however small the gap."""
    return where(abs(gap) < 0.25, near_deviance(1.0, gap), gap - log_ratio)


@jitable
def student_log_height(df: Value, size: Value) -> Value:
    """The log of the standard Student-t density of ``size`` coordinates at its centre."""
    half, total = 0.5 * df, 0.5 * (df + size)
    remainders = stirling_remainder(total) - stirling_remainder(half)
    return (total - 0.5) * log1p(size / df) + remainders - size * (0.5 + LOG_ROOT_TWO_PI)
