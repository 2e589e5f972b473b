"""The multinomial distribution."""

from collections.abc import Sequence
from typing import ClassVar, Self

import numpy as np

from credo.distributions.core.array_domains import SHARES
from credo.distributions.core.base import Shape, moment
from credo.distributions.core.counting import count_kl
from credo.distributions.core.domains import COUNT
from credo.distributions.core.joint import Joint
from credo.distributions.counts.binomial import Binomial
from credo.distributions.counts.poisson import Poisson
from credo.distributions.multivariate.count_vectors import CountVector
from credo.errors import ParameterError
from credo.numerics.arrays import Floats
from credo.numerics.primitives import Value
from credo.statistics.dataset import Vectors


class Multinomial(CountVector):
    """How many of ``n`` independent trials fall in each category. A dict as ``p`` names them.

    >>> round(Multinomial(4, [0.2, 0.3, 0.5]).pmf([1, 1, 2]), 12)
    0.18
    """

    parameters: ClassVar = {"n": COUNT, "p": SHARES}
    _parameter_kind = "shares"
    p: Floats

    def __init__(self, n: object, p: object, *, names: Sequence[str] | None = None) -> None:
        self._hold(p, names, n=COUNT.check("Multinomial", "n", n))

    @property
    def _spread(self) -> Value:
        return self.n

    @moment
    def mode(self) -> Floats:
        return self._apportioned(self.p)

    def _like(self, weights: Floats, names: Sequence[str] | None, **trials: Value) -> Self:
        totals = weights.sum(axis=-1, keepdims=True)
        if not totals.all():
            raise ParameterError("The other categories all have probability 0. Give fewer.")
        return super()._like(weights / totals, names, **trials)

    def _scalar(self, weight: Value, rest: Value, axes: int = 0) -> Binomial:
        return Binomial(self._trials(axes), weight)

    def _unbound(self, weight: Value, mean: Value) -> Poisson:
        return Poisson(mean)

    def _kl(self, other: Joint) -> Value:
        if not isinstance(other, Multinomial):
            return super()._kl(other)
        parts = count_kl(self.mean, other.mean, other.mean - self.mean)
        return np.where(self.n == other.n, parts.sum(axis=-1), np.inf)

    def _draw(self, rng: "np.random.Generator", shape: Shape) -> Value:
        return self._draw_counts(rng, self.p, shape)

    @classmethod
    def _fit(cls, data: Vectors, **fixed: Value) -> Self:
        totals, note = cls._totals(data, fixed)
        p = fixed["p"] if "p" in fixed else data.means() / totals.mean
        return cls(round(totals.mean), p, names=data.names)._noted(note)
