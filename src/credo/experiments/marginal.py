"""Empirical Bayes: maximise the marginal likelihood of a prior, in passes over chunks of rows."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from credo.data.chunks.base import Chunks
from credo.errors import FitError
from credo.experiments.populations import GroupModel
from credo.numerics.arrays import Floats
from credo.numerics.linalg.curvature import Curvature
from credo.numerics.optimize.newton import find_mode
from credo.numerics.optimize.objective import Expansion
from credo.numerics.primitives import Value
from credo.numerics.threads import ranges
from credo.statistics.moments import Moments

LEAST_GROUPS = 3
_STEP = 0.75
"""The spacing of the log strengths that are searched."""
_AT_ONCE = 8192
"""How many rows times priors share the fixed cost of a call."""
_NUDGE = 1e-4


class GroupTotals(NamedTuple):
    """Rows with some size, each with a weight. Equal rows may have been folded into one."""

    x: Floats
    sizes: Floats
    weights: Floats


class FittedPrior(NamedTuple):
    """The best ``mean`` and ``strength``, which may be infinite, for so many ``groups``.

    ``doubts`` has a column for each other prior that the data allow. Its rows are the prior's
    probability, its strength, its mean less the best, and the variance of that mean.
    """

    mean: float
    strength: float
    log_evidence: float
    groups: float
    doubts: Floats


class _MarginalLikelihood(NamedTuple):
    """The marginal likelihood, with the mean measured from ``origin``.

    ``unit`` is about the mean's standard error.
    """

    population: GroupModel
    chunks: Chunks[GroupTotals]
    origin: float
    unit: float = 1.0
    cost: float = 1.0

    def _sum(self, terms: Callable[..., list[Floats]], *priors: Floats) -> Floats:
        """In one pass, the sum of each of the ``terms`` (rows) under each prior (columns)."""
        origin, table = self.origin, np.array(priors, dtype=np.float64)

        def work(rows: GroupTotals) -> Floats:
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

    def log_likelihoods(self, means: Floats, strengths: Floats) -> Floats:
        density = self.population.log_density
        return np.asarray(self._sum(lambda *each: [density(*each)], means, strengths)[0])

    def expand(self, point: Floats) -> Expansion:
        """At a mean and a log strength. The curvature is from differences of the gradient."""
        nudges = _NUDGE * np.array([self.unit, 1.0])
        means, logs = (point + np.eye(3, 2, -1) * nudges).T
        if not self.population.domain.low < means[0] < means[1] < self.population.domain.high:
            return Expansion(-math.inf, point, Curvature.dense(np.eye(2)))
        gradients = self._sum(self.population.gradient, means, np.exp(logs))
        half = (gradients[:, :1] - gradients[:, 1:]) / (2 * nudges)
        value = float(self.log_likelihoods(means[:1], np.exp(logs[:1]))[0])
        return Expansion(value, gradients[:, 0], Curvature.dense(half + half.T))


def fit_prior(population: GroupModel, chunks: Chunks[GroupTotals]) -> FittedPrior:
    """Search a grid of strengths, as there may be several peaks, and then refine the highest."""
    raws, logs, mixed = chunks.reduce(
        lambda rows: _summarise(population, rows),
        lambda first, second: tuple(a.merge(b) for a, b in zip(first, second, strict=True)),
    )
    _require_information(population, raws, logs, mixed)
    likelihood = _MarginalLikelihood(
        population, chunks, 0.0 if population.counted else float(raws.mean)
    )
    spread = max(float(raws.var / population.variance(raws.mean)), math.exp(-logs.mean))
    grid = np.arange(-math.log(spread) - 7, logs.high + 10 + _STEP, _STEP)
    strengths = np.exp(np.append(grid, logs.high + 45))  # The last stands for infinity.
    means, variances = likelihood.means(strengths)
    log_likelihoods = likelihood.log_likelihoods(means, strengths)

    top, log_sd = int(log_likelihoods[:-1].argmax()), math.inf
    mean, strength, highest = float(means[-1]), math.inf, float(log_likelihoods[-1])
    if top < len(grid) - 1 and log_likelihoods[top] > log_likelihoods[top + 1] + 1e-9 * (
        1 + 1e-3 * abs(highest)
    ):
        target = likelihood._replace(unit=math.sqrt(variances[top]))
        start, longest = np.array([means[top], grid[top]]), np.array([math.inf, _STEP])
        mode = find_mode(target, start, longest, enough=1e-8)
        if mode.ending == "failed":
            raise FitError("The marginal likelihood has no clear peak. Check the groups' sizes.")
        if mode.value > highest:
            mean, strength = float(mode.point[0]), math.exp(mode.point[1])
            log_sd, highest = float(mode.sds[1]), mode.value

    if log_sd < _STEP / 2:  # The grid is too coarse for so narrow a peak, which is nearly normal.
        strengths = strength * np.exp(log_sd * math.sqrt(3) * np.array([-1.0, 0.0, 1.0]))
        shares, (means, variances) = np.array([1.0, 4.0, 1.0]), likelihood.means(strengths)
        means += mean - means[1]
    else:
        # Beforehand, a group of typical size is as likely to be shrunk by any share as by another.
        odds = np.log(strengths) - logs.mean
        log_shares = (
            log_likelihoods
            + 0.5 * np.log(variances)
            - np.logaddexp(0, odds)
            - np.logaddexp(0, -odds)
        )
        shares = np.exp(log_shares - log_shares.max())
    doubts = np.array([shares / shares.sum(), strengths, means - mean, variances])
    kept = doubts[:, doubts[0] > 1e-9]
    return FittedPrior(mean + likelihood.origin, strength, highest, float(raws.weight), kept)


def _summarise(population: GroupModel, rows: GroupTotals) -> tuple[Moments, ...]:
    """The raw estimates, the logs of the sizes, and the variance within each row."""
    raw = population.raw(rows.x, rows.sizes)
    within = population.variance(raw) + np.zeros(len(raw))
    return tuple(Moments.of(values, rows.weights) for values in (raw, np.log(rows.sizes), within))


def _require_information(
    population: GroupModel, raws: Moments, logs: Moments, mixed: Moments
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
