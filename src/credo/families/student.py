"""Robust regression with Student-t errors."""

from typing import Any

import numpy as np

from credo.families.base import ENDLESS
from credo.families.measured import Measured
from credo.families.normal import scale_term
from credo.numerics.arrays import Floats
from credo.numerics.compiling import jitable
from credo.numerics.primitives import Value, log, log1p
from credo.numerics.special.gamma import stirling_remainder
from credo.numerics.special.stirling_slopes import stirling_slopes


@jitable
def row_weight(z: Value, df: Value) -> Value:
    """How much a row with standardised residual z counts: about 1, and near 0 for an outlier."""
    return (df + 1.0) / (df + z * z)


@jitable
def _row(y: Value, aid: Value, x: Any, slope: Any, bend: Any) -> Value:
    sigma, df = x[1], x[2]
    both = 1.0 / (sigma * df)
    inverse, over_df = both * df, both * sigma
    z = (y - x[0]) * inverse
    square = z * z
    share = 1.0 / (df + square)
    weight, kept, excess = (df + 1.0) * share, df * share, square * over_df
    pull = weight * z * inverse
    slope[0], slope[1], slope[2] = pull, pull * z, 0.5 * weight * excess
    if bend is not None:
        shift = (square - 1.0) * share * share  # shift is d weight / d df.
        bend[0] = weight * (2.0 * kept - 1.0) * inverse * inverse
        bend[3], bend[4] = 2.0 * pull * kept * inverse, pull * z * (1.0 + 2.0 * kept) * inverse
        bend[6], bend[7] = -z * shift * inverse, -square * shift * inverse
        bend[8] = -0.5 * excess * (shift - share * over_df)
    # This is log1p without its division. The logarithm is last, as it needs every register.
    lost = (excess - ((1.0 + excess) - 1.0)) * kept
    half = -0.5 * (log(1.0 + excess) + lost)
    slope[2] += half
    return (x[2] + 1.0) * half


@jitable
def _shared_term(y: Value, shared: Any, slope: Any, bend: Any) -> Value:
    """The log of the density's peak, less the standard normal's."""
    df = shared[1]
    half, step, inverse = 0.5 * df, log1p(1.0 / df), 1.0 / (df + 1.0)
    (first, second), (own_first, own_second) = stirling_slopes(half + 0.5), stirling_slopes(half)
    slope[1] = 0.5 * (first - own_first + step - inverse)
    bend[1] = 0.25 * (own_second - second) + 0.5 * inverse * inverse / df
    peak = stirling_remainder(half + 0.5) - stirling_remainder(half) + (half * step - 0.5)
    return peak + scale_term(y, shared, slope, bend)


class Student(Measured):
    name = "student"
    title = "Robust regression with Student-t errors"
    positives = ("sigma", "df")
    concave = False
    row = staticmethod(_row)
    shared_term = staticmethod(_shared_term)

    def describe(self, outcome: str) -> str:
        return f"the centre of {outcome}"

    def noise(self, levels: Floats, shared: Floats) -> Floats:
        from credo.distributions.continuous.student_t import StudentT

        return np.asarray(StudentT(shared[1], 0.0, 1.0).quantile(levels))

    def _draw_noise(
        self, shape: tuple[int, ...], shared: Floats, rng: np.random.Generator
    ) -> Floats:
        return rng.standard_t(np.minimum(shared[1], ENDLESS), shape)
