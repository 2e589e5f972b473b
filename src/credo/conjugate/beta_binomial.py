"""A Beta prior on the probability of a Bernoulli or a Binomial."""

from typing import ClassVar

import numpy as np

from credo.conjugate.counting import (
    SumsPair,
    Totals,
    checked_counts,
    log_factorials,
    log_shares_evidence,
    times_log,
)
from credo.distributions.continuous.beta import Beta
from credo.distributions.core.domains import COUNT, PROBABILITY, WholeNumbers
from credo.distributions.counts.bernoulli import Bernoulli
from credo.distributions.counts.beta_binomial import BetaBinomial
from credo.errors import ParameterError
from credo.numerics.primitives import Value
from credo.statistics.batch import Batch

_BINARY = WholeNumbers("0 or 1", 1.0)


class _Successes(SumsPair):
    """The sums are the successes and the failures. Jeffreys' prior is Beta(½, ½)."""

    forms = (Beta,)
    unknowns = ("p",)

    def _prepare(self) -> None:
        self.prior = self.prior or Beta(0.5, 0.5)
        self._start_at(self.prior.a, self.prior.b)

    def posterior(self, statistic: Totals) -> Beta:
        return Beta(*self._updated(statistic))

    def log_evidence(self, statistic: Totals) -> Value:
        return log_shares_evidence(self.start, statistic)

    def log_likelihood(self, statistic: Totals, *parameters: Value) -> Value:
        p, (wins, losses) = PROBABILITY.check(self.family, "p", *parameters), statistic.sums.T
        return statistic.constant + times_log(wins, p) + times_log(losses, 1 - p)


class BernoulliPair(_Successes):
    family = "Bernoulli"

    def _totals(self, batch: Batch) -> Totals:
        wins, losses = batch.x == 1, batch.x == 0
        counts = float(np.count_nonzero(wins)), float(np.count_nonzero(losses))
        if sum(counts) < len(batch.x):
            batch.require_within(_BINARY, "A Bernoulli outcome")
        if batch.weights is None and batch.groups is None:
            return Totals(sum(counts), np.array(counts))
        return Totals.of(batch, (batch.x, 1.0 - batch.x))

    def predictive(self, statistic: Totals, given: Value) -> Bernoulli:
        return Bernoulli(self.posterior(statistic).mean)


class BinomialPair(_Successes):
    family = "Binomial"
    knowns: ClassVar = (set(), {"n"})
    given = "n"

    def _prepare(self) -> None:
        super()._prepare()
        self._trials = known_trials(self.family, self.known)

    def _totals(self, batch: Batch) -> Totals:
        trials = self._needed(self._trials if batch.given is None else batch.given)
        batch = batch._replace(given=np.atleast_1d(trials))
        n, wins = checked_counts(batch, "Trials", True), checked_counts(batch, "Successes")
        losses = n - wins
        if losses.min(initial=0) < 0:
            tries = np.broadcast_to(n, wins.shape)
            batch.require(
                losses >= 0,
                "Successes cannot outnumber trials",
                lambda at: f"there are {wins[at]:.15g} successes in {tries[at]:.15g} trials",
            )
        whole, *parts = (log_factorials(batch, counts) for counts in (n, wins, losses))
        return Totals.of(batch, (wins, losses), whole - sum(parts), parts[0])

    def predictive(self, statistic: Totals, given: Value) -> BetaBinomial:
        trials = self._needed(self._trials if given is None else given)
        return BetaBinomial(trials, *self._updated(statistic))


def known_trials(family: str, known: dict[str, Value]) -> float | None:
    """The number of trials in every row, if there is one."""
    if "n" in known:
        known["n"] = COUNT.check(family, "n", known["n"])
        if np.ndim(known["n"]):
            raise ParameterError("A known n is one number. Pass each row's own to update, as n=.")
    return known.get("n")
