"""The derivatives of Stirling's remainder."""

from credo.numerics.compiling import jitable
from credo.numerics.primitives import Value, where
from credo.numerics.special.gamma import digamma_remainder, trigamma


@jitable
def stirling_slopes(x: Value) -> tuple[Value, Value]:
    """The first two derivatives. For large x the differences cancel, so a series takes over."""
    t = 1.0 / x
    square = t * t
    first = where(x > 300.0, square * (square / 120.0 - 1 / 12), 0.5 * t - digamma_remainder(x))
    second = where(x > 300.0, square * t * (1 / 6 - square / 30.0), trigamma(x) - t - 0.5 * square)
    return first, second


def remainder_slope(x: float) -> float:
    """How fast ``digamma_remainder`` falls with log x, to the nine figures that a step needs."""
    if x < 1e-100:  # ψ′ would overflow.
        return 1 / x
    return float(x * trigamma(x) - 1 if x < 1e5 else (0.5 + 1 / (6 * x)) / x)
