"""Gamma regression: the mean is exp(η), and the variance is mean² / shape."""

from credo.distributions.continuous.gamma import Gamma
from credo.distributions.continuous.log_normal import LogNormal
from credo.families.base import POSITIVES, Parameter, RegressionFamily
from credo.families.links import LOG
from credo.numerics.arrays import Floats
from credo.numerics.autodiff.functions import stirling_remainder
from credo.numerics.autodiff.tails import log_gamma_tail
from credo.numerics.primitives import Value, exp, log
from credo.numerics.special.gamma import LOG_ROOT_TWO_PI


class GammaFamily(RegressionFamily):
    name = "gamma"
    title = "Gamma regression"
    support = POSITIVES
    link = LOG
    parameters = (Parameter("shape", lambda unit: LogNormal(1.0 + log(unit), 2.0), se_power=2),)
    options = ("precisions",)
    ratios = "Ratios of means"
    has_tails = costly_tails = True

    def log_density(self, y: Value, eta: Value, shape: Value, se: Value = 1.0) -> Value:
        residual, shape = log(y) - eta, shape / se**2
        peak = 0.5 * log(shape) - stirling_remainder(shape)
        return shape * (residual + 1.0 - exp(residual)) + peak - log(y) - LOG_ROOT_TWO_PI

    def log_tail(self, y: Value, side: Value, eta: Value, shape: Value, se: Value = 1.0) -> Value:
        return log_gamma_tail(log(y) - eta, log(shape / se**2), side)

    def distribution(self, mean: Floats, shape: Floats, se: Value = 1.0) -> Gamma:
        return Gamma(shape / se**2, rate=shape / se**2 / mean)
