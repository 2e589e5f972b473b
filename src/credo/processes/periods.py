"""Periods that a series might have, from its periodogram."""

from dataclasses import dataclass, replace

import numpy as np

from credo.numerics.arrays import Floats
from credo.processes.hyperparameters import Axis

_OVERSAMPLING = 8
_MOST_CYCLES = 2**19
_MOST_HARMONICS = 60


@dataclass(frozen=True)
class Periodogram:
    """The logs of the power at each frequency, and of its ratio to the power nearby.

    That ``sharpness`` shows a season even beneath a wandering trend. Noise alone gives a ratio
    that is exponential with a mean of 1. Both are NaN at frequencies that are accounted for.
    """

    span: float
    heights: Floats
    sharpness: Floats

    @classmethod
    def of(cls, axis: Axis, y: Floats) -> "Periodogram":
        from scipy import fft

        most = (
            int(min(0.5 * axis.span / axis.gap + 1, 4 * len(y), _MOST_CYCLES)) if axis.span else 0
        )
        if most < 4:
            return cls(axis.span, *np.full((2, 1), np.nan))
        phases = (axis.values - axis.moments.low) / axis.span
        trend = np.polynomial.legendre.legvander(2 * phases - 1, 2)
        # Tapering the ends keeps what is left of the trend from leaking into every frequency.
        residuals = (y - trend @ np.linalg.lstsq(trend, y)[0]) * np.sin(np.pi * phases)
        # The rows move to a grid with 16 cells in the shortest period, or 4 in a very long series.
        cells = fft.next_fast_len(max(min(16 * most, 2**19), 4 * most), real=True)
        grid = np.bincount((phases * cells).round().astype(np.intp), residuals / abs(y).max())
        power = abs(fft.rfft(grid, _OVERSAMPLING * cells)[: _OVERSAMPLING * most + 1]) ** 2
        places, logs = np.arange(len(power)), np.log(power + 1e-12 * power.max() + 1e-300)
        reach = np.maximum(places // 3, 6 * _OVERSAMPLING)
        low, high = np.maximum(places - reach, _OVERSAMPLING), np.minimum(places + reach, len(logs))
        running = np.append(0.0, np.cumsum(logs))
        nearby = (running[high] - running[low]) / (high - low) + np.euler_gamma
        logs[: 2 * _OVERSAMPLING] = np.nan
        return cls(axis.span, logs, logs - nearby)

    def peaks(self) -> list[float]:
        """The periods of the sharpest peak and of the highest."""
        inner = self.heights[1:-1]
        tops = 1 + np.flatnonzero((inner >= self.heights[:-2]) & (inner >= self.heights[2:]))
        measures = (self.sharpness, self.heights) if len(tops) else ()
        places = dict.fromkeys(tops[measure[tops].argmax()] for measure in measures)
        return [self.span * _OVERSAMPLING / i for i in places]

    def clear_peaks(self) -> list[float]:
        """Those that noise would seldom give. A long period is much of what is near it."""
        return [
            period
            for period in self.peaks()
            if self._at_harmonics(period)[0]
            > np.log(min(np.log(self.span / period) + 3, self.span / period / 2))
        ]

    def _at_harmonics(self, period: float) -> Floats:
        places = np.arange(1, _MOST_HARMONICS + 1) * (self.span * _OVERSAMPLING / period)
        return self.sharpness[places[places < len(self.sharpness) - 0.5].round().astype(np.intp)]

    def support(self, period: float, toll: float) -> Floats:
        """The total sharpness of the first 0, 1, 2, ... harmonics, less a ``toll`` for each."""
        return np.nancumsum(np.append(0.0, self._at_harmonics(period) - toll))

    def fundamental(self, peak: float) -> float:
        """The period, of which this ``peak`` may be a harmonic, whose harmonics stand out most."""
        cycles = self.span / peak + np.linspace(-0.3, 0.3, 31)
        periods = [self.span * k / own for k in range(1, 7) for own in cycles if own >= 1.9 * k]
        return float(max(periods, key=lambda period: self.support(period, 1.5).max()))

    def without(self, period: float, harmonics: int) -> "Periodogram":
        """A season accounts for its harmonics, and for their neighbours as it drifts."""
        cycles = np.arange(len(self.heights)) / _OVERSAMPLING
        own = self.span / period
        nearest = (cycles / own).round().clip(1, harmonics) * own
        gone = np.where(abs(cycles - nearest) < max(min(2, own / 4), 0.04 * own), np.nan, 0.0)
        return replace(self, heights=self.heights + gone, sharpness=self.sharpness + gone)
