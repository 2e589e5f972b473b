"""The half-normal distribution."""

import math
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from credo.distributions.continuous.normal import Normal, estimate_sd, normal_kl, normal_log_density
from credo.distributions.core.base import Sampler, Shape, moment
from credo.distributions.core.domains import POSITIVE
from credo.distributions.core.family import Formulas, ScaleFamily
from credo.distributions.core.scalar import Derivatives
from credo.numerics.autodiff import functions as traceable
from credo.numerics.compiling import jitable
from credo.numerics.primitives import Value, at_least, exp, log, log1p, polynomial, where
from credo.numerics.special.gamma import LOG_ROOT_TWO_PI
from credo.numerics.special.normal import normal_distance, normal_log_tail
from credo.numerics.special.tails import LOG_CDF, LOG_HALF, smaller_tail, view_tail
from credo.statistics.dataset import Observations

# erf(z / √2) / z in z², for z below 1/2.
_CENTRAL = tuple(
    math.sqrt(2 / math.pi) * (-0.5) ** k / (math.factorial(k) * (2 * k + 1)) for k in range(10)
)


@jitable
def _log_density(x: Value, sd: Value) -> Value:
    return where(x < 0.0, -math.inf, normal_log_density(x, 0.0, sd) - LOG_HALF)


@jitable
def _tail(x: Value, sd: Value, wanted: Value) -> Value:
    z = at_least(x, 0.0) / sd
    near = z < 0.5
    lower, upper = log(z * polynomial(z * z, _CENTRAL)), normal_log_tail(z) - LOG_HALF
    return view_tail(where(near, lower, upper), where(near, 1.0, -1.0), wanted)


@jitable
def _quantile(level: Value, sd: Value, given: Value) -> Value:
    log_tail, side, _ = smaller_tail(level, given)
    tail = exp(log_tail)
    return sd * normal_distance(
        where(side > 0.0, tail, 1.0 - tail), where(side > 0.0, log1p(-tail), log_tail)
    )


class HalfNormal(ScaleFamily):
    """The distribution of |X|, for X from Normal(0, sd).

    The argument is the normal's sd, and is kept as ``scale``. The attribute ``sd`` is, as for every
    distribution, the standard deviation of the values, which is 0.603 times as large.

    >>> round(HalfNormal(1).cdf(1), 6)
    0.682689
    """

    _log_concave = _light_tailed = _exponential_family = True
    parameters: ClassVar = {"sd": POSITIVE}
    _formulas = Formulas(_log_density, _tail, _quantile)
    scale: Value

    def __init__(self, sd: ArrayLike) -> None:
        super().__init__(sd)
        self.__dict__["scale"] = self.__dict__.pop("sd")

    def _arguments(self) -> dict[str, Value]:
        return {"sd": self.scale}

    @moment
    def mean(self) -> Value:
        return self.scale * math.sqrt(2 / math.pi)

    @moment
    def sd(self) -> Value:
        return self.scale * math.sqrt(1 - 2 / math.pi)

    def _entropy(self) -> Value:
        return np.log(self.scale) + (LOG_ROOT_TWO_PI + LOG_HALF + 0.5)

    def _kl(self, other: Self) -> Value:
        return normal_kl(0.0, self.scale, other.scale)

    def _traced_tail(self, x: Value, side: float) -> Value:
        upper = traceable.log_normal_cdf(-x / self.scale) - LOG_HALF
        return view_tail(upper, -1.0, side * LOG_CDF)

    def _derivatives(self, x: Value) -> Derivatives:
        return -x / self.scale / self.scale, -1 / self.scale / self.scale

    def _draw(self, rng: "np.random.Generator", shape: Shape) -> Value:
        return self.scale * abs(rng.standard_normal(shape))

    def _bulk_sampler(self) -> Sampler:
        whole = Normal(0.0, self.scale)._bulk_sampler()
        return lambda rng, shape: abs(whole(rng, shape))

    @classmethod
    def _estimate_scale(cls, data: Observations) -> float:
        cls._require_spread(data, 0.0)
        return estimate_sd(data.moments, 0.0, unbiased=False)
