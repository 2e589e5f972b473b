"""What the families for measurements share: y = η + sigma × noise."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Self

import numpy as np

from credo.data.columns import Numbers
from credo.families.base import Likelihood, Observed, constant_outcome, numbers
from credo.families.survey import Outcome, Survey
from credo.numerics.arrays import Floats
from credo.numerics.primitives import Value
from credo.numerics.special.gamma import LOG_ROOT_TWO_PI


class Measured(Likelihood, ABC):
    """The linear predictor and sigma, the first shared parameter, are in the outcome's units."""

    options = ("se",)

    @classmethod
    def learn(cls, survey: Survey, levels: Sequence[str] | None, event: str | None) -> Self:
        if survey.residuals.sd == 0:
            shifted = "" if survey.values.sd == 0 else " less the offset"
            raise constant_outcome(survey.name + shifted, survey.residuals.low)
        return cls()

    @classmethod
    def checked(cls, outcome: Outcome) -> Outcome:
        return outcome._replace(column=Numbers(numbers(outcome, cls.title)))

    def standard(self, survey: Survey) -> tuple[float, float]:
        weight = survey.residuals.weight
        correction = (weight / (weight - 1)) ** 0.5 if weight >= 2 else 1.0
        return float(survey.residuals.mean), float(survey.residuals.sd * correction)

    def start(self, survey: Survey) -> tuple[Floats, Floats]:
        centre, unit = self.standard(survey)
        return np.array([centre]), np.array([unit, 5.0][: len(self.positives)])

    def observe(self, outcome: Outcome) -> Observed:
        picks = tuple((index, None) for index in range(len(self.positives)))
        return Observed(numbers(outcome, self.title), None, picks)

    def constant(self, outcome: Outcome) -> Value:
        return -LOG_ROOT_TWO_PI

    def mean(self, eta: Floats, shared: Floats) -> Floats:
        return np.asarray(eta[0])

    @abstractmethod
    def noise(self, levels: Floats, shared: Floats) -> Floats:
        """The quantiles of the noise at ``levels``, which broadcast with the draws."""

    @abstractmethod
    def _draw_noise(
        self, shape: tuple[int, ...], shared: Floats, rng: np.random.Generator
    ) -> Floats:
        """Independent draws of the noise."""

    def simulate(
        self, eta: Floats, shared: Floats, trials: Floats | None, rng: np.random.Generator
    ) -> Floats:
        outcomes: Floats = eta[0] + shared[0] * self._draw_noise(eta.shape[1:], shared, rng)
        return outcomes
