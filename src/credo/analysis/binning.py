"""Sums of a costly function of the linear predictor over many rows, by cubic binning.

Each row spreads its weight over the four nearest points of a grid, as Lagrange's interpolation
would, so the function is needed only on the grid.
"""

import numpy as np

from credo.formula.design import Encoded
from credo.numerics.arrays import Floats, Integers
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
    strata, low, span = codes.max() + 1, eta.min(axis=0), np.ptp(eta, axis=0)
    cells = _FEWEST_CELLS
    while 2 * cells < len(eta) and np.isfinite(span).all() and span.all():
        grid = low + np.arange(-1, cells + 2)[:, None] * (span / cells)
        values = response.at(linear, grid[None]).reshape(-1, *grid.shape)
        if abs(np.diff(values, 4, axis=1)).max() <= _MOST_ROUGHNESS * abs(values).max():
            bins = _binned((eta - low) * (cells / span), cells, codes, weights)
            return np.asarray(np.einsum("kgs,ogs->oks", bins, values))
        cells *= 2
    total = np.zeros((len(response.outcomes), strata, eta.shape[1]))
    for first, last in ranges(len(eta), 512):
        values = response.at(linear, eta[None, first:last]).reshape(-1, *eta[first:last].shape)
        shares = (codes[first:last] == np.arange(strata)[:, None]) * weights[first:last]
        total += shares @ values
    return total


def _binned(places: Floats, cells: int, codes: Integers, weights: Floats) -> Floats:
    """The weights (strata, grid, S), for ``places`` from 0 to ``cells`` on a grid from -1."""
    cell = np.minimum(places.astype(np.intp), cells - 1)
    u, shape = places - cell, (codes.max() + 1, cells + 3, places.shape[1])
    slots = ((codes[:, None] * shape[1] + cell) * shape[2] + np.arange(shape[2])).ravel()
    inner = u * (u - 1) * (weights[:, None] / 6)
    outer = (u + 1) * (u - 2) * (weights[:, None] / 2)
    shares = inner * (2 - u), outer * (u - 1), outer * -u, inner * (u + 1)
    bins = np.zeros(shape)
    for shift, share in enumerate(shares):
        found = np.bincount(slots, share.ravel(), bins.size).reshape(shape)
        bins[:, shift:] += found[:, : shape[1] - shift]
    return bins
