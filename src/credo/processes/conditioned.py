"""A process at fixed hyperparameters, conditioned on rows through one Cholesky factor."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from credo.distributions.continuous.normal import Normal
from credo.distributions.continuous.student_t import StudentT
from credo.distributions.multivariate.multivariate_normal import MultivariateNormal
from credo.distributions.multivariate.multivariate_student_t import MultivariateStudentT
from credo.errors import FitError
from credo.numerics.arrays import Floats
from credo.numerics.linalg import cholesky, lapack
from credo.numerics.linalg.cholesky import EPSILON
from credo.numerics.linalg.mahalanobis import squared_lengths
from credo.numerics.linalg.positive_definite import PositiveDefinite
from credo.numerics.primitives import Value
from credo.numerics.threads import ranges
from credo.processes import tiles
from credo.processes.algebra import Covariance
from credo.processes.evidence import log_marginal

JITTER = 1e-10
"""The share of each row's variance that is added where the noise is learned, or is 0."""
MOST_ROUNDING = 1e-3
"""The largest share of the answer that rounding may change."""

_CELLS_AT_ONCE = 2**21


@dataclass(frozen=True)
class Conditioned:
    """``lower`` factorises the covariance of the rows ``x``, and ``white`` is L⁻¹ (y - mean)."""

    covariance: Covariance
    mean: float
    df: float
    jitter: float
    x: Floats
    lower: Floats
    white: Floats

    @classmethod
    def prior(
        cls, covariance: Covariance, mean: float, df: float, jitter: float, inputs: int
    ) -> "Conditioned":
        return cls(
            covariance, mean, df, jitter, np.empty((0, inputs)), np.empty((0, 0)), np.empty(0)
        )

    def extended(self, x: Floats, y: Floats) -> "Conditioned":
        """Condition on more rows. The factor gains rows, and the old ones stay as they are."""
        if not len(x):
            return self
        old, gains = len(self.x), self._gains(x)
        lower = corner = self._left(x, gains, self.jitter, noise=True)
        sound = lapack.factorise_in_place(corner)
        if old:
            lower = np.zeros((old + len(x), old + len(x)))
            lower[:old, :old], lower[old:, :old], lower[old:, old:] = self.lower, gains, corner
        white = lapack.whiten(corner, y - self.mean - np.vecdot(gains, self.white))
        grown = replace(
            self, x=np.vstack([self.x, x]), lower=lower, white=np.append(self.white, white)
        )
        grown._require_digits(sound)
        return grown

    def first(self, rows: int) -> "Conditioned":
        """The process given only its first rows."""
        return replace(
            self, x=self.x[:rows], lower=self.lower[:rows, :rows], white=self.white[:rows]
        )

    def _require_digits(self, factorised: bool) -> None:
        """Rounding moves K by about √n ε of its largest entry, and K⁻¹ magnifies that."""
        if factorised and self.jitter:
            return
        largest = float(tiles.variances(self.covariance, self.x, noise=True).max())
        rounding = EPSILON * math.sqrt(len(self.x)) * largest
        if not (factorised and rounding * lapack.inverse_norm(self.lower) <= MOST_ROUNDING):
            raise FitError(
                f"The covariance of these rows is too ill-conditioned to trust: its entries reach "
                f"{largest:.3g}, so rounding changes it by about {rounding:.1g}, which is large "
                f"beside the noise. Give Noise an sd of at least "
                f"{math.sqrt(10 * rounding / MOST_ROUNDING):.1g} or let it be learned, or centre "
                "the inputs of a Linear term."
            )

    def _gains(self, x: Floats) -> Floats:
        """L⁻¹ times each new point's covariance with the rows."""
        return lapack.whiten_rows(self.lower, tiles.between(self.covariance, x, self.x))

    def _left(self, x: Floats, gains: Floats, jitter: float, noise: bool) -> Floats:
        """The lower triangle of the new points' covariance, less what the rows explain."""
        matrix: Floats = tiles.within(self.covariance, x, jitter, noise)
        lapack.subtract_gram(matrix, gains)
        return matrix

    @cached_property
    def _distance(self) -> float:
        return float(self.white @ self.white)

    @property
    def log_evidence(self) -> float:
        log_det = cholesky.log_determinant(self.lower)
        return float(log_marginal(self.df, len(self.x), log_det, self._distance))

    def _stretch(self, rows: int, distance: Value) -> Value:
        """A Student-t's squared scale over the Gaussian's, given rows at this distance."""
        return 1 + (distance - rows - 2) / (self.df + rows)

    def _each(self, mean: Floats, variances: Floats, rows: int, distance: Value) -> Any:
        scale = np.sqrt(variances * self._stretch(rows, distance))
        return Normal(mean, scale) if self.df == math.inf else StudentT(self.df + rows, mean, scale)

    def _pieces(self, x: Floats) -> list[slice]:
        size = max(256, _CELLS_AT_ONCE // max(len(self.x), 32))
        return [slice(*ends) for ends in ranges(len(x), size)]

    def means(self, x: Floats) -> Floats:
        """The means alone, which take time n for each point where a variance takes n²."""
        means = np.full(len(x), self.mean)
        if len(self.x):
            solved = lapack.solve_whitened(self.lower, self.white)
            for rows in self._pieces(x):
                means[rows] += np.vecdot(tiles.between(self.covariance, x[rows], self.x), solved)
        return means

    def pointwise(self, x: Floats, noise: bool) -> Any:
        mean, variances = np.empty(len(x)), np.empty(len(x))
        for rows in self._pieces(x):
            gains = self._gains(x[rows])
            before = tiles.variances(self.covariance, x[rows], noise) * (1 + noise * self.jitter)
            mean[rows] = self.mean + np.vecdot(gains, self.white)
            least = np.maximum(EPSILON * before, np.finfo(float).tiny)
            variances[rows] = np.maximum(before - squared_lengths(gains), least)
        return self._each(mean, variances, len(self.x), self._distance)

    def joint(self, x: Floats, noise: bool) -> Any:
        """Close points of a smooth function are singular to rounding, so they get jitter."""
        gains, rows = self._gains(x), len(self.x)
        for jitter in 1e-13 * 10.0 ** np.arange(0, 8, 2):
            lower = self._left(x, gains, noise * self.jitter + jitter, noise)
            lower.flat[:: len(x) + 1] += np.finfo(float).tiny
            if lapack.factorise_in_place(lower):
                break
        else:
            raise FitError(f"{self.covariance!r} is not positive definite at these points.")
        lower *= math.sqrt(self._stretch(rows, self._distance))
        mean, matrix = self.mean + np.vecdot(gains, self.white), PositiveDefinite(lower, "lower")
        if self.df == math.inf:
            return MultivariateNormal(mean, matrix)
        return MultivariateStudentT(self.df + rows, mean, matrix)

    def leave_one_out(self, y: Floats) -> Any:
        """Given the others, a row has the variance 1 / (K⁻¹)ᵢᵢ, and a residual αᵢ times that."""
        solved, inverse = lapack.solve_whitened(self.lower, self.white), self.lower.copy()
        lapack.invert_in_place(inverse)
        variances = 1 / inverse.diagonal()
        others = np.maximum(self._distance - solved * solved * variances, 0.0)
        return self._each(y - solved * variances, variances, len(y) - 1, others)
