"""The normal distribution."""

import math
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from credo.distributions.core.base import Shape, moment, one_of
from credo.distributions.core.domains import POSITIVE, REAL
from credo.distributions.core.family import Formulas, Parametric, centre_and_scale
from credo.distributions.core.scalar import Derivatives
from credo.errors import FitError
from credo.numerics.autodiff import functions as traceable
from credo.numerics.compiling import jitable
from credo.numerics.elementwise import evaluate
from credo.numerics.primitives import Value, copysign, log
from credo.numerics.special.deviance import log_shortfall
from credo.numerics.special.gamma import LOG_ROOT_TWO_PI
from credo.numerics.special.normal import normal_distance, normal_log_tail
from credo.numerics.special.tails import LOG_HALF, smaller_tail, view_tail
from credo.statistics.dataset import Observations
from credo.statistics.moments import Moments


@jitable
def normal_log_density(x: Value, mean: Value, sd: Value) -> Value:
    z = (x - mean) / sd
    return -0.5 * z * z - (log(sd) + LOG_ROOT_TWO_PI)


@jitable
def normal_tail(x: Value, mean: Value, sd: Value, wanted: Value) -> Value:
    z = (x - mean) / sd
    return view_tail(normal_log_tail(z), copysign(1.0, -z), wanted)


@jitable
def normal_quantile(level: Value, mean: Value, sd: Value, given: Value) -> Value:
    log_tail, side, inside = smaller_tail(level, given)
    return mean - side * sd * normal_distance(inside, log_tail - LOG_HALF)


def normal_kl(gap: Value, sd: Value, other_sd: Value) -> Value:
    """The divergence between normals whose means are ``gap`` apart."""
    excess = (sd - other_sd) / other_sd * ((sd + other_sd) / other_sd)
    spread = evaluate(log_shortfall, excess, 2 * (np.log(sd) - np.log(other_sd)))
    return 0.5 * (spread + np.square(gap / other_sd))


def estimate_sd(moments: Moments, mean: float | None, unbiased: bool) -> float:
    """The sd about a fixed mean, or about the data's own, which may cost a degree of freedom."""
    if mean is not None:
        return math.hypot(moments.sd, moments.distance(mean))
    if unbiased and moments.weight <= 1:
        raise FitError(
            f"An unbiased variance needs more than one row, but the weights sum to "
            f"{moments.weight:g}. Weights count as repeated rows."
        )
    return float(moments.sd * math.sqrt(moments.weight / (moments.weight - 1) if unbiased else 1))


class Normal(Parametric):
    """The normal distribution, given its ``sd``, its ``var`` or its ``precision``, 1 / sd².

    ``Normal.fit(x, unbiased=True)`` divides the variance by n - 1 in place of n.

    >>> round(Normal(0, 1).logsf(40), 6)
    -804.608442
    >>> Normal(2, precision=4)
    Normal(mean=2, sd=0.5)
    """

    _log_concave = _light_tailed = _exponential_family = True
    parameters: ClassVar = {"mean": REAL, "sd": POSITIVE}
    _formulas = Formulas(normal_log_density, normal_tail, normal_quantile)
    observable = REAL
    _fit_keywords: ClassVar = {"var": POSITIVE, "precision": POSITIVE, "unbiased": None}

    def __init__(
        self,
        mean: ArrayLike,
        sd: ArrayLike | None = None,
        *,
        var: ArrayLike | None = None,
        precision: ArrayLike | None = None,
    ) -> None:
        if precision is not None or var is not None or sd is None:
            name = one_of("Normal", sd=sd, var=var, precision=precision)
            spread, power = (var, 0.5) if name == "var" else (precision, -0.5)
            sd = POSITIVE.check("Normal", name, spread) ** power
        super().__init__(mean, sd)

    @moment
    def precision(self) -> Value:
        return 1 / self.sd / self.sd

    @moment
    def mode(self) -> Value:
        return self.mean

    def _entropy(self) -> Value:
        return np.log(self.sd) + (LOG_ROOT_TWO_PI + 0.5)

    def _kl(self, other: Self) -> Value:
        return normal_kl(self.mean - other.mean, self.sd, other.sd)

    def _traced_tail(self, x: Value, side: float) -> Value:
        return traceable.log_normal_cdf(side * (x - self.mean) / self.sd)

    def _derivatives(self, x: Value) -> Derivatives:
        return (self.mean - x) / self.sd / self.sd, -self.precision

    def _draw(self, rng: "np.random.Generator", shape: Shape) -> Value:
        return self.mean + self.sd * rng.standard_normal(shape)

    @classmethod
    def _fit(cls, data: Observations, **fixed: Value) -> Self:
        mean, unbiased = fixed.pop("mean", None), fixed.pop("unbiased", False)
        if not fixed:
            cls._require_spread(data, mean)
            fixed["sd"] = estimate_sd(data.moments, mean, unbiased)
        return cls(data.moments.mean if mean is None else mean, **fixed)

    @classmethod
    def _between(cls, low: float, high: float, tail: float, **fixed: float) -> Self:
        return cls(*centre_and_scale(cls(0, 1), low, high, tail))
