"""A distribution kept to a range."""

import math
from collections.abc import Callable
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from credo.distributions.continuous.normal import Normal, normal_log_density
from credo.distributions.core.base import Sampler, Shape, derived, moment, plain
from credo.distributions.core.counting import whole_quantile
from credo.distributions.core.domains import REAL_OR_INFINITE
from credo.distributions.core.scalar import Derivatives, require_order
from credo.distributions.core.univariate import Univariate
from credo.distributions.derived.compound import Compound, require_univariate
from credo.errors import ParameterError
from credo.numerics.arrays import Floats, first_fault
from credo.numerics.compiling import jitable
from credo.numerics.elementwise import evaluate
from credo.numerics.primitives import Value, anywhere, at_least, at_most, exp, log1p, sqrt, where
from credo.numerics.special.tails import (
    LOG_CDF,
    LOG_HALF,
    LOG_SF,
    log_complement,
    log_sum,
    smaller_tail,
    view_tail,
)

_MOST_CANCELLED = 1e5


@jitable
def _in_base(
    level: Value, given: Value, log_mass: Value, log_below: Value, log_above: Value
) -> tuple[Value, Value, Value, Value]:
    """A quantile's smaller tail in the base, as a log and a view. Then its own, with its side."""
    log_tail, side, _ = smaller_tail(level, given)
    log_rest = log1p(-exp(log_tail))
    lower = log_sum(log_below, log_mass + where(side > 0.0, log_tail, log_rest))
    upper = log_sum(log_above, log_mass + where(side > 0.0, log_rest, log_tail))
    smaller = at_most(where(lower < upper, lower, upper), LOG_HALF)
    return smaller, where(lower < upper, LOG_CDF, LOG_SF), log_tail, side


@jitable
def _standard_moments(low: Value, high: Value, log_mass: Value) -> tuple[Value, Value]:
    """A standard normal's mean and sd, or NaN in a range so narrow or far that they cancel."""
    low, high = at_most(at_least(low, -1e10), 1e10), at_most(at_least(high, -1e10), 1e10)
    first = exp(normal_log_density(low, 0.0, 1.0) - log_mass)
    last = exp(normal_log_density(high, 0.0, 1.0) - log_mass)
    shift, size = first - last, 1.0 - log_mass
    var = 1.0 + (low * first - high * last) - shift * shift
    room = at_most(at_most(shift - low, high - shift), 1.0)
    sure = (first + last) * size < _MOST_CANCELLED * room
    size *= 1.0 + abs(low * first) + abs(high * last) + shift * shift
    return where(sure, shift, math.nan), where(size < 1e4 * var, sqrt(abs(var)), math.nan)


class Truncated(Compound):
    """``base``, given that its value lies from ``low`` to ``high``, both included.

    The range may lie so far out that its probability underflows.

    >>> import credo
    >>> round(Truncated(credo.Normal(0, 1), low=40).mean, 6)
    40.024969
    """

    parameters: ClassVar = {"low": REAL_OR_INFINITE, "high": REAL_OR_INFINITE}
    base: Univariate
    low: Value
    high: Value
    _floor: Value  # The range is above this, and at most ``high``.
    _log_mass: Value

    def __init__(
        self, base: Univariate, low: ArrayLike | None = None, high: ArrayLike | None = None
    ) -> None:
        base = require_univariate("Truncated", base)
        super().__init__(-math.inf if low is None else low, math.inf if high is None else high)
        require_order(self.low, self.high, strict=not base.discrete)
        if any(map(base._traces, (self.low, self.high))):
            self._set(base=base, discrete=base.discrete)
            return
        if isinstance(base, Truncated) and np.all((self.low < base.high) & (self.high > base.low)):
            super().__init__(np.maximum(self.low, base.low), np.minimum(self.high, base.high))
            base = base.base
        self._nest([base])
        self._set_batch({"base": base.batch_shape, "the range": self.batch_shape})
        self._set(base=base, discrete=base.discrete, _floor=plain(base._just_below(self.low)))
        self._set(_log_mass=plain(base._log_between(self._floor, self.high)))
        possible = np.asarray(self._log_mass > -math.inf)
        if not possible.all():
            raise ParameterError(
                f"{base!r} has no probability from {first_fault(self.low, possible)} to "
                f"{first_fault(self.high, possible)}. Widen the range."
            )

    def _arguments(self) -> dict[str, Value]:
        return {"base": self.base, "low": self.low, "high": self.high}

    def logpdf(self, x: Value) -> Value:
        if not self._traces(x):
            return super().logpdf(x)
        base, low, high = self.base, self.base._just_below(self.low), self.high
        if isinstance(high, float) and high == math.inf:
            mass = base.logsf(low)
        elif isinstance(low, float) and low == -math.inf:
            mass = base.logcdf(high)
        else:  # Two tails near 1 would cancel, so subtract on the side where they are small.
            below, above = base.logcdf(high), base.logsf(low)
            from_below = below + log_complement(base.logcdf(low) - below)
            mass = where(
                below < above, from_below, above + log_complement(base.logsf(high) - above)
            )
        return where((x >= self.low) & (x <= high), base.logpdf(x) - mass, -math.inf)

    @derived
    def support(self) -> tuple[Value, Value]:
        low, high = (
            (np.ceil(self.low), np.floor(self.high)) if self.discrete else (self.low, self.high)
        )
        least, most = self.base.support
        return plain(np.maximum(low, least)), plain(np.minimum(high, most))

    @moment
    def mean(self) -> Value:
        if isinstance(self.base, Normal):
            return self._mended(self._normal_moments(self.base)[0], Truncated._numerical_mean)
        mean = self.base._mean_between(self._floor, self.high, self._log_mass)
        return self._mended(np.clip(mean, *self.support), Truncated._numerical_mean)

    @moment
    def sd(self) -> Value:
        sd = self._normal_moments(self.base)[1] if isinstance(self.base, Normal) else math.nan
        return self._mended(sd, Truncated._numerical_sd)

    def _mended(self, values: Value, numerical: Callable[["Truncated"], Value]) -> Value:
        """``values`` from a closed form, with quadrature for the members where they are NaN."""
        if (lacking := np.isnan(values)).all():
            return numerical(self)
        if lacking.any():
            values[lacking] = numerical(self._members(lacking))
        return values

    def _normal_moments(self, base: Normal) -> tuple[Value, Value]:
        ends = ((end - base.mean) / base.sd for end in (self.low, self.high))
        shift, sd = evaluate(_standard_moments, *ends, self._log_mass, outputs=2)
        return base.mean + base.sd * shift, base.sd * sd

    def _expect(self, f: Callable[[Floats], Floats], shape: Shape) -> Value:
        if self._smooth:
            return super()._expect(f, shape)
        with np.errstate(all="ignore"):  # A table lists its values, however far apart they are.
            kept = self.base._expect(lambda x: np.where(self.pdf(x) > 0, f(x), 0.0), shape)
        return kept / np.exp(self._log_mass)

    def _peaks(self) -> list[Value]:
        return self.base._peaks()

    def _mode_candidates(self) -> list[Value]:
        return [np.clip(np.nan_to_num(self.base.mode), *self.support)]

    def _logpdf(self, x: Value) -> Value:
        outside = (x < self.low) | (x > self.high)
        return where(outside, -math.inf, self.base._logpdf(x) - self._log_mass)

    def _derivatives(self, x: Value) -> Derivatives:
        return self.base._derivatives(x)

    @np.errstate(all="ignore")
    def _tail(self, x: Value, wanted: float) -> Value:
        x = at_most(at_least(x, self._floor), self.high)
        lower, upper = self.base._log_between(self._floor, x), self.base._log_between(x, self.high)
        side = where(lower < upper, 1.0, -1.0)
        return evaluate(view_tail, plain(np.minimum(lower, upper)) - self._log_mass, side, wanted)

    @derived
    def _outer(self) -> tuple[Value, Value]:
        """The logs of the base's tails outside the range."""
        return self.base._tail(self._floor, LOG_CDF), self.base._tail(self.high, LOG_SF)

    @np.errstate(all="ignore")
    def _inverse(self, level: Value, given: Value) -> Value:
        found = evaluate(_in_base, level, given, self._log_mass, *self._outer, outputs=4)
        log_level, views, log_tail, side = found
        x = at_most(
            at_least(self.base._inverse(log_level, views), self.support[0]), self.support[1]
        )
        # Close to an end, the base's tail changes by less than its own rounding can show.
        close = (log_tail + self._log_mass < log_level - 7) | (log_tail == -math.inf)
        if not anywhere(close):
            return x
        if self.discrete:
            return whole_quantile(self, level, given, x)
        return self._refined(x, close, self._from_end, side, log_tail)

    def _bulk_sampler(self) -> Sampler:
        """Where most draws from the base lie in the range, draw the others again."""
        if self._log_mass < LOG_HALF:
            return self._draw
        from_base = self.base._bulk_sampler()

        def draw(rng: "np.random.Generator", shape: Shape) -> Value:
            draws = from_base(rng, shape)
            outside = np.flatnonzero((draws < self.low) | (draws > self.high))
            while len(outside):
                draws[outside] = again = self.base._draw(rng, outside.shape)
                outside = outside[(again < self.low) | (again > self.high)]
            return draws

        return draw

    def _from_end(self, rough: Value, side: Value, log_tail: Value) -> Value:
        """The point whose tail is so small that the log density is a line across it."""
        end = np.where(side > 0, *self.support)
        reach = np.exp(log_tail - self._logpdf(end))
        first, second = self.base._derivatives(end)
        rise = side * first * reach
        distance = reach * np.where(abs(rise) > 1e-17, np.log1p(rise) / rise, 1.0)
        curve = second * distance * distance
        near = end + side * distance * (1 - curve / 6)
        x = np.where((abs(curve) < 1e-6) & (abs(rise) < 0.1), near, rough)
        return np.where(log_tail == -math.inf, end, x)
