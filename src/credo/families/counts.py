"""What the families for counts share: the mean is exp(η).

Their ``row`` is the log density less its value at mean y. Written so, it stays small however
large the counts are, and its sum over rows loses nothing to rounding.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Self

import numpy as np

from credo.data.columns import Numbers
from credo.families.base import Likelihood, Observed, constant_outcome, numbers
from credo.families.survey import Outcome, Survey
from credo.numerics.arrays import Floats
from credo.numerics.compiling import jitable
from credo.numerics.elementwise import evaluate
from credo.numerics.primitives import Value, at_least, exp, log, where
from credo.numerics.special.gamma import LOG_ROOT_TWO_PI, stirling_remainder

_NORMAL_FROM = 1e15  # NumPy draws no Poisson with a mean near the largest integer.


@jitable
def _log_count(y: Value) -> Value:
    return log(at_least(y, 1.0))


@jitable
def _log_peak(y: Value) -> Value:
    """The Poisson log mass of y at mean y."""
    rest = stirling_remainder(at_least(y, 1.0)) + LOG_ROOT_TWO_PI + 0.5 * _log_count(y)
    return where(y > 0.0, -rest, 0.0)


@jitable
def _rate(eta: Value) -> Value:
    return exp(eta)


class Counts(Likelihood, ABC):
    """The ``aid`` is log y, or 0 where y is 0."""

    @classmethod
    def learn(cls, survey: Survey, levels: Sequence[str] | None, event: str | None) -> Self:
        values = survey.values
        # Equal counts still say something where the exposures differ.
        if values.low == values.high and (values.high == 0 or survey.residuals.sd == 0):
            raise constant_outcome(survey.name, values.high)
        return cls()

    @classmethod
    def checked(cls, outcome: Outcome) -> Outcome:
        y = numbers(outcome, cls.title)
        outcome.refuse((y < 0) | (y != np.floor(y)), f"{cls.title} needs counts", y)
        return outcome._replace(column=Numbers(y))

    def describe(self, outcome: str) -> str:
        return f"the log of the mean of {outcome}"

    def standard(self, survey: Survey) -> tuple[float, float]:
        return float(np.log(survey.values.total)) - survey.log_exposure, 1.0

    def start(self, survey: Survey) -> tuple[Floats, Floats]:
        return np.array(self.standard(survey)[:1]), np.ones(len(self.positives))

    def observe(self, outcome: Outcome) -> Observed:
        y = numbers(outcome, self.title)
        return Observed(y, evaluate(_log_count, y), ((0, None),) * len(self.positives))

    def constant(self, outcome: Outcome) -> Value:
        return evaluate(_log_peak, numbers(outcome, self.title))

    def mean(self, eta: Floats, shared: Floats) -> Floats:
        rates: Floats = evaluate(_rate, eta[0])
        return rates

    @abstractmethod
    def _rates(self, mean: Floats, shared: Floats, rng: np.random.Generator) -> Floats:
        """Each row's own Poisson rate, drawn around its mean."""

    def simulate(
        self, eta: Floats, shared: Floats, trials: Floats | None, rng: np.random.Generator
    ) -> Floats:
        rates = self._rates(self.mean(eta, shared), shared, rng)
        huge = ~(rates < _NORMAL_FROM)
        return np.where(huge, rates, rng.poisson(np.where(huge, 0.0, rates)))
