"""The semiseparable form of a covariance of one input, as in celerite (Foreman-Mackey, 2017)."""

import math
from typing import NamedTuple

import numpy as np

from credo.numerics.arrays import Floats
from credo.numerics.compiling import loop
from credo.numerics.primitives import Value


class Component(NamedTuple):
    """k(t, t′) = a(t) a(t′) φ(t)·φ(t′) p(s) exp(-s), with s = ``rate`` |t - t′|.

    ``amplitude`` holds a, ``features`` holds φ with a row for each time, and ``polynomial`` holds
    p from its constant up. An infinite rate is noise, which two rows at one time do not share.
    """

    amplitude: Value = 1.0
    features: Floats = np.ones((1, 1))
    rate: float = 0.0
    polynomial: tuple[float, ...] = (1.0,)

    @property
    def states(self) -> int:
        return int(self.features.shape[1]) * len(self.polynomial) * (self.rate < math.inf)

    def scaled(self, rows: int, out: Floats | None = None) -> Floats:
        """a φ."""
        return np.asarray(np.multiply(self.features, np.full(rows, self.amplitude)[:, None], out))

    def times(self, other: "Component") -> "Component":
        amplitude = self.amplitude * other.amplitude
        few, features = sorted([self.features, other.features], key=lambda own: own.shape[1])
        if few.shape[1] > 1:  # A lone feature is 1.
            features = np.hstack([features * column[:, None] for column in few.T])
        rate = self.rate + other.rate
        if rate in (0, math.inf):
            return Component(amplitude, features, rate)
        first, second = (
            [c * (own.rate / rate) ** power for power, c in enumerate(own.polynomial)]
            for own in (self, other)
        )
        return Component(amplitude, features, rate, tuple(np.convolve(first, second)))


def fourier_features(t: Floats, period: float, variances: Floats) -> Floats:
    """A cosine and a sine for each harmonic. The first variance is a constant's, and may be 0."""
    features = np.empty((len(t), 2 * len(variances) - 1 - (not variances[0])))
    _waves(2 * np.pi * (np.fmod(t, period) / period), np.sqrt(variances), features)
    return features


@loop
def _waves(angles: Floats, sds: Floats, features: Floats) -> None:
    for n in range(len(angles)):
        features[n, -1] = sds[0]
        turn = wave = complex(math.cos(angles[n]), math.sin(angles[n]))
        for j in range(1, len(sds)):
            features[n, 2 * j - 2], features[n, 2 * j - 1] = sds[j] * wave.real, sds[j] * wave.imag
            wave *= turn
