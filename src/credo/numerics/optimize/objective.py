"""What Newton's method asks of a function."""

from typing import NamedTuple, Protocol

from credo.numerics.arrays import Floats
from credo.numerics.linalg.curvature import Curvature


class Expansion(NamedTuple):
    """A log density at one point, with its gradient and minus its Hessian."""

    value: float
    gradient: Floats
    curvature: Curvature


class Curved(Protocol):
    """A log density whose curvature is known, which is all that finding a mode needs."""

    @property
    def cost(self) -> float:
        """Rough seconds for one point's gradient, reckoned from sizes so that runs repeat."""

    def expand(self, point: Floats) -> Expansion:
        """The expansion at one point. The curvature need not be positive definite there."""
