"""Maximum likelihood for a location, a scale and perhaps a shape, by Newton's method."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from credo.numerics.arrays import Floats
from credo.numerics.compiling import jitable
from credo.numerics.linalg.curvature import Curvature
from credo.numerics.optimize.newton import find_mode
from credo.numerics.optimize.objective import Continued, Expansion
from credo.numerics.primitives import Value
from credo.statistics.moments import Tally

Surface = Callable[[Floats], tuple[float, Floats, Floats]]
"""The mean log-likelihood at (loc, log scale, ...), with its gradient and Hessian.

Derivatives in loc are per unit of the current scale, so that steps do not depend on units.
"""

SKETCH_SIZE = 256
_MAX_STEP = 2.0
_ROWS = 1e8  # The search judges distances in the sds of so many rows, whatever their number.


@jitable
def chain_terms(z: Value, first: Value, second: Value) -> tuple[Value, Value, Value, Value, Value]:
    """What derivatives in loc and log scale need, from those of -log density in z."""
    return first, first * z, second, second * z, second * z * z


def chain(means: list[float]) -> tuple[list[float], list[list[float]]]:
    """The gradient and Hessian in loc and log scale, from the means of ``chain_terms``."""
    first, first_z, second, second_z, second_z2 = means
    across = -(second_z + first)
    return [first, first_z - 1], [[-second, across], [across, -(second_z2 + first_z)]]


def robust_start(sketch: Tally, loc: float | None, fallback: float) -> tuple[float, float]:
    """The median, unless ``loc`` is fixed, and the median of the distances from it above 0."""
    centre = float(sketch.quantiles(0.5)) if loc is None else loc
    distances = abs(sketch.values - centre)
    order = np.argsort(distances)[int(distances.min() == 0) :]
    if not len(order):
        return centre, fallback
    return centre, float(Tally(distances[order], sketch.weights[order]).quantiles(0.5))


@dataclass(frozen=True, eq=False)
class _Restricted:
    """A surface over its ``free`` coordinates, with the location in scales from its ``start``."""

    surface: Surface
    start: Floats
    free: list[int]
    concave: bool = False
    cost = 1.0

    def whole(self, moves: Floats) -> Floats:
        point = np.zeros(len(self.start))
        point[self.free] = moves
        point[0] *= math.exp(self.start[1])
        return point + self.start

    def expand(self, moves: Floats) -> Continued:
        height, gradient, hessian = self.surface(point := self.whole(moves))
        sizes, axes = np.linalg.eigh(np.nan_to_num(-hessian[self.free][:, self.free]))
        units = np.where(np.array(self.free) == 0, np.exp(self.start[1] - point[1]), 1.0)
        # Away from a mode, the size of the curvature still gives a step that leads uphill.
        root = units[:, None] * axes * np.sqrt(_ROWS * np.maximum(abs(sizes), 1e-15))
        gradient, curvature = _ROWS * units * gradient[self.free], Curvature.dense(root @ root.T)
        nearby = replace(self, concave=bool((sizes > 0).all()))
        return Continued(Expansion(_ROWS * height, gradient, curvature), nearby)


class SurfaceMode(NamedTuple):
    """Where a search ended, its height there, and whether it ``converged``."""

    point: Floats
    height: float
    converged: bool


def maximise(
    surface: Surface,
    start: Floats,
    free: list[int],
    strayed: Callable[[Floats], bool] = lambda point: False,
) -> SurfaceMode:
    """Move the ``free`` coordinates, and give up once they have ``strayed``."""
    target = _Restricted(surface, start, free)
    mode = find_mode(
        target,
        np.zeros(len(free)),
        np.where(np.array(free) == 0, math.inf, _MAX_STEP),
        # The location cannot be set more finely than its own rounding.
        enough=_ROWS * (1e-22 + (4 * math.ulp(start[0]) / math.exp(start[1])) ** 2 * (0 in free)),
        strayed=lambda moves: strayed(target.whole(moves)),
    )
    concave = isinstance(mode.nearby, _Restricted) and mode.nearby.concave
    # The scale may be running to 0 along a stretch that is level to within rounding.
    level = 1 in free and not mode.sds[free.index(1)] < 1
    converged = mode.ending == "converged" and concave and not level
    return SurfaceMode(target.whole(mode.point), mode.value / _ROWS, converged or not free)
