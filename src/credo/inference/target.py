"""What the engine asks of a model."""

from typing import Protocol

import numpy as np

from credo.numerics.arrays import Floats
from credo.numerics.optimize.objective import Curved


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
