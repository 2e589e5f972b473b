"""Parameter-expanded EM for a normal or a Student-t vector with missing cells, with SQUAREM.

Each pass fills the gaps, weights the rows by their distance, and takes their moments. Dividing by
the sum of those weights (parameter expansion) makes the scale converge in a few passes. df takes a
Newton step on the observed likelihood, with the overall scale following it.
"""

import math
from dataclasses import dataclass
from functools import partial
from operator import add
from typing import NamedTuple

import numpy as np

from credo.distributions.fitting.gaps import Gaps
from credo.numerics.arrays import Floats
from credo.numerics.elementwise import evaluate
from credo.numerics.linalg import cholesky
from credo.numerics.linalg.mahalanobis import squared_lengths
from credo.numerics.linalg.positive_definite import PositiveDefinite
from credo.numerics.special.deviance import student_log_height
from credo.numerics.special.gamma import LOG_ROOT_TWO_PI, digamma_rise, trigamma
from credo.progress import progress
from credo.statistics.dataset import Blocks

MOST_DF = 1e4
"""Past this, rounding hides the likelihood's slope in df, and the limit is as good."""

_TOLERANCE = 1e-10
_LEAST_UNEXPLAINED = 1e-12


class State(NamedTuple):
    centre: Floats
    matrix: PositiveDefinite
    df: float


class EmResult(NamedTuple):
    """Where EM ended, with the log likelihood just before. ``collapsed`` is a column or None.

    ``slowness`` is about how many plain steps shrink an error by a factor of e, and is infinite
    if EM did not converge.
    """

    state: State
    loglik: float
    slowness: float
    collapsed: int | None = None


class _Expected(NamedTuple):
    """The E step's sums. The rows are taken from the centre, so plain products lose no digits.

    ``sums`` has the terms of the log likelihood and of its derivatives in df.
    """

    weight: float
    total: Floats
    products: Floats
    weight_by_seen: Floats
    sums: Floats

    def merge(self, other: "_Expected") -> "_Expected":
        return _Expected(*map(add, self, other))


@np.errstate(all="ignore")
def _expect(state: State, gaps: Gaps) -> _Expected:
    filled = gaps.fill(state.centre, state.matrix)
    hidden, log_det = gaps.hidden(filled)
    # A row filled with its conditional mean has the distance of its observed part.
    distances, weights = squared_lengths(state.matrix.whiten(filled.x)), gaps.weights
    by_seen = np.bincount(gaps.seen.astype(np.intp), weights, state.matrix.size + 1).astype(float)
    if state.df == math.inf:
        sums = np.array([log_det - weights @ distances])
    else:
        logs, near = np.log1p(distances / state.df), 1 / (state.df + distances)
        far, powered = distances * near, weights * (state.df + gaps.seen)
        tail_terms = (
            weights @ logs,
            weights @ far,
            powered @ far,
            state.df * (powered @ (far * near)),
        )
        sums, weights = np.array([log_det - powered @ logs, *tail_terms]), powered * near
    rows = filled.x * np.sqrt(weights)[:, None]
    return _Expected(weights.sum(), weights @ filled.x, rows.T @ rows + hidden, by_seen, sums)


@dataclass(frozen=True)
class ExpectationMaximisation:
    """The rows, what is free, and a ``ridge`` that is added to the matrix's diagonal."""

    gaps: Blocks[Gaps]
    free_centre: bool = True
    free_matrix: bool = True
    free_df: bool = False
    ridge: Floats | None = None

    def step(self, state: State) -> tuple[State, float]:
        """The next state, and the log likelihood of this one."""
        found = self.gaps.reduce(partial(_expect, state), _Expected.merge)
        shift, weights = found.total / found.weight * self.free_centre, found.weight_by_seen
        seen = np.arange(len(weights), dtype=float)
        normal = state.df == math.inf
        heights = (
            -seen * LOG_ROOT_TWO_PI if normal else evaluate(student_log_height, state.df, seen)
        )
        loglik = weights @ (heights - 0.5 * state.matrix.log_det) + 0.5 * found.sums[0]
        centre, matrix, df, stretch = *state, 1.0
        if self.free_df:
            df, stretch = self._step_df(state.df, found)
        if self.free_centre:
            centre = centre + shift
        if self.free_matrix:
            values = (found.products / found.weight - cholesky.outer(shift)) * stretch
            if self.ridge is not None:
                values += np.diag(self.ridge)
                loglik -= 0.5 * weights.sum() * (self.ridge @ squared_lengths(matrix.whitener.T))
            matrix = PositiveDefinite(cholesky.symmetrised(values))
        return State(centre, matrix, df), float(loglik)

    def _step_df(self, df: float, found: _Expected) -> tuple[float, float]:
        """A bounded Newton step in log df, and the factor by which the matrix should follow.

        The derivatives are twice the likelihood's, in df and in t = log(df × overall scale).
        """
        weights, (_, logs, far, powered_far, by_t_t) = found.weight_by_seen, found.sums
        half = 0.5 * np.arange(len(weights))
        by_df = weights @ evaluate(digamma_rise, 0.5 * df, half) - logs
        by_df_df = 0.5 * weights @ (evaluate(trigamma, 0.5 * df + half) - trigamma(0.5 * df))
        by_t = powered_far - 2 * weights @ half
        follow = df * far / by_t_t if self.free_matrix else 1.0
        gradient = df * by_df + follow * by_t
        hessian = df * (df * by_df_df + by_df + 2 * follow * far) - follow * follow * by_t_t
        step = float(np.clip(-gradient / hessian if hessian < 0 else np.sign(gradient), -0.7, 0.7))
        moved = min(df * math.exp(step), MOST_DF)
        return moved, (moved / df) ** min(follow - 1, 1.0)

    @np.errstate(all="ignore")
    def maximise(self, state: State, most_passes: int) -> EmResult:
        """Take two steps, then extrapolate along them (Varadhan and Roland's SQUAREM)."""
        floor, reach, slowness, loglik = 1e-60 * state.matrix.diagonal, 1.0, 1.0, -math.inf
        with progress("Fitting by EM") as report:
            for passes in range(0, most_passes, 3):
                report(passes / (passes + 20))
                path = [state]
                for _ in range(2):
                    state, loglik = self.step(state)
                    shares = _unexplained(state.matrix)
                    sound = (shares > _LEAST_UNEXPLAINED) & (state.matrix.diagonal > floor)
                    if self.free_matrix and not sound.all():
                        return EmResult(state, loglik, slowness, int(sound.argmin()))
                    # Filling the gaps loses digits as the matrix nears singular.
                    if _change(path[-1], state) < max(_TOLERANCE, 2e-14 / shares.min()):
                        return EmResult(state, loglik, slowness)
                    path.append(state)
                ahead, length = self._extrapolate(path, reach)
                after, height = self.step(ahead) if ahead else (state, -math.inf)
                if height >= loglik - 1e-12 * abs(loglik) and _usable(after.matrix):
                    state, reach = after, reach * (4 if length == reach else 1)
                    slowness = max(slowness, length)
                else:
                    reach = max(1.0, length / 4)
        return EmResult(state, loglik, math.inf)

    def _extrapolate(self, path: list[State], reach: float) -> tuple[State | None, float]:
        """Where steps that shrink as these two did would end, if that is a valid state."""
        last = path[-1]
        first, second, third = (_coordinates(state, last) for state in path)
        step, change = second - first, third - 2 * second + first
        length = float(np.clip(np.sqrt((step @ step) / (change @ change)), 1.0, reach))
        moved, size = first + 2 * length * step + length * length * change, last.matrix.size
        matrix, df = last.matrix, last.df
        if self.free_matrix:
            white = moved[size:-1].reshape(size, size)
            matrix = PositiveDefinite(cholesky.symmetrised(matrix.lower @ white @ matrix.lower.T))
        if self.free_df:
            df = min(df * math.exp(np.clip(moved[-1], -2, 2)), MOST_DF)
        ahead = State(last.centre + last.matrix.unwhiten(moved[:size]), matrix, df)
        return ahead if _usable(matrix) else None, length


def _unexplained(matrix: PositiveDefinite) -> Floats:
    """The share of each variance that the columns before it leave."""
    return cholesky.diagonal(matrix.lower) ** 2 / matrix.diagonal


def _usable(matrix: PositiveDefinite) -> bool:
    return bool((_unexplained(matrix) > _LEAST_UNEXPLAINED).all())


def _coordinates(state: State, about: State) -> Floats:
    """The state as a vector without units, in the coordinates that whiten another."""
    root = about.matrix.whiten_columns(state.matrix.lower)
    log_df = 0.0 if state.df == about.df else math.log(state.df / about.df)
    centre = about.matrix.whiten(state.centre - about.centre)
    return np.concatenate([centre, (root @ root.T).ravel(), [log_df]])


def _change(before: State, after: State) -> float:
    gap = abs(_coordinates(before, after) - _coordinates(after, after))
    gap[-1] /= 1 + after.df  # A large df matters, and is known, only through its reciprocal.
    return float(gap.max())
