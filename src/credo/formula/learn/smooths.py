"""Learn where a smooth's arguments have data, and so its basis."""

from collections.abc import Mapping

import numpy as np

from credo.errors import DataError, LimitError, quoted
from credo.formula.encode.contrasts import Levels
from credo.formula.encode.model_frame import ModelFrame
from credo.formula.encode.smooths import CELLS, Basis, Box
from credo.formula.learn.passes import Learner, PassRequest
from credo.formula.parse.smooths import SmoothTerm
from credo.numerics.arrays import Floats
from credo.statistics.moments import Moments

MOST_CURVES = 100
_FIRST_SIZE = 20  # For each argument. Cycles, and the curves of many levels, start with half.
_LEAST_VALUES = 4


def learn_basis(
    term: SmoothTerm, measured: Mapping[str, Moments], levels: Levels
) -> Learner[Basis]:
    """One pass counts the rows in each cell of a fine grid."""
    curves = len(levels[term.by.parts[0].word]) if term.by else 1
    if term.by and curves > MOST_CURVES:
        by = term.by.parts[0].text
        raise LimitError(
            f"{quoted([by])} has {curves:,} levels, and a smooth takes {MOST_CURVES} at most. "
            f"Write one smooth, and a group term such as (1 + x | {by})."
        )
    box = _box(term, measured)

    def summarise(rows: ModelFrame) -> Floats:
        cells = box.cells([rows.values(argument) for argument in term.arguments])
        return np.bincount(cells, rows.weights, CELLS).astype(float)

    counts = yield PassRequest(summarise, np.add)
    places = box.centres(np.flatnonzero(counts))
    for argument, own in zip(term.arguments, places, strict=True):
        if (count := len(np.unique(own))) < _LEAST_VALUES:
            raise _too_few(term, argument.text, count)
    if len(places) == 2 and abs(np.corrcoef(places)).min() > 0.9995:
        raise DataError(
            f"The columns of {quoted([term.label])} lie on one line, so they show no surface. "
            "Smooth one of them."
        )
    first = _FIRST_SIZE * len(places) // (2 if term.period or curves > 4 else 1)
    return Basis.of(box, counts, term.size or first)


def _box(term: SmoothTerm, measured: Mapping[str, Moments]) -> Box:
    for argument in term.arguments:
        if argument.text not in measured:
            raise DataError(
                f"{quoted([term.label])} needs numbers or dates, but {quoted([argument.text])} "
                "holds levels. Write it as a plain term, or after by=."
            )
        if measured[argument.text].sd == 0:
            raise _too_few(term, argument.text, 1)
    own = [measured[argument.text] for argument in term.arguments]
    low, high, sds = np.array([(each.low, each.high, each.sd) for each in own]).T
    if (span := high[0] - low[0]) < term.period / 4:
        raise DataError(
            f"The data cannot show the cycle of {quoted([term.label])}: its column spans only "
            f"{span:g}. Give the period in the column's units, which for dates are days."
        )
    width = np.array([term.period]) if term.period else high - low
    return Box(low, width, width / sds / (width / sds).max(), bool(term.period))


def _too_few(term: SmoothTerm, argument: str, count: int) -> DataError:
    where = "points of the cycle" if term.period else "clearly different values"
    way = (
        "Check the period, or write"
        if term.period
        else "If far values crowd the rest, take logs. Otherwise write"
    )
    return DataError(
        f"{quoted([term.label])} needs rows at {_LEAST_VALUES} or more {where}, but "
        f"{quoted([argument])} has {count}. {way} it as a plain term or a factor."
    )
