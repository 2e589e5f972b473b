"""Starts for each mode that a prior with heavy tails, or with several humps, can add.

The fit without such priors gives each of their parameters a Gaussian. That times the prior is a
curve in one dimension, whose peaks a grid finds. Each choice of a peak from each is a start.
"""

import math
from itertools import pairwise, product
from typing import Any, NamedTuple

import numpy as np

from credo.errors import FitError, quoted
from credo.numerics.arrays import Floats
from credo.numerics.optimize.newton import Mode
from credo.regression.coordinates import Coordinates
from credo.regression.matrices import by_rows, dense
from credo.regression.priors import Priors

MOST_STARTS = 32

_LEVELS, _SCORES = np.linspace(0, 1, 202)[1:-1], np.linspace(-8, 8, 161)
_NEGLIGIBLE, _DEEP = 1e-5, math.log(0.01)


class _Hump(NamedTuple):
    """Its top, its share of the mass, and the height of the valley before it. Heights are logs."""

    height: float
    place: float
    mass: float
    valley: float


def hump_starts(priors: Priors, loose: Coordinates, mode: Mode) -> list[Floats]:
    """Values of θ, from the ``mode`` that is found without the priors that have humps."""
    model, slopes = priors.model, loose.slopes(mode.point)
    rows = by_rows(model.to_printed @ loose.to_centred[0] * slopes)
    means = (model.to_printed @ loose.centred(mode.point[:, None]))[:, 0]
    curves: dict[int, list[_Hump]] = {}
    for positions, prior, _ in priors.humped:
        own, sds = prior.quantile(_LEVELS), mode.factor.sds(rows[positions])
        for position, sd in zip(positions.tolist(), sds.tolist(), strict=True):
            if len(humps := _humps(prior, own, means[position], sd)) > 1:
                curves[position] = humps
    most = 1 if model.design.groups else MOST_STARTS
    places = [_places(humps) for humps in curves.values()]
    if math.prod(map(len, places)) > most:
        places = [_places(_joined(humps)) for humps in curves.values()]
    if math.prod(map(len, places)) > most:
        split = (j for j, each in zip(curves, places, strict=True) if len(each) > 1)
        raise FitError(
            f"The priors on {quoted(model.names[j] for j in split)} split the posterior into more "
            f"modes than Credo can cover, which is {MOST_STARTS}, or 1 with group terms. Make "
            "those priors wider, or use Normal ones."
        )
    # The other parameters follow those that are moved, as they do under the Gaussian.
    chosen, theta = dense(rows[[*curves]]), loose.theta(mode.point)
    responses = mode.factor.solve(chosen.T)
    moves = loose.to_theta[0] @ (slopes[:, None] * responses) @ np.linalg.inv(chosen @ responses)
    return [theta + moves @ (np.array(choice) - means[[*curves]]) for choice in product(*places)]


def _humps(prior: Any, own: Floats, mean: float, sd: float) -> list[_Hump]:
    """The humps of a Gaussian times a prior, whose ``own`` quantiles join the grid."""
    between = np.linspace(mean, own[len(own) // 2], 50)
    grid = np.unique(np.concatenate([own, between, mean + sd * _SCORES]))
    heights = prior.logpdf(grid) - ((grid - mean) / sd) ** 2 / 2
    heights[~np.isfinite(heights)] = -math.inf
    heights -= heights.max()
    masses, rises, humps = np.exp(heights) * np.gradient(grid), heights[1:] > heights[:-1], []
    valleys = np.flatnonzero(rises[1:] > rises[:-1]) + 1
    for first, last in pairwise([0, *valleys.tolist(), len(grid)]):
        top, mass = first + heights[first:last].argmax(), masses[first:last].sum() / masses.sum()
        humps.append(_Hump(heights[top], grid[top], mass, heights[first]))
    return humps


def _joined(humps: list[_Hump]) -> list[_Hump]:
    """Neighbours as one, where the valley between them is shallow enough for chains to cross."""
    joined = humps[:1]
    for hump in humps[1:]:
        if hump.valley > (higher := max(hump, joined[-1])).height + _DEEP:
            joined[-1] = higher._replace(mass=hump.mass + joined[-1].mass)
        else:
            joined.append(hump)
    return joined


def _places(humps: list[_Hump]) -> list[float]:
    """The tops of the humps that hold some mass, or may prove the highest."""
    return [hump.place for hump in humps if hump.mass > _NEGLIGIBLE or hump.height > _DEEP]
