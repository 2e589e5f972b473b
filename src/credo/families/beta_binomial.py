"""Beta-binomial regression: each row's chance is a beta's draw, whose mean is logistic(η)."""

from types import MappingProxyType

from credo.distributions.counts.beta_binomial import BetaBinomial
from credo.families.beta import PRECISION
from credo.families.logistic import LogisticFamily
from credo.numerics.arrays import Floats
from credo.numerics.autodiff.functions import log_ratio, logistic, stirling_remainder
from credo.numerics.primitives import Value


def _excess(shape: Value, count: Value) -> Value:
    """log Γ(shape + count) - log Γ(shape) - count log shape, which vanishes as the shape grows."""
    rise = (shape + count - 0.5) * log_ratio(count / shape, 1.0 + count / shape) - count
    return rise + (stirling_remainder(shape + count) - stirling_remainder(shape))


class BetaBinomialFamily(LogisticFamily):
    name = "beta-binomial"
    title = "Beta-binomial regression"
    parameters = (PRECISION._replace(limit="logistic"),)
    alternatives = MappingProxyType({})
    needs = ("trials",)

    def log_density(self, y: Value, eta: Value, precision: Value, trials: Value) -> Value:  # type: ignore[override]
        a, b = precision * logistic(eta), precision * logistic(-eta)
        spread = _excess(a, y) + _excess(b, trials - y) - _excess(precision, trials)
        return super().log_density(y, eta, trials) + spread

    def distribution(self, chance: Floats, precision: Floats, trials: Value = 1.0) -> BetaBinomial:  # type: ignore[override]
        return BetaBinomial(trials, precision * chance, precision * (1 - chance))
