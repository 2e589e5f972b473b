"""A process at fixed hyperparameters, conditioned on rows by a Cholesky factor or a filter."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from credo.distributions.continuous.normal import Normal
from credo.distributions.continuous.student_t import StudentT
from credo.distributions.multivariate.multivariate_normal import MultivariateNormal
from credo.distributions.multivariate.multivariate_student_t import MultivariateStudentT
from credo.errors import FitError
from credo.numerics.arrays import Floats, Integers
from credo.numerics.linalg import lapack
from credo.numerics.linalg.cholesky import EPSILON
from credo.numerics.linalg.mahalanobis import squared_lengths
from credo.numerics.linalg.positive_definite import PositiveDefinite
from credo.numerics.primitives import Value
from credo.numerics.threads import ranges
from credo.processes import kalman, tiles
from credo.processes.algebra import Covariance
from credo.processes.evidence import log_marginal

JITTER = 1e-10
"""The share of each row's variance that is added where the noise is learned, or is 0."""
MOST_ROUNDING = 1e-3
"""The largest share of the answer that rounding may change."""

_CELLS_AT_ONCE = 2**21


@dataclass(frozen=True)
class Conditioned(ABC):
    """A process that has seen the outcomes ``y`` at the rows ``x``."""

    covariance: Covariance
    mean: float
    df: float
    jitter: float
    x: Floats
    y: Floats

    @staticmethod
    def prior(
        covariance: Covariance, mean: float, df: float, jitter: float, inputs: int
    ) -> "Conditioned":
        none = np.empty(0)
        return Factorised(
            covariance, mean, df, jitter, np.empty((0, inputs)), none, np.empty((0, 0)), none
        )

    def extended(self, x: Floats, y: Floats) -> "Conditioned":
        """Condition on more rows."""
        if not len(x):
            return self
        settings = self.covariance, self.mean, self.df, self.jitter
        rows = np.vstack([self.x, x]), np.append(self.y, y)
        grown: Conditioned
        if isinstance(self, Factorised) and not kalman.suits(self.covariance, rows[0]):
            grown = Factorised(*settings, *rows, *self._extended_factor(x, y))
        else:
            grown = Filtered(*settings, *rows)
        grown._require_digits()
        return grown

    def _require_digits(self) -> None:
        """Rounding moves K by about √n ε of its largest entry, and K⁻¹ magnifies that."""
        sound = math.isfinite(self.log_evidence)
        if sound and self.jitter:
            return
        largest = float(tiles.variances(self.covariance, self.x, noise=True).max())
        rounding = EPSILON * math.sqrt(len(self.x)) * largest
        if not (sound and rounding * self._inverse_norm() <= MOST_ROUNDING):
            raise FitError(
                f"The covariance of these rows is too ill-conditioned to trust: its entries reach "
                f"{largest:.3g}, so rounding changes it by about {rounding:.1g}, which is large "
                f"beside the noise. Give Noise an sd of at least "
                f"{math.sqrt(10 * rounding / MOST_ROUNDING):.1g} or let it be learned, or centre "
                "the inputs of a Linear term."
            )

    @abstractmethod
    def _inverse_norm(self) -> float:
        """About the norm of K⁻¹."""

    @property
    @abstractmethod
    def _whitened(self) -> tuple[Floats, Floats]:
        """Each row's sd given those before it, and its error in those sds."""

    @abstractmethod
    def _marginals(self, x: Floats) -> tuple[Floats, Floats]:
        """The function's mean, less the prior's, and its variance."""

    @abstractmethod
    def _joint(self, x: Floats) -> tuple[Floats, Floats]:
        """The function's mean, less the prior's, and the lower triangle of its covariance."""

    @abstractmethod
    def solved(self) -> tuple[Floats, Floats]:
        """K⁻¹ (y - mean), and the diagonal of K⁻¹."""

    @cached_property
    def _distance(self) -> float:
        return float(self._whitened[1] @ self._whitened[1])

    @property
    @np.errstate(all="ignore")
    def log_evidence(self) -> float:
        log_det = 2 * np.log(self._whitened[0]).sum()
        return float(log_marginal(self.df, len(self.x), log_det, self._distance))

    def _stretch(self, rows: int, distance: Value) -> Value:
        """A Student-t's squared scale over the Gaussian's, given rows at this distance."""
        return 1 + (distance - rows - 2) / (self.df + rows)

    def _each(self, mean: Floats, variances: Floats, rows: int, distance: Value) -> Any:
        scale = np.sqrt(variances * self._stretch(rows, distance))
        return Normal(mean, scale) if self.df == math.inf else StudentT(self.df + rows, mean, scale)

    def _variances(self, x: Floats, noise: bool) -> tuple[Floats, Floats]:
        """Each point's variance before any rows, and how much of that is noise."""
        latent = tiles.variances(self.covariance, x, False)
        whole = tiles.variances(self.covariance, x, True) * (1 + self.jitter) if noise else latent
        return whole, whole - latent

    def means(self, x: Floats) -> Floats:
        return self.mean + self._marginals(x)[0]

    def pointwise(self, x: Floats, noise: bool) -> Any:
        (means, left), (before, added) = self._marginals(x), self._variances(x, noise)
        variances = np.maximum(left + added, np.maximum(EPSILON * before, np.finfo(float).tiny))
        return self._each(self.mean + means, variances, len(self.x), self._distance)

    def joint(self, x: Floats, noise: bool) -> Any:
        """Close points of a smooth function are singular to rounding, so they get jitter."""
        (means, left), (before, added) = self._joint(x), self._variances(x, noise)
        for jitter in 1e-13 * 10.0 ** np.arange(0, 8, 2):
            lower = left.copy()
            lower.flat[:: len(x) + 1] += added + jitter * before + np.finfo(float).tiny
            if lapack.factorise_in_place(lower):
                break
        else:
            raise FitError(f"{self.covariance!r} is not positive definite at these points.")
        rows = len(self.x)
        lower *= math.sqrt(self._stretch(rows, self._distance))
        mean, matrix = self.mean + means, PositiveDefinite(lower, "lower")
        if self.df == math.inf:
            return MultivariateNormal(mean, matrix)
        return MultivariateStudentT(self.df + rows, mean, matrix)

    def leave_one_out(self) -> Any:
        """Given the others, a row has the variance 1 / (K⁻¹)ᵢᵢ, and a residual αᵢ times that."""
        solved, precisions = self.solved()
        residuals = solved / precisions
        others = np.maximum(self._distance - solved * residuals, 0.0)
        return self._each(self.y - residuals, 1 / precisions, len(self.y) - 1, others)


@dataclass(frozen=True)
class Factorised(Conditioned):
    """``lower`` factorises the covariance of the rows, and ``white`` is L⁻¹ (y - mean)."""

    lower: Floats
    white: Floats

    def _extended_factor(self, x: Floats, y: Floats) -> tuple[Floats, Floats]:
        """The factor gains rows, and the old ones stay as they are."""
        old, gains = len(self.x), self._gains(x)
        lower = corner = self._left(x, gains, self.jitter, noise=True)
        if not lapack.factorise_in_place(corner):
            corner[0, 0] = math.nan
        if old:
            lower = np.zeros((old + len(x), old + len(x)))
            lower[:old, :old], lower[old:, :old], lower[old:, old:] = self.lower, gains, corner
        white = lapack.whiten(corner, y - self.mean - np.vecdot(gains, self.white))
        return lower, np.append(self.white, white)

    def _inverse_norm(self) -> float:
        return lapack.inverse_norm(self.lower)

    @property
    def _whitened(self) -> tuple[Floats, Floats]:
        return self.lower.diagonal(), self.white

    def _gains(self, x: Floats) -> Floats:
        """L⁻¹ times each new point's covariance with the rows."""
        return lapack.whiten_rows(self.lower, tiles.between(self.covariance, x, self.x))

    def _left(self, x: Floats, gains: Floats, jitter: float, noise: bool) -> Floats:
        """The lower triangle of the new points' covariance, less what the rows explain."""
        matrix: Floats = tiles.within(self.covariance, x, jitter, noise)
        lapack.subtract_gram(matrix, gains)
        return matrix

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

    def _marginals(self, x: Floats) -> tuple[Floats, Floats]:
        means, variances = np.empty(len(x)), tiles.variances(self.covariance, x, False)
        for rows in self._pieces(x):
            gains = self._gains(x[rows])
            means[rows] = np.vecdot(gains, self.white)
            variances[rows] -= squared_lengths(gains)
        return means, variances

    def _joint(self, x: Floats) -> tuple[Floats, Floats]:
        gains = self._gains(x)
        return np.vecdot(gains, self.white), self._left(x, gains, 0.0, noise=False)

    def solved(self) -> tuple[Floats, Floats]:
        inverse = self.lower.copy()
        lapack.invert_in_place(inverse)
        return lapack.solve_whitened(self.lower, self.white), inverse.diagonal()


class Filtered(Conditioned):
    """Nothing is kept but the rows. New points join them as rows with no outcome."""

    def _inverse_norm(self) -> float:
        return float(self.solved()[1].max())

    def _merged(self, x: Floats) -> tuple[Floats, Floats, Integers]:
        """All the times in order, their residuals, and where each row and then each point went."""
        t = np.append(self.x, x)
        order, places = np.argsort(t, kind="stable"), np.empty(len(t), np.intp)
        places[order] = np.arange(len(t))
        return t[order], np.append(self.y - self.mean, np.full(len(x), np.nan))[order], places

    @cached_property
    @np.errstate(all="ignore")
    def _whitened(self) -> tuple[Floats, Floats]:
        t, residuals, _ = self._merged(self.x[:0])
        [(errors, variances)] = kalman.innovations(self.covariance, t, residuals, self.jitter)
        return np.sqrt(variances), errors / np.sqrt(variances)

    def _smoothed(self, x: Floats, joint: bool = False) -> tuple[kalman.Smoothed, Integers]:
        t, residuals, places = self._merged(x)
        return kalman.smooth(self.covariance, t, residuals, self.jitter, joint), places

    def _marginals(self, x: Floats) -> tuple[Floats, Floats]:
        (means, variances, _), places = self._smoothed(x)
        return means[places[len(self.x) :]], variances[places[len(self.x) :]]

    def _joint(self, x: Floats) -> tuple[Floats, Floats]:
        (means, _, lower), places = self._smoothed(x, joint=True)
        ranks = (own := places[len(self.x) :]).argsort().argsort()
        lower += np.tril(lower, -1).T
        return means[own], np.tril(lower[np.ix_(ranks, ranks)])

    def solved(self) -> tuple[Floats, Floats]:
        (solved, precisions, _), places = self._smoothed(self.x[:0])
        return solved[places], precisions[places]
