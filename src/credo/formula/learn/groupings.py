"""Find the groups of a grouping factor, which may cross several columns."""

from collections.abc import Mapping, Sequence

import numpy as np

from credo.data.columns import match_levels
from credo.data.parsing.typed import date_label
from credo.errors import DataError, quoted
from credo.formula.encode.contrasts import Levels
from credo.formula.encode.encoding import distinct_cells
from credo.formula.encode.groups import Grouping, group_codes, group_labels
from credo.formula.encode.model_frame import ModelFrame
from credo.formula.encode.serial import ROUNDING, Timeline, months
from credo.formula.learn.passes import Learner, PassRequest
from credo.formula.parse.syntax import Expression
from credo.formula.parse.terms import RandomTerm
from credo.numerics.arrays import Floats, Integers
from credo.statistics.levels import LevelWeights


def learn_grouping(
    term: RandomTerm, tallies: Mapping[str, LevelWeights], kinds: Mapping[str, str]
) -> Learner[Grouping]:
    """Find the groups, or the series and their times."""
    columns, grouping = term.columns, Grouping(np.zeros((0, 1), np.int32), np.ones(1))
    if columns:
        grouping = yield from _groups(columns, tallies)
    levels = {name: tallies[name].levels for name in columns}
    if term.time:
        return (yield from _with_times(term.time, kinds[term.time.word], levels, grouping))
    if len(grouping.counts) < 2:
        only = group_labels(grouping.cells, list(levels.values()))
        raise DataError(
            f"The grouping {quoted([':'.join(columns)])} has only one level, {quoted(only)}, so "
            "nothing can vary between groups. Remove the group term."
        )
    return grouping


def _with_times(
    time: Expression, kind: str, levels: Levels, grouping: Grouping
) -> Learner[Grouping]:
    """The step is the least gap if all are multiples of that, and otherwise the median."""
    name = quoted([time.word])
    if kind == "text":
        raise DataError(f"ar1 needs numbers or dates for its times, but {name} holds text.")

    def summarise(rows: ModelFrame) -> np.ndarray:
        return group_codes(rows, [*levels], levels, grouping, True)[0] + 1j * rows.values(time)

    cells = np.sort((yield PassRequest(summarise, np.append)))
    series, times = cells.real.astype(np.int32), cells.imag.copy()
    gaps = np.diff(times)[same := np.diff(series) == 0]
    if not gaps.all():
        at = np.flatnonzero(same)[gaps.argmin()]
        value = date_label(times[at]) if kind == "dates" else f"{times[at]:.10g}"
        where, way = "", f"Name the column that tells the series apart, as in ar1({time.text} | g)"
        if levels:
            label = group_labels(grouping.cells[:, series[[at]]], [*levels.values()])
            where, way = f" of the series {quoted(label)}", "Combine those rows"
        raise DataError(
            f"ar1 needs one row at each time, but {name} is {value} in several rows{where}. {way}."
        )
    if len(gaps) < 2:
        raise DataError(f"ar1 needs series of several rows each, but {name} has too few times.")
    in_months = np.diff(months(times))[same] if kind == "dates" else 0 * gaps
    if monthly := bool(
        in_months.all() and (abs(gaps - 30.44 * in_months) < 3.5).all() and (gaps % 28).any()
    ):
        times, gaps = months(times), in_months
    steps = (gaps / gaps.min()).round()
    step = float(gaps.sum() / steps.sum())
    regular = bool((abs(gaps / step - steps) < ROUNDING).all() and np.median(steps) < 20)
    step = step if regular else float(np.median(gaps))
    return grouping._replace(timeline=Timeline(series, times, step, monthly, regular))


def _groups(columns: Sequence[str], tallies: Mapping[str, LevelWeights]) -> Learner[Grouping]:
    """Only a grouping by several columns needs a pass."""
    levels = {name: tallies[name].levels for name in columns}

    def pooled(cells: Integers, weights: Floats | None) -> Grouping:
        distinct, positions = distinct_cells(cells)
        return Grouping(distinct, np.bincount(positions, weights).astype(float))

    def summarise(rows: ModelFrame) -> Grouping:
        cells = [match_levels(rows.groups[name], own)[0] for name, own in levels.items()]
        return pooled(np.array(cells), rows.weights)

    def merge(first: Grouping, second: Grouping) -> Grouping:
        return pooled(
            np.hstack([first.cells, second.cells]), np.append(first.counts, second.counts)
        )

    counts = tallies[columns[0]].weights
    grouping = Grouping(np.arange(len(counts), dtype=np.int32)[None], counts)
    if len(columns) > 1:
        grouping = yield PassRequest(summarise, merge)
    return grouping
