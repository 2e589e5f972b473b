"""Complementary log-log regression: P(event) = 1 - exp(-exp(η))."""

from credo.families.binary import Binary
from credo.families.links import CLOGLOG
from credo.numerics.autodiff.functions import log_gumbel_tail
from credo.numerics.primitives import Value


class CloglogFamily(Binary):
    name = "cloglog"
    title = "Complementary log-log regression"
    link = CLOGLOG
    ratios = "Hazard ratios"

    def log_chance(self, eta: Value, sign: Value) -> Value:
        return log_gumbel_tail(eta, -sign)
