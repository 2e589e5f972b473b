"""The log and logit transforms, from unconstrained coordinates onto bounded parameters."""

from typing import NamedTuple

import numpy as np

from credo.numerics.arrays import Floats


class Mapped(NamedTuple):
    """Parameters w(v), with dw/dv, and the first two derivatives of log |dw/dv|."""

    values: Floats
    slope: Floats
    jacobian_gradient: Floats | float
    jacobian_hessian: Floats | float

    @property
    def log_jacobian(self) -> Floats:
        return np.asarray(np.add.reduce(np.log(abs(self.slope))))


class Bounds:
    """An exponential for a coordinate with one bound, and a logistic curve for one with two.

    ``which`` lists the coordinates that have any, and the methods take only those, as rows.
    """

    def __init__(self, low: Floats, high: Floats) -> None:
        self.which = np.flatnonzero((low > -np.inf) | (high < np.inf))
        self.low, self.high = low[self.which, None], high[self.which, None]
        self._both = np.isfinite(self.low) & np.isfinite(self.high)
        self._any_both = bool(self._both.any())
        self._base = np.where(np.isfinite(self.low), self.low, self.high)
        side = np.where(np.isfinite(self.low), 1.0, -1.0)
        self._reach = np.where(self._both, self.high - self.low, side)

    def constrain(self, free: Floats) -> Mapped:
        """Map rows of shape (bounded, S)."""
        if not self._any_both:
            slope = self._reach * np.exp(free)
            return Mapped(self._base + slope, slope, 1.0, 0.0)
        below = np.where(self._both, 1 / (1 + np.exp(-free)), np.exp(free))
        above = np.where(self._both, 1 / (1 + np.exp(free)), 1.0)
        first = np.where(self._both, above - below, 1.0)
        second = np.where(self._both, -2 * below * above, 0.0)
        return Mapped(self._base + self._reach * below, self._reach * below * above, first, second)

    def unconstrain(self, values: Floats, margin: float) -> Floats:
        """Invert the map for one point. A value outside its bounds moves ``margin`` inside."""
        share: Floats = ((values[:, None] - self._base) / self._reach)[:, 0]
        share[~(share > 0)] = margin
        if not self._any_both:
            return np.log(share)
        share = np.where(self._both[:, 0] & (share >= 1), 1 - margin, share)
        return np.log(share / np.where(self._both[:, 0], 1 - share, 1.0))

    def limits(self, direction: Floats) -> Floats:
        """Where each parameter ends up as its coordinate runs off in ``direction``."""
        far: Floats = np.where(self._both, self.high, self._reach * np.inf)
        return np.where(direction < 0, self._base[:, 0], far[:, 0])
