"""Coordinates for a noise and a serial effect, whose variances the data know best as a sum.

In their two log sds the posterior is bent like an L. It is nearly straight in the log of the total
sd and the log odds of the serial share. The map is the identity to first order at the mode.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from credo.numerics.arrays import Floats
from credo.numerics.optimize.newton import Mode


class VarianceShare(NamedTuple):
    """``rows`` are those of log sigma, the log sd and rho, which at the mode are ``centre``.

    rho's coordinate moves with the share, at first by ``slope`` for each unit of its log odds.
    """

    rows: list[int]
    centre: Floats
    slope: float

    @classmethod
    def of(cls, rows: list[int], mode: Mode) -> "VarianceShare":
        sigma, sd, rho = mode.factor.unwhiten(np.eye(len(mode.point)))[rows]
        odds = 2 * (sd - sigma)
        return cls(rows, mode.point[rows], float(rho @ odds / (odds @ odds)))

    def __call__(self, points: Floats) -> tuple[Floats, Floats, Callable[[Floats], None]]:
        """The plain coordinates, the log Jacobian, and what adjusts a gradient in place."""
        sigma, sd, _ = points[self.rows] - self.centre[:, None]
        first, move = 2 * (self.centre[1] - self.centre[0]), 2 * (sd - sigma)
        odds, stretch = first + move + move**3 / 12, 1 + move**2 / 4  # The tails are long.
        usual, share = 1 / (1 + np.exp(-first)), 1 / (1 + np.exp(-odds))
        fall, rate = (
            np.logaddexp(0, odds) - np.logaddexp(0, first),
            self.slope / (usual * (1 - usual)),
        )
        plain = points.copy()
        plain[self.rows[0]] += (usual * move - fall) / 2
        plain[self.rows[1]] = plain[self.rows[0]] + odds / 2
        plain[self.rows[2]] += rate * (share - usual) - self.slope * move

        def pull(gradient: Floats) -> None:
            in_sigma, in_sd, in_rho = gradient[self.rows]
            both = in_sigma + in_sd
            in_odds = (in_sd - share * both) / 2 + in_rho * rate * share * (1 - share)
            in_move = (
                both * usual / 2 + in_odds * stretch - in_rho * self.slope + move / (2 * stretch)
            )
            gradient[self.rows[:2]] = both - 2 * in_move, 2 * in_move

        return plain, np.log(stretch), pull
