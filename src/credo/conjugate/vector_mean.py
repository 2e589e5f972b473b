"""A MultivariateNormal prior on the mean of a MultivariateNormal whose covariance is known."""

from typing import Any, ClassVar

import numpy as np

from credo.conjugate.pair import rows_beyond
from credo.conjugate.vector import VectorPair
from credo.distributions.multivariate.multivariate_normal import MultivariateNormal
from credo.numerics.arrays import Floats
from credo.numerics.linalg.cholesky import transposed
from credo.numerics.linalg.positive_definite import Dense
from credo.numerics.primitives import Value
from credo.statistics.vector_moments import VectorMoments, stacked


class VectorMean(VectorPair):
    """After N rows of covariance Σ, the prior Normal(m, L) becomes Normal(C (Σ⁻¹ Σy + L⁻¹ m), C).

    Here C = (N Σ⁻¹ + L⁻¹)⁻¹. Jeffreys' prior is flat.

    Along the ``axes`` that make both Σ and L diagonal, each coordinate is learned by itself, so
    one factorisation serves every group. ``ratios`` are the prior's sds there, and Σ's are 1.
    """

    forms = (MultivariateNormal,)
    knowns: ClassVar = ({"cov"}, {"precision"})
    unknowns = ("mean",)

    def _prepare(self) -> None:
        self.noise = self._known_normal()._matrix
        if self.prior is not None:
            relative = self.noise.whiten_columns(self.prior._matrix.lower)
            rotation, self.ratios = _graded_axes(relative)
            self.axes, self.to_axes = self.noise.lower @ rotation, rotation.T @ self.noise.whitener

    def shortfall(self, statistic: VectorMoments) -> Value:
        return rows_beyond(statistic.weight, 0.0) * (self.prior is None)

    def _compared(self, statistic: VectorMoments) -> tuple[Floats, Floats]:
        """Along each axis: the rows' mean less the prior's, and their precision over its."""
        odds = np.asarray(statistic.weight)[..., None] * self.ratios**2
        return statistic.distance(self.prior.mean) @ self.to_axes.T, odds

    def posterior(self, statistic: VectorMoments) -> MultivariateNormal:
        if self.prior is None:
            covariance = self.noise.scaled(1 / statistic.weight)
            return MultivariateNormal(statistic.mean, covariance, names=self.names)
        gaps, odds = self._compared(statistic)
        from_prior = self.prior.mean + (gaps * odds / (1 + odds)) @ self.axes.T
        from_rows = statistic.mean - (gaps / (1 + odds)) @ self.axes.T
        mean = np.where((odds > 1).all(axis=-1, keepdims=True), from_rows, from_prior)
        root = self.axes * (self.ratios / np.sqrt(1 + odds))[..., None, :]
        return MultivariateNormal(mean, Dense.from_root(root), names=self.names)

    def predictive(self, statistic: VectorMoments, given: Any) -> MultivariateNormal:
        posterior = self.posterior(statistic)
        rows = stacked(transposed(posterior._matrix.lower), self.noise.lower.T)
        covariance = Dense.from_root(transposed(rows))
        return MultivariateNormal(posterior.mean, covariance, names=self.names)

    def log_evidence(self, statistic: VectorMoments) -> Value:
        gaps, odds = self._compared(statistic)
        between = np.asarray(statistic.weight)[..., None] * gaps**2 / (1 + odds) + np.log1p(odds)
        centred = statistic._replace(centre=0 * statistic.centre, residue=0 * statistic.residue)
        return self._log_normal(centred, 0.0, self.noise) - 0.5 * between.sum(axis=-1)

    def log_likelihood(self, statistic: VectorMoments, *parameters: Any) -> Value:
        return self._log_normal(statistic, parameters[0], self.noise)

    def marginals(self, distribution: Any) -> dict[str, Any]:
        return self._means(distribution)


def _graded_axes(matrix: Floats) -> tuple[Floats, Floats]:
    """The left singular vectors and values. Largest rows and columns first keeps the small ones."""
    rows, columns = (np.argsort(-abs(matrix).max(axis=axis)) for axis in (1, 0))
    vectors, values, _ = np.linalg.svd(matrix[rows[:, None], columns])
    return vectors[np.argsort(rows)], values
