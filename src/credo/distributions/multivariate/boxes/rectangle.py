"""The probability of a box under a normal or a Student-t.

Plackett's identity is quick and precise for a few coordinates. A box whose error it cannot bound,
as far out in a tail, goes to the separation of variables, which works on the log scale.
"""

import math
from functools import partial

import numpy as np

from credo.distributions.multivariate.boxes.genz import log_separated, tilted
from credo.distributions.multivariate.boxes.plackett import (
    FARTHEST,
    normal_box,
    squared_away,
    terms,
)
from credo.numerics.arrays import Floats, Integers
from credo.numerics.elementwise import evaluate
from credo.numerics.primitives import Value
from credo.numerics.special.deviance import gamma_peak, log_shortfall
from credo.numerics.threads import parallel_map, ranges

_BOXES_AT_ONCE = 128
_ORDERS = (12, 18, 28, 44)
_STRETCHES_AN_ORDER = 4
_TERMS_AT_ONCE = 2**14
_LEAST_PROBABILITY = 1e-280


def log_rectangle(low: Floats, high: Floats, correlation: Floats | None, df: Value) -> Floats:
    """log P(low ≤ X ≤ high) for standardised X. ``correlation`` is None for the identity."""
    batch = () if correlation is None else correlation.shape[:-2]
    size, shape = low.shape[-1], np.broadcast(low[..., 0], high[..., 0], np.empty(batch), df).shape
    boxes = np.empty((2, *shape, size))
    boxes[0], boxes[1] = high, low
    if high.min(initial=math.inf) == math.inf:
        boxes = -boxes[::-1]  # Upper ends alone take less work.
    high, low = boxes = boxes.reshape(2, -1, size)
    df, result = np.full(shape, df).ravel(), np.full(len(low), math.nan)
    members = np.full(shape, np.arange(math.prod(batch)).reshape(batch)).ravel()
    matrices = None if correlation is None else correlation.reshape(-1, size, size)
    if matrices is not None:
        _fill_by_plackett(result, boxes, matrices, members, df)
    left = np.flatnonzero(result != result)

    def fill(piece: tuple[int, int]) -> None:
        rows = left[slice(*piece)]
        own = None if matrices is None else matrices[members[rows]]
        with np.errstate(all="ignore"):
            result[rows] = log_separated(low[rows], high[rows], own, df[rows])

    parallel_map(fill, ranges(len(left), _BOXES_AT_ONCE if size < 3 else 1))
    return result.reshape(shape)


def _fill_by_plackett(
    result: Floats, boxes: Floats, matrices: Floats, members: Integers, df: Floats
) -> None:
    """Set the log probabilities that settle, with ever more nodes for those that have not."""
    sides = 1 if boxes[1].max(initial=-math.inf) == -math.inf else 2
    size, heavy = boxes.shape[-1], bool(df.min(initial=math.inf) < math.inf)
    # Ask for the best that the separation of variables would do, and for no more work.
    tolerance = 1e-8 if size + heavy <= 4 else 1e-5
    most = 2**19 if heavy or size <= 4 else 2**17

    def fill(rows: Integers, order: int) -> None:
        own = (matrices[members[rows]] if len(matrices) > 1 else matrices).transpose(1, 2, 0)
        if heavy:
            found, error = _student_box(boxes[:, rows], sides, own, df[rows], order)
        else:
            found, error = normal_box(_ends(boxes[:sides, rows].swapaxes(1, 2)), own, order)
        settled = (error < tolerance * found) & (found > _LEAST_PROBABILITY)
        result[rows[settled]] = np.minimum(np.log(found[settled]), 0.0)

    for order in _ORDERS:
        work = terms(size, sides, order) * (_STRETCHES_AN_ORDER * order if heavy else 1)
        if work > most or not len(left := np.flatnonzero(result != result)):
            return
        pieces = [left[slice(*ends)] for ends in ranges(len(left), _TERMS_AT_ONCE // work + 1)]
        parallel_map(partial(fill, order=order), pieces)


def _ends(ends: Floats) -> Floats:
    return np.minimum(np.maximum(ends, -FARTHEST), FARTHEST)


def _student_box(
    boxes: Floats, sides: int, correlation: Floats, df: Floats, order: int
) -> tuple[Floats, Floats]:
    """Average the normal's over the log of a chi-square, by the trapezoid rule."""
    half, log_tilt = (part[:, None] for part in tilted(boxes[1], boxes[0], df))
    count = _STRETCHES_AN_ORDER * order
    steps = np.arange(count + 1) * (16 / count) - 8
    # The lower tail is long, so the steps widen there.
    width, widening = np.minimum(half**-0.5, 1.0), np.exp(-3 - steps)
    logs = width * (steps - widening) - log_tilt
    falls = half * evaluate(log_shortfall, np.expm1(logs), logs)
    weights = np.exp(evaluate(gamma_peak, half) - falls) * width * ((1 + widening) * (16 / count))
    ends = boxes[:sides].swapaxes(1, 2)[..., None] * np.exp(0.5 * logs).clip(1e-300)
    parts, errors = (
        weights * part for part in normal_box(_ends(ends), correlation[..., None], order)
    )
    found = parts.sum(axis=1)
    misfit = abs(2 * parts[:, ::2].sum(axis=1) - found)
    beyond = (abs(parts[:, 0]) + abs(parts[:, -1])) * count
    return found, errors.sum(axis=1) + squared_away(misfit, abs(found)) + beyond
