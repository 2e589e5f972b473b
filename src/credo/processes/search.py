"""Quasi-Newton search for one maximum of the evidence, from the average information."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, cast

import numpy as np

from credo.errors import FitError
from credo.numerics.arrays import Floats
from credo.numerics.linalg.curvature import Curvature
from credo.numerics.optimize.newton import Mode, bfgs_update, find_mode, positive_factor
from credo.numerics.optimize.objective import Continued, Expansion
from credo.processes.evidence import WALL
from credo.processes.posterior import Hyperposterior

_MAX_STEP = 1.5
_ROUGHLY = 0.05
"""The squared distance from a mode, in sds, at which it can be compared with others."""
_JOINED = 5.0
"""The squared distance from a known mode within which a search would only find it again."""


class RoughMode(NamedTuple):
    """A point near a mode of its ``target``, with the height and any curvature there."""

    target: Hyperposterior
    point: Floats
    height: float
    curvature: Floats | None = None

    @property
    def log_evidence(self) -> float:
        return float(self.target.evidence.values(self.target.constrain(self.point[:, None]))[0])


def _damped(target: Hyperposterior, point: Floats) -> Expansion:
    """Where the evidence levels off, the information fades faster than the gradient.

    Adding the gradient's size holds such a step to 1, and vanishes at the maximum.
    """
    value, gradient, curvature = target.expand(point)
    return Expansion(value, gradient, curvature.plus_diagonal(abs(gradient) + 1e-4))


@dataclass(frozen=True, eq=False)
class _Secant:
    """The target, with its curvature corrected by the step from the ``last`` point, as in BFGS.

    The average information misses the second derivatives of K. Those rule where a period falls
    in step with the rows, and Newton's method would zigzag there.
    """

    target: Hyperposterior
    known: Sequence[RoughMode] = ()
    last: tuple[Floats, Expansion] | None = None

    @property
    def cost(self) -> float:
        return self.target.cost

    def expand(self, point: Floats) -> Continued:
        value, gradient, curvature = here = _damped(self.target, point)
        matrix = curvature.head
        if self.last:
            step, change = point - self.last[0], self.last[1].gradient - gradient
            # A long step, or one over nearly straight ground, says little about here.
            if step @ change > 0.1 * step @ matrix @ step > 0 and abs(step).max() < _MAX_STEP / 2:
                matrix = cast(Floats, bfgs_update(matrix, step, change))
        # Further curvature ends a step at a wall ahead, from which it would rebound.
        gaps, pull = self.target.evidence.ranges[..., 0] - point, abs(gradient)
        room = np.where(gradient > 0, gaps[1], -gaps[0])
        brakes = np.where((room > 0) & (room < _MAX_STEP), pull / (room + pull / WALL), 0.0)
        found = Expansion(value, gradient, Curvature.dense(matrix).plus_diagonal(brakes))
        if self._joins(point, found):  # With no gradient, the search ends here.
            found = found._replace(gradient=0 * gradient)
        return Continued(found, replace(self, last=(point, here)))

    def _joins(self, point: Floats, here: Expansion) -> bool:
        above = [
            (other.point, other.curvature)
            for other in self.known
            if other.height > here.value and other.curvature is not None
        ]
        if not above or (factor := here.curvature.factor()) is None:
            return False
        aim = point + factor.solve(here.gradient)
        return any((aim - top).dot(matrix).dot(aim - top) < _JOINED for top, matrix in above)


def approach(
    target: Hyperposterior, start: Floats, known: Sequence[RoughMode] = (), enough: float = _ROUGHLY
) -> RoughMode:
    """Go most of the way to a mode, but stop on a path to one that is ``known``."""
    mode = find_mode(_Secant(target, known), start, _MAX_STEP, enough=enough)
    last = mode.nearby.last if isinstance(mode.nearby, _Secant) else None
    height = mode.value if mode.value == mode.value else -math.inf
    return RoughMode(target, mode.point, height, last and last[1].curvature.head)


def newton_step(target: Hyperposterior, start: Floats) -> RoughMode:
    """One step, and the height that it promises."""
    value, gradient, curvature = _damped(target, start)
    if (factor := curvature.factor()) is None:
        return RoughMode(target, start, -math.inf)
    step = factor.solve(gradient)
    return RoughMode(target, start + step, value + float(step.dot(gradient)) / 2)


def finish(candidate: RoughMode) -> Mode:
    """Go on with all the rows until the maximum is found, or say that it was not.

    Its factor is that of the average information, without the search's own corrections.
    """
    target, start = candidate[:2]
    rounding = target.evidence.rounding(target.settings(start[:, None])[:, 0])
    enough = max(1e-4 if target.cost < 0.01 else 1e-2, 30 * rounding)
    mode = find_mode(_Secant(target), start, _MAX_STEP, enough=min(enough, 0.5))
    if (
        mode.ending == "failed"
        and not abs(newton_step(target, mode.point).height - mode.value) < 0.5
    ):
        raise FitError(
            "The search for the hyperparameters did not converge. The covariance may be too near "
            "singular: let the Noise be learned, or fix some of the settings."
        )
    assert isinstance(mode.nearby, _Secant)
    assert mode.nearby.last
    return replace(mode, factor=positive_factor(mode.nearby.last[1].curvature)[0])
