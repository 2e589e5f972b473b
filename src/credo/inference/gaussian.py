"""The Gaussian at the mode, and the check that says whether it will do."""

import math
from collections.abc import Callable

import numpy as np

from credo.inference.newton import Mode
from credo.inference.target import Density, log_densities
from credo.numerics.arrays import Floats
from credo.numerics.lanes import padded
from credo.numerics.threads import ranges

CHECK_DRAWS = 64
_BATCH = 2**22


def gaussian_error(target: Density, mode: Mode, rng: np.random.Generator) -> float:
    """The sd of log(posterior / Gaussian) under the Gaussian.

    To first order, no posterior mean is further than this many sds from the Gaussian's.
    """
    white = rng.standard_normal((len(mode.point), CHECK_DRAWS))
    with np.errstate(all="ignore"):
        log_density = log_densities(target, mode.point[:, None] + mode.factor.colour(white))
        error = float(np.std(log_density + (white * white).sum(axis=0) / 2, ddof=1))
    return error if math.isfinite(error) else math.inf


def kept_draws(
    mode: Mode, count: int, keep: Callable[[Floats], Floats], rng: np.random.Generator
) -> Floats:
    """``keep`` of ``count`` draws. Many are made a batch at a time, so that one copy is held."""
    size = len(mode.point)
    if size * count <= _BATCH:
        return keep(gaussian_draws(mode, count, rng))
    draws = np.empty((0, 0))
    for start, stop in ranges(count, padded(_BATCH // 8 // size + 1)):
        white = rng.standard_normal((size, stop - start))
        kept = keep(mode.point[:, None] + mode.factor.colour(white))
        if not start:
            draws = np.empty((len(kept), count))
        draws[:, start:stop] = kept
    return draws


def gaussian_draws(mode: Mode, count: int, rng: np.random.Generator) -> Floats:
    """Draws (size, count) with exactly the Gaussian's mean and, given enough, its covariance."""
    white = rng.standard_normal((len(mode.point), count))
    white -= white.mean(axis=1, keepdims=True)
    if 2 * len(white) <= count:
        white = np.linalg.inv(np.linalg.cholesky(white @ white.T / (count - 1))) @ white
    return mode.point[:, None] + mode.factor.colour(white)
