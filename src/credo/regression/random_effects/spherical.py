"""Random effects as a root of their covariance times standard normals, as in lme4."""

from dataclasses import dataclass, replace

import numpy as np

from credo.inference.log_posterior import LogPosterior
from credo.numerics.arrays import Floats, Integers
from credo.numerics.optimize.objective import Expansion
from credo.regression.random_effects.serial import Autoregression


@dataclass(frozen=True, eq=False)
class Spherical:
    """The joint target times its effects' prior, with each group's effects b = Λu replaced by u.

    The ``penalised`` coordinates have these ``sds`` for roots, and the last u may be ``serial``.
    ``effects`` are all of their coordinates, in order of the groupings.
    No root Λ is inverted, so a singular one loses no accuracy, as in lme4 (Bates et al., 2015).
    """

    joint: LogPosterior
    blocks: list[Integers]
    roots: list[Floats]
    penalised: Integers
    sds: Floats
    serial: Autoregression | None
    effects: Integers

    @property
    def cost(self) -> float:
        return self.joint.cost

    def _times(self, columns: Floats, matrices: list[Floats], sds: Floats) -> Floats:
        """Multiply each group's rows by its matrix, for the groupings that ``columns`` reaches."""
        out = columns.copy()
        if len(sds):
            out.T[..., self.penalised] *= sds
        for block, matrix in zip(self.blocks, matrices, strict=True):
            if (first := block.item(0)) < len(out):
                own = out[first : first + block.size].reshape(*block.shape, -1)
                own[:] = own * matrix if len(matrix) == 1 else matrix @ own
        return out

    def centred(self, columns: Floats) -> Floats:
        return self._times(columns, self.roots, self.sds)

    def spherical(self, point: Floats) -> Floats:
        inverses = [np.linalg.inv(root).astype(float) for root in self.roots]
        return self._times(point, inverses, 1 / self.sds)

    def pulled(self, gradient: Floats) -> Floats:
        return self._times(gradient, [root.T for root in self.roots], self.sds)

    def of(self, point: Floats, joint: Expansion) -> Expansion:
        """The expansion at ``point``, from the ``joint`` target's own there."""
        if not len(self.effects):
            return joint
        value, gradient, curvature = joint
        if len(self.effects) > len(curvature.cross):
            head, cross = self.pulled(self.pulled(curvature.head).T), self.pulled(curvature.cross.T)
            curvature = replace(curvature, head=head, cross=cross.T)
        if self.blocks:
            curvature = curvature.rooted(self.roots)
        gradient, effects, prior = self.pulled(gradient), point[self.effects], np.zeros(len(point))
        gradient[self.effects] -= effects
        prior[self.effects] = 1.0
        value, curvature = value - effects.dot(effects) / 2, curvature.plus_diagonal(prior)
        if not self.serial:
            return Expansion(value, gradient, curvature)
        excess, height = self.serial.excess(curvature)
        fall = excess @ point
        return Expansion(value + height - point.dot(fall) / 2, gradient - fall, curvature + excess)

    def expand(self, point: Floats) -> Expansion:
        return self.of(point, self.joint.expand(self.centred(point)))
