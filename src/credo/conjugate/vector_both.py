"""A Normal-Inverse-Wishart or a Normal-Wishart prior on a vector's mean and spread."""

from typing import Any

import numpy as np

from credo.conjugate.pair import blended, rows_beyond
from credo.conjugate.vector import RandomSpread
from credo.distributions.multivariate.multivariate_student_t import MultivariateStudentT
from credo.distributions.multivariate.normal_inverse_wishart import NormalInverseWishart
from credo.distributions.multivariate.normal_wishart import NormalWishart
from credo.numerics.arrays import Floats
from credo.numerics.primitives import Value
from credo.statistics.vector_moments import VectorMoments, rank_shortfall


class VectorBoth(RandomSpread):
    """The prior counts as ``kappa`` rows at ``loc``, with its scale as their scatter.

    For d coordinates, Jeffreys' prior for the two taken separately is
    ∝ det(covariance)^(-(d + 1) / 2), and gives Hotelling's region.
    """

    forms = (NormalInverseWishart, NormalWishart)
    loc: Value
    kappa: float

    def _prepare(self) -> None:
        prior = self.prior
        self._settle(prior)
        self.loc, self.kappa = (0.0, 0.0) if prior is None else (prior.loc, prior.kappa)
        self._hold_spread(prior and prior.marginal(1), jeffreys_df=-1.0)

    @property
    def unknowns(self) -> tuple[str, ...]:
        return "mean", "precision" if self.by_precision else "cov"

    def shortfall(self, statistic: VectorMoments) -> Value:
        if self.prior is not None:
            return super().shortfall(statistic)
        lacking = rank_shortfall(statistic.root) if self.width else 2
        return np.maximum(lacking, rows_beyond(statistic.weight, self.width))

    def _rows(self, statistic: VectorMoments) -> Floats:
        overlap = self.kappa * (statistic.weight / (self.kappa + statistic.weight))
        return statistic.about(self.loc, overlap)

    def _updated(self, statistic: VectorMoments) -> tuple[Floats, Value, Value, Any]:
        weight, gap = statistic.weight, 0.5 * statistic.distance(self.loc)
        kappa = self.kappa + weight
        shares = (np.asarray(part / kappa)[..., None] for part in (self.kappa, weight))
        loc = blended(self.loc, statistic.mean, gap, *shares)
        return loc, kappa, self.df + weight, self._grown(self._rows(statistic))

    def posterior(self, statistic: VectorMoments) -> Any:
        loc, kappa, df, scale = self._updated(statistic)
        return self.form(loc, kappa, df, self._spelled(scale), names=self.names)

    def predictive(self, statistic: VectorMoments, given: Any) -> MultivariateStudentT:
        loc, kappa, df, scale = self._updated(statistic)
        df = df - (self.width - 1)
        return MultivariateStudentT(df, loc, scale.scaled((1 + 1 / kappa) / df), names=self.names)

    def log_evidence(self, statistic: VectorMoments) -> Value:
        spread = self._log_spread_evidence(statistic.weight, self._rows(statistic))
        return spread - 0.5 * self.width * np.log1p(statistic.weight / self.kappa)

    def log_likelihood(self, statistic: VectorMoments, *parameters: Any) -> Value:
        return self._log_normal(statistic, parameters[0], self._covariance(parameters[1]))

    def marginals(self, distribution: Any) -> dict[str, Any]:
        return self._means(distribution.marginal(0)) | self._diagonal(distribution.marginal(1))
