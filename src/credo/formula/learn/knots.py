"""Spline knots at exact weighted quantiles, found in bounded memory."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from credo.errors import DataError, quoted
from credo.formula.encode.model_frame import ModelFrame
from credo.formula.learn.passes import Learner, PassRequest
from credo.formula.parse.syntax import Expression
from credo.numerics.arrays import Floats

MOST_BINS = 2**16


class _Histogram(NamedTuple):
    """Sorted runs of values that share all but their last ``shift`` bits.

    ``lightest`` is the least weight of any row, or 1 if that is less.
    """

    low: Floats
    high: Floats
    weight: Floats
    shift: int
    lightest: float


def _binned(low: Floats, high: Floats, weight: Floats, shift: int, lightest: float) -> _Histogram:
    """Pool sorted runs, dropping more bits until few enough bins are left."""
    bits = (low + 0.0).view(np.int64)  # Adding zero turns -0 into 0.
    keys = np.where(bits < 0, bits ^ np.int64(2**63 - 1), bits).view(np.uint64)
    changes = keys[1:] ^ keys[:-1]
    if len(changes) >= MOST_BINS:
        shift = max(shift, int(np.partition(changes, -MOST_BINS)[-MOST_BINS]).bit_length())
    starts = np.flatnonzero(np.append(len(low) > 0, changes >> np.uint64(shift)))
    pooled = np.maximum.reduceat(high, starts), np.add.reduceat(weight, starts)
    return _Histogram(low[starts], *pooled, shift, lightest)


def _merge(first: _Histogram, second: _Histogram) -> _Histogram:
    low, high, weight = np.concatenate([first[:3], second[:3]], axis=1)
    order = np.argsort(low, kind="stable")
    shift, lightest = max(first.shift, second.shift), min(first.lightest, second.lightest)
    return _binned(low[order], high[order], weight[order], shift, lightest)


def _request(
    argument: Expression, low: Floats, high: Floats, leaving: Sequence[float]
) -> PassRequest:
    """Bin the values that lie in the sorted ranges from ``low`` to ``high``."""

    def summarise(rows: ModelFrame) -> _Histogram:
        x = rows.values(argument)
        if rows.weights is None:
            x, weights = np.sort(x), np.ones(len(x))
        else:
            order = np.argsort(x)
            x, weights = x[order], rows.weights[order]
        spans = zip(np.searchsorted(x, low), np.searchsorted(x, high, "right"), strict=True)
        inside = np.zeros(len(x), dtype=bool)
        for start, stop in spans:
            inside[start:stop] = True
        inside &= ~np.isin(x, leaving)
        return _binned(x[inside], x[inside], weights[inside], 0, min(weights.min(), 1.0))

    return PassRequest(summarise, _merge)


def _quantiles(
    argument: Expression, count: int, bins: _Histogram, leaving: Sequence[float]
) -> Learner[tuple[Floats, Floats]]:
    """``count`` evenly spaced quantiles, and the data value at or below each.

    A quantile is the mean of the sorted values over one row's worth of weight, which for whole
    weights is R's type 7. Each further pass splits the bins that hold the wanted ranks.
    """
    row = bins.lightest
    starts = (bins.weight.sum() - row) * np.arange(1, count + 1) / (count + 1)
    # The margin keeps a rank on the edge between two values from depending on rounding.
    ranks = np.concatenate([starts + 1e-6 * row, starts + (1 - 1e-6) * row])
    while True:
        ends = np.cumsum(bins.weight)
        found = np.minimum(np.searchsorted(ends, ranks), len(ends) - 1)
        if np.array_equal(bins.low[found], bins.high[found]):
            break
        wanted, places = np.unique(found, return_inverse=True)
        skipped = ends[wanted] - np.cumsum(bins.weight[wanted])
        ranks -= skipped[places]
        bins = yield _request(argument, bins.low[wanted], bins.high[wanted], leaving)
    below, above = bins.low[found].reshape(2, count)
    share = 1 - np.clip((ends[found[:count]] - ranks[:count]) / row + 1e-6, 0, 1)
    return below + share * (above - below), below


def learn_knots(call: Expression, columns: int) -> Learner[Floats]:
    """The ends of the data, and ``columns - 1`` quantiles between them.

    A value so common that several knots fall on it becomes one knot, and the rest are placed
    among the other values.
    """
    argument, everything = call.parts[0], (np.array([-np.inf]), np.array([np.inf]))
    bins = yield _request(argument, *everything, [])
    if bins.shift == 0 and len(bins.low) <= columns:
        raise too_few_values(call, columns)
    fixed = np.array([bins.low[0], bins.high[-1]])
    leaving: list[float] = []
    while len(fixed) <= columns:
        if leaving:
            bins = yield _request(argument, *everything, leaving)
        inner, below = yield from _quantiles(argument, columns + 1 - len(fixed), bins, leaving)
        knots, repeats = np.unique(np.append(fixed, inner), return_counts=True)
        if len(knots) > columns:
            return knots
        fixed = np.union1d(fixed, below[np.isin(inner, knots[repeats > 1])])
        leaving = fixed.tolist()
    return fixed


def too_few_values(call: Expression, columns: int) -> DataError:
    """The error for a basis that the data cannot fill."""
    return DataError(
        f"{quoted([call.text])} needs at least {columns + 1} clearly different values of "
        f"{quoted([call.parts[0].text])}. Ask for fewer columns, or make it a factor with C(...)."
    )
