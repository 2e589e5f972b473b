"""A Normal prior on the mean of a Normal whose sd is known."""

from typing import Any, ClassVar

import numpy as np

from credo.conjugate.normal import NormalPair, half_gap, log_normal_likelihood
from credo.conjugate.pair import blended, rows_beyond
from credo.distributions.continuous.normal import Normal
from credo.numerics.primitives import Value
from credo.numerics.special.gamma import LOG_ROOT_TWO_PI
from credo.statistics.moments import Moments


class NormalMean(NormalPair):
    """Precisions add, and weight the two means. Jeffreys' prior is flat.

    The formulas use ratios of sds, as a precision overflows long before an sd does.
    """

    forms = (Normal,)
    knowns: ClassVar = ({"sd"}, {"precision"})
    unknowns = ("mean",)

    def _prepare(self) -> None:
        self.sd = self._known_normal().sd

    def shortfall(self, statistic: Moments) -> Value:
        return rows_beyond(statistic.weight, 0.0) * (self.prior is None)

    def _lengths(self, statistic: Moments) -> tuple[Value, Value]:
        """√n times the prior's sd, and √n times the sd of the rows' mean before it was seen."""
        prior = self.prior.sd * statistic.weight**0.5
        return prior, np.hypot(prior, self.sd)

    def posterior(self, statistic: Moments) -> Normal:
        if self.prior is None:
            return Normal(statistic.mean, self.sd / statistic.weight**0.5)
        prior, both = self._lengths(statistic)
        gap, kept, moved = half_gap(statistic, self.prior.mean), self.sd / both, prior / both
        mean = blended(self.prior.mean, statistic.mean, gap, kept**2, moved**2)
        return Normal(mean, self.prior.sd * kept)

    def predictive(self, statistic: Moments, given: Any) -> Normal:
        posterior = self.posterior(statistic)
        return Normal(posterior.mean, np.hypot(posterior.sd, self.sd))

    def log_evidence(self, statistic: Moments) -> Value:
        both, weight = self._lengths(statistic)[1], statistic.weight
        gap = 2 * (half_gap(statistic, self.prior.mean) * weight**0.5 / both)
        within = 0.5 * np.square(statistic.sd / self.sd) + np.log(self.sd) + LOG_ROOT_TWO_PI
        return np.log(self.sd / both) - 0.5 * gap * gap - weight * within

    def log_likelihood(self, statistic: Moments, *parameters: Any) -> Value:
        return log_normal_likelihood(statistic, parameters[0], self.sd)
