"""The inverse of the Fisher information in one row, where formulas give it.

In an exponential family, the observed information at the maximum is the expected one.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from credo.numerics.arrays import Floats
from credo.numerics.special.gamma import remainder_fall

_NUDGE = 2.0**-60


class Spread(NamedTuple):
    """The sds and the correlations of a family's parameters, as estimated from one row."""

    sds: Floats
    correlation: Floats

    @classmethod
    def of_one(cls, sd: float) -> "Spread":
        return cls(np.array([sd]), np.array([[1.0]]))

    @classmethod
    def of_two(cls, first: float, second: float, tie: float) -> "Spread":
        return cls(np.array([first, second]), np.array([[1.0, tie], [tie, 1.0]]))

    @classmethod
    def of_hessian(cls, hessian: Floats, units: list[float]) -> "Spread":
        """From the mean log density's second derivatives, per these ``units`` of each parameter."""
        covariance = np.linalg.inv(-hessian)
        sds = np.sqrt(covariance.diagonal())
        return cls(sds * units, covariance / sds / sds[:, None])

    def beside(self, free: int) -> "Spread | None":
        """With the other of two parameters fixed, unless they are too closely tied to tell."""
        sds, correlation, left = np.zeros(2), np.zeros((2, 2)), 1 - self.correlation[0, 1] ** 2
        sds[free], correlation[free, free] = self.sds[free] * math.sqrt(max(left, 0.0)), 1.0
        return Spread(sds, correlation) if left > 1e-6 else None


def _excess(shape: float) -> float:
    """shape · ψ′(shape) - 1, without the cancellation of a large shape."""
    return float(remainder_fall(shape, _NUDGE * shape)) / _NUDGE


def _of_normal(sd: float) -> Spread:
    return Spread.of_two(sd, sd / math.sqrt(2), 0.0)


def _of_gamma(shape: float, rate: float) -> Spread:
    excess = _excess(shape)
    relative, tie = 1 / math.sqrt(shape * excess), 1 / math.sqrt(1 + excess)
    return Spread.of_two(shape * relative, rate * relative / tie, tie)


def _of_beta(a: float, b: float) -> Spread:
    """With v = 1 / ψ′ of each shape, the covariance is diag(v) + v vᵀ / (v(a + b) - Σ v)."""
    shapes = (a, b, a + b)
    excesses = [*map(_excess, shapes)]
    own = [shape / (1 + excess) for shape, excess in zip(shapes, excesses, strict=True)]
    # Each v is its shape less v · excess, and the shapes cancel on paper.
    gap = own[0] * excesses[0] + own[1] * excesses[1] - own[2] * excesses[2]
    first, second = (math.sqrt(1 + gap / v) for v in own[:2])
    root = math.sqrt(gap)
    return Spread.of_two(own[0] * first / root, own[1] * second / root, 1 / (first * second))


SPREADS: dict[str, Callable[[Any], Spread]] = {
    "Bernoulli": lambda member: Spread.of_one(member.sd),
    "Beta": lambda member: _of_beta(member.a, member.b),
    "Exponential": lambda member: Spread.of_one(member.rate),
    "Gamma": lambda member: _of_gamma(member.shape, member.rate),
    "HalfNormal": lambda member: Spread.of_one(member._arguments()["sd"] / math.sqrt(2)),
    "InverseGamma": lambda member: _of_gamma(member.shape, member.scale),
    "LogNormal": lambda member: _of_normal(member.log_sd),
    "Normal": lambda member: _of_normal(member.sd),
    "Poisson": lambda member: Spread.of_one(member.sd),
}
"""By the name of each exponential family."""
