"""What distributions that are built from others share."""

import math
from collections.abc import Sequence

import numpy as np

from credo.distributions.core.base import Distribution, moment
from credo.distributions.core.univariate import Univariate
from credo.errors import LimitError, ParameterError
from credo.numerics.arrays import Floats
from credo.numerics.primitives import Value
from credo.numerics.special.tails import CDF

MOST_NESTING = 8
_MODE_GRID = np.linspace(0, 1, 33)


def require_univariate(owner: str, base: object) -> Univariate:
    """``base``, if it is a proper distribution of one number."""
    if not isinstance(base, Univariate) or base.event_shape:
        raise ParameterError(
            f"{owner} needs a distribution of one number with a total of 1, such as "
            f"Normal(0, 1), not {str(base)[:80]}."
        )
    if not (base := base._by_value())._whole:
        raise ParameterError(f"{owner} needs whole values. Scale {base!r} afterwards.")
    return base


class Compound(Univariate):
    """A distribution whose moments and mode are found numerically, unless it knows better."""

    _nesting = 0

    def _nest(self, parts: Sequence[Distribution]) -> None:
        nesting = 1 + max(getattr(part, "_nesting", 0) for part in parts)
        if nesting > MOST_NESTING:
            raise LimitError(
                f"Distributions may be built from others at most {MOST_NESTING} deep. "
                "Combine the steps into fewer."
            )
        self._set(_nesting=nesting, _smooth=all(getattr(part, "_smooth", True) for part in parts))

    @moment
    def mean(self) -> Value:
        return self._numerical_mean()

    @moment
    def sd(self) -> Value:
        return self._numerical_sd()

    @moment
    def mode(self) -> Value:
        return self._numerical_mode()

    def _numerical_mean(self) -> Value:
        return self.median + self._expect_smooth(lambda x: x - self.median, self.batch_shape)

    def _numerical_sd(self) -> Value:
        # Measuring in a range of the distribution's own keeps the squares finite in any units.
        unit = self._inverse(0.9, CDF) - self._inverse(0.1, CDF)
        unit = np.where((unit > 0) & (unit < math.inf), unit, 1.0)
        centre = np.where(np.isfinite(self.mean), self.mean, self.median)
        var = self._expect_smooth(lambda x: ((x - centre) / unit) ** 2, self.batch_shape)
        return np.where(np.isnan(self.mean), math.nan, unit * np.sqrt(var))

    def _column(self, values: Floats) -> Floats:
        return values.reshape(-1, *[1] * len(self.batch_shape))

    def _mode_candidates(self) -> list[Value]:
        """Places to look for the mode, beside a grid of quantiles."""
        return []

    def _numerical_mode(self) -> Value:
        """The best of many candidates, refined between its neighbours."""
        levels = np.linspace(0, 1, 257 if self._smooth else 65_537)
        grid = self._inverse(self._column(levels), CDF)
        extra = [np.broadcast_to(x, self.batch_shape)[None] for x in self._mode_candidates()]
        points = np.sort(np.concatenate([grid, *extra]), axis=0)
        for _ in range(2 if self.discrete else 14):
            heights = np.nan_to_num(self._logpdf(points), nan=-math.inf, posinf=math.inf)
            best = np.take_along_axis(points, np.argmax(heights, axis=0)[None], 0)
            usable = np.isfinite(points)
            low = np.where(usable & (points < best), points, -math.inf).max(axis=0)
            high = np.where(usable & (points > best), points, math.inf).min(axis=0)
            low, high = (np.where(np.isfinite(end), end, best[0]) for end in (low, high))
            finer = low + (high - low) * self._column(_MODE_GRID)
            points = np.concatenate([best, np.round(finer) if self.discrete else finer])
        return best[0] if self.discrete else self._sharpened(best[0])

    def _sharpened(self, mode: Value) -> Value:
        """Heights place a smooth peak to half the digits, and a Newton step adds the rest."""
        first, second = self._derivatives(mode)
        moved = mode - first / second
        smooth = (first * first < -1e-12 * second) & (self._logpdf(moved) > -math.inf)
        return np.where(smooth, moved, mode)
