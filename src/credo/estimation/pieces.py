"""A posterior as a sum of pieces, each smooth and of one scale, where a prior is a mixture."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from credo.distributions.core.univariate import Univariate
from credo.distributions.derived.mixture import Mixture
from credo.distributions.derived.truncated import Truncated
from credo.errors import LimitError
from credo.inference.parameters import ParameterBlock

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
