"""Logistic regression: P(event) = 1 / (1 + exp(-η))."""

from typing import Any

from credo.families.binary import Binary
from credo.numerics.compiling import jitable
from credo.numerics.primitives import Value, at_most, exp, polynomial, where

FAR = 300.0
"""Past this distance exp(-|η|) changes no sum, and subnormal numbers would only slow a loop."""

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
def logistic_cdf(eta: Value) -> Value:
    odds = exp(-abs(eta))
    return where(eta > 0.0, 1.0, odds) / (1.0 + odds)


@jitable
def _row(y: Value, aid: Value, x: Any, slope: Any, bend: Any) -> Value:
    eta = x[0]
    odds = exp(-at_most(abs(eta), FAR))
    # One division gives both the rarer outcome's probability and the s with
    # log(1 + odds) = 2 atanh(s). As the odds are at most 1, s needs no further reduction.
    ratio = odds / ((1.0 + odds) * (2.0 + odds))
    rarer, s = ratio * (2.0 + odds), ratio * (1.0 + odds)
    surprise = where(eta > 0.0, y - 1.0, y)
    slope[0] = surprise + where(eta > 0.0, rarer, -rarer)
    if bend is not None:
        bend[0] = rarer * (1.0 - rarer)
    return surprise * eta - s * polynomial(s * s, _ATANH)


class Logistic(Binary):
    name = "logistic"
    title = "Logistic regression"
    row = staticmethod(_row)
    cdf = staticmethod(logistic_cdf)
