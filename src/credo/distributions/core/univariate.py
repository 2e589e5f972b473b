"""Distributions of one number: expectations, divergences, draws and plots."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from credo.display.summary import Summary
from credo.distributions.core.base import Shape, plain
from credo.distributions.core.expectation import by_quadrature, by_sum, by_thinned_sum, vectorised
from credo.distributions.core.operators import RandomVariable
from credo.distributions.core.scalar import Scalar
from credo.distributions.core.univariate_display import plot, summarise
from credo.errors import FitError, ParameterError
from credo.numerics.arrays import Flags, Floats, in_base
from credo.numerics.primitives import Value
from credo.numerics.special.tails import CDF, SF

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Univariate(Scalar, RandomVariable):
    """A distribution of one number, with all that follows from its density and its tails."""

    _log_concave = False
    """Whether every member is, so that as a prior it adds no mode."""

    _light_tailed = False
    """Whether its tails fall at least exponentially, on the scale where it is sampled."""
    _smooth = True
    """Whether its masses change smoothly between its peaks, as those of a table need not."""

    def expect(self, f: Callable[[Value], Value]) -> Value:
        """E[f(X)], by adaptive quadrature or by a sum. It is infinite or NaN where it diverges.

        >>> import credo
        >>> round(credo.Normal(0, 2).expect(lambda x: x**4), 9)
        48.0
        """
        return plain(self._expect(vectorised(f, self.discrete), self.batch_shape))

    def map(self, f: Callable[[Value], Value]) -> "Univariate":
        """The distribution of f(X). f may rise and fall, and must take arrays or single numbers.

        >>> import credo
        >>> round(credo.Uniform(0, 1).map(lambda u: u * (1 - u)).cdf(0.09), 9)
        0.2
        """
        return self._algebra.mapped(self, f)  # type: ignore[no-any-return]

    def _expect(self, f: Callable[[Floats], Floats], shape: Shape) -> Value:
        """E[f(X)], where f takes and gives arrays with points on an axis before ``shape``."""
        return (by_sum if self.discrete else by_quadrature)(self, f, shape)

    def _entropy(self) -> Value:
        return self._expect_smooth(lambda x: -self._logpdf(x), self.batch_shape)

    def _expect_smooth(self, f: Callable[[Floats], Floats], shape: Shape) -> Value:
        """``_expect`` for an f as smooth as the density, for which a long sum can be thinned."""
        thinned = self.discrete and self._smooth
        return by_thinned_sum(self, f, shape) if thinned else self._expect(f, shape)

    def _mean_between(self, low: Value, high: Value, log_mass: Value) -> Value:
        """E[X | low < X ≤ high], given that range's mass, or NaN where no closed form will do."""
        return math.nan

    def _by_size_bias(
        self, biased: "Univariate", low: Value, high: Value, log_mass: Value
    ) -> Value:
        """``_mean_between``, from the distribution whose density is x times this one's."""
        mean = self.mean * np.exp(biased._log_between(low, high) - log_mass)
        return np.where((log_mass > -1e4) & (mean > 0) & (mean < math.inf), mean, math.nan)

    def _members(self, chosen: Flags) -> Self:
        """Some members of the batch, or of one that it broadcasts to, in a row."""

        def some(value: Value) -> Value:
            if isinstance(value, Univariate):
                return value._members(chosen) if value.batch_shape else value
            return np.broadcast_to(value, chosen.shape)[chosen]

        return type(self)(**{name: some(value) for name, value in self._arguments().items()})

    def _by_value(self) -> "Univariate":
        """This distribution, in a form whose private methods take its values, and not indices."""
        return self

    def kl(self, other: "Univariate", base: float = math.e) -> Value:
        """The Kullback-Leibler divergence E[log p(X) - log q(X)] of ``other``, q, from this p."""
        if not isinstance(other, Univariate) or other.discrete != self.discrete:
            kind = "discrete" if self.discrete else "continuous"
            raise ParameterError(f"kl needs another {kind} distribution of one number: {other!r}.")
        self._points(np.zeros(other.batch_shape), "other")
        shape = np.broadcast_shapes(self.batch_shape, other.batch_shape)
        with np.errstate(all="ignore"):
            value = self._kl(other) if type(other) is type(self) else None
            value = self._numerical_kl(other, shape) if value is None else value
            return plain(np.maximum(in_base(value, base), np.zeros(shape)))

    def _numerical_kl(self, other: "Univariate", shape: Shape) -> Value:
        p, q = self._by_value(), other._by_value()
        expect = p._expect_smooth if q._smooth else p._expect
        try:
            value = expect(lambda x: p._logpdf(x) - q._logpdf(x), shape)
        except FitError:  # A pole of this density is beyond the quadrature, but not its entropy.
            value = -p._entropy() - expect(q._logpdf, shape)
        (low, high), (least, most) = p.support, q.support
        return np.where((low < least) | (high > most), math.inf, value)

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

    def summary(self) -> Summary:
        """The moments and the main quantiles."""
        return summarise(self)

    def plot(
        self,
        data: object = None,
        *,
        weights: object = None,
        label: str | None = None,
        ax: "Axes | None" = None,
    ) -> "Axes":
        """Draw the density or the mass, over a histogram of ``data`` if there is any.

        Distributions that are drawn on the same ``ax`` share one range.
        """
        return plot(self, data, weights, ax, label)
