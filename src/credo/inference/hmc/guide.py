"""Trajectories under a cheap stand-in for the force, so that a draw costs one exact density.

Leapfrog steps are reversible and keep volume under any force, so Metropolis's test on the exact
density keeps the chain exact. The stand-in is a polynomial that is fitted to warm-up's gradients.
Among many coordinates it covers only the first, and takes the rest for standard normals, as
whitened random effects nearly are.

Nearly every move is accepted, so each chain makes several before the densities of them all are
taken in one call. Those after its first rejection are dropped (prefetching, Brockwell, 2006).
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from credo.inference.hmc.metric import Metric
from credo.inference.hmc.transition import Chains, Stretch
from credo.inference.target import Density, log_densities
from credo.numerics.arrays import Floats, Integers
from credo.numerics.compiling import jitable, loop
from credo.numerics.linalg.curvature import inverse_cholesky
from credo.numerics.primitives import Value, sqrt
from credo.numerics.simd.normals import standard_normals
from credo.numerics.simd.products import multiply
from credo.numerics.simd.vectors import WIDTH, ahead, aligned, load, spread, store, window

MOST_GUIDED = 24
"""The most coordinates that a polynomial covers."""

_STEPS = 3
_POINTS_FOR_ALL, _POINTS_FOR_SOME = 2, 8  # For each feature. What is left out acts as noise.


class Guide(NamedTuple):
    """The force beyond a standard normal's is ``weights`` times the features of a white point.

    It has a row for each of the first coordinates, from which the features are made.
    """

    weights: Floats

    @classmethod
    def fitted(cls, white: Floats, force: Floats, size: int) -> "Guide | None":
        """By least squares, from the first coordinates of points that have ``size`` in all."""
        lead, count = white.shape
        if lead < size or _terms(lead) * _POINTS_FOR_ALL > count:
            lead = sum(_terms(k + 1) * _POINTS_FOR_SOME <= count for k in range(lead))
        white, force, terms = white[:lead], force[:lead], _terms(lead)
        features = np.empty((terms, count))
        _all_features(np.ascontiguousarray(white), features)
        root = inverse_cholesky(features @ features.T + np.eye(terms))
        return None if root is None else cls((force + white) @ features.T @ root.T @ root)

    def advance(
        self,
        target: Density,
        metric: Metric,
        start: Chains,
        times: tuple[float, float],
        shape: tuple[int, int],
        rng: np.random.Generator,
        on_move: Callable[[int], None],
    ) -> tuple[Chains, Stretch]:
        """The last state, which has no force, after trajectories of ``times`` in this range.

        The ``shape`` is the number of iterations, and how many of them are tried at once.
        """
        (size, count), (iterations, depth) = start.white.shape, shape
        state = Chains(
            start.white.copy(), start.point.copy(), start.log_density.copy(), start.white[:0]
        )
        made, lengths = Stretch.empty(size, iterations, count), np.zeros(count, np.intp)
        work, moves = np.empty((sum(self.weights.shape) + 1) * WIDTH), depth * count
        while (done := int(lengths.min())) < iterations:
            on_move(done)
            white, moving = np.empty((size, moves)), standard_normals((size, moves), rng)
            angles, gained = rng.uniform(*times, moves) / _STEPS, np.empty(moves)
            drift, kick = np.sin(angles), np.tan(angles / 2)
            _follow(self.weights, state.white, white, moving, drift, kick, work, gained)
            point = metric.points(white)
            tried = white, np.ascontiguousarray(point), log_densities(target, point)
            _take_accepted(
                state[:3], tried, gained, rng.standard_exponential(moves), lengths, (*made,)
            )
        return state, made


def _terms(size: int) -> int:
    return 1 + 3 * size + math.comb(size + 1, 2)


@jitable
def _features(z: Value, size: int, out: Value) -> None:
    """They level off, so that no trajectory runs away."""
    at, square = size, spread(0.0)
    for i in range(size):
        out[i] = z[i] / sqrt(1.0 + z[i] * z[i] * (1 / 64))
        square += out[i] * out[i]
        for j in range(i + 1):
            out[at + j] = out[i] * out[j]
        at += i + 1
    for i in range(size):
        out[at + i], out[at + size + i] = out[i] * out[i] * out[i], out[i] * square
    out[at + 2 * size] = 1.0


@loop
def _all_features(white: Floats, features: Floats) -> None:
    size, count = white.shape
    for lane in range(0, count, WIDTH):
        _features(
            window(ahead(white, lane), count, 0), size, window(ahead(features, lane), count, 0)
        )


@loop
def _follow(
    weights: Floats,
    start: Floats,
    white: Floats,
    moving: Floats,
    drift: Floats,
    kick: Floats,
    work: Floats,
    gained: Floats,
) -> None:
    """Put the end of each trajectory in ``white``, and the kinetic energy that it ``gained``.

    A chain's first trajectory begins at its ``start``, and each other where the last one ended.
    """
    (size, terms), chains, count = weights.shape, start.shape[1], white.shape[1]
    force, features = aligned(work, 0), aligned(work, size * WIDTH)
    # A set of chains makes all its moves in turn, so each starts with the last one's force.
    for move in range(0, count, WIDTH):
        chain, later = divmod(move // WIDTH, count // chains)
        lane = chain * WIDTH + later * chains
        z, p = window(ahead(white, lane), count, 0), window(ahead(moving, lane), count, 0)
        for i in range(len(white)):
            z[i] = (
                load(white, i * count + lane - chains) if later else load(start, i * chains + lane)
            )
        energy, pace = spread(0.0), load(drift, lane)
        for step in range(_STEPS + 1):
            if step or not later:
                _features(z, size, window(features, WIDTH, 0))
                for i in range(size):
                    store(force, i * WIDTH, -z[i])
                multiply(ahead(weights, 0), terms, 1, size, features, WIDTH, terms, force, WIDTH)
            push = load(kick, lane) * (2.0 if 0 < step < _STEPS else 1.0)
            for i in range(size):
                change = push * load(force, i * WIDTH)
                energy += change * (p[i] + 0.5 * change)
                p[i] = p[i] + change
                z[i] = z[i] + p[i] * pace * (step < _STEPS)
        push = load(kick, lane)
        for i in range(size, len(white)):  # These only rotate, which keeps their energy.
            place, speed = z[i], p[i] - push * z[i]
            for _ in range(_STEPS):
                place += pace * speed
                speed -= 2.0 * push * place
            energy += 0.5 * (z[i] * z[i] - place * place)
            z[i] = place
        store(gained, lane, energy)


@loop
def _take_accepted(
    state: tuple[Floats, Floats, Floats],
    tried: tuple[Floats, Floats, Floats],
    gained: Floats,
    allowances: Floats,
    lengths: Integers,
    made: tuple[Floats, Floats, Floats],
) -> None:
    """Metropolis's rule for each chain's moves in turn, up to the first that it rejects."""
    (white, point, log_density), (points, densities, errors) = state, made
    chains = len(lengths)
    # For each chain, how many of its moves are accepted, and how many are used.
    accepted, used = np.zeros(chains, np.intp), np.zeros(chains, np.intp)
    for chain in range(chains):
        for move in range(chain, len(gained), chains):
            at = lengths[chain] + used[chain]
            if at < len(errors) and accepted[chain] == used[chain]:
                errors[at, chain] = gained[move] + (log_density[chain] - tried[2][move])
                if errors[at, chain] < allowances[move]:
                    log_density[chain] = tried[2][move]
                    accepted[chain] += 1
                densities[at, chain] = log_density[chain]
                used[chain] += 1
    for i in range(len(white)):
        for chain in range(chains):
            for k in range(used[chain]):
                if k < accepted[chain]:
                    white[i, chain] = tried[0][i, k * chains + chain]
                    point[i, chain] = tried[1][i, k * chains + chain]
                points[i, lengths[chain] + k, chain] = point[i, chain]
    for chain in range(chains):
        lengths[chain] += used[chain]
