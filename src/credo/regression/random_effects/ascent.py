"""Newton's method on a marginal, with curvature from differences of its gradient and from BFGS."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple, cast

import numpy as np

from credo.inference.target import Quadratic
from credo.numerics.arrays import Floats
from credo.numerics.linalg.curvature import Curvature
from credo.numerics.optimize.newton import Mode, bfgs_update, find_mode
from credo.numerics.optimize.objective import Continued, Expansion
from credo.numerics.simd.vectors import padded
from credo.regression.passes.likelihood import LogLikelihood
from credo.regression.random_effects.marginal import EXACT, MOST_STEPS, Evaluation, Marginal
from credo.regression.random_effects.one_grouping import MOST_DIFFERENCED

_SHORT, _LONG = 0.1, 1.2  # Steps after which the curvature is only updated.
_NEAR = 1e-3  # As ``EXACT``, for such a step.
_FALL = 0.1
_MANY_ROWS = 100  # For each parameter.
_STEP = 1e-4  # For the outer curvature, as differences of the outer gradient.


def maximise(
    marginal: Marginal, scales: Floats, enough: float, careful: bool = False
) -> tuple[Marginal, Mode]:
    """The mode above these coordinates of the scales, and the marginal that starts there.

    The curvature among the outer coordinates may leave out the determinant's, unless ``careful``.
    """
    joint, model = marginal.joint, marginal.scales.layout.model
    if isinstance(rows := joint.likelihood, LogLikelihood) and not model.covariances:
        many = model.penalties and rows.totals.rows > _MANY_ROWS * model.size
        if many and (found := _on_expansions(marginal, rows, scales, enough, careful)):
            return found
    max_step = np.append(joint.parameters.max_step[marginal.outer], [1.5] * len(scales))
    start = np.append(marginal.inner[marginal.outer], scales)
    few = len(start) <= MOST_DIFFERENCED
    careful = few and (careful or bool(marginal.grouping))
    mode = find_mode(_Ascent(marginal, careful), start, max_step, enough, MOST_STEPS // 2)
    if mode.ending == "failed" and math.isfinite(mode.value):
        again = _Ascent(cast(_Ascent, mode.nearby).marginal, careful=few, central=True)
        mode = find_mode(again, mode.point, max_step, enough, MOST_STEPS // 2)
    return cast(_Ascent, mode.nearby).marginal, mode


def _on_expansions(
    marginal: Marginal, rows: LogLikelihood, scales: Floats, enough: float, careful: bool
) -> tuple[Marginal, Mode] | None:
    """Performance iteration (Gu, 1992): maximise under one quadratic expansion after another.

    This leaves out how the determinant moves with the coefficients, as many rows allow.
    """
    joint, count = marginal.joint, len(marginal.outer)
    given = marginal.conditional(marginal.scales.roots(scales[:, None]))
    given = replace(given, joint=joint.on(rows.sample))
    rough = find_mode(given, given.spherical(marginal.inner), joint.parameters.max_step, 1.0)
    inner = given.centred(rough.point)
    for _ in range(8 * (rough.ending == "converged")):
        theta = joint.transform(inner[:, None]).model[:, 0]
        value, gradient, curvature = rows.expand(theta)
        local = joint.on(Quadratic(theta, curvature, gradient, value))
        start = replace(marginal, joint=local, inner=inner, exact=joint)
        found, mode = maximise(start, scales, enough, careful)
        # An expansion says little of a parameter that may be on its way to a limit.
        if mode.ending != "converged" or (mode.sds[:count][found.bounded[:count]] > 0.3).any():
            break
        inner, scales = found.inner, mode.point[count:]
        step = joint.transform(inner[:, None]).model[:, 0] - theta
        if abs(step @ (curvature @ step)) < 0.1:
            return found, mode
    return None


class _Last(NamedTuple):
    point: Floats
    value: float
    gradient: Floats
    curvature: Floats


@dataclass(frozen=True, eq=False)
class _Ascent:
    """A marginal with a curvature, all of which is from differences if it is ``careful``."""

    marginal: Marginal
    careful: bool
    central: bool = False
    """Whether differences go both ways, which a search needs once it has failed."""
    last: _Last | None = None
    """The expansion that short steps update unless ``careful``."""

    cost = math.inf

    def expand(self, point: Floats) -> Expansion:
        return self._at_once(point) or self._in_turn(point)

    def _at_once(self, point: Floats) -> Expansion | None:
        """From the gradients at all the point's neighbours, if one call can give them."""
        marginal, size = self.marginal, len(point)
        if not (marginal.collapsed or (marginal.grouping and not self.central)):
            return None
        inner, steps = marginal.inner.copy(), _STEP * np.eye(size, padded(2 * size + 1))
        points = point[:, None] + steps
        points[:, size : 2 * size] -= steps[:, :size]
        if marginal.collapsed:
            values, gradients = marginal.collapsed.gradient(points)
        elif grouping := marginal.grouping:
            values, gradients = grouping.gradient(marginal.joint, marginal.scales, points, inner)
            if not np.isfinite(values).all():
                return None
        pulls = marginal.anchor * marginal.bounded
        half = (gradients[:, size : 2 * size] - gradients[:, :size]) / (4 * _STEP)
        value, gradient = values[-1] - pulls @ point**2 / 2, gradients[:, -1] - pulls * point
        here = Expansion(value, gradient, Curvature.dense(half + half.T + np.diag(pulls)))
        return Continued(here, replace(self, marginal=marginal.starting_at(inner)))

    def _in_turn(self, point: Floats) -> Expansion:
        marginal, last = self.marginal, None if self.careful else self.last
        step = point - last.point if last else np.full(1, math.inf)
        # A posterior uses this search as it ends, but a careful one follows for an estimate.
        longest, slack = (_SHORT, 1e-8) if marginal.joint.jacobian else (_LONG, _NEAR)
        slack = EXACT if self.careful or self.central else min(slack, max(float(step @ step), 1e-7))
        here, matrix = marginal.evaluate(point, slack), None
        if not here.value > (last.value - _FALL if last else -math.inf):  # No search stays here.
            return Expansion(here.value, here.gradient, Curvature.dense(np.eye(len(point))))
        if last and abs(step).max(initial=0.0) < longest:
            matrix = bfgs_update(last.curvature, step, last.gradient - here.gradient)
        matrix = self._differenced(point, here) if matrix is None else matrix
        last = _Last(point, here.value, here.gradient, matrix)
        nearby = replace(self, marginal=marginal.starting_at(here.point), last=last)
        return Continued(Expansion(here.value, here.gradient, Curvature.dense(matrix)), nearby)

    def _differenced(self, point: Floats, here: Evaluation) -> Floats:
        """The curvature, from differences of the gradient where the determinant matters to it."""
        marginal, size, outer = self.marginal, len(point), self.marginal.outer
        matrix = np.eye(size)
        # The determinant of a normal model does not depend on its coefficients.
        differenced = marginal.bounded | (self.careful and not marginal.quadratic)
        if not differenced.all():
            columns = np.zeros((len(marginal.inner), len(outer)))
            columns[outer, np.arange(len(outer))] = 1.0
            mixed = here.conditional.pulled(here.joint.curvature @ columns)
            own, mixed[outer] = mixed[outer], 0.0
            matrix[: len(outer), : len(outer)] = own - mixed.T @ here.spherical.factor.solve(mixed)
        which = np.flatnonzero(differenced)
        slack = math.inf if marginal.quadratic or not self.careful else EXACT
        changes, length = np.zeros((size, len(which))), _STEP * marginal.coarseness(here.joint)
        # From where ``here`` was expanded, so that what a single step leaves is the same for both.
        near = marginal.starting_at(here.point - here.conditional.centred(here.spherical.step))
        for column, at in enumerate(which.tolist()):
            step = length * np.eye(1, size, at)[0]
            behind = near.evaluate(point - step, slack) if self.central else here
            ahead = near.evaluate(point + step, slack)
            changes[:, column] = (behind.gradient - ahead.gradient) / (length * (1 + self.central))
        matrix[which], matrix[:, which] = changes.T, changes
        return (matrix + matrix.T) / 2
