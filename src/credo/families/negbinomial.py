"""Negative binomial regression: the variance is mean + mean² / shape."""

from credo.distributions.continuous.log_normal import LogNormal
from credo.distributions.counts.negative_binomial import NegativeBinomial
from credo.families.base import Parameter
from credo.families.counts import CountOutcome, log_count, poisson_peak
from credo.numerics.arrays import Floats
from credo.numerics.autodiff.functions import log_ratio, stirling_remainder
from credo.numerics.autodiff.tails import log_beta_tail
from credo.numerics.primitives import Value, exp, log, log1p


class NegativeBinomialFamily(CountOutcome):
    name = "negbinomial"
    title = "Negative binomial regression"
    parameters = (Parameter("shape", lambda unit: LogNormal(1.0, 2.0), limit="poisson"),)

    def log_density(self, y: Value, eta: Value, shape: Value) -> Value:
        mean, total = exp(eta), y + shape
        fall = total * log_ratio((mean - y) / total, (mean + shape) / total)
        peak = stirling_remainder(total) - stirling_remainder(shape) - 0.5 * log1p(y / shape)
        return y * (eta - log_count(y)) - fall + peak + poisson_peak(y)

    def log_tail(self, y: Value, side: Value, eta: Value, shape: Value) -> Value:
        return log_beta_tail(eta - log(y + 1.0), log(y + 1.0), log(shape), -side)

    def distribution(self, mean: Floats, shape: Floats) -> NegativeBinomial:
        return NegativeBinomial(shape, mean=mean)
