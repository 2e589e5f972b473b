"""Negative binomial regression: the variance is mean + mean² / shape."""

from typing import Any

import numpy as np

from credo.families.base import ENDLESS
from credo.families.counts import Counts
from credo.numerics.arrays import Floats
from credo.numerics.compiling import jitable
from credo.numerics.primitives import Value, exp, log, log1p, where
from credo.numerics.special.gamma import stirling_remainder
from credo.numerics.special.stirling_slopes import stirling_slopes


@jitable
def _row(y: Value, log_y: Value, x: Any, slope: Any, bend: Any) -> Value:
    eta, shape = x[0], x[1]
    mean = exp(eta)
    both = 1.0 / ((mean + shape) * (y + shape))
    over_mean, over_y = both * (y + shape), both * (mean + shape)
    excess = (mean - y) * over_y
    ratio = where(abs(excess) < 0.5, 1.0 + excess, (mean + shape) * over_y)
    # Near 1, add back what rounding took from the ratio, as the Poisson limit lives there.
    lost = where(abs(excess) < 0.5, (excess - (ratio - 1.0)) * (y + shape) * over_mean, 0.0)
    log_ratio, residual = log(ratio) + lost, (y - mean) * over_mean
    slope[0], slope[1] = shape * residual, -log_ratio - residual
    if bend is not None:
        share = mean * over_mean
        bend[0] = shape * share * (y + shape) * over_mean
        bend[2], bend[3] = -residual * share, -residual * residual * over_y
    return y * (eta - log_y) - (y + shape) * log_ratio


@jitable
def _shared_term(y: Value, shared: Any, slope: Any, bend: Any) -> Value:
    """The log mass of y at mean y, less the Poisson's."""
    shape = shared[0]
    (first, second), (own_first, own_second) = stirling_slopes(y + shape), stirling_slopes(shape)
    half = 0.5 * y / (shape * (y + shape))
    slope[0] = first - own_first + half
    bend[0] = own_second - second + half * (1.0 / shape + 1.0 / (y + shape))
    return stirling_remainder(y + shape) - stirling_remainder(shape) - 0.5 * log1p(y / shape)


class NegativeBinomial(Counts):
    name = "negbinomial"
    title = "Negative binomial regression"
    positives = ("shape",)
    row = staticmethod(_row)
    shared_term = staticmethod(_shared_term)
    term_reads_y = True

    def _rates(self, mean: Floats, shared: Floats, rng: np.random.Generator) -> Floats:
        shape = np.minimum(shared[0], ENDLESS)
        rates: Floats = mean * rng.standard_gamma(shape, mean.shape) / shape
        return rates
