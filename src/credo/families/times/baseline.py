"""A monotone cubic spline for the log cumulative hazard, as in Royston and Parmar (2002).

In x = -log t, the spline s(x) has increasing B-spline coefficients, and is straight past its end
knots. The cumulative hazard at t is exp(η - s(x)).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from credo.numerics.arrays import Floats
from credo.numerics.integrate.quadrature import gauss_legendre

_HALVINGS = 8


@dataclass(frozen=True)
class BaselineSpline:
    """There are two more coefficients than ``knots``, which are values of x."""

    knots: tuple[float, ...]

    @cached_property
    def _edges(self) -> Floats:
        """Of the pieces. Those past the end knots are straight, and run on without end."""
        return np.array([self.knots[0] - 1, *self.knots, self.knots[-1] + 1])

    @cached_property
    def _polynomials(self) -> Floats:
        """Each basis function's powers of the share of the way across each piece."""
        from scipy.interpolate import BSpline

        knots = np.array(self.knots)
        basis = BSpline(np.pad(knots, 3, mode="edge"), np.eye(len(knots) + 2), 3)
        widths = np.diff(knots)[:, None]
        inner = [basis(knots[:-1], k) * widths**k / (1, 1, 2, 6)[k] for k in range(4)]
        (first, last), slopes = basis(knots[[0, -1]]), basis(knots[[0, -1]], 1)
        ends = np.array([[first - slopes[0], last], slopes, *np.zeros((2, *slopes.shape))])
        return np.concatenate([ends[:, :1], inner, ends[:, 1:]], axis=1)

    def basis(self, times: Floats, derivative: bool = False) -> Floats:
        """The basis functions, or their derivatives in x, on a first axis."""
        x = -np.log(times).clip(-1e4, 1e4)
        piece = np.searchsorted(self.knots, x)
        width = np.diff(self._edges)[piece]
        u, (a, b, c, d) = (
            (x - self._edges[piece]) / width,
            self._polynomials.swapaxes(1, 2)[..., piece],
        )
        return np.asarray(
            (b + u * (2 * c + 3 * u * d)) / width if derivative else a + u * (b + u * (c + u * d))
        )

    def __call__(self, times: Floats, coefficients: Sequence[Floats]) -> Floats:
        return np.asarray(sum(b * c for b, c in zip(self.basis(times), coefficients, strict=True)))

    def inverse(self, values: Floats, coefficients: Sequence[Floats]) -> Floats:
        """The times at which the spline has these values."""
        stacked = np.array(np.broadcast_arrays(*coefficients))
        powers = np.tensordot(self._polynomials, stacked, 1)
        piece = sum(values > start for start in powers[0, 1:])
        powers = np.broadcast_to(powers, (*powers.shape[:2], *np.shape(piece)))
        a, b, c, d = np.take_along_axis(powers, np.array([[piece]]), axis=1)[:, 0]
        a, u = a - values, np.full(np.shape(piece), 0.5)
        for step in 0.5 ** np.arange(2, 2 + _HALVINGS):
            u -= np.copysign(step, a + u * (b + u * (c + u * d)))
        for _ in range(2):  # Newton's steps finish a cubic, and solve a straight piece at once.
            u -= (a + u * (b + u * (c + u * d))) / np.maximum(b + u * (2 * c + 3 * u * d), 1e-300)
        return np.asarray(np.exp(-self._edges[piece] - u * np.diff(self._edges)[piece]))


@dataclass(frozen=True, eq=False)
class EventTime:
    """The distribution of the time to an event after ``origin``. Its mean stops at ``horizon``."""

    spline: BaselineSpline
    eta: Floats
    coefficients: Sequence[Floats]
    origin: float
    horizon: float

    def _hazard(self, times: Floats) -> Floats:
        since = np.maximum(np.asarray(times) - self.origin, 0.0)
        return np.asarray(np.exp(self.eta - self.spline(since, self.coefficients)))

    def sf(self, times: Floats) -> Floats:
        return np.exp(-self._hazard(times))

    def cdf(self, times: Floats) -> Floats:
        return -np.expm1(-self._hazard(times))

    def quantile(self, level: Floats, *, upper: bool = False) -> Floats:
        hazard = -np.log(level) if upper else -np.log1p(-level)
        return self.origin + self.spline.inverse(self.eta - np.log(hazard), self.coefficients)

    def sample(self, *, rng: np.random.Generator) -> Floats:
        return self.quantile(rng.random(self.eta.shape))

    @property
    def sd(self) -> Floats:
        """A stand-in that does not reach past the data, which serves to standardise residuals."""
        return self.mean - self.origin

    @property
    def mean(self) -> Floats:
        """The area under the survival curve, by Gauss's rule in log time between the knots."""
        logs = np.unique([*(-np.array(self.spline.knots)), np.log(self.horizon - self.origin)])
        edges, (nodes, weights) = np.append(logs[0] - 6, logs), gauss_legendre(5)
        halves, risk = np.diff(edges)[:, None] / 2, np.exp(self.eta)
        times, area = np.exp(edges[:-1, None] + halves * (1 + nodes)), np.exp(edges[0])
        stacked = np.array(np.broadcast_arrays(*self.coefficients))
        baselines = np.exp(-np.tensordot(self.spline.basis(times.ravel()).T, stacked, 1))
        for baseline, weight in zip(baselines, (times * halves * weights).flat, strict=True):
            area = area + weight * np.exp(risk * -baseline)
        return np.asarray(self.origin + area)
