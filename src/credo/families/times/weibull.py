"""Weibull regression: P(y > t) = exp(-(t / exp(η))^shape)."""

from credo.distributions.continuous.weibull import Weibull
from credo.families.times.accelerated import SHAPE, Accelerated
from credo.numerics.arrays import Floats
from credo.numerics.autodiff.functions import log_gumbel_tail
from credo.numerics.primitives import Value, exp


class WeibullFamily(Accelerated):
    name = "weibull"
    proportional_hazards = True
    title = "Weibull regression"
    parameters = (SHAPE,)
    typical = "scale"
    link_gives_mean = False

    def log_noise(self, z: Value) -> Value:
        return z - exp(z)

    def log_noise_tail(self, z: Value, side: Value) -> Value:
        return log_gumbel_tail(z, side)

    def distribution(self, scale: Floats, shape: Floats) -> Weibull:
        return Weibull(shape, scale)
