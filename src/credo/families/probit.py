"""Probit regression: P(event) = Φ(η)."""

from credo.families.binary import Binary
from credo.families.links import PROBIT
from credo.numerics.autodiff.functions import log_normal_cdf
from credo.numerics.primitives import Value


class ProbitFamily(Binary):
    name = "probit"
    title = "Probit regression"
    link = PROBIT

    def log_chance(self, eta: Value, sign: Value) -> Value:
        return log_normal_cdf(sign * eta)
