"""The log-normal distribution."""

import math
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from credo.distributions.continuous.normal import (
    Normal,
    estimate_sd,
    normal_kl,
    normal_log_density,
    normal_quantile,
    normal_tail,
)
from credo.distributions.core.base import Shape, moment
from credo.distributions.core.domains import POSITIVE, REAL
from credo.distributions.core.family import Formulas, Parametric, centre_and_scale
from credo.distributions.core.scalar import Derivatives
from credo.numerics.arrays import Seed
from credo.numerics.compiling import jitable
from credo.numerics.elementwise import evaluate
from credo.numerics.primitives import Value, anywhere, at_least, exp, log, log1p, where
from credo.statistics.dataset import Observations


@jitable
def _log_density(x: Value, log_mean: Value, log_sd: Value) -> Value:
    log_x = log(x)
    return where(x <= 0.0, -math.inf, normal_log_density(log_x, log_mean, log_sd) - log_x)


@jitable
def _tail(x: Value, log_mean: Value, log_sd: Value, wanted: Value) -> Value:
    return normal_tail(log(at_least(x, 0.0)), log_mean, log_sd, wanted)


@jitable
def _quantile(level: Value, log_mean: Value, log_sd: Value, given: Value) -> Value:
    return exp(normal_quantile(level, log_mean, log_sd, given))


@jitable
def _log_ratio(x: Value, centre: Value, sd: Value) -> Value:
    rough = log(x) - log(centre)
    if anywhere(sd < 0.1 * centre):
        return where(abs(x - centre) < 0.5 * centre, log1p((x - centre) / centre), rough)
    return rough


def logs_about_mean(data: Observations) -> Observations:
    """The logs of the values over their mean, which keep the spread of nearly constant data."""
    centre, sd = data.moments.mean, data.moments.sd
    return data.transformed(lambda x: evaluate(_log_ratio, x, centre, sd))


class LogNormal(Parametric):
    """The distribution of exp(X), for X from Normal(log_mean, log_sd).

    ``LogNormal.fit(x, unbiased=True)`` divides the variance of the logs by n - 1 in place of n.

    >>> LogNormal(0, 2).median
    1.0
    """

    _light_tailed = _exponential_family = True
    parameters: ClassVar = {"log_mean": REAL, "log_sd": POSITIVE}
    _formulas = Formulas(_log_density, _tail, _quantile)
    observable = POSITIVE
    support = (0.0, math.inf)
    _fit_keywords: ClassVar = {"unbiased": None}
    log_mean: Value
    log_sd: Value

    def __init__(self, log_mean: ArrayLike, log_sd: ArrayLike) -> None:
        super().__init__(log_mean, log_sd)

    @moment
    def mean(self) -> Value:
        return np.exp(self.log_mean + 0.5 * np.square(self.log_sd))

    def _mean_between(self, low: Value, high: Value, log_mass: Value) -> Value:
        biased = LogNormal(self.log_mean + np.square(self.log_sd), self.log_sd)
        return self._by_size_bias(biased, low, high, log_mass)

    @moment
    def sd(self) -> Value:
        log_var = np.square(self.log_sd)
        return np.exp(self.log_mean + log_var) * np.sqrt(-np.expm1(-log_var))

    @moment
    def mode(self) -> Value:
        return np.exp(self.log_mean - np.square(self.log_sd))

    def _entropy(self) -> Value:
        return self.log_mean + Normal(0, self.log_sd).entropy()

    def _kl(self, other: Self) -> Value:
        return normal_kl(self.log_mean - other.log_mean, self.log_sd, other.log_sd)

    def _traced_tail(self, x: Value, side: float) -> Value:
        return Normal(*self._terms)._traced_tail(log(x), side)

    def _derivatives(self, x: Value) -> Derivatives:
        fall = 1 + (np.log(x) - self.log_mean) / self.log_sd / self.log_sd
        return -fall / x, (fall - 1 / self.log_sd / self.log_sd) / x / x

    def _draw(self, rng: "np.random.Generator", shape: Shape) -> Value:
        return rng.lognormal(self.log_mean, self.log_sd, shape)

    def sample_log(self, size: int | Shape | None = None, rng: Seed = None) -> Value:
        """The logs of random draws."""
        return Normal(self.log_mean, self.log_sd).sample(size, rng)

    @classmethod
    def _fit(cls, data: Observations, **fixed: Value) -> Self:
        centre, logs = data.moments.mean, logs_about_mean(data).moments
        log_mean, log_sd = fixed.get("log_mean"), fixed.get("log_sd")
        if log_sd is None:
            shifted = None if log_mean is None else log_mean - math.log(centre)
            if not shifted:
                cls._require_spread(data)
            log_sd = estimate_sd(logs, shifted, fixed.get("unbiased", False))
        return cls(logs.mean + math.log(centre) if log_mean is None else log_mean, log_sd)

    @classmethod
    def _between(cls, low: float, high: float, tail: float, **fixed: float) -> Self:
        return cls(*centre_and_scale(Normal(0, 1), math.log(low), math.log(high), tail))
