"""How much of a posterior lies beyond the chains' farthest draws, by importance sampling.

A guide is fitted where the chains have been, so it may turn them back from a long, flat tail.
"""

import numpy as np

from credo.inference.hmc.transition import Stretch
from credo.inference.target import Density, log_densities
from credo.numerics.arrays import Floats, evenly_spaced
from credo.numerics.simd.vectors import WIDTH
from credo.numerics.threads import ranges

_DRAWS, _OUTERMOST = 1024, WIDTH
_AT_ONCE = 2**13  # Coordinates times tails.
_FAR = 4.0  # In sds. A tail that ends sooner is no longer than a normal one.


def unseen_variance(target: Density, draws: Stretch, extremes: Floats) -> float:
    """The largest share of a coordinate's variance that lies just outside its range so far.

    The outermost ``draws`` are moved past the end of that range, and weighted by the change in
    density. ``extremes`` is (2, the first coordinates).
    """
    iterations, chains = draws.log_densities.shape
    # Whole iterations, as an even spacing of all the draws would meet only a few of the chains.
    firsts = chains * evenly_spaced(min(_DRAWS // chains, iterations), iterations)
    kept = np.add.outer(firsts, np.arange(chains)).ravel()
    points = draws.points.reshape(len(draws.points), -1).take(kept, axis=1)
    deviations = points - (means := points.mean(axis=1))[:, None]
    sds = deviations[: extremes.shape[1]].std(axis=1)
    reaches = (extremes - means[: len(sds)]) / sds
    sides, which = np.nonzero(abs(reaches) > _FAR)
    if not len(which):
        return 0.0
    scores = deviations[which] / (sds[which] * (2 * sides - 1))[:, None]  # Positive outwards.
    order = np.argpartition(-scores, _OUTERMOST, axis=1)[:, : _OUTERMOST + 1]
    ends, outer = np.take_along_axis(scores, order, 1), order[:, :-1]
    shifts = abs(reaches[sides, which]) - ends[:, -1]
    moves, heights = deviations @ scores.T * (shifts / len(kept)), np.empty(outer.shape)
    for own in (slice(*piece) for piece in ranges(len(outer), _AT_ONCE // len(points) + 1)):
        moved = points.take(outer[own], axis=1) + moves[:, own, None]
        heights[own] = log_densities(target, moved.reshape(len(points), -1)).reshape(-1, _OUTERMOST)
    weights = np.exp(heights - draws.log_densities.ravel()[kept[outer]])
    shares = np.nansum(weights * (ends[:, :-1] + shifts[:, None]) ** 2, axis=1) / len(kept)
    return float(shares.max())
