"""The mergeable weight of each level of a factor."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from credo.data.columns import Labels, Positions
from credo.numerics.arrays import Floats

BLANK = "(blank)"
"""The level of a factor's blank cells, where those are kept. It comes last."""


class LevelWeights(NamedTuple):
    """The weight of each level. ``order`` is "declared", or else the column's kind."""

    levels: tuple[str, ...]
    weights: Floats
    order: str

    @classmethod
    def of(
        cls, labels: Labels, codes: Positions, weights: Floats | None, kind: str = "text"
    ) -> "LevelWeights":
        """From the ``codes`` of some rows of a column, none of which is missing."""
        totals = np.bincount(codes, weights, len(labels.levels)).astype(float)
        return cls(labels.levels, totals, "declared" if labels.declared else kind)

    def merge(self, other: "LevelWeights") -> "LevelWeights":
        """The weights in the rows of both."""
        if self.levels == other.levels:
            return self._replace(weights=self.weights + other.weights)
        totals = dict(zip(self.levels, self.weights.tolist(), strict=True))
        for level, weight in zip(other.levels, other.weights.tolist(), strict=True):
            totals[level] = totals.get(level, 0.0) + weight
        # Chunks that declare different levels have declared no order for the whole.
        orders = {own.order for own in (self, other) if own.levels != (BLANK,)}
        order = "numbers" if orders == {"numbers"} else "text"
        levels = sorted(totals.keys() - {BLANK})
        if order == "numbers":
            with suppress(ValueError):  # Codes that keep their spelling may not read as numbers.
                levels = sorted(levels, key=lambda level: float(level.replace(",", ".")))
        levels += [BLANK] * (BLANK in totals)
        return LevelWeights(tuple(levels), np.array([totals[level] for level in levels]), order)

    def take(self, positions: Sequence[int]) -> "LevelWeights":
        """Some of the levels, in the order given."""
        levels = tuple(self.levels[position] for position in positions)
        return LevelWeights(levels, self.weights[list(positions)], self.order)

    def used(self) -> "LevelWeights":
        """The levels that have rows."""
        return self if self.weights.all() else self.take(np.flatnonzero(self.weights).tolist())
