"""The mean, sd and gap of each column of the centred model."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from credo.formula.encode.centring import out_of_range
from credo.formula.encode.coding import Block
from credo.formula.encode.encoding import Encoder
from credo.formula.encode.layout import Layout
from credo.formula.encode.rows import Rows
from credo.formula.learn import moments
from credo.formula.learn.moments import Moments
from credo.formula.learn.passes import Learner, Request
from credo.formula.learn.survey import Tally
from credo.numerics.arrays import Floats


class Spreads(NamedTuple):
    """Arrays over positions. ``gap`` is the distance between a column's two values, or 0."""

    mean: Floats
    sd: Floats
    gap: Floats


def learn_spreads(
    layout: Layout,
    tallies: Mapping[str, Tally],
    measured: Mapping[str, Floats],
    centres: Mapping[str, float],
    weight: float,
) -> Learner[Spreads]:
    """Only products need a pass of their own. ``measured`` has the six moments of each variate."""
    size = len(layout.names)
    inside, shift, noise = np.empty((6, size)), np.zeros(size), np.zeros(size)
    has_zeros, formed = np.zeros(size, dtype=bool), []
    for block, centred in zip(layout.blocks, layout.centring.centred, strict=True):
        span = slice(block.start, block.start + block.size)
        if block.factors:
            has_zeros[span] = True
        if not block.factors and (variate := block.variate):
            inside[:, block.start] = measured[variate.text]
            shift[block.start] = centres[variate.text] if centred else 0.0
        elif not block.monomial.powers and len(block.factors) == 1:
            inside[:, span] = [[0], [1], [0], [1], [1], [0]]
            inside[0, span] = tallies[block.factors[0].column].weights[-block.size :]
        elif block.pieces:
            formed.append((block, centred))
            noise[span] = _rounding(block, centred, measured)
    if formed:
        levels = {name: tally.levels for name, tally in tallies.items()}

        def summarise(rows: Rows) -> Moments:
            encoder = Encoder(rows, levels, centres)
            return moments.side_by_side([_measure(encoder, rows, *each) for each in formed])

        positions = [block.start + cell for block, _ in formed for cell in range(block.size)]
        inside[:, positions] = yield Request(summarise, moments.merge)
    if layout.constant is not None:
        inside[:, layout.constant], has_zeros[layout.constant] = (weight, 1, 0, 1, 1, 0), False
    whole = Moments(*inside)
    if tallies and has_zeros.any():
        outside = np.maximum(weight - whole.weight, 1e-16 * weight) * has_zeros
        whole = moments.merge(whole, moments.of_constant(0.0, outside))
    if np.count_nonzero(sound := np.abs(whole[1:]) < 1e307) < sound.size:
        raise out_of_range([layout.names[sound.all(axis=0).argmin()]])
    width = whole.high - whole.low
    varies = width > noise
    return Spreads(whole.mean - shift, whole.sd * varies, width * (varies & (whole.inner <= noise)))


def _measure(encoder: Encoder, rows: Rows, block: Block, centred: frozenset[str]) -> Moments:
    """The moments of a block's monomial within each of its cells."""
    values = encoder.product(block, centred)
    if values is not None and not block.factors:
        return moments.of_columns([values], rows.weights)
    return moments.of_cells(values, encoder.cells(block), block.size, rows.weights)


def _rounding(block: Block, centred: frozenset[str], measured: Mapping[str, Floats]) -> float:
    """How far apart rounding can put values of a product that are really equal.

    Without this allowance, units would decide whether a square of -1, 0 and 1 has two values.
    """
    reaches, error = [], 0.0
    for variate, power in block.monomial.powers:
        _, mean, _, low, high, _ = measured[variate.text].tolist()
        size = max(-low, high)
        reach = max(mean - low, high - mean) if variate.text in centred else size
        if reach == 0:
            return 0.0
        reaches += [reach] * power
        error += 1e-15 * power * (8 + size / reach)
    if math.prod(reaches) < 1e-305:
        raise out_of_range([variate.text for variate, _ in block.monomial.powers])
    return min(error, 1e-4) * min(math.prod(reaches), 1e305)
