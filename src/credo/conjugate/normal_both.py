"""A Normal-Inverse-Gamma or a Normal-Gamma prior on a Normal's mean and spread."""

from typing import Any

import numpy as np

from credo.conjugate.normal import NormalPair, half_gap, log_normal_likelihood, log_spread_evidence
from credo.conjugate.pair import blended, rows_beyond
from credo.distributions.continuous.student_t import StudentT
from credo.distributions.multivariate.normal_gamma import NormalGamma
from credo.distributions.multivariate.normal_inverse_gamma import NormalInverseGamma
from credo.errors import ParameterError
from credo.numerics.primitives import Value
from credo.statistics.moments import Moments


class NormalBoth(NormalPair):
    """The prior counts as ``kappa`` rows at ``loc``, with 2 · rate as their sum of squares.

    Jeffreys' prior for the two taken separately is ∝ 1 / variance, and gives the t interval.
    """

    forms = (NormalInverseGamma, NormalGamma)
    loc: float
    kappa: float
    shape: float
    rate: float

    def _prepare(self) -> None:
        prior = self.prior
        if prior is not None and prior.event_shape:
            raise ParameterError(
                'The prior\'s loc must be one number. For coefficients, use Belief("linear", ...).'
            )
        self.loc, self.kappa, self.shape, self.rate = (
            (0.0, 0.0, -0.5, 0.0)
            if prior is None
            else (prior.loc, prior.kappa, prior.shape, prior._rate)
        )

    @property
    def unknowns(self) -> tuple[str, ...]:
        return "mean", self.form._spread_name

    def shortfall(self, statistic: Moments) -> Value:
        lacking = np.maximum(rows_beyond(statistic.weight, 1.0), statistic.sd == 0)
        return lacking * (self.prior is None)

    def _squares(self, statistic: Moments) -> Value:
        overlap = self.kappa * (statistic.weight / (self.kappa + statistic.weight))
        pull = 2 * overlap**0.5 * half_gap(statistic, self.loc)
        return statistic.squares + pull * pull

    def _updated(self, statistic: Moments) -> tuple[Value, Value, Value, Value]:
        weight, gap = statistic.weight, half_gap(statistic, self.loc)
        kappa = self.kappa + weight
        loc = blended(self.loc, statistic.mean, gap, self.kappa / kappa, weight / kappa)
        return loc, kappa, self.shape + 0.5 * weight, self.rate + 0.5 * self._squares(statistic)

    def posterior(self, statistic: Moments) -> Any:
        loc, kappa, shape, rate = self._updated(statistic)
        return self.form(loc, kappa, shape, **{self.form._rate_name: rate})

    def predictive(self, statistic: Moments, given: Any) -> StudentT:
        loc, kappa, shape, rate = self._updated(statistic)
        return StudentT(2 * shape, loc, np.sqrt(rate / shape * (1 + 1 / kappa)))

    def log_evidence(self, statistic: Moments) -> Value:
        weight, squares = statistic.weight, self._squares(statistic)
        spread = log_spread_evidence(self.shape, self.rate, weight, squares)
        return spread - 0.5 * np.log1p(weight / self.kappa)

    def log_likelihood(self, statistic: Moments, *parameters: Any) -> Value:
        return log_normal_likelihood(statistic, parameters[0], self._sd(parameters[1]))

    def marginals(self, distribution: Any) -> dict[str, Any]:
        return {name: distribution.marginal(name) for name in self.unknowns}
