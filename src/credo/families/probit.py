"""Probit regression: P(event) = Φ(η)."""

import math
from typing import Any

from credo.families.binary import Binary
from credo.families.logistic import FAR
from credo.numerics.compiling import jitable
from credo.numerics.primitives import Value, anywhere, at_most, exp, log, where
from credo.numerics.special.normal import ROOT_HALF, erfcx

PEAK = 1 / math.sqrt(2 * math.pi)


@jitable
def scaled_tail(z: Value) -> Value:
    """Φ(-|z|) exp(z² / 2), which neither underflows nor cancels."""
    return 0.5 * erfcx(abs(z) * ROOT_HALF)


@jitable
def normal_cdf(eta: Value) -> Value:
    tail = scaled_tail(eta) * exp(-0.5 * eta * eta)
    return where(eta > 0.0, 1.0 - tail, tail)


@jitable
def _log_cdf(z: Value, tail: Value, bell: Value) -> tuple[Value, Value, Value]:
    """log Φ(z), its slope and its bend."""
    left = z < 0.0
    scaled = where(left, tail, 1.0 - bell * tail)
    ratio = where(left, PEAK, PEAK * bell) / scaled
    return log(scaled) - where(left, 0.5 * z * z, 0.0), ratio, ratio * (ratio + z)


@jitable
def _row(y: Value, aid: Value, x: Any, slope: Any, bend: Any) -> Value:
    eta = x[0]
    tail, bell = scaled_tail(eta), exp(-at_most(0.5 * eta * eta, FAR))
    sign = where(y > 0.0, 1.0, -1.0)
    value, first, second = _log_cdf(sign * eta, tail, bell)
    first = first * sign
    if anywhere((y > 0.0) & (y < 1.0)):  # Some of the row's trials failed.
        failed = where(y > 0.0, 1.0 - y, 0.0)
        other, other_first, other_second = _log_cdf(-eta, tail, bell)
        value = value + failed * (other - value)
        first = first - failed * (other_first + first)
        second = second + failed * (other_second - second)
    slope[0] = first
    if bend is not None:
        bend[0] = second
    return value


class Probit(Binary):
    name = "probit"
    title = "Probit regression"
    link_scale = 1 / 1.6
    row = staticmethod(_row)
    cdf = staticmethod(normal_cdf)
