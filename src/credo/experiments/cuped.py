"""Adjust arms for covariates from before the test: CUPED (Deng and others, 2013), or ANCOVA.

One set of slopes is fitted within the arms, and each arm keeps its own residual variance.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from credo.errors import FitError
from credo.experiments.sample_ratio import chi_squared_tail
from credo.numerics.arrays import Floats
from credo.statistics.moments import Moments
from credo.statistics.vector_moments import VectorMoments


class Adjustment(NamedTuple):
    """For each arm: its ``rows``, and what the slopes make of its covariates' distance from all's.

    ``before`` and ``after`` are the sds of the outcome and of the residuals, and ``leverage`` is
    the share of a residual's variance that doubt about the slopes adds to the arm's mean.
    ``balance`` is the p-value of the covariates' differences between the arms.
    """

    rows: Floats
    shifts: Floats
    before: Floats
    after: Floats
    leverage: Floats
    slopes: int
    balance: float

    @classmethod
    def of(cls, arms: Sequence[VectorMoments]) -> "Adjustment":
        """From each arm's moments of the outcome and then the covariates."""
        rows, roots = np.array([arm.weight for arm in arms]), np.array([arm.root for arm in arms])
        units = abs(roots).max(axis=(0, 1))
        units[units == 0] = 1.0
        outcomes, covariates = roots[..., 0] / units[0], (roots / units)[..., 1:]
        gaps = np.array([arm.distance(arms[0].centre) for arm in arms])[:, 1:] / units[1:]
        gaps -= rows @ gaps / rows.sum()
        # Covariates that are constant, or that repeat others, drop out here.
        left, sizes, right = np.linalg.svd(np.vstack(list(covariates)), full_matrices=False)
        kept = sizes > 1e-9 * sizes[0]
        basis, whitened = left[:, kept], gaps @ right[kept].T / sizes[kept]
        slopes = basis.T @ outcomes.ravel()
        residuals = outcomes - (basis @ slopes).reshape(outcomes.shape)
        before, after = (np.sqrt((part**2).sum(axis=1) / rows) for part in (outcomes, residuals))
        # Two arms err in opposite ways with the slopes. This makes their variances add up right.
        distances = np.linalg.norm(whitened, axis=1)
        statistic = (rows.sum() - len(rows)) * rows @ distances**2
        return cls(
            rows,
            units[0] * whitened @ slopes,
            units[0] * before,
            units[0] * after,
            distances * distances.sum(),
            len(slopes),
            chi_squared_tail(statistic, len(slopes) * (len(rows) - 1)),
        )

    @property
    def explained(self) -> float:
        """The share of the variance within arms that the covariates account for."""
        unit = self.before.max() or 1.0
        before, after = (self.rows @ (sds / unit) ** 2 for sds in (self.before, self.after))
        return float(1 - after / before) if before else 0.0

    @property
    def freedom(self) -> Floats:
        """Each arm's degrees of freedom, less its share of the slopes."""
        return np.asarray(self.rows - 1 - self.slopes * self.rows / self.rows.sum())

    def applied(self, means: Floats, moments: Moments) -> tuple[Floats, Floats, Floats]:
        """Student-t locations, scales and dfs. The ``moments`` may hold a prior's visitors too."""
        own = self.rows / moments.weight
        left = 1 - own * ((self.before / moments.sd) ** 2 - (self.after / moments.sd) ** 2)
        if left.min() < 1e-12 or self.explained > 1 - 1e-12:
            raise FitError("The covariate determines the outcome. Name one from before the test.")
        df = self.freedom + moments.weight - self.rows
        scales = moments.sd * np.sqrt(left * (1 + own * self.rows * self.leverage) / df)
        return means - own * self.shifts, scales, df
