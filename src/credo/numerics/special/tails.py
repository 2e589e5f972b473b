"""One probability seen four ways: either tail, as it is or as its log.

A formula finds the tail that it can give accurately. ``wanted`` says which view the caller needs,
and is a number so that one compiled loop serves all four. Its sign is the side, so ``-wanted``
mirrors a distribution.
"""

import math

from credo.numerics.compiling import jitable
from credo.numerics.primitives import (
    Value,
    anywhere,
    at_least,
    at_most,
    exp,
    expm1,
    log,
    log1p,
    where,
)

CDF, SF, LOG_CDF, LOG_SF = 1.0, -1.0, 2.0, -2.0
LOG_HALF = math.log(0.5)


@jitable
def log_complement(log_p: Value) -> Value:
    """log(1 - p), from log p."""
    near_one = log_p > LOG_HALF
    result = log1p(-exp(log_p))
    if anywhere(near_one):
        return where(near_one, log(-expm1(log_p)), result)
    return result


@jitable
def view_tail(log_tail: Value, side: Value, wanted: Value) -> Value:
    """The ``wanted`` view, from the log of the lower tail (``side`` > 0) or of the upper."""
    log_tail = at_most(log_tail, 0.0)
    same = side * wanted > 0.0
    if anywhere(abs(wanted) == LOG_CDF):
        if not anywhere(side * wanted <= 0.0):
            return log_tail + 0.0
        return where(same, log_tail, log_complement(log_tail)) + 0.0
    return where(same, exp(log_tail), 0.0 - expm1(log_tail))


@jitable
def smaller_tail(level: Value, given: Value) -> tuple[Value, Value, Value]:
    """From the ``given`` view: the log of the smaller tail, its side, and what both tails leave.

    The last is 1 - 2 × tail, which keeps the digits of a level near one half.
    """
    if anywhere(abs(given) == LOG_CDF):
        small = level <= LOG_HALF
        log_tail = where(small, level, log(-expm1(level)))
        return log_tail, where(small, 0.5, -0.5) * given, abs(expm1(level - LOG_HALF))
    small = level <= 0.5
    log_tail = log(where(small, level, 1.0 - level))
    return log_tail, where(small, 1.0, -1.0) * given, abs(1.0 - 2.0 * level)


@jitable
def both_tails(level: Value, given: Value) -> tuple[Value, Value]:
    """The log of the probability of being further out than a quantile, and the side it is on."""
    log_tail, side, inside = smaller_tail(level, given)
    return where(inside < 0.5, log1p(-inside), log_tail - LOG_HALF), side


@jitable
def log_sum(first: Value, second: Value) -> Value:
    """log(p + q), from their logs."""
    gap = where(first == second, 0.0, -abs(first - second))
    return at_least(first, second) + log1p(exp(gap))
