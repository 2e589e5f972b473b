"""The gamma distribution."""

import math
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from credo.distributions.continuous.normal import normal_quantile
from credo.distributions.core.base import Sampler, Shape, moment, one_of, plain
from credo.distributions.core.domains import POSITIVE
from credo.distributions.core.family import Formulas, Parametric
from credo.distributions.core.scalar import Derivatives
from credo.numerics.arrays import Seed, generator
from credo.numerics.autodiff import functions as traceable
from credo.numerics.compiling import jitable
from credo.numerics.elementwise import evaluate
from credo.numerics.optimize.roots import positive_crossing
from credo.numerics.primitives import Value, anywhere, at_least, log, sqrt, where
from credo.numerics.special.deviance import gamma_kernel, gamma_peak, log_shortfall, product_gap
from credo.numerics.special.gamma import (
    LOG_ROOT_TWO_PI,
    digamma,
    digamma_remainder,
    remainder_slope,
)
from credo.numerics.special.incomplete import endless, gamma_tail, quantile_shift, scaled_exp
from credo.numerics.special.tails import CDF, SF
from credo.statistics.dataset import Observations


@jitable
def _log_density(x: Value, shape: Value, rate: Value) -> Value:
    log_x = log(x)
    result = gamma_kernel(shape, product_gap(x, rate, shape, shape), log_x + log(rate)) - log_x
    if anywhere(x <= 0.0):
        at_zero = where(shape == 1.0, log(rate), (1.0 - shape) * math.inf)
        return where(x < 0.0, -math.inf, where(x == 0.0, at_zero, result))
    return result


@jitable
def _tail(x: Value, shape: Value, rate: Value, wanted: Value) -> Value:
    x = at_least(x, 0.0)
    gap = product_gap(x, rate, shape, shape)
    return gamma_tail(shape, x * rate, gap, log(x) + log(rate), wanted)


def gamma_shift(level: Value, shape: Value, given: Value) -> Value:
    """The log of a gamma's quantile over its mean."""
    return quantile_shift(level, shape, endless(shape), given)


@jitable
def _candidate(first: Value, second: Value, alpha: Value) -> Value:
    """Marsaglia and Tsang's proposal from two uniforms, or 0 if it is rejected."""
    d = alpha - 1.0 / 3.0
    z = normal_quantile(first, 0.0, 1.0, CDF)
    root = 1.0 + z / (3.0 * sqrt(d))
    cube = root * root * root
    return where(log(second) < 0.5 * z * z + d * (1.0 - cube + log(cube)), d * cube, 0.0)


def many_gamma_draws(rng: "np.random.Generator", alpha: float, shape: Shape) -> Value:
    """Draws from Gamma(alpha, rate=1), with the first try at each made in a compiled loop."""
    if not 1 <= alpha <= 1e6:
        return rng.standard_gamma(alpha, shape)
    draws = evaluate(_candidate, rng.random(shape), rng.random(shape), alpha)
    rejected = np.flatnonzero(draws == 0)
    draws[rejected] = rng.standard_gamma(alpha, len(rejected))
    return draws


def log_gamma_draws(rng: "np.random.Generator", alpha: Value, shape: Shape) -> Value:
    """The logs of draws from Gamma(alpha, rate=1), as those of shape + 1 times a uniform's root."""
    return np.log(rng.standard_gamma(alpha + 1, shape)) - rng.standard_exponential(shape) / alpha


def gamma_kl(shape: Value, rate: Value, other_shape: Value, other_rate: Value) -> Value:
    """The divergence between gammas, in terms that stay small when the shapes are large."""
    log_ratio = np.log(other_rate / rate * (shape / other_shape))
    apart = other_shape * evaluate(log_shortfall, np.expm1(log_ratio), log_ratio)
    peaks = evaluate(gamma_peak, shape) - evaluate(gamma_peak, other_shape)
    return apart + peaks + (other_shape - shape) * evaluate(digamma_remainder, shape)


@jitable
def shortfall_term(gap: Value, log_ratio: Value, spread: Value) -> Value:
    """``log_shortfall``, as exactly as its mean needs, over gaps whose sd is ``spread``."""
    if anywhere(spread < 0.1):
        return log_shortfall(gap, log_ratio)
    return gap - log_ratio


@jitable
def _shortfall(x: Value, mean: Value, sd: Value) -> Value:
    return shortfall_term((x - mean) / mean, log(x) - log(mean), sd / mean)


def _free_shape(shortfall: float) -> float:
    """Where ``digamma_remainder`` is this. It is nearly linear in 1 / shape, so Newton is quick."""
    shape, step = 0.5 / shortfall, 1.0
    while abs(step) > 1e-8:
        step = (shortfall - digamma_remainder(shape)) / remainder_slope(shape)
        shape /= 1 + step
    return shape


def estimate_gamma(
    data: Observations, shape: float | None, rate: float | None
) -> tuple[float, float]:
    """The shape and the rate, from the mean and from log mean - mean log."""
    mean = data.moments.mean
    if shape is None:
        # Taken about the mean, the difference of logs survives data that are nearly constant.
        shortfall = data.average(_shortfall, mean, data.moments.sd)
        if rate is None:
            shape = _free_shape(shortfall)
        else:
            mean_log = math.log(mean) + math.log(rate) - shortfall
            shape = positive_crossing(lambda a: digamma(a) - mean_log, max(mean * rate, 1.0))
    return shape, shape / mean if rate is None else rate


def shape_between(low: float, high: float, tail: float) -> float:
    """The shape of the gamma whose equal-tailed interval has ends in this ratio."""
    spread = math.log1p((high - low) / low) if high < 2 * low else math.log(high) - math.log(low)

    def excess(shape: float) -> float:
        ends = [gamma_shift(tail, shape, given) for given in (CDF, SF)]
        return float(spread - (ends[1] - ends[0]))

    return positive_crossing(excess, 1.0)


class Gamma(Parametric):
    """The gamma distribution, with density ∝ x^(shape - 1) exp(-rate x). ``scale`` is 1 / rate.

    >>> round(Gamma(3, rate=2).logsf(450), 9)
    -887.086135434
    """

    _light_tailed = _exponential_family = True
    parameters: ClassVar = {"shape": POSITIVE, "rate": POSITIVE}
    _formulas = Formulas(_log_density, _tail)
    observable = POSITIVE
    support = (0.0, math.inf)
    _fit_keywords: ClassVar = {"scale": POSITIVE}
    shape: Value
    rate: Value

    def __init__(
        self, shape: ArrayLike, *, rate: ArrayLike | None = None, scale: ArrayLike | None = None
    ) -> None:
        if scale is not None or rate is None:
            one_of("Gamma", rate=rate, scale=scale)
            rate = 1 / POSITIVE.check("Gamma", "scale", scale)
        super().__init__(shape, rate)

    @moment
    def scale(self) -> Value:
        return 1 / self.rate

    @moment
    def mean(self) -> Value:
        return self.shape / self.rate

    def _mean_between(self, low: Value, high: Value, log_mass: Value) -> Value:
        return self._by_size_bias(Gamma(self.shape + 1, rate=self.rate), low, high, log_mass)

    @moment
    def sd(self) -> Value:
        return np.sqrt(self.shape) / self.rate

    @moment
    def mode(self) -> Value:
        return np.maximum(self.shape - 1, 0.0) / self.rate

    @moment
    def mean_log(self) -> Value:
        """E[log X]."""
        return evaluate(digamma, self.shape) - np.log(self.rate)

    def _entropy(self) -> Value:
        rest = (self.shape - 1) * evaluate(digamma_remainder, self.shape)
        return np.log(self.shape) - np.log(self.rate) - evaluate(gamma_peak, self.shape) + rest

    def _kl(self, other: Self) -> Value:
        return gamma_kl(self.shape, self.rate, other.shape, other.rate)

    def _traced(self, x: Value) -> Value:
        ratio, peak = x * self.rate / self.shape, 0.5 * log(self.shape) - LOG_ROOT_TWO_PI
        fall = self.shape * (ratio - 1.0 - log(ratio))
        return peak - traceable.stirling_remainder(self.shape) - fall - log(x)

    def _derivatives(self, x: Value) -> Derivatives:
        ratio = (self.shape - 1) / x
        return ratio - self.rate, -ratio / x

    def _inverse(self, level: Value, given: Value) -> Value:
        return evaluate(scaled_exp, self.shape / self.rate, gamma_shift(level, self.shape, given))

    def _draw(self, rng: "np.random.Generator", shape: Shape) -> Value:
        return rng.standard_gamma(self.shape, shape) / self.rate

    def _bulk_sampler(self) -> Sampler:
        return lambda rng, shape: many_gamma_draws(rng, self.shape, shape) / self.rate

    def sample_log(self, size: int | Shape | None = None, rng: Seed = None) -> Value:
        """The logs of random draws, which are exact where a small shape rounds draws to 0."""
        logs = log_gamma_draws(generator(rng), self.shape, self._draw_shape(size))
        return plain(logs - np.log(self.rate))

    @classmethod
    def _fit(cls, data: Observations, **fixed: Value) -> Self:
        shape = fixed.pop("shape", None)
        rate = cls(1, **fixed).rate if fixed else None
        if shape is None and rate is None:
            cls._require_spread(data)
        shape, rate = estimate_gamma(data, shape, rate)
        return cls(shape, rate=rate)

    @classmethod
    def _between(cls, low: float, high: float, tail: float, **fixed: float) -> Self:
        shape = shape_between(low, high, tail)
        return cls(shape, rate=cls(shape, rate=1).quantile(tail, upper=True) / high)
