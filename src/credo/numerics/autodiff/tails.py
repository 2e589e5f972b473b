"""Log tails that rest on the incomplete beta function, for traced densities.

Each is exact. Its derivatives have no closed form in the shapes, so they are central differences,
which are good to about eight figures. ``side`` is 1 for the upper tail and -1 for the lower. A NaN
argument costs little, and gives NaN.
"""

from collections.abc import Callable

from credo.numerics.autodiff.graph import differentiable, opaque
from credo.numerics.primitives import (
    Value,
    at_least,
    at_most,
    copysign,
    exp,
    expm1,
    log,
    log1p,
    where,
)
from credo.numerics.special.incomplete import beta_tail, gamma_tail
from credo.numerics.special.tails import LOG_CDF, LOG_HALF, LOG_SF, view_tail

_STEP = 1e-4


@differentiable(lambda value: 0.0)
def _held(value: Value) -> Value:
    return value


def _by_differences(
    function: Callable[..., Value], reach: Callable[..., Value]
) -> Callable[..., Value]:
    """``function(u, *log_shapes, side)``, which changes with u over about ``reach`` of the same."""

    def rule(*arguments: Value) -> tuple[Value, ...]:
        steps = [_STEP * _held(reach(*arguments[:-1])), *[_STEP] * (len(arguments) - 2)]

        def moved(k: int, step: Value) -> Value:
            return node(*arguments[:k], arguments[k] + step, *arguments[k + 1 :])

        return *((moved(k, h) - moved(k, -h)) / (2.0 * h) for k, h in enumerate(steps)), 0.0

    node = opaque(function, rule)
    return node


def _gamma(u: Value, log_shape: Value, side: Value) -> Value:
    shape = exp(log_shape)
    return gamma_tail(shape, shape * exp(u), shape * expm1(u), log_shape + u, -LOG_CDF * side)


def _beta(u: Value, log_a: Value, log_b: Value, side: Value) -> Value:
    a, b, log_odds = exp(log_a), exp(log_b), log_a - log_b + u
    rest = log1p(exp(-abs(log_odds)))
    log_x, log_y = at_most(log_odds, 0.0) - rest, at_most(-log_odds, 0.0) - rest
    x, y = exp(log_x), exp(log_y)
    gap = where(u < 0.0, a * y, -b * x) * expm1(-abs(u))
    return beta_tail(a, b, x, y, gap, log_x, log_y, -LOG_CDF * side)


def _student(z: Value, log_df: Value, side: Value) -> Value:
    # z² / (df + z²) follows Beta(1/2, df / 2), whose upper tail is both of this one's.
    half, odds = 0.5 * exp(log_df), at_most(z * z * exp(-log_df), 1e300)
    y = 1.0 / (1.0 + odds)
    x = odds * y
    both = beta_tail(0.5, half, x, y, half * x - 0.5 * y, log(x), -log1p(odds), LOG_SF)
    return view_tail(both + LOG_HALF, copysign(1.0, -z), -LOG_CDF * side)


def _width(u: Value, *log_shapes: Value) -> Value:
    """About the sd of u, or 1 if that is less."""
    return at_most(sum(exp(-0.5 * each) for each in log_shapes), 1.0)


log_gamma_tail = _by_differences(_gamma, _width)
"""Of ``(u, log shape, side)``: the tail of a gamma at exp(u) times its mean."""

log_beta_tail = _by_differences(_beta, _width)
"""Of ``(u, log a, log b, side)``: the tail of Beta(a, b) at odds of exp(u) a / b."""

log_student_tail = _by_differences(_student, lambda z, log_df: at_least(abs(z), 1.0))
"""Of ``(z, log df, side)``: the tail of a standard Student-t."""
