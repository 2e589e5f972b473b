"""Linear regression with normal errors."""

from types import MappingProxyType

from credo.distributions.continuous.normal import Normal
from credo.families.location_scale import SIGMA, LocationScale
from credo.numerics.arrays import Floats
from credo.numerics.autodiff.functions import log_normal_cdf
from credo.numerics.primitives import Value
from credo.numerics.special.gamma import LOG_ROOT_TWO_PI


class NormalFamily(LocationScale):
    name = "normal"
    title = "Linear regression"
    parameters = (SIGMA,)
    alternatives = MappingProxyType({"outliers": "student"})
    gaussian = True

    def log_noise(self, z: Value) -> Value:
        return -0.5 * (z * z) - LOG_ROOT_TWO_PI

    def log_noise_tail(self, z: Value, side: Value) -> Value:
        return log_normal_cdf(-side * z)

    def distribution(self, mean: Floats, sigma: Floats, se: Value = 1.0) -> Normal:
        return Normal(mean, sigma * se)
