"""Trajectories under a cheap stand-in for the force, so that a draw costs one exact density.

Leapfrog steps are reversible and keep volume under any force, so Metropolis's test on the exact
density keeps the chain exact. The stand-in is a polynomial that is fitted to warm-up's gradients.
Among many coordinates it covers only the first, and takes the rest for standard normals, as
whitened random effects nearly are.
"""

import math
from typing import NamedTuple

import numpy as np

from credo.inference.hmc.metric import Metric
from credo.inference.hmc.transition import Chains, accept
from credo.inference.target import Density, log_densities
from credo.numerics.arrays import Floats
from credo.numerics.compiling import loop
from credo.numerics.linalg.curvature import inverse_cholesky
from credo.numerics.primitives import sqrt
from credo.numerics.simd.normals import standard_normals
from credo.numerics.simd.products import multiply
from credo.numerics.simd.vectors import WIDTH, ahead, load, spread, store, window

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
        features, none = np.empty((terms, count)), np.zeros(count)
        _follow(np.zeros((lead, terms)), white.copy(), 0 * white, none, none, 0, features, none)
        root = inverse_cholesky(features @ features.T + np.eye(terms))
        return None if root is None else cls((force + white) @ features.T @ root.T @ root)

    def transition(
        self,
        target: Density,
        metric: Metric,
        start: Chains,
        times: Floats,
        rng: np.random.Generator,
    ) -> tuple[Chains, Floats]:
        """The new state, which has no force, and the errors in energy."""
        white, moving = start.white.copy(), standard_normals(start.white.shape, rng)
        features, gained = np.empty((self.weights.shape[1], len(times))), np.zeros(len(times))
        drift, kick = np.sin(times / _STEPS), np.tan(times / (2 * _STEPS))
        _follow(self.weights, white, moving, drift, kick, _STEPS, features, gained)
        point = metric.points(white)
        end = Chains(white, point, log_densities(target, point), white[:0])
        error = gained + (start.log_density - end.log_density)
        return accept(start, end, error, rng), error


def _terms(size: int) -> int:
    return 1 + 3 * size + math.comb(size + 1, 2)


@loop
def _follow(
    weights: Floats,
    white: Floats,
    moving: Floats,
    drift: Floats,
    kick: Floats,
    steps: int,
    features: Floats,
    gained: Floats,
) -> None:
    """Take steps in place, and leave the kinetic energy ``gained`` and the last ``features``."""
    (size, terms), count = weights.shape, white.shape[1]
    for lane in range(0, count, WIDTH):
        z, p = window(ahead(white, lane), count, 0), window(ahead(moving, lane), count, 0)
        own, energy = window(ahead(features, lane), count, 0), spread(0.0)
        for step in range(steps + 1):
            at, square = size, spread(0.0)
            for i in range(size):  # They level off, so that no trajectory runs away.
                own[i] = z[i] / sqrt(1.0 + z[i] * z[i] * (1 / 64))
                square += own[i] * own[i]
                for j in range(i + 1):
                    own[at + j] = own[i] * own[j]
                at += i + 1
            for i in range(size):
                own[at + i], own[at + size + i] = own[i] * own[i] * own[i], own[i] * square
            own[terms - 1] = 1.0
            push = load(kick, lane) * (2.0 if 0 < step < steps else 1.0)
            for i in range(size):
                energy -= 0.5 * p[i] * p[i]
                p[i] = p[i] / push - z[i]
            numbers, lanes = ahead(weights, 0), ahead(features, lane)
            multiply(numbers, terms, 1, size, lanes, count, terms, ahead(moving, lane), count)
            for i in range(size if steps else 0):
                p[i] = p[i] * push
                energy += 0.5 * p[i] * p[i]
                z[i] = z[i] + p[i] * load(drift, lane) * (step < steps)
        push, pace = load(kick, lane), load(drift, lane)
        for i in range(size, len(white)):  # These only rotate, which keeps their energy.
            place, speed = z[i], p[i] - push * z[i]
            for _ in range(steps):
                place += pace * speed
                speed -= 2.0 * push * place
            energy += 0.5 * (z[i] * z[i] - place * place)
            z[i] = place
        store(gained, lane, energy)
