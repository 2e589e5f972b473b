"""Where to centre each coordinate's draws so that they land in an unlikely box.

This is Botev's minimax tilting (2017). Any centres give the right probability on average. These
make the largest weight least, so that no rare point carries the answer.
"""

import math

import numpy as np
from scipy.special import erfcx

from credo.numerics.arrays import Floats
from credo.numerics.linalg.cholesky import applied, diagonal, transposed

_PACES = (1.0,) * 16 + (0.5,) * 32 + (0.1,) * 200  # Whole steps can go round in a cycle.
_FAR, _FARTHEST = 100.0, 1e100


def log_distance(low: Floats, high: Floats, lower: Floats | None = None) -> Floats:
    """The log Mahalanobis distance to each box or, without ``lower``, to its farthest face."""
    face = np.maximum(np.maximum(low, -high), 0.0).max(axis=-1).clip(max=1e300)
    if lower is None or not face.any():
        return np.asarray(np.log(face))
    # So far out, the draws land at the box's nearest point.
    landing = _solve(low / face[:, None] * _FAR, high / face[:, None] * _FAR, lower).sum(axis=0)
    return np.asarray(np.log(face) + np.log(np.fmax(np.linalg.norm(landing, axis=-1) / _FAR, 1.0)))


def centres(low: Floats, high: Floats, lower: Floats) -> Floats:
    """The means of the independent normals behind each box, or zeros if none are found."""
    return np.asarray(_solve(low, high, lower)[0])


def _solve(low: Floats, high: Floats, lower: Floats) -> Floats:
    """The centres, and how far from them the draws land on average.

    ``lower`` is the factor of the correlations. Newton's method finds the shifts s at which
    s + m = R m. Here m is the mean of a standard normal between the ends less s, and R is the
    covariance in units of the conditional sds.
    """
    sds, identity = diagonal(lower), np.eye(low.shape[-1])
    low, high = ((end / sds).clip(-_FARTHEST, _FARTHEST) for end in (low, high))
    unit = lower / sds[..., None]
    cov, shifts = unit @ transposed(unit), np.zeros(low.shape)
    settled = np.zeros((len(low), 1), bool)
    for pace in _PACES:
        mean, var = _moments(low - shifts, high - shifts)
        if settled.all():
            break
        slopes = cov * (1 - var[:, None]) + identity * var[:, None]
        try:
            step = np.linalg.solve(slopes, (shifts + mean - applied(cov, mean))[..., None])[..., 0]
        except np.linalg.LinAlgError:
            break
        shifts = np.where(settled, shifts, shifts - pace * step)
        settled |= ~((step * step * var).sum(axis=-1, keepdims=True) > 1e-3)
    found = np.array([applied(transposed(unit - identity), mean), mean])
    return np.where(settled & np.isfinite(found[0]).all(axis=-1, keepdims=True), found, 0.0)


def _moments(low: Floats, high: Floats) -> tuple[Floats, Floats]:
    """The mean of a standard normal between the ends, and roughly its variance."""
    side = np.where(low > -high, -1.0, 1.0)
    low, high = np.minimum(low, -high), np.minimum(high, -low)
    far, near = (math.sqrt(2 / math.pi) / erfcx(-math.sqrt(0.5) * end) for end in (low, high))
    fall = np.exp(0.5 * (high - low) * (high + low))
    height = near / (1 - fall * near / far)  # The density at ``high``, over the mass.
    mean = np.fmin(np.fmax(height * (fall - 1), low), high)
    var = 1 + height * (low * fall - high) - mean * mean
    # That cancels for a far or a narrow range, where this is close.
    limit = 1 / (1 + np.minimum(high, 0.0) ** 2 + 12 / (high - low) ** 2)
    sound = (limit > 1e-3) & (var > 0)
    return side * mean, np.where(sound, np.minimum(var, 1.0), limit)
