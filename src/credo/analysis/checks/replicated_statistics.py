"""Statistics of the real outcomes, beside those of outcomes simulated from the same draws."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from credo.analysis.checks import probes
from credo.analysis.pointwise import ObservedRows
from credo.analysis.survival.follow_up import FollowUp
from credo.data.table import Table
from credo.families.base import Inputs
from credo.numerics.arrays import Floats, Integers, normal_scores
from credo.numerics.threads import parallel_map, ranges
from credo.regression.model import Model
from credo.regression.prediction.linear import LinearPredictors

_BINS, _CELLS, _FEW_COEFFICIENTS = 10, 30, 10
_CLIP = 3.0  # A continuous outcome's residual counts for no more than this many sigmas.


class OutcomeMoments(NamedTuple):
    """The expected outcome and its variance, each as (classes or 1, rows, S)."""

    mean: Floats
    variance: Floats


@dataclass(frozen=True, eq=False)
class Replications:
    """``table`` holds rows that each count once, and ``draws`` is (parameters, S).

    ``times`` are columns along which residuals should not be correlated.
    """

    model: Model
    table: Table
    draws: Floats
    times: Sequence[str] = ()

    @cached_property
    def cases(self) -> ObservedRows:
        return ObservedRows.of(self.model, self.table)

    @property
    def y(self) -> Floats:
        return self.cases.y

    @property
    def continuous(self) -> bool:
        return not self.model.family.support.discrete

    def simulate(self, inputs: Inputs, rng: np.random.Generator) -> Floats:
        return self.model.family.simulate(inputs, self.cases.known(), rng)

    def completed(self, inputs: Inputs, rng: np.random.Generator) -> Floats:
        """The real outcomes under each draw, with any that were censored filled in."""
        return self.model.family.completed(self.y[:, None], inputs, self.cases.known(), rng)

    @cached_property
    def heaped(self) -> bool:
        """Whether a continuous outcome's least value is 0, and is by far its commonest."""
        values, counts = np.unique(self.y, return_counts=True)
        return bool(values[0] == 0 and counts[0] > 2 * counts[1:].max(initial=1))

    @cached_property
    def neighbours(self) -> list[probes.Neighbours]:
        times = {name: self.table.numbers(name).values for name in self.times}
        return [probes.Neighbours.of(name, own, self.cases.encoded) for name, own in times.items()]

    def _moments(self, inputs: Inputs) -> OutcomeMoments:
        family = self.model.family
        mean = family.mean(inputs).reshape(-1, *inputs[0].shape) * self.cases.trials[:, None]
        variance = family.spread(inputs, self.cases.known()) ** 2
        return OutcomeMoments(mean, np.broadcast_to(variance, mean.shape))

    @cached_property
    def edges(self) -> Floats:
        """For each class, the predictions that cut the rows into bins of about equal size."""
        linear = LinearPredictors(self.model, self.draws[:, :: self.draws.shape[1] // 16])
        mean = self.model.family.mean(linear.inputs(self.cases.encoded, slice(None)))
        bins = min(max(self.cases.rows // 15, 3), _BINS)
        pooled = mean.reshape(-1, self.cases.rows * linear.draws.shape[1])
        return np.quantile(pooled, np.arange(1, bins) / bins, axis=1).T

    @cached_property
    def cells(self) -> Floats:
        """The edges of a histogram of the outcome, past whose ends nothing is counted."""
        if self.model.family.categorical:
            return np.arange(-0.5, len(self.model.family.levels), dtype=np.float64)
        low, high = np.quantile(self.y, [0.002, 0.998], method="nearest")
        if self.continuous:
            margin = (high - low) / 8 or self.model.unit
            count = min(max(int(1.5 * self.cases.rows**0.5), 8), _CELLS)
            return np.linspace(low - margin, high + margin, count + 1)
        step = np.ceil((max(high, 1) - low + 1) / _CELLS)
        return np.arange(min(low, max(high - 1, 0)), max(high, 1) + step + 1, step) - 0.5

    @cached_property
    def bends(self) -> probes.Probes:
        return probes.bends(self.model.design, self.table)

    @cached_property
    def trends(self) -> probes.Probes:
        return probes.trends(self.model.design, self.table)

    def compare(self, rng: np.random.Generator) -> dict[str, Floats]:
        """Each statistic as (2, …, S): of the real outcomes, then of the simulated ones."""
        # These are made before the threads start.
        _ = self.y, self.edges, self.cells, self.bends, self.trends, self.neighbours

        pieces = ranges(self.draws.shape[1], max(2**17 // (self.cases.rows * len(self.edges)), 4))

        def work(job: tuple[tuple[int, int], np.random.Generator]) -> dict[str, Floats]:
            linear = LinearPredictors(self.model, self.draws[:, slice(*job[0])])
            inputs = linear.inputs(self.cases.encoded, slice(None))
            moments, real = self._moments(inputs), self.completed(inputs, job[1])
            bins = self._bins(moments)
            first, second = (
                self._statistics(y, moments, bins) for y in (real, self.simulate(inputs, job[1]))
            )
            found = {name: np.array([first[name], second[name]]) for name in first}
            if self._assumes_proportional_hazards:
                found["hazards"] = self._drifts(inputs, job[1])
            return found

        parts = parallel_map(work, list(zip(pieces, rng.spawn(len(pieces)), strict=True)))
        return {name: np.concatenate([part[name] for part in parts], axis=-1) for name in parts[0]}

    @property
    def _assumes_proportional_hazards(self) -> bool:
        family, plain = (
            self.model.family,
            not self.model.design.parts and not self.model.family.zeros,
        )
        return bool(
            family.survival and family.proportional_hazards and plain and self.trends.owners
        )

    def _drifts(self, inputs: Inputs, rng: np.random.Generator) -> Floats:
        """Grambsch and Therneau's scores: the trend of Schoenfeld's residuals over the events.

        Censoring is not simulated, so the replicate has a random multiplier for each event.
        """
        own = FollowUp.of(self.cases)
        times = own.exit[own.event]
        risks = -np.log(self.model.family.outcome(inputs, {}).sf(np.median(times)).clip(1e-300))
        clock = np.sort(times).searchsorted([times, np.nextafter(times, np.inf)]).mean(axis=0)
        clock, total = (clock - clock.mean())[:, None], own.at_risk(risks, times)
        noise, squares = rng.standard_normal(total.shape), []
        for x in self.trends.columns[..., None]:
            pulls = clock * (x[own.event] - own.at_risk(risks * x, times) / total)
            sums = np.array([pulls.sum(axis=0), (pulls * noise).sum(axis=0)])
            squares.append(_squares(sums, (pulls * pulls).sum(axis=0)))
        return np.array([self.trends.scores(each[None]) for each in np.stack(squares, axis=1)])

    def _bins(self, moments: OutcomeMoments) -> "_PredictionBins":
        """Each draw sorts rows by its own predictions. The fit's would have seen the outcomes."""
        each = moments.mean / self.cases.trials[:, None]
        codes = np.array(
            [edges.searchsorted(own) for edges, own in zip(self.edges, each, strict=True)]
        )
        return _PredictionBins(codes, self.edges.shape[1] + 1, moments, self.cases.trials[:, None])

    def _statistics(
        self, y: Floats, moments: OutcomeMoments, bins: "_PredictionBins"
    ) -> dict[str, Floats]:
        (mean, variance), classes = moments, self.model.family.categorical
        residuals = (y == np.arange(len(mean))[:, None, None]) - mean if classes else y - mean
        found: dict[str, Floats] = {}
        if self.continuous:
            z = np.clip(residuals / (sds := np.sqrt(variance)), -_CLIP, _CLIP)
            residuals, sizes = z * sds, bins.sums(abs(z))[0]
            found["skew"] = ((z * z * z)[0] - 3 * z[0]).mean(axis=0)
            found["sizes"] = sizes / bins.trials[0]
            expected = bins.trials[0] * abs(z[0]).mean(axis=0)
            found["spread"] = _squares(sizes - expected, bins.trials[0]).sum(axis=0)
        elif not classes:
            found["dispersion"] = _squares(residuals, variance)[0].mean(axis=0)
        found["zeros"] = (y == 0).mean(axis=0)
        if self.neighbours and not classes:
            z = np.nan_to_num(residuals / np.sqrt(variance))[0].clip(-_CLIP, _CLIP)
            found["serial"] = np.array([own.correlation(z) for own in self.neighbours])
        gaps = bins.sums(residuals)
        found["calibration"] = _squares(gaps, bins.variance).sum(axis=(0, 1))
        if self.model.coefficient_count > _FEW_COEFFICIENTS:
            found["calibration"] -= _overfit(gaps, bins.variance)
        found["predicted"], found["seen"] = (
            bins.mean / bins.trials,
            (bins.mean + gaps) / bins.trials,
        )
        found["histogram"] = _tallies(self.cells.searchsorted(y), len(self.cells) + 1)[1:-1] / len(
            y
        )
        if self.bends.owners:
            x = self.bends.columns
            found["curvature"] = self.bends.scores(_squares(x @ residuals, (x * x) @ variance))
        if self.model.family.ordered and len(mean) > 2 and self.trends.owners:
            # Each cut point pulls on a slope. Sound ones pull alike, so take out what they share.
            x, below = self.trends.columns, mean[:-1].cumsum(axis=0)
            pulls, weights = x @ residuals[:-1].cumsum(axis=0), (x * x) @ (below * (1 - below))
            pulls -= weights * np.nan_to_num(pulls.sum(axis=0) / weights.sum(axis=0))
            found["proportional"] = self.trends.scores(_squares(pulls, weights))
        return found


class _PredictionBins:
    """Sums within bins, which differ for each class and draw, as (classes, bins, S)."""

    def __init__(
        self, codes: Integers, count: int, moments: OutcomeMoments, trials: Floats
    ) -> None:
        self._codes, self._count = codes, count
        self.mean, self.variance, self.trials = map(self.sums, (*moments, trials))

    def sums(self, values: Floats) -> Floats:
        pairs = zip(self._codes, np.broadcast_to(values, self._codes.shape), strict=True)
        return np.array([_tallies(codes, self._count, own) for codes, own in pairs])


def _overfit(gaps: Floats, variances: Floats) -> Floats:
    """The part of the squared gaps that comes from predictions that are too far apart.

    The noise in many coefficients with wide priors spreads them so, though the model is sound.
    """
    trend = normal_scores(gaps.shape[1])[:, None]
    pulls = np.minimum((trend * gaps).sum(axis=1), 0.0)
    return np.asarray(_squares(pulls, (trend * trend * variances).sum(axis=1)).sum(axis=0))


def _tallies(codes: Integers, count: int, values: Floats | None = None) -> Floats:
    """For codes (rows, S): the sum of ``values``, or else the rows, with each code in each draw."""
    draws = codes.shape[1]
    places = (codes * draws + np.arange(draws)).ravel()
    sums = np.bincount(places, None if values is None else values.ravel(), count * draws)
    return np.asarray(sums, dtype=np.float64).reshape(count, draws)


def _squares(sums: Floats, variances: Floats) -> Floats:
    """Squared z-scores, of which an empty bin's is 0."""
    return sums * sums / np.maximum(variances, 1e-300)
