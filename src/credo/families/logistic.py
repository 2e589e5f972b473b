"""Logistic regression: P(event) = 1 / (1 + exp(-η))."""

from credo.families.binary import Binary
from credo.families.links import LOGIT
from credo.numerics.autodiff.functions import log_logistic
from credo.numerics.primitives import Value


class LogisticFamily(Binary):
    name = "logistic"
    title = "Logistic regression"
    link = LOGIT
    ratios = "Odds ratios"

    def log_chance(self, eta: Value, sign: Value) -> Value:
        return log_logistic(sign * eta)
