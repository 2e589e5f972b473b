"""Serial effects: the times of each series, and where a row lies among them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from credo.data.columns import Codes
from credo.data.parsing.typed import date_label
from credo.formula.encode.matrix import AdjacentEffects
from credo.numerics.arrays import Floats, Integers

ROUNDING = 2e-3
"""How far from a whole number of steps a time may be, and count as on it."""


def months(days: Floats) -> Floats:
    """The calendar month of each date, counted from 1970."""
    return (
        np.floor(days)
        .astype(int)
        .astype("datetime64[D]")
        .astype("datetime64[M]")
        .astype(np.float64)
    )


class Timeline(NamedTuple):
    """Each effect's ``series`` and its time, in that order.

    Times are in months if ``monthly``. If ``regular``, every gap is a whole number of ``step``.
    """

    series: Integers
    times: Floats
    step: float
    monthly: bool
    regular: bool

    def steps(self, lapses: Floats) -> Floats:
        steps = lapses / self.step
        return np.where(
            self.regular & (abs(steps - steps.round()) < ROUNDING), steps.round(), steps
        )

    @property
    def gaps(self) -> Floats:
        """The steps before each effect and after the last, which are infinite between series."""
        gaps = np.where(np.diff(self.series) == 0, self.steps(np.diff(self.times)), np.inf)
        return np.pad(gaps, 1, constant_values=np.inf)

    def labels(self, series: Sequence[str], dated: bool) -> tuple[str, ...]:
        """Each effect's time, after the name of its series if those have any."""
        times = [f"{time:.15g}" for time in self.times.tolist()]
        if dated:
            times = (
                [*map(str, self.times.astype(int).astype("datetime64[M]"))]
                if self.monthly
                else [*map(date_label, self.times)]
            )
        names = [f"{series[own]}:" if series else "" for own in self.series.tolist()]
        return tuple(map(str.__add__, names, times))

    def locate(self, series: Codes, times: Floats) -> tuple[Codes, AdjacentEffects]:
        """Each row's effect, or -1, and those on either side of it in its series."""
        times = months(times) if self.monthly else times
        # Complex numbers sort by their real parts first.
        after = np.searchsorted(self.series + 1j * self.times, series + 1j * times)
        sides = np.array([after - 1, after])
        which = sides.clip(0, len(self.times) - 1)
        gaps = self.steps(abs(self.times[which] - times))
        gaps[(which != sides) | (self.series[which] != series)] = np.inf
        codes = np.select(list(gaps[::-1] == 0), list(which[::-1]), -1)
        return codes.astype(np.int32), AdjacentEffects(which, gaps)
