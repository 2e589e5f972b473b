"""Metropolis-Hastings jumps between separate modes, which trajectories would seldom cross."""

import math
from collections.abc import Sequence

import numpy as np

from credo.inference.hmc.metric import Metric
from credo.inference.hmc.transition import Chains, accept, place
from credo.inference.target import Density
from credo.numerics.optimize.newton import Mode

_NEGLIGIBLE = math.log(1e-4)


def weighty(modes: Sequence[Mode]) -> list[Mode]:
    """The modes whose Gaussians hold a share of the mass that could matter, heaviest first."""
    masses = [mode.log_mass for mode in modes]
    order = np.argsort(masses)[::-1]
    return [modes[i] for i in order if masses[i] - max(masses) > _NEGLIGIBLE]


class ModeJumps:
    """Propose the point that stands to one mode's Gaussian as the present one does to another's.

    The ordered pair of modes is chosen at random, so the reverse move is as likely.
    """

    def __init__(self, modes: Sequence[Mode]) -> None:
        self._centres = np.array([mode.point for mode in modes])
        self._roots = np.array([mode.factor.unwhiten(np.eye(len(mode.point))) for mode in modes])
        self._inverses = np.linalg.inv(self._roots)
        self._log_volumes = np.linalg.slogdet(self._roots)[1]

    def __call__(
        self, target: Density, metric: Metric, start: Chains, rng: np.random.Generator
    ) -> Chains:
        modes, count = len(self._centres), start.point.shape[1]
        here = rng.integers(modes, size=count)
        there = (here + rng.integers(1, modes, size=count)) % modes
        standard = self._inverses[here] @ (start.point.T - self._centres[here])[..., None]
        point = (self._centres[there] + (self._roots[there] @ standard)[..., 0]).T
        end = place(target, metric, np.linalg.solve(metric.lead, point - metric.centre))
        stretch = self._log_volumes[there] - self._log_volumes[here]
        return accept(start, end, start.log_density - end.log_density - stretch, rng)
