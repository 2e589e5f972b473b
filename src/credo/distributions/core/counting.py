"""What counts share: look-up tables, quantiles by bisection, and draws by a guide table."""

import math
import sys
from abc import abstractmethod
from collections.abc import Callable

import numpy as np

from credo.distributions.core.base import Sampler, Shape, moment, plain
from credo.distributions.core.domains import COUNT
from credo.distributions.core.family import Parametric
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

_TABLE_FROM = 1000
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
        guess = guess + np.zeros(of.batch_shape) if of.batch_shape else guess
        found = first_whole(
            lambda k: sign * of._tail(k, sign * LOG_CDF) >= sign * target, guess, low, high
        )
        return where(level != level, math.nan, where(ending, high, found))


def _forgiving(log_level: Value, given: float) -> Value:
    """A level eased by its own rounding, so that the quantile of ``cdf(k)`` is k."""
    rounding = 0.0 if abs(given) == LOG_CDF else at_most(-1e-6 * log_level, 1.2e-16)
    slack = rounding - 2e-13 * log_level
    return where(slack < math.inf, log_level - math.copysign(1.0, given) * slack, log_level)


class CountFamily(Parametric):
    """A distribution on the whole numbers from 0. Draws are integers, and quantiles floats."""

    discrete = True
    observable = COUNT

    @moment
    def sd(self) -> Value:
        return np.sqrt(self.var)

    @abstractmethod
    def _draw_by_numpy(self, rng: "np.random.Generator", shape: Shape) -> Value:
        """``_draw``, for counts of ordinary size."""

    def _span(self, x: Value) -> Floats | None:
        """The whole numbers across x, if a table of them is less work than x."""
        if type(x) is float or x.size < _TABLE_FROM or self.batch_shape:
            return None
        low, high = floor(float(x.min())), floor(float(x.max()))
        short = low > -(2**52) and high < min(low + x.size / 2, 2**52)
        return np.arange(low, high + 1) if short else None

    def _logpdf(self, x: Value) -> Value:
        if (span := self._span(x)) is None:
            return super()._logpdf(x)
        table = self._logpdf(span)

        def look_up(part: Floats) -> Value:
            whole = np.floor(part)
            logs = table.take((whole - span[0]).astype(np.intp))
            return where(whole < part, -math.inf, logs) if anywhere(whole < part) else logs

        return _in_pieces(look_up, x)

    def _tail(self, x: Value, wanted: float) -> Value:
        if (span := self._span(x)) is None:
            return super()._tail(x, wanted)
        table = self._tail(span, wanted)
        return _in_pieces(lambda part: table.take((np.floor(part) - span[0]).astype(np.intp)), x)

    def _inverse(self, level: Value, given: Value) -> Value:
        many = type(level) is not float and level.size >= _TABLE_FROM and not self.batch_shape
        if (
            many
            and type(given) is float
            and abs(given) == CDF
            and 0 < level.min() <= level.max() < 1
        ):
            low, high = sorted(self._inverse(float(q), given) for q in (level.min(), level.max()))
            if high < min(low + 2 * level.size, 2**52):
                steps = given * self._tail(np.arange(low, high), given * LOG_CDF)
                return _in_pieces(
                    lambda q: low + steps.searchsorted(given * _forgiving(np.log(q), given)), level
                )
        with np.errstate(all="ignore"):
            log_tail, side, inside = smaller_tail(level, given)
            z = -side * normal_distance(inside, log_tail - LOG_HALF)
            # Cornish and Fisher's term, with the skew of a Poisson or either binomial.
            lean = np.divide(2 * self.var, self.mean) - 1
            guess = plain(self.mean + self.sd * z + lean * (z * z - 1) / 6)
        return whole_quantile(self, level, given, guess + 0.5)

    def _entropy(self) -> Value:
        # Where doubles are too coarse to trace the peak, it is normal to every digit.
        coarse = (self.sd > 1e8) & (self.sd < 1e-13 * self.mean)
        normal = np.log(self.sd) + (LOG_ROOT_TWO_PI + 0.5)
        return normal if np.all(coarse) else np.where(coarse, normal, super()._entropy())

    def _draw(self, rng: "np.random.Generator", shape: Shape) -> Value:
        vast = (self.mean + 40 * self.sd >= _LARGEST_FOR_NUMPY) | (self._trials() >= 2**62)
        if not anywhere(vast):
            return self._draw_by_numpy(rng, shape)
        if np.all(vast):
            return super()._draw(rng, shape)
        vast = np.broadcast_to(vast, shape)
        large, usual = (self._members(own)._draw(rng, (own.sum(),)) for own in (vast, ~vast))
        draws = np.empty(shape, large.dtype)
        draws[vast], draws[~vast] = large, usual
        return draws

    def _trials(self) -> Value:
        """The count that NumPy's sampler is given as an integer, if there is one."""
        return getattr(self, "n", 0)

    def _bulk_sampler(self) -> Sampler:
        """Invert the cdf through a guide, which settles most draws with one look-up."""
        low, high = self._inverse(2.0**-54, CDF), self._inverse(2.0**-54, SF)
        if not high < min(low + _WIDEST_SAMPLING_TABLE, 2**52):
            return self._draw
        steps = _GUIDE_CELLS * self._tail(np.arange(low, high), CDF)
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
    flat, results = values.reshape(-1), np.empty(values.size)

    def fill(piece: tuple[int, int]) -> None:
        results[slice(*piece)] = function(flat[slice(*piece)])

    parallel_map(fill, ranges(values.size, _PIECE))
    return results.reshape(values.shape)
