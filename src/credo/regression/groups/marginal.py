"""The Laplace approximation to the density that is left when group effects are integrated out."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from credo.numerics.arrays import Floats, Integers
from credo.numerics.linalg.curvature import Curvature, Factor
from credo.numerics.optimize.newton import Mode, find_mode
from credo.numerics.optimize.objective import Expansion
from credo.numerics.simd.vectors import padded
from credo.numerics.threads import ranges
from credo.regression.groups.scales import Scales
from credo.regression.search import reach
from credo.regression.target import RegressionTarget

MOST_STEPS = 60
"""For the inner and the outer search, whose costs multiply."""

_MOST_CAREFUL = 60
_NUDGE = 3e-3  # In sds, for third derivatives as second differences of the gradient.
_STEP = 1e-4  # For the outer curvature, as differences of the outer gradient.


@dataclass(frozen=True, eq=False)
class Conditional:
    """The joint target, with Normal priors on the effects and some coordinates ``held`` still.

    ``blocks`` has each grouping's coordinates as (groups, width), with the tail last.
    """

    joint: RegressionTarget
    blocks: list[Integers]
    precisions: list[Floats]
    held: Integers

    @property
    def cost(self) -> float:
        return self.joint.cost

    def whole(self, point: Floats) -> Expansion:
        """The expansion, with nothing held."""
        value, gradient, curvature = self.joint.expand(point)
        head, tail = curvature.head.copy(), curvature.blocks
        for block, precision in zip(self.blocks, self.precisions, strict=True):
            pulls = point[block] @ precision
            value -= float((pulls * point[block]).sum()) / 2
            gradient[block] -= pulls
            if block is self.blocks[-1]:
                tail = tail + precision
            else:
                head[block[:, :, None], block[:, None]] += precision
        return Expansion(value, gradient, Curvature(head, curvature.cross, tail))

    def expand(self, point: Floats) -> Expansion:
        value, gradient, curvature = self.whole(point)
        gradient[self.held] = 0.0
        return Expansion(value, gradient, curvature.holding(self.held))


class Evaluation(NamedTuple):
    """The marginal at one point, with the inner problem and its mode."""

    value: float
    gradient: Floats
    conditional: Conditional
    mode: Mode
    curvature: Curvature


class Marginal:
    """A curved density over the joint target's ``outer`` coordinates, then those of the scales.

    Every other coordinate is integrated out. ``anchor`` is the precision of a faint pull towards
    0, which gives a bounded parameter a finite mode where the likelihood is highest at a limit.
    The curvature among the outer coordinates leaves out the determinant's, unless ``careful``.
    """

    def __init__(
        self,
        joint: RegressionTarget,
        scales: Scales,
        outer: Integers,
        start: Floats,
        anchor: float = 0.0,
    ) -> None:
        self.joint, self.scales, self.outer, self.anchor = joint, scales, outer, anchor
        arrangement = joint.coordinates.arrangement
        fixed = arrangement.model.size - len(joint.coordinates.free)
        self.blocks = [arrangement.index[block.positions] - fixed for block in scales.groupings]
        self.inner, self.careful = start, False
        self.quadratic = arrangement.model.likelihood.quadratic
        # One step reaches the inner mode of a normal model that has only effects inside.
        one_step = self.quadratic and len(outer) + sum(b.size for b in self.blocks) == len(start)
        self._enough = math.inf if one_step else 1e-20
        limited = np.isin(outer, joint.coordinates.bounds.which)
        self.bounded = np.append(limited, np.ones(len(scales.free), dtype=bool))

    @property
    def cost(self) -> float:
        return math.inf

    def climb(self, scales: Floats, enough: float) -> Mode:
        """Find the mode, from these coordinates of the scales."""
        limits = np.append(reach(self.joint.coordinates)[self.outer], [1.5] * len(scales))
        start = np.append(self.inner[self.outer], scales)
        mode = find_mode(self, start, limits, enough, MOST_STEPS // 2)
        if mode.ending == "failed" and math.isfinite(mode.value):
            self.take_care()
            return find_mode(self, mode.point, limits, enough, MOST_STEPS // 2)
        return mode

    def take_care(self) -> None:
        """Take all of the curvature from differences, unless there are very many coordinates."""
        self.careful = len(self.bounded) <= _MOST_CAREFUL

    def evaluate(self, point: Floats) -> Evaluation:
        coordinates, start = point[len(self.outer) :], self.inner.copy()
        start[self.outer] = point[: len(self.outer)]
        roots = self.scales.roots(coordinates[:, None])
        inverses = [np.linalg.inv(matrix[..., 0]) for matrix in roots.matrices]
        conditional = Conditional(self.joint, self.blocks, [i.T @ i for i in inverses], self.outer)
        mode = find_mode(
            conditional, start, reach(self.joint.coordinates), self._enough, MOST_STEPS
        )
        value, gradient, curvature = conditional.whole(mode.point)
        factor = curvature.holding(self.outer).factor()
        if mode.ending != "converged" or factor is None:
            return Evaluation(-math.inf, np.full(len(point), np.nan), conditional, mode, curvature)
        mode = Mode(mode.point, value, factor, mode.ending, mode.step)

        # The determinant moves with the outer coordinates directly, and through the inner mode.
        tilt, spreads = self._determinant(mode.point, factor)
        inner_tilt = tilt.copy()
        inner_tilt[self.outer] = 0.0
        shift = factor.solve(inner_tilt)
        outer = (gradient + tilt - curvature @ shift)[self.outer]
        value += float(roots.log_prior[0] - np.log(factor.pivots()).sum() / 2)
        pulled = []
        for block, inverse, spread in zip(self.blocks, inverses, spreads, strict=True):
            value += len(block) * float(np.linalg.slogdet(inverse)[1])
            effects, moves = mode.point[block] @ inverse.T, shift[block] @ inverse.T
            seen = effects.T @ (effects + moves) + moves.T @ effects + inverse @ spread @ inverse.T
            pulled.append((inverse.T @ (seen - len(block) * np.eye(len(seen))))[..., None])
        pull = self.anchor * self.bounded * point
        slopes = np.concatenate([outer, roots.pull(pulled)[:, 0]]) - pull
        return Evaluation(value - float(pull @ point) / 2, slopes, conditional, mode, curvature)

    def _determinant(self, point: Floats, factor: Factor) -> tuple[Floats, list[Floats]]:
        """The gradient of -½ log det, and each grouping's sum of its effects' covariances.

        Both are sums over the columns of the covariance's root. No row touches two blocks of the
        tail, so one column serves them all.
        """
        head, width = len(factor.head), factor.blocks.shape[1] * bool(len(factor.blocks))
        sources = [*np.delete(np.arange(head), self.outer).tolist(), *range(head, head + width)]
        tilt, spreads = np.zeros(len(point)), [np.zeros((b.shape[1],) * 2) for b in self.blocks]
        for first, last in ranges(len(sources), 31):
            white = np.zeros((len(point), count := last - first))
            for column, source in enumerate(sources[first:last]):
                white[source if source < head else slice(source, None, width), column] = 1.0
            directions = factor.colour(white)
            for spread, block in zip(spreads, self.blocks, strict=True):
                spread += np.einsum("gik,gjk->ij", directions[block], directions[block])
            points = np.repeat(point[:, None], padded(2 * count + 1), axis=1)
            points[:, : 2 * count] += _NUDGE * np.hstack([directions, -directions])
            gradients = self.joint.gradient(points)[1]
            tilt += (gradients[:, : 2 * count] - gradients[:, -1:]).sum(axis=1) / (2 * _NUDGE**2)
        return tilt, spreads

    def expand(self, point: Floats) -> Expansion:
        here, size, outer = self.evaluate(point), len(point), self.outer
        matrix = np.eye(size)
        if not math.isfinite(here.value):
            return Expansion(here.value, here.gradient, Curvature.dense(matrix))
        self.inner = here.mode.point
        # The determinant of a normal model does not depend on its coefficients.
        differenced = self.bounded | (self.careful and not self.quadratic)
        if not differenced.all():
            columns = np.zeros((len(self.inner), len(outer)))
            columns[outer, np.arange(len(outer))] = 1.0
            mixed = here.curvature @ columns
            own, mixed[outer] = mixed[outer], 0.0
            matrix[: len(outer), : len(outer)] = own - mixed.T @ here.mode.factor.solve(mixed)
        which = np.flatnonzero(differenced)
        changes = np.zeros((size, len(which)))
        for column, at in enumerate(which.tolist()):
            step = _STEP * np.eye(1, size, at)[0]
            behind = self.evaluate(point - step).gradient if self.careful else here.gradient
            ahead = self.evaluate(point + step).gradient
            changes[:, column] = (behind - ahead) / (_STEP * (1 + self.careful))
        matrix[which], matrix[:, which] = changes.T, changes
        return Expansion(here.value, here.gradient, Curvature.dense((matrix + matrix.T) / 2))
