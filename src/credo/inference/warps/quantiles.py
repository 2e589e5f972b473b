"""A monotone spline for each of a few coordinates, which matches its quantiles to a normal's.

The log of an sd that may be 0 has an exponential tail, as has the logit of a correlation that may
be 1, and chains cross such a tail by a slow random walk. The spline is quadratic, which is what
turns a normal tail into that. Any monotone map leaves the posterior exact.
"""

from collections.abc import Callable
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from credo.inference.target import Density, log_densities
from credo.numerics.arrays import Floats
from credo.numerics.compiling import loop

_SPACING, _SIDE = 0.5, 7  # Between knots, in sds, and their number on each side of 0.
_EDGES = _SPACING * (np.arange(-_SIDE, _SIDE + 2) - 0.5)
_SHARES = np.array([*map(NormalDist().cdf, _EDGES)])
_LEAST_SD = 0.1  # A log or a logit that is known better is already about normal.
_SCAN = np.sinh(np.linspace(-4.5, 4.5, 64))  # In sds.
_REACH, _DEPTH = 15.0, 25.0
_MOST_GROWTH = 1.5  # In the slope from knot to knot. A sudden one would make a stiff place.


class QuantileWarp(NamedTuple):
    """The first coordinates each have a row of ``values`` and of ``slopes`` at the knots."""

    values: Floats
    slopes: Floats

    @classmethod
    @np.errstate(all="ignore")
    def fitted(cls, target: Density, mode: Floats, covariance: Floats) -> "QuantileWarp":
        """From a scan of each coordinate in ``covariance``, which the others follow at first."""
        medians, rises = [], []
        for k, row in enumerate(covariance):
            sd, points = row[k] ** 0.5, np.repeat(mode[:, None], len(_SCAN), axis=1)
            points[: len(row)] += np.outer(row / sd, 2 * np.tanh(_SCAN / 2))
            points[k] = mode[k] + _REACH * np.tanh(sd * _SCAN / _REACH)
            edges = mode[k] + sd * _EDGES
            if sd > _LEAST_SD:
                scanned = _quantiles(points[k], log_densities(target, points))
                # A scan that puts the mode in a tail has left the ridge, and says nothing.
                edges = scanned if scanned[3] < mode[k] < scanned[-4] else edges
            medians.append(edges[_SIDE : _SIDE + 2].mean())
            rises.append(np.diff(edges))
        slopes = np.array(rises) / _SPACING
        for side in slopes.T[_SIDE:], slopes.T[_SIDE::-1]:
            for k in range(1, len(side)):
                side[k] = side[k].clip(side[k - 1] / _MOST_GROWTH, side[k - 1] * _MOST_GROWTH)
            side[-1] = np.maximum(side[-1], side[-2])  # So it stays positive beyond the knots.
        values = (np.cumsum(slopes, axis=1) - slopes / 2) * _SPACING
        return cls(values + (medians - values[:, _SIDE])[:, None], slopes)

    def __call__(self, points: Floats) -> tuple[Floats, Floats, Callable[[Floats], None]]:
        """The plain coordinates, the log Jacobian, and what adjusts a gradient in place."""
        plain, count = points.copy(), len(self.values)
        slopes, growths = np.empty((2, count, points.shape[1]))
        _spline(self.values, self.slopes, plain, slopes, growths)

        def pull(gradient: Floats) -> None:
            gradient[:count] = gradient[:count] * slopes + growths

        return plain, np.log(np.multiply.reduce(slopes)), pull


def _quantiles(places: Floats, heights: Floats) -> Floats:
    """Those at the edges, from log densities. Beyond a deep fall, rounding may rule them."""
    middle = len(places) // 2
    heights = np.nan_to_num(heights - heights[middle], nan=-np.inf).clip(-_DEPTH, _DEPTH)
    for side in heights[middle + 1 :], heights[middle - 2 :: -1]:
        side[np.maximum.accumulate(side == -_DEPTH)] = -_DEPTH
    fine = np.interp(np.arange(0, len(places) - 1, 1 / 16), np.arange(len(places)), places)
    densities = np.exp(np.interp(fine, places, heights))
    masses = np.append(0.0, np.cumsum((densities[1:] + densities[:-1]) * np.diff(fine)))
    return np.asarray(np.interp(_SHARES * masses[-1], masses, fine))


@loop
def _spline(values: Floats, slopes: Floats, points: Floats, first: Floats, growth: Floats) -> None:
    """Map ``points`` in place, and give the first derivative and that of its log."""
    for i in range(len(values)):
        for j in range(points.shape[1]):
            place = points[i, j] / _SPACING + _SIDE
            k = int(min(place, 2 * _SIDE - 1)) if place > 0 else 0
            change, part = slopes[i, k + 1] - slopes[i, k], place - k
            first[i, j] = slopes[i, k] + change * part
            growth[i, j] = change / _SPACING / first[i, j]
            points[i, j] = values[i, k] + (slopes[i, k] + first[i, j]) * part * (_SPACING / 2)
