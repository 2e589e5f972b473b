"""Laplace's approximation, the Gaussian at the mode, and the check that says whether it will do."""

import math
from collections.abc import Callable

import numpy as np

from credo.inference.diagnostics.verdict import MOST_GAUSSIAN_ERROR
from credo.inference.target import Density, log_densities
from credo.numerics.arrays import Floats
from credo.numerics.optimize.newton import Mode
from credo.numerics.simd.normals import standard_normals
from credo.numerics.simd.vectors import padded
from credo.numerics.threads import ranges

CHECK_DRAWS = 64
_FIRST_DRAWS, _DEAR = 16, 1e-3  # Points that cost over so many seconds each are scored in stages.
# A cubic error at the limit shows as a tenth of it in about one first stage in 400, and one that
# shows as over twice the limit cannot be brought under it by the other draws.
_UNDECIDED = MOST_GAUSSIAN_ERROR * np.array([0.1, ((CHECK_DRAWS - 1) / (_FIRST_DRAWS - 1)) ** 0.5])
_BATCH = 2**22


def gaussian_error(target: Density, mode: Mode, rng: np.random.Generator) -> float:
    """The sd of log(posterior / Gaussian) under the Gaussian.

    To first order, no posterior mean is further than this many sds from the Gaussian's.
    """
    white = rng.standard_normal((len(mode.point), CHECK_DRAWS))
    ratios: list[Floats] = []
    for stage in np.hsplit(white, [_FIRST_DRAWS]) if target.cost > _DEAR else [white]:
        with np.errstate(all="ignore"):
            points = mode.point[:, None] + mode.factor.unwhiten(np.ascontiguousarray(stage))
            ratios.append(log_densities(target, points) + (stage * stage).sum(axis=0) / 2)
            error = float(np.std(np.concatenate(ratios), ddof=1))
        if not _UNDECIDED[0] < error < _UNDECIDED[1]:
            break
    return error if math.isfinite(error) else math.inf


def kept_draws(
    mode: Mode, shape: tuple[int, int], keep: Callable[[Floats], Floats], rng: np.random.Generator
) -> Floats:
    """``keep`` of draws, of about this ``shape``. Many are made in batches, so one copy is held."""
    size, count = shape
    if size * count <= _BATCH:
        return keep(gaussian_draws(mode, count, rng))
    draws = np.empty((0, 0))
    for start, stop in ranges(count, padded(_BATCH // 8 // size + 1)):
        points = mode.factor.unwhiten(standard_normals((len(mode.point), stop - start), rng))
        points += mode.point[:, None]
        kept = keep(points)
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
    return mode.point[:, None] + mode.factor.unwhiten(white)
