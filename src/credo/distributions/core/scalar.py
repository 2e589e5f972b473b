"""The density, tails and quantiles of one number, on which its integrals and plots are built."""

import math
from abc import abstractmethod
from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from credo.distributions.core.base import Proper, moment, plain
from credo.errors import DataError, ParameterError
from credo.numerics.arrays import Floats, as_numbers, first_fault, tails
from credo.numerics.integrate.quadrature import gauss_legendre
from credo.numerics.primitives import Symbolic, Value, anywhere, at_most, floor, where
from credo.numerics.special.tails import CDF, LOG_CDF, LOG_SF, SF, log_complement

Derivatives: TypeAlias = tuple[Value, Value]
"""A function's first and second derivatives."""

_FEW_VALUES = 64


class Scalar(Proper):
    """A distribution of one number, which is continuous or else takes whole values.

    A family supplies its log density, one function for its tails and one for their inverse (see
    ``numerics.special.tails``), and its moments. ``support`` holds the least and the greatest
    possible value.
    """

    support: tuple[Value, Value] = (-math.inf, math.inf)
    _whole = True  # Only a table of values can be discrete without being whole.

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

    def _derivatives(self, x: Value) -> Derivatives:
        """Those of the log density, as a prior needs them.

        x is an array within the support, and is not checked. Each result broadcasts with it.
        """
        raise ParameterError(f"{type(self).__name__} takes whole values, so it has no derivatives.")

    def _traces(self, x: object) -> bool:
        """Whether x or a parameter is a symbol, for which ``logpdf`` gives a traced expression."""
        return isinstance(x, Symbolic)

    def _points(self, x: object, name: str = "x") -> Value:
        if isinstance(x, Symbolic):
            raise TypeError(f"A {type(self).__name__} has no traced density.")
        points = as_numbers(name, x, DataError)
        if self.batch_shape and points.shape != self.batch_shape:
            try:
                np.broadcast_shapes(points.shape, self.batch_shape)
            except ValueError:
                raise DataError(
                    f"{name} has shape {points.shape}, which does not broadcast with the shape "
                    f"{self.batch_shape} of {type(self).__name__}'s parameters."
                ) from None
        return points if points.ndim else float(points) + 0.0

    def logpdf(self, x: ArrayLike) -> Value:
        return plain(self._logpdf(self._points(x)))

    def derivatives(self, x: ArrayLike) -> tuple[Value, Value]:
        """The first and second derivatives of the log density, at an x within the support."""
        points = np.asarray(self._points(x))
        with np.errstate(all="ignore"):
            first, second = self._derivatives(points)
        zeros = np.zeros(np.broadcast_shapes(points.shape, self.batch_shape))
        return plain(first + zeros), plain(second + zeros)

    def cdf(self, x: ArrayLike) -> Value:
        """P(X ≤ x)."""
        return plain(self._tail(self._points(x), CDF))

    def sf(self, x: ArrayLike) -> Value:
        """P(X > x), which keeps its digits where 1 - cdf would lose them."""
        return plain(self._tail(self._points(x), SF))

    def logcdf(self, x: ArrayLike) -> Value:
        """log P(X ≤ x), even where the probability underflows or rounds to 1."""
        return plain(self._tail(self._points(x), LOG_CDF))

    def logsf(self, x: ArrayLike) -> Value:
        """log P(X > x), even where the probability underflows or rounds to 1."""
        return plain(self._tail(self._points(x), LOG_SF))

    def quantile(self, q: ArrayLike, *, upper: bool = False) -> Value:
        """The least x with P(X ≤ x) ≥ q or, with ``upper``, the least with P(X > x) ≤ q."""
        q = self._points(q, "q")
        if anywhere(wrong := (q < 0) | (q > 1)):
            fault = first_fault(q, ~np.asarray(wrong))
            raise ParameterError(f"q must lie between 0 and 1, not {fault}.")
        return plain(self._inverse(q, SF if upper else CDF))

    def interval(self, prob: float = 0.95) -> tuple[Value, Value]:
        """The ends of the equal-tailed interval that holds ``prob``."""
        tail = tails(prob)[0]
        return self.quantile(tail), self.quantile(tail, upper=True)

    @np.errstate(all="ignore")
    def hdi(self, prob: float = 0.95) -> tuple[Value, Value]:
        """The ends of the shortest interval that holds ``prob`` or, for counts, at least that.

        >>> import credo
        >>> [round(end, 4) for end in credo.Gamma(3, rate=1).hdi(0.9)]
        [0.4413, 5.4792]
        """
        rest, axes = 2 * tails(prob)[0], [1] * len(self.batch_shape)
        # The probability below the interval is sought on a grid, and then on ever finer ones.
        below = np.linspace(0, rest, 4097 if self.discrete else 65).reshape(-1, *axes)
        step = rest / 64
        for finer in range(1 if self.discrete else 9):
            low = self._inverse(below, CDF)
            left = self._tail(self._just_below(low), CDF) if self.discrete else below
            high = self._inverse((rest - left).clip(0), SF)
            cost = high - low
            if self.discrete:  # Of those as short, the one that holds the most.
                cost = (cost + 1e-200) * (1 + 1e-9 * (left + self._tail(high, SF)))
            elif finer:  # The width is level at its least, where the two densities cross.
                gap = self._logpdf(low) - self._logpdf(high)
                cost = np.where((gap[0] < 0) & (gap[-1] > 0), abs(gap), cost)
            best = np.where(np.isnan(cost), math.inf, cost).argmin(axis=0)[None]
            centre, low, high = (
                np.take_along_axis(np.broadcast_to(each, cost.shape), best, 0)[0]
                for each in (below, low, high)
            )
            below = (centre + np.linspace(-step, step, 33).reshape(-1, *axes)).clip(0, rest)
            step /= 16
        return plain(low), plain(high)

    def probability(self, low: ArrayLike = -math.inf, high: ArrayLike = math.inf) -> Value:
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
        if np.ndim(high) == 0 and high == math.inf:
            return self._tail(low, LOG_SF)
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
        return self._refined(result, narrow, self._log_narrow, low, high, whole, kept)

    def _refined(
        self, rough: Value, flags: Value, better: Callable[..., Value], *arguments: Value
    ) -> Value:
        """``rough``, with the costlier ``better(rough, *arguments)`` wherever it is flagged."""
        if self.batch_shape or not np.ndim(rough):
            return np.where(flags, better(np.asarray(rough), *arguments), rough)
        rough[flags] = better(*(each[flags] for each in np.broadcast_arrays(rough, *arguments)))
        return rough

    def _log_narrow(
        self, result: Floats, low: Value, high: Value, whole: Value, kept: Value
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

    def _peaks(self) -> list[Value]:
        """Whole numbers near which the mass may change quickly, beside the ends of the support."""
        return [self.mode]


def require_order(low: Value, high: Value, strict: bool = True) -> None:
    """Refuse a ``low`` above its ``high``, or also one equal to it."""
    wrong = low >= high if strict else low > high
    if not isinstance(wrong, Symbolic) and anywhere(wrong):
        allowed = ~np.asarray(wrong)
        raise ParameterError(
            f"low must be {'below' if strict else 'at most'} high, but low is "
            f"{first_fault(low, allowed)} and high is {first_fault(high, allowed)}."
        )
