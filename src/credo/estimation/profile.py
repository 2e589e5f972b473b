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
_MOST_STEPS, _SETTLED = 6, 1e-4  # What a step leaves is about its square.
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


def _end(peak: Peak, coordinate: int, side: float, top: float, fall: float) -> float:
    """The coordinate at which the profile has fallen, on one ``side`` of a peak."""
    if peak.frame.centre[coordinate] == side * math.inf:
        return side * math.inf
    if (end := _concave_end(peak, coordinate, side, top - fall)) is None:
        end = _bracketed_end(peak, coordinate, side, top, fall, rivals=False)
    if (
        math.isfinite(end)
        and _rival_height(peak.frame.density, coordinate, end) >= top - fall + _LEVEL
    ):
        return _bracketed_end(peak, coordinate, side, top, fall, rivals=True)
    return end


def _concave_end(peak: Peak, coordinate: int, side: float, level: float) -> float | None:
    """The end by Newton's method, or None unless the density stays concave on the way.

    Each step goes to where the local quadratic's contour at ``level`` reaches furthest.
    """
    frame = peak.frame
    if not (peak.converged and np.isfinite(frame.centre).all()):
        return None
    outward, radius = side * frame.axes[coordinate], math.sqrt(2 * (peak.value - level))
    point = radius * outward / math.sqrt(outward @ outward)
    for _ in range(_MOST_STEPS):
        value, gradient, curvature = frame.expand(point)
        if (factor := curvature.factor()) is None:
            break
        uphill, along = factor.solve(gradient), factor.solve(outward)
        room = gradient @ uphill + 2 * (value - level)
        step = uphill + np.sqrt(room / (outward @ along)) * along
        if not (length := math.sqrt(step @ step)) < radius:
            break
        point = point + step
        if length < _SETTLED * radius:
            return float(frame.centre[coordinate] + frame.axes[coordinate] @ point)
    return None


def _bracketed_end(
    peak: Peak, coordinate: int, side: float, top: float, fall: float, rivals: bool
) -> float:
    """The end of a profile of any shape, by strides and a climb at each."""
    from scipy.optimize import brentq

    frame = peak.frame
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
            return float(brentq(beyond, near, far, xtol=1e-8 * stride))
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
