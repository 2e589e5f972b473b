"""Coordinates for a noise and for effects so like it that the data know best their variances' sum.

In their two log sds the posterior is bent like an L. It is nearly straight in the log of the total
sd and the log odds of the effects' share. The map is the identity to first order at the mode.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from credo.numerics.arrays import Floats
from credo.numerics.optimize.newton import Mode


class VarianceShare(NamedTuple):
    """``rows`` are those of log sigma, the log sd and any rho, which at the mode are ``centre``.

    The share is ``usual`` there. rho moves with it, at first by ``slope`` for each of its log odds.
    """

    rows: list[int]
    centre: Floats
    usual: float
    slope: Floats

    @classmethod
    def of(cls, rows: list[int], mode: Mode) -> "VarianceShare":
        """Without a rho, the share is that under which the total is known best."""
        root, centre = mode.factor.unwhiten(np.eye(len(mode.point)))[rows], mode.point[rows]
        odds = 2 * (root[1] - root[0])
        slopes = root @ odds / (odds @ odds)
        usual = np.clip(-2 * slopes[0], 0.02, 0.98)
        if len(rows) > 2:
            usual = 1 / (1 + np.exp(2 * (centre[0] - centre[1])))
        return cls(rows, centre[:, None], float(usual), slopes[2:, None])

    def __call__(self, points: Floats) -> tuple[Floats, Floats, Callable[[Floats], None]]:
        """The plain coordinates, the log Jacobian, and what adjusts a gradient in place."""
        (noise, effects, *rho), usual = self.rows, self.usual
        sigma, sd = (points[self.rows] - self.centre)[:2]
        move = 2 * (sd - sigma)
        change, stretch = move + move**3 / 12, 1 + move**2 / 4  # The tails are long.
        fall = np.logaddexp(np.log1p(-usual), np.log(usual) + change)
        share, rate = usual * np.exp(change - fall), self.slope / (usual * (1 - usual))
        plain = points.copy()
        plain[noise] += (usual * move - fall) / 2
        plain[effects] += (usual * move - fall + change - move) / 2
        plain[rho] += rate * (share - usual) - self.slope * move

        def pull(gradient: Floats) -> None:
            both = gradient[noise] + gradient[effects]
            in_change = (gradient[effects] - share * both) / 2
            in_rho = (rate * share * (1 - share) * stretch - self.slope) * gradient[rho]
            in_move = both * usual / 2 + in_change * stretch + in_rho.sum(axis=0)
            gradient[effects] = 2 * in_move + move / stretch
            gradient[noise] = both - gradient[effects]

        return plain, np.log(stretch), pull
