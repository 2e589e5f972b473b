"""Poisson regression."""

from typing import Any

import numpy as np

from credo.families.counts import Counts
from credo.numerics.arrays import Floats
from credo.numerics.compiling import jitable
from credo.numerics.primitives import Value, exp


@jitable
def _row(y: Value, log_y: Value, x: Any, slope: Any, bend: Any) -> Value:
    eta = x[0]
    mean = exp(eta)
    slope[0] = y - mean
    if bend is not None:
        bend[0] = mean
    return y * (eta - log_y) + (y - mean)


class Poisson(Counts):
    name = "poisson"
    title = "Poisson regression"
    noise_known = True
    row = staticmethod(_row)

    def _rates(self, mean: Floats, shared: Floats, rng: np.random.Generator) -> Floats:
        return mean
