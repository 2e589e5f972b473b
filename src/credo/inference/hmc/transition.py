"""One Hamiltonian transition, for all the chains in lock step."""

import math
from typing import NamedTuple

import numpy as np

from credo.inference.hmc.metric import Metric
from credo.inference.target import Density
from credo.numerics.arrays import Floats, Integers
from credo.numerics.compiling import loop
from credo.numerics.primitives import where
from credo.numerics.simd.normals import standard_normals
from credo.numerics.simd.vectors import WIDTH, load, padded, store

QUARTER_TURN = math.pi / 2
"""The time in which a standard normal's trajectory forgets where it began."""

DIVERGENT = 1000.0
"""The error in energy from which a trajectory counts as divergent."""

_REFINEMENTS = (1, 5, 25, 125)
_MOST_REFINED_STEPS = 4000


class Chains(NamedTuple):
    """A column for each chain. ``white`` and ``force`` are in the metric's coordinates."""

    white: Floats
    point: Floats
    log_density: Floats
    force: Floats

    def take(self, which: Integers) -> "Chains":
        return Chains(*(part.take(which, axis=-1) for part in self))

    def put(self, which: Integers, others: "Chains") -> None:
        for mine, theirs in zip(self, others, strict=True):
            mine[..., which] = theirs


class Stretch(NamedTuple):
    """Some iterations: the ``points`` are (size, iterations, chains), and the rest lack a size."""

    points: Floats
    log_densities: Floats
    errors: Floats

    @classmethod
    def empty(cls, size: int, iterations: int, chains: int) -> "Stretch":
        return cls(np.empty((size, iterations, chains)), *np.empty((2, iterations, chains)))


class Trajectories(NamedTuple):
    """Where each chain ended, with what momentum, and with what error in energy."""

    end: Chains
    momentum: Floats
    error: Floats


class MultiRate(NamedTuple):
    """A density whose ``stiff`` part is cheap, so that the rest kicks only once in ``every`` steps.

    This is RESPA (Tuckerman, Berne and Martyna, 1992). Any ``stiff`` part leaves chains exact.
    """

    whole: Density
    stiff: Density
    every: int

    @property
    def cost(self) -> float:
        return self.whole.cost

    def gradient(self, points: Floats) -> tuple[Floats, Floats]:
        return self.whole.gradient(points)


def place(target: Density, metric: Metric, white: Floats) -> Chains:
    """Chains at the given white coordinates."""
    point = metric.points(white)
    log_density, gradient = target.gradient(point)
    return Chains(
        *map(np.ascontiguousarray, (white, point, log_density, metric.whiten_gradient(gradient)))
    )


def follow(
    target: Density, metric: Metric, start: Chains, momentum: Floats, step_size: Floats, steps: int
) -> Trajectories:
    """Take ``steps`` steps of each chain's ``step_size``.

    A step rotates exactly under the standard normal and kicks with the remaining force. Written
    out, that is a leapfrog step of size h with a drift of sin(h) and half kicks of tan(h / 2).
    """
    drift, kick = np.sin(step_size), np.tan(step_size / 2)
    end, white, moving, gained = start, start.white, momentum.copy(), np.zeros(len(kick))
    every = target.every if isinstance(target, MultiRate) else 1
    for step in range(steps + 1):
        if step and not step % every:
            end = place(target, metric, white)
        force = end.force
        if isinstance(target, MultiRate):
            force = place(target.stiff, metric, white).force
            force += 0.0 if step % every else every * (end.force - force)
        here, white = white, np.empty(moving.shape) if step < steps else moving[:0]
        _kick_and_drift(here, moving, force, kick, 1.0 + (0 < step < steps), drift, white, gained)
    return Trajectories(end, moving, gained + (start.log_density - end.log_density))


@loop
def _kick_and_drift(
    white: Floats,
    moving: Floats,
    force: Floats,
    kick: Floats,
    kicks: float,
    drift: Floats,
    out: Floats,
    gained: Floats,
) -> None:
    """Kick ``moving`` in place, add the kinetic energy ``gained``, and drift to any ``out``."""
    size, count = white.shape
    for lane in range(0, count, WIDTH):
        push, pace, total = load(kick, lane) * kicks, load(drift, lane), load(gained, lane)
        for at in range(lane, size * count, count):
            before, change = load(moving, at), push * load(force, at)
            total += change * (before + 0.5 * change)
            store(moving, at, before + change)
            if len(out):
                store(out, at, load(white, at) + pace * (before + change))
        store(gained, lane, total)


def transition(
    target: Density,
    metric: Metric,
    start: Chains,
    step_size: Floats,
    steps: int,
    refine: bool,
    rng: np.random.Generator,
) -> tuple[Chains, Floats, int]:
    """Give the new state, the errors in energy, and the number of gradients taken.

    With ``refine``, a trajectory that diverges is followed again in ever finer steps, so that
    the chains can enter a stiff corner without paying for it everywhere else. The move counts
    only if the way back needs just as fine steps, which keeps the transition reversible.
    """
    momentum = standard_normals(start.white.shape, rng)
    end, _, error = follow(target, metric, start, momentum, step_size, steps)
    penalty, gradients = error, steps
    for level, fineness in enumerate(_REFINEMENTS[1:] if refine else (), 1):
        lost = (~(error < DIVERGENT)).nonzero()[0]
        if not len(lost) or steps * fineness > _MOST_REFINED_STEPS:
            break
        which, penalty = np.resize(lost, padded(len(lost))), penalty.copy()
        coarse = step_size[which]
        fine = follow(
            target,
            metric,
            start.take(which),
            momentum.take(which, 1),
            coarse / fineness,
            steps * fineness,
        )
        end.put(which, fine.end)
        error[which] = penalty[which] = fine.error
        gradients += steps * fineness
        for earlier in _REFINEMENTS[:level] if (fine.error < DIVERGENT).any() else ():
            back = follow(
                target, metric, fine.end, -fine.momentum, coarse / earlier, steps * earlier
            )
            penalty[which[back.error < DIVERGENT]] = np.inf
            gradients += steps * earlier
    return accept(start, end, penalty, rng), error, gradients


def accept(start: Chains, end: Chains, error: Floats, rng: np.random.Generator) -> Chains:
    """Metropolis's rule: each chain moves to ``end`` with probability exp(-error)."""
    margins = rng.standard_exponential(len(error)) - error
    for old, new in zip(start, end, strict=True):
        _restore(old.ravel(), new.ravel(), margins)
    return end


@loop
def _restore(old: Floats, new: Floats, margins: Floats) -> None:
    for lane in range(0, len(margins), WIDTH):
        moves = load(margins, lane) > 0.0
        for at in range(lane, len(new), len(margins)):
            store(new, at, where(moves, load(new, at), load(old, at)))
