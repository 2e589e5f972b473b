"""A monotone map of each coordinate, which takes out its skewness and kurtosis.

Many groups that are each a little skewed add up to a large error in HMC's energy, and so to many
short steps. The map is a cubic that straightens far out, fitted by score matching.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from credo.inference.target import Density
from credo.numerics.arrays import Floats, normal_scores
from credo.numerics.compiling import jitable, loop
from credo.numerics.optimize.newton import Mode
from credo.numerics.primitives import Value, log
from credo.numerics.simd.vectors import WIDTH, ahead, load, store
from credo.numerics.threads import parallel_map, ranges

_POINTS, _ROUNDS, _PIECE = 64, 5, 4096
_REACH, _MOST_STRETCH = 5.0, 0.15  # The sds at which the driver levels off, and the most for each.
_LEAST_SLOPE = 0.2  # As a share of that at 0, which keeps the map monotone.
_SHIFT, _SLOPE, _SQUARE, _CUBE, _STRAIGHT, _MOVE, _STRETCH = range(7)
_FIRST_TERMS = [0.0, 1.0, 0.0, 0.0, 1 / 150, 0.0, 0.0]


class Warp(NamedTuple):
    """The last coordinates each have a row of ``terms``.

    Those are the cubic's four, one over the z² from which it straightens, and how it moves and
    stretches for each ``sd`` that the coordinate ``driver`` lies from its ``centre``.
    """

    terms: Floats
    driver: int
    centre: float
    sd: float

    @classmethod
    @np.errstate(all="ignore")
    def fitted(
        cls, target: Density, gaussian: Mode, count: int, driver: int
    ) -> tuple["Warp", Mode]:
        """For the last ``count`` coordinates, which are nearly independent standard normals.

        Their skewness moves the other coordinates by many sds, so each round recentres those, and
        the Gaussian comes back with its new centre. A round that fits clearly worse is undone.
        """
        z = normal_scores(_POINTS)
        ranks = np.tile(np.arange(_POINTS, dtype=np.int8), (count, 1))
        np.random.default_rng(0).permuted(ranks, axis=1, out=ranks)
        # To first order, adding d(z) to z takes d + z d' - d'' from the gradient.
        changes, slopes, bends = _cubic(z, 1 / 64, *np.eye(4)[..., None])
        inverse = np.linalg.pinv(changes + z * slopes - bends)
        centre, terms = gaussian.point, np.tile(_FIRST_TERMS, (count, 1))
        move = gaussian.factor.solve(np.eye(len(centre), 1, -driver))[:, 0]
        move /= (sd := move[driver] ** 0.5)
        best, found = -np.inf, (cls(terms, driver, centre[driver], sd), gaussian)
        for round_ in range(_ROUNDS):
            warp = cls(terms, driver, centre[driver], sd)
            (high, up, force_up), (low, down, force_down) = (
                warp._misses(target, centre + side * move, z, ranks) for side in (1, -1)
            )
            if not (height := (high + low) / 2) > best - 1:
                break
            best, found = height, (warp, replace(gaussian, point=centre))
            shift = gaussian.factor.solve((force_up + force_down) / 2)
            # The force on the driver misleads until the rest has settled.
            allowed = np.clip(along := shift[driver] / sd, -round_, round_)
            centre = centre + shift + (allowed - along) * move
            steps = np.hstack([(up + down) @ inverse, (up - down) @ inverse[:, :2]]) / 2
            steps[~(abs(steps) < 1).all(axis=1)] = 0.0
            terms = _stepped(terms, steps)
        return found

    def _misses(
        self, target: Density, centre: Floats, z: Floats, ranks: np.ndarray
    ) -> tuple[float, Floats, Floats]:
        """The mean log density, each z's gradient beyond a normal's, and the others' mean one."""
        count, misses, force = len(ranks), np.empty(ranks.shape), np.zeros(len(centre))
        height = 0.0
        for own in np.hsplit(ranks, _POINTS // WIDTH):
            points = np.repeat(centre[:, None], WIDTH, axis=1)
            points[-count:] = z[own]
            plain, log_jacobian, pull = self(points)
            values, gradient = target.gradient(plain)
            pull(gradient)
            height += (values + log_jacobian).sum() / _POINTS
            np.put_along_axis(misses, own, gradient[-count:] + z[own], axis=1)
            force[:-count] += gradient[:-count].sum(axis=1) / _POINTS
        return height, misses, force

    def __call__(self, points: Floats) -> tuple[Floats, Floats, Callable[[Floats], None]]:
        """The plain coordinates, the log Jacobian, and what adjusts a gradient in place."""
        first, plain = len(points) - len(self.terms), np.empty(points.shape)
        plain[:first], own = points[:first], np.ascontiguousarray(points[first:])
        level = np.tanh((points[self.driver] - self.centre) / (_REACH * self.sd))

        def run(out: Floats, back: bool) -> Floats:
            def work(piece: tuple[int, int]) -> Floats:
                sums = np.zeros(len(level))
                _warp_loop(self.terms, own, level, out[first:], back, *piece, sums)
                return sums

            return np.asarray(sum(parallel_map(work, ranges(len(own), _PIECE))))

        def pull(gradient: Floats) -> None:
            gradient[self.driver] += run(gradient, True) * (1 - level * level) / self.sd

        return plain, run(plain, False), pull


def _stepped(terms: Floats, steps: Floats) -> Floats:
    """The terms after these steps in each but the straightening, with every map monotone."""
    new, slopes = terms.copy(), terms[:, _SLOPE]
    new[:, [_SHIFT, _SQUARE, _CUBE, _MOVE]] += steps[:, [0, 2, 3, 4]] * slopes[:, None]
    new[:, _SLOPE] *= np.exp(steps[:, 1])
    new[:, _STRETCH] = (new[:, _STRETCH] + steps[:, 5]).clip(-_MOST_STRETCH, _MOST_STRETCH)
    shapes = _cubic(np.linspace(-4, 4, 41), 1.0, *np.eye(4)[:, 2:, None])[1]

    def excess() -> Floats:
        """How many times too far the slope falls."""
        bends = new[:, [_SQUARE, _CUBE]] * new[:, _STRAIGHT, None] ** [-0.5, -1]
        falls: Floats = -(bends @ shapes).min(axis=1) / ((1 - _LEAST_SLOPE) * new[:, _SLOPE])
        return falls.clip(1)

    new[:, _STRAIGHT] = np.minimum(new[:, _STRAIGHT] * excess() ** 2, 1 / 25)
    new[:, [_SQUARE, _CUBE]] /= excess()[:, None]
    return new


@jitable
def _cubic(
    z: Value, straight: Value, shift: Value, slope: Value, square: Value, cube: Value
) -> tuple[Value, ...]:
    """The map and its first two derivatives."""
    share = 1.0 / (1.0 + z * z * straight)
    even, rise, factor = z * z * share, 2.0 * z * share * share, square + cube * z
    bend = 2.0 * cube * rise + factor * share * share * (2.0 - even * (8 * straight))
    return shift + slope * z + factor * even, slope + cube * even + factor * rise, bend


@loop
def _warp_loop(
    terms: Floats,
    points: Floats,
    levels: Floats,
    out: Floats,
    back: bool,
    first: int,
    last: int,
    sums: Floats,
) -> None:
    """Add the log Jacobian to ``sums``, or on the way ``back`` the gradient in the driver."""
    count = len(sums)
    for i in range(first, last):
        own = ahead(terms, i * terms.shape[1])
        for lane in range(0, count, WIDTH):
            at, distance = i * count + lane, load(levels, lane) * _REACH
            value, slope, bend = _cubic(
                load(points, at), own[_STRAIGHT], 0.0, own[_SLOPE], own[_SQUARE], own[_CUBE]
            )
            stretch = 1.0 + distance * own[_STRETCH]
            if back:
                force, inverse = load(out, at), 1.0 / (slope * stretch)
                store(out, at, (force * slope + bend * inverse) * stretch)
                part = force * own[_MOVE] + (force * value + slope * inverse) * own[_STRETCH]
            else:
                store(out, at, own[_SHIFT] + distance * own[_MOVE] + stretch * value)
                part = log(slope * stretch)
            store(sums, lane, load(sums, lane) + part)
