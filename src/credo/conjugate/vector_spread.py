"""An Inverse-Wishart prior on a covariance, or a Wishart on a precision. The mean is known."""

from typing import Any, ClassVar

import numpy as np

from credo.conjugate.pair import rows_beyond
from credo.conjugate.vector import RandomSpread
from credo.distributions.multivariate.inverse_wishart import InverseWishart
from credo.distributions.multivariate.multivariate_student_t import MultivariateStudentT
from credo.distributions.multivariate.wishart import Wishart
from credo.numerics.arrays import Floats
from credo.numerics.primitives import Value
from credo.statistics.vector_moments import VectorMoments, rank_shortfall


class VectorSpread(RandomSpread):
    """``df`` gains the rows, and the scale their products about the mean.

    For d coordinates, Jeffreys' prior is ∝ det(covariance)^(-(d + 1) / 2).
    """

    forms = (InverseWishart, Wishart)
    knowns: ClassVar = ({"mean"},)

    def _prepare(self) -> None:
        self.mean = self._known_normal().mean
        self._hold_spread(self.prior, jeffreys_df=0.0)

    @property
    def unknowns(self) -> tuple[str, ...]:
        return ("precision" if self.by_precision else "cov",)

    def _rows(self, statistic: VectorMoments) -> Floats:
        return statistic.about(self.mean, statistic.weight)

    def shortfall(self, statistic: VectorMoments) -> Value:
        if self.prior is not None:
            return super().shortfall(statistic)
        lacking = rank_shortfall(self._rows(statistic))
        return np.maximum(lacking, rows_beyond(statistic.weight, self.width - 1))

    def posterior(self, statistic: VectorMoments) -> Any:
        scale = self._spelled(self._grown(self._rows(statistic)))
        return self.form(self.df + statistic.weight, scale, names=self.names)

    def predictive(self, statistic: VectorMoments, given: Any) -> MultivariateStudentT:
        df = self.df + statistic.weight - (self.width - 1)
        scale = self._grown(self._rows(statistic)).scaled(1 / df)
        return MultivariateStudentT(df, self.mean, scale, names=self.names)

    def log_evidence(self, statistic: VectorMoments) -> Value:
        return self._log_spread_evidence(statistic.weight, self._rows(statistic))

    def log_likelihood(self, statistic: VectorMoments, *parameters: Any) -> Value:
        return self._log_normal(statistic, self.mean, self._covariance(*parameters))

    def marginals(self, distribution: Any) -> dict[str, Any]:
        return self._diagonal(distribution)
