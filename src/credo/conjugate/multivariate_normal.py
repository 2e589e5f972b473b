"""The conjugate priors of a MultivariateNormal: on its mean, on its matrix, or on both."""

import math
from typing import ClassVar

import numpy as np

from credo.conjugate.pair import pooled_mean, prior_overlap, rows_beyond
from credo.conjugate.vector import VectorPair
from credo.distributions.core.array_domains import MATRIX, in_order, sized
from credo.distributions.core.base import Distribution
from credo.distributions.core.univariate import Univariate
from credo.distributions.multivariate.inverse_wishart import InverseWishart
from credo.distributions.multivariate.multivariate_normal import MultivariateNormal
from credo.distributions.multivariate.multivariate_student_t import MultivariateStudentT
from credo.distributions.multivariate.normal_inverse_wishart import NormalInverseWishart
from credo.distributions.multivariate.normal_wishart import NormalWishart
from credo.distributions.multivariate.random_matrix import RandomMatrix
from credo.distributions.multivariate.wishart import Wishart
from credo.errors import ParameterError
from credo.numerics.arrays import Floats
from credo.numerics.elementwise import evaluate
from credo.numerics.linalg.cholesky import transposed
from credo.numerics.linalg.positive_definite import PositiveDefinite
from credo.numerics.primitives import Value
from credo.numerics.special.gamma import log_rising
from credo.statistics.vector_moments import VectorMoments, rank_shortfall, stacked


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
        return MultivariateNormal(mean, PositiveDefinite.from_root(root), names=self.names)

    def predictive(self, statistic: VectorMoments, given: Value) -> MultivariateNormal:
        posterior = self.posterior(statistic)
        rows = stacked(transposed(posterior._matrix.lower), self.noise.lower.T)
        covariance = PositiveDefinite.from_root(transposed(rows))
        return MultivariateNormal(posterior.mean, covariance, names=self.names)

    def log_evidence(self, statistic: VectorMoments) -> Value:
        gaps, odds = self._compared(statistic)
        between = np.asarray(statistic.weight)[..., None] * gaps**2 / (1 + odds) + np.log1p(odds)
        centred = statistic._replace(centre=0 * statistic.centre, residue=0 * statistic.residue)
        return self._log_normal(centred, 0.0, self.noise) - 0.5 * between.sum(axis=-1)

    def log_likelihood(self, statistic: VectorMoments, *parameters: Value) -> Value:
        return self._log_normal(statistic, parameters[0], self.noise)

    def marginals(self, distribution: Value) -> dict[str, Univariate]:
        return self._each("mean", distribution)


def _graded_axes(matrix: Floats) -> tuple[Floats, Floats]:
    """The left singular vectors and values. Largest rows and columns first keeps the small ones."""
    rows, columns = (np.argsort(-abs(matrix).max(axis=axis)) for axis in (1, 0))
    vectors, values, _ = np.linalg.svd(matrix[rows[:, None], columns])
    return vectors[np.argsort(rows)], values


class _UnknownMatrix(VectorPair):
    """The covariance's InverseWishart(``df``, ``scale``) gains the rows, and their scatter.

    The prior counts as ``kappa`` rows at ``loc``. A known mean is infinitely many. For d
    coordinates, Jeffreys' prior is ∝ det(covariance)^(-(d + 1) / 2).
    """

    loc: Value
    kappa: float
    df: float
    scale: PositiveDefinite | None

    def _hold_matrix(self, prior: RandomMatrix | None, jeffreys_df: float, *others: str) -> None:
        self.unknowns = *others, "precision" if self.by_precision else "cov"
        self.df = jeffreys_df if prior is None else prior.df
        self.scale = None if prior is None else self._spelled(prior._matrix)

    def _spelled(self, matrix: PositiveDefinite) -> PositiveDefinite:
        """Swap between a covariance and the matrix that the prior is over."""
        return matrix.inverse if self.by_precision else matrix

    def _rows(self, statistic: VectorMoments) -> Floats:
        return statistic.about(self.loc, prior_overlap(self.kappa, statistic.weight))

    def _scale(self, statistic: VectorMoments) -> PositiveDefinite:
        rows = self._rows(statistic)
        rows = rows if self.scale is None else stacked(rows, transposed(self.scale.lower))
        return PositiveDefinite.from_root(transposed(rows))

    def _updated(self, statistic: VectorMoments) -> tuple[Value, Value, Value, PositiveDefinite]:
        weight, gap = statistic.weight, 0.5 * statistic.distance(self.loc)
        loc, _ = pooled_mean(self.loc, self.kappa, statistic.mean, gap, np.expand_dims(weight, -1))
        return loc, self.kappa + weight, self.df + weight, self._scale(statistic)

    def shortfall(self, statistic: VectorMoments) -> Value:
        if self.prior is not None:
            return super().shortfall(statistic)
        lacking = (
            rank_shortfall(self._rows(statistic) if self.kappa else statistic.root)
            if self.width
            else 2
        )
        return np.maximum(lacking, rows_beyond(statistic.weight, self.width - 1 - self.df))

    def predictive(self, statistic: VectorMoments, given: Value) -> MultivariateStudentT:
        loc, kappa, df, scale = self._updated(statistic)
        df = df - (self.width - 1)
        return MultivariateStudentT(df, loc, scale.scaled((1 + 1 / kappa) / df), names=self.names)

    def log_evidence(self, statistic: VectorMoments) -> Value:
        assert self.scale is not None
        weight, grown = statistic.weight, self._scale(statistic).log_det
        shapes = 0.5 * (self.df - np.arange(self.width))
        rising = evaluate(log_rising, shapes, 0.5 * np.asarray(weight)[..., None]).sum(axis=-1)
        volume = self.df * (self.scale.log_det - grown) - weight * grown
        each = weight * math.log(math.pi) + np.log1p(weight / self.kappa)
        return rising + 0.5 * (volume - self.width * each)

    def log_likelihood(self, statistic: VectorMoments, *parameters: Value) -> Value:
        *_, mean, spread = self.loc, *parameters
        spread = in_order(spread, self.names)
        matrix = sized(MATRIX.check(self.family, self.unknowns[-1], spread), self.width)
        if matrix.size != self.width:
            raise ParameterError(f"The {self.unknowns[-1]} must have {self.width} rows.")
        return self._log_normal(statistic, mean, self._spelled(matrix))

    def marginals(self, distribution: Value) -> dict[str, Univariate]:
        return self._each("precision" if self.by_precision else "variance", distribution)


class VectorSpread(_UnknownMatrix):
    """An Inverse-Wishart on the covariance, or a Wishart on the precision."""

    forms = (InverseWishart, Wishart)
    knowns: ClassVar = ({"mean"},)

    def _prepare(self) -> None:
        self.loc, self.kappa = self._known_normal().mean, math.inf
        self._hold_matrix(self.prior, 0.0)

    def posterior(self, statistic: VectorMoments) -> Distribution:
        *_, df, scale = self._updated(statistic)
        return self._member(df, self._spelled(scale), names=self.names)


class VectorBoth(_UnknownMatrix):
    """A Normal-Inverse-Wishart or a Normal-Wishart. Jeffreys' prior gives Hotelling's region."""

    forms = (NormalInverseWishart, NormalWishart)

    def _prepare(self) -> None:
        self._settle(prior := self.prior)
        self.loc, self.kappa = (0.0, 0.0) if prior is None else (prior.loc, prior.kappa)
        self._hold_matrix(prior and prior.marginal(1), -1.0, "mean")

    def posterior(self, statistic: VectorMoments) -> Distribution:
        loc, kappa, df, scale = self._updated(statistic)
        return self._member(loc, kappa, df, self._spelled(scale), names=self.names)

    def marginals(self, distribution: Value) -> dict[str, Univariate]:
        mean, matrix = distribution.marginal(0), distribution.marginal(1)
        return self._each("mean", mean) | super().marginals(matrix)
