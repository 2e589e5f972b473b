"""Log-logistic regression: P(y > t) = 1 / (1 + (t / exp(η))^shape)."""

from credo.distributions.continuous.log_logistic import LogLogistic
from credo.families.times.accelerated import SHAPE, Accelerated
from credo.numerics.arrays import Floats
from credo.numerics.autodiff.functions import log_logistic
from credo.numerics.primitives import Value


class LogLogisticFamily(Accelerated):
    """It predicts the median, as the mean is infinite under any draw with a shape below 1."""

    name = "loglogistic"
    title = "Log-logistic regression"
    parameters = (SHAPE,)
    centre = "median"

    def log_noise(self, z: Value) -> Value:
        return 2.0 * log_logistic(-z) + z

    def log_noise_tail(self, z: Value, side: Value) -> Value:
        return log_logistic(-side * z)

    def distribution(self, median: Floats, shape: Floats) -> LogLogistic:
        return LogLogistic(shape, median)
