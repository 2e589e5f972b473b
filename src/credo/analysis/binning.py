"""Sums of a costly function of the linear predictor over many rows, by cubic binning.

Each row spreads its weight over the four nearest points of a grid, as Lagrange's interpolation
would, so the function is needed only on the grid.
"""

import numpy as np

from credo.formula.design import Encoded
from credo.numerics.arrays import Floats, Integers
from credo.numerics.compiling import loop
from credo.numerics.threads import ranges
from credo.regression.prediction.linear import LinearPredictors
from credo.regression.prediction.response import Response, node_count, normal_rule

ROWS_AT_ONCE = 4096
_FEWEST_CELLS, _DRAWS_AT_ONCE = 64, 16
_MOST_ROUGHNESS = 4e-4  # Of a fourth difference. The interpolant is off by a fortieth of that.


def binned_sums(
    response: Response,
    linear: LinearPredictors,
    encoded: Encoded,
    rows: slice,
    codes: Integers,
    weights: Floats,
) -> Floats:
    """The weighted sums (outcomes, strata, S) of a response that has one linear predictor.

    ``codes`` number the strata of these rows from 0.
    """
    eta, masses = linear(encoded, rows)[0], np.ones(1)
    points, sds = np.zeros((1, 1)), np.zeros_like(eta)
    if variances := [own for _, own in linear.variances(encoded, rows)]:
        points, masses = normal_rule((node_count(linear),))
        sds = np.sqrt(np.sum(variances, axis=0))
    codes, weights = np.tile(codes, len(masses)), np.outer(masses, weights).ravel()
    sums = []
    for first, last in ranges(eta.shape[1], _DRAWS_AT_ONCE):
        nodes = eta[:, first:last] + points[..., None] * sds[:, first:last]
        some = LinearPredictors(linear.model, linear.draws[:, first:last])
        sums.append(_sums(response, some, nodes.reshape(len(codes), -1), codes, weights))
    return np.concatenate(sums, axis=-1)


def _sums(
    response: Response, linear: LinearPredictors, eta: Floats, codes: Integers, weights: Floats
) -> Floats:
    """Halve the grid's step until the response is smooth on it, or the rows are the cheaper."""
    by_draw = np.ascontiguousarray(eta.T)  # NumPy reduces a short last axis slowly.
    strata, low, span = codes.max() + 1, by_draw.min(axis=1), np.ptp(by_draw, axis=1)
    cells = _FEWEST_CELLS
    while 2 * cells < len(eta) and np.isfinite(span).all() and span.all():
        grid = low + np.arange(-1, cells + 2)[:, None] * (span / cells)
        values = response.at(linear, grid[None]).reshape(-1, *grid.shape)
        if abs(np.diff(values, 4, axis=1)).max() <= _MOST_ROUGHNESS * abs(values).max():
            _bin(eta, low, cells / span, codes, weights, bins := np.zeros((strata, *grid.shape)))
            return np.asarray(np.einsum("kgs,ogs->oks", bins, values))
        cells *= 2
    total = np.zeros((len(response.outcomes), strata, eta.shape[1]))
    for first, last in ranges(len(eta), 512):
        values = response.at(linear, eta[None, first:last]).reshape(-1, *eta[first:last].shape)
        shares = (codes[first:last] == np.arange(strata)[:, None]) * weights[first:last]
        total += shares @ values
    return total


@loop
def _bin(
    eta: Floats, low: Floats, rates: Floats, codes: Integers, weights: Floats, bins: Floats
) -> None:
    """Add to the weights (strata, grid, S), on a grid that has one point below ``low``."""
    for row in range(len(eta)):
        for draw in range(eta.shape[1]):
            place = (eta[row, draw] - low[draw]) * rates[draw]
            cell = min(int(place), bins.shape[1] - 4)
            u, own = place - cell, codes[row]
            inner, outer = u * (u - 1) * weights[row] / 6, (u + 1) * (u - 2) * weights[row] / 2
            bins[own, cell, draw] += inner * (2 - u)
            bins[own, cell + 1, draw] += outer * (u - 1)
            bins[own, cell + 2, draw] -= outer * u
            bins[own, cell + 3, draw] += inner * (u + 1)
