"""The Dirichlet distribution."""

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np

from credo.distributions.continuous.beta import Beta
from credo.distributions.continuous.gamma import gamma_kl
from credo.distributions.core import multivariate_plot as plots
from credo.distributions.core.array_domains import CONCENTRATIONS, SUM_TOLERANCE, split_names
from credo.distributions.core.base import Shape, derived, moment, plain
from credo.distributions.core.domains import Interval
from credo.distributions.core.joint import Continuous, Joint
from credo.distributions.core.variates import SAFE_SHAPE, Variates
from credo.distributions.fitting.concentrations import dirichlet_shapes
from credo.distributions.multivariate.shares import Composition, others
from credo.errors import DataError, ParameterError
from credo.numerics.arrays import Floats, Seed, generator
from credo.numerics.compiling import jitable
from credo.numerics.elementwise import evaluate
from credo.numerics.linalg.mahalanobis import row_sums
from credo.numerics.primitives import Value, anywhere, log, where
from credo.numerics.special.deviance import deviance, gamma_peak, product_gap
from credo.numerics.special.gamma import digamma_remainder, digamma_rise
from credo.statistics.batch import Batch
from credo.statistics.dataset import Vectors

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SHARE = Interval("above 0 and at most 1", 0.0, 1.0, closed=(False, True))
_ROUNDED_SUM = 1e-3
"""How far a row of data may sum from 1, as shares written to a few places do."""


@jitable
def _log_term(x: Value, alpha: Value, total: Value) -> Value:
    """One category's part of the log density, less its constant."""
    log_x, log_share = log(x), log(alpha / total)
    term = -deviance(alpha, product_gap(x, total, alpha, alpha), log_x - log_share) - log_x
    if anywhere(x <= 0.0):
        at_zero = where(alpha == 1.0, 1.0 - log_share, (1.0 - alpha) * math.inf)
        return where(x < 0.0, -math.inf, where(x == 0.0, at_zero, term))
    return term


@jitable
def _gamma_entropy(shape: Value) -> Value:
    """What a gamma adds to the entropy, beside its mean log."""
    return shape * digamma_remainder(shape) - gamma_peak(shape)


class Dirichlet(Composition, Continuous):
    """Shares that sum to 1, with density ∝ Π x^(alpha - 1). A dict as ``alpha`` names them.

    >>> Dirichlet([1, 2, 3]).logpdf([[0.2, 0.3, 0.5], [0.5, 0.2, 0.3]]).round(9)
    array([1.5040774 , 0.07696104])
    """

    parameters: ClassVar = {"alpha": CONCENTRATIONS}
    _parameter_kind = "concentrations"
    alpha: Floats

    def __init__(self, alpha: object, *, names: Sequence[str] | None = None) -> None:
        self._hold(alpha, names)

    @derived
    def _total(self) -> Floats:
        return np.asarray(self.alpha.sum(axis=-1, keepdims=True))

    @moment
    def mean(self) -> Floats:
        return np.asarray(self._shares)

    @property
    def _spread(self) -> Value:
        return 1 / (self._total[..., 0] + 1)

    @moment
    def mode(self) -> Floats:
        """The peak, which gives no share to an alpha of 1 or less. With none above 1 it is NaN."""
        excess = np.maximum(self.alpha - 1, 0.0)
        # A lone alpha of 1, beside smaller ones, still has a corner to itself.
        ones = self.alpha == 1
        lone = ones & (ones.sum(axis=-1, keepdims=True) == 1)
        excess = np.where(excess.any(axis=-1, keepdims=True), excess, lone)
        return np.asarray(excess / excess.sum(axis=-1, keepdims=True))

    @moment
    def mean_log(self) -> Floats:
        """E[log X]."""
        return np.asarray(-evaluate(digamma_rise, self.alpha, others(self.alpha)))

    def _scalar(self, weight: Value, rest: Value, axes: int = 0) -> Beta:
        return Beta(weight, rest)

    def _less_total(self, function: Callable[..., Value]) -> Value:
        """Σ function(alpha) - function(Σ alpha), as the shares are gammas over their total."""
        whole = evaluate(function, plain(self._total[..., 0]))
        return row_sums(evaluate(function, self.alpha)) - whole

    @derived
    def _log_constant(self) -> Value:
        return self._less_total(gamma_peak)

    def _logpdf(self, x: Floats) -> Value:
        terms = row_sums(evaluate(_log_term, x, self.alpha, self._total))
        gap = abs(row_sums(x) - 1)
        # Where one share makes the density 0 and another infinite, it counts as 0.
        outside = (gap > SUM_TOLERANCE) | (np.isnan(terms) & (gap == gap))
        return where(outside, -math.inf, terms + self._log_constant)

    def _entropy(self) -> Value:
        return self._less_total(_gamma_entropy) + row_sums(self.mean_log)

    def _kl(self, other: Joint) -> Value | None:
        if not isinstance(other, Dirichlet):
            return None
        # Any rates would do. These give both totals the mean 1, so that little cancels.
        mine, theirs = self._total, other._total
        parts = gamma_kl(self.alpha, mine, other.alpha, theirs).sum(axis=-1)
        return parts - gamma_kl(mine, mine, theirs, theirs)[..., 0]

    def _relative_logs(self, variates: Variates, shape: Shape) -> Floats:
        """The logs of gammas over the largest of them, which cannot all underflow."""
        logs = variates.log_gamma(self.alpha, shape + self.event_shape)
        return np.asarray(logs - logs.max(axis=-1, keepdims=True))

    def _build(self, variates: Variates, shape: Shape) -> Floats:
        if type(variates) is Variates and not anywhere(self.alpha.max(axis=-1) < SAFE_SHAPE):
            parts = variates.gamma(self.alpha, shape + self.event_shape)
        else:
            parts = np.exp(self._relative_logs(variates, shape))
        parts /= row_sums(parts)[..., None]
        return parts

    def _draw(self, rng: "np.random.Generator", shape: Shape) -> Value:
        if self.batch_shape or not anywhere(self.alpha >= SAFE_SHAPE):
            return super()._draw(rng, shape)
        return rng.dirichlet(self.alpha, shape)

    def sample_log(self, size: int | Shape | None = None, rng: Seed = None) -> Floats:
        """The logs of random draws, which are exact where a small alpha rounds shares to 0."""
        logs = self._relative_logs(Variates(generator(rng)), self._draw_shape(size))
        return logs - np.log(row_sums(np.exp(logs)))[..., None]

    def _draw_on(self, ax: "Axes", rows: Floats | None, names: Sequence[str]) -> None:
        if len(names) == 3:
            plots.draw_simplex(ax, self, self.alpha, rows, names)
        else:
            super()._draw_on(ax, rows, names)

    @classmethod
    def _fit(cls, data: Vectors, **fixed: Value) -> Self:
        data.require(_SHARE, "Dirichlet")
        alpha = split_names(fixed.get("alpha", range(data.size)), data.names)[0]
        if data.size < 2 or np.shape(alpha) != (data.size,):
            raise ParameterError("Dirichlet needs two or more columns, and an alpha for each.")
        mean_logs = data.means(log_shares)
        if "alpha" in fixed:
            return cls(fixed["alpha"], names=data.names)
        if not 1 - np.exp(mean_logs).sum() > 1e-14:
            raise cls._no_maximum("the data are constant: every row is the same", "Add rows.")

        # A tiny alpha has a mean log of about -1 / alpha, which is far below the log of its share.
        shares = np.exp(mean_logs.clip(-30.0))
        shares /= shares.sum()
        return cls(dirichlet_shapes(shares, np.log(shares) - mean_logs), names=data.names)


def log_shares(block: Batch) -> Floats:
    totals = row_sums(block.x)
    if (wrong := abs(totals - 1) > _ROUNDED_SUM).any():
        raise DataError(
            f"To fit Dirichlet, each row must sum to 1, but the sum is {totals[wrong][0]:.10g} "
            f"{block.where(wrong.argmax())}. Divide each row by its sum, or fit counts with "
            "DirichletMultinomial."
        )
    return np.log(block.x / totals[:, None])
