"""Starts for each mode that a prior with heavy tails, or with several modes, can add.

The fit without such priors gives each of their parameters a Gaussian. That times the prior is a
curve in one dimension, whose peaks a grid finds. Each choice of a peak from each is a start.
"""

import math
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np

from credo.distributions.core.univariate import Univariate
from credo.errors import FitError, quoted
from credo.numerics.arrays import Floats
from credo.numerics.linalg.matrices import by_rows, dense
from credo.numerics.optimize.newton import Mode
from credo.regression.constraints import Parametrisation
from credo.regression.priors import Priors

MOST_STARTS = 32

_LEVELS, _SCORES = np.linspace(0, 1, 202)[1:-1], np.linspace(-8, 8, 161)
_NEGLIGIBLE, _DEEP = 1e-5, math.log(0.01)


class _Peak(NamedTuple):
    """Its top, its share of the mass, and the height of the valley before it. Heights are logs."""

    height: float
    place: float
    mass: float
    valley: float


def prior_mode_starts(priors: Priors, loose: Parametrisation, mode: Mode) -> list[Floats]:
    """Values of θ, from the ``mode`` that is found without the priors that are not log-concave."""
    model, parameters = priors.model, loose.parameters
    slopes = parameters.slopes(mode.point)
    rows = by_rows(model.to_printed @ parameters.restrict(loose.to_centred).matrix * slopes)
    means = (model.to_printed @ loose.centred(mode.point[:, None]))[:, 0]
    curves: dict[int, list[_Peak]] = {}
    for positions, prior, _ in priors.multimodal:
        own, sds = prior.quantile(_LEVELS), mode.factor.sds(rows[positions])
        for position, sd in zip(positions.tolist(), sds.tolist(), strict=True):
            if len(peaks := _peaks(prior, own, means[position], sd)) > 1:
                curves[position] = peaks
    most = 1 if model.scaled else MOST_STARTS
    places = [_places(peaks) for peaks in curves.values()]
    if math.prod(map(len, places)) > most:
        places = [_places(_joined(peaks)) for peaks in curves.values()]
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
    moves = np.zeros((parameters.size, len(curves)))
    moves[parameters.free] = (slopes[:, None] * responses) @ np.linalg.inv(chosen @ responses)
    moves = moves if parameters.to_model is None else parameters.to_model.matrix @ moves
    return [theta + moves @ (np.array(choice) - means[[*curves]]) for choice in product(*places)]


def _peaks(prior: Univariate, own: Floats, mean: float, sd: float) -> list[_Peak]:
    """The peaks of a Gaussian times a prior, whose ``own`` quantiles join the grid."""
    between = np.linspace(mean, own[len(own) // 2], 50)
    grid = np.unique(np.concatenate([own, between, mean + sd * _SCORES]))
    heights = prior.logpdf(grid) - ((grid - mean) / sd) ** 2 / 2
    heights[~np.isfinite(heights)] = -math.inf
    heights -= heights.max()
    masses, rises, peaks = np.exp(heights) * np.gradient(grid), heights[1:] > heights[:-1], []
    valleys = np.flatnonzero(rises[1:] > rises[:-1]) + 1
    for first, last in pairwise([0, *valleys.tolist(), len(grid)]):
        top, mass = first + heights[first:last].argmax(), masses[first:last].sum() / masses.sum()
        peaks.append(_Peak(heights[top], grid[top], mass, heights[first]))
    return peaks


def _joined(peaks: list[_Peak]) -> list[_Peak]:
    """Neighbours as one, where the valley between them is shallow enough for chains to cross."""
    joined = peaks[:1]
    for peak in peaks[1:]:
        if peak.valley > (higher := max(peak, joined[-1])).height + _DEEP:
            joined[-1] = higher._replace(mass=peak.mass + joined[-1].mass)
        else:
            joined.append(peak)
    return joined


def _places(peaks: list[_Peak]) -> list[float]:
    """The tops of the peaks that hold some mass, or may prove the highest."""
    return [peak.place for peak in peaks if peak.mass > _NEGLIGIBLE or peak.height > _DEEP]
