"""Poisson regression."""

from credo.distributions.counts.poisson import Poisson
from credo.families.counts import CountOutcome, log_count, poisson_peak
from credo.numerics.arrays import Floats
from credo.numerics.autodiff.tails import log_gamma_tail
from credo.numerics.primitives import Value, exp, log


class PoissonFamily(CountOutcome):
    name = "poisson"
    title = "Poisson regression"
    alternatives = dict.fromkeys(["overdispersion", "excess zeros", "outliers"], "negbinomial")
    noise_known = True

    def log_density(self, y: Value, eta: Value) -> Value:
        return y * (eta - log_count(y)) + (y - exp(eta)) + poisson_peak(y)

    def log_tail(self, y: Value, side: Value, eta: Value) -> Value:
        return log_gamma_tail(eta - log(y + 1.0), log(y + 1.0), -side)

    def distribution(self, mean: Floats) -> Poisson:
        return Poisson(mean)
