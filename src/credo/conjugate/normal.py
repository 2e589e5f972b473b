"""What the pairs for a Normal share."""

import math
from typing import Any

import numpy as np

from credo.conjugate.counting import log_rate_evidence
from credo.conjugate.pair import NUMBERS, Pair
from credo.distributions.continuous.normal import Normal
from credo.distributions.core.domains import POSITIVE, REAL
from credo.errors import ParameterError
from credo.numerics.primitives import Value
from credo.numerics.special.gamma import LOG_ROOT_TWO_PI
from credo.statistics.batch import Batch, in_blocks
from credo.statistics.moments import Moments


class NormalPair(Pair):
    """A pair that learns from the rows' weight, mean and sd."""

    family = "Normal"
    empty = Moments()

    def _known_normal(self) -> Normal:
        """A Normal with the known parameters, which it checks."""
        spread = {} if self.known.keys() - {"mean"} else {"sd": 1.0}
        normal = Normal(**{"mean": 0.0} | spread | self.known)
        if normal.batch_shape:
            raise ParameterError("A known parameter must be one number, not an array.")
        self.known = {name: float(value) for name, value in self.known.items()}
        return normal

    def one(self, x: Any, given: dict[str, Any]) -> Any:
        return x if type(x) in NUMBERS and math.isfinite(x) and not given else None

    def alone(self, row: Any) -> Moments:
        return Moments.of(np.array([float(row)]))

    def summarise(self, batch: Batch) -> Moments:
        if batch.groups is not None:
            return in_blocks(_of_groups, batch)
        moments = Moments.of(batch.x, batch.weights)
        if not (-math.inf < moments.low and moments.high < math.inf):
            batch.require_within(REAL, "A Normal's value")
        return moments

    def _sd(self, spread: Any) -> Value:
        """The sd at a value of the unknown variance or precision."""
        spread = POSITIVE.check(self.family, self.unknowns[-1], spread)
        return spread ** (-0.5 if self.by_precision else 0.5)


def _of_groups(batch: Batch) -> Moments:
    assert batch.groups is not None
    batch.require_within(REAL, "A Normal's value")
    return Moments.of_groups(batch.x, batch.groups, batch.count, batch.weights)


def half_gap(moments: Moments, point: Value) -> Value:
    """Half the mean less ``point``, as the whole could overflow."""
    return (0.5 * moments.centre - 0.5 * point) + 0.5 * moments.residue


def log_normal_likelihood(moments: Moments, mean: Any, sd: Value) -> Value:
    gap = np.where(moments.weight > 0, moments.distance(REAL.check("Normal", "mean", mean)), 0.0)
    squares = np.square(moments.sd / sd) + np.square(gap / sd)
    return -moments.weight * (0.5 * squares + np.log(sd) + LOG_ROOT_TWO_PI)


def log_spread_evidence(shape: float, rate: float, weight: Value, squares: Value) -> Value:
    """The log density of normal errors with these ``squares``, whose precision is a Gamma."""
    return log_rate_evidence(shape, rate, 0.5 * weight, 0.5 * squares) - weight * LOG_ROOT_TWO_PI
