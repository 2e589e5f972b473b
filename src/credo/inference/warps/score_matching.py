"""The fit of a ``Warp``, by matching its gradients to a standard normal's (Hyvärinen, 2005)."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from credo.inference.target import Density
from credo.inference.warps.skew import (
    BEND,
    CUBE,
    DRIVEN,
    QUARTIC,
    REACH,
    SHIFT,
    SLOPE,
    SQUARE,
    STRAIGHT,
    Warp,
    shaped,
)
from credo.numerics.arrays import Floats, normal_scores
from credo.numerics.linalg.curvature import inverse_cholesky
from credo.numerics.optimize.newton import Mode
from credo.numerics.simd.vectors import WIDTH, padded
from credo.numerics.threads import ranges

_POINTS, _MOST_ROUNDS, _AT_ONCE = 48, 12, 2**17
_TAILS = 0.009  # Stretches the outer scores, as so few lack a normal's kurtosis.
_SETTLED = 0.02  # The variance in energy that a round's steps take out.
_SIDES, _WEIGHTS = np.array([-1.4, 0.0, 1.4]), np.array([0.25, 0.5, 0.25])  # For the first driver.
_QUADRATIC = np.linalg.inv(np.vander(REACH * np.tanh(_SIDES / REACH), increasing=True))
_STRAIGHTS = 1 / 800, 1 / 6
_STRAIGHT_ENOUGH = 0.3  # The most by which a score in sds may miss its line.
_LEAST_SLOPE = 0.1  # As a share of that at 0, which keeps the map monotone.


class _Design(NamedTuple):
    """Normal scores ``z``, and the order in which each coordinate takes them.

    Each power of z in a step has ``effects`` on the gradients at those scores.
    """

    z: Floats
    ranks: np.ndarray
    effects: Floats

    @classmethod
    def of(cls, count: int, points: int, terms: int) -> "_Design":
        z, ranks = normal_scores(points), np.tile(np.arange(points, dtype=np.int8), (count, 1))
        z = z * (1 + _TAILS * z**4)
        z = z / z.std()
        np.random.default_rng(0).permuted(ranks, axis=1, out=ranks)
        changes, slopes, turns, *_ = shaped(z, 1 / 25, *np.eye(4)[:, : terms - 1, None])
        # To first order, adding d(z) to z takes d + z d' - d'' from the gradient.
        effects = np.vstack([np.ones(points), changes + z * slopes - turns])
        return cls(z, ranks, np.pad(effects, [(0, STRAIGHT - terms), (0, 0)]))

    def misses(self, target: Density, warp: Warp, centres: Floats) -> tuple[Floats, ...]:
        """At each row of ``centres``: the mean log density, polynomials and mean gradient."""
        (count, each), first, found = self.ranks.shape, len(warp.follow), []
        size, inverse = padded(_AT_ONCE // len(centres.T) + 1), np.linalg.pinv(self.effects)
        for start, stop in ranges(len(centres), max(size // each, 1)):
            sites, ranks = np.arange(start, stop).repeat(each), np.tile(self.ranks, stop - start)
            heights, forces = np.empty(len(sites)), np.empty((first + count, len(sites)))
            for part in (slice(*piece) for piece in ranges(len(sites), size)):
                points = centres.T.take(sites[part], axis=1)
                points[first:] = self.z[ranks[:, part]]
                heights[part], forces[:, part] = _warped(target, warp, points)
                forces[first:, part] += points[first:]
            for height, force in zip(
                heights.reshape(-1, each), np.hsplit(forces, stop - start), strict=True
            ):
                np.put_along_axis(misses := np.empty((count, each)), self.ranks, force[first:], 1)
                shared = np.pad(force[:first].mean(axis=1), (0, count))
                found.append((height.mean(), misses @ inverse, shared))
        heights, steps, forces = map(np.array, zip(*found, strict=True))
        sizes = np.square(steps @ self.effects).mean(axis=2)
        # Against a wall, as where a group's outcomes are all alike, a full step would be wild.
        steps /= np.sqrt(sizes.max(axis=0).clip(1))[:, None]
        return heights, steps, forces / max(sizes.mean(), 1.0)


@np.errstate(all="ignore")
def fitted_warp(
    target: Density, gaussian: Mode, count: int, drivers: Sequence[int]
) -> tuple[Warp, Floats]:
    """For the last ``count`` coordinates, which are nearly independent standard normals.

    Their skewness moves the other coordinates by many sds, and widens the first driver. So each
    round recentres those, and the new centre comes back. A round that fits clearly worse is undone.
    """
    centre, own, first = gaussian.point, np.array(drivers), len(gaussian.point) - count
    moves = gaussian.factor.solve(1.0 * (np.arange(len(centre))[:, None] == own))
    whitening = np.linalg.inv(np.linalg.cholesky(moves[own]))
    moves, terms = whitening @ moves.T, np.zeros((count, DRIVEN + 2 * len(own) + 2))
    terms[:, SLOPE], terms[:, STRAIGHT] = 1.0, _STRAIGHTS[0]
    warp = Warp(terms, np.zeros((first, 2)), own, centre[own], whitening)
    design, best, found = _Design.of(count, _POINTS, 5), -np.inf, (warp, centre)
    for round_ in range(_MOST_ROUNDS):
        move = moves[0] * (whitening[0, 0] / warp.whitening[0, 0])
        heights, misses, forces = design.misses(target, warp, centre + np.outer(_SIDES, move))
        # The scores' bias is small in each coordinate, but adds up.
        if not (height := _WEIGHTS @ heights) > best - 0.2 - count / 1000:
            break
        best, found = max(best, height), (warp, centre)
        steps, shifts = np.tensordot(_QUADRATIC, misses, 1), gaussian.factor.solve(forces.T.copy())
        shifts = (shifts - np.outer(move, shifts[own[0]] / move[own[0]])) @ _QUADRATIC.T
        change = np.square(steps[0] @ design.effects).mean(axis=1).sum()
        # The force on the first driver misleads until the rest has settled.
        pushes, trust = forces @ move, min(round_, 3) / 3
        widening = np.clip((pushes[0] - pushes[-1]) / np.ptp(_SIDES), 0.4, 2.5) ** (-trust / 2)
        distance = float(np.clip(_WEIGHTS @ pushes * widening**2, -3 * trust, 3 * trust))
        warp = warp._replace(
            terms=_stepped(warp.terms, steps), follow=warp.follow + shifts[:first, 1:]
        )
        warp, centre = _recentred(warp, centre + shifts[:, 0] + distance * move, distance, widening)
        if round_ and change < _SETTLED and abs(distance) < 0.5:
            found = warp, centre
            break
    warp, centre = found
    if len(own) > 1:  # The other drivers act so little that one difference will do.
        moves[0], terms = 0.0, warp.terms
        misses = _Design.of(count, WIDTH, 2).misses(target, warp, centre + moves)[1]
        driven = _in_values(terms, misses[1:] - misses[0])
        terms[:, DRIVEN + 4 :] = np.hstack([*driven[..., :2]])
        terms[:, DRIVEN + 5 :: 2] /= terms[:, SLOPE, None]
    # The scores lack a normal's tails, which shows in a sum over very many coordinates.
    points = np.repeat(centre[:, None], WIDTH, axis=1)
    points[first:] = np.random.default_rng(0).standard_normal((count, WIDTH))
    force = np.pad(_warped(target, warp, points)[1][:first].mean(axis=1), (0, count))
    shift = gaussian.factor.solve(force)
    return warp, centre + (shift if force @ shift < 1 else 0.0)


@np.errstate(all="ignore")
def matched_gaussian(target: Density, gaussian: Mode, count: int) -> Mode:
    """With the mean and covariance of its first coordinates refitted, if a line fits their scores.

    Those coordinates are in the head of its factor.
    """
    factor, points = gaussian.factor, padded(2 * count + 40)
    white = np.random.default_rng(1).standard_normal((factor.size, points))
    gradient = target.gradient(gaussian.point[:, None] + factor.unwhiten(white))[1]
    scores = factor.whiten_gradient(gradient)[:count]
    x = np.vstack([white[:count], np.ones(points)])
    line = scores @ np.linalg.pinv(x)
    root = inverse_cholesky(-(line[:, :-1] + line[:, :-1].T) / 2)
    if root is None or not abs(scores - line @ x).max() < _STRAIGHT_ENOUGH:
        return gaussian
    head, shift = factor.head.copy(), np.pad(root.T @ root @ line[:, -1], (0, factor.size - count))
    head[:count] = root @ head[:count]
    point = gaussian.point + factor.unwhiten(shift[:, None])[:, 0]
    return replace(gaussian, point=point, factor=replace(factor, head=head))


def _warped(target: Density, warp: Warp, points: Floats) -> tuple[Floats, Floats]:
    plain, log_jacobian, pull = warp(points)
    values, gradient = target.gradient(plain)
    pull(gradient)
    return values + log_jacobian, gradient


def _recentred(warp: Warp, centre: Floats, distance: float, widening: float) -> tuple[Warp, Floats]:
    """About the same map, once its first driver has moved so many sds, and is so much wider."""
    terms, follow, whitening = warp.terms.copy(), warp.follow.copy(), warp.whitening.copy()

    def rise(pairs: Floats) -> Floats:
        """That of each a x + b x² at the distance. Its a and b are rewritten for the new x."""
        found = pairs @ [distance, distance**2]
        pairs[:] = pairs @ [[widening, 0.0], [2 * distance * widening, widening**2]]
        return np.asarray(found)

    centre[: len(follow)] += rise(follow)
    terms[:, SHIFT] += rise(terms[:, DRIVEN : DRIVEN + 3 : 2])
    terms[:, SQUARE] += distance * terms[:, BEND]
    terms[:, BEND] *= widening
    growth = rise(terms[:, DRIVEN + 1 : DRIVEN + 4 : 2])
    terms[:, [*range(SLOPE, STRAIGHT), BEND]] *= np.exp(growth)[:, None]
    whitening[0] /= widening
    return Warp(_monotone(terms), follow, warp.drivers, centre[warp.drivers], whitening), centre


def _in_values(terms: Floats, steps: Floats) -> Floats:
    """Polynomial steps in z, times the map's slope."""
    found = steps * terms[:, SLOPE, None]
    found[..., 1:] += 2 * terms[:, SQUARE, None] * steps[..., :-1]
    return found


def _stepped(terms: Floats, steps: Floats) -> Floats:
    """The terms after these polynomial steps in z: a constant one, and one for two signals."""
    new, steps, driven = terms.copy(), _in_values(terms, steps[0]), _in_values(terms, steps[1:])
    new[:, :STRAIGHT] += steps
    new[:, SLOPE] = terms[:, SLOPE] * np.exp(steps[:, SLOPE] / terms[:, SLOPE])
    driven[..., SLOPE] /= terms[:, SLOPE]
    new[:, DRIVEN : DRIVEN + 4] += np.hstack([*driven[..., :2]])
    new[:, BEND] += driven[0, :, SQUARE] - driven[0, :, SLOPE] * terms[:, SQUARE]
    return new


def _monotone(terms: Floats) -> Floats:
    """Straighten each map sooner, and then flatten it, until it rises wherever its drivers are."""
    curved, levels = [SQUARE, CUBE, QUARTIC, BEND], np.linspace(-0.999, 0.999, 41)
    shapes = shaped(levels / np.sqrt(1 - levels**2), 1.0, *np.eye(4)[:, 1:, None])[1]
    shapes = np.vstack([shapes, -abs(shapes[0]) * REACH])

    def excess() -> Floats:
        """How many times too far the slope falls."""
        bends = terms[:, curved] * terms[:, STRAIGHT, None] ** [-0.5, -1, -1.5, -0.5]
        bends[:, -1] = abs(bends[:, -1])
        falls: Floats = -(bends @ shapes).min(axis=1) / ((1 - _LEAST_SLOPE) * terms[:, SLOPE])
        return falls.clip(1)

    terms[:, STRAIGHT] = np.maximum(
        terms[:, STRAIGHT], 5 * (terms[:, SQUARE] / terms[:, SLOPE]) ** 2
    )
    terms[:, STRAIGHT] = np.minimum(terms[:, STRAIGHT] * excess(), _STRAIGHTS[1])
    terms[:, curved] /= excess()[:, None]
    return terms
