"""The Laplace approximation to the density that is left when group effects are integrated out."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, cast

import numpy as np

from credo.inference.log_posterior import LogPosterior
from credo.inference.target import BlockDiagonal, Quadratic, TargetSum
from credo.numerics.arrays import Flags, Floats, Integers
from credo.numerics.linalg.curvature import Curvature, Factor
from credo.numerics.optimize.newton import Mode, find_mode
from credo.numerics.optimize.objective import Continued, Expansion, Held
from credo.numerics.simd.vectors import padded
from credo.numerics.threads import ranges
from credo.regression.random_effects.scales import GroupScales

MOST_STEPS = 60
"""For the inner and the outer search, whose costs multiply."""

_MOST_CAREFUL = 60
_NUDGE = 3e-3  # In sds, for third derivatives as second differences of the gradient.
_STEP = 1e-4  # For the outer curvature, as differences of the outer gradient.


class Evaluation(NamedTuple):
    """The marginal at one point, with the effects' precisions and the inner mode."""

    value: float
    gradient: Floats
    precisions: list[Floats]
    mode: Mode
    curvature: Curvature


@dataclass(frozen=True, eq=False)
class Marginal:
    """A curved density over the joint target's ``outer`` coordinates, then those of the scales.

    Every other coordinate is integrated out, around a mode that is sought from ``inner``.
    ``anchor`` is the precision of a faint pull towards 0, which gives a bounded parameter a finite
    mode where the likelihood is highest at a limit. The curvature among the outer coordinates
    leaves out the determinant's, unless ``careful``.
    """

    joint: LogPosterior
    scales: GroupScales
    outer: Integers
    inner: Floats
    anchor: float = 0.0
    careful: bool = False

    cost = math.inf

    @cached_property
    def blocks(self) -> list[Integers]:
        """Each grouping's coordinates as (groups, width), with the tail last."""
        layout = self.scales.layout
        fixed = layout.model.size - len(self.inner)
        return [layout.index[block.positions] - fixed for block in layout.groupings]

    @cached_property
    def bounded(self) -> Flags:
        limited = np.isin(self.outer, self.joint.parameters.bounds.which)
        return np.append(limited, np.ones(self.scales.size, dtype=bool))

    @property
    def quadratic(self) -> bool:
        return self.scales.layout.model.has_sufficient_statistics

    def maximise(self, scales: Floats, enough: float) -> tuple["Marginal", Mode]:
        """The mode above these coordinates of the scales, and the marginal that starts there."""
        max_step = np.append(self.joint.parameters.max_step[self.outer], [1.5] * len(scales))
        start = np.append(self.inner[self.outer], scales)
        mode = find_mode(self, start, max_step, enough, MOST_STEPS // 2)
        if mode.ending == "failed" and math.isfinite(mode.value):
            careful = cast(Marginal, mode.nearby or self).with_care()
            mode = find_mode(careful, mode.point, max_step, enough, MOST_STEPS // 2)
        return cast(Marginal, mode.nearby or self), mode

    def with_care(self) -> "Marginal":
        """Take all of the curvature from differences, unless there are very many coordinates."""
        return replace(self, careful=len(self.bounded) <= _MOST_CAREFUL)

    def log_prior(self, point: Floats) -> float:
        """That of the scales alone."""
        return float(self.scales.roots(point[len(self.outer) :, None]).log_prior[0])

    def evaluate(self, point: Floats) -> Evaluation:
        start = self.inner.copy()
        start[self.outer] = point[: len(self.outer)]
        roots = self.scales.roots(point[len(self.outer) :, None])
        inverses = [np.linalg.inv(matrix[..., 0]) for matrix in roots.matrices]
        precisions = [inverse.T @ inverse for inverse in inverses]
        prior = Quadratic(np.zeros(len(start)), BlockDiagonal(self.blocks, precisions))
        conditional = TargetSum(self.joint, prior)
        # One step reaches the inner mode of a normal model that has only effects inside.
        only_effects = len(self.outer) + sum(block.size for block in self.blocks) == len(start)
        enough = math.inf if self.quadratic and only_effects else 1e-20
        max_step = self.joint.parameters.max_step
        mode = find_mode(Held(conditional, self.outer), start, max_step, enough, MOST_STEPS)
        value, gradient, curvature = conditional.expand(mode.point)
        factor = curvature.holding(self.outer).factor()
        if mode.ending != "converged" or factor is None:
            return Evaluation(-math.inf, np.full(len(point), np.nan), precisions, mode, curvature)
        mode = Mode(mode.point, value, factor, mode.ending, mode.step)

        # The determinant moves with the outer coordinates directly, and through the inner mode.
        tilt, spreads = self._determinant(mode.point, factor)
        inner_tilt = tilt.copy()
        inner_tilt[self.outer] = 0.0
        shift = factor.solve(inner_tilt)
        outer = (gradient + tilt - curvature @ shift)[self.outer]
        value += float(roots.log_prior[0] - np.log(factor.pivots()).sum() / 2)
        in_roots = []
        for block, inverse, spread in zip(self.blocks, inverses, spreads, strict=True):
            value += len(block) * float(np.linalg.slogdet(inverse)[1])
            effects, moves = mode.point[block] @ inverse.T, shift[block] @ inverse.T
            seen = effects.T @ (effects + moves) + moves.T @ effects + inverse @ spread @ inverse.T
            in_roots.append((inverse.T @ (seen - len(block) * np.eye(len(seen))))[..., None])
        pull = self.anchor * self.bounded * point
        gradient = np.concatenate([outer, roots.chain_rule(in_roots)[:, 0]]) - pull
        return Evaluation(value - float(pull @ point) / 2, gradient, precisions, mode, curvature)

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
            directions = factor.unwhiten(white)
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
        nearby = replace(self, inner=here.mode.point)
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
            behind = nearby.evaluate(point - step).gradient if self.careful else here.gradient
            ahead = nearby.evaluate(point + step).gradient
            changes[:, column] = (behind - ahead) / (_STEP * (1 + self.careful))
        matrix[which], matrix[:, which] = changes.T, changes
        curvature = Curvature.dense((matrix + matrix.T) / 2)
        return Continued(Expansion(here.value, here.gradient, curvature), nearby)
