"""Log gamma, digamma and trigamma for positive arguments, by Stirling's series and remainders.

Each is its leading asymptotic terms plus a remainder. Formulas that work with the remainders let
the large terms cancel on paper, where that costs no accuracy.
"""

import math

from credo.numerics.compiling import jitable
from credo.numerics.primitives import Value, anywhere, log, log1p, polynomial, where

LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)

# Each function over t, as a polynomial in t = 1 / (x + 1/2) for x ≥ 1, interpolated at Chebyshev
# points in high precision.
# fmt: off
_STIRLING = (
    0.08333333333333343, 0.04166666666658319, 0.018055555567858494, 0.0062499992692385325,
    0.0018353407065854882, 0.00111561528579359, 0.001084861943876031, 0.00016156249919734042,
    -0.0003700180168843968, -0.0017962814548744311, 0.008599596191665209, -0.017055700326688943,
    0.021374020920004715, -0.018055723232293455, 0.010116048376625488, -0.0034202945219862497,
    0.0005318854299393727,
)
_DIGAMMA = (
    0.5000000000000001, 0.33333333333326753, 0.20833333334352558, 0.11666666606609033,
    0.056250017587698195, 0.02480130488556215, 0.014511284924304807, 0.011455162738928664,
    0.0035325807841565257, -0.0036928824123783977, -0.012830244507932218, 0.08282647310071473,
    -0.18147569237948774, 0.24552109021587595, -0.22045079011875124, 0.13014222442259446,
    -0.04602717537030992, 0.0074670922115776805,
)
_TRIGAMMA = (
    1.0, 1.0000000000000369, 0.9166666666595367, 0.7500000005301348, 0.5291666466627601,
    0.3125004324119043, 0.16442900503650487, 0.10941145134506781, 0.09559947160657438,
    0.0319863429512551, -0.020662570243927376, -0.22138369552930195, 1.288828270317394,
    -3.134041873077296, 4.923452551254062, -5.370521840093308, 4.106260309866217,
    -2.112586827279311, 0.6602254533570366, -0.09453327490893325,
)
# fmt: on
# Stirling's own series is shorter, and as exact from here on.
_SERIES_FROM = 10.0
_SERIES = (1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360, 1 / 156)
_GAUSS_NODE = math.sqrt(0.15)


@jitable
def _from_one(x: Value, coefficients: tuple[float, ...]) -> Value:
    t = 1.0 / (x + 0.5)
    return t * polynomial(t, coefficients)


@jitable
def stirling_remainder(x: Value) -> Value:
    """log Γ(x) - (x - ½) log x + x - ½ log 2π, which tends to 1 / 12x."""
    if not anywhere(x < _SERIES_FROM):
        inverse = 1.0 / x
        return inverse * polynomial(inverse * inverse, _SERIES)
    small = x < 1.0
    if anywhere(small):
        step = where(small, (x + 0.5) * (log(x + 1.0) - log(x)) - 1.0, 0.0)
        return _from_one(where(small, x + 1.0, x), _STIRLING) + step
    return _from_one(x, _STIRLING)


@jitable
def log_gamma(x: Value) -> Value:
    """log Γ(x). Near its zeros at 1 and 2 the error is absolute, at about 2e-16."""
    small = x < 1.0
    y = where(small, x + 1.0, x)
    result = (y - 0.5) * (log(y) - 1.0) + (_from_one(y, _STIRLING) + (LOG_ROOT_TWO_PI - 0.5))
    if anywhere(small):
        return result - log(where(small, x, 1.0))
    return result


@jitable
def digamma_remainder(x: Value) -> Value:
    """log x - ψ(x), which tends to 1 / 2x."""
    small = x < 1.0
    if anywhere(small):
        step = where(small, 1.0 / x - (log(x + 1.0) - log(x)), 0.0)
        return _from_one(where(small, x + 1.0, x), _DIGAMMA) + step
    return _from_one(x, _DIGAMMA)


@jitable
def digamma(x: Value) -> Value:
    """ψ(x), the derivative of log Γ."""
    small = x < 1.0
    y = where(small, x + 1.0, x)
    result = log(y) - _from_one(y, _DIGAMMA)
    if anywhere(small):
        return result - where(small, 1.0 / x, 0.0)
    return result


@jitable
def trigamma(x: Value) -> Value:
    """ψ′(x), the second derivative of log Γ."""
    small = x < 1.0
    result = _from_one(where(small, x + 1.0, x), _TRIGAMMA)
    if anywhere(small):
        return result + where(small, 1.0 / (x * x), 0.0)
    return result


@jitable
def remainder_fall(x: Value, step: Value) -> Value:
    """``digamma_remainder`` at x less its value at x + step, accurate however small the step."""
    # The remainder of x is that of x + 1 plus a closed form, which brings small x into range.
    small = x < 1.0
    y = where(small, x + 1.0, x)
    t, u = 1.0 / (y + 0.5), 1.0 / (y + step + 0.5)
    # Horner's rule for the divided difference of the polynomial between t and u.
    value, slope = 0.0 * t, 0.0 * u
    for power in range(len(_DIGAMMA) - 1, -1, -1):
        value = value * t + _DIGAMMA[power]
        slope = slope * u + value
    result = slope * t * (u * step)
    if anywhere(small):
        share = step / (x + step)
        return result + where(small, share / x + log1p(step / y) - log1p(step / x), 0.0)
    return result


@jitable
def digamma_rise(x: Value, step: Value) -> Value:
    """ψ(x + step) - ψ(x), accurate in relative terms however small the step."""
    return log1p(step / x) + remainder_fall(x, step)


@jitable
def log_rising(x: Value, step: Value) -> Value:
    """log Γ(x + step) - log Γ(x), accurate in relative terms however small the step."""
    short = step < 0.01 * x
    result = log_gamma(x + step) - log_gamma(x)
    if anywhere(short):
        # The difference cancels, so integrate ψ by Gauss's three-point rule.
        middle, reach = x + 0.5 * step, _GAUSS_NODE * step
        sides = digamma(middle - reach) + digamma(middle + reach)
        return where(short, step * (8.0 * digamma(middle) + 5.0 * sides) / 18.0, result)
    return result


def remainder_slope(x: float) -> float:
    """How fast ``digamma_remainder`` falls with log x, to the nine figures that a step needs."""
    if x < 1e-100:  # ψ′ would overflow.
        return 1 / x
    return float(x * trigamma(x) - 1 if x < 1e5 else (0.5 + 1 / (6 * x)) / x)
