"""The log likelihood of all the rows as a function of θ, less the part with no parameters."""

from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from credo.data.chunks import streaming
from credo.data.chunks.base import Chunks
from credo.families.outcome import distinct_values
from credo.numerics.arrays import Floats
from credo.numerics.optimize.objective import Expansion
from credo.regression.layout import ParameterLayout
from credo.regression.passes.curvature import Sums
from credo.regression.passes.rows import PackedRows
from credo.regression.passes.shared_term import SharedTerm
from credo.regression.passes.subsets import drawn, joined, row_bytes
from credo.regression.passes.tiles import TILE

_SAMPLE_SHARE = 1 / 8  # Of the memory that data may take.


class RowTotals(NamedTuple):
    """The rows, the cost of a gradient, the bytes, and the tally for the shared term."""

    rows: int
    cost: float
    size: int
    values: Floats
    weights: Floats

    @classmethod
    def of(cls, rows: PackedRows) -> "RowTotals":
        return cls(rows.count, rows.cost, rows.count * row_bytes(rows), *rows.tally)

    def merge(self, other: "RowTotals") -> "RowTotals":
        values, weights = (np.concatenate(pair) for pair in zip(self[3:], other[3:], strict=True))
        sizes = self.rows + other.rows, self.cost + other.cost, self.size + other.size
        return RowTotals(*sizes, *distinct_values(values, weights))


def _first_look(count: int, memory: int, rows: PackedRows) -> tuple[RowTotals, PackedRows]:
    """A chunk's totals and its part of the sample, which is every row if all ``count`` fit."""
    room = memory / (count * row_bytes(rows))
    return RowTotals.of(rows), rows if room >= 1 else drawn(rows, room * _SAMPLE_SHARE, seed=0)


@dataclass(frozen=True, eq=False)
class LogLikelihood:
    """A target that passes over the rows. Its expansions use one tile of rows in ``every``.

    Rows that are not in memory leave a weighted sample of themselves there, which is ``held``.
    """

    layout: ParameterLayout
    chunks: Chunks[PackedRows]
    totals: RowTotals
    every: int = 1
    held: PackedRows | None = None

    @classmethod
    def of(cls, layout: ParameterLayout, chunks: Chunks[PackedRows]) -> "LogLikelihood":
        """Make one pass, which also brings the rows into memory if they are few enough."""
        if chunks.in_memory:
            return cls(layout, chunks, chunks.reduce(RowTotals.of, RowTotals.merge))
        look = partial(_first_look, layout.model.design.rows_used, streaming.MEMORY_BYTES)
        each, parts = zip(*chunks.each(look), strict=True)
        totals, held = reduce(RowTotals.merge, each), joined(parts)
        whole = cls(layout, chunks, totals, held=held)
        return whole.on(held) if held.count == totals.rows else whole

    def on(self, rows: PackedRows) -> "LogLikelihood":
        """The sum over weighted rows in memory that stand for these."""
        totals = self.totals._replace(
            rows=rows.count, cost=rows.cost, size=rows.count * row_bytes(rows)
        )
        return LogLikelihood(self.layout, Chunks([rows], ()), totals)

    @property
    def cost(self) -> float:
        return self.totals.cost + 5e-9 * len(self.totals.values)

    @cached_property
    def shared_term(self) -> SharedTerm:
        return SharedTerm(self.layout, self.totals.values, self.totals.weights)

    @cached_property
    def smoothed(self) -> "LogLikelihood":
        """The same, with gradients that agree with ``expand`` where the density has a corner."""
        if not self.layout.model.family.has_corner:
            return self
        return replace(self, chunks=self.chunks.map(attrgetter("smoothed")))

    def values(self, theta: Floats) -> Floats:
        return np.asarray(self._summed(theta, wanted=False)[0] + self.shared_term.at(theta))

    def gradient(self, theta: Floats) -> tuple[Floats, Floats]:
        out = self._summed(theta, wanted=True)
        self.shared_term.add_to_gradient(theta, out[-1], out[:-1])
        return out[-1], out[:-1]

    def _summed(self, theta: Floats, wanted: bool) -> Floats:
        work = partial(PackedRows.gradient, theta=theta, wanted=wanted)
        return reduce(np.ndarray.__iadd__, self.chunks.each(work))

    def expand(self, theta: Floats) -> Expansion:
        return self.shared_term.added(theta, self._pass(theta, squares=False))

    def squares(self, theta: Floats) -> Expansion:
        """The expansion of minus half the sum of squares of y less the first linear predictor."""
        return self._pass(theta, squares=True)

    @cached_property
    def gram(self) -> Expansion:
        """``squares`` at θ = 0, whose curvature holds the products of the design's columns."""
        return self.squares(np.zeros(self.layout.model.size))

    def _pass(self, theta: Floats, squares: bool) -> Expansion:
        work = partial(PackedRows.sums, theta=theta, every=self.every, squares=squares)
        value, gradient, curvature = self.chunks.reduce(work, Sums.merge).expansion()
        if self.every == 1:
            return Expansion(value, gradient, curvature)
        return Expansion(value * self.every, gradient * self.every, curvature * self.every)

    @cached_property
    def drawn(self) -> PackedRows:
        """The weighted sample of rows that are not in memory, drawn now if none is held."""
        look = partial(_first_look, self.totals.rows, streaming.MEMORY_BYTES)
        return self.held or joined([part for _, part in self.chunks.each(look)])

    @cached_property
    def sample(self) -> "LogLikelihood":
        """An estimate of this sum from a spread of the rows, or itself where they are few."""
        if not self.chunks.in_memory:
            return self.on(self.drawn)
        every = min(16, self.totals.rows // max(32 * TILE, 100 * self.layout.model.size))
        return replace(self, every=every) if every >= 4 else self
