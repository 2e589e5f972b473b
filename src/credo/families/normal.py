"""Linear regression with normal errors."""

from typing import Any

import numpy as np

from credo.distributions.continuous.normal import Normal as NormalDistribution
from credo.families.measured import Measured
from credo.numerics.arrays import Floats
from credo.numerics.compiling import jitable
from credo.numerics.primitives import Value, log


@jitable
def _row(y: Value, aid: Value, x: Any, slope: Any, bend: Any) -> Value:
    inverse = 1.0 / x[1]
    z = (y - x[0]) * inverse
    slope[0], slope[1] = z * inverse, z * z * inverse
    if bend is not None:
        square = inverse * inverse
        bend[0], bend[2], bend[3] = square, 2.0 * z * square, 3.0 * z * z * square
    return -0.5 * z * z


@jitable
def scale_term(y: Value, shared: Any, slope: Any, bend: Any) -> Value:
    """-log sigma."""
    inverse = 1.0 / shared[0]
    slope[0], bend[0] = -inverse, -inverse * inverse
    return log(inverse)


class Normal(Measured):
    name = "normal"
    title = "Linear regression"
    positives = ("sigma",)
    quadratic = True
    row = staticmethod(_row)
    shared_term = staticmethod(scale_term)

    def noise(self, levels: Floats, shared: Floats) -> Floats:
        return np.asarray(NormalDistribution(0.0, 1.0).quantile(levels))

    def _draw_noise(
        self, shape: tuple[int, ...], shared: Floats, rng: np.random.Generator
    ) -> Floats:
        return rng.standard_normal(shape)
