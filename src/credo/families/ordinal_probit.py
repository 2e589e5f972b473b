"""Ordinal regression with normal errors."""

from typing import Any

from credo.distributions.continuous.normal import Normal
from credo.families.logistic import FAR
from credo.families.ordinal import Ordinal, bounds, set_bends, set_slopes
from credo.families.probit import PEAK, Probit, scaled_tail
from credo.numerics.compiling import jitable
from credo.numerics.primitives import Value, at_least, exp, log, where


@jitable
def _scaled(upper: Value, lower: Value, gap: Value) -> tuple[Value, Value, Value, Value]:
    """Φ(upper) - Φ(lower) as s exp(e). Give s, e, and the density at each bound over exp(e).

    The interval is reflected to lie mostly below 0, where a tail is a scaled tail times a bell.
    """
    flip = upper + lower > 0.0
    near, far = where(flip, -lower, upper), where(flip, -upper, lower)
    exponent = -0.5 * near * near
    near_bell = where(near < 0.0, 1.0, exp(at_least(exponent, -FAR)))
    far_bell = near_bell * exp(at_least(0.5 * gap * (near + far), -FAR))
    inside = where(near < 0.0, scaled_tail(near), 1.0 - near_bell * scaled_tail(near))
    return (
        inside - far_bell * scaled_tail(far),
        where(near < 0.0, exponent, 0.0),
        PEAK * where(flip, far_bell, near_bell),
        PEAK * where(flip, near_bell, far_bell),
    )


@jitable
def _between(upper: Value, lower: Value) -> Value:
    scaled, exponent, _, _ = _scaled(upper, lower, upper - lower)
    return at_least(scaled, 0.0) * exp(exponent)


@jitable
def _row(y: Value, aid: Value, x: Any, slope: Any, bend: Any) -> Value:
    upper, lower, gap = bounds(y, aid, x)
    scaled, exponent, at_upper, at_lower = _scaled(upper, lower, gap)
    share = 1.0 / scaled
    a, b = at_upper * share, at_lower * share
    set_slopes(slope, a, -b)
    if bend is not None:
        set_bends(bend, a * (upper + a - b), b * (b - a - lower), a * b)
    return log(scaled) + exponent


class OrdinalProbit(Ordinal):
    name = "ordinal-probit"
    title = "Ordinal probit regression"
    link_scale = Probit.link_scale
    row = staticmethod(_row)
    between = staticmethod(_between)
    errors = Normal(0.0, 1.0)
