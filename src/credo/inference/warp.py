"""A monotone map of each coordinate, which takes out its skewness and kurtosis.

Many groups that are each a little skewed add up to a large error in HMC's energy, and so to many
short steps. The map is a cubic that straightens far out, fitted by score matching.
"""

from collections.abc import Callable
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from credo.inference.target import Density
from credo.numerics.arrays import Floats
from credo.numerics.compiling import jitable, loop
from credo.numerics.optimize.newton import Mode
from credo.numerics.primitives import Value, log
from credo.numerics.simd.vectors import WIDTH, load, store
from credo.numerics.threads import parallel_map, ranges

_POINTS, _PIECE = 64, 4096
_STRAIGHT = 100.0  # The z² from which the cubic straightens.
_LEAST_SLOPE = 0.2  # As a share of that at 0, which keeps the map monotone.


class Warp(NamedTuple):
    """The last coordinates each have a row of ``terms``: a shift, a slope, a square and a cube."""

    terms: Floats

    @classmethod
    def fitted(cls, target: Density, gaussian: Mode, count: int) -> "Warp":
        """For the last ``count`` coordinates, which are nearly independent standard normals.

        Their skewness moves the other coordinates by many sds, so each round recentres those.
        """
        z = np.array([NormalDist().inv_cdf((k + 0.5) / _POINTS) for k in range(_POINTS)])
        ranks = np.random.default_rng(0).permuted(np.tile(np.arange(_POINTS), (count, 1)), axis=1)
        # To first order, adding d(z) to z takes d + z d' - d'' from the gradient.
        changes, slopes, bends = _cubic(z, *np.eye(4)[..., None])
        inverse, misses = np.linalg.pinv(changes + z * slopes - bends), np.empty(ranks.shape)
        warp = cls(np.tile([0.0, 1.0, 0.0, 0.0], (count, 1)))
        shapes = _cubic(np.linspace(-40, 40, 81), *np.eye(4)[:, 2:, None])[1]
        centre = gaussian.point
        for _round in range(3):
            force = np.zeros(len(centre))
            for own in np.hsplit(ranks, _POINTS // WIDTH):
                points = np.repeat(centre[:, None], WIDTH, axis=1)
                points[-count:] = z[own]
                plain, _, pull = warp(points)
                pull(gradient := target.gradient(plain)[1])
                np.put_along_axis(misses, own, gradient[-count:] + z[own], axis=1)
                force[:-count] += gradient[:-count].sum(axis=1) / _POINTS
            centre = centre + gaussian.factor.solve(np.nan_to_num(force, posinf=0, neginf=0))
            steps = misses @ inverse
            steps[~(abs(steps) < 1).all(axis=1)] = 0.0
            terms = warp.terms + steps * warp.terms[:, 1:2]
            terms[:, 1] = warp.terms[:, 1] * np.exp(steps[:, 1])
            fall = -(terms[:, 2:] @ shapes).min(axis=1) / ((1 - _LEAST_SLOPE) * terms[:, 1])
            terms[:, 2:] /= np.maximum(fall, 1)[:, None]
            warp = cls(terms)
        return warp

    def __call__(self, points: Floats) -> tuple[Floats, Floats, Callable[[Floats], None]]:
        """The plain coordinates, the log Jacobian, and what adjusts a gradient in place."""
        first, plain = len(points) - len(self.terms), np.empty(points.shape)
        plain[:first], own = points[:first], np.ascontiguousarray(points[first:])

        def run(out: Floats, back: bool) -> Floats:
            def work(piece: tuple[int, int]) -> Floats:
                _warp_loop(self.terms, own, out[first:], back, *piece, sums := np.zeros(len(own.T)))
                return sums

            return np.asarray(sum(parallel_map(work, ranges(len(own), _PIECE))))

        def pull(gradient: Floats) -> None:
            run(gradient, True)

        return plain, run(plain, False), pull


@jitable
def _cubic(z: Value, shift: Value, slope: Value, square: Value, cube: Value) -> tuple[Value, ...]:
    """The map and its first two derivatives."""
    share = 1.0 / (1.0 + z * z * (1 / _STRAIGHT))
    even, rise, factor = z * z * share, 2.0 * z * share * share, square + cube * z
    bend = 2.0 * cube * rise + factor * share * share * (2.0 - even * (8 / _STRAIGHT))
    return shift + slope * z + factor * even, slope + cube * even + factor * rise, bend


@loop
def _warp_loop(
    terms: Floats, points: Floats, out: Floats, back: bool, first: int, last: int, sums: Floats
) -> None:
    count = len(sums)
    for i in range(first, last):
        for lane in range(0, count, WIDTH):
            at = i * count + lane
            value, slope, bend = _cubic(
                load(points, at), terms[i, 0], terms[i, 1], terms[i, 2], terms[i, 3]
            )
            if back:
                store(out, at, load(out, at) * slope + bend / slope)
            else:
                store(out, at, value)
                store(sums, lane, load(sums, lane) + log(slope))
