"""The first four moments of linear forms in a few variables, as polynomials in their weights.

With 8 variables, a row takes 450 products in this way, and 12,000 from a thousand draws.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from credo.numerics.arrays import Floats, Integers
from credo.numerics.compiling import loop
from credo.numerics.primitives import sqrt
from credo.numerics.simd.vectors import WIDTH, load, padded, spread, store


class MomentTensors(NamedTuple):
    """Each variable has its mean, its size, and ``loadings`` on some white ones.

    ``thirds`` and ``fourths`` are the coefficients of the white ones' moments as polynomials.
    """

    means: Floats
    sizes: Floats
    loadings: Floats
    thirds: Floats
    fourths: Floats

    @classmethod
    def of(cls, means: Floats, sizes: Floats, deviations: Floats) -> "MomentTensors":
        count = deviations.shape[1]
        white = np.linalg.qr(deviations[sizes > 0].T.astype(float))[0].T * math.sqrt(count)
        pairs = (white[:, None] * white).reshape(-1, count)
        thirds, fourths = (
            np.bincount(_monomials(len(white), order), (pairs @ other.T).ravel()) / count
            for order, other in ((3, white), (4, pairs))
        )
        return cls(means, sizes, white @ deviations.T * (sizes / count), thirds, fourths)

    def shapes(self, places: Integers, weights: Floats) -> Floats:
        """One form's mean, size, sd, skewness and excess kurtosis, in each row."""
        out = np.empty((5, padded(rows := places.shape[1])))
        _shapes(*self, places, weights, out)
        return out[:, :rows]


@cache
def _monomials(size: int, order: int) -> Integers:
    """The one to which each entry of a symmetric tensor belongs, in lexicographic order."""
    powers = np.sort(np.indices((size,) * order).reshape(order, -1), axis=0)
    return np.unique(size ** np.arange(order)[::-1] @ powers, return_inverse=True)[1]


@loop
def _shapes(
    means: Floats,
    sizes: Floats,
    loadings: Floats,
    thirds: Floats,
    fourths: Floats,
    places: Integers,
    weights: Floats,
    out: Floats,
) -> None:
    (rank, count), stride = loadings.shape, out.shape[1]
    dense, white = np.empty((count, WIDTH)), np.empty((rank, WIDTH))
    for lane in range(0, stride, WIDTH):
        dense[:] = 0.0
        for k in range(len(places)):
            for row in range(lane, min(lane + WIDTH, places.shape[1])):
                dense[places[k, row], row - lane] += weights[k, row]
        mean = size = variance = third = fourth = spread(0.0)
        for j in range(count):
            mean += load(dense, j * WIDTH) * means[j]
            size += abs(load(dense, j * WIDTH)) * sizes[j]
        for i in range(rank):
            total = spread(0.0)
            for j in range(count):
                total += load(dense, j * WIDTH) * loadings[i, j]
            total /= size
            store(white, i * WIDTH, total)
            variance += total * total
        cubic = quartic = 0
        for i in range(rank):
            for j in range(i, rank):
                inner = outer = spread(0.0)
                for k in range(j, rank):
                    total = spread(0.0)
                    for last in range(k, rank):
                        total += load(white, last * WIDTH) * fourths[quartic + last - k]
                    inner += load(white, k * WIDTH) * thirds[cubic]
                    outer += load(white, k * WIDTH) * total
                    cubic, quartic = cubic + 1, quartic + rank - k
                pair = load(white, i * WIDTH) * load(white, j * WIDTH)
                third, fourth = third + pair * inner, fourth + pair * outer
        sd = sqrt(variance)
        store(out, lane, mean)
        store(out, stride + lane, size)
        store(out, 2 * stride + lane, sd)
        store(out, 3 * stride + lane, third / (variance * sd))
        store(out, 4 * stride + lane, fourth / (variance * variance) - 3.0)
