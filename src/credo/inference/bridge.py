"""The integral of a density, by the bridge sampling of Meng and Wong (1996)."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from credo.inference.answer import Answer
from credo.inference.diagnostics.verdict import Diagnostics
from credo.inference.engine import RouteChoice, sample_posterior
from credo.inference.hmc.sampler import Effort
from credo.inference.target import Density, log_densities
from credo.numerics.arrays import Floats
from credo.numerics.optimize.newton import Mode
from credo.numerics.simd.vectors import WIDTH
from credo.numerics.threads import ranges

_SECONDS, _LEAST_POINTS = 0.5, 128
_MOST_DENSE, _LEAD = 100, 32


class Integral(NamedTuple):
    """The log of an integral, and the Monte Carlo standard error of that."""

    log_value: float
    error: float


def log_integral(
    target: Density,
    modes: Sequence[Mode],
    effort: Effort,
    rng: np.random.Generator,
    route: RouteChoice = "auto",
) -> tuple[Answer, Integral]:
    """Draws of the coordinates, and the integral of ``target`` over them."""
    answer = sample_posterior(target, modes, rng, effort=effort, route=route)
    draws, mode = answer.centred, modes[0]
    if answer.diagnostics.route == "gaussian":
        # Its draws have exact moments, which ties the two halves that the bridge needs apart.
        white = rng.standard_normal((len(draws), draws[0].size))
        draws = (mode.point[:, None] + mode.factor.unwhiten(white)).reshape(draws.shape)
    return answer, _bridge(target, mode, draws, answer.diagnostics, rng)


def _bridge(
    target: Density, mode: Mode, draws: Floats, checks: Diagnostics, rng: np.random.Generator
) -> Integral:
    """Bridge from half of the chains to a Gaussian that is fitted to the other half."""
    size = len(draws)
    fitted, held = (draws[..., half::2].reshape(size, -1) for half in (0, 1))
    count = min(max(int(_SECONDS / target.cost), _LEAST_POINTS), held.shape[1]) // WIDTH * WIDTH
    held = held[:, rng.permutation(held.shape[1])[:count]]

    # Past a few dimensions, correlations beyond those at the mode would be mostly noise.
    lead = size if size <= _MOST_DENSE else _LEAD
    white = mode.factor.whiten(fitted - mode.point[:, None])
    mean, sds = white.mean(axis=1, keepdims=True), white[lead:].std(axis=1, keepdims=True)
    root = np.linalg.cholesky(np.atleast_2d(np.cov(white[:lead])))
    volume = np.log(root.diagonal()).sum() + np.log(sds).sum() + mode.log_mass - mode.value

    def log_ratios(points: Floats, standard: Floats) -> Floats:
        blocks = (np.ascontiguousarray(points[:, slice(*piece)]) for piece in ranges(count, 64))
        values = np.concatenate([log_densities(target, block) for block in blocks])
        values = np.where(np.isnan(values), -np.inf, values)
        return np.asarray(values + np.einsum("ij,ij->j", standard, standard) / 2 + volume)

    fresh = rng.standard_normal((size, count))
    stretched = mean + np.vstack([root @ fresh[:lead], sds * fresh[lead:]])
    proposed = log_ratios(mode.point[:, None] + mode.factor.unwhiten(stretched), fresh)
    white = mode.factor.whiten(held - mode.point[:, None]) - mean
    own = log_ratios(held, np.vstack([np.linalg.solve(root, white[:lead]), white[lead:] / sds]))

    level = float(np.median(own))
    for _ in range(200):
        above, below = 1 / (1 + np.exp(level - proposed)), 1 / (1 + np.exp(own - level))
        level += (step := float(np.log(above.mean() / below.mean())))
        if not abs(step) > 1e-10:
            break
    repeats = np.fmax(draws[0].size / checks.bulk_ess, 1.0)
    variance = above.var() / above.mean() ** 2 + repeats * below.var() / below.mean() ** 2
    # Draws from a checked Gaussian bias the bridge by about the square of their error.
    return Integral(
        level, math.hypot(math.sqrt(variance / count), np.nan_to_num(checks.error) ** 2)
    )
