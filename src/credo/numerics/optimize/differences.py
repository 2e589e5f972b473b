"""Derivatives by finite differences, along axes that are each about one sd long.

Along such axes, differences of fourth order are good to about eight figures, however unlike or
correlated the coordinates are. An expansion refits the axes if it must, and hands them on.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache, cached_property

import numpy as np

from credo.numerics.arrays import Floats
from credo.numerics.linalg.curvature import Curvature, Factor
from credo.numerics.optimize.objective import Continued, Expansion

_SHORT_STEP = 1e-4
_RULES = {4: (0.02, np.array([8.0, -1.0]) / 12), 8: (0.2, np.array([672, -168, 32, -3]) / 840)}
"""For each order, the step and the first derivative's weights at 1, 2, … steps ahead."""


@dataclass(frozen=True, eq=False)
class Differenced:
    """A function with ``values`` at columns of points, and perhaps an ``exact_gradient`` there.

    ``axes`` is an upper triangle: a guess at the root of the inverse curvature. No axis grows to
    move a coordinate further than its ``longest``. ``terms`` is how many the function sums.
    """

    values: Callable[[Floats], Floats]
    axes: Floats
    longest: Floats | float = math.inf
    terms: float = 1.0
    cost: float = 0.0
    exact_gradient: Callable[[Floats], tuple[Floats, Floats]] | None = None
    order: int = 4
    """8 takes longer steps and gains two figures, where the function is smooth for an sd around."""

    @property
    def rounding(self) -> float:
        return 1e-15 * self.terms

    @cached_property
    def _inverse(self) -> Floats:
        return np.linalg.inv(self.axes).astype(np.float64, copy=False)

    def gradient(self, points: Floats) -> tuple[Floats, Floats]:
        """To first order only, as HMC stays exact under any force that depends on the point."""
        if self.exact_gradient:
            return self.exact_gradient(points)
        size, step = len(points), max(10 * _SHORT_STEP, math.sqrt(self.rounding))
        moves = self.axes @ np.eye(size, size + 1, 1) * step
        values = self.values((points[:, None] + moves[..., None]).reshape(size, -1))
        values = values.reshape(size + 1, -1)
        return values[0], self._inverse.T @ (values[1:] - values[0]) / step

    def expand(self, point: Floats) -> Continued:
        if not len(point):
            value = float(self.values(point[:, None])[0])
            return Continued(Expansion(value, point, Curvature.dense(self.axes)), self)
        refitted = self
        for _ in range(12):
            used = refitted
            value, gradient, matrix = used._along_axes(point)
            if not math.isfinite(value):
                break
            if not np.isfinite(matrix).all():
                refitted = replace(used, axes=used.axes / 30)
                continue
            sizes, directions = np.linalg.eigh(matrix)
            # Rounding hides a curvature far below the largest, until a later round.
            sizes = np.maximum(abs(sizes), 1e-8 * max(abs(sizes).max(), 1.0))
            axes = used.axes @ directions
            growth = np.minimum(sizes**-0.5, 1 / (abs(axes.T) / self.longest + 1e-300).max(axis=1))
            if growth.min() > 0.3 and growth.max() < 3:
                break
            refitted = replace(used, axes=_triangle(axes * growth))
        curvature = _Whitened(
            matrix, np.empty((0, len(point))), np.empty((0, 1, 1)), axes=used.axes
        )
        return Continued(Expansion(value, used._inverse.T @ gradient, curvature), refitted)

    def _along_axes(self, point: Floats) -> tuple[float, Floats, Floats]:
        """The value, and the gradient and minus the Hessian per unit of each axis."""
        size, here, axes = len(point), point[:, None], self.axes
        if self.exact_gradient:
            moves = _SHORT_STEP * axes
            values, gradients = self.exact_gradient(np.hstack([here - moves, here + moves, here]))
            gradients = axes.T @ gradients
            half = (gradients[:, :size] - gradients[:, size:-1]) / (4 * _SHORT_STEP)
            return float(values[-1]), gradients[:, -1], half + half.T
        # Many terms add to the rounding, but also keep the function quadratic over more sds.
        step, weights = _RULES[self.order]
        longest = step * max(self.terms / 1e4, 1.0) ** (1 / 3)
        steps = np.minimum(np.maximum(0.1 * step / abs(axes).max(axis=0), step), longest)
        values = self.values(here + axes * steps @ _stencil(size, len(weights)))
        behind, ahead = (values[1:] - values[0]).reshape(2, size, size, -1)
        # Along the sum of two axes, the curvature is each one's own plus twice the mixed one.
        along = -(ahead + behind) @ (2 * weights / np.arange(1, len(weights) + 1))
        own = along.diagonal()
        matrix = ((along - own - own[:, None]) / 2 + np.diag(1.5 * own)) / np.outer(steps, steps)
        return float(values[0]), weights @ (ahead - behind).diagonal() / steps, matrix


@dataclass(slots=True)
class _Whitened(Curvature):
    """A curvature per unit of some ``axes``, which keeps digits that correlations would lose."""

    axes: Floats = field(kw_only=True)

    def plus_diagonal(self, values: Floats) -> Curvature:
        return replace(self, head=self.head + np.diag(values))

    def factor(self) -> Factor | None:
        own = Curvature.factor(self)
        return own and Factor(own.head @ self.axes.T, own.cross, own.blocks)


def _triangle(axes: Floats) -> Floats:
    """The upper triangle U, of positive diagonal, with U Uᵀ = axes axesᵀ."""
    upper = np.asarray(np.linalg.qr(axes[::-1].T, mode="r")).T[::-1, ::-1]
    return np.asarray(upper * np.copysign(1.0, upper.diagonal()))


@cache
def _stencil(size: int, reach: int) -> Floats:
    """The centre, then points behind it and ahead along each axis and each sum of two."""
    axes = np.eye(size)
    directions = np.minimum(axes[:, :, None] + axes[:, None, :], 1.0)
    points = (directions[..., None] * np.arange(1, reach + 1)).reshape(size, -1)
    return np.hstack([np.zeros((size, 1)), -points, points])
