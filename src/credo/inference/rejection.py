"""Rejection sampling, for a posterior with few parameters and one mode.

Each proposal is kept with a probability in proportion to its weight, the posterior's density over
the proposals'. That is exact if no weight anywhere exceeds the largest one seen. So most proposals
come from a Student-t about the mode, and the rest from a wide Cauchy, which finds heavy tails and
far shelves. All are judged at once, where chains would take hundreds of steps in turn.
"""

import math

import numpy as np

from credo.inference.answer import Answer
from credo.inference.diagnostics.verdict import Diagnostics
from credo.inference.hmc.trace import Reader
from credo.inference.target import Density, log_densities
from credo.numerics.arrays import Floats
from credo.numerics.optimize.newton import Mode
from credo.numerics.threads import ranges

_DRAWS, _CHAINS = 8192, 4
_MOST_PARAMETERS = 6
_DF = 5.0
_WIDE_SHARE, _WIDE_SCALE = 0.08, 3.0
_FIRST_PROPOSALS, _BLOCK = 1024, 8192
_LEAST_SHARE, _LEAST_COSTLY_SHARE, _COSTLY = 0.02, 0.2, 2e-6
"""Chains are the quicker where a smaller share of the proposals is kept."""
_WORTH_MOVING, _LEAST_PILOT = 0.25, 8
_RUNNERS_UP = 16
"""So many weights must be over half the largest. One that stands alone is no sign of a bound."""


def sample_by_rejection(
    target: Density, mode: Mode, keep: Reader, least: int, rng: np.random.Generator
) -> Answer | None:
    """``keep`` of at ``least`` so many draws, or None if the weights show no low bound."""
    if (size := len(mode.point)) > _MOST_PARAMETERS:
        return None

    centre, root = mode.point[:, None], mode.factor.unwhiten(np.eye(size))

    def placed(white: Floats) -> Floats:
        return centre + root @ white

    def log_density(white: Floats) -> Floats:
        return log_densities(target, placed(white))

    least_share = _LEAST_COSTLY_SHARE if target.cost > _COSTLY else _LEAST_SHARE
    wanted = _CHAINS * math.ceil(max(least, _DRAWS) / _CHAINS)
    points, log_weights, luck = _proposals(log_density, size, _FIRST_PROPOSALS, rng)
    weights = np.exp(np.fmax(log_weights, -np.inf) - np.nanmax(log_weights))
    if weights.mean() < _WORTH_MOVING and weights.sum() > _LEAST_PILOT * size:
        # A skewed posterior is met better about its mean, with its own covariance.
        spread = np.atleast_2d(np.cov(points, aweights=weights))
        centre = placed(np.average(points, axis=1, weights=weights)[:, None])
        root = root @ np.linalg.cholesky(spread)
        points, log_weights, luck = _proposals(log_density, size, _FIRST_PROPOSALS, rng)
    while True:
        bound = log_weights.max()
        kept = np.flatnonzero(log_weights + luck > bound)
        if (share := len(kept) / len(luck)) < least_share:
            return None
        if len(kept) >= wanted:
            break
        more = _proposals(log_density, size, int(1.06 * (wanted - len(kept)) / share) + 64, rng)
        points, log_weights, luck = map(
            np.hstack, zip((points, log_weights, luck), more, strict=True)
        )
    if np.count_nonzero(log_weights > bound - math.log(2)) < _RUNNERS_UP:
        return None
    draws = keep(placed(points.take(kept[:wanted], axis=1)))
    checks = Diagnostics("rejection", bulk_ess=float(wanted), tail_ess=float(wanted))
    return Answer(draws.reshape(len(draws), -1, _CHAINS), checks)


def _proposals(
    log_density: Reader, size: int, count: int, rng: np.random.Generator
) -> tuple[Floats, Floats, Floats]:
    """Points, their log weights, and minus the log of a uniform draw for each."""
    precisions = rng.chisquare(_DF, count) / _DF
    wide = np.flatnonzero(rng.random(count) < _WIDE_SHARE)
    precisions[wide] = (rng.standard_normal(len(wide)) / _WIDE_SCALE) ** 2
    points = rng.standard_normal((size, count)) / np.sqrt(precisions)
    values = np.hstack([log_density(points[:, slice(*ends)]) for ends in ranges(count, _BLOCK)])
    squares = np.einsum("ij,ij->j", points, points)
    density = (1 - _WIDE_SHARE) * _student(squares, size, _DF, 1.0)
    density += _WIDE_SHARE * _student(squares, size, 1.0, _WIDE_SCALE)
    return points, values - np.log(density), rng.standard_exponential(count)


def _student(squares: Floats, size: int, df: float, scale: float) -> Floats:
    """The density of a round Student-t in ``size`` dimensions, at these squared lengths."""
    power, spread = (df + size) / 2, df * scale**2
    height = math.gamma(power) / math.gamma(df / 2) / (math.pi * spread) ** (size / 2)
    return np.asarray(height * (1 + squares / spread) ** -power)
