"""Lognormal regression: log y is Normal(η, sigma)."""

import numpy as np

from credo.distributions.continuous.log_normal import LogNormal
from credo.families.times.accelerated import SIGMA, Accelerated
from credo.numerics.arrays import Floats
from credo.numerics.autodiff.functions import log_normal_cdf
from credo.numerics.primitives import Value
from credo.numerics.special.gamma import LOG_ROOT_TWO_PI


class LogNormalFamily(Accelerated):
    name = "lognormal"
    title = "Lognormal regression"
    parameters = (SIGMA,)
    options = ("precisions",)
    ratios = "Ratios of medians"
    link_gives_mean = False

    def steepness(self, sigma: Value) -> Value:
        return 1.0 / sigma

    def log_noise(self, z: Value) -> Value:
        return -0.5 * (z * z) - LOG_ROOT_TWO_PI

    def log_noise_tail(self, z: Value, side: Value) -> Value:
        return log_normal_cdf(-side * z)

    def distribution(self, median: Floats, sigma: Floats, se: Value = 1.0) -> LogNormal:
        return LogNormal(np.log(median), sigma * se)
