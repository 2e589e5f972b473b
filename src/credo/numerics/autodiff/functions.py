"""Stable functions for log densities, each with the rule for its derivative.

They take symbols, arrays or numbers.
"""

import math

from credo.numerics.autodiff.graph import Node, differentiable, opaque, stand_in
from credo.numerics.jitable import jitable
from credo.numerics.primitives import (
    Value,
    at_least,
    at_most,
    exp,
    expm1,
    log,
    log1p,
    polynomial,
    where,
)
from credo.numerics.special import gamma, normal

FAR = 300.0
"""Past this distance exp(-x) changes no sum, and subnormal numbers would only slow a loop."""

_PEAK = 1 / math.sqrt(2 * math.pi)
# 2 atanh(s) / s in s², for s up to 1/3, interpolated at Chebyshev points in high precision.
_ATANH = (
    2.0,
    0.6666666666668257,
    0.399999999952876,
    0.2857142911165716,
    0.22222190861346283,
    0.1818285980047391,
    0.15363676248891633,
    0.13591305485579894,
    0.09880789048764786,
    0.17780763826113302,
)


@jitable
def _stirling_gradient(x: Value) -> Value:
    """For large x the difference cancels, so a series takes over."""
    t = 1.0 / x
    return where(x > 300.0, t * t * (t * t / 120.0 - 1 / 12), 0.5 * t - gamma.digamma_remainder(x))


@jitable
def _stirling_hessian(x: Value) -> Value:
    t = 1.0 / x
    series = t * t * t * (1 / 6 - t * t / 30.0)
    return where(x > 300.0, series, gamma.trigamma(x) - t - 0.5 * t * t)


@jitable
def _twice_atanh(s: Value) -> Value:
    return s * polynomial(s * s, _ATANH)


trigamma = opaque(gamma.trigamma)
digamma = opaque(gamma.digamma, trigamma)
log_gamma = opaque(gamma.log_gamma, digamma)
stirling_remainder = opaque(
    gamma.stirling_remainder, opaque(_stirling_gradient, opaque(_stirling_hessian))
)
"""log Γ(x) - (x - ½) log x + x - ½ log 2π, with which large terms can cancel on paper."""
_erfcx = opaque(normal.erfcx)


def _rarer(x: Value) -> tuple[Value, Value]:
    """The logistic of -|x|, and the s with log(1 + exp(-|x|)) = 2 atanh(s), from one division."""
    odds = exp(-at_most(abs(x), FAR))
    ratio = odds / ((1.0 + odds) * (2.0 + odds))
    return ratio * (2.0 + odds), ratio * (1.0 + odds)


@differentiable(lambda x: _rarer(x)[0] * (1.0 - _rarer(x)[0]))
def logistic(x: Value) -> Value:
    """1 / (1 + exp(-x)), which stops falling at exp(-FAR)."""
    rarer = _rarer(x)[0]
    return where(x > 0.0, 1.0 - rarer, rarer)


@differentiable(lambda x: logistic(-x))
def log_logistic(x: Value) -> Value:
    """-softplus(-x)."""
    return at_most(x, 0.0) - opaque(_twice_atanh)(_rarer(x)[1])


def logit(p: Value) -> Value:
    """The log odds. Those of a traced ``logistic`` are its argument, so that nothing is lost."""
    if isinstance(p, Node) and p.function is stand_in and p is logistic(p.arguments[1]):
        return p.arguments[1]
    return log(at_least(p, 1e-100)) - log1p(-p)


def log_gumbel_tail(z: Value, side: Value) -> Value:
    """The upper tail (``side`` 1) or the lower (-1) of the log of a standard exponential."""
    lower = where(z < -36.0, z, log(-expm1(-exp(at_most(z, 6.0)))))
    return where(side > 0.0, -exp(z), lower)


@differentiable(lambda excess, ratio: (1.0 / _ratio(excess, ratio), 0.0))
def log_ratio(excess: Value, ratio: Value) -> Value:
    """log(ratio), given ``excess`` = ratio - 1. The one is exact near 1, and the other near 0."""
    ratio = _ratio(excess, ratio)
    return log(ratio) + where(excess > -0.5, (excess - (ratio - 1.0)) / ratio, 0.0)


@differentiable(lambda excess, ratio: (1.0, 0.0))
def _ratio(excess: Value, ratio: Value) -> Value:
    return where(excess > -0.5, 1.0 + excess, ratio)


def _scaled_tail(z: Value) -> Value:
    """Φ(-|z|) exp(z² / 2), which neither underflows nor cancels."""
    return 0.5 * _erfcx(abs(z) * normal.ROOT_HALF)


def _scaled_cdf(z: Value) -> tuple[Value, Value, Value]:
    """Φ(z) as s exp(e). Give s, e, and the density over √(2π) exp(e)."""
    exponent = -0.5 * (z * z)
    bell = where(z < 0.0, 1.0, exp(at_least(exponent, -FAR)))
    scaled = where(z < 0.0, _scaled_tail(z), 1.0 - bell * _scaled_tail(z))
    return scaled, where(z < 0.0, exponent, 0.0), bell


@differentiable(lambda z: -_inverse_mills(z) * (_inverse_mills(z) + z))
def _inverse_mills(z: Value) -> Value:
    scaled, _, bell = _scaled_cdf(z)
    return _PEAK * bell / scaled


@differentiable(_inverse_mills)
def log_normal_cdf(z: Value) -> Value:
    """log Φ(z). To the right of 0 its error is absolute, at about 1e-16."""
    scaled, exponent, _ = _scaled_cdf(z)
    return log(scaled) + exponent


def _scaled_interval(upper: Value, lower: Value, gap: Value) -> tuple[Value, Value, Value, Value]:
    """Φ(upper) - Φ(lower) as s exp(e). Give s, e, and the density at each bound over it.

    The interval is reflected to lie mostly below 0.
    """
    flip = upper + lower > 0.0
    near, far = where(flip, -lower, upper), where(flip, -upper, lower)
    inside, exponent, near_bell = _scaled_cdf(near)
    far_bell = near_bell * exp(at_least(0.5 * gap * (near + far), -FAR))
    scaled = inside - far_bell * _scaled_tail(far)
    share = _PEAK / scaled
    return (
        scaled,
        exponent,
        share * where(flip, far_bell, near_bell),
        share * where(flip, near_bell, far_bell),
    )


def _upper_rule(upper: Value, lower: Value, gap: Value) -> tuple[Value, Value, float]:
    a, b = _at_upper(upper, lower, gap), _at_lower(upper, lower, gap)
    return -a * (upper + a), a * b, 0.0


def _lower_rule(upper: Value, lower: Value, gap: Value) -> tuple[Value, Value, float]:
    a, b = _at_upper(upper, lower, gap), _at_lower(upper, lower, gap)
    return -a * b, b * (b - lower), 0.0


@differentiable(_upper_rule)
def _at_upper(upper: Value, lower: Value, gap: Value) -> Value:
    return _scaled_interval(upper, lower, gap)[2]


@differentiable(_lower_rule)
def _at_lower(upper: Value, lower: Value, gap: Value) -> Value:
    return _scaled_interval(upper, lower, gap)[3]


@differentiable(lambda *bounds: (_at_upper(*bounds), -_at_lower(*bounds), 0.0))
def log_normal_interval(upper: Value, lower: Value, gap: Value) -> Value:
    """log(Φ(upper) - Φ(lower)), given also the ``gap`` between them."""
    scaled, exponent, _, _ = _scaled_interval(upper, lower, gap)
    return log(at_least(scaled, 0.0)) + exponent
