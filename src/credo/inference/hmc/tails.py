"""How much of a posterior lies beyond the chains' farthest draws, by importance sampling.

A guide is fitted where the chains have been, so it may turn them back from a long, flat tail.
"""

import numpy as np

from credo.inference.hmc.transition import Stretch
from credo.inference.target import Density, log_densities
from credo.numerics.arrays import Floats, evenly_spaced
from credo.numerics.simd.vectors import WIDTH

_DRAWS, _OUTERMOST = 1024, WIDTH
_FAR = 4.5  # In sds. A tail that ends sooner is no longer than a normal one.


def unseen_variance(target: Density, draws: Stretch, ranges: Floats) -> float:
    """The largest share of a coordinate's variance that lies just outside its range so far.

    The outermost ``draws`` are moved past the end of that range, and weighted by the change in
    density. ``ranges`` is (2, the first coordinates).
    """
    kept = evenly_spaced(min(_DRAWS, draws.log_densities.size), draws.log_densities.size)
    points = draws.points.reshape(len(draws.points), -1).take(kept, axis=1)
    deviations = points - (means := points.mean(axis=1))[:, None]
    sds = deviations[: ranges.shape[1]].std(axis=1)
    reaches, largest = (ranges - means[: len(sds)]) / sds, 0.0
    for side, at in np.argwhere(abs(reaches) > _FAR):
        scores = deviations[at] / sds[at]
        order = np.argsort(-scores if side else scores)
        outer, shift = order[:_OUTERMOST], reaches[side, at] - scores[order[_OUTERMOST]]
        moved = points.take(outer, axis=1) + (deviations @ scores * (shift / len(kept)))[:, None]
        gains = log_densities(target, moved) - draws.log_densities.ravel()[kept[outer]]
        share = np.nansum(np.exp(gains) * (scores[outer] + shift) ** 2) / len(kept)
        largest = max(largest, float(share))
    return largest
