"""Log likelihoods of one column at many points at once, from a summary of its rows."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from credo.distributions.core.univariate import Univariate
from credo.estimation.layout import Layout
from credo.numerics.arrays import Floats
from credo.numerics.threads import ranges
from credo.statistics.batch import Batch
from credo.statistics.dataset import Observations

# Up to this many densities, NumPy is done before a compiled loop would have loaded.
_WORTH_COMPILING = 2_000_000
_SMALL_BLOCK, _LARGE_BLOCK = 16_384, 262_144


@dataclass(frozen=True)
class Divergence:
    """In an exponential family, log L(θ) = log L(θ̂) - n KL(θ̂ ‖ θ), whatever the rows were.

    So the unrestricted fit, ``reference``, is a sufficient statistic.
    """

    layout: Layout
    reference: Univariate
    weight: float
    cost: ClassVar = 2e-7

    def __call__(self, values: Floats) -> Floats:
        return np.asarray(-self.weight * np.asarray(self.reference._kl(self.layout.member(values))))


@dataclass(frozen=True)
class Width:
    """A uniform's likelihood, in how far its ends lie beyond data that span ``width``."""

    width: float
    unit: float
    weight: float
    cost: ClassVar = 1e-7

    def __call__(self, offsets: Floats) -> Floats:
        excess = (self.width - self.unit) + (offsets[1] - offsets[0])
        return np.where(excess > -self.unit, -self.weight * np.log1p(excess / self.unit), np.nan)


@dataclass(frozen=True)
class Tallied:
    """The weighted sum of the log density over some values, with any ``trials`` for each."""

    layout: Layout
    values: Floats
    weights: Floats
    trials: Floats | float | None = None

    @property
    def cost(self) -> float:
        return len(self.values) * (
            1e-7 if getattr(self.layout.family, "discrete", False) else 1.5e-8
        )

    def __call__(self, values: Floats) -> Floats:
        count, rows = values.shape[1], len(self.values)
        block = _LARGE_BLOCK if count * rows > _WORTH_COMPILING else _SMALL_BLOCK
        layout = self.layout
        if self.trials is not None:
            layout = replace(layout, known={"n": np.reshape(self.trials, (-1, 1))})
        parts = [
            self.weights @ layout.member(values[:, start:stop]).logpdf(self.values[:, None])
            for start, stop in ranges(count, max(1, block // rows))
        ]
        return np.concatenate(parts)

    def of_member(self, member: Univariate) -> float:
        if self.trials is not None:
            member = type(member)(**member._arguments() | {"n": self.trials})
        return float(self.weights @ member.logpdf(self.values))


def summed(member: Univariate, data: Observations, origin: float = 0.0) -> float:
    """The log likelihood of one distribution, in a pass over the rows less ``origin``."""

    def of_rows(rows: Batch) -> float:
        terms = member.logpdf(rows.x - origin if origin else rows.x)
        return float(terms.sum() if rows.weights is None else terms @ rows.weights)

    return data.reduce(of_rows, float.__add__)
