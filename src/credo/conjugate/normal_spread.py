"""An Inverse-Gamma prior on a Normal's variance, or a Gamma on its precision. The mean is known."""

from typing import Any, ClassVar

import numpy as np

from credo.conjugate.normal import NormalPair, log_normal_likelihood, log_spread_evidence
from credo.distributions.continuous.gamma import Gamma
from credo.distributions.continuous.inverse_gamma import InverseGamma
from credo.distributions.continuous.student_t import StudentT
from credo.numerics.primitives import Value
from credo.statistics.moments import Moments


class NormalSpread(NormalPair):
    """The shape gains half the rows, and the rate half their squared distances from the mean.

    Jeffreys' prior is ∝ 1 / variance.
    """

    forms = (InverseGamma, Gamma)
    knowns: ClassVar = ({"mean"},)

    def _prepare(self) -> None:
        self.mean, prior = self._known_normal().mean, self.prior
        self._rate_name = "rate" if self.by_precision else "scale"
        self.start = (0.0, 0.0) if prior is None else (prior.shape, getattr(prior, self._rate_name))

    @property
    def unknowns(self) -> tuple[str, ...]:
        return ("precision" if self.by_precision else "variance",)

    def _squares(self, statistic: Moments) -> Value:
        return statistic.squares + np.square(statistic.weight**0.5 * statistic.distance(self.mean))

    def _updated(self, statistic: Moments) -> tuple[Value, Value]:
        shape, rate = self.start
        return shape + 0.5 * statistic.weight, rate + 0.5 * self._squares(statistic)

    def shortfall(self, statistic: Moments) -> Value:
        return 1.0 * (self._updated(statistic)[1] == 0)

    def posterior(self, statistic: Moments) -> Any:
        shape, rate = self._updated(statistic)
        return self.form(shape, **{self._rate_name: rate})

    def predictive(self, statistic: Moments, given: Any) -> StudentT:
        shape, rate = self._updated(statistic)
        return StudentT(2 * shape, self.mean, np.sqrt(rate / shape))

    def log_evidence(self, statistic: Moments) -> Value:
        shape, rate = self.start
        return log_spread_evidence(shape, rate, statistic.weight, self._squares(statistic))

    def log_likelihood(self, statistic: Moments, *parameters: Any) -> Value:
        return log_normal_likelihood(statistic, self.mean, self._sd(*parameters))
