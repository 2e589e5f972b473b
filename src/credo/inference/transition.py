"""One Hamiltonian transition, for all the chains in lock step."""

import math
from typing import NamedTuple

import numpy as np

from credo.inference.metric import Metric
from credo.inference.target import Density
from credo.numerics.arrays import Floats

QUARTER_TURN = math.pi / 2
"""The time in which a standard normal's trajectory forgets where it began."""

DIVERGENT = 1000.0
"""The error in energy from which a trajectory counts as divergent."""


class Chains(NamedTuple):
    """A column for each chain. ``white`` and ``force`` are in the metric's coordinates."""

    white: Floats
    point: Floats
    log_density: Floats
    force: Floats


def place(target: Density, metric: Metric, white: Floats) -> Chains:
    """Chains at the given white coordinates."""
    point = metric.points(white)
    log_density, gradient = target.gradient(point)
    return Chains(white, point, log_density, metric.pull(gradient))


def transition(
    target: Density,
    metric: Metric,
    start: Chains,
    angle: Floats,
    steps: int,
    rng: np.random.Generator,
) -> tuple[Chains, Floats]:
    """Take ``steps`` steps of each chain's ``angle``. Give the new state and the energy errors.

    A step rotates exactly under the standard normal and kicks with the remaining force. Written
    out, that is a leapfrog step with a drift of sin(angle) and half kicks of tan(angle / 2).
    """
    drift, kick = np.sin(angle), np.tan(angle / 2)
    momentum = rng.standard_normal(start.white.shape)
    energy = np.einsum("ij,ij->j", momentum, momentum)
    end, push = start, kick * start.force
    for _ in range(steps):
        momentum += push
        end = place(target, metric, end.white + drift * momentum)
        push = kick * end.force
        momentum += push
    error = (np.einsum("ij,ij->j", momentum, momentum) - energy) / 2
    error += start.log_density - end.log_density
    return accept(start, end, error, rng), error


def accept(start: Chains, end: Chains, error: Floats, rng: np.random.Generator) -> Chains:
    """Metropolis's rule: each chain moves to ``end`` with probability exp(-error)."""
    rejected = (~(error < rng.standard_exponential(len(error)))).nonzero()[0]
    if len(rejected):
        for old, new in zip(start, end, strict=True):
            new[..., rejected] = old[..., rejected]
    return end
