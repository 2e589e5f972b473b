"""The negative binomial distribution."""

import math
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from credo.distributions.core.base import Shape, derived, moment, one_of
from credo.distributions.core.counting import LARGEST_COUNT, CountFamily, clip_tail, only_counts
from credo.distributions.core.domains import NON_NEGATIVE, POSITIVE, POSITIVE_OR_INFINITE, Interval
from credo.distributions.core.family import Formulas
from credo.numerics.arrays import frozen
from credo.numerics.autodiff import functions as traceable
from credo.numerics.compiling import jitable
from credo.numerics.elementwise import evaluate
from credo.numerics.optimize.roots import positive_crossing
from credo.numerics.primitives import Value, at_least, at_most, floor, log, log1p, where
from credo.numerics.special.deviance import beta_gap, beta_kernel, log_shortfall
from credo.numerics.special.gamma import digamma_rise, remainder_fall
from credo.numerics.special.incomplete import beta_tail, endless
from credo.statistics.dataset import Observations


@jitable
def _logs(p: Value, q: Value) -> tuple[Value, Value]:
    """The logs of p and of q = 1 - p, from whichever is the smaller, as that one is exact."""
    low = p <= q
    small = where(low, p, q)
    log_small, log_large = log(small), log1p(-small)
    return where(low, log_small, log_large), where(low, log_large, log_small)


@jitable
def _log_mass(k: Value, r: Value, p: Value, q: Value) -> Value:
    count = at_least(k, 1.0)
    log_p, log_q = _logs(p, q)
    inside = beta_kernel(r, count, beta_gap(r, count, p, q), log_p, log_q) - log(count)
    return only_counts(k, LARGEST_COUNT, where(k == 0.0, r * log_p + 0.0, inside))


@jitable
def _tail(x: Value, r: Value, p: Value, q: Value, wanted: Value) -> Value:
    b = floor(at_most(at_least(x, 0.0), 1e300)) + 1.0
    log_p, log_q = _logs(p, q)
    inside = beta_tail(r, b, p, q, beta_gap(r, b, p, q), log_p, log_q, wanted)
    return clip_tail(x, math.inf, inside, wanted)


def _estimate_size(data: Observations, p: float | None, mean: float | None) -> float:
    """The r with the highest likelihood at a fixed p, or else at a mean, or infinity."""
    (counts, weights), moments = data.tally, data.moments
    shares = weights / weights.sum()
    if p is not None:
        return positive_crossing(
            lambda r: -math.log(p) - shares @ evaluate(digamma_rise, r, counts), 1.0
        )
    centre = moments.mean if mean is None else mean
    # The slope of the likelihood in 1 / r, at 0.
    excess = moments.var + moments.distance(centre) ** 2 - moments.mean
    if excess <= 1e-7 * min(centre, centre * centre):
        return math.inf

    def falling(r: float) -> float:
        # The score, with its leading terms cancelled on paper.
        gaps = (counts - centre) / (r + centre)
        uneven = evaluate(log_shortfall, gaps, np.log(r + counts) - math.log(r + centre))
        return float(shares @ (uneven - evaluate(remainder_fall, r, counts)))

    return positive_crossing(falling, centre * centre / excess)


class NegativeBinomial(CountFamily):
    """The failures before success number ``r``, where each trial succeeds with probability ``p``.

    Give ``mean=`` in place of p for a variance of mean + mean² / r. Then r may be infinite, which
    is the Poisson, and what ``fit`` returns, with a note, for data with no extra spread.

    >>> NegativeBinomial(2, mean=6).p
    0.25
    """

    parameters: ClassVar = {
        "r": POSITIVE,
        "p": Interval("above 0 and at most 1", 0.0, 1.0, closed=(False, True)),
    }
    _formulas = Formulas(_log_mass, _tail)
    _fit_keywords: ClassVar = {"mean": NON_NEGATIVE}
    r: Value
    p: Value
    # r and p as the formulas take them, with 1 - p, which has more digits when a mean is given.
    _terms: tuple[Value, Value, Value]
    _by_mean = False

    def __init__(
        self, r: ArrayLike, p: ArrayLike | None = None, *, mean: ArrayLike | None = None
    ) -> None:
        if mean is None and p is not None:
            super().__init__(r, p)
            self._set(_terms=(self.r, self.p, 1.0 - self.p))
            return
        one_of("NegativeBinomial", p=p, mean=mean)
        r = POSITIVE_OR_INFINITE.check("NegativeBinomial", "r", r)
        mean = NON_NEGATIVE.check("NegativeBinomial", "mean", mean)
        self._set_batch({"r": np.shape(r), "mean": np.shape(mean)})
        size = at_most(r, endless(mean))
        p = size / (size + mean)
        if self.batch_shape:
            p, mean = frozen(p), np.broadcast_to(mean, self.batch_shape)
        self._set(r=r, p=p, mean=mean, _terms=(size, p, mean / (size + mean)), _by_mean=True)

    def _arguments(self) -> dict[str, Value]:
        return {"r": self.r, "mean": self.mean} if self._by_mean else super()._arguments()

    @derived
    def support(self) -> tuple[Value, Value]:
        return 0.0, where(self._terms[2] > 0, math.inf, 0.0)

    @moment
    def mean(self) -> Value:
        return self.r * (1 - self.p) / self.p

    def _mean_between(self, low: Value, high: Value, log_mass: Value) -> Value:
        biased = NegativeBinomial(self.r + 1, mean=self.mean * (1 + 1 / self.r))
        return self._by_size_bias(biased, low - 1, high - 1, log_mass)

    @moment
    def var(self) -> Value:
        return self.mean / self.p

    @moment
    def sd(self) -> Value:
        return np.sqrt(self.mean) / np.sqrt(self.p)

    @moment
    def mode(self) -> Value:
        return floor(at_least(self.mean * (1 - 1 / self.r), 0.0))

    def _traced(self, x: Value) -> Value:
        # log Γ(x + r) - log Γ(r) in Stirling's form, whose large terms cancel on paper.
        (r, p, q), remainder = self._terms, traceable.stirling_remainder
        rise = (x + r - 0.5) * log1p(x / r) + remainder(x + r) - remainder(r)
        return rise + x * log(r * q) - r * log1p(q / p) - x - traceable.log_gamma(x + 1.0)

    def _draw_by_numpy(self, rng: "np.random.Generator", shape: Shape) -> Value:
        r, p, q = self._terms
        return np.asarray(rng.poisson(np.minimum(rng.standard_gamma(r, shape) * (q / p), 9e18)))

    @classmethod
    def _fit(cls, data: Observations, **fixed: Value) -> Self:
        r, p, mean = fixed.get("r"), fixed.get("p"), fixed.get("mean")
        if r is None:
            if p == 1 or mean == 0:
                raise cls._no_maximum("every count is then 0, whatever r is", "Fix r too.")
            if data.moments.high == 0 and fixed:
                raise cls._no_maximum("every value is 0, which drives r to 0")
            r = _estimate_size(data, p, mean)
        fitted = cls(r, p, mean=data.moments.mean if p is None and mean is None else mean)
        if r == math.inf:
            return fitted._noted(
                "The likelihood is highest as r grows without limit, which is a Poisson."
            )
        return fitted
