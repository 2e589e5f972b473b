"""The semiseparable form of a covariance of one input, as in celerite (Foreman-Mackey, 2017)."""

import math
from itertools import product
from typing import NamedTuple

import numpy as np

from credo.numerics.arrays import Floats
from credo.numerics.compiling import loop
from credo.numerics.primitives import Value


class Component(NamedTuple):
    """k(t, t′) = a(t) a(t′) φ(t)·φ(t′) p(s) exp(-s), with s = ``rate`` |t - t′|.

    ``amplitude`` holds a, ``features`` holds φ with a row for each time, and ``polynomial`` holds
    p from its constant up. An infinite rate is noise, which two rows at one time do not share.
    Settings that are columns, with a row for each of several members, add a first axis for those.
    """

    amplitude: Value = 1.0
    features: Floats = np.ones((1, 1))
    rate: Value = 0.0
    polynomial: tuple[Value, ...] = (1.0,)

    @property
    def is_noise(self) -> bool:
        return bool(np.isinf(self.rate).all())

    @property
    def states(self) -> int:
        return 0 if self.is_noise else int(self.features.shape[-1]) * len(self.polynomial)

    def scaled(self, rows: int, out: Floats | None = None) -> Floats:
        """a φ."""
        amplitude = (self.amplitude + np.zeros(rows))[..., None]
        return np.asarray(np.multiply(self.features, amplitude, out))

    def times(self, other: "Component") -> "Component":
        amplitude = self.amplitude * other.amplitude
        few, features = sorted([self.features, other.features], key=lambda own: own.shape[-1])
        if (count := few.shape[-1]) > 1:  # A lone feature is 1.
            features = np.concatenate([features * few[..., [k]] for k in range(count)], axis=-1)
        rate = self.rate + other.rate
        if self.is_noise or other.is_noise or not np.any(rate):
            return Component(amplitude, features, rate)
        terms: list[Value] = [0.0] * (len(self.polynomial) + len(other.polynomial) - 1)
        for (i, a), (j, b) in product(enumerate(self.polynomial), enumerate(other.polynomial)):
            terms[i + j] += a * b * (self.rate / rate) ** i * (other.rate / rate) ** j
        return Component(amplitude, features, rate, tuple(terms))


def fourier_features(t: Floats, period: Value, variances: Floats) -> Floats:
    """A cosine and a sine for each harmonic. The first variance is a constant's, and may be 0."""
    members, count = np.broadcast(period, variances[0]).shape[:1], len(variances)
    features = np.empty((*members, len(t), 2 * count - 1 - (not variances[0].any())))
    size = math.prod(members)
    angles = 2 * np.pi * (np.fmod(t, period) / period) + np.zeros((size, 1))
    sds = np.sqrt(variances).reshape(count, -1) + np.zeros(size)
    _waves(angles, sds, features.reshape(size, *features.shape[-2:]))
    return features


@loop
def _waves(angles: Floats, sds: Floats, features: Floats) -> None:
    for member in range(len(angles)):
        for n, angle in enumerate(angles[member]):
            row = features[member, n]
            row[-1] = sds[0, member]
            turn = wave = complex(math.cos(angle), math.sin(angle))
            for j in range(1, len(sds)):
                row[2 * j - 2] = sds[j, member] * wave.real
                row[2 * j - 1] = sds[j, member] * wave.imag
                wave *= turn
