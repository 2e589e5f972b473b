"""The log incomplete beta function, by continued fraction (DiDonato and Morris), and its inverse.

The incomplete gamma function is its limit as the second shape grows, so one method serves the
tails of the beta, gamma, Student-t, binomial, Poisson and negative binomial distributions.
"""

import math

import numpy as np

from credo.numerics.compiling import jitable
from credo.numerics.elementwise import evaluate
from credo.numerics.integrate.quadrature import gauss_legendre
from credo.numerics.primitives import (
    Value,
    anywhere,
    at_least,
    at_most,
    exp,
    expm1,
    log,
    log1p,
    sqrt,
    where,
)
from credo.numerics.special.deviance import (
    beta_kernel,
    beta_peak,
    deviance,
    gamma_kernel,
    near_deviance,
)
from credo.numerics.special.gamma import log_rising
from credo.numerics.special.normal import normal_distance
from credo.numerics.special.tails import LOG_CDF, LOG_HALF, smaller_tail, view_tail

_TOLERANCE = 1e-15
_TINY_SHAPE = 0.02
# From here on, ten standard deviations stay within the range of `near_deviance`.
_LARGE_SHAPE = 2000.0
_MOST_TERMS = 500
_MOST_STEPS = 100
_FEW = 24
_NODES, _WEIGHTS = (tuple(part.tolist()) for part in gauss_legendre(22))


@jitable
def _continued_fraction(a: Value, b: Value, x: Value, y: Value, gap: Value) -> Value:
    """The kernel over the lower tail, by DiDonato and Morris's fraction and Steed's method."""
    base = 1.0 - gap
    inverse = 1.0 / (a + 1.0)
    total = a * inverse * base
    change, ratio = -1.0 + 0.0 * total, 0.0 * total
    for term in range(1, _MOST_TERMS):
        m = float(term)
        part = (b - m) * x * inverse * m
        numerator = (a + (m - 1.0)) * inverse * ((a + b + (m - 1.0)) * x) * part
        inverse = 1.0 / (a + (2.0 * m + 1.0))
        denominator = m + part + (a + m) * inverse * (base + m * (1.0 + y))
        next_ratio = 1.0 / (denominator + numerator * ratio)
        change = -change * (numerator * next_ratio) * (ratio + (1.0 if term == 1 else 0.0))
        total, ratio = total + change, next_ratio
        if not anywhere(abs(change) > _TOLERANCE * total):
            break
    return total


@jitable
def _quadrature(a: Value, b: Value, gap: Value) -> Value:
    """The lower tail over the kernel, for large shapes near the centre: the fraction is slow."""
    var = 1.0 / (1.0 / a + 1.0 / b)
    half = 0.5 * (gap + sqrt(gap * gap + 72.0 * var))  # The density falls by e⁻³⁶ over the range.
    start = near_deviance(a, gap) + near_deviance(b, -gap)
    total = 0.0 * start
    for point in range(len(_NODES)):
        at = gap - half * (1.0 + _NODES[point])
        height = exp(start - near_deviance(a, at) - near_deviance(b, -at))
        total = total + _WEIGHTS[point] * height * (1.0 / (a + at) + 1.0 / (b - at))
    return half * total


@jitable
def _tiny_shape_series(a: Value, b: Value, x: Value, log_x: Value) -> Value:
    """The log of a lower tail near 1, with every term of order a, so the upper tail is exact."""
    term, total = 1.0 + 0.0 * x, 0.0 * x
    for count in range(1, _MOST_TERMS):
        term = term * ((count - b) * x / count)
        total = total + term / (a + count)
        if not anywhere(abs(term) > _TOLERANCE):
            break
    return a * log_x + log_rising(b, a) - log_rising(1.0, a) + log1p(a * total)


@jitable
def _log_tail(
    a: Value, b: Value, x: Value, y: Value, gap: Value, log_x: Value, log_y: Value, kernel: Value
) -> tuple[Value, Value]:
    """The log of the tail that x lies in, and its side."""
    lower = gap < y - x
    a, b = where(lower, a, b), where(lower, b, a)
    x, y, gap = where(lower, x, y), where(lower, y, x), where(lower, gap, -gap)
    central = (a > _LARGE_SHAPE) & (b > _LARGE_SHAPE) & (gap * (gap / a + gap / b) < 25.0)
    result = kernel - log(_continued_fraction(a, b, where(central, 0.0, x), y, gap))
    if anywhere(central):
        result = where(central, kernel + log(_quadrature(a, b, gap)), result)
    tiny = a < _TINY_SHAPE
    if anywhere(tiny):
        series = _tiny_shape_series(a, b, where(tiny, x, 0.0), where(lower, log_x, log_y))
        result = where(tiny, series, result)
    return result, where(lower, 1.0, -1.0)


@jitable
def beta_tail(
    a: Value, b: Value, x: Value, y: Value, gap: Value, log_x: Value, log_y: Value, wanted: Value
) -> Value:
    """A view of the tail of Beta(a, b) at x, given y = 1 - x, (a + b) x - a, and the two logs."""
    kernel = beta_kernel(a, b, gap, log_x, log_y)
    log_tail, side = _log_tail(a, b, x, y, gap, log_x, log_y, kernel)
    return view_tail(log_tail, side, wanted)


@jitable
def endless(shape: Value) -> Value:
    """A second shape so large that a beta is a gamma of this shape, to every digit."""
    return at_most((shape + 1.0) * 1e30, 1e307)


@jitable
def gamma_tail(shape: Value, x: Value, gap: Value, log_x: Value, wanted: Value) -> Value:
    """A view of the tail of Gamma(shape, rate=1) at x, given x - shape and log x."""
    other = endless(shape)
    kernel = gamma_kernel(shape, gap, log_x)
    share, gap = at_most(x / other, 1e-10), at_most(gap, 1e300)
    log_tail, side = _log_tail(shape, other, share, 1.0, gap, log_x - log(other), 0.0, kernel)
    return view_tail(log_tail, side, wanted)


@jitable
def _first_shift(a: Value, b: Value, log_tail: Value) -> Value:
    """A start, from the normal approximation to the signed root of the deviance."""
    z = normal_distance(-expm1(log_tail - LOG_HALF), log_tail - LOG_HALF)
    fall, spread = 0.5 * z * z, z * sqrt(1.0 / a + 1.0 / b)
    skew = (1.0 / a - 1.0 / b) * (fall + 1.0) / 3.0
    far = fall / a + z / sqrt(a) + log1p(fall / b + z / sqrt(b))
    return -where((spread < 1.5) & (a > 1.0) & (b > 1.0), spread + skew, far)


@jitable
def _shift(level: Value, a: Value, b: Value, given: Value) -> Value:
    """``quantile_shift``, by solving for the smaller tail.

    The log of a tail is concave in u whatever the shapes, so Newton's method cannot stray.
    Halley's correction, held within a factor of 2, saves about half of the steps.
    """
    log_tail, side, _ = smaller_tail(level, given)
    a, b = where(side > 0.0, a, b), where(side > 0.0, b, a)
    p, q, peak = a / (a + b), b / (a + b), beta_peak(a, b)
    log_p, log_q = log(p), log(q)
    target = where(log_tail == -math.inf, LOG_HALF, log_tail)
    shift = _first_shift(a, b, target)
    for _ in range(_MOST_STEPS):
        below, shrunk = shift < 0.0, exp(-abs(shift))
        x, y = where(below, p * shrunk, p), where(below, q, q * shrunk)
        log_sum = log(x + y)
        x, y = x / (x + y), y / (x + y)
        gap = where(below, a * y, -b * x) * expm1(-abs(shift))
        gain_x, gain_y = at_most(shift, 0.0) - log_sum, at_most(-shift, 0.0) - log_sum
        kernel = peak - deviance(a, gap, gain_x) - deviance(b, -gap, gain_y)
        found, found_side = _log_tail(a, b, x, y, gap, log_p + gain_x, log_q + gain_y, kernel)
        found = view_tail(found, found_side, LOG_CDF)
        miss, slope = found - target, exp(kernel - found)
        step = miss / slope / at_most(at_least(1.0 + 0.5 * miss * (gap / slope + 1.0), 0.5), 2.0)
        shift = shift - step
        rough = (abs(miss) > 1e-5) | (abs(step) > 1e-5 * at_least(abs(shift), 1.0))
        if not anywhere(rough & (abs(miss) > -_TOLERANCE * target)):
            break
    return side * where(log_tail == -math.inf, -math.inf, shift)


def quantile_shift(level: Value, a: Value, b: Value, given: Value) -> Value:
    """The u at which the ``given`` view of Beta(a, b) reaches ``level``, for odds of (a / b) eᵘ."""
    arguments = level, a, b, given
    if {*map(type, arguments)} == {float} or (each := np.broadcast(*arguments)).size > _FEW:
        return evaluate(_shift, *arguments)
    # On arrays the nested loops take NumPy milliseconds, however few the values.
    return np.reshape([evaluate(_shift, *map(float, own)) for own in each], each.shape)


@jitable
def scaled_exp(scale: Value, power: Value) -> Value:
    """scale × exp(power), where the second factor alone may be out of range."""
    root = exp(0.5 * power)
    return scale * root * root
