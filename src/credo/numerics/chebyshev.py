"""Adaptive piecewise Chebyshev interpolation of logarithms, on a range that may be infinite."""

import math
from collections.abc import Callable

import numpy as np
from numpy.polynomial import chebyshev

from credo.numerics.arrays import Floats

_NODES = chebyshev.chebpts1(20)
_TO_COEFFICIENTS = np.linalg.inv(chebyshev.chebvander(_NODES, len(_NODES) - 1))
_TOLERANCE, _UNDERFLOW = 1e-10, -620.0
_MOST_HALVINGS, _MOST_OPEN = 40, 20


class LogInterpolant:
    """The rows of ``function`` from ``low`` to ``high``, in the log of the distance to each end.

    A power law is then a straight line, and past the outermost ``marks`` that line is continued.
    """

    def __init__(
        self, function: Callable[[Floats], Floats], low: float, high: float, marks: Floats
    ) -> None:
        self.low, self.high = low, high
        edges = np.unique(self._stretched(marks))
        starts, stops, found = edges[:-1], edges[1:], []
        for halving in range(_MOST_HALVINGS + 1):
            x = self._unstretched(starts + (stops - starts) * (1 + _NODES[:, None]) / 2)
            values = np.fmax(function(x.ravel()), 10 * _UNDERFLOW).reshape(-1, *x.shape)
            coefficients = _TO_COEFFICIENTS @ values
            # The rounding of x itself sets a floor, which is high beside an end that is not 0.
            noise = 1e-15 * np.nanmedian(
                abs(x[1:] * np.diff(values, axis=1) / np.diff(x, axis=0)), axis=1
            )
            rough = abs(coefficients[:, -3:]).max(axis=1) > _TOLERANCE + noise
            split = (rough & (values.max(axis=1) > _UNDERFLOW)).any(axis=0)
            split &= halving < _MOST_HALVINGS and split.sum() <= _MOST_OPEN + len(edges)
            # Where a value underflows throughout, only that much is known of it.
            coefficients[:, 2:] *= (~rough | (values.max(axis=1) > _UNDERFLOW))[:, None]
            found.append((starts[~split], coefficients[..., ~split]))
            if not split.any():
                break
            middles = (starts + stops)[split] / 2
            starts, stops = np.append(starts[split], middles), np.append(middles, stops[split])
        starts, coefficients = (np.concatenate(each, axis=-1) for each in zip(*found, strict=True))
        order = starts.argsort()
        self._edges, self._coefficients = (
            np.append(starts[order], edges[-1]),
            coefficients[..., order],
        )

    def _stretched(self, x: Floats) -> Floats:
        above = np.log(x - self.low) if self.low > -math.inf else 0.0
        return np.asarray(above - (np.log(self.high - x) if self.high < math.inf else 0.0))

    def _unstretched(self, t: Floats) -> Floats:
        if self.low == -math.inf or self.high == math.inf:
            return np.asarray(
                self.high - np.exp(-t) if self.high < math.inf else self.low + np.exp(t)
            )
        gap = (self.high - self.low) / (1 + np.exp(abs(t)))
        return np.asarray(np.where(t < 0, self.low + gap, self.high - gap))

    def _within(self, row: int, t: Floats) -> Floats:
        panel = self._edges[1:-1].searchsorted(t)
        start, stop = self._edges[panel], self._edges[panel + 1]
        place = 2 * (t - start) / (stop - start) - 1
        return np.asarray(
            chebyshev.chebval(place, self._coefficients[row].take(panel, 1), tensor=False)
        )

    def __call__(self, row: int, x: Floats) -> Floats:
        t = self._stretched(x)
        values = self._within(row, inside := t.clip(self._edges[0], self._edges[-1]))
        if (far := np.flatnonzero(t != inside)).size:
            beyond = (t - inside)[far]
            slopes = values[far] - self._within(row, inside[far] - np.sign(beyond))
            values[far] += np.where(abs(slopes) < 1e-4, 0.0, abs(beyond) * slopes)
        return values
