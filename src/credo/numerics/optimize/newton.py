"""Damped Newton ascent to a mode."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from credo.numerics.arrays import Floats
from credo.numerics.linalg.curvature import Curvature, Factor
from credo.numerics.linalg.matrices import identity
from credo.numerics.optimize.objective import Continued, Curved, Expansion
from credo.progress import progress

MOST_STEPS = 200
_BLUR = 1e-2

Ending = Literal["converged", "drifting", "failed"]


@dataclass(frozen=True)
class Mode:
    """Where the search ended.

    ``drifting`` means that the density rises for ever along ``step``, towards a limit, as it
    does under separation. Only at a ``converged`` mode is ``factor`` that of the true curvature.
    ``nearby`` is the function as the search last had it, which ``Continued`` may have changed.
    """

    point: Floats
    value: float
    factor: Factor
    ending: Ending
    step: Floats
    nearby: Curved | None = None

    @cached_property
    def sds(self) -> Floats:
        """Each coordinate's sd under the Gaussian that matches the density here."""
        return self.factor.sds(identity(len(self.point)))

    @property
    def log_mass(self) -> float:
        """The log of the integral of the Gaussian that matches the density here."""
        return (
            self.value
            + (len(self.point) * math.log(2 * math.pi) - self.factor.log_determinant()) / 2
        )


def find_mode(
    target: Curved,
    start: Floats,
    max_step: Floats | float | None = None,
    enough: float = 1e-20,
    most_steps: int = MOST_STEPS,
    strayed: Callable[[Floats], bool] | None = None,
) -> Mode:
    """Maximise from ``start``, moving no coordinate further than its ``max_step`` at a time.

    It ends at full accuracy, or once the squared distance to the mode, in sds, is below ``enough``.
    It fails at a point that has ``strayed``.
    """
    with np.errstate(all="ignore"), progress("Finding the mode") as report:
        point, here = start, target.expand(start)
        last_step, last_gain, steady = np.zeros(len(start)), 0.0, 0
        # A further pass costs little on small data, and buys the last digits.
        tolerance = 1e-9 if target.cost < 1e-4 else 1e-6
        ending: Ending = "failed"
        for count in range(most_steps):
            report(count / (count + 4))
            target = here.nearby if isinstance(here, Continued) else target
            factor, damped = positive_factor(here.curvature)
            step = factor.solve(here.gradient)
            gain = float(here.gradient.dot(step))  # The squared distance to the mode, in sds.
            if not math.isfinite(gain + here.value) or (strayed and strayed(point)):
                break
            # A drift's steps hardly shrink. Damped ones do so slowly on their way to a saddle.
            least = (0.9 if damped else 0.6) * last_step.dot(last_step)
            steady = steady + 1 if gain < last_gain and step.dot(last_step) > least else 0
            if steady >= 3 and gain < 1e-7:
                ending = "drifting"
                break
            # Convergence is quadratic, so gain / last_gain is about the curvature's error here.
            settled = gain < min(1e-4, tolerance * last_gain) or gain < enough
            at_rounding = 0.5 * last_gain < gain < 1e-7 and not steady
            if settled or at_rounding:
                ending = "failed" if damped else "converged"
                return Mode(point + step, here.value + gain / 2, factor, ending, step, target)
            excess = 1.0 if max_step is None else float((abs(step) / max_step).max(initial=1.0))
            found = _line_search(target, point, here, step / excess, gain / excess)
            if found is None:
                ending = "converged" if gain < 1e-6 and not damped else "failed"
                break
            (point, here), last_step, last_gain = found, step, gain
        target = here.nearby if isinstance(here, Continued) else target
        return Mode(point, here.value, factor, ending, step, target)


def positive_factor(curvature: Curvature) -> tuple[Factor, bool]:
    """The factor, after the least damping that makes the curvature positive definite."""
    if factor := curvature.factor():
        return factor, False
    scale = np.abs(curvature.diagonal())
    scale = np.where(scale > 0, scale, 1.0)
    for damping in (1e-12, 1e-8, 1e-4, 1e-2, *2.0 ** np.arange(-4, 30)):
        if curvature.plus_diagonal(damping * scale).factor():
            # Twice the least keeps the matrix away from singular, and so the step bounded.
            factor = curvature.plus_diagonal(2 * damping * scale).factor()
            break
    if factor is None:  # The curvature is not finite, and the step that this gives says so.
        factor = Factor(curvature.head * np.nan, curvature.cross, curvature.blocks)
    return factor, True


def bfgs_update(curvature: Floats, step: Floats, fall: Floats) -> Floats | None:
    """The curvature under which ``step`` gives this ``fall`` in the gradient, if it is concave."""
    foreseen = curvature @ step
    if not (step @ fall > 0 and step @ foreseen > 0):
        return None
    change = np.outer(fall, fall / (step @ fall)) - np.outer(foreseen, foreseen / (step @ foreseen))
    return np.asarray(curvature + change)


def _line_search(
    target: Curved, point: Floats, here: Expansion, step: Floats, promised: float
) -> tuple[Floats, Expansion] | None:
    """The first point along ever shorter steps that is higher, as far as rounding can tell.

    ``promised`` is the rise that the gradient alone predicts for the whole step.
    """
    rounding = 1e-12 * (abs(here.value) + 1)
    for attempt in range(24):
        there = target.expand(further := point + step)
        rise = there.value - here.value
        slope = there.gradient.dot(step)
        # Huge counts round the value more coarsely, but not the slope (Hager and Zhang, 2005).
        blurred = promised < _BLUR and abs(rise) < _BLUR and abs(slope) < 0.5 * promised
        if (rise >= 1e-4 * promised - rounding or blurred) and math.isfinite(slope):
            return further, there
        # The top of the parabola through what is known, within bounds. Where the density is
        # nearly straight, a step can be many powers of ten too long.
        share = promised / (2 * (promised - rise)) if -math.inf < rise < promised else 0.0
        share = min(max(share, 0.1), 0.5 if attempt < 3 else 0.1)
        step, promised = step * share, promised * share
    return None
