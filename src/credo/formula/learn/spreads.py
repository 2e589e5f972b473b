"""The mean, sd and gap of each column of the centred model."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from credo.formula.encode.centring import out_of_range
from credo.formula.encode.contrasts import ColumnBlock
from credo.formula.encode.encoding import Encoder
from credo.formula.encode.layout import ColumnLayout
from credo.formula.encode.model_frame import ModelFrame
from credo.formula.learn.passes import Learner, PassRequest
from credo.numerics.arrays import Floats
from credo.statistics.levels import LevelWeights
from credo.statistics.moments import Moments


class Spreads(NamedTuple):
    """Arrays over positions. ``gap`` is the distance between a column's two values, or 0."""

    mean: Floats
    sd: Floats
    gap: Floats


def learn_spreads(
    layout: ColumnLayout,
    tallies: Mapping[str, LevelWeights],
    measured: Mapping[str, Moments],
    centres: Mapping[str, float],
    weight: float,
) -> Learner[Spreads]:
    """Only products need a pass of their own, as each variate has been ``measured``."""
    size = len(layout.names)
    # The moments of each column, over the rows of its cell if it has factors.
    inside = np.array(Moments.of_constant(1.0, np.full(size, weight)))
    shift, noise = np.zeros(size), np.zeros(size)
    has_zeros, formed = np.zeros(size, dtype=bool), []
    for block, centred in zip(layout.blocks, layout.centred, strict=True):
        span = slice(block.start, block.start + block.size)
        has_zeros[span] = bool(block.factors)
        if not block.factors and (variate := block.variate):
            inside[:, block.start] = measured[variate.text]
            shift[block.start] = centres[variate.text] if centred else 0.0
        elif not block.monomial.powers and len(block.factors) == 1:
            inside[0, span] = tallies[block.factors[0].column].weights[-block.size :]
        elif block.pieces:
            formed.append((block, centred))
            noise[span] = _rounding(block, centred, measured)
    if formed:
        levels = {name: tally.levels for name, tally in tallies.items()}

        def summarise(rows: ModelFrame) -> Moments:
            encoder = Encoder(rows, levels, centres, {})
            return Moments.side_by_side([_measure(encoder, rows, *each) for each in formed])

        positions = [block.start + cell for block, _ in formed for cell in range(block.size)]
        inside[:, positions] = yield PassRequest(summarise, Moments.merge)
    if layout.constant is not None:
        inside[:, layout.constant] = Moments(weight, 1.0, 0.0, 0.0, 1.0, 1.0)
        has_zeros[layout.constant] = False
    whole = Moments(*inside)
    if has_zeros.any():
        outside = np.maximum(weight - whole.weight, 1e-16 * weight) * has_zeros
        whole = whole.merge(Moments.of_constant(0.0, outside))
    if not (sound := np.abs(whole[1:]) < 1e307).all():
        raise out_of_range([layout.names[sound.all(axis=0).argmin()]])
    varies = whole.high - whole.low > noise
    return Spreads(whole.mean - shift, whole.sd * varies, np.where(varies, _gap(whole, noise), 0))


@np.errstate(all="ignore")
def _gap(columns: Moments, noise: Floats) -> Floats:
    """The range of each column that has two values, to within ``noise``, and else 0.

    Only such a column has the greatest variance that its mean and range allow (Bhatia and Davis).
    """
    width = columns.high - columns.low
    most = -(columns.distance(columns.low) / width) * (columns.distance(columns.high) / width)
    shortfall = most - (columns.sd / width) ** 2
    return np.where(shortfall <= 1e-9 * most + 1e-15 + noise / width, width, 0.0)


def _measure(
    encoder: Encoder, rows: ModelFrame, block: ColumnBlock, centred: frozenset[str]
) -> Moments:
    """The moments of a block's monomial within each of its cells."""
    values = encoder.product(block, centred)
    if values is not None and not block.factors:
        return Moments.of_columns([values], rows.weights)
    cells, count = np.add(encoder.cells(block), 1, dtype=np.intp), block.size + 1
    if values is None:
        return Moments.of_constant(1.0, np.bincount(cells, rows.weights, count)[1:].astype(float))
    return Moments.of_groups(values, cells, count, rows.weights).take(slice(1, None))


def _rounding(
    block: ColumnBlock, centred: frozenset[str], measured: Mapping[str, Moments]
) -> float:
    """How far apart rounding can put values of a product that are really equal.

    Without this allowance, units would decide whether a square of -1, 0 and 1 has two values.
    """
    reaches, error = [], 0.0
    for variate, power in block.monomial.powers:
        own = measured[variate.text]
        mean, low, high = own.mean, own.low, own.high
        size = max(-low, high)
        reach = max(mean - low, high - mean) if variate.text in centred else size
        if reach == 0:
            return 0.0
        reaches += [reach] * power
        error += 1e-15 * power * (8 + size / reach)
    if math.prod(reaches) < 1e-305:
        raise out_of_range([variate.text for variate, _ in block.monomial.powers])
    return min(error, 1e-4) * min(math.prod(reaches), 1e305)
