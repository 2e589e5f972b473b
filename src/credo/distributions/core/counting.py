"""What the distributions of counts share: tables of their values, and quantiles by search."""

import math
import sys
from abc import abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from credo.distributions.core.base import Sampler, Shape, derived, plain
from credo.distributions.core.domains import COUNT
from credo.distributions.core.family import Family
from credo.distributions.core.univariate import Univariate
from credo.numerics.arrays import Floats
from credo.numerics.compiling import jitable
from credo.numerics.elementwise import evaluate
from credo.numerics.optimize.roots import first_whole
from credo.numerics.primitives import Value, anywhere, at_most, floor, log, where
from credo.numerics.special.deviance import log_shortfall
from credo.numerics.special.gamma import LOG_ROOT_TWO_PI
from credo.numerics.special.normal import normal_distance
from credo.numerics.special.tails import CDF, LOG_CDF, LOG_HALF, SF, smaller_tail, view_tail
from credo.numerics.threads import parallel_map, ranges

LARGEST_COUNT = sys.float_info.max

_PLAIN_UP_TO = 200
_TABLE_FROM = 64
_RUN_FROM = 4
_LONGEST_RUN = 8192
_LEAST_LEVEL, _BULK_DEPTH = 1e-17, 80.0
_PIECE = 32_768
_GUIDE_CELLS = 2**14
_WIDEST_SAMPLING_TABLE = 2**13
# NumPy's samplers compare plain log masses, whose rounding shows above about this size.
_LARGEST_FOR_NUMPY = 1e12


@jitable
def only_counts(k: Value, most: Value, log_mass: Value) -> Value:
    """``log_mass`` at the whole numbers from 0 to ``most``, and -inf at other numbers."""
    return where((k < 0.0) | (k > most) | (floor(k) < k), -math.inf, log_mass)


@jitable
def clip_tail(x: Value, most: Value, inside: Value, wanted: Value) -> Value:
    """``inside``, with the empty or the whole tail where x is below 0 or reaches ``most``."""
    outside = (x < 0.0) | (x >= most)
    if anywhere(outside):
        return where(
            outside, view_tail(-math.inf + 0.0 * wanted, where(x < 0.0, 1.0, -1.0), wanted), inside
        )
    return inside


def is_small_count(k: Value, shapes: Value) -> bool:
    """Whether k is one count, so small with these shapes that plain log gammas cancel harmlessly.

    One number is common in loops, and the ``math`` module is then several times as quick.
    """
    return type(k) is type(shapes) is float and 0 <= k < _PLAIN_UP_TO - shapes and not k % 1


def count_kl(mean: Value, other_mean: Value, gap: Value) -> Value:
    """The divergence between Poissons, whose means differ by ``gap``."""
    apart = evaluate(log_shortfall, np.divide(gap, mean), np.log(other_mean) - np.log(mean))
    return np.where(mean == 0, other_mean, mean * apart)


def whole_quantile(of: Univariate, level: Value, given: Value, guess: Value) -> Value:
    """The first whole number at which the ``given`` view of the tail reaches ``level``."""
    low, high = of.support
    with np.errstate(all="ignore"):
        if isinstance(given, np.ndarray):
            view = float(abs(given).max(initial=CDF))
            sides = (whole_quantile(of, level, side * view, guess) for side in (1, -1))
            return np.where(given > 0, *sides)
        sign, log_level = math.copysign(1.0, given), level if abs(given) == LOG_CDF else log(level)
        ending = (log_level == (0.0 if given > 0 else -math.inf)) | (level != level)
        target = where(ending, LOG_HALF, _forgiving(log_level, given))
        guess = where(abs(guess) < math.inf, floor(guess), low)
        found = first_whole(
            lambda k: sign * of._tail(k, sign * LOG_CDF) >= sign * target, guess, low, high
        )
        return where(level != level, math.nan, where(ending, high, found))


def _forgiving(log_level: Value, given: float) -> Value:
    """A level eased by its own rounding, so that the quantile of ``cdf(k)`` is k."""
    rounding = 0.0 if abs(given) == LOG_CDF else at_most(-1e-6 * log_level, 1.2e-16)
    slack = rounding - 2e-13 * log_level
    return where(slack < math.inf, log_level - math.copysign(1.0, given) * slack, log_level)


class Counting(Family):
    """A distribution on the whole numbers from 0. Draws are integers, and quantiles floats."""

    discrete = True
    observable = COUNT

    @abstractmethod
    def _logpdf_at(self, k: Value) -> Value:
        """``_logpdf``, for each number as it comes."""

    @abstractmethod
    def _tail_at(self, k: Value, wanted: float) -> Value:
        """``_tail``, for each number as it comes."""

    @abstractmethod
    def _draw_by_numpy(self, rng: "np.random.Generator", shape: Shape) -> Value:
        """``_draw``, for counts of ordinary size."""

    @abstractmethod
    def _ratio(self, k: Floats) -> Value:
        """The mass at k + 1 over the mass at k."""

    @np.errstate(all="ignore")
    def _falls(self, low: float, high: float) -> tuple[Floats, int] | None:
        """The log masses from low to high less that at the peak, and the peak's place.

        Stepping by ratios is several times as quick as the formula. It goes outward, so that
        rounding stays in proportion to the fall.
        """
        if not (self.support[0] <= low <= high <= self.support[1]) or high - low > _LONGEST_RUN:
            return None
        steps = np.log(self._ratio(np.arange(low, high)))
        if high > 2**52 or not np.maximum.reduce(abs(steps), initial=0.0) < 700:
            return None
        peak, falls = int(min(max(self.mode, low), high) - low), np.zeros(len(steps) + 1)
        np.add.accumulate(steps[peak:], out=falls[peak + 1 :])
        np.add.accumulate(-steps[:peak][::-1], out=falls[:peak][::-1])
        return falls, peak

    def _likely(self, depth: float) -> tuple[float, Floats] | None:
        if self.batch_shape or not 0 < self.var < _LONGEST_RUN**2:
            return None
        # Bernstein's bound, which is checked below.
        reach = math.sqrt(2 * depth * self.var) + depth * max(self.var / self.mean, 1.0)
        least, most = self.support
        low, high = max(floor(self.mean - reach), least), min(floor(self.mean + reach), most)
        if (found := self._falls(low, high)) is None:
            return None
        falls, peak = found
        if (low > least and falls[0] > -depth) or (high < most and falls[-1] > -depth):
            return None
        others = np.exp(np.maximum(falls, -708.0))  # Underflow is slow.
        others[peak] = 0.0
        return low, falls - math.log1p(others.sum())

    def _span(self, x: Value, widest: float = 0.0) -> tuple[float, float] | None:
        """The whole numbers at the ends of x, if a table between them is less work than x."""
        if type(x) is float or self.batch_shape or x.size < (_RUN_FROM if widest else _TABLE_FROM):
            return None
        low, high = floor(float(x.min())), floor(float(x.max()))
        short = low > -(2**52) and high < min(low + max(x.size / 2, widest), 2**52)
        return (low, high) if short else None

    def _logpdf(self, x: Value) -> Value:
        if type(x) is float or (span := self._span(x, _LONGEST_RUN / 8)) is None:
            return self._logpdf_at(x)
        low, high = span
        if (found := self._falls(low, high)) is None:
            table = self._logpdf_at(np.arange(low, high + 1))
        else:
            table = found[0] + self._logpdf_at(low + found[1])

        def look_up(part: Floats) -> Value:
            whole = np.floor(part)
            logs = table.take((whole - low).astype(np.intp))
            return where(whole < part, -math.inf, logs) if anywhere(whole < part) else logs

        return _in_pieces(look_up, x)

    def _tail(self, x: Value, wanted: float) -> Value:
        if (span := self._span(x)) is None:
            return self._tail_at(x, wanted)
        table = self._tail_at(np.arange(span[0], span[1] + 1), wanted)
        return _in_pieces(lambda part: table.take((np.floor(part) - span[0]).astype(np.intp)), x)

    @derived
    def _bulk_tails(self) -> tuple[float, Floats, Floats] | None:
        """The first likely value, and both tails from there on, exact down to ``_LEAST_LEVEL``."""
        if (likely := self._likely(_BULK_DEPTH)) is None:
            return None
        masses = np.exp(likely[1])
        return likely[0], np.add.accumulate(masses[:-1]), np.add.accumulate(masses[:0:-1])[::-1]

    def _steps(self, level: Value, given: float) -> tuple[float, Floats] | None:
        """A count, and the log tails from there on that span the levels, if those are cheap."""
        least, most = (level, level) if type(level) is float else (level.min(), level.max())
        if not 0 < least <= most < 1:
            return None
        if least > _LEAST_LEVEL and (tails := self._bulk_tails) is not None:
            own, other = tails[1:] if given > 0 else tails[:0:-1]
            with np.errstate(all="ignore"):
                return tails[0], np.where(own < other, np.log(own), np.log1p(-other))
        if np.size(level) < _TABLE_FROM:
            return None
        low, high = sorted(self._inverse(float(q), given) for q in (least, most))
        if not high < min(low + 2 * level.size, 2**52):
            return None
        return low, self._tail_at(np.arange(low, high), given * LOG_CDF)

    def _inverse(self, level: Value, given: Value) -> Value:
        simple = type(given) is float and abs(given) == CDF and not self.batch_shape
        if simple and (type(level) is float or level.size) and (found := self._steps(level, given)):
            low, steps = found[0], given * found[1]
            return _in_pieces(
                lambda part: low + steps.searchsorted(given * _forgiving(log(part), given)), level
            )
        with np.errstate(all="ignore"):
            log_tail, side, inside = smaller_tail(level, given)
            z = -side * normal_distance(inside, log_tail - LOG_HALF)
            # Cornish and Fisher's term, with the skew of a Poisson or either binomial.
            lean = np.divide(2 * self.var, self.mean) - 1
            guess = plain(self.mean + self.sd * z + lean * (z * z - 1) / 6)
        return whole_quantile(self, level, given, guess + 0.5)

    def _entropy(self) -> Value:
        if (likely := self._likely(700.0)) is not None:
            return -(np.exp(likely[1]) * likely[1]).sum()
        # Where doubles are too coarse to trace the peak, it is normal to every digit.
        coarse = (self.sd > 1e8) & (self.sd < 1e-13 * self.mean)
        normal = np.log(self.sd) + (LOG_ROOT_TWO_PI + 0.5)
        return normal if np.all(coarse) else np.where(coarse, normal, super()._entropy())

    def _draw(self, rng: "np.random.Generator", shape: Shape) -> Value:
        if anywhere((self.mean + 40 * self.sd >= _LARGEST_FOR_NUMPY) | (self._trials() >= 2**62)):
            return super()._draw(rng, shape)
        return self._draw_by_numpy(rng, shape)

    def _trials(self) -> Any:
        """The count that NumPy's sampler is given as an integer, if there is one."""
        return getattr(self, "n", 0)

    def _bulk_sampler(self) -> Sampler:
        """Invert the cdf through a guide, which settles most draws with one look-up."""
        low, high = self._inverse(2.0**-54, CDF), self._inverse(2.0**-54, SF)
        if not high < min(low + _WIDEST_SAMPLING_TABLE, 2**52):
            return self._draw
        steps = _GUIDE_CELLS * self._tail_at(np.arange(low, high), CDF)
        firsts = np.searchsorted(steps, np.arange(_GUIDE_CELLS + 1), side="right")
        guide = np.where(firsts[:-1] == firsts[1:], firsts[:-1] + int(low), -1)

        def draw(rng: "np.random.Generator", shape: Shape) -> Value:
            places = rng.random(shape)
            places *= _GUIDE_CELLS
            draws = guide.take(places.astype(np.intp))
            unsure = np.flatnonzero(draws < 0)
            draws[unsure] = int(low) + np.searchsorted(steps, places[unsure], side="right")
            return draws

        return draw


def _in_pieces(function: Callable[[Value], Value], values: Value) -> Value:
    """``function`` of each value, on threads and in pieces that stay in the cache."""
    if type(values) is float or values.size <= _PIECE:
        return plain(function(values))
    flat, results = values.reshape(-1), np.empty(values.size)

    def fill(piece: tuple[int, int]) -> None:
        results[slice(*piece)] = function(flat[slice(*piece)])

    parallel_map(fill, ranges(values.size, _PIECE))
    return results.reshape(values.shape)
