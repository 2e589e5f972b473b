"""The marginal likelihood of the hyperparameters, as a target for the engine.

With K the covariance of the rows, r their residuals from the mean and α = K⁻¹ r, the slope in a
setting is ½ (w αᵀ D α - tr K⁻¹ D), where D is the slope of K and w is 1 for a Gaussian process.
The curvature is the average information, ½ (D α)ᵀ K⁻¹ (D α), which costs no further matrix.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from credo.distributions.continuous.log_normal import LogNormal
from credo.distributions.multivariate.multivariate_student_t import log_height
from credo.inference.bounds import Bounds
from credo.numerics.arrays import Floats
from credo.numerics.linalg import cholesky, lapack
from credo.numerics.linalg.cholesky import EPSILON
from credo.numerics.linalg.curvature import Curvature
from credo.numerics.optimize.objective import Expansion
from credo.numerics.primitives import Value
from credo.numerics.special.gamma import LOG_ROOT_TWO_PI
from credo.processes import tiles
from credo.processes.algebra import Covariance
from credo.processes.hyperparameters import Free

_WALL = 4.0
"""The curvature of the penalty outside a setting's range, where the evidence is flat."""
_LOG_SDS = {"sd": 1.0, "noise": 1.5, "length": 1.25, "period": 1.0, "shape": 1.0}


def log_marginal(df: float, rows: int, log_det: Value, distance: Value) -> Value:
    """The log density of rows whose covariance has this determinant, at this squared distance."""
    if df == math.inf:
        return -0.5 * (log_det + distance) - rows * LOG_ROOT_TWO_PI
    height = log_height(df, float(rows)) - 0.5 * rows * math.log1p(-2 / df)
    return height - 0.5 * log_det - 0.5 * (df + rows) * np.log1p(distance / (df - 2))


@dataclass(frozen=True)
class Evidence:
    """The log evidence, in units of ``unit``, plus any priors, over the logs of the free settings.

    A setting whose prior has bounds is mapped onto them.
    """

    covariance: Covariance
    x: Floats
    residuals: Floats
    df: float
    jitter: float
    unit: float
    default_priors: bool = False

    @cached_property
    def places(self) -> list[int]:
        return [i for i, value in enumerate(self.covariance._settings()) if isinstance(value, Free)]

    @cached_property
    def free(self) -> list[Free]:
        free = [self.covariance._settings()[place] for place in self.places]
        if not self.default_priors:
            return free
        return [
            replace(own, prior=own.prior or LogNormal(_log_centre(own), _LOG_SDS[own.role]))
            for own in free
        ]

    @cached_property
    @np.errstate(divide="ignore")
    def _bounds(self) -> Bounds:
        ends = [own.prior.support if own.prior else (0.0, math.inf) for own in self.free]
        return Bounds(*np.log(ends).T)

    @cached_property
    def _walls(self) -> Floats:
        ends = [(1e-300, 1e300) if own.prior else (own.low, own.high) for own in self.free]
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
    def rounding(self, point: Floats) -> float:
        """About how far rounding moves the value here, which is much where there is no noise."""
        covariance = self.covariance._with(self.places, self.settings(point[:, None])[:, 0])
        whole, latent = (tiles.variances(covariance, self.x, noise) for noise in (True, False))
        noise = np.maximum(whole - latent, max(self.jitter, EPSILON) * whole)
        return float(EPSILON * np.nansum(whole / noise))

    def of_rows(self, rows: np.ndarray) -> "Evidence":
        return replace(self, x=self.x[rows], residuals=self.residuals[rows])

    def settings(self, points: Floats) -> Floats:
        """The free settings (size, S) at these points."""
        return np.exp(self._logs(points)[0])

    def points(self, settings: Floats) -> Floats:
        """The points (size, S) of these free settings."""
        points, which = np.log(settings), self._bounds.which
        for point in points.T if len(which) else ():
            point[which] = self._bounds.unconstrain(point[which], 0.01)
        return points

    def brakes(self, point: Floats, gradient: Floats) -> Floats:
        """Further curvature that ends a step at a wall ahead, from which it would rebound."""
        gaps, pull = self._walls[..., 0] - point, abs(gradient)
        room = np.where(gradient > 0, gaps[1], -gaps[0])
        return np.where((room > 0) & (room < 1.5), pull / (room + pull / _WALL), 0.0)

    def _logs(self, points: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        """The settings' logs, their slopes, and the log Jacobian with its own slopes."""
        logs, slopes, tilt = points.copy(), np.ones(points.shape), np.zeros(points.shape)
        if not len(which := self._bounds.which):
            return logs, slopes, tilt[0], tilt
        mapped = self._bounds.constrain(points[which])
        logs[which], slopes[which], tilt[which] = mapped[:3]
        return logs, slopes, mapped.log_jacobian, tilt

    def _prior(self, logs: Floats) -> tuple[Floats, Floats, Floats]:
        """The log prior of the logs, its slopes, and as much of its curvature as is positive."""
        beyond = logs - logs.clip(*self._walls)
        value, slopes, bends = (
            -0.5 * _WALL * (beyond**2).sum(0),
            -_WALL * beyond,
            _WALL * (beyond != 0),
        )
        for place, own in enumerate(self.free):
            if own.prior:
                setting = np.exp(logs[place])
                first, second = own.prior.derivatives(setting)
                value = value + own.prior.logpdf(setting) + logs[place]
                slopes[place] += setting * first + 1
                bends[place] += np.maximum(-setting * (first + setting * second), 0.0)
        return value, slopes, bends

    @np.errstate(all="ignore")
    def _evaluate(self, points: Floats, order: int) -> tuple[Floats, Floats, Floats]:
        """The value (S,), and to ``order``, the gradient (size, S) and one point's curvature."""
        logs, chain, jacobian, tilt = self._logs(points)
        count, rows = points.shape[1], len(self.x)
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
        prior, slopes, bends = self._prior(logs)
        log_dets, distances = 2 * np.log(pivots / self.unit).sum(axis=1), np.vecdot(white, white)
        value = log_marginal(self.df, rows, log_dets, distances) + prior + jacobian
        if not order:
            return value, slopes, bends
        diagonals *= 0.5
        contracted = self._triangle.contract(settings, kept, matrices, solved)
        traces, pushed = (part.take(self.places, axis=1) for part in contracted)
        weights = 1 + (rows + 2 - distances) / (self.df - 2 + distances)
        pulls = weights[:, None] * np.vecdot(pushed, solved[:, None])
        gradient = (0.5 * (pulls - traces).T + slopes) * chain + tilt
        if order == 1:
            return value, gradient, bends
        half = pushed[0].dot(matrices[0]).dot(pushed[0].T)
        information = 0.5 * weights[0] * (half + half.T)
        if self.df < math.inf:  # Its common scale absorbs some of what the rows say of the sds.
            information -= 0.5 * cholesky.outer(pulls[0]) / (self.df + rows)
        information.flat[:: len(half) + 1] += bends[:, 0]
        if len(self._bounds.which):
            information = information * cholesky.outer(chain[:, 0])
            information += np.diag(0.5 * (chain[:, 0] != 1))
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
        # Where the evidence levels off, the information fades faster than the slope. Adding the
        # slope's size holds such a step to 1, and vanishes at the maximum.
        information.flat[:: len(point) + 1] += abs(gradient[:, 0]) + 1e-4
        return Expansion(float(value[0]), gradient[:, 0], Curvature.dense(information))


def _log_centre(free: Free) -> float:
    return math.log(free.typical * (0.25 if free.role == "noise" else 1.0))
