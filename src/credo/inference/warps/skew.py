"""A monotone map of each of many coordinates, which takes out its skewness and kurtosis.

Many groups that are each a little skewed add up to a large error in HMC's energy, and so to many
short steps. The map is a quartic near 0, and straightens far out as a hyperbola does. A group's
shape changes with the parameters that all groups share, so a few of those drive the map.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from credo.numerics.arrays import Floats, Integers
from credo.numerics.compiling import jitable, loop
from credo.numerics.primitives import Value, exp, log, sqrt
from credo.numerics.simd.vectors import WIDTH, ahead, load, spread, store
from credo.numerics.threads import parallel_map, ranges

REACH = 4.0
"""The sds at which a driver levels off."""

SHIFT, SLOPE, SQUARE, CUBE, QUARTIC, STRAIGHT, BEND, DRIVEN = range(8)
"""A coordinate's terms: the quartic's five, one over the z² from which it straightens, and how the
first signal bends it. From ``DRIVEN`` on, each signal has a move and the log of a stretch."""

_PIECE = 4096


class Warp(NamedTuple):
    """The last coordinates each have a row of ``terms``.

    The ``drivers`` act by their distances from the ``centre``, which ``whitening`` makes
    independent. The *signals* are the first distance, its square, and the other distances. The
    earlier coordinates, but for the first driver, ``follow`` the first two signals.
    """

    terms: Floats
    follow: Floats
    drivers: Integers
    centre: Floats
    whitening: Floats

    def __call__(self, points: Floats) -> tuple[Floats, Floats, Callable[[Floats], None]]:
        """The plain coordinates, the log Jacobian, and what adjusts a gradient in place."""
        first, plain = len(self.follow), np.empty(points.shape)
        levels = np.tanh(self.whitening @ (points[self.drivers] - self.centre[:, None]) / REACH)
        signals, own = (
            REACH * levels[[0, *range(len(levels))]],
            np.ascontiguousarray(points[first:]),
        )
        signals[1] *= signals[0]
        plain[:first] = points[:first] + self.follow @ signals[:2]

        def run(out: Floats, back: bool) -> Floats:
            def work(piece: tuple[int, int]) -> Floats:
                sums = np.zeros(signals.shape)
                _warp_loop(self.terms, own, signals, out[first:], back, *piece, sums)
                return sums

            return np.asarray(sum(parallel_map(work, ranges(len(own), _PIECE))))

        def pull(gradient: Floats) -> None:
            in_signals = run(gradient, True)
            in_signals[:2] += self.follow.T @ gradient[:first]
            in_signals[1] = in_signals[0] + 2 * signals[0] * in_signals[1]
            gradient[self.drivers] += self.whitening.T @ (in_signals[1:] * (1 - levels * levels))

        return plain, run(plain, False)[0], pull


@jitable
def shaped(
    z: Value, straight: Value, slope: Value, square: Value, cube: Value, quartic: Value
) -> tuple[Value, ...]:
    """The map with no shift and two derivatives, then those of the first two in ``square``."""
    root = sqrt(1.0 + z * z * straight)
    share, reach = 1.0 / root, 2.0 / straight
    level, rise = z * share, share * share * share  # z levelled off, and its derivative.
    turn, even = -3.0 * straight * level * rise * share, (root - 1.0) * reach
    # Near 0, z - level goes as z³, and even - level² as z⁴.
    odd, far = cube * reach, quartic * reach * (2 / 3)
    value = slope * z + odd * (z - level) + (square + far) * even - far * level * level
    inner, outer = odd + 2.0 * far * level, 2.0 * (square + far)
    first = slope + odd + outer * level - inner * rise
    return value, first, (outer - 2.0 * far * rise) * rise - inner * turn, even, 2.0 * level


@loop
def _warp_loop(
    terms: Floats,
    points: Floats,
    signals: Floats,
    out: Floats,
    back: bool,
    first: int,
    last: int,
    sums: Floats,
) -> None:
    """Add the log Jacobian to ``sums``, or on the way ``back`` the gradient in each signal."""
    count = sums.shape[1]
    for i in range(first, last):
        own = ahead(terms, i * terms.shape[1])
        for lane in range(0, count, WIDTH):
            at, move, growth = i * count + lane, spread(own[SHIFT]), spread(0.0)
            for j in range(len(sums)):
                signal = load(signals, j * count + lane)
                move += signal * own[DRIVEN + 2 * j]
                growth += signal * own[DRIVEN + 2 * j + 1]
            square, stretch = own[SQUARE] + load(signals, lane) * own[BEND], exp(growth)
            value, slope, turn, even, rise = shaped(
                load(points, at), own[STRAIGHT], own[SLOPE], square, own[CUBE], own[QUARTIC]
            )
            if not back:
                store(out, at, move + stretch * value)
                store(sums, lane, load(sums, lane) + log(slope) + growth)
                continue
            force, inverse = load(out, at), 1.0 / slope
            pushed = force * stretch
            store(out, at, pushed * slope + turn * inverse)
            store(sums, lane, load(sums, lane) + (pushed * even + rise * inverse) * own[BEND])
            in_growth = pushed * value + 1.0
            for j in range(len(sums)):
                part = force * own[DRIVEN + 2 * j] + in_growth * own[DRIVEN + 2 * j + 1]
                store(sums, j * count + lane, load(sums, j * count + lane) + part)
