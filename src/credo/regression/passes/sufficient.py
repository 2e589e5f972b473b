"""The normal log likelihood from sums of squares, whose cost no longer depends on the rows."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from credo.numerics.arrays import Floats
from credo.numerics.linalg.curvature import Curvature
from credo.numerics.linalg.matrices import Affine, identity, thinnest
from credo.numerics.optimize.objective import Expansion
from credo.numerics.simd.vectors import aligned_empty
from credo.regression.passes.likelihood import LogLikelihood
from credo.regression.passes.shared_term import SharedTerm


@dataclass(frozen=True, eq=False)
class SufficientStatistics:
    """A target in θ. ``around`` expands minus half the sum of squares at ``best``, its peak."""

    best: Floats
    around: Expansion
    shared_term: SharedTerm

    @classmethod
    def of(cls, rows: LogLikelihood) -> "SufficientStatistics":
        model = rows.layout.model
        # Groups with few rows leave effects barely determined, and far from where they will be.
        ridge = 1e-4 if rows.layout.crossed else 1e-7 if model.scaled else 1e-11
        best, around = least_squares(np.zeros(model.size), rows.gram, ridge)
        if around.value > 1e-4 * rows.gram.value:
            # Nearly all of the sum has cancelled, so measure the residuals themselves.
            best, around = least_squares(best, rows.squares(best), ridge)
        return cls(best, around, rows.shared_term)

    @cached_property
    def sigma(self) -> int:
        """Its position in θ."""
        layout = self.shared_term.layout
        return int(layout.index[layout.model.scale])

    @property
    def cost(self) -> float:
        return 1e-10 * self.around.curvature.entries + 3e-9 * len(self.best)

    @property
    def noise(self) -> float:
        """The root mean square of the least residuals."""
        return math.sqrt(-2 * self.around.value / self.shared_term.weights[0])

    @property
    def spare(self) -> float:
        """The rows, less the rank of the design, which is what a faint ridge leaves to the data."""
        curvature, size = self.around.curvature, len(self.best)
        ridge = _ridge(curvature, 1e-10)
        factor = curvature.plus_diagonal(ridge).factor()
        assert factor is not None
        shares = ridge * factor.sds(identity(size)) ** 2
        return float(self.shared_term.weights[0] - round(size - shares.sum()))

    def with_weight(self, weight: float) -> "SufficientStatistics":
        """The same squares, as if they came from this many rows."""
        return replace(self, shared_term=replace(self.shared_term, weights=np.array([weight])))

    @cached_property
    def _slope(self) -> Affine:
        """The gradient of the squares' part, at a distance from ``best``."""
        return Affine(thinnest(-self.around.curvature.matrix()), self.around.gradient)

    @cached_property
    def _rounding(self) -> Floats | None:
        """A bound on it, where effects as many as the rows can take the sum of squares to 0.

        Rounded below 0, the sum would give a tiny sigma a vast density, and trap a chain.
        """
        model = self.shared_term.layout.model
        saturated = model.scaled and model.size >= model.design.rows_used
        return 1e-14 * self.around.curvature.diagonal() if saturated else None

    def _squares(self, theta: Floats) -> tuple[Floats, Floats]:
        """Minus half the sum of squares, and its gradient."""
        distance = np.subtract(theta, self.best[:, None], out=aligned_empty(theta.shape))
        start = self.around.gradient
        if theta.shape[1] > 1:
            gradient = self._slope(distance)
        else:  # A search does not repay assembling the matrix.
            gradient = start[:, None] - self.around.curvature @ distance
        rise = start.dot(distance) + np.einsum("ij,ij->j", distance, gradient)
        if self._rounding is not None:
            rise -= self._rounding @ np.square(distance)
        return self.around.value + rise / 2, gradient

    def _row_part(self, theta: Floats) -> tuple[Floats, Floats]:
        (value, gradient), precision = self._squares(theta), theta[self.sigma] ** -2.0
        value *= precision
        gradient *= precision
        gradient[self.sigma] = -2 * value / theta[self.sigma]
        return value, gradient

    def values(self, theta: Floats) -> Floats:
        scaled: Floats = self._squares(theta)[0] / np.square(theta[self.sigma])
        return scaled + self.shared_term.at(theta)

    def gradient(self, theta: Floats) -> tuple[Floats, Floats]:
        value, gradient = self._row_part(theta)
        self.shared_term.add_to_gradient(theta, value, gradient)
        return value, gradient

    def expand(self, theta: Floats) -> Expansion:
        value, gradient = (part[..., 0] for part in self._row_part(theta[:, None]))
        at, sigma = self.sigma, theta[self.sigma]
        curvature, mixed = self.around.curvature * sigma**-2.0, 2 * gradient / sigma
        mixed[at] *= 1.5
        head = len(curvature.head)
        curvature.head[at], curvature.head[:, at] = mixed[:head], mixed[:head]
        curvature.cross[:, at] = mixed[head:]
        return self.shared_term.added(theta, Expansion(float(value), gradient, curvature))


def _ridge(curvature: Curvature, share: float) -> Floats:
    diagonal = curvature.diagonal()
    return np.where(diagonal > 0, share * diagonal, 1.0)


def least_squares(point: Floats, around: Expansion, ridge: float) -> tuple[Floats, Expansion]:
    """Move an expansion of squares to its peak, or to one of them if columns are collinear."""
    curvature: Curvature = around.curvature
    factor = curvature.plus_diagonal(_ridge(curvature, ridge)).factor()
    assert factor is not None
    step = factor.solve(around.gradient)
    step += factor.solve(around.gradient - curvature @ step)  # Undoes the ridge.
    gradient = around.gradient - curvature @ step
    value = min(around.value + float(step @ (around.gradient + gradient)) / 2, 0.0)
    return point + step, Expansion(value, gradient, curvature)
