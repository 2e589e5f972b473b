"""The models of a column of counts, which have no units for a prior to follow."""

import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from credo.distributions.continuous.beta import Beta
from credo.distributions.continuous.exponential import Exponential
from credo.distributions.continuous.log_normal import LogNormal
from credo.distributions.counts.bernoulli import Bernoulli
from credo.distributions.counts.binomial import successes
from credo.errors import ParameterError
from credo.estimation.information import Spread
from credo.estimation.layout import Layout
from credo.estimation.model import LEVELS_OFF, typical_concentrations
from credo.estimation.priors import WIDTH
from credo.estimation.scalar_likelihoods import Divergence, Tallied
from credo.estimation.scalars import ScalarModel
from credo.numerics.arrays import Floats
from credo.numerics.elementwise import evaluate
from credo.numerics.special.gamma import trigamma
from credo.statistics.moments import Tally


class CountModel(ScalarModel):
    """Parameters that are a probability ``p``, or else a mean count."""

    def _guesses(self) -> dict[str, float]:
        return {"p": 0.5}

    def default_prior(self, name: str) -> Any:
        if name == "p":
            return Beta(1.0, 1.0)
        return Exponential(rate=0.1 / (self.data.moments.mean + 1))

    def loglik(self, member: Any) -> float:
        return float(self._tally.weights @ member.logpdf(self._tally.values))


class NegativeBinomialModel(CountModel):
    """At infinite r, which only a mean can describe, this is the Poisson."""

    def _names(self, mentioned: Mapping[str, object]) -> tuple[str, ...]:
        return super()._names({**mentioned, "mean": None} if _endless(mentioned) else mentioned)

    def _checked(self, known: Mapping[str, Any]) -> dict[str, Any]:
        if _endless(known):
            return super()._checked({**known, "r": None}) | {"r": math.inf}
        return super()._checked(known)

    @cached_property
    def _typical(self) -> dict[str, float]:
        r, mean = float(self.layout.values(self.fitted)[0]), self.data.moments.mean or 0.5
        r = r if r < math.inf else 10.0
        values = {"r": r, "p": r / (r + mean), "mean": mean}
        return {name: values[name] for name in self.layout.names}

    def _closed_form(self, best: Any) -> tuple[Spread, float] | None:
        """The estimates of r and of the mean are uncorrelated, and p is r / (r + mean)."""
        if type(best) is not self.family or best.r == math.inf:
            return None
        (counts, weights), r, p, mean = self._tally, best.r, best.p, best.mean
        falls = trigamma(r) - evaluate(trigamma, r + counts)
        information = float(weights @ falls) / self.weight - mean / (r * (r + mean))
        if information < 1e-7 * trigamma(r):  # Near the Poisson, too few digits are left.
            return None
        by_r, by_mean = 1 / (r * math.sqrt(information)), 1 / math.sqrt(p * mean)
        odds = math.hypot(by_r, by_mean)
        return Spread.of_two(r * by_r, p * mean / (r + mean) * odds, by_r / odds), self.loglik(best)

    def default_prior(self, name: str) -> Any:
        return LogNormal(1.0, 2.0) if name == "r" else super().default_prior(name)

    def unbounded_mass(self, flat: set[str]) -> str:
        return LEVELS_OFF if "r" in flat and "p" not in self.fixed else ""


def _endless(values: Mapping[str, object]) -> bool:
    return isinstance(r := values.get("r"), float) and r == math.inf


class BinomialModel(CountModel):
    """Successes in a known number of trials, which may differ by row."""

    def _checked(self, known: Mapping[str, Any]) -> dict[str, Any]:
        if "n" not in known:
            raise ParameterError(f"{self.family.__name__} needs the number of trials. Give n=.")
        return super()._checked(known)

    @cached_property
    def _rows(self) -> tuple[Floats, Floats, Any]:
        """Each distinct pair of successes and trials: the first, its weight, and the second."""
        wins, trials, shares = successes(self.data, self._known["n"], self.family.__name__)
        if np.ndim(trials):
            pairs = Tally.of(wins + 1j * trials, shares)  # Complex numbers sort as pairs.
            wins, trials, shares = pairs.values.real.copy(), pairs.values.imag.copy(), pairs.weights
        return wins, shares * self.weight, trials

    @property
    def _outcomes(self) -> Floats:
        """The total successes and failures."""
        wins, weights, trials = self._rows
        return np.array([weights @ wins, weights @ (trials - wins)])

    @cached_property
    def _likelihood(self) -> Divergence | Tallied:
        wins, losses = self._outcomes.tolist()
        return Divergence(
            Layout(Bernoulli, ("p",)), Bernoulli(wins / (wins + losses)), wins + losses
        )

    def _closed_form(self, best: Any) -> tuple[Spread, float] | None:
        if self.layout.names != ("p",) or not 0 < best.p < 1:
            return None
        sd = math.sqrt(best.p * (1 - best.p) * self.weight / self._outcomes.sum())
        return Spread.of_one(sd), self.loglik(best)

    def loglik(self, member: Any) -> float:
        wins, weights, trials = self._rows
        return float(weights @ type(member)(**member._arguments() | {"n": trials}).logpdf(wins))


class BetaBinomialModel(BinomialModel):
    @cached_property
    def _typical(self) -> dict[str, float]:
        return dict(zip("ab", typical_concentrations(self._outcomes).tolist(), strict=True))

    @cached_property
    def _likelihood(self) -> Divergence | Tallied:
        return Tallied(self.layout, *self._rows)

    def default_prior(self, name: str) -> Any:
        return LogNormal(math.log(self._typical[name]), WIDTH)

    def unbounded_mass(self, flat: set[str]) -> str:
        return LEVELS_OFF if flat == {"a", "b"} else ""
