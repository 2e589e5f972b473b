"""Fit a population's prior by marginal likelihood, in passes over chunks of rows."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from credo.data.chunks.base import Chunks
from credo.errors import FitError
from credo.experiments.populations import Population
from credo.numerics.arrays import Floats
from credo.numerics.primitives import Value
from credo.numerics.threads import ranges
from credo.statistics.moments import Moments

LEAST_GROUPS = 3
_STEP = 0.75
"""The spacing of the log strengths that are searched."""
_AT_ONCE = 8192
"""How many rows times priors share the fixed cost of a call."""
_MOST_STEPS, _NUDGE, _SETTLED = 60, 1e-4, 1e-6


class Tallied(NamedTuple):
    """Rows with some size, each with a weight. Equal rows may have been folded into one."""

    x: Floats
    sizes: Floats
    weights: Floats


class Fitted(NamedTuple):
    """The best ``mean`` and ``strength``, which may be infinite, for so many ``groups``.

    ``doubts`` has a column for each other prior that the data allow. Its rows are the prior's
    probability, its strength, its mean less the best, and the variance of that mean.
    """

    mean: float
    strength: float
    log_evidence: float
    groups: float
    doubts: Floats


class _Likelihood(NamedTuple):
    """The marginal likelihood, with the mean measured from ``origin``."""

    population: Population
    chunks: Chunks[Tallied]
    origin: float

    def _sum(self, terms: Callable[..., Any], *priors: Any) -> Floats:
        """In one pass, the sum of each of the ``terms`` (rows) under each prior (columns)."""
        origin, table = self.origin, np.array(priors, dtype=np.float64)

        def work(rows: Tallied) -> Floats:
            x, parts = rows.x - origin, []
            for ends in ranges(table.shape[1], max(_AT_ONCE // max(len(x), 1), 1)):
                some = table[:, slice(*ends)]
                given = some[..., None] if some.shape[1] > 1 else some[:, 0].tolist()
                sums = [np.einsum("...i,i", t, rows.weights) for t in terms(x, rows.sizes, *given)]
                parts.append(np.reshape(sums, (len(sums), -1)))
            return np.hstack(parts)

        return self.chunks.reduce(work, np.add)

    def means(self, strengths: Floats) -> tuple[Floats, Floats]:
        """For each strength, the mean that weights rows by their precision, and its variance."""
        population = self.population

        def terms(x: Floats, sizes: Floats, strength: Value) -> list[Floats]:
            precision = (1 + population.extra / strength) / (1 / sizes + 1 / strength)
            return [precision, precision * population.raw(x, sizes)]

        precisions, totals = self._sum(terms, strengths)
        return totals / precisions, population.variance(totals / precisions) / precisions

    def heights(self, means: Any, strengths: Any) -> Floats:
        density = self.population.log_density
        return np.asarray(self._sum(lambda *each: [density(*each)], means, strengths)[0])

    def slopes(self, points: Floats) -> Floats:
        """The gradient at each row, which holds a mean and a log strength."""
        return self._sum(self.population.slopes, points[:, 0], np.exp(points[:, 1])).T


def fit_prior(population: Population, chunks: Chunks[Tallied]) -> Fitted:
    """Search a grid of strengths, as there may be several peaks, and then climb the highest."""
    raws, logs, mixed = chunks.reduce(
        lambda rows: _survey(population, rows),
        lambda first, second: tuple(a.merge(b) for a, b in zip(first, second, strict=True)),
    )
    _require_information(population, raws, logs, mixed)
    likelihood = _Likelihood(population, chunks, 0.0 if population.counted else float(raws.mean))
    spread = max(float(raws.var / population.variance(raws.mean)), math.exp(-logs.mean))
    grid = np.arange(-math.log(spread) - 7, logs.high + 10 + _STEP, _STEP)
    strengths = np.exp(np.append(grid, logs.high + 45))  # The last stands for infinity.
    means, variances = likelihood.means(strengths)
    heights = likelihood.heights(means, strengths)

    top, log_sd = int(heights[:-1].argmax()), math.inf
    mean, strength, height = float(means[-1]), math.inf, float(heights[-1])
    if top < len(grid) - 1 and heights[top] > heights[top + 1] + 1e-9 * (1 + 1e-3 * abs(height)):
        peak = _climb(likelihood, float(means[top]), float(variances[top]), float(grid[top]))
        if (summit := float(likelihood.heights(peak[:1], peak[1:2])[0])) > height:
            (mean, strength, log_sd), height = peak, summit

    if log_sd < _STEP / 2:  # The grid is too coarse for so narrow a peak, which is nearly normal.
        strengths = strength * np.exp(log_sd * math.sqrt(3) * np.array([-1.0, 0.0, 1.0]))
        shares, (means, variances) = np.array([1.0, 4.0, 1.0]), likelihood.means(strengths)
        means += mean - means[1]
    else:
        # Beforehand, a group of typical size is as likely to be shrunk by any share as by another.
        odds = np.log(strengths) - logs.mean
        log_shares = (
            heights + 0.5 * np.log(variances) - np.logaddexp(0, odds) - np.logaddexp(0, -odds)
        )
        shares = np.exp(log_shares - log_shares.max())
    doubts = np.array([shares / shares.sum(), strengths, means - mean, variances])
    kept = doubts[:, doubts[0] > 1e-9]
    return Fitted(mean + likelihood.origin, strength, height, float(raws.weight), kept)


def _survey(population: Population, rows: Tallied) -> tuple[Moments, ...]:
    """The raw estimates, the logs of the sizes, and the variance within each row."""
    raw = population.raw(rows.x, rows.sizes)
    within = population.variance(raw) + np.zeros(len(raw))
    return tuple(Moments.of(values, rows.weights) for values in (raw, np.log(rows.sizes), within))


def _require_information(
    population: Population, raws: Moments, logs: Moments, mixed: Moments
) -> None:
    if raws.weight < LEAST_GROUPS:
        raise FitError(
            f"A prior needs at least {LEAST_GROUPS} groups with data to be learned from, but "
            f"there are {raws.weight:g}. Add groups, or give a Belief a prior of your own."
        )
    if not mixed.high > 0:
        cause = "every count is 0" if raws.high == 0 else "each group has all successes or none"
        rows = " If each row is one trial, name the groups with by=." * bool(logs.high == 0)
        raise FitError(f"No prior can be fitted, as {cause}.{rows or ' Add rows.'}")


def _climb(
    likelihood: _Likelihood, mean: float, variance: float, log_strength: float
) -> tuple[float, float, float]:
    """The mean and strength at a peak, and the sd of the log strength, by Newton's method."""
    domain = likelihood.population.domain
    point, units = np.array([mean, log_strength]), np.array([math.sqrt(variance), 1.0])
    nudges = np.array([[0.0, 0.0], [1.0, 0.0], [0.0, 1.0]]) * _NUDGE * units
    for count in range(_MOST_STEPS):
        slopes = likelihood.slopes(point + nudges) * units
        bends = (slopes[0] - slopes[1:]) / _NUDGE
        values, vectors = np.linalg.eigh(0.5 * (bends + bends.T))
        # Taking each curvature's size keeps the step uphill where the surface is not concave.
        inverse = (vectors / np.maximum(abs(values), 1e-12)) @ vectors.T
        step = inverse @ slopes[0]
        room = np.array([0.5 * min(point[0] - domain.low, domain.high - point[0]), _STEP])
        point += step * units / max((abs(step * units) / room).max(), 1.0)
        # The step is measured in standard errors. With vast counts, rounding puts a floor under it.
        if math.sqrt(abs(step @ slopes[0])) < (_SETTLED if count < _MOST_STEPS // 2 else 1e-2):
            return float(point[0]), math.exp(point[1]), math.sqrt(inverse[1, 1])
    raise FitError("The marginal likelihood's peak was not found. Check the sizes of the groups.")
