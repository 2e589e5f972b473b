"""The beta distribution."""

import math
from functools import cache
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from credo.distributions.continuous.gamma import log_gamma_draws, many_gamma_draws, shortfall_term
from credo.distributions.core.base import Sampler, Shape, moment, plain
from credo.distributions.core.domains import POSITIVE, Interval
from credo.distributions.core.family import Formulas, Parametric
from credo.distributions.fitting.concentrations import dirichlet_shapes
from credo.numerics.arrays import Seed, generator
from credo.numerics.autodiff import functions as traceable
from credo.numerics.compiling import jitable
from credo.numerics.elementwise import evaluate
from credo.numerics.optimize.roots import positive_crossing
from credo.numerics.primitives import (
    Value,
    anywhere,
    at_least,
    at_most,
    log,
    log1p,
    where,
)
from credo.numerics.special.deviance import beta_deviance, beta_gap, beta_kernel, beta_peak
from credo.numerics.special.gamma import digamma_remainder, digamma_rise
from credo.numerics.special.incomplete import beta_tail, quantile_shift, scaled_exp
from credo.numerics.special.tails import LOG_CDF, LOG_SF
from credo.statistics.dataset import Observations


@jitable
def _log_density(x: Value, a: Value, b: Value) -> Value:
    log_x, log_y = log(x), log1p(-x)
    result = beta_kernel(a, b, beta_gap(a, b, x, 1.0 - x), log_x, log_y) - log_x - log_y
    edge = (x <= 0.0) | (x >= 1.0)
    if anywhere(edge):
        near, far = where(x <= 0.0, a, b), where(x <= 0.0, b, a)
        at_edge = where(near == 1.0, log(far), (1.0 - near) * math.inf)
        return where((x < 0.0) | (x > 1.0), -math.inf, where(edge, at_edge, result))
    return result


@jitable
def _tail(x: Value, a: Value, b: Value, wanted: Value) -> Value:
    x = at_most(at_least(x, 0.0), 1.0)
    return beta_tail(a, b, x, 1.0 - x, beta_gap(a, b, x, 1.0 - x), log(x), log1p(-x), wanted)


@jitable
def _from_shift(shift: Value, a: Value, b: Value) -> Value:
    odds = scaled_exp(a / b, shift)
    return where(odds < 1.0, odds / (1.0 + odds), 1.0 - 1.0 / (1.0 + odds))


@jitable
def _shortfalls(x: Value, mean: Value, sd: Value) -> tuple[Value, Value]:
    """Terms that average to log mean - mean log, for x and for 1 - x."""
    rest = 1.0 - mean
    lower = shortfall_term((x - mean) / mean, log(x) - log(mean), sd / mean)
    return lower, shortfall_term((mean - x) / rest, log1p(-x) - log1p(-mean), sd / rest)


def _estimate_shape(other: float, mean_log: float) -> float:
    """One shape, given the other."""
    return positive_crossing(lambda shape: -digamma_rise(shape, other) - mean_log, other)


class Beta(Parametric):
    """The beta distribution, with density ∝ x^(a - 1) (1 - x)^(b - 1).

    The mode is NaN where both ends are modes, or every point is.

    >>> Beta.between(0.02, 0.05, prob=0.9)
    Beta(a=12.8894, b=370.492)
    """

    _light_tailed = _exponential_family = True
    parameters: ClassVar = {"a": POSITIVE, "b": POSITIVE}
    _formulas = Formulas(_log_density, _tail)
    observable = Interval("strictly between 0 and 1", 0.0, 1.0)
    support = (0.0, 1.0)
    a: Value
    b: Value

    def __init__(self, a: ArrayLike, b: ArrayLike) -> None:
        super().__init__(a, b)

    @moment
    def mean(self) -> Value:
        return self.a / (self.a + self.b)

    def _mean_between(self, low: Value, high: Value, log_mass: Value) -> Value:
        return self._by_size_bias(Beta(self.a + 1, self.b), low, high, log_mass)

    @moment
    def sd(self) -> Value:
        total = self.a + self.b
        return np.sqrt(self.mean) * np.sqrt(self.b / total) / np.sqrt(total + 1)

    @moment
    def mode(self) -> Value:
        a, b = self.a, self.b
        lopsided = np.where(a == b, math.nan, np.greater(a, b))
        edge = np.where((a < 1) & (b < 1), math.nan, lopsided)
        return np.where((a > 1) & (b > 1), np.divide(a - 1, a + b - 2), edge)

    @moment
    def mean_log(self) -> Value:
        """E[log X]. For E[log(1 - X)], swap a and b."""
        return -evaluate(digamma_rise, self.a, self.b)

    def _remainders(self, a: Value, b: Value) -> Value:
        """What E[a log X + b log(1 - X)] lacks, beside its value at the mean."""
        first, second, both = (
            evaluate(digamma_remainder, s) for s in (self.a, self.b, self.a + self.b)
        )
        return a * (first - both) + b * (second - both)

    def _log_shares(self) -> tuple[Value, Value]:
        return -np.log1p(self.b / self.a), -np.log1p(self.a / self.b)

    def _entropy(self) -> Value:
        peak = evaluate(beta_peak, self.a, self.b)
        return self._remainders(self.a - 1, self.b - 1) + sum(self._log_shares()) - peak

    def _kl(self, other: Self) -> Value:
        gap = (other.b * self.a - other.a * self.b) / (self.a + self.b)
        apart = evaluate(beta_deviance, other.a, other.b, gap, *self._log_shares())
        peaks = evaluate(beta_peak, self.a, self.b) - evaluate(beta_peak, other.a, other.b)
        return apart + peaks + self._remainders(other.a - self.a, other.b - self.b)

    def _traced(self, x: Value) -> Value:
        a, b, log_gamma = self.a, self.b, traceable.log_gamma
        constant = log_gamma(a + b) - log_gamma(a) - log_gamma(b)
        return constant + (a - 1.0) * log(x) + (b - 1.0) * log1p(-x)

    def _inverse(self, level: Value, given: Value) -> Value:
        return evaluate(_from_shift, quantile_shift(level, self.a, self.b, given), self.a, self.b)

    def _draw(self, rng: "np.random.Generator", shape: Shape) -> Value:
        return rng.beta(self.a, self.b, shape)

    def _bulk_sampler(self) -> Sampler:
        def draw(rng: "np.random.Generator", shape: Shape) -> Value:
            first, second = (many_gamma_draws(rng, alpha, shape) for alpha in (self.a, self.b))
            return first / (first + second)

        # With a smaller shape, both gammas could underflow.
        return draw if min(self.a, self.b) >= 1 else self._draw

    def sample_log(self, size: int | Shape | None = None, rng: Seed = None) -> Value:
        """The logs of random draws, which are exact where small shapes round draws to 0 or 1."""
        source, shape = generator(rng), self._draw_shape(size)
        first, second = (log_gamma_draws(source, alpha, shape) for alpha in (self.a, self.b))
        return plain(-np.logaddexp(0.0, second - first))

    @classmethod
    def _fit(cls, data: Observations, **fixed: Value) -> Self:
        mean, a, b = data.moments.mean, fixed.get("a"), fixed.get("b")
        lower, upper = data.averages(_shortfalls, mean, data.moments.sd, outputs=2).tolist()
        if not fixed:
            cls._require_spread(data)
            return cls(*dirichlet_shapes(np.array([mean, 1 - mean]), np.array([lower, upper])))
        a = a or _estimate_shape(fixed["b"], math.log(mean) - lower)
        return cls(a, b or _estimate_shape(a, math.log1p(-mean) - upper))

    @classmethod
    def _between(cls, low: float, high: float, tail: float, **fixed: float) -> Self:
        log_tail, middle = math.log(tail), 0.5 * (low + high)

        @cache
        def meeting_high(a: float) -> float:
            start = a * (1 - middle) / middle
            return positive_crossing(
                lambda b: log_tail - evaluate(_tail, high, a, b, LOG_SF), start
            )

        start = (1 - middle) * (middle / (high - low)) ** 2 * (-4 * math.log(2 * tail))
        a = positive_crossing(
            lambda a: log_tail - evaluate(_tail, low, a, meeting_high(a), LOG_CDF), start
        )
        return cls(a, meeting_high(a))
