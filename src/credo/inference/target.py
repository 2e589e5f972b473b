"""What the engine asks of a log density, and the sum of one with a quadratic."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from credo.numerics.arrays import Floats, Integers
from credo.numerics.linalg.curvature import Curvature
from credo.numerics.optimize.objective import Curved, Expansion


class Density(Protocol):
    """A log density over unconstrained coordinates, up to a constant."""

    @property
    def cost(self) -> float:
        """Rough seconds for one point's gradient, reckoned from sizes so that runs repeat."""

    def gradient(self, points: Floats) -> tuple[Floats, Floats]:
        """The log density (S,) and its gradient (size, S) at the S columns of ``points``.

        The engine makes S a multiple of 16. An impossible point gives -inf or NaN.
        """


def log_densities(target: Density, points: Floats) -> Floats:
    """The values alone. A target that can save work on the gradient has a method ``values``."""
    values = getattr(target, "values", None)
    return target.gradient(points)[0] if values is None else np.asarray(values(points))


class Target(Density, Curved, Protocol):
    """A log density with both a batched gradient and a curvature."""


@dataclass(frozen=True, eq=False)
class Diagonal:
    """A precision for each coordinate, or one for them all."""

    precisions: Floats | float

    def __matmul__(self, columns: Floats) -> Floats:
        return np.asarray(np.reshape(self.precisions, (-1, 1)) * columns)

    def __add__(self, other: Curvature) -> Curvature:
        size = len(other.head) + len(other.cross)
        return other.plus_diagonal(np.broadcast_to(self.precisions, size))


@dataclass(frozen=True, eq=False)
class BlockDiagonal:
    """For each of the ``blocks`` of coordinates, (groups, width), one precision for all its groups.

    The last blocks are the tail of a curvature, and any others lie in its head.
    """

    blocks: Sequence[Integers]
    precisions: Sequence[Floats]

    def __matmul__(self, columns: Floats) -> Floats:
        product = np.zeros(columns.shape)
        for block, precision in zip(self.blocks, self.precisions, strict=True):
            product.T[:, block] = columns.T[:, block] @ precision
        return product

    def __add__(self, other: Curvature) -> Curvature:
        head = other.head.copy()
        for block, precision in zip(self.blocks, self.precisions, strict=True):
            if block[0, 0] < len(head):
                head[block[:, :, None], block[:, None]] += precision
        other = replace(other, head=head)
        return other.plus_blocks(self.precisions) if self.blocks else other


@dataclass(frozen=True, eq=False)
class Quadratic:
    """A Gaussian's log kernel. Given a ``height`` and ``slope`` at the centre, any quadratic."""

    centre: Floats
    precision: Curvature | Diagonal | BlockDiagonal
    slope: Floats | float = 0.0
    height: float = 0.0

    @property
    def cost(self) -> float:
        if isinstance(self.precision, Curvature):
            return 1e-10 * self.precision.entries
        return 0.0

    def gradient(self, points: Floats) -> tuple[Floats, Floats]:
        distances, slope = points - self.centre[:, None], np.reshape(self.slope, (-1, 1))
        gradient = slope - self.precision @ distances
        return self.height + np.einsum("ij,ij->j", distances, slope + gradient) / 2, gradient

    def expand(self, point: Floats) -> Expansion:
        assert isinstance(self.precision, Curvature)
        value, gradient = self.gradient(point[:, None])
        return Expansion(float(value[0]), gradient[:, 0], self.precision)


@dataclass(frozen=True, eq=False)
class TargetSum:
    """A target plus a quadratic: a prior, an anchor, or what stands in for other rows."""

    target: Target
    term: Quadratic

    @property
    def cost(self) -> float:
        return self.target.cost + self.term.cost

    def values(self, points: Floats) -> Floats:
        return log_densities(self.target, points) + self.term.gradient(points)[0]

    def gradient(self, points: Floats) -> tuple[Floats, Floats]:
        (value, gradient), term = self.target.gradient(points), self.term.gradient(points)
        return value + term[0], gradient + term[1]

    def expand(self, point: Floats) -> Expansion:
        value, gradient, curvature = self.target.expand(point)
        height, slope = self.term.gradient(point[:, None])
        return Expansion(
            value + float(height[0]), gradient + slope[:, 0], self.term.precision + curvature
        )


def anchored(target: Target, point: Floats, precisions: Floats | float) -> TargetSum:
    """``target`` with each coordinate tied to ``point``."""
    return TargetSum(target, Quadratic(point, Diagonal(precisions)))
