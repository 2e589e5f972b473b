"""The binomial distribution."""

import math
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from credo.distributions.core.base import Shape, derived, moment
from credo.distributions.core.counting import CountFamily, clip_tail, count_kl, only_counts
from credo.distributions.core.domains import COUNT, PROBABILITY, Interval
from credo.distributions.core.family import Formulas
from credo.distributions.counts.poisson import Poisson
from credo.errors import FitError
from credo.numerics.arrays import Floats
from credo.numerics.autodiff import functions as traceable
from credo.numerics.compiling import jitable
from credo.numerics.elementwise import evaluate
from credo.numerics.optimize.roots import first_whole
from credo.numerics.primitives import Value, at_least, at_most, floor, log, log1p, where
from credo.numerics.special.deviance import beta_gap, beta_kernel, log_shortfall
from credo.numerics.special.incomplete import beta_tail
from credo.statistics.dataset import Observations


@jitable
def binomial_log_mass(k: Value, rest: Value, gap: Value, log_p: Value, log_q: Value) -> Value:
    """The log mass of k successes and ``rest`` failures, given (k + rest) p - k."""
    wins, losses = at_least(k, 1.0), at_least(rest, 1.0)
    inside = beta_kernel(wins, losses, gap, log_p, log_q) + log(1.0 / wins + 1.0 / losses)
    edge = where(k == 0.0, where(rest == 0.0, 0.0, rest * log_q), k * log_p) + 0.0
    return where((k == 0.0) | (rest == 0.0), edge, inside)


@jitable
def _log_mass(k: Value, n: Value, p: Value) -> Value:
    gap = beta_gap(k, n - k, p, 1.0 - p)
    return only_counts(k, n, binomial_log_mass(k, n - k, gap, log(p), log1p(-p)))


@jitable
def _tail(x: Value, n: Value, p: Value, wanted: Value) -> Value:
    k = floor(at_least(at_most(x, n - 1.0), 0.0))
    a, b = k + 1.0, at_least(n - k, 1.0)
    inside = beta_tail(a, b, p, 1.0 - p, beta_gap(a, b, p, 1.0 - p), log(p), log1p(-p), -wanted)
    return clip_tail(x, n, inside, wanted)


def log_choose(n: Value, k: Value) -> Value:
    """The log of the binomial coefficient, for tracing."""
    log_gamma = traceable.log_gamma
    return log_gamma(n + 1.0) - log_gamma(k + 1.0) - log_gamma(n - k + 1.0)


def binomial_kl(n: Value, p: Value, other_p: Value) -> Value:
    """The divergence between binomials of one n."""
    both = count_kl(p, other_p, other_p - p) + count_kl(1 - p, 1 - other_p, p - other_p)
    return np.where(n == 0, 0.0, n * both)


def successes(data: Observations, n: Value, user: str) -> tuple[Floats, Value, Floats]:
    """Successes, their trials and their shares of the weight, once none exceeds its trials."""
    if np.ndim(n):
        rows = data.beside(n, "n")
        counts, n, weights = rows.x, rows.given, rows.counts
        rows.require(
            counts <= n,
            f"To fit {user}, no value may exceed its n",
            lambda row: f"one is {counts[row]:.15g} successes in {n[row]:.15g} trials",
        )
    else:
        data.require(Interval(f"at most n = {n:.15g}", 0.0, n, closed=(True, True)), user)
        counts, weights = data.tally
    if not np.any(n):
        raise FitError(f"{user} cannot be fitted, as there are no trials. Give an n above 0.")
    return counts, n, weights / weights.sum()


def _estimate_trials(data: Observations, p: float | None) -> float:
    """The whole n with the highest likelihood, at a fixed p or at the best p for each n."""
    (counts, weights), mean = data.tally, data.moments.mean
    shares, most = weights / weights.sum(), float(counts[-1])

    def falls_after(n: float) -> bool:
        """Whether n + 1 does no better, by terms that keep their digits at a large n."""
        gaps = (mean - counts) / (n + 1 - mean)
        uneven = shares @ evaluate(log_shortfall, gaps, np.log1p(gaps))
        if p is not None:
            return bool(uneven - math.log1p(-mean / (n + 1)) + log1p(-p) <= 0)
        return bool(uneven <= count_kl(n - mean, n - mean + 1, 1.0) - count_kl(n, n + 1, 1.0))

    return float(first_whole(falls_after, most, most, 2.0**53))


class Binomial(CountFamily):
    """The number of successes in ``n`` trials, each with probability ``p``.

    Give ``fit`` the ``n``, as one number or one for each row. Left out, it is estimated too.

    >>> round(Binomial(4e9, 0.25).cdf(1e9), 12)
    0.500008497599
    """

    _exponential_family = True
    parameters: ClassVar = {"n": COUNT, "p": PROBABILITY}
    _formulas = Formulas(_log_mass, _tail)
    n: Value
    p: Value

    def __init__(self, n: ArrayLike, p: ArrayLike) -> None:
        super().__init__(n, p)

    @derived
    def support(self) -> tuple[Value, Value]:
        return where(self.p == 1, self.n, 0.0), where(self.p == 0, 0.0, self.n)

    @moment
    def mean(self) -> Value:
        return self.n * self.p

    @moment
    def var(self) -> Value:
        return self.mean * (1 - self.p)

    @moment
    def mode(self) -> Value:
        return at_most(floor((self.n + 1) * self.p), self.n)

    def _kl(self, other: Self) -> Value | None:
        return binomial_kl(self.n, self.p, other.p) if np.all(self.n == other.n) else None

    def _traced(self, x: Value) -> Value:
        return log_choose(self.n, x) + x * log(self.p) + (self.n - x) * log1p(-self.p)

    def _draw_by_numpy(self, rng: "np.random.Generator", shape: Shape) -> Value:
        return rng.binomial(np.asarray(self.n, dtype=np.int64), self.p, shape)

    @classmethod
    def _fit(cls, data: Observations, **fixed: Value) -> Any:
        n, p, moments = fixed.get("n"), fixed.get("p"), data.moments
        if n is None:
            if p == 0 or not (p or moments.high):
                raise cls._no_maximum("no success says nothing of n", "Give n.")
            if p is None and moments.var >= moments.mean * (1 - 1e-12):
                note = "The likelihood is highest as n grows without limit, which is a Poisson."
                return Poisson(moments.mean)._noted(note)
            n = _estimate_trials(data, p)
        if p is None or n is fixed.get("n"):
            counts, trials, shares = successes(data, n, "Binomial")
            p = min(shares @ counts / np.sum(shares * trials), 1.0) if p is None else p
        return cls(n, p)
