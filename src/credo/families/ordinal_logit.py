"""Ordinal regression with logistic errors, or proportional odds."""

from typing import Any

from credo.distributions.continuous.logistic import Logistic
from credo.families.logistic import FAR, logistic_cdf
from credo.families.ordinal import Ordinal, bounds, set_bends, set_slopes
from credo.numerics.compiling import jitable
from credo.numerics.primitives import Value, at_least, at_most, exp, expm1, log, where


@jitable
def _between(upper: Value, lower: Value) -> Value:
    return logistic_cdf(upper) * logistic_cdf(-lower) * -expm1(lower - upper)


@jitable
def _row(y: Value, aid: Value, x: Any, slope: Any, bend: Any) -> Value:
    # F(upper) - F(lower) = F(upper) F(-lower) (1 - exp(-gap)), in which nothing cancels.
    upper, lower, gap = bounds(y, aid, x)
    upper_odds, lower_odds = exp(-at_most(abs(upper), FAR)), exp(-at_most(abs(lower), FAR))
    width = -expm1(-gap)
    share = 1.0 / ((1.0 + upper_odds) * (1.0 + lower_odds) * width)
    upper_likelier = share * width * (1.0 + lower_odds)
    lower_likelier = share * width * (1.0 + upper_odds)
    squeeze = (1.0 - width) * share * (1.0 + upper_odds) * (1.0 + lower_odds)
    above = where(upper > 0.0, upper_odds, 1.0) * upper_likelier
    below = where(lower > 0.0, 1.0, lower_odds) * lower_likelier
    set_slopes(slope, above + squeeze, -below - squeeze)
    if bend is not None:
        upper_bend = upper_odds * upper_likelier * upper_likelier
        lower_bend = lower_odds * lower_likelier * lower_likelier
        set_bends(bend, upper_bend, lower_bend, squeeze * (1.0 + squeeze))
    return at_most(upper, 0.0) - at_least(lower, 0.0) + log(share * width * width)


class OrdinalLogit(Ordinal):
    name = "ordinal-logit"
    title = "Ordinal logit regression"
    row = staticmethod(_row)
    between = staticmethod(_between)
    errors = Logistic(0.0, 1.0)
