"""Robust regression with Student-t errors."""

import numpy as np

from credo.distributions.continuous.gamma import Gamma
from credo.distributions.continuous.student_t import StudentT
from credo.families.base import ENDLESS, Inputs, Known, Parameter
from credo.families.location_scale import SIGMA, LocationScale
from credo.numerics.arrays import Floats
from credo.numerics.autodiff.functions import log_ratio, stirling_remainder
from credo.numerics.autodiff.tails import log_student_tail
from credo.numerics.primitives import Value, log, log1p
from credo.numerics.special.gamma import LOG_ROOT_TWO_PI

DF = Parameter("df", lambda unit: Gamma(2.0, rate=0.1), typical=5.0, limit="normal")


class StudentFamily(LocationScale):
    name = "student"
    title = "Robust regression with Student-t errors"
    parameters = (SIGMA, DF)
    centre = "centre"
    log_concave = False
    costly_tails = True

    def log_noise(self, z: Value, df: Value) -> Value:
        excess, half = z * z / df, 0.5 * df
        peak = stirling_remainder(half + 0.5) - stirling_remainder(half)
        peak += half * log1p(1.0 / df) - 0.5
        return -(half + 0.5) * log_ratio(excess, 1.0 + excess) + peak - LOG_ROOT_TWO_PI

    def log_noise_tail(self, z: Value, side: Value, df: Value) -> Value:
        return log_student_tail(z, log(df), side)

    def distribution(self, mean: Floats, sigma: Floats, df: Floats, se: Value = 1.0) -> StudentT:
        return StudentT(df, mean, sigma * se)

    def row_weight(self, y: Floats, inputs: Inputs, known: Known) -> Floats:
        z, df = (y - inputs[0]) / self.spread(inputs, known), inputs[2].clip(0, ENDLESS)
        return np.asarray((df + 1.0) / (df + z * z))
