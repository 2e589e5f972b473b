"""What the families for counts share: the mean is exp(η).

Each log density is written as its fall from its value at mean y. So it stays small however large
the counts are, and its sum over rows loses nothing to rounding.
"""

import math
from abc import ABC

import numpy as np

from credo.families.base import COUNTS, Inputs, Known, RegressionFamily
from credo.families.links import LOG
from credo.numerics.arrays import Floats
from credo.numerics.autodiff.functions import stirling_remainder
from credo.numerics.primitives import Value, at_least, log, where
from credo.numerics.special.gamma import LOG_ROOT_TWO_PI

_LOG_MOST = math.log(1e15)  # NumPy draws no Poisson with a mean near the largest integer.


def log_count(y: Value) -> Value:
    """log y, or 0 where y is 0."""
    return log(at_least(y, 1.0))


def poisson_peak(y: Value) -> Value:
    """The Poisson log mass of y at mean y."""
    rest = stirling_remainder(at_least(y, 1.0)) + LOG_ROOT_TWO_PI + 0.5 * log_count(y)
    return where(y > 0.0, -rest, 0.0)


class CountOutcome(RegressionFamily, ABC):
    support = COUNTS
    link = LOG
    ratios = "Rate ratios"
    has_tails = costly_tails = True

    def simulate(self, inputs: Inputs, known: Known, rng: np.random.Generator) -> Floats:
        eta = inputs[0].clip(max=_LOG_MOST)
        counts = super().simulate([eta, *inputs[1:]], known, rng)
        return counts * np.exp(inputs[0] - eta) if (eta < inputs[0]).any() else counts
