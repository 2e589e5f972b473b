"""Poisson regression."""

from credo.distributions.counts.poisson import Poisson
from credo.families.counts import CountOutcome, log_count, poisson_peak
from credo.numerics.arrays import Floats
from credo.numerics.primitives import Value, exp


class PoissonFamily(CountOutcome):
    name = "poisson"
    title = "Poisson regression"
    alternatives = dict.fromkeys(["overdispersion", "excess zeros", "outliers"], "negbinomial")
    noise_known = True

    def log_density(self, y: Value, eta: Value) -> Value:
        return y * (eta - log_count(y)) + (y - exp(eta)) + poisson_peak(y)

    def distribution(self, mean: Floats) -> Poisson:
        return Poisson(mean)
