"""Periods that a series might have, from its periodogram."""

import numpy as np

from credo.numerics.arrays import Floats
from credo.processes.hyperparameters import Axis

_OVERSAMPLING = 8
_MOST_CYCLES = 2**15


def likely_periods(axis: Axis, y: Floats) -> tuple[list[float], bool]:
    """The periods of the highest peak and of the sharpest, and whether one stands out from noise.

    Sharpness is height over the geometric mean of the neighbourhood, so a season shows even beneath
    a wandering trend.
    """
    phases = (axis.values - axis.moments.low) / axis.span
    most = int(min(0.5 * axis.span / axis.gap, 4 * len(y), _MOST_CYCLES))
    if most < 4:
        return [], False
    trend = np.polynomial.legendre.legvander(2 * phases - 1, 2)
    # Tapering the ends keeps what is left of the trend from leaking into every frequency.
    residuals = (y - trend @ np.linalg.lstsq(trend, y)[0]) * np.sin(np.pi * phases)
    cells = 16 * most
    grid = np.bincount((phases * cells).round().astype(np.intp), residuals / abs(y).max())
    power = abs(np.fft.rfft(grid, _OVERSAMPLING * cells)[: _OVERSAMPLING * most + 1]) ** 2
    places = np.arange(2 * _OVERSAMPLING, len(power))
    logs = np.log(power + 1e-12 * power.max() + 1e-300)
    reach = np.maximum(places // 3, 4 * _OVERSAMPLING)
    low, high = np.maximum(places - reach, _OVERSAMPLING), np.minimum(places + reach, len(power))
    running = np.append(0.0, np.cumsum(logs))
    sharpness = logs[places] - (running[high] - running[low]) / (high - low)
    peaks = dict.fromkeys([places[sharpness.argmax()], places[power[places].argmax()]])
    # Noise alone has exponential heights, whose geometric mean is 0.56 of their mean.
    clear = 0.56 * np.exp(sharpness.max()) > np.log(most) + 3
    return [axis.span * _OVERSAMPLING / peak for peak in peaks], bool(clear)
