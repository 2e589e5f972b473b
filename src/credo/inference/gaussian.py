"""The Gaussian at the mode, and the check that says whether it will do."""

import math

import numpy as np

from credo.inference.newton import Mode
from credo.inference.target import Density
from credo.numerics.arrays import Floats

CHECK_DRAWS = 64


def gaussian_error(target: Density, mode: Mode, rng: np.random.Generator) -> float:
    """The sd of log(posterior / Gaussian) under the Gaussian.

    To first order, no posterior mean is further than this many sds from the Gaussian's.
    """
    white = rng.standard_normal((len(mode.point), CHECK_DRAWS))
    with np.errstate(all="ignore"):
        log_density, _ = target.gradient(mode.point[:, None] + mode.factor.colour(white))
        error = float(np.std(log_density + (white * white).sum(axis=0) / 2, ddof=1))
    return error if math.isfinite(error) else math.inf


def gaussian_draws(mode: Mode, count: int, rng: np.random.Generator) -> Floats:
    """Draws (size, count) with exactly the Gaussian's mean and, given enough, its covariance."""
    white = rng.standard_normal((len(mode.point), count))
    white -= white.mean(axis=1, keepdims=True)
    if 2 * len(white) <= count:
        white = np.linalg.inv(np.linalg.cholesky(white @ white.T / (count - 1))) @ white
    return mode.point[:, None] + mode.factor.colour(white)
