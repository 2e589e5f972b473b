"""A structural model of a series (Harvey, 1989), with seasons chosen stepwise by the evidence."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from credo.distributions.continuous.log_normal import LogNormal
from credo.errors import DataError, quoted
from credo.numerics.arrays import Floats
from credo.processes.algebra import Covariance
from credo.processes.covariances import (
    Constant,
    Growth,
    Linear,
    Matern12,
    Matern52,
    Noise,
    Periodic,
)
from credo.processes.hyperparameters import Axis
from credo.processes.periods import Periodogram
from credo.processes.posterior import Hyperposterior
from credo.processes.search import RoughMode, approach

YEAR = 365.25
CALENDAR = {
    1.0: "daily",
    7.0: "weekly",
    YEAR / 12: "monthly",
    YEAR / 4: "quarterly",
    YEAR: "yearly",
}
"""The calendar's seasons, by their length in days."""

_FEWEST_CYCLES = 1.5
_MOST_SEASONS = 4
_FOUND_MARGIN, _KNOWN_MARGIN = 10.0, 3.0
"""The log evidence that a season must add if its period was searched for, and if it was known."""
_LEAST_GAIN = 0.02
"""What a further, shorter one must add for each row. Movable holidays give many faint peaks."""
_JITTER = 1e-7
"""Enough that differences of the filter keep their digits on a series with no noise."""
_LEAST_HARMONICS = 12


class Season(NamedTuple):
    period: float
    harmonics: int
    exact: bool = True


class SeasonalFit(NamedTuple):
    """The model with these ``seasons``, near its mode, and the log evidence there."""

    seasons: tuple[Season, ...]
    mode: RoughMode
    height: float

    @property
    def logs(self) -> Floats:
        """The logs of the free settings, as a column."""
        return self.mode.target.constrain(self.mode.point[:, None])


@dataclass(frozen=True)
class SeasonSearch:
    """``target_of`` gives the posterior of a covariance's settings on the series' sorted rows."""

    axis: Axis
    residuals: Floats
    name: str
    dated: bool
    target_of: Callable[[Covariance], Hyperposterior]

    def given(self, periods: Sequence[float]) -> RoughMode:
        """The model with a season of each of these periods."""
        seasons, spectrum = [], self._periodogram
        for period in sorted(periods):
            if reason := self._why_hidden(period, _FEWEST_CYCLES):
                unit = " Periods of dates are in days, so a year is 365.25." * self.dated
                raise DataError(
                    f"The rows cannot show a period of {period:g}, as {quoted([self.name])} "
                    f"{reason}. Give another period, or leave it to be found.{unit}"
                )
            seasons.append(self._season(period, spectrum))
            spectrum = spectrum.without(*seasons[-1][:2])
        return self._fit(seasons[::-1]).mode

    def found(self, rival: float) -> RoughMode | None:
        """The model with each season that adds enough evidence, if it beats the ``rival``'s."""
        spectrum, calendar = self._periodogram, [1.0, 7.0, YEAR] if self.dated else []
        best, misses = None, 0
        while misses < 2 and len(best.seasons if best else ()) < _MOST_SEASONS:
            if exact := bool(calendar):
                if self._why_hidden(period := (peak := calendar.pop(0)), 1.9):
                    continue
            elif peaks := spectrum.clear_peaks():
                period = spectrum.fundamental(peak := peaks[0])
            else:
                break
            best = best or self._fit([])
            season = self._season(period, spectrum)._replace(exact=exact)
            if tried := self._added(best, season):
                best = tried if exact else self._rounded(tried, spectrum)
                spectrum = spectrum.without(*best.seasons[-1][:2])
                calendar += self._implied(best.seasons[-1].period)
            else:
                misses += not exact
            spectrum = spectrum.without(peak, 1)
        return best.mode if best and best.seasons and best.height > rival + _KNOWN_MARGIN else None

    def _implied(self, period: float) -> list[float]:
        """Undated rows with the season of a day or a week may have the calendar's next one too."""
        steps = round(period / self.axis.gap, 1)
        longer = [YEAR / 7] if steps == 7 else [7] if steps in (24, 48, 96, 144, 288) else []
        return [] if self.dated else [period * factor for factor in longer]

    @cached_property
    def _periodogram(self) -> Periodogram:
        return Periodogram.of(self.axis, self.residuals)

    def _why_hidden(self, period: float, cycles: float) -> str:
        axis = self.axis
        if not axis.span or axis.span + axis.gap < cycles * period:
            return f"spans {axis.span:g}, which is under {cycles:g} cycles"
        if period < 1.98 * np.quantile(np.diff(axis.distinct), 0.1):
            return f"has steps of {axis.gap:g}, and a cycle needs at least two"
        return ""

    def _season(self, period: float, spectrum: Periodogram) -> Season:
        """It has the harmonics that stand out, as far as the spacing and the time allow."""
        visible = int(0.51 * period / self.axis.gap)
        wanted = min(
            int(spectrum.support(period, 0.3).argmax()), math.sqrt(2e7 / len(self.residuals))
        )
        return Season(period, max(min(visible, max(int(wanted), _LEAST_HARMONICS)), 1))

    def _covariance(self, seasons: Sequence[Season]) -> Covariance:
        """A line, and a bend, a random walk, short swings, noise and seasons that grow together.

        The priors are wide but for the walk's in a short series, which would rule it out too soon.
        """
        span, gap, sd = self.axis.span, self.axis.gap, float(self.residuals.std())
        step = max(float(np.diff(self.residuals).std()), 1e-3 * sd)
        doubt = float(np.clip(len(self.residuals) / 600, 0.5, 3))
        varying = (
            Matern52(_near(span, 1), _near(0.3 * sd))
            + Matern12(2 * span, _near(step * math.sqrt(span / gap), doubt))
            + Matern12(_near(3 * gap, 0.7), _near(step / 2))
            + Noise(_near(step / 3))
        )
        for period, harmonics, exact in seasons:
            known = period if exact else _near(period, 0.5 * period / span)
            waves = Periodic(known, _near(1, 0.7), 1, harmonics=harmonics)
            varying += Matern12(_near(2 * span, 1), _near(step)) * waves
        growth = Growth(ratio=_near(1, 1), sd=1)
        level = Constant(math.hypot(sd, self.residuals.mean()))
        return level + Linear(self.axis.moments.sd, _near(sd)) + growth * varying

    def _start(self, seasons: Sequence[Season]) -> tuple[Hyperposterior, Floats]:
        """The target, and the logs of its priors' medians, which end with the last season's."""
        evidence = self.target_of(self._covariance(seasons)).evidence
        target = Hyperposterior(replace(evidence, jitter=_JITTER))
        return target, np.log([[own.typical] for own in target.evidence.free])

    def _fit(self, seasons: Sequence[Season], logs: Floats | None = None) -> SeasonalFit:
        target, typical = self._start(seasons)
        start = target.points(np.exp(typical if logs is None else logs))
        mode = approach(target, start[:, 0], enough=0.3)
        return SeasonalFit(tuple(seasons), mode, mode.log_evidence)

    def _added(self, fit: SeasonalFit, season: Season) -> SeasonalFit | None:
        """The fit with one more season, if that adds enough to the evidence."""
        seasons, start = [*fit.seasons, season], None
        margin = _KNOWN_MARGIN if season.exact else _FOUND_MARGIN
        # The trend has not taken up a short season, so that shows without a new search.
        if not season.exact and season.period < max(own.period for own in seasons):
            margin = max(margin, _LEAST_GAIN * len(self.residuals))
            target, typical = self._start(seasons)
            known, starts = len(fit.logs), typical.repeat(4, axis=1)
            starts[:known] = fit.logs
            starts[known] += np.log([2, 0.5, 0.1, 0.02])
            heights = target.evidence.values(starts)
            if heights.max() < fit.height + margin / 3:
                return None
            start = starts[:, [heights.argmax()]]
        tried = self._fit(seasons, start)
        return tried if tried.height > fit.height + margin else None

    def _rounded(self, fit: SeasonalFit, spectrum: Periodogram) -> SeasonalFit:
        """Fix the last period at the calendar's or whole steps, if the evidence allows it."""
        axis, logs = self.axis, fit.logs.copy()
        learned, periods = math.exp(logs[-2, 0]), list(CALENDAR) * self.dated
        steps = np.diff(axis.distinct) / axis.gap
        if np.quantile(abs(steps - steps.round()), 0.9) < 0.2:
            step = axis.span / steps.round().sum()  # The steps may be days or weeks.
            periods += [YEAR * step, YEAR / 7 * step, round(learned / step) * step]
        for period in periods:
            if (slip := abs(period / learned - 1) * axis.span / learned) < 0.5:  # In cycles.
                logs[-2] = math.log(period)
                if slip < 0.02 or fit.mode.target.evidence.values(logs)[0] > fit.height - 3:
                    season = self._season(float(period), spectrum)
                    return self._fit([*fit.seasons[:-1], season], np.delete(logs, -2, axis=0))
        return fit


def _near(median: float, log_sd: float = 3.0) -> LogNormal:
    return LogNormal(math.log(median), log_sd)
