"""The Dirichlet-multinomial distribution."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from credo.distributions.core.array_domains import CONCENTRATIONS
from credo.distributions.core.base import Shape, moment
from credo.distributions.core.domains import COUNT, MIXED_TRIALS
from credo.distributions.counts.beta_binomial import BetaBinomial
from credo.distributions.counts.negative_binomial import NegativeBinomial
from credo.distributions.fitting.concentrations import concentrations
from credo.distributions.multivariate.count_vectors import CountVector
from credo.distributions.multivariate.dirichlet import Dirichlet
from credo.distributions.multivariate.multinomial import Multinomial
from credo.errors import FitError
from credo.numerics.arrays import Floats
from credo.numerics.linalg.mahalanobis import row_sums
from credo.numerics.primitives import Value
from credo.statistics.batch import Batch
from credo.statistics.dataset import Vectors
from credo.statistics.moments import Tally


class DirichletMultinomial(CountVector):
    """Multinomial counts whose probabilities are drawn from Dirichlet(alpha).

    For rows with no more spread than a multinomial's, ``fit`` gives that limit, with a note.

    >>> round(DirichletMultinomial(2, [1, 1, 1]).pmf([1, 1, 0]), 12)
    0.166666666667
    """

    parameters: ClassVar = {"n": MIXED_TRIALS, "alpha": CONCENTRATIONS}
    _parameter_kind = "concentrations"
    alpha: Floats

    def __init__(self, n: object, alpha: object, *, names: Sequence[str] | None = None) -> None:
        self._hold(alpha, names, n=COUNT.check("DirichletMultinomial", "n", n))

    @property
    def _spread(self) -> Value:
        total = self.alpha.sum(axis=-1)
        return self.n * ((self.n + total) / (1 + total))

    @moment
    def mode(self) -> Floats:
        # A further count multiplies the mass by 1 + (alpha - 1) / (count + 1).
        excess = np.maximum(self.alpha - 1, 0.0)
        largest = np.arange(self.event_shape[0]) == self.alpha.argmax(axis=-1)[..., None]
        return self._apportioned(np.where(excess.any(axis=-1, keepdims=True), excess, largest))

    def _scalar(self, weight: Value, rest: Value, axes: int = 0) -> BetaBinomial:
        return BetaBinomial(self._trials(axes), weight, rest)

    def _unbound(self, weight: Value, mean: Value) -> NegativeBinomial:
        return NegativeBinomial(weight, mean=mean)

    def _draw(self, rng: "np.random.Generator", shape: Shape) -> Value:
        return self._draw_counts(rng, Dirichlet(self.alpha)._draw(rng, shape), shape)

    @classmethod
    def _fit(cls, data: Vectors, **fixed: Value) -> CountVector:
        totals, note = cls._totals(data, fixed)
        alpha = fixed["alpha"] if "alpha" in fixed else cls._estimate(data, totals.high)
        if alpha is not None:
            return cls(round(totals.mean), alpha, names=data.names)._noted(note)
        limit = "The likelihood is highest as alpha grows without limit, which is a multinomial."
        return Multinomial._fit(data)._noted(f"{limit} {note}".strip())

    @classmethod
    def _estimate(cls, data: Vectors, largest: float) -> Floats | None:
        """The best alpha, or None where that is infinite."""
        size = data.size
        tally = data.blocks.reduce(tally_counts, Tally.merge)
        counts, categories = np.divmod(tally.values, size + 1)
        whole = categories == size
        totals, total_weights = counts[whole], tally.weights[whole]
        counts, weights = counts[~whole], tally.weights[~whole]
        categories = categories[~whole].astype(np.intp)
        rows = np.bincount(categories, weights, size)
        if not rows.all():
            cause = f"{data.label(int(rows.argmin()))} is 0 in every row"
            raise cls._no_maximum(cause, "Leave that column out.")
        if largest == 1:
            raise FitError("Rows of one trial say nothing of the spread. Fit a Multinomial.")
        if rows.sum() <= total_weights.sum() * (1 + 1e-12):
            raise cls._no_maximum("each row is all in one category, which drives alpha to 0")

        return concentrations(counts, categories, weights, Tally(totals, total_weights))


def tally_counts(block: Batch) -> Tally:
    """The weight of each count above 0 in each category, with the row totals as one more."""
    cells = np.column_stack([block.x, row_sums(block.x)])
    rows, categories = np.nonzero(cells)
    keys = cells[rows, categories] * cells.shape[1] + categories
    return Tally.of(keys, None if block.weights is None else block.weights[rows])
