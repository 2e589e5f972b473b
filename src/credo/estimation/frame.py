"""A density as the engine sees it: about a centre, along axes that are each about one sd long.

Along such axes, differences of fourth order give derivatives to about eight figures, however
unlike or correlated the parameters are. So a family needs no formulas but its own.
"""

import math
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from credo.estimation.density import Density
from credo.numerics.arrays import Floats
from credo.numerics.linalg.curvature import Curvature
from credo.numerics.optimize.objective import Expansion

_STEP, _SHORT_STEP = 0.02, 1e-4
_MULTIPLES = np.array([-2.0, -1.0, 1.0, 2.0])
_FIRST = np.array([1.0, -8.0, 8.0, -1.0]) / 12
_SECOND = np.array([-1.0, 16.0, 16.0, -1.0]) / 12
_LONGEST_MOVE = 3.0  # In a bounded coordinate, which is like a logarithm.


@dataclass(frozen=True, eq=False)
class Frame:
    """A ``Target`` over z, for the point ``centre + axes @ z``. A row of zeros pins its entry."""

    density: Density
    centre: Floats
    axes: Floats

    @classmethod
    def about(cls, density: Density, centre: Floats) -> "Frame":
        """A first guess, which pins each coordinate that is at a bound."""
        axes = np.eye(len(centre))[:, np.isfinite(centre)]
        return cls(density, centre, axes / math.sqrt(1 + density.model.weight))

    @property
    def size(self) -> int:
        return int(self.axes.shape[1])

    @property
    def cost(self) -> float:
        return self.density.model.cost * (2 if self.density.model.has_slopes else 1 + self.size)

    @property
    def reach(self) -> Floats:
        """How far one step of a search may go along each axis."""
        return _LONGEST_MOVE / self._bounded_lengths(self.axes)

    @property
    def rounding(self) -> float:
        """About how far rounding can move the log density, which is a sum over the rows."""
        return 1e-15 * self.density.model.weight

    @cached_property
    def _steps(self) -> Floats:
        """Many rows add to the rounding, but also keep the density quadratic over more sds."""
        longest = _STEP * max(self.density.model.weight / 1e4, 1.0) ** (1 / 3)
        return np.asarray(np.clip(0.1 * _STEP / abs(self.axes).max(axis=0), _STEP, longest))

    def _bounded_lengths(self, axes: Floats) -> Floats:
        return np.asarray(abs(axes[self.density.bounded]).max(axis=0, initial=1e-300))

    def points(self, z: Floats) -> Floats:
        return self.centre[:, None] + self.axes @ z

    def value(self, z: Floats) -> Floats:
        return self.density.value(self.points(z))

    def _slopes(self, z: Floats) -> Floats:
        slopes = self.density.slopes(self.points(z))
        moving = self.axes.any(axis=1)
        return self.axes[moving].T @ slopes[moving]

    def gradient(self, points: Floats) -> tuple[Floats, Floats]:
        if self.density.model.has_slopes:
            return self.value(points), self._slopes(points)
        # One side will do, as the sampler stays exact under any force that depends on z alone.
        step = max(10 * _SHORT_STEP, math.sqrt(self.rounding))
        steps = np.eye(self.size, self.size + 1, 1) * step
        values = self.value((points[:, None] + steps[..., None]).reshape(self.size, -1))
        values = values.reshape(self.size + 1, -1)
        return values[0], (values[1:] - values[0]) / step

    def expand(self, point: Floats) -> Expansion:
        return self._expand(point) if point.any() else self.at_centre

    @cached_property
    def at_centre(self) -> Expansion:
        return self._expand(np.zeros(self.size))

    def _expand(self, point: Floats) -> Expansion:
        size, here = self.size, point[:, None]
        if self.density.model.has_slopes:
            steps = _SHORT_STEP * np.eye(size)
            slopes = self._slopes(np.hstack([here - steps, here + steps, here]))
            bends = (slopes[:, :size] - slopes[:, size:-1]) / (4 * _SHORT_STEP)
            return Expansion(self.value(here)[0], slopes[:, -1], Curvature.dense(bends + bends.T))
        steps = self._steps
        values = self.value(here + steps[:, None] * _stencil(size))
        rises = (values[1:] - values[0]).reshape(size, size, 4)
        # Along the sum of two axes, the bend is each one's own plus twice the mixed derivative.
        along = -rises @ _SECOND
        own = along.diagonal()
        bends = ((along - own - own[:, None]) / 2 + np.diag(1.5 * own)) / np.outer(steps, steps)
        return Expansion(values[0], _FIRST @ rises.diagonal() / steps, Curvature.dense(bends))

    def whitened(self) -> "Frame":
        """The frame at this centre whose curvature is near the identity, or as near as is safe."""
        frame = self
        for _ in range(12):
            curvature = frame.at_centre.curvature.head
            if not np.isfinite(curvature).all():
                frame = Frame(frame.density, frame.centre, frame.axes / 30)
                continue
            sizes, directions = np.linalg.eigh(curvature)
            # Rounding hides a curvature far below the largest, until a later round.
            sizes = np.maximum(abs(sizes), 1e-8 * max(abs(sizes).max(), 1.0))
            axes = frame.axes @ directions
            growth = np.minimum(sizes**-0.5, 1 / self._bounded_lengths(axes))
            if growth.min() > 0.3 and growth.max() < 3:
                break
            frame = Frame(frame.density, frame.centre, axes * growth)
        return frame

    def pinning(self, coordinate: int, value: float) -> "Frame":
        """The frame with one axis fewer, in which ``coordinate`` stays at ``value``."""
        centre, row = self.centre.copy(), self.axes[coordinate]
        centre[coordinate] = value
        across = np.linalg.qr(row[:, None], mode="complete").Q[:, 1:]
        axes = self.axes @ across
        axes[coordinate] = 0.0
        return Frame(self.density, centre, axes)


@cache
def _stencil(size: int) -> Floats:
    """The centre, then four points along each axis and each sum of two."""
    axes = np.eye(size)
    directions = np.minimum(axes[:, :, None] + axes[:, None, :], 1.0)
    points = (directions[..., None] * _MULTIPLES).reshape(size, -1)
    return np.hstack([np.zeros((size, 1)), points])
