"""The beta-binomial distribution."""

import math
from itertools import pairwise
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from credo.distributions.core.base import Shape, derived, moment, plain
from credo.distributions.core.counting import CountFamily, clip_tail, only_counts
from credo.distributions.core.domains import MIXED_TRIALS, POSITIVE
from credo.distributions.core.family import Formulas
from credo.distributions.counts.binomial import Binomial, binomial_log_mass, log_choose, successes
from credo.distributions.fitting.concentrations import Trials
from credo.errors import ParameterError
from credo.numerics.arrays import Floats
from credo.numerics.autodiff import functions as traceable
from credo.numerics.compiling import jitable
from credo.numerics.elementwise import evaluate
from credo.numerics.integrate.quadrature import summation_rule
from credo.numerics.primitives import Value, anywhere, at_least, at_most, floor, log1p, where
from credo.numerics.special.deviance import beta_kernel, beta_peak
from credo.numerics.special.tails import LOG_CDF, LOG_SF, view_tail
from credo.numerics.threads import ranges
from credo.statistics.dataset import Observations

_RANGES_AT_ONCE = 2048
_FEW_TRIALS = 1000
_NEARLY_CERTAIN = -0.05


@jitable
def _log_mass(k: Value, n: Value, a: Value, b: Value) -> Value:
    # Bayes' rule, as likelihood × prior / posterior, holds at any p. At the posterior's mean,
    # each of the three is in its saddle-point form, and nothing large cancels.
    wins = at_most(at_least(k, 0.0), n)
    losses, total = n - wins, a + b + n
    gap = losses * (a / total) - wins * (b / total)
    log_p, log_q = -log1p((b + losses) / (a + wins)), -log1p((a + wins) / (b + losses))
    likelihood = binomial_log_mass(wins, losses, gap, log_p, log_q)
    ratio = beta_kernel(a, b, -gap, log_p, log_q) - beta_peak(a + wins, b + losses)
    return only_counts(k, n, where(n == 0.0, 0.0 * k, likelihood + ratio))


def _log_sums(starts: Floats, stops: Floats, *parameters: Value) -> Floats:
    """The log of the mass from each start to before its stop, under each one's parameters."""
    sums = np.empty(len(starts))
    for first, last in ranges(len(sums), _RANGES_AT_ONCE):
        nodes, weights, owners = summation_rule(starts[first:last], stops[first:last])
        own = (value[first:last][owners] if np.ndim(value) else value for value in parameters)
        logs, tops = evaluate(_log_mass, nodes, *own), np.full(last - first, -math.inf)
        np.maximum.at(tops, owners, logs)
        totals = np.bincount(owners, weights * np.exp(logs - tops[owners]), len(tops))
        sums[first:last] = tops + np.log(totals)
    return sums


def _running(logs: Floats) -> tuple[Floats, Floats]:
    """At each break between terms, the log of the sum of those before and of those after."""
    return np.logaddexp.accumulate(logs[:-1]), np.logaddexp.accumulate(logs[:0:-1])[::-1]


def _log_tails(k: Floats, n: float, a: float, b: float) -> tuple[Floats, Floats]:
    """The logs of both tails at whole numbers below n, from one sweep along the support."""
    edges = np.unique(
        np.concatenate([[0.0, math.floor(n * (a / (a + b))), n + 1], np.ravel(k) + 1])
    )
    lower, upper = _running(_log_sums(edges[:-1], edges[1:], n, a, b))
    places = np.searchsorted(edges, k + 1) - 1
    return lower[places], upper[places]


def _batch_log_tails(k: Floats, n: Value, a: Value, b: Value) -> tuple[Floats, Floats]:
    """``_log_tails``, where each k has parameters of its own."""
    shape = np.broadcast(k, n, a, b).shape
    cut, n, a, b = (value.ravel() for value in np.broadcast_arrays(k + 1, n, a, b))
    middle = np.floor(n * (a / (a + b)))
    edges = (0 * cut, np.minimum(cut, middle), cut, np.maximum(cut, middle), n + 1)
    sums = [_log_sums(*ends, n, a, b).reshape(shape) for ends in pairwise(edges)]
    return np.logaddexp(*sums[:2]), np.logaddexp(*sums[2:])


class BetaBinomial(CountFamily):
    """The number of successes in ``n`` trials, whose shared probability comes from Beta(a, b).

    ``fit`` needs ``n``, as one number or one for each row. For data with no extra spread it
    returns the limit, a ``Binomial``, with a note.

    >>> round(BetaBinomial(20, 3e14, 7e14).logpdf(6), 12)
    -1.652141975093
    """

    parameters: ClassVar = {"n": MIXED_TRIALS, "a": POSITIVE, "b": POSITIVE}
    _formulas = Formulas(_log_mass)
    n: Value
    a: Value
    b: Value

    def __init__(self, n: ArrayLike, a: ArrayLike, b: ArrayLike) -> None:
        super().__init__(n, a, b)

    @derived
    def support(self) -> tuple[Value, Value]:
        return 0.0, self.n

    @moment
    def mean(self) -> Value:
        return self.n * (self.a / (self.a + self.b))

    @moment
    def var(self) -> Value:
        total = self.a + self.b
        return self.mean * (self.b / total) * ((total + self.n) / (total + 1))

    @moment
    def mode(self) -> Value:
        a, b = self.a, self.b
        inner = at_most(floor((self.n + 1) * np.divide(a - 1, a + b - 2)), self.n)
        return where((a > 1) & (b > 1), inner, where(a > b, self.n, 0.0))

    def _logpdf(self, k: Value) -> Value:
        result = super()._logpdf(k)
        certain = result > _NEARLY_CERTAIN
        if not anywhere(certain):
            return result
        # The log of a mass near 1 keeps its digits only as the complement of all the others.
        k, n, a, b = (
            np.broadcast_to(v, np.shape(result))[certain] for v in (k, self.n, self.a, self.b)
        )
        members = BetaBinomial(n, a, b) if self.batch_shape else self
        result = np.array(result)
        result[certain] = np.where(k == 0, members._tail(k, LOG_CDF), members._tail(k - 1, LOG_SF))
        return result

    @derived
    def _all_log_tails(self) -> tuple[Floats, Floats]:
        """From the ratios of masses, outward from the peak so that rounding stays in proportion."""
        k = np.arange(max(self.n, 1.0))
        steps = np.log((k + self.a) / (k + 1.0))
        steps -= np.log((k + self.b) / (k + 1.0))[::-1]
        peak = np.append(0.0, steps.cumsum()).argmax()
        logs = np.concatenate([-steps[:peak][::-1].cumsum()[::-1], [0.0], steps[peak:].cumsum()])
        return _running(logs - np.logaddexp.reduce(logs))

    @np.errstate(all="ignore")
    def _tail(self, k: Value, wanted: float) -> Value:
        if self._span(k) is not None:
            return super()._tail(k, wanted)
        whole = floor(at_least(where(k < self.n, k, self.n - 1), 0.0))
        if self.batch_shape:
            lower, upper = _batch_log_tails(whole, np.maximum(self.n, 1), self.a, self.b)
        elif self.n <= _FEW_TRIALS:
            lower, upper = (tail.take(np.intp(whole)) for tail in self._all_log_tails)
        else:
            lower, upper = _log_tails(whole, self.n, self.a, self.b)
        smaller = plain(where(k == k, where(lower < upper, lower, upper), math.nan))
        return clip_tail(
            k, self.n, view_tail(smaller, where(lower < upper, 1.0, -1.0), wanted), wanted
        )

    def _traced(self, x: Value) -> Value:
        (n, a, b), log_gamma = self._terms, traceable.log_gamma
        rises = log_gamma(a + x) - log_gamma(a) + log_gamma(b + n - x) - log_gamma(b)
        return rises - log_gamma(a + b + n) + log_gamma(a + b) + log_choose(n, x)

    def _draw_by_numpy(self, rng: "np.random.Generator", shape: Shape) -> Value:
        chances = rng.beta(self.a, self.b, shape)
        return rng.binomial(np.asarray(self.n, dtype=np.int64), chances, shape)

    @classmethod
    def _fit(cls, data: Observations, **fixed: Value) -> Any:
        if "n" not in fixed:
            raise ParameterError("BetaBinomial.fit needs the number of trials. Give n=.")
        n = fixed.pop("n")
        trials = Trials(*successes(data, n, "BetaBinomial"))
        if len(fixed) == 2:
            return cls(n, **fixed)
        if not 0 < trials.rate < 1:
            raise cls._no_maximum(
                f"every trial {'succeeded' if trials.rate else 'failed'}", "Fit a Binomial."
            )
        if "a" in fixed:
            return cls(n, fixed["a"], trials.mirrored().first_shape(fixed["a"]))
        if "b" in fixed:
            return cls(n, trials.first_shape(fixed["b"]), fixed["b"])
        if (spread := trials.overdispersed()) and trials.all_or_nothing():
            raise cls._no_maximum(
                "each row is all successes or all failures, which drives a and b to 0"
            )
        if spread and (shapes := trials.shapes()) is not None:
            return cls(n, *shapes)
        note = "The likelihood is highest as a and b grow without limit, which is a binomial."
        return Binomial(n, trials.rate)._noted(note)
