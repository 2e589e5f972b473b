"""The beta-binomial, gamma-Poisson and normal-normal models of empirical Bayes, in one form.

A row's raw estimate has the variance V(θ) / size, and the prior is worth ``strength`` of that
size. So the posterior mean is (size · raw + strength · mean) / (size + strength) in each.
"""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np

from credo.conjugate.catalogue import find_pair
from credo.distributions.continuous.beta import Beta
from credo.distributions.continuous.gamma import Gamma
from credo.distributions.continuous.normal import Normal
from credo.distributions.core.domains import POSITIVE, PROBABILITY, REAL, Interval
from credo.distributions.core.univariate import Univariate
from credo.distributions.counts.beta_binomial import BetaBinomial
from credo.distributions.counts.negative_binomial import NegativeBinomial
from credo.numerics.arrays import Floats
from credo.numerics.elementwise import evaluate
from credo.numerics.primitives import Value
from credo.numerics.special.deviance import log_shortfall
from credo.numerics.special.gamma import digamma_rise, remainder_fall
from credo.statistics.batch import Batch


class GroupModel(ABC):
    """``x`` is what a row observed, and ``given`` its trials, exposure or standard error."""

    noun: ClassVar[str]
    domain: ClassVar[Interval]
    counted: ClassVar[bool] = True
    extra: ClassVar[float] = 0.0
    """A prior or posterior of some strength has the variance V(mean) / (strength + extra)."""

    @abstractmethod
    def check(self, batch: Batch) -> None:
        """Refuse impossible rows."""

    def sizes(self, given: Floats) -> Floats:
        return given

    def raw(self, x: Floats, sizes: Floats) -> Floats:
        """The raw estimates, which are 0 where there is no size."""
        return x / np.where(sizes > 0, sizes, 1.0)

    @abstractmethod
    def variance(self, mean: Value) -> Value:
        """V."""

    @abstractmethod
    def distribution(self, mean: Value, strength: Value) -> Univariate:
        """The prior or posterior with this mean and strength."""

    @abstractmethod
    def log_density(self, x: Floats, sizes: Floats, mean: Value, strength: Value) -> Floats:
        """Each row's marginal log likelihood."""

    @abstractmethod
    def gradient(self, x: Floats, sizes: Floats, mean: Value, strength: Value) -> list[Floats]:
        """Its derivatives in the mean, and in the log of the strength."""


class BetaBinomialGroups(GroupModel):
    noun, domain, extra = "rate", PROBABILITY, 1.0

    def check(self, batch: Batch) -> None:
        find_pair("Binomial", "jeffreys", {}).summarise(batch._replace(groups=None))

    def variance(self, mean: Value) -> Value:
        return mean * (1 - mean)

    def distribution(self, mean: Value, strength: Value) -> Beta:
        return Beta(strength * mean, strength * (1 - mean))

    def log_density(self, x: Floats, sizes: Floats, mean: Value, strength: Value) -> Floats:
        return np.asarray(BetaBinomial(sizes, strength * mean, strength * (1 - mean)).logpdf(x))

    def gradient(self, x: Floats, sizes: Floats, mean: Value, strength: Value) -> list[Floats]:
        wins, losses, both = (
            strength * evaluate(digamma_rise, strength * share, counts)
            for share, counts in ((mean, x), (1 - mean, sizes - x), (1.0, sizes))
        )
        return [wins - losses, mean * wins + (1 - mean) * losses - both]


class GammaPoissonGroups(GroupModel):
    noun, domain = "rate", POSITIVE

    def check(self, batch: Batch) -> None:
        find_pair("Poisson", "jeffreys", {}).summarise(batch._replace(groups=None))

    def variance(self, mean: Value) -> Value:
        return mean

    def distribution(self, mean: Value, strength: Value) -> Gamma:
        return Gamma(strength * mean, rate=strength)

    def log_density(self, x: Floats, sizes: Floats, mean: Value, strength: Value) -> Floats:
        return np.asarray(NegativeBinomial(strength * mean, mean=mean * sizes).logpdf(x))

    def gradient(self, x: Floats, sizes: Floats, mean: Value, strength: Value) -> list[Floats]:
        # The leading terms of the digammas cancel on paper.
        shape = strength * mean
        gaps = (x - mean * sizes) / (shape + mean * sizes)
        logs = np.log1p(x / shape) - np.log1p(sizes / strength)
        falls = evaluate(remainder_fall, shape, x)
        return [strength * (logs + falls), shape * (falls - evaluate(log_shortfall, gaps, logs))]


class NormalGroups(GroupModel):
    noun, domain, counted = "mean", REAL, False

    def check(self, batch: Batch) -> None:
        batch.require_within(REAL, "An estimate")
        batch.require_within(_ERRORS, "A standard error", given=True)

    def sizes(self, given: Floats) -> Floats:
        return given**-2.0

    def raw(self, x: Floats, sizes: Floats) -> Floats:
        return x

    def variance(self, mean: Value) -> Value:
        return 1.0

    def distribution(self, mean: Value, strength: Value) -> Normal:
        return Normal(mean, strength**-0.5)

    def log_density(self, x: Floats, sizes: Floats, mean: Value, strength: Value) -> Floats:
        return np.asarray(Normal(mean, np.sqrt(1 / sizes + 1 / strength)).logpdf(x))

    def gradient(self, x: Floats, sizes: Floats, mean: Value, strength: Value) -> list[Floats]:
        precision, gaps = 1 / (1 / sizes + 1 / strength), x - mean
        return [precision * gaps, 0.5 * precision / strength * (1 - precision * gaps * gaps)]


_ERRORS = Interval("positive, and between 1e-140 and 1e140", 1e-140, 1e140)
POPULATIONS: dict[str, GroupModel] = {
    "trials": BetaBinomialGroups(),
    "exposure": GammaPoissonGroups(),
    "se": NormalGroups(),
}
