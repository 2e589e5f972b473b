"""What the default found in a series, in plain words."""

import math
from collections.abc import Iterator
from datetime import datetime, timedelta

import numpy as np

from credo.display.summary import number
from credo.numerics.arrays import Floats
from credo.processes import kalman
from credo.processes.algebra import Covariance, Product, Sum
from credo.processes.backtest import Backtest
from credo.processes.hyperparameters import Axis
from credo.processes.seasons import CALENDAR, YEAR
from credo.processes.state import ProcessState

_MOMENTS = {1.0: "at {:%H:%M}", 7.0: "on {:%A}", YEAR / 12: "near day {.day}", YEAR: "in {:%B}"}
_MOST_MOMENTS = 400


def findings(state: ProcessState) -> Iterator[str]:
    """A sentence for each season, and one for the backtest."""
    rows, learned = state.rows, state.learned
    if rows.x.shape[1] > 1 or not len(rows.y):
        return
    if not any("period" in term.per_input for term in learned.covariance.terms):
        yield "The model has no season, so a forecast fades to the prior mean."
    seasons = [own for own in _addends(learned.covariance) if own.terms[-1].harmonics]
    solved = state.best.solved()[0] if seasons else np.empty(0)
    for season in seasons:
        yield _season(state, season, solved)
    if learned.backtest and state.fitted_rows == len(rows.y):
        yield _backtest(learned.backtest, rows.inputs.dated[0])


def _addends(covariance: Covariance) -> list[Covariance]:
    """The covariance multiplied out."""
    if isinstance(covariance, Sum):
        return [own for part in covariance.parts for own in _addends(part)]
    if isinstance(covariance, Product):
        *others, last = covariance.parts
        return [Product([*others, own]) for own in _addends(last)]
    return [covariance]


def _season(state: ProcessState, season: Covariance, solved: Floats) -> str:
    """The posterior mean of this part alone, at the times of its last cycle."""
    period, dated = season.terms[-1].period, state.rows.inputs.dated[0]
    axis = Axis(state.rows.x[:, 0], 0)
    times = axis.distinct[axis.distinct > axis.distinct[-1] - period + min(axis.gap, period) / 2]
    if not period / axis.gap - 1 <= len(times) <= _MOST_MOMENTS:
        count = int(np.clip(round(period / axis.gap), 4, _MOST_MOMENTS))
        times = axis.distinct[-1] - np.arange(count) * period / count
    effects = kalman.multiply(season, axis.values, solved, times)
    digits = 2 - math.floor(math.log10(period))

    def moment(place: np.intp) -> str:
        if not dated:
            return f"at {state.rows.inputs.names[0]} = {round(times[place], digits):.12g}"
        when = datetime(1970, 1, 1) + timedelta(minutes=round(times[place] * 1440))
        return _MOMENTS.get(period, "on {0:%F}" + " at {0:%H:%M}" * (axis.gap < 1)).format(when)

    name = CALENDAR.get(period) if dated else None
    return (
        f"{f'A {name} season' if name else f'A season of {_length(period, dated)}'}: in its last "
        f"cycle it adds most {moment(effects.argmax())} ({number(effects.max(), digits=3)}) and "
        f"least {moment(effects.argmin())} ({number(effects.min(), digits=3)})."
    )


def _length(period: float, dated: bool) -> str:
    return f"{period:.5g}" + (" day" + "s" * (period != 1)) * dated


def _backtest(test: Backtest, dated: bool) -> str:
    verdict = "" if test.error < test.naive_error else ", which is no worse"
    return (
        f"Backtest: forecast from the rows before them, the last {test.rows:,} have a root mean "
        f"squared error of {number(test.error, digits=3)}, and {test.coverage:.0%} are within "
        f"their 95% intervals. Repeating the last season ({_length(test.lag, dated)}) gives "
        f"{number(test.naive_error, digits=3)}{verdict}."
    )
