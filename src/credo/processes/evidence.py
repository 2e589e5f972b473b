"""The marginal likelihood of a process's hyperparameters, with the average information.

With K the covariance of the rows, r their residuals from the mean and α = K⁻¹ r, the gradient in a
setting is ½ (w αᵀ D α - tr K⁻¹ D), where D is that of K and w is 1 for a Gaussian process.
The curvature is the average information, ½ (D α)ᵀ K⁻¹ (D α), which costs no further matrix.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from credo.numerics.arrays import Floats
from credo.numerics.linalg import cholesky, lapack
from credo.numerics.linalg.cholesky import EPSILON
from credo.numerics.linalg.curvature import Curvature
from credo.numerics.optimize.objective import Expansion
from credo.numerics.primitives import Value
from credo.numerics.special.deviance import student_log_height
from credo.numerics.special.gamma import LOG_ROOT_TWO_PI
from credo.processes import tiles
from credo.processes.algebra import Covariance
from credo.processes.hyperparameters import Free

WALL = 4.0
"""The curvature of the penalty outside a setting's range, where the evidence is flat."""


def log_marginal(df: float, rows: int, log_det: Value, distance: Value) -> Value:
    """The log density of rows whose covariance has this determinant, at this squared distance."""
    if df == math.inf:
        return -0.5 * (log_det + distance) - rows * LOG_ROOT_TWO_PI
    height = student_log_height(df, float(rows)) - 0.5 * rows * math.log1p(-2 / df)
    return height - 0.5 * log_det - 0.5 * (df + rows) * np.log1p(distance / (df - 2))


@dataclass(frozen=True)
class MarginalLikelihood:
    """The log evidence, in units of ``unit``, as a target over the logs of the free settings.

    With ``walls``, a setting that has no prior is held softly within its range.
    """

    covariance: Covariance
    x: Floats
    residuals: Floats
    df: float
    jitter: float
    unit: float
    walls: bool = True

    @cached_property
    def places(self) -> list[int]:
        return [i for i, value in enumerate(self.covariance._settings()) if isinstance(value, Free)]

    @cached_property
    def free(self) -> list[Free]:
        settings = self.covariance._settings()
        return [settings[place] for place in self.places]

    @cached_property
    def ranges(self) -> Floats:
        """The logs of each setting's walls, as (2, size, 1)."""
        walled = (own if self.walls and not own.prior else None for own in self.free)
        ends = [(own.low, own.high) if own else (1e-300, 1e300) for own in walled]
        return np.asarray(np.log(ends).T[..., None])

    @cached_property
    def _triangle(self) -> tiles.Triangle:
        return tiles.Triangle(self.covariance, self.x, self.jitter)

    @cached_property
    def _fixed(self) -> Floats:
        """All the settings, with anything in the places of the free ones."""
        return np.array([self.covariance._with(self.places, [1.0] * len(self.places))._settings()])

    @property
    def cost(self) -> float:
        rows = len(self.x)
        return 1e-5 + rows**2 * (2e-8 + 4e-9 * len(self.free)) + 3e-11 * rows**3

    @np.errstate(all="ignore")
    def rounding(self, settings: Floats) -> float:
        """About how far rounding moves the value here, which is much where there is no noise."""
        covariance = self.covariance._with(self.places, settings)
        whole, latent = (tiles.variances(covariance, self.x, noise) for noise in (True, False))
        noise = np.maximum(whole - latent, max(self.jitter, EPSILON) * whole)
        return float(EPSILON * np.nansum(whole / noise))

    @np.errstate(all="ignore")
    def _evaluate(self, logs: Floats, order: int) -> tuple[Floats, Floats, Floats]:
        """The value (S,), and to ``order``, the gradient (size, S) and one point's curvature."""
        count, rows = logs.shape[1], len(self.x)
        settings = self._fixed.repeat(count, axis=0)
        settings[:, self.places] = np.exp(logs).T
        matrices, kept = self._triangle.matrices(settings)
        diagonals = matrices.reshape(count, -1)[:, :: rows + 1]
        pivots, (white, solved) = np.full((count, rows), np.inf), np.zeros((2, count, rows))
        for member, matrix in enumerate(matrices):
            if lapack.factorise_in_place(matrix):
                pivots[member] = diagonals[member]
                white[member] = lapack.whiten(matrix, self.residuals)
                if order:
                    solved[member] = lapack.solve_whitened(matrix, white[member])
                    lapack.invert_in_place(matrix)
        beyond = logs - logs.clip(*self.ranges)
        log_dets, distances = 2 * np.log(pivots / self.unit).sum(axis=1), np.vecdot(white, white)
        value = log_marginal(self.df, rows, log_dets, distances) - WALL / 2 * (beyond**2).sum(0)
        if not order:
            return value, beyond, beyond
        diagonals *= 0.5
        contracted = self._triangle.contract(settings, kept, matrices, solved)
        traces, pushed = (part.take(self.places, axis=1) for part in contracted)
        weights = 1 + (rows + 2 - distances) / (self.df - 2 + distances)
        pulls = weights[:, None] * np.vecdot(pushed, solved[:, None])
        gradient = 0.5 * (pulls - traces).T - WALL * beyond
        if order == 1:
            return value, gradient, beyond
        half = pushed[0].dot(matrices[0]).dot(pushed[0].T)
        information = 0.5 * weights[0] * (half + half.T)
        if self.df < math.inf:  # Its common scale absorbs some of what the rows say of the sds.
            information -= 0.5 * cholesky.outer(pulls[0]) / (self.df + rows)
        information.flat[:: len(half) + 1] += WALL * (beyond[:, 0] != 0)
        return value, gradient, information

    def _batches(self, points: Floats) -> list[Floats]:
        step = self._triangle.most_members
        return [points[:, start : start + step] for start in range(0, points.shape[1], step)]

    def values(self, points: Floats) -> Floats:
        values = np.concatenate([self._evaluate(batch, 0)[0] for batch in self._batches(points)])
        return np.where(values == values, values, -math.inf)

    def gradient(self, points: Floats) -> tuple[Floats, Floats]:
        values, slopes, _ = zip(*(self._evaluate(b, 1) for b in self._batches(points)), strict=True)
        return np.concatenate(values), np.concatenate(slopes, axis=1)

    def expand(self, point: Floats) -> Expansion:
        value, gradient, information = self._evaluate(point[:, None], 2)
        return Expansion(float(value[0]), gradient[:, 0], Curvature.dense(information))
