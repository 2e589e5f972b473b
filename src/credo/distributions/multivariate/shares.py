"""What the distributions of shares and of counts over categories have in common."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Self

import numpy as np

from credo.distributions.core import multivariate_plot as plots
from credo.distributions.core.array_domains import split_names
from credo.distributions.core.base import derived, moment
from credo.distributions.core.joint import Coordinates, is_key
from credo.distributions.core.multivariate import Multivariate
from credo.distributions.core.univariate import Univariate
from credo.numerics.arrays import Floats
from credo.numerics.linalg.cholesky import outer
from credo.numerics.primitives import Value

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def others(values: Floats) -> Floats:
    """The sum of the other entries, without the cancellation of subtracting from the total."""
    sums = np.zeros(values.shape)
    np.add.accumulate(values[..., :-1], axis=-1, out=sums[..., 1:])
    sums[..., :-1] += np.add.accumulate(values[..., :0:-1], axis=-1)[..., ::-1]
    return sums


class Composition(Multivariate):
    """A whole that is split between categories, in proportion to ``_weights`` on average."""

    _weights: Floats

    def _hold(self, weights: object, names: Sequence[str] | None, **trials: Value) -> None:
        """Check and keep the weights, which are the last parameter, beside any checked ``n``."""
        *_, (name, domain) = self.parameters.items()
        weights, names = split_names(weights, names)
        own = domain.check(type(self).__name__, name, weights)
        batches = {key: np.shape(n) for key, n in trials.items()} | {name: own.shape[:-1]}
        self._keep(own.shape[-1:], batches, names, _weights=own, **trials, **{name: own})

    def _like(self, weights: Floats, names: Sequence[str] | None, **trials: Value) -> Self:
        """Another of the family, over other categories."""
        *_, name = self.parameters
        return self._restore(self._arguments() | trials | {name: weights, "names": names})

    @abstractmethod
    def _scalar(self, weight: Value, rest: Value, axes: int = 0) -> Univariate:
        """The distribution of one category's part, with this many ``axes`` after the batch's."""

    @property
    @abstractmethod
    def _spread(self) -> Value:
        """The covariance over that of a single categorical draw."""

    @derived
    def _coordinates(self) -> Univariate:
        return self._scalar(self._weights, others(self._weights), axes=1)

    @derived
    def _shares(self) -> Floats:
        return np.asarray(self._weights / self._weights.sum(axis=-1, keepdims=True))

    @moment
    def var(self) -> Floats:
        return np.asarray(np.asarray(self._spread)[..., None] * self._shares * others(self._shares))

    @derived
    def cov(self) -> Floats:
        between = -np.asarray(self._spread)[..., None, None] * outer(self._shares)
        return np.asarray(np.where(np.eye(self.event_shape[0]), self.var[..., None], between))

    def marginal(self, categories: Coordinates) -> Univariate | Self:
        """The distribution of some categories, by position or name.

        A lone one gives one number. A list gives those, and then any others as one last category.
        """
        kept = self._positions(categories)
        weights, names = self._weights[..., kept], self._names_at(kept)
        rest = np.delete(self._weights, kept, axis=-1)
        if is_key(categories):
            return self._scalar(weights[..., 0], rest.sum(axis=-1))
        if rest.shape[-1]:
            weights = np.concatenate([weights, rest.sum(axis=-1, keepdims=True)], axis=-1)
            names = names and (*names, f"not {', '.join(names)}")
        return self._like(weights, names)

    def _draw_on(self, ax: "Axes", rows: Floats | None, names: Sequence[str]) -> None:
        plots.draw_shares(ax, self._coordinates, rows, names)
