"""The search for a density's peaks, inside its range or on a bound."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from credo.display.summary import number
from credo.errors import FitError, quoted
from credo.estimation.density import Density
from credo.estimation.frame import Frame
from credo.estimation.priors import humps
from credo.numerics.arrays import Floats
from credo.numerics.optimize.newton import find_mode
from credo.numerics.optimize.objective import Expansion

_ROUNDS = 5
_RUN_OFF = 60.0  # In a bounded coordinate, which is like a logarithm.
_TIE = 1e-3
_NEGLIGIBLE = 7.0


class Peak(NamedTuple):
    """Where a climb ended. If it ``converged``, the frame's curvature is the identity."""

    frame: Frame
    value: float
    converged: bool

    @classmethod
    def at(cls, frame: Frame) -> "Peak":
        """The peak at a centre that is known to be one."""
        if not frame.size:
            return cls(frame, float(frame.value(np.empty((0, 1)))[0]), True)
        frame = frame.whitened()
        value, _, curvature = frame.at_centre
        if (factor := curvature.factor()) is None:
            return cls(frame, value, False)
        return cls(Frame(frame.density, frame.centre, frame.axes @ factor.head.T), value, True)

    @property
    def printed(self) -> Floats:
        return self.frame.density.printed(self.frame.centre[:, None])[:, 0]

    @property
    def offsets(self) -> Floats:
        return self.frame.density.offsets(self.frame.centre[:, None])

    def errors(self) -> tuple[Floats, Floats]:
        """Each parameter's sd and their correlations, from the inverse of the curvature."""
        frame, density = self.frame, self.frame.density
        lengths = np.linalg.norm(frame.axes, axis=1)
        stretch = np.where(lengths > 0, density.stretch(frame.centre[:, None])[:, 0], 0.0)
        errors = np.zeros(len(density.model.parameters))
        directions = np.zeros((len(errors), frame.size))
        errors[density.free] = abs(stretch) * lengths
        directions[density.free] = np.nan_to_num(frame.axes * (np.sign(stretch) / lengths)[:, None])
        return errors, directions @ directions.T

    def distance(self, other: "Peak") -> float:
        """How many sds away another peak lies. Leaving a bound, or reaching one, is a long way."""
        if other.frame.density is not self.frame.density:
            # Two pieces may share a maximum, but each has its own mass.
            same = np.array_equal(self.printed, other.printed) and not self.frame.density.jacobian
            return 0.0 if same else math.inf
        point = other.frame.centre
        gap = np.where(point == self.frame.centre, 0.0, point - self.frame.centre)
        if not np.isfinite(gap).all():
            return math.inf
        return float(np.linalg.norm(np.linalg.pinv(self.frame.axes) @ gap))


@dataclass
class _Rationed:
    """A frame that gives so many expansions, and then one that ends the search where it is."""

    frame: Frame
    left: float
    cost = 0.0

    def expand(self, point: Floats) -> Expansion:
        self.left -= 1
        found = self.frame.expand(point)
        return found if self.left > 0 else found._replace(curvature=found.curvature * math.nan)


def climb(frame: Frame, patience: float = math.inf) -> Peak:
    """Newton's method, repeated until the axes that it ends with suit the place it ends at.

    It gives up after about ``patience`` expansions.
    """
    if not frame.size:
        return Peak.at(frame)
    start, value = frame.centre, -math.inf
    for _ in range(_ROUNDS):
        frame = frame.whitened()
        target = _Rationed(frame, patience)
        mode = find_mode(target, np.zeros(frame.size), frame.reach, 100 * frame.rounding)
        patience = target.left
        centre, root = frame.points(mode.point[:, None])[:, 0], mode.factor.head.T
        if mode.ending == "converged":
            sds = np.linalg.svd(root, compute_uv=False)
            if sds.min() > 0.2 and sds.max() < 30:
                return Peak(Frame(frame.density, centre, frame.axes @ root), mode.value, True)
        frame = Frame(frame.density, centre, frame.axes)
        far = np.nan_to_num(abs(centre - start))[frame.density.bounded].max(initial=0) > _RUN_OFF
        if mode.ending == "drifting" or far or patience <= 0 or not mode.value > value + 1e-9:
            break
        value = mode.value
    return Peak(frame, mode.value, False)


def climb_to_bounds(frame: Frame) -> Peak:
    """``climb``, but a parameter that runs to a value that it may take is pinned there."""
    peak, density = climb(frame), frame.density
    if peak.converged or not peak.value > -math.inf:
        return peak
    for coordinate in density.bounded[np.isfinite(frame.centre[density.bounded])]:
        centre = peak.frame.centre.copy()
        centre[coordinate] = math.copysign(math.inf, centre[coordinate] - frame.centre[coordinate])
        position = density.free[coordinate]
        limit = density.printed(centre[:, None])[position]
        allowed = density.model.parameters[position].domain.contains(limit)
        if allowed and density.value(centre[:, None])[0] >= peak.value - 1e-6:
            return climb_to_bounds(Frame.about(density, centre))
    return peak


def typical_frame(density: Density, changes: dict[str, float] | None = None) -> Frame:
    """The frame at the model's guess, with any ``changes`` to it."""
    values = [(changes or {}).get(each.name, each.typical) for each in density.model.parameters]
    return Frame.about(density, density.point(np.array(values)))


def find_peaks(density: Density, known: Peak | None = None) -> list[Peak]:
    """The distinct peaks, highest first, or else one failed climb. ``known`` wins a tie."""
    search, found = climb if density.jacobian else climb_to_bounds, []
    for piece in density.pieces():
        first = known or search(typical_frame(piece))
        starts = [*piece.model.other_starts(), *_prior_starts(piece, first)]
        found += [first, *(search(typical_frame(piece, start)) for start in starts)]
    peaks: list[Peak] = []
    for peak in sorted(found, key=lambda peak: -peak.value - _TIE * (peak is known)):
        if peak.converged and all(seen.distance(peak) > 0.1 for seen in peaks):
            peaks.append(peak)
    return peaks or found[:1]


def _prior_starts(density: Density, first: Peak) -> Iterator[dict[str, float]]:
    """A prior that disagrees with the data, or has several humps, can add a mode of its own."""
    names, values = density.model.layout.names, first.printed.tolist()
    doubters: dict[str, float] = {}
    for position, prior in density.priors.items():
        if len(parts := humps(prior)) > 1:
            yield from ({names[position]: float(hump.median)} for hump in parts)
        elif not (first.converged and 0.01 < prior.cdf(values[position]) < 0.99):
            doubters[names[position]] = float(prior.median)
    if doubters:
        yield doubters
    if 1 < len(doubters) <= 3:
        yield from ({name: value} for name, value in doubters.items())


def no_peak(peak: Peak, what: str) -> FitError:
    """The error for a climb that found no top, which names the parameter that went furthest."""
    density = peak.frame.density
    moved = np.nan_to_num(abs(peak.frame.centre - typical_frame(density).centre), posinf=0.0)
    position = density.free[moved.argmax()]
    name, value = density.model.layout.names[position], peak.printed[position]
    return FitError(
        f"The {what}: the density was still level or rising as {quoted([name])} reached "
        f"{value:.3g}. Give that a firmer prior, fix it, or add rows."
    )


def other_mode(peaks: list[Peak]) -> str:
    """A note on the second peak, if it is distinct from the first and not far lower."""
    first, *others = peaks
    names = first.frame.density.model.layout.names
    for other in others:
        gaps = abs(other.printed - first.printed)
        apart = np.flatnonzero(gaps > np.fmin(first.errors()[0], other.errors()[0]))
        smooth = other.frame.density.ranges == first.frame.density.ranges
        if smooth and len(apart) and other.value > first.value - _NEGLIGIBLE:
            places = (f"{names[j]} = {number(other.printed[j], gaps[j] / 10)}" for j in apart[:4])
            return (
                f"There is a second mode, lower by {number(abs(first.value - other.value), 0.1)} "
                f"in log density, at {', '.join(places)}."
            )
    return ""
