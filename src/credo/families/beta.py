"""Beta regression (Ferrari and Cribari-Neto, 2004): the mean is logistic(η)."""

from credo.distributions.continuous.beta import Beta
from credo.distributions.continuous.log_normal import LogNormal
from credo.families.base import SHARES, Parameter, RegressionFamily
from credo.families.links import LOGIT
from credo.numerics.arrays import Floats
from credo.numerics.autodiff.functions import log_gamma, log_logistic, logistic
from credo.numerics.autodiff.tails import log_beta_tail
from credo.numerics.primitives import Value, log, log1p

PRECISION = Parameter("precision", lambda unit: LogNormal(2.0, 2.0), typical=5.0)
"""The sum of the two shapes."""


class BetaFamily(RegressionFamily):
    name = "beta"
    title = "Beta regression"
    support = SHARES
    link = LOGIT
    parameters = (PRECISION,)
    ratios = "Odds ratios of the mean"
    has_tails = costly_tails = True

    def log_density(self, y: Value, eta: Value, precision: Value) -> Value:
        a, b = precision * logistic(eta), precision * logistic(-eta)
        kernel = a * log(y) + b * log1p(-y) - (log_gamma(a) + log_gamma(b))
        return kernel + log_gamma(precision) - (log(y) + log1p(-y))

    def log_tail(self, y: Value, side: Value, eta: Value, precision: Value) -> Value:
        log_a, log_b = (log(precision) + log_logistic(each) for each in (eta, -eta))
        return log_beta_tail(log(y) - log1p(-y) - eta, log_a, log_b, side)

    def distribution(self, mean: Floats, precision: Floats) -> Beta:
        return Beta(precision * mean, precision * (1 - mean))
