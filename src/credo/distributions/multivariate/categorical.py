"""The categorical distribution."""

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from credo.display.plots import canvas
from credo.distributions.core import multivariate_plot as plots
from credo.distributions.core.array_domains import SHARES, split_names
from credo.distributions.core.base import Shape, derived, moment, plain
from credo.distributions.core.counting import count_kl
from credo.distributions.core.univariate import Univariate
from credo.distributions.multivariate.categories import (
    Cells,
    Label,
    checked_labels,
    count,
    indices_of,
    number_of,
)
from credo.errors import ParameterError, quoted
from credo.numerics.arrays import Floats, Seed
from credo.numerics.primitives import Value, floor, where
from credo.numerics.special.tails import CDF, LOG_CDF

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Categorical(Univariate):
    """One of several categories, with probabilities ``p``. A dict as ``p`` gives them ``labels``.

    Values may be labels, indices from 0 or one-hot rows. Where the labels are numbers, a number is
    always a label. Draws, modes and quantiles are labels if there are any. Tails follow the order
    of the categories, and moments are those of numeric labels, or else of the index.

    >>> sky = Categorical({"sun": 0.5, "cloud": 0.3, "rain": 0.2})
    >>> sky.pmf(["rain", "sun"]), sky.pmf([2, 0]), sky.pmf([[0, 0, 1], [1, 0, 0]])
    (array([0.2, 0.5]), array([0.2, 0.5]), array([0.2, 0.5]))
    """

    parameters: ClassVar = {"p": SHARES}
    _parameter_kind = "shares"
    discrete, _smooth = True, False
    p: Floats
    labels: tuple[Label, ...] | None

    def __init__(self, p: object, labels: Sequence[object] | None = None) -> None:
        p, labels = split_names(p, labels)
        super().__init__(p)
        self._set(labels=checked_labels(labels, self.p.shape[-1]))

    def _arguments(self) -> dict[str, Value]:
        return {"p": self.p} | ({"labels": list(self.labels)} if self.labels else {})

    @derived
    def _values(self) -> Cells:
        """What each category is called."""
        if self.labels is None:
            return np.arange(self.p.shape[-1])
        return np.array(
            self.labels, dtype=None if len(set(map(type, self.labels))) == 1 else object
        )

    @derived
    def _numbers(self) -> Floats:
        labels = self.labels if self.labels and not self._worded else range(self.p.shape[-1])
        return np.array(list(map(float, labels)))

    @property
    def _worded(self) -> bool:
        return None in map(number_of, self.labels or ())

    def _by_value(self) -> Univariate:
        indexed = np.array_equal(self._numbers, range(self.p.shape[-1]))
        return self if indexed else self.map(np.positive)

    def _named(self, indices: float | Cells) -> Label | Cells:
        if self.labels is None:
            return indices
        if np.isnan(indices).any():
            raise ParameterError("No label stands at a level of NaN.")
        return (
            self._values[np.asarray(indices, dtype=np.intp)[None]][0]
            if np.ndim(indices)
            else self.labels[int(indices)]
        )

    @derived
    def support(self) -> tuple[Value, Value]:
        possible = self.p > 0
        last = self.p.shape[-1] - 1.0 - possible[..., ::-1].argmax(axis=-1)
        return plain(possible.argmax(axis=-1) + 0.0), plain(last)

    @moment
    def mean(self) -> Value:
        return self.p @ self._numbers

    @moment
    def sd(self) -> Value:
        return np.sqrt((self.p * (self._numbers - np.asarray(self.mean)[..., None]) ** 2).sum(-1))

    @property
    def mode(self) -> Label | Cells:
        best = self.p.argmax(axis=-1)
        return self._named(best if self.batch_shape else int(best))

    @property
    def median(self) -> Label | Cells:
        return self.quantile(0.5)

    def _points(self, x: object, name: str = "x") -> Value:
        if name in ("q", "other"):
            return super()._points(x, name)
        return super()._points(indices_of(x, self.labels, self.p.shape, unseen=None), name)

    def logpdf(self, x: object, *, one_hot: bool | None = None) -> Value:
        """The log of the probability of x, which is -inf for an unknown label.

        A matrix counts as one-hot rows if each of its rows is one. ``one_hot`` settles it.
        """
        indices = indices_of(x, self.labels, self.p.shape, unseen=-1.0, one_hot=one_hot)
        return plain(self._logpdf(super()._points(indices)))

    def _look_up(self, table: Floats, places: Value) -> Value:
        """Each member's entries at whole ``places``, which are clipped to the table."""
        index = np.fmin(np.fmax(places, 0.0), table.shape[-1] - 1.0).astype(np.intp)
        members = np.indices(self.batch_shape, sparse=True) if self.batch_shape else ()
        return where(places == places, table[(*members, index)], math.nan)

    @derived
    def _log_masses(self) -> Floats:
        """The log of each probability, with -inf before and after."""
        return np.log(_padded(self.p, 1, 1))

    def _logpdf(self, x: Value) -> Value:
        return self._look_up(self._log_masses, where(floor(x) < x, -1.0, x) + 1.0)

    @np.errstate(divide="ignore")
    def _tails(self, wanted: float) -> Floats:
        """The ``wanted`` view at -1 and at each category. Each tail is summed from its own end."""
        below = _padded(np.cumsum(self.p, axis=-1), 1, 0)
        above = _padded(np.cumsum(self.p[..., ::-1], axis=-1)[..., ::-1], 0, 1)
        own, other = (below, above) if wanted > 0 else (above, below)
        if abs(wanted) == LOG_CDF:
            return np.where(own <= 0.5, np.log(own), np.log1p(-np.minimum(other, 0.5)))
        return np.where(own <= 0.5, own, 1 - other)

    def _tail(self, x: Value, wanted: float) -> Value:
        return self._look_up(self._tails(wanted), np.floor(x) + 1.0)

    def _inverse(self, level: Value, given: Value) -> Value:
        if np.ndim(given):
            view = float(abs(given).max(initial=CDF))
            return np.where(given > 0, self._inverse(level, view), self._inverse(level, -view))
        side = math.copysign(1.0, given)
        steps = side * self._tails(given)[..., 1:]
        steps = steps + 1e-15 * abs(np.nan_to_num(steps))  # 0.1 + 0.7 reaches 0.8.
        if self.batch_shape:
            found = (steps < np.asarray(side * level)[..., None]).sum(axis=-1)
        else:
            found = np.searchsorted(steps, side * level)
        return np.where(level == level, np.clip(found, *self.support), math.nan)

    def quantile(self, q: ArrayLike, *, upper: bool = False) -> Label | Cells:
        return self._named(super().quantile(q, upper=upper))

    def hdi(self, prob: float = 0.95) -> tuple[Label | Cells, Label | Cells]:
        low, high = super().hdi(prob)
        return self._named(low), self._named(high)

    def _draw(self, rng: "np.random.Generator", shape: Shape) -> Value:
        if self.batch_shape:
            return np.asarray(super()._draw(rng, shape)).astype(np.int64)
        steps = self.p.cumsum()
        return np.asarray((steps / steps[-1]).searchsorted(rng.random(shape), "right"), np.int64)

    def sample(
        self, size: int | Shape | None = None, rng: Seed = None, *, one_hot: bool = False
    ) -> Label | Cells:
        """Random labels or indices, or with ``one_hot``, rows with a 1 in the drawn category."""
        indices = super().sample(size, rng)
        if one_hot:
            return np.asarray(np.equal.outer(indices, np.arange(self.p.shape[-1])), np.int64)
        return self._named(indices)

    def expect(self, f: Callable[[Any], ArrayLike]) -> Value:
        """E[f(X)], exactly, where f takes one label or index."""
        possible = np.flatnonzero((self.p > 0).any(axis=tuple(range(len(self.batch_shape)))))
        values = np.array([f(value) for value in self._values[possible].tolist()], dtype=float)
        return plain(np.tensordot(self.p[..., possible], values, 1))

    def _entropy(self) -> Value:
        return 0.0 - np.where(self.p > 0, self.p * np.log(self.p), 0.0).sum(axis=-1)

    def _kl(self, other: Self) -> Value | None:
        if self.labels != other.labels:
            raise ParameterError(
                f"kl needs the same labels in the same order, not {quoted(self._values)} and then "
                f"{quoted(other._values)}."
            )
        if self.p.shape[-1] != other.p.shape[-1]:
            return None
        return count_kl(self.p, other.p, other.p - self.p).sum(axis=-1)

    def plot(
        self,
        data: object = None,
        *,
        weights: object = None,
        label: str | None = None,
        ax: "Axes | None" = None,
    ) -> "Axes":
        """Draw a bar for each category, with its share of ``data`` if there is any."""
        plots.require_single(self)
        labels = self.labels or range(len(self.p))
        seen = None if data is None else self.fit(data, weights, labels=labels).p
        with canvas(ax) as ax:
            plots.draw_categories(ax, self.p, seen, labels)
            ax.set_title(label or "Categorical")
        return ax

    @classmethod
    def fit(
        cls,
        x: object,
        weights: object = None,
        *,
        column: str | None = None,
        labels: Sequence[object] | None = None,
        **fixed: object,
    ) -> Self:
        """The share of each category in ``x``: labels, indices, one-hot rows or a table's column.

        ``labels`` lists the categories in order, with any that have no rows.

        >>> Categorical.fit(["b", "a", "b", "b"])
        Categorical(p=[0.25, 0.75], labels=['a', 'b'])
        """
        cls._require_parameters(fixed, "labels", "column")
        known = None if fixed.get("p") is None else cls(fixed["p"], labels)
        if known is not None:
            labels = known.labels or range(known.p.shape[-1])
        totals, found, note = count(x, weights, column, labels)
        return (known or cls(totals / totals.sum(), found))._noted(note)


def _padded(values: Floats, before: int, after: int) -> Floats:
    padded = np.zeros((*values.shape[:-1], before + values.shape[-1] + after))
    padded[..., before : before + values.shape[-1]] = values
    return padded
