"""The Student-t's maximum likelihood, which may lie at infinite df or be one of several modes."""

import math
from collections.abc import Callable

import numpy as np

from credo.distributions.fitting.location_scale import (
    SKETCH_SIZE,
    Surface,
    SurfaceMode,
    chain,
    maximise,
    robust_start,
)
from credo.numerics.arrays import Floats
from credo.numerics.compiling import jitable
from credo.numerics.primitives import Value, exp
from credo.numerics.special.deviance import student_log_height
from credo.numerics.special.gamma import LOG_ROOT_TWO_PI, digamma_rise, trigamma
from credo.statistics.batch import Batch
from credo.statistics.dataset import Observations
from credo.statistics.moments import Tally

_NAMES = ("loc", "scale", "df")
# Past this df the likelihood differs from the normal's by less than its rounding.
_LOG_MOST_DF = math.log(1e7)
# Past this df, a search on data with no excess kurtosis only leads on to the normal.
_LOG_NEARLY_NORMAL = math.log(100)
_LOG_LEAST_DF = math.log(1e-3)
_FEW_VALUES = 60
_SAME = 0.05  # A sketch's mode this near to that of all the rows would only lead to it again.

Terms = Callable[..., tuple[Value, ...]]


@jitable
def _fourth_power(x: Value, loc: Value, scale: Value) -> Value:
    z = (x - loc) / scale
    return (z * z) * (z * z)


def _surface(data: Observations, terms: Terms) -> Surface:
    def surface(point: Floats) -> tuple[float, Floats, Floats]:
        loc, log_scale, log_df = point.tolist()
        df, half = math.exp(log_df), 0.5 * math.exp(log_df)
        means = data.averages(terms, loc, exp(log_scale), df, outputs=9).tolist()
        fall, far_squared, with_loc, with_scale = means[5:]
        gradient, hessian = chain(means[:5])
        far = means[1] / (df + 1)
        in_df = half * (digamma_rise(half, 0.5) - fall) + 0.5 * gradient[1]
        curve = half * half * (trigamma(half + 0.5) - trigamma(half)) + 0.5
        curve += 0.5 * ((df + 1) * far_squared - 2 * far)
        across = [df * with_loc, df * with_scale, curve + in_df]
        rows = [[*hessian[0], across[0]], [*hessian[1], across[1]], across]
        height = student_log_height(df, 1.0) - log_scale - (half + 0.5) * fall
        return height, np.array([*gradient, in_df]), np.array(rows)

    return surface


def _normal_limit(data: Observations, fixed: dict[str, float]) -> SurfaceMode:
    """The best point at infinite df, its height, and whether heavier tails would lower it."""
    loc: float = fixed.get("loc", float(data.moments.mean))
    spread = math.hypot(data.moments.sd, data.moments.distance(loc))
    scale = fixed.get("scale", spread)
    second = (spread / scale) * (spread / scale)
    # The slope of the likelihood in 1 / df, at 0.
    slope = data.average(_fourth_power, loc, scale) - 2 * second - 1
    height = -0.5 * second - math.log(scale) - LOG_ROOT_TWO_PI
    return SurfaceMode(np.array([loc, math.log(scale), math.inf]), height, slope < 1e-6)


def _tightest_third(sketch: Tally, spread: float) -> tuple[float, float]:
    """The middle and half the width of the shortest range that holds a third of the weight."""
    levels = np.linspace(0, 2 / 3, 41)
    lows, highs = 0.5 * sketch.quantiles(levels), 0.5 * sketch.quantiles(levels + 0.333)
    best = np.argmin(highs - lows)
    return float(lows[best] + highs[best]), float(highs[best] - lows[best]) or 0.2 * spread


def _modes(
    data: Observations, terms: Terms, fixed: dict[str, float], light_tails: bool
) -> list[SurfaceMode]:
    """Interior maxima, from a robust start and then from others, which are searched on a sketch."""
    sketch = data.sketch(SKETCH_SIZE)
    centre, spread = robust_start(sketch, fixed.get("loc"), data.moments.sd or 1.0)
    free = [axis for axis, name in enumerate(_NAMES) if name not in fixed]
    most_df = _LOG_NEARLY_NORMAL if light_tails else _LOG_MOST_DF

    def strayed(point: Floats) -> bool:
        collapsed = point[1] < math.log(1e-12 * spread + 2 * math.ulp(point[0]))
        return bool(
            (collapsed and 1 in free) or (2 in free and not _LOG_LEAST_DF < point[2] < most_df)
        )

    def start(loc: float, scale: float, df: float) -> Floats:
        values = {"loc": loc, "scale": scale, "df": df} | fixed
        return np.array([values["loc"], math.log(values["scale"]), math.log(values["df"])])

    whole, brief = _surface(data, terms), _surface(Observations(Batch(*sketch)), terms)
    first = maximise(whole, start(centre, 1.3 * spread, 4.0), free, strayed)
    # With a free scale and df above 1, each df has a single mode.
    if first.converged and fixed.get("df", 0) > 1 and "scale" not in fixed:
        return [first]
    # Another mode would have heavier tails, and sit on a cluster of the values.
    starts = [start(*_tightest_third(sketch, spread), 0.6)]
    if first.point[2] < math.log(1.5) or "scale" in fixed or len(sketch.values) <= _FEW_VALUES:
        places = np.unique(sketch.quantiles(np.linspace(0.1, 0.9, 5))) if 0 in free else [centre]
        starts += [start(place, 0.2 * spread, 0.7) for place in places]
    ends = [end for point in starts if (end := maximise(brief, point, free, strayed)).converged]
    found = [first] * first.converged
    if best := max(ends, key=lambda end: end.height, default=None):
        gaps = abs(best.point - first.point) / [math.exp(first.point[1]), 1.0, 3.0]
        if not (found and gaps.max() < _SAME):
            found.append(maximise(whole, best.point, free, strayed))
    return [mode for mode in found if mode.converged]


def estimate_student(
    data: Observations, terms: Terms, fixed: dict[str, float]
) -> dict[str, float] | None:
    """The parameters at the highest local maximum, or None if there is none."""
    modes = []
    if fixed.get("df", math.inf) > math.exp(_LOG_MOST_DF):
        limit = _normal_limit(data, fixed)
        modes = [limit] if limit.converged or "df" in fixed else []
    if not (modes and "df" in fixed):
        modes += _modes(data, terms, fixed, light_tails=bool(modes))
    if not modes:
        return None
    loc, log_scale, log_df = max(modes, key=lambda mode: mode.height).point.tolist()
    return {"df": math.exp(log_df), "loc": loc, "scale": math.exp(log_scale)} | fixed
