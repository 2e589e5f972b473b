"""Families whose log is log(scale) + Z / shape, for a standard Z."""

import math
from abc import abstractmethod
from typing import ClassVar, Self

from numpy.typing import ArrayLike

from credo.distributions.continuous.log_normal import logs_about_mean
from credo.distributions.core.domains import POSITIVE
from credo.distributions.core.family import Parametric
from credo.numerics.compiling import jitable
from credo.numerics.primitives import Value, anywhere, at_least, log, where
from credo.numerics.special.incomplete import scaled_exp
from credo.statistics.dataset import Observations


@jitable
def standard_log(x: Value, shape: Value, scale: Value) -> Value:
    """The Z of x, which is -inf from 0 down."""
    x = at_least(x, 0.0)
    ratio = x / scale
    extreme = (ratio < 1e-300) | (ratio > 1e300)
    if anywhere(extreme):
        return shape * where(extreme, log(x) - log(scale), log(ratio))
    return shape * log(ratio)


@jitable
def from_standard(x: Value, shape: Value, scale: Value, log_density: Value) -> Value:
    """The log density of x from that of its Z, whose lower tail must be that of exp(z)."""
    result = log_density + log(shape) - log(x)
    if anywhere((x <= 0.0) | (x == math.inf)):
        at_zero = where(shape == 1.0, -log(scale), (1.0 - shape) * math.inf)
        return where((x < 0.0) | (x == math.inf), -math.inf, where(x == 0.0, at_zero, result))
    return result


class LogLocationScale(Parametric):
    """A family of positive numbers that powers and changes of units stay within."""

    parameters: ClassVar = {"shape": POSITIVE, "scale": POSITIVE}
    observable = POSITIVE
    support = (0.0, math.inf)
    shape: Value
    scale: Value

    def __init__(self, shape: ArrayLike, scale: ArrayLike) -> None:
        super().__init__(shape, scale)

    def _traced_z(self, x: Value) -> Value:
        return self.shape * (log(x) - log(self.scale))

    @classmethod
    def _fit(cls, data: Observations, **fixed: Value) -> Self:
        if "shape" not in fixed:
            cls._require_spread(data, fixed.get("scale"))
        centre = data.moments.mean
        loc = standard_log(fixed["scale"], 1.0, centre) if "scale" in fixed else None
        shape, loc = cls._fit_logs(logs_about_mean(data), fixed.get("shape"), loc)
        return cls(**{"shape": shape, "scale": scaled_exp(centre, loc)} | fixed)

    @classmethod
    @abstractmethod
    def _fit_logs(
        cls, logs: Observations, shape: float | None, loc: float | None
    ) -> tuple[float, float]:
        """The shape, and the location of the logs, where either may be fixed."""

    @classmethod
    def _between(cls, low: float, high: float, tail: float, **fixed: float) -> Self:
        first, last = (math.log(cls(1, 1).quantile(tail, upper=upper)) for upper in (False, True))
        shape = (last - first) / standard_log(high, 1.0, low)
        return cls(shape, scaled_exp(high, -last / shape))
