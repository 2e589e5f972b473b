"""A Gamma prior on the rate of a Poisson."""

import math
from typing import Any

import numpy as np

from credo.conjugate.counting import (
    Counting,
    Totals,
    checked_counts,
    log_factorials,
    log_rate_evidence,
    times_log,
)
from credo.conjugate.pair import LARGEST, NUMBERS
from credo.distributions.continuous.gamma import Gamma
from credo.distributions.core.domains import NON_NEGATIVE
from credo.distributions.counts.negative_binomial import NegativeBinomial
from credo.numerics.primitives import Value
from credo.statistics.batch import Batch


class Rate(Counting):
    """A likelihood ∝ rate^events · exp(-rate · exposure), whose sums are those two."""

    forms = (Gamma,)
    unknowns = ("rate",)
    _jeffreys: tuple[float, float]

    def _prepare(self) -> None:
        prior = self.prior
        self.start = np.array(self._jeffreys if prior is None else (prior.shape, prior.rate))

    def shortfall(self, statistic: Totals) -> Value:
        shape, rate = self._updated(statistic)
        return 1.0 * ((shape == 0) | (rate == 0))

    def posterior(self, statistic: Totals) -> Gamma:
        shape, rate = self._updated(statistic)
        return Gamma(shape, rate=rate)

    def log_evidence(self, statistic: Totals) -> Value:
        shape, rate = self.start.tolist()
        return statistic.constant + log_rate_evidence(shape, rate, *statistic.sums.T)

    def log_likelihood(self, statistic: Totals, *parameters: Any) -> Value:
        rate = NON_NEGATIVE.check(self.family, "rate", *parameters)
        events, exposure = statistic.sums.T
        return statistic.constant + times_log(events, rate) - rate * exposure


class PoissonPair(Rate):
    """A count has the mean rate · exposure. Jeffreys' prior is ∝ rate^-½."""

    family = "Poisson"
    given = "exposure"
    _jeffreys = (0.5, 0.0)

    def one(self, x: Any, given: dict[str, Any]) -> Any:
        if type(x) not in NUMBERS or not 0 <= x < LARGEST or x % 1:
            return None
        if not given:
            return x, 1.0
        exposure: Any = given.get("exposure")
        possible = len(given) == 1 and type(exposure) in NUMBERS and 0 < exposure < 1e300
        return (x, exposure) if possible else None

    def alone(self, row: Any) -> Totals:
        count, exposure = map(float, row)
        return Totals.of_row(row, count * math.log(exposure) - math.lgamma(count + 1))

    def _totals(self, batch: Batch) -> Totals:
        counts, exposure = checked_counts(batch, "Counts"), batch.given
        constant = -log_factorials(batch, counts)
        if exposure is None:
            return Totals.of(batch, (counts, 1.0), constant)
        if np.min(exposure, initial=1) > 0 and np.max(exposure, initial=1) < np.inf:
            logs = batch.total(counts * np.log(exposure))
            return Totals.of(batch, (counts, 1.0 * exposure), constant + logs)
        batch.require_within(NON_NEGATIVE, "Exposure", given=True)
        batch.require(
            (exposure > 0) | (batch.x == 0),
            "With no exposure there can be no events",
            lambda cell: f"{batch.names[0]} is {batch.x[cell]:.15g}",
        )
        logs = batch.total(times_log(counts, exposure))
        return Totals.of(batch, (counts, 1.0 * exposure), constant + logs)

    def predictive(self, statistic: Totals, given: Any) -> NegativeBinomial:
        exposure = NON_NEGATIVE.check("predict", "exposure", 1.0 if given is None else given)
        shape, rate = self._updated(statistic)
        return NegativeBinomial(shape, mean=shape / rate * exposure)
