"""One climb of the evidence, from a start to the summit above it."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from credo.errors import FitError
from credo.numerics.arrays import Floats
from credo.numerics.linalg.curvature import Curvature
from credo.numerics.optimize.newton import Mode, find_mode
from credo.numerics.optimize.objective import Expansion
from credo.processes.evidence import Evidence

_REACH = 1.5
_ROUGHLY = 0.05
"""The squared distance from a summit, in sds, at which it can be compared with others."""
_JOINED = 5.0
"""The squared distance from a known summit within which a climb would only find it again."""


class Summit(NamedTuple):
    evidence: Evidence
    point: Floats
    height: float
    curvature: Floats | None = None


class _Climber:
    """The evidence, with its curvature corrected by the last step, as in BFGS.

    The average information misses the second derivatives of K. Those rule where a period falls
    in step with the rows, and Newton's method would zigzag there.
    """

    def __init__(self, evidence: Evidence, known: Sequence[Summit] = ()) -> None:
        self._evidence, self._known, self.cost = evidence, known, evidence.cost
        self.best: tuple[Floats, Expansion] | None = None

    def expand(self, point: Floats) -> Expansion:
        here = self._evidence.expand(point)
        matrix = here.curvature.head
        if self.best:
            start, before = self.best
            if not here.value >= before.value:
                return here
            step, change = point - start, before.gradient - here.gradient
            pushed = matrix.dot(step)
            seen, expected = step.dot(change), step.dot(pushed)
            # A long step, or one over nearly straight ground, says little about here.
            if seen > 0.1 * expected > 0 and abs(step).max() < _REACH / 2:
                matrix = matrix + change[:, None] * (change / seen)
                matrix -= pushed[:, None] * (pushed / expected)
        self.best = point, here
        curvature = Curvature.dense(matrix).plus_diagonal(
            self._evidence.brakes(point, here.gradient)
        )
        # With no slope, the search ends here.
        slope = 0 * here.gradient if self._joins(point, here, curvature) else here.gradient
        return Expansion(here.value, slope, curvature)

    def _joins(self, point: Floats, here: Expansion, curvature: Curvature) -> bool:
        above = [
            (summit.point, summit.curvature)
            for summit in self._known
            if summit.height > here.value and summit.curvature is not None
        ]
        if not above or (factor := curvature.factor()) is None:
            return False
        aim = point + factor.solve(here.gradient)
        return any((aim - top).dot(bend).dot(aim - top) < _JOINED for top, bend in above)


def climb(evidence: Evidence, start: Floats, known: Sequence[Summit] = ()) -> Summit:
    """Go most of the way up, but stop on a path to one of the ``known`` summits."""
    climber = _Climber(evidence, known)
    mode = find_mode(climber, start, _REACH, enough=_ROUGHLY)
    height = mode.value if mode.value == mode.value else -math.inf
    return Summit(evidence, mode.point, height, climber.best and climber.best[1].curvature.head)


def leap(evidence: Evidence, start: Floats) -> Summit:
    """One Newton step, and the height that it promises."""
    here = evidence.expand(start)
    if (factor := here.curvature.factor()) is None:
        return Summit(evidence, start, -math.inf)
    step = factor.solve(here.gradient)
    return Summit(evidence, start + step, here.value + float(step.dot(here.gradient)) / 2)


def finish(summit: Summit) -> Mode:
    """Climb on all the rows until the maximum is found, or say that it was not."""
    evidence = summit.evidence
    enough = max(1e-4 if evidence.cost < 0.01 else 1e-2, 30 * evidence.rounding(summit.point))
    mode = find_mode(_Climber(evidence), summit.point, _REACH, enough=min(enough, 0.5))
    if mode.ending == "failed" and not abs(leap(evidence, mode.point).height - mode.value) < 0.5:
        raise FitError(
            "The search for the hyperparameters did not converge. The covariance may be too near "
            "singular: let the Noise be learned, or fix some of the settings."
        )
    return mode
