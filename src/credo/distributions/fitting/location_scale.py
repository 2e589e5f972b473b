"""Maximum likelihood for a location, a scale and perhaps a shape, by Newton's method."""

import math
from collections.abc import Callable

import numpy as np

from credo.numerics.arrays import Floats
from credo.numerics.compiling import jitable
from credo.numerics.primitives import Value
from credo.statistics.moments import Tally

Surface = Callable[[Floats], tuple[float, Floats, Floats]]
"""The mean log-likelihood at (loc, log scale, ...), with its gradient and Hessian.

Derivatives in loc are per unit of the current scale, so that steps do not depend on units.
"""

SKETCH_SIZE = 256
_MOST_STEPS = 200
_LONGEST_STEP = 2.0


@jitable
def chain_terms(z: Value, pull: Value, bend: Value) -> tuple[Value, Value, Value, Value, Value]:
    """What derivatives in loc and log scale need, from those of -log density in z."""
    return pull, pull * z, bend, bend * z, bend * z * z


def chain(means: list[float]) -> tuple[list[float], list[list[float]]]:
    """The gradient and Hessian in loc and log scale, from the means of ``chain_terms``."""
    pull, pull_z, bend, bend_z, bend_z2 = means
    across = -(bend_z + pull)
    return [pull, pull_z - 1], [[-bend, across], [across, -(bend_z2 + pull_z)]]


def robust_start(sketch: Tally, loc: float | None, fallback: float) -> tuple[float, float]:
    """The median, unless ``loc`` is fixed, and the median of the distances from it above 0."""
    centre = float(sketch.quantiles(0.5)) if loc is None else loc
    distances = abs(sketch.values - centre)
    order = np.argsort(distances)[int(distances.min() == 0) :]
    if not len(order):
        return centre, fallback
    return centre, float(Tally(distances[order], sketch.weights[order]).quantiles(0.5))


def climb(
    surface: Surface, start: Floats, free: list[int], strayed: Callable[[Floats], bool]
) -> tuple[Floats, float, bool]:
    """The point reached by moving the ``free`` coordinates, its height, and whether it is a peak.

    The climb is given up once it has ``strayed``.
    """
    point, block = start, np.ix_(free, free)
    height, gradient, hessian = surface(point)
    for _ in range(_MOST_STEPS):
        if not free or not math.isfinite(height + hessian.sum()):
            return point, height, not free
        curvatures, axes = np.linalg.eigh(-hessian[block])
        # Away from a peak, the size of the curvature still gives a step that leads uphill.
        step = np.zeros(len(point))
        step[free] = axes @ (gradient[free] @ axes / np.maximum(abs(curvatures), 1e-15))
        length, promised = abs(step).max(), gradient @ step
        scale = math.exp(point[1])
        step[0] *= scale
        # The location cannot be set more finely than its own rounding.
        settled = length < 1e-7 + 4 * math.ulp(point[0]) / scale or promised < 1e-22
        if settled:
            return point + step * (length < 1e-3), height, bool(curvatures[0] > 0)
        if length > _LONGEST_STEP and abs(step[1:]).max() > _LONGEST_STEP:
            step *= _LONGEST_STEP / abs(step[1:]).max()
        for _ in range(60):
            trial = surface(point + step)
            if trial[0] >= height - 1e-14 * (1 + abs(height)):
                break
            step /= 2
        else:
            break
        point, (height, gradient, hessian) = point + step, trial
        if strayed(point):
            break
    return point, height, False
