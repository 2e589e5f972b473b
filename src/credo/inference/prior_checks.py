"""Checks on the user's own priors: for conflict with the data, and for tails that draws miss.

A narrow prior with heavy tails leaves a posterior whose sd rests on mass that is too rare to draw.
That mass is measured by quadrature along the parameter's own axis, and at any mode out there.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from credo.display.summary import number
from credo.distributions.core.univariate import Univariate
from credo.distributions.derived.truncated import Truncated
from credo.errors import quoted
from credo.inference.log_posterior import LogPosterior
from credo.numerics.arrays import Floats
from credo.numerics.optimize.newton import Mode, find_mode

_DATA_REACH, _LEAST_CHANCE = 3.0, 0.002
_DISTANCES = np.append(0.0, 1.1 ** np.arange(207.0))  # In sds at the mode.
_NEAR = np.linspace(0.0, 10.0, 16)
MOST_SD_ERROR = 0.07


def conflicts(
    priors: Mapping[int, Univariate], names: Sequence[str], values: Floats, errors: Floats
) -> list[str]:
    """A note on the ``priors`` that nearly rule out all that the data allow.

    Without those priors, the printed parameters have these ``values`` and ``errors``.
    """
    reach = _DATA_REACH * np.nan_to_num(errors, nan=math.inf)
    with np.errstate(invalid="ignore"):
        lows, highs = values - reach, values + reach
    at_odds = [
        j
        for j, prior in priors.items()
        if min(prior.cdf(float(highs[j])), prior.sf(float(lows[j]))) < _LEAST_CHANCE
    ]
    if not at_odds:
        return []
    figures = (f"{number(values[j], errors[j])} ± {number(errors[j], errors[j])}" for j in at_odds)
    listed = ", ".join([*figures][:4]) + ", ..." * (len(at_odds) > 4)
    return [
        f"Your prior on {quoted([names[j] for j in at_odds], 4)} conflicts with the data, which "
        f"alone give {listed}. It was used as given: check it and its units."
    ]


def has_heavy_tails(prior: Univariate) -> bool:
    return not (prior.base if isinstance(prior, Truncated) else prior)._light_tailed


def holds_mode(prior: Univariate, value: float, sd: float) -> bool:
    """Whether a mode at ``value``, with this ``sd``, may be the prior's own and not the data's."""
    with np.errstate(all="ignore"):
        curvature = -np.asarray(prior._derivatives(np.array(value))[1]) * sd * sd
    return bool(curvature > 0.5 or 0.2 < prior.probability(value - sd, value + sd) < 0.9)


def may_hide_mode(prior: Univariate, value: float, sd: float, few_rows: bool) -> bool:
    """Whether a prior is so narrow, and so far from a mode, that its centre may hold another."""
    centre, width = prior.median, np.ptp(prior.interval(0.2))
    if not (sd > 0 and abs(value - centre) > 3 * max(width, min(sd, 3 * width))):
        return False
    # This is the least that a thousand rows can lose by the move, whatever their noise becomes.
    loss = 0.0 if few_rows else 500 * math.log1p(((value - centre) / sd) ** 2 / 1000)
    return bool(loss < prior.logpdf(centre) - prior.logpdf(value) + 15)


class ModeAxis(NamedTuple):
    """One printed parameter about a ``mode``. It moves by one sd along ``direction``.

    ``read`` gives the parameter, as a row, from columns of the ``target``'s coordinates.
    """

    target: LogPosterior
    mode: Mode
    direction: Floats
    read: Callable[[Floats], Floats]

    def at(self, distances: Floats) -> tuple[Floats, Floats]:
        """The points so many sds from the mode, and the parameter there."""
        points = self.mode.point[:, None] + np.outer(self.direction, distances)
        return points, self.read(points)[0]

    @np.errstate(all="ignore")
    def reaching(self, value: float) -> Floats | None:
        """The point at which the parameter has this value, if it can."""
        from scipy.optimize import brentq

        distances = np.append(-_DISTANCES[:0:-1], _DISTANCES)
        above = self.at(distances)[1] > value
        for at in np.flatnonzero(above[1:] != above[:-1])[:1]:
            ends = distances[at : at + 2]
            distance = brentq(lambda each: self.at(np.array([each]))[1][0] - value, *ends)
            return self.at(np.array([distance]))[0][:, 0]
        return None


@np.errstate(all="ignore")
def sd_error(axes: Sequence[ModeAxis], prior: Univariate, draws: Floats, ess: float) -> float:
    """The share by which the sd of a parameter's ``draws`` may be off, if its prior is narrow."""
    mean, sd = draws.mean(), draws.std()
    shares = np.array([axis.mode.log_mass for axis in axes])
    shares = np.exp(shares - np.logaddexp.reduce(shares))
    rare, narrow, tails = 0.0, False, 0.0
    for axis, share in zip(axes, shares, strict=True):
        below, centre, above = axis.at(np.array([-1.0, 0.0, 1.0]))[1]
        if share * len(draws) < 1:
            rare += share * (((centre - mean) / sd) ** 2 + ((above - below) / 2 / sd) ** 2)
        elif holds_mode(prior, centre, abs(above - below) / 2):
            sides = [_unseen(axis, side, prior, draws) for side in (-1.0, 1.0)]
            narrow = narrow or sides != [None, None]
            tails += share * sum(side or 0.0 for side in sides)
    kurtosis = np.mean(((draws - mean) / sd) ** 4) if narrow or len(axes) > 1 else 1.0
    noise = math.sqrt(max(kurtosis - 1, 0.0) / (4 * ess))
    return math.hypot(np.sqrt(1 + max(rare, tails)) - 1, noise)


def _unseen(axis: ModeAxis, side: float, prior: Univariate, draws: Floats) -> float | None:
    """The variance past the draws on one side, over theirs. None if the data cut that tail off."""
    target, mode, mean, sd = axis.target, axis.mode, draws.mean(), draws.std()
    for distances in (_NEAR, _DISTANCES):
        points, x = axis.at(side * distances)
        heights = np.fmax(target.values(points), -math.inf)
        from_data = np.nan_to_num(heights - prior.logpdf(x), nan=-math.inf, posinf=-math.inf)
        if distances is _NEAR and from_data[-1] < from_data[0] - 1:
            return None
    beyond = ((x < draws.min()) | (x > draws.max())) & np.isfinite(heights + x)
    masses = np.exp(heights - heights[0]) * np.gradient(_DISTANCES) / math.sqrt(2 * math.pi)
    variance = float(masses[beyond] @ ((x[beyond] - mean) / sd) ** 2)
    if beyond[best := from_data.argmax()] and from_data[best] > from_data[0] + 4:
        # Off the axis, as at a smaller noise, the data's own mode may hold more.
        far = find_mode(target, points[:, best], target.parameters.max_step, enough=1e-3)
        there = axis.read(far.point[:, None]).item()
        if far.ending == "converged" and not draws.min() <= there <= draws.max():
            return max(variance, np.exp(far.log_mass - mode.log_mass) * ((there - mean) / sd) ** 2)
    return variance
