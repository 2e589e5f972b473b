"""A Gamma prior on the rate of a Poisson or an Exponential."""

import numpy as np

from credo.conjugate.counting import (
    SumsPair,
    Totals,
    checked_counts,
    log_factorials,
    log_rate_evidence,
    times_log,
)
from credo.conjugate.pair import OUTCOME
from credo.distributions.continuous.gamma import Gamma
from credo.distributions.continuous.lomax import Lomax
from credo.distributions.core.domains import NON_NEGATIVE
from credo.distributions.counts.negative_binomial import NegativeBinomial
from credo.numerics.primitives import Value
from credo.statistics.batch import Batch


class Rate(SumsPair):
    """A likelihood ∝ rate^events · exp(-rate · exposure), whose sums are those two."""

    forms = (Gamma,)
    unknowns = ("rate",)
    _jeffreys: tuple[float, float]

    def _prepare(self) -> None:
        self._start_at(*(self._jeffreys if self.prior is None else self.prior._terms))

    def shortfall(self, statistic: Totals) -> Value:
        shape, rate = self._updated(statistic)
        return 1.0 * ((shape == 0) | (rate == 0))

    def posterior(self, statistic: Totals) -> Gamma:
        shape, rate = self._updated(statistic)
        return Gamma(shape, rate=rate)

    def log_evidence(self, statistic: Totals) -> Value:
        shape, rate = self.start.tolist()
        return statistic.constant + log_rate_evidence(shape, rate, *statistic.sums.T)

    def log_likelihood(self, statistic: Totals, *parameters: Value) -> Value:
        rate = NON_NEGATIVE.check(self.family, "rate", *parameters)
        events, exposure = statistic.sums.T
        return statistic.constant + times_log(events, rate) - rate * exposure


class PoissonPair(Rate):
    """A count has the mean rate · exposure. Jeffreys' prior is ∝ rate^-½."""

    family = "Poisson"
    given = "exposure"
    _jeffreys = (0.5, 0.0)

    def _totals(self, batch: Batch) -> Totals:
        counts, exposure = checked_counts(batch, "Counts"), batch.given
        factorials = log_factorials(batch, counts)
        if exposure is None:
            return Totals.of(batch, (counts, 1.0), -factorials, factorials)
        if np.min(exposure, initial=1) > 0 and np.max(exposure, initial=1) < np.inf:
            logs = counts * np.log(exposure)
        else:
            batch.require_within(NON_NEGATIVE, "Exposure", given=True)
            batch.require(
                (exposure > 0) | (batch.x == 0),
                "With no exposure there can be no events",
                lambda cell: f"{batch.names[0]} is {batch.x[cell]:.15g}",
            )
            logs = times_log(counts, exposure)
        return Totals.of(batch, (counts, exposure), batch.total(logs) - factorials, factorials)

    def predictive(self, statistic: Totals, given: Value) -> NegativeBinomial:
        exposure = NON_NEGATIVE.check("predict", "exposure", 1.0 if given is None else given)
        shape, rate = self._updated(statistic)
        return NegativeBinomial(shape, mean=shape / rate * exposure)


class ExponentialPair(Rate):
    """Each row is one event after its wait. Jeffreys' prior is ∝ 1 / rate."""

    family = "Exponential"
    takes_integers = False
    _jeffreys = (0.0, 0.0)

    def _totals(self, batch: Batch) -> Totals:
        if not (batch.x.min(initial=0.0) >= 0 and batch.x.max(initial=0.0) < np.inf):
            batch.require_within(NON_NEGATIVE, "An Exponential's value")
        return Totals.of(batch, (1.0, batch.x))

    def _outcome_totals(self, statistic: Totals) -> dict[str, Value]:
        return {OUTCOME: statistic.sums[..., 1]}

    def predictive(self, statistic: Totals, given: Value) -> Lomax:
        shape, rate = self._updated(statistic)
        return Lomax(shape, scale=rate)
