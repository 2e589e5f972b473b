"""The marginal likelihood of a process's hyperparameters, with the average information.

With K the covariance of the rows, r their residuals from the mean and α = K⁻¹ r, the gradient in a
setting is ½ (w αᵀ D α - tr K⁻¹ D), where D is that of K and w is 1 for a Gaussian process.
The curvature is the average information, ½ (D α)ᵀ K⁻¹ (D α), which costs no further matrix.
A long series gets both from differences of the Kalman filter's innovations (Harvey, 1989, 3.4.6).
"""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np

from credo.numerics.arrays import Floats
from credo.numerics.linalg import cholesky, lapack
from credo.numerics.linalg.cholesky import EPSILON
from credo.numerics.linalg.curvature import Curvature
from credo.numerics.optimize.objective import Expansion
from credo.numerics.primitives import Value
from credo.numerics.special.deviance import student_log_height
from credo.numerics.special.gamma import LOG_ROOT_TWO_PI
from credo.numerics.threads import parallel_map, ranges
from credo.processes import kalman, tiles
from credo.processes.algebra import Covariance
from credo.processes.hyperparameters import Free

WALL = 4.0
"""The curvature of the penalty outside a setting's range, where the evidence is flat."""
_STEP, _MOST_FILTERED = 1e-5, 128
_NONE = np.empty(0)


class GaussianTerms(NamedTuple):
    """At each point, log |K| and rᵀ α, with tr K⁻¹ D and αᵀ D α, and one point's information."""

    log_dets: Floats
    distances: Floats
    traces: Floats = _NONE
    pulls: Floats = _NONE
    information: Floats = _NONE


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

    @cached_property
    def cost(self) -> float:
        rows = len(self.x)
        typical = self.covariance._with(self.places, [own.typical for own in self.free])
        if kalman.suits(typical, self.x):
            return (len(self.free) + 1) * rows * (4e-8 + 5e-10 * kalman.count_states(typical) ** 2)
        return 1e-5 + rows**2 * (2e-8 + 4e-9 * len(self.free)) + 3e-11 * rows**3

    @np.errstate(all="ignore")
    def rounding(self, settings: Floats) -> float:
        """About how far rounding moves the value here, which is much where there is no noise."""
        covariance = self.covariance._with(self.places, settings)
        whole, latent = (tiles.variances(covariance, self.x, noise) for noise in (True, False))
        noise = np.maximum(whole - latent, max(self.jitter, EPSILON) * whole)
        return float(EPSILON * np.nansum(whole / noise))

    def _at(self, logs: Floats) -> Covariance:
        """The covariance with a member for each column."""
        return self.covariance._with(self.places, np.exp(logs)[..., None])

    def _innovations(self, logs: Floats) -> Floats:
        t, members = np.ascontiguousarray(self.x[:, 0]), logs.shape[1]
        return kalman.innovations(self._at(logs), t, self.residuals, self.jitter, members)

    def _height(self, logs: Floats, terms: GaussianTerms) -> Floats:
        penalty = WALL / 2 * np.square(logs - logs.clip(*self.ranges)).sum(axis=0)
        return np.asarray(log_marginal(self.df, len(self.x), *terms[:2]) - penalty)

    @np.errstate(all="ignore")
    def _evaluate(self, logs: Floats) -> tuple[Floats, Floats, Floats]:
        """The value (S,), the gradient (size, S) and one point's curvature."""
        filtered = kalman.suits(self._at(logs), self.x)
        terms = self._filtered(logs) if filtered else self._factorised(logs, slopes=True)
        _, distances, traces, pulls, information = terms
        rows, beyond = len(self.x), logs - logs.clip(*self.ranges)
        weights = 1 + (rows + 2 - distances) / (self.df - 2 + distances)
        pulls = weights[:, None] * pulls
        gradient = 0.5 * (pulls - traces).T - WALL * beyond
        information = weights[0] * information
        if self.df < math.inf:  # Its common scale absorbs some of what the rows say of the sds.
            information -= 0.5 * cholesky.outer(pulls[0]) / (self.df + rows)
        information.flat[:: len(information) + 1] += WALL * (beyond[:, 0] != 0)
        return self._height(logs, terms), gradient, information

    def _filtered(self, logs: Floats) -> GaussianTerms:
        size, t, terms = len(logs), self.x[:, 0], []
        periods = [own.role == "period" for own in self.free]
        for point in logs.T:
            # A period's step adds up over the cycles.
            steps = _STEP / np.where(periods, 1 + (t[-1] - t[0]) / np.exp(point), 1.0)
            points = point[:, None] + np.eye(size, size + 1, 1) * steps[:, None]
            # Long runs share the threads, and short ones share the cost of setting them up.
            batches = np.hsplit(points, size + 1 if self.cost > 5e-3 else 1)
            (errors, variances), *moved = chain(*parallel_map(self._innovations, batches))
            sds = np.sqrt(variances)
            white, slopes = errors / sds, np.empty((size, 2, len(t)))
            traces, pulls = np.empty((2, size))
            for i, step in enumerate(steps):
                by_error = (moved[i][0] - errors) / (step * sds)
                by_variance = np.log(moved[i][1] / variances) / step
                traces[i] = by_variance.sum()
                pulls[i] = (by_variance * white - 2 * by_error).dot(white)
                slopes[i], moved[i] = (by_error, by_variance * 0.5**0.5), _NONE
            terms.append((2 * np.log(sds / self.unit).sum(), white.dot(white), traces, pulls))
        flat = slopes.reshape(size, 2 * len(t))
        log_dets, distances, traces, pulls = map(np.array, zip(*terms, strict=True))
        return GaussianTerms(log_dets, distances, traces, pulls, flat @ flat.T)

    def _factorised(self, logs: Floats, slopes: bool) -> GaussianTerms:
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
                if slopes:
                    solved[member] = lapack.solve_whitened(matrix, white[member])
                    lapack.invert_in_place(matrix)
        log_dets, distances = 2 * np.log(pivots / self.unit).sum(axis=1), np.vecdot(white, white)
        if not slopes:
            return GaussianTerms(log_dets, distances)
        diagonals *= 0.5
        contracted = self._triangle.contract(settings, kept, matrices, solved)
        traces, pushed = (part.take(self.places, axis=1) for part in contracted)
        half = pushed[0].dot(matrices[0]).dot(pushed[0].T)
        pulls = np.vecdot(pushed, solved[:, None])
        return GaussianTerms(log_dets, distances, traces, pulls, 0.5 * (half + half.T))

    @np.errstate(all="ignore")
    def values(self, points: Floats) -> Floats:
        many = points.shape[1] > _MOST_FILTERED

        def heights(logs: Floats) -> Floats:
            if not kalman.suits(self._at(logs), self.x, many):
                parts = _batches(logs, self._triangle.most_members)
                return np.hstack([self._height(own, self._factorised(own, False)) for own in parts])
            errors, variances = self._innovations(logs).swapaxes(0, 1)
            log_dets = np.log(variances / self.unit**2).sum(axis=1)
            return self._height(logs, GaussianTerms(log_dets, (errors**2 / variances).sum(axis=1)))

        batches = _batches(points, min(_MOST_FILTERED, 2**15 // len(self.x) + 1))
        # Few points may mean a large matrix, which has the threads and the memory to itself.
        found = parallel_map(heights, batches) if many else [*map(heights, batches)]
        return np.asarray(np.fmax(np.hstack(found), -math.inf))

    def gradient(self, points: Floats) -> tuple[Floats, Floats]:
        parts = map(self._evaluate, _batches(points, self._triangle.most_members))
        values, slopes, _ = zip(*parts, strict=True)
        return np.concatenate(values), np.concatenate(slopes, axis=1)

    def expand(self, point: Floats) -> Expansion:
        value, gradient, information = self._evaluate(point[:, None])
        return Expansion(float(value[0]), gradient[:, 0], Curvature.dense(information))


def _batches(points: Floats, size: int) -> list[Floats]:
    return [points[:, start:stop] for start, stop in ranges(points.shape[1], size)]
