"""A posterior as a sum of pieces, each smooth and of one scale, where a prior is a mixture."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from credo.distributions.core.univariate import Univariate
from credo.distributions.derived.mixture import Mixture
from credo.distributions.derived.truncated import Truncated
from credo.errors import LimitError
from credo.inference.fit import Optimum
from credo.inference.parameters import ParameterBlock
from credo.inference.prior_checks import has_heavy_tails
from credo.inference.priors import Prior
from credo.numerics.arrays import Floats
from credo.numerics.linalg.curvature import Curvature
from credo.numerics.optimize.newton import Mode
from credo.numerics.primitives import Value

_MOST_PIECES = 64
_MOST_WIDTH_RATIO = 4.0


def components(prior: Univariate) -> list[tuple[float, Univariate]]:
    """The distributions that a prior is a mixture of, with their shares, or else it alone."""
    if isinstance(prior, Mixture):
        each = zip(prior.weights.tolist(), prior.components, strict=True)
        return [(weight * share, one) for weight, part in each for share, one in components(part)]
    if isinstance(prior, Truncated) and isinstance(prior.base, Mixture):
        ends = prior.support
        return [
            (share * inside / prior.base.probability(*ends), Truncated(part, *ends))
            for share, part in components(prior.base)
            if (inside := part.probability(*ends)) > 0
        ]
    return [(1.0, prior)]


def pieces(
    blocks: Sequence[ParameterBlock], to_draw: bool
) -> list[tuple[float, tuple[ParameterBlock, ...]]]:
    """The log of each piece's share, and its blocks."""
    choices = [_choices(block, to_draw) for block in blocks]
    if not 0 < math.prod(map(len, choices)) <= _MOST_PIECES:
        raise LimitError(
            f"The priors' jumps, and their mixtures of narrow and wide parts, must make from 1 "
            f"to {_MOST_PIECES} pieces that have some probability. Use simpler priors."
        )
    chosen = (zip(*choice, strict=True) for choice in product(*choices))
    return [(sum(map(math.log, shares)), own) for shares, own in chosen]


def halved(prior: Prior, error: float) -> Prior:
    """A heavy-tailed prior that is narrower than the data's ``error``, as a mixture of its halves.

    Each half is drawn in the log of the distance from its centre, where its spike and its tail
    are of one scale.
    """
    if (
        not isinstance(prior, Univariate)
        or len(components(prior)) > 1
        or not has_heavy_tails(prior)
    ):
        return prior
    (low, high), centre = prior.support, prior.mode
    if not (low < centre < high and np.ptp(prior.interval(0.2)) < error):
        return prior
    halves = [Truncated(prior, low, centre), Truncated(prior, centre, high)]
    return Mixture(halves, [prior.cdf(centre), prior.sf(centre)])


def _choices(block: ParameterBlock, to_draw: bool) -> list[tuple[float, ParameterBlock]]:
    """The parts of one prior, cut at its jumps."""
    if not isinstance(block.prior, Univariate) or len(parts := components(block.prior)) == 1:
        return [(1.0, block)]
    # A slab under a spike need have no mode of its own, and chains about the spike would miss it.
    widths = [np.ptp(part.interval(0.5)) for _, part in parts]
    layered = to_draw and max(widths) > _MOST_WIDTH_RATIO * min(widths)
    choices, (least, most) = [], block.range
    for share, prior in parts if layered else [(1.0, block.prior)]:
        low, high = max(least, float(prior.support[0])), min(most, float(prior.support[1]))
        jumps = {float(end) for _, part in components(prior) for end in part.support}
        inner = sorted(jump for jump in jumps if low < jump < high)
        # Each piece stops just short of a jump, so that its prior is that of its own side.
        starts, stops = (np.nextafter(inner, end).tolist() for end in (high, low))
        for start, stop in zip([low, *starts], [*stops, high], strict=True):
            if share and start < stop and (not inner or prior.probability(start, stop) > 0):
                own = Truncated(prior, start, stop) if inner else prior
                mass = prior.probability(start, stop) if inner else 1.0
                choices.append((share * mass, replace(block, prior=own)))
    return choices


@dataclass(frozen=True, eq=False)
class Overlay:
    """The pieces, each whitened about the first of its ``optima``, laid on top of one another.

    Their sum has no jump for a trajectory to meet. A draw from it belongs to each piece in
    proportion to that piece's part of the sum.
    """

    optima: Sequence[Sequence[Optimum]]

    @property
    def cost(self) -> float:
        return sum(own[0].target.cost for own in self.optima)

    def _parts(self, white: Floats) -> list[tuple[Optimum, Floats, float]]:
        """Each piece with its own coordinates, and the log of the volume that they stretch by."""
        firsts = [(own[0], own[0].mode) for own in self.optima]
        return [
            (first, mode.point[:, None] + mode.factor.unwhiten(white), mode.log_mass - mode.value)
            for first, mode in firsts
        ]

    def _heights(self, white: Floats) -> Floats:
        return np.array([own.target.values(at) + volume for own, at, volume in self._parts(white)])

    def values(self, white: Floats) -> Floats:
        return np.asarray(np.logaddexp.reduce(self._heights(white)))

    def gradient(self, white: Floats) -> tuple[Floats, Floats]:
        heights, gradients = [], []
        for own, at, volume in self._parts(white):
            value, gradient = own.target.gradient(at)
            heights.append(value + volume)
            gradients.append(own.mode.factor.whiten_gradient(gradient))
        total = np.logaddexp.reduce(heights)
        shares = np.exp(np.array(heights) - total)[:, None]
        return total, np.where(shares > 0, shares * np.array(gradients), 0.0).sum(axis=0)

    def modes(self) -> list[Mode]:
        """The one that they share, and any others that a piece has."""
        size = len(self.optima[0][0].mode.point)
        found: list[tuple[Value, Value]] = [(np.zeros(size), np.eye(size))]
        for first, *others in self.optima:
            root = first.mode.factor.unwhiten(np.eye(size))
            for other in (each.mode for each in others):
                change = np.linalg.solve(other.factor.unwhiten(np.eye(size)), root)
                found.append((np.linalg.solve(root, other.point - first.mode.point), change))
        return [
            Mode(point, self.values(point[:, None])[0], factor, "converged", np.zeros(size))
            for point, change in found
            if (factor := Curvature.dense(change.T @ change).factor())
        ]

    def natural(self, rng: np.random.Generator, white: Floats) -> Floats:
        """The parameters, for columns of draws."""
        parts, heights = self._parts(white), self._heights(white)
        each = [own.reader(own.target.parameters.to_natural)(at) for own, at, _ in parts]
        chosen = (heights + rng.gumbel(size=heights.shape)).argmax(axis=0)
        return np.asarray(np.take_along_axis(np.array(each), chosen[None, None], axis=0)[0])
