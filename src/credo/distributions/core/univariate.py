"""Distributions of one number: tails, quantiles and what follows from them."""

import math
from abc import abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from credo.distributions.core.base import Distribution, Shape, moment, plain
from credo.distributions.core.domains import NUMBERS
from credo.errors import DataError, FitError, ParameterError
from credo.numerics.arrays import Floats, as_numbers, first_fault, tails
from credo.numerics.integrate.quadrature import gauss_legendre
from credo.numerics.primitives import Value, anywhere, at_most, floor, where
from credo.numerics.special.ordinary import completed
from credo.numerics.special.tails import CDF, LOG_CDF, LOG_SF, SF, log_complement

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from credo.display.summary import Summary

_FEW_VALUES = 64


class Univariate(Distribution):
    """A distribution of one number, which is continuous or else takes whole values.

    A family supplies its log density, one function for its tails and one for their inverse (see
    ``numerics.special.tails``), and its moments. A moment that diverges is infinite, and one
    with no value is NaN. ``support`` holds the least and the greatest possible value.
    """

    discrete = False
    support: Any = (-math.inf, math.inf)
    mean: Any
    sd: Any
    mode: Any

    @abstractmethod
    def _logpdf(self, x: Value) -> Value:
        """``logpdf``, for a float or an array of doubles."""

    @abstractmethod
    def _tail(self, x: Value, wanted: float) -> Value:
        """The ``wanted`` view of the tail at x."""

    @abstractmethod
    def _inverse(self, level: Value, given: Value) -> Value:
        """The x at which the ``given`` view of the tail reaches ``level``."""

    def _side_tail(self, x: Value, side: Value) -> Value:
        """The log of the lower tail where ``side`` is positive, and elsewhere of the upper."""
        if not (anywhere(side > 0) and anywhere(side < 0)):
            return self._tail(x, LOG_CDF if anywhere(side > 0) else LOG_SF)
        return np.where(side > 0, self._tail(x, LOG_CDF), self._tail(x, LOG_SF))

    def _derivatives(self, x: Value) -> tuple[Value, Value]:
        raise ParameterError(f"{type(self).__name__} takes whole values, so it has no derivatives.")

    def _points(self, x: Any, name: str = "x") -> Value:
        if type(x) in NUMBERS:
            return float(x) + 0.0
        points = as_numbers(name, x, DataError)
        if self.batch_shape and points.shape != self.batch_shape:
            try:
                np.broadcast_shapes(points.shape, self.batch_shape)
            except ValueError:
                raise DataError(
                    f"{name} has shape {points.shape}, which does not broadcast with the shape "
                    f"{self.batch_shape} of {type(self).__name__}'s parameters."
                ) from None
        return points if points.ndim else float(points)

    def logpdf(self, x: Any) -> Value:
        result = self._logpdf(x if type(x) is float else self._points(x))
        return result if type(result) is float else plain(result)

    def logpmf(self, x: Any) -> Value:
        """The log of the probability of the whole number x."""
        if not self.discrete:
            raise ParameterError(f"{type(self).__name__} is continuous. Use logpdf or pdf.")
        return self.logpdf(x)

    def pmf(self, x: Any) -> Value:
        """The probability of the whole number x."""
        return plain(np.exp(self.logpmf(x)))

    def derivatives(self, x: Any) -> tuple[Value, Value]:
        """The first and second derivatives of the log density, at an x within the support."""
        points = np.asarray(self._points(x))
        with np.errstate(all="ignore"):
            first, second = self._derivatives(points)
        zeros = np.zeros(np.broadcast_shapes(points.shape, self.batch_shape))
        return plain(first + zeros), plain(second + zeros)

    def cdf(self, x: Any) -> Value:
        """P(X ≤ x)."""
        return plain(self._tail(self._points(x), CDF))

    def sf(self, x: Any) -> Value:
        """P(X > x), which keeps its digits where 1 - cdf would lose them."""
        return plain(self._tail(self._points(x), SF))

    def logcdf(self, x: Any) -> Value:
        """log P(X ≤ x), even where the probability underflows or rounds to 1."""
        return plain(self._tail(self._points(x), LOG_CDF))

    def logsf(self, x: Any) -> Value:
        """log P(X > x), even where the probability underflows or rounds to 1."""
        return plain(self._tail(self._points(x), LOG_SF))

    def quantile(self, q: Any, *, upper: bool = False) -> Value:
        """The least x with P(X ≤ x) ≥ q or, with ``upper``, the least with P(X > x) ≤ q."""
        q = self._points(q, "q")
        if (q < 0 or q > 1) if type(q) is float else q.size and not 0 <= q.min() <= q.max() <= 1:
            allowed = ~np.logical_or(q < 0, q > 1)
            if not allowed.all():
                raise ParameterError(f"q must lie between 0 and 1, not {first_fault(q, allowed)}.")
        return plain(self._inverse(q, SF if upper else CDF))

    def interval(self, prob: float = 0.95) -> tuple[Value, Value]:
        """The ends of the equal-tailed interval that holds ``prob``."""
        tail = tails(prob)[0]
        return self.quantile(tail), self.quantile(tail, upper=True)

    def probability(self, low: Any = -math.inf, high: Any = math.inf) -> Value:
        """P(low ≤ X ≤ high), accurate also for a narrow range or one far out in a tail."""
        low, high = self._points(low, "low"), self._points(high, "high")
        require_order(low, high, strict=False)
        return plain(np.exp(self._log_between(self._just_below(low), high)))

    def _just_below(self, x: Value) -> Value:
        """The point whose upper tail starts with x itself."""
        return -floor(-x) - 1.0 if self.discrete else x

    @np.errstate(all="ignore")
    def _log_between(self, low: Value, high: Value) -> Value:
        """log P(low < X ≤ high)."""
        below, above = self._tail(high, LOG_CDF), self._tail(low, LOG_SF)
        # Subtracting two tails near 1 cancels, so subtract on the side where they are small.
        left = below < above
        whole, other = where(left, below, above), where(left, above, below)
        part = log_complement(other)
        if anywhere(lost := other > -1e-290):  # The complement underflows.
            exact = self._side_tail(where(left, low, high), where(left, 1.0, -1.0))
            part = where(lost, exact, part)
        kept = log_complement(at_most(part - whole, 0.0))
        empty = floor(low) >= floor(high) if self.discrete else low >= high
        result = where(empty | (whole == -math.inf), -math.inf, whole + kept)
        if not anywhere(narrow := (kept < -5) & (low < high)):
            return result
        parts = low, high, whole, kept, np.asarray(result)
        if self.batch_shape or not np.ndim(result):
            return np.where(narrow, self._log_narrow(*parts), result)
        return completed(np.where(narrow, math.nan, result), self._log_narrow, *parts)

    def _log_narrow(
        self, low: Value, high: Value, whole: Value, kept: Value, result: Floats
    ) -> Value:
        """A better ``result``, for a range that keeps little of the ``whole`` tail."""
        if self.discrete:
            k = np.floor(low) + np.arange(1, _FEW_VALUES + 1).reshape(-1, *[1] * result.ndim)
            direct = np.logaddexp.reduce(np.where(k <= high, self._logpdf(k), -math.inf))
            return np.where(high - low <= _FEW_VALUES - 1, direct, result)
        # The tails still cancel, so integrate the density. A density that is too rough for this
        # shows itself by differing from the subtraction by more than that one's rounding.
        nodes, weights = (v.reshape(-1, *[1] * result.ndim) for v in gauss_legendre(8))
        half = 0.5 * (high - low)
        heights = self._logpdf(low + half * (1 + nodes)) + np.log(weights)
        direct = np.logaddexp.reduce(heights) + np.log(half)
        agrees = abs(np.exp(direct - whole) - np.exp(kept)) < 1e-14 * (1 - whole)
        return np.where(agrees, direct, result)

    @moment
    def var(self) -> Value:
        return self.sd * self.sd

    @moment
    def cov(self) -> Value:
        """The variance, under the name that vectors use."""
        return self.var

    @moment
    def median(self) -> Value:
        return self._inverse(0.5, CDF)

    def expect(self, f: Callable[[Any], Any]) -> Value:
        """E[f(X)], by adaptive quadrature or by a sum. It is infinite or NaN where it diverges.

        >>> import credo
        >>> round(credo.Normal(0, 2).expect(lambda x: x**4), 9)
        48.0
        """
        from credo.distributions.core.expectation import vectorised

        return plain(self._expect(vectorised(f, self.discrete), self.batch_shape))

    def _expect(self, f: Callable[[Floats], Floats], shape: Shape) -> Value:
        """E[f(X)], where f takes and gives arrays with points on an axis before ``shape``."""
        from credo.distributions.core import expectation

        return (expectation.by_sum if self.discrete else expectation.by_quadrature)(self, f, shape)

    @np.errstate(all="ignore")
    def entropy(self) -> Value:
        """-E[log density], in nats."""
        value = self._entropy()
        return value + np.zeros(self.batch_shape) if self.batch_shape else float(value)

    def _entropy(self) -> Value:
        return self._expect_smooth(lambda x: -self._logpdf(x), self.batch_shape)

    def _expect_smooth(self, f: Callable[[Floats], Floats], shape: Shape) -> Value:
        """``_expect`` for an f as smooth as the density, for which a long sum can be thinned."""
        from credo.distributions.core.expectation import by_thinned_sum

        return by_thinned_sum(self, f, shape) if self.discrete else self._expect(f, shape)

    def _likely(self, depth: float) -> tuple[float, Floats] | None:
        """The first whole number whose mass may pass exp(-depth), and the log masses from there.

        It is None unless they are few, and the distribution has a quick way to them.
        """
        return None

    def _peaks(self) -> list[Value]:
        """Whole numbers near which the mass may change quickly, beside the ends of the support."""
        return [self.mode]

    def kl(self, other: "Univariate") -> Value:
        """The Kullback-Leibler divergence E[log p(X) - log q(X)] of ``other``, q, from this p."""
        if not isinstance(other, Univariate) or other.discrete != self.discrete:
            kind = "discrete" if self.discrete else "continuous"
            raise ParameterError(f"kl needs another {kind} distribution of one number: {other!r}.")
        self._points(np.zeros(other.batch_shape), "other")
        shape = np.broadcast_shapes(self.batch_shape, other.batch_shape)
        with np.errstate(all="ignore"):
            value = self._kl(other) if type(other) is type(self) else None
            if value is None:
                value = self._numerical_kl(other, shape)
                (low, high), (other_low, other_high) = self.support, other.support
                value = np.where((low < other_low) | (high > other_high), math.inf, value)
            return plain(np.maximum(value, np.zeros(shape)))

    def _numerical_kl(self, other: "Univariate", shape: Shape) -> Value:
        try:
            return self._expect_smooth(lambda x: self._logpdf(x) - other._logpdf(x), shape)
        except FitError:  # A pole of this density is beyond the quadrature, but not its entropy.
            return -self._entropy() - self._expect_smooth(other._logpdf, shape)

    def _kl(self, other: Any) -> Value | None:
        """The divergence of another of the same family, if it has a closed form."""
        return None

    def _draw(self, rng: "np.random.Generator", shape: Shape) -> Value:
        return self._draw_by_inversion(rng, shape)

    def _draw_by_inversion(self, rng: "np.random.Generator", shape: Shape) -> Value:
        """The general way, and the quickest for many draws wherever the quantile is cheap."""
        levels = rng.random(shape)
        if not levels.min(initial=1):
            levels[levels == 0] = 2.0**-54
        draws = np.asarray(self._inverse(levels, CDF))
        whole = self.discrete and np.all(self._inverse(2.0**-54, SF) < 2**62)
        return draws.astype(np.int64) if whole else draws

    def summary(self) -> "Summary":
        """The moments and the main quantiles."""
        from credo.distributions.core.univariate_display import summarise

        return summarise(self)

    def plot(self, data: Any = None, *, weights: Any = None, ax: "Axes | None" = None) -> "Axes":
        """Draw the density or the mass, over a histogram of ``data`` if there is any."""
        from credo.distributions.core.univariate_display import plot

        return plot(self, data, weights, ax)


def require_order(low: Value, high: Value, strict: bool = True) -> None:
    """Refuse a ``low`` above its ``high``, or also one equal to it."""
    wrong = low >= high if strict else low > high
    if wrong is not False and np.any(wrong):
        allowed = ~np.asarray(wrong)
        raise ParameterError(
            f"low must be {'below' if strict else 'at most'} high, but low is "
            f"{first_fault(low, allowed)} and high is {first_fault(high, allowed)}."
        )


def where_defined(condition: Value, value: Callable[[], Value], otherwise: Value) -> Value:
    """A moment that exists only under a condition, outside which its formula may divide by 0."""
    return where(condition, value(), otherwise) if np.any(condition) else otherwise
