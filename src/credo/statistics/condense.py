"""Gaussian quadrature in bins: a few hundred weighted values stand in for any number of rows.

A smooth log density is nearly a cubic across a narrow bin, so two values that share the bin's
first four moments give nearly the same sum (Gauss's rule). Bins widen away from the centre, as
the log densities of heavy-tailed families flatten there.
"""

import math
import operator

import numpy as np

from credo.numerics.arrays import Floats
from credo.numerics.threads import parallel_map, ranges
from credo.statistics.batch import Batch
from credo.statistics.dataset import Observations
from credo.statistics.moments import Tally

_REACH = 40.0  # In asinh(scales from the centre). Anything further joins the last bin.
_BLOCK = 32_768


def condense(data: Observations, centre: float, scale: float, width: float) -> Tally:
    """Weighted distances from ``centre``, in bins that are ``width`` scales wide near it."""
    half = math.ceil(_REACH / width)
    grid = (np.arange(-half, half) + 0.5) * width
    middles, widths = np.sinh(grid), width * np.cosh(grid)

    def of_rows(rows: Batch) -> Floats:
        def of_block(piece: tuple[int, int]) -> Floats:
            z = (rows.x[slice(*piece)] - centre) / scale
            bins = np.clip(np.arcsinh(z) / width + half, 0, 2 * half - 1).astype(np.intp)
            gaps = (z - middles[bins]) / widths[bins]
            terms = np.ones(len(z)) if rows.weights is None else rows.weights[slice(*piece)]
            sums = np.empty((4, 2 * half))
            for power in range(4):
                sums[power], terms = np.bincount(bins, terms, 2 * half), terms * gaps
            return sums

        blocks = parallel_map(of_block, ranges(len(rows.x), _BLOCK))
        return sum(blocks, np.zeros((4, 2 * half)))

    sums = data.reduce(of_rows, operator.add)
    used = sums[0] > 0
    nodes, shares = _gauss_pairs(*sums[1:, used] / sums[0, used])
    values = scale * (middles[used] + widths[used] * nodes)
    values = np.clip(values, data.moments.low - centre, data.moments.high - centre)
    return Tally.of(values.ravel(), (shares * sums[0, used]).ravel())


def _gauss_pairs(mean: Floats, second: Floats, third: Floats) -> tuple[Floats, Floats]:
    """The two values, and their shares, that have these raw moments."""
    variance = second - mean * mean
    varies = variance > 1e-12
    sd = np.sqrt(np.where(varies, variance, 1.0))
    lean = varies * (third - 3 * mean * variance - mean**3) / (2 * sd**3)
    reach, sides = np.hypot(1.0, lean), np.array([[-1.0], [1.0]])
    return mean + varies * sd * (lean + sides * reach), (1 - sides * lean / reach) / 2
