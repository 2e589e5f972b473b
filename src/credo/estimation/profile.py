"""Intervals from the profile: the highest that the density gets at each value of one parameter."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from credo.errors import FitError
from credo.estimation.density import Density
from credo.estimation.frame import Frame
from credo.estimation.peaks import Peak, climb, typical_frame

_LONGEST_STRIDE = 4.0  # In a bounded coordinate, which is like a logarithm.
_LEVEL = 1e-4
_PATIENCE = 60  # Each climb starts near its top, unless it has none.


def profile_ends(peaks: Sequence[Peak], position: int, fall: float) -> tuple[float, float]:
    """The least and greatest values of a parameter whose profile is within ``fall`` of the top.

    Where the profile never falls that far, the end is the parameter's bound.
    """
    density, top = peaks[0].frame.density, peaks[0].value
    if top == math.inf:
        return math.nan, math.nan
    coordinate, values = int(np.searchsorted(density.free, position)), []
    for peak in peaks:
        if peak.value > top - fall:
            points = np.zeros((len(density.free), 2))
            points[coordinate] = [_end(peak, coordinate, side, top, fall) for side in (-1.0, 1.0)]
            values.append(peak.frame.density.printed(points)[position])
    return float(np.min(values)), float(np.max(values))


def _end(
    peak: Peak, coordinate: int, side: float, top: float, fall: float, rivals: bool = False
) -> float:
    """The coordinate at which the profile has fallen, on one ``side`` of a peak."""
    from scipy.optimize import brentq

    frame = peak.frame
    if frame.centre[coordinate] == side * math.inf:
        return side * math.inf
    on_bound = not np.isfinite(frame.centre).all()
    if on_bound:
        # Off the peak, what was pinned may do better inside its range.
        inside = typical_frame(frame.density).centre
        frame = Frame.about(
            frame.density, np.where(np.isfinite(frame.centre), frame.centre, inside)
        )
        frame = frame.whitened()
    near, height = float(frame.centre[coordinate]), _profile(frame, coordinate)
    heights = {} if on_bound else {near: peak.value}

    def beyond(value: float) -> float:
        """Positive outside the interval. Roots make it nearly straight."""
        if value not in heights:
            rival = _rival_height(frame.density, coordinate, value) if rivals else -math.inf
            heights[value] = max(height(value), rival)
        return math.sqrt(min(max(top - heights[value], 0.0), 1e6)) - math.sqrt(fall)

    longest = _LONGEST_STRIDE if coordinate in frame.density.bounded else math.inf
    stride = min(1.1 * math.sqrt(2 * fall) * float(np.linalg.norm(frame.axes[coordinate])), longest)
    outside = beyond(near) > 0
    for _ in range(100):
        far = near + (-side if outside else side) * stride
        if (beyond(far) > 0) != outside:
            end = float(brentq(beyond, near, far, xtol=1e-8 * stride))
            if rivals or _rival_height(frame.density, coordinate, end) < top - fall + _LEVEL:
                return end
            return _end(peak, coordinate, side, top, fall, rivals=True)
        if not outside and stride == longest and abs(heights[far] - heights[near]) < _LEVEL:
            break
        if heights[far] > top + fall:  # It has found a spike, such as a Student-t's on one value.
            break
        near, stride = far, min(2 * stride, longest)
    return math.nan if outside else side * math.inf


def _profile(frame: Frame, coordinate: int) -> Callable[[float], float]:
    """The profile as a function, which starts each climb from the nearest that has converged."""
    row = frame.axes[coordinate]
    trend = frame.axes @ row / (row @ row)
    solved = [frame.pinning(coordinate, frame.centre[coordinate])]

    def height(value: float, tries: int = 8) -> float:
        nearest = min(solved, key=lambda other: abs(other.centre[coordinate] - value))
        starts = np.column_stack([nearest.centre, nearest.centre])
        starts[:, 1] += trend * (value - nearest.centre[coordinate])
        starts[coordinate] = value
        values = frame.density.value(starts)
        if not nearest.size:
            return float(values[0])
        if tries and values.max() == -math.inf:  # Both starts are impossible, so come closer.
            height((value + nearest.centre[coordinate]) / 2, tries // 2)
            return height(value, tries - 1)
        peak = climb(Frame(frame.density, starts[:, values.argmax()], nearest.axes), _PATIENCE)
        if peak.converged:
            solved.append(peak.frame)
        return peak.value

    return height


def _rival_height(density: Density, coordinate: int, value: float) -> float:
    """The profile on a branch that following the peak would not reach, if the model knows one."""
    point, position = np.full((len(density.free), 1), value), density.free[coordinate]
    printed = float(density.printed(point)[position, 0])
    try:
        start = density.model.rival(density.model.layout.names[position], printed)
    except FitError:
        return math.inf
    if start is None:
        return -math.inf
    return climb(typical_frame(density, start).pinning(coordinate, value), _PATIENCE).value
