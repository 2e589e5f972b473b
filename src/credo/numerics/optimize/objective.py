"""What Newton's method asks of a function."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol, Self

from credo.numerics.arrays import Floats, Integers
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


class Continued(Expansion):
    """An expansion that hands on what was learned in making it, as a function to use ``nearby``."""

    nearby: Curved

    def __new__(cls, expansion: Expansion, nearby: Curved) -> Self:
        self = super().__new__(cls, *expansion)
        self.nearby = nearby
        return self


@dataclass(frozen=True, eq=False)
class Held:
    """A function whose ``held`` coordinates, all in the head, stay where a search starts."""

    target: Curved
    held: Integers

    @property
    def cost(self) -> float:
        return self.target.cost

    def expand(self, point: Floats) -> Expansion:
        value, gradient, curvature = self.target.expand(point)
        gradient[self.held] = 0.0
        return Expansion(value, gradient, curvature.holding(self.held))
