"""The log likelihood of all the rows as a function of θ, less the part with no parameters."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from typing import Any, NamedTuple

import numpy as np

from credo.data.chunks import streaming
from credo.data.chunks.base import Chunks
from credo.families.survey import distinct_values
from credo.numerics.arrays import Floats
from credo.numerics.compiling import loop_over
from credo.numerics.optimize.objective import Expansion
from credo.numerics.simd.vectors import WIDTH, ahead, load, spread, store, window
from credo.regression.arrangement import Arrangement
from credo.regression.curvature_pass import Sums
from credo.regression.large.subsets import drawn, joined, row_bytes
from credo.regression.rows import Rows
from credo.regression.tiles import TILE, WEIGHT, Y

_SAMPLE_SHARE = 1 / 8  # Of the memory that data may take.


class Totals(NamedTuple):
    """The rows, the cost of a gradient, the bytes, and the tally for the shared term."""

    rows: int
    cost: float
    size: int
    values: Floats
    weights: Floats

    @classmethod
    def of(cls, rows: Rows) -> "Totals":
        y, weights = rows.columns[Y].values, rows.columns[WEIGHT].values
        sizes = rows.count, rows.cost, rows.count * row_bytes(rows)
        if rows.likelihood.term_reads_y and y is not None:
            return cls(*sizes, *distinct_values(y, weights))
        return cls(*sizes, np.empty(0), np.empty(0))

    def merge(self, other: "Totals") -> "Totals":
        values, weights = (np.concatenate(pair) for pair in zip(self[3:], other[3:], strict=True))
        sizes = self.rows + other.rows, self.cost + other.cost, self.size + other.size
        return Totals(*sizes, *distinct_values(values, weights))


def _first_look(count: int, memory: int, rows: Rows) -> tuple[Totals, Rows]:
    """A chunk's totals and its part of the sample, which is every row if all ``count`` fit."""
    room = memory / (count * row_bytes(rows))
    return Totals.of(rows), rows if room >= 1 else drawn(rows, room * _SAMPLE_SHARE, seed=0)


@dataclass(frozen=True, eq=False)
class SharedTerm:
    """The part of the log likelihood that has only the shared parameters in it."""

    arrangement: Arrangement
    values: Floats
    weights: Floats

    @cached_property
    def _where(self) -> slice:
        first = len(self.arrangement.dense) * self.arrangement.model.predictors
        return slice(first, first + len(self.arrangement.model.shared))

    def _sums(self, shared: Floats) -> Floats:
        """The slopes, the bends and the value, in rows."""
        out = np.zeros((2 * len(shared) + 1, shared.shape[1]))
        term = self.arrangement.model.likelihood.shared_term
        _shared_loop(term)(self.values, self.weights, shared, np.empty(out.size), out)
        return out

    def add_to_gradient(self, theta: Floats, value: Floats, gradient: Floats) -> None:
        if self.arrangement.model.likelihood.shared_term:
            sums = self._sums(theta[self._where])
            value += sums[-1]
            gradient[self._where] += sums[: len(sums) // 2]

    def added(self, theta: Floats, expansion: Expansion) -> Expansion:
        if not self.arrangement.model.likelihood.shared_term:
            return expansion
        sums = self._sums(np.repeat(theta[self._where, None], WIDTH, axis=1))[:, 0]
        slopes, bends = np.zeros((2, len(theta)))
        slopes[self._where], bends[self._where] = sums[:-1].reshape(2, -1)
        value, gradient, curvature = expansion
        return Expansion(value + sums[-1], gradient + slopes, curvature.plus_diagonal(bends))


@loop_over
def _shared_loop(term: Callable[..., Any]) -> Callable[..., None]:
    def shared_loop(
        values: Floats, weights: Floats, shared: Floats, work: Floats, out: Floats
    ) -> None:
        count, points = shared.shape
        slope, bend = window(ahead(work, 0), WIDTH, count), ahead(work, count * WIDTH)
        for lane in range(0, points, WIDTH):
            at = window(ahead(shared, lane), points, count)
            for i in range(len(values)):
                value = term(spread(values[i]), at, slope, window(bend, WIDTH, count))
                store(work, 2 * count * WIDTH, value)
                for k in range(2 * count + 1):
                    place = k * points + lane
                    store(out, place, load(out, place) + load(work, k * WIDTH) * weights[i])

    return shared_loop


@dataclass(frozen=True, eq=False)
class LogLikelihood:
    """A target that passes over the rows. Its expansions use one tile of rows in ``every``.

    Rows that are not in memory leave a weighted sample of themselves there, which is ``held``.
    """

    arrangement: Arrangement
    chunks: Chunks[Rows]
    totals: Totals
    every: int = 1
    held: Rows | None = None

    @classmethod
    def of(cls, arrangement: Arrangement, chunks: Chunks[Rows]) -> "LogLikelihood":
        """Make one pass, which also brings the rows into memory if they are few enough."""
        if chunks.in_memory:
            return cls(arrangement, chunks, chunks.reduce(Totals.of, Totals.merge))
        look = partial(_first_look, arrangement.model.design.rows_used, streaming.MEMORY_BYTES)
        each, parts = zip(*chunks.each(look), strict=True)
        totals, held = reduce(Totals.merge, each), joined(parts)
        whole = cls(arrangement, chunks, totals, held=held)
        return whole.on(held) if held.count == totals.rows else whole

    def on(self, rows: Rows) -> "LogLikelihood":
        """The sum over weighted rows in memory that stand for these."""
        totals = self.totals._replace(
            rows=rows.count, cost=rows.cost, size=rows.count * row_bytes(rows)
        )
        return LogLikelihood(self.arrangement, Chunks([rows], ()), totals)

    @property
    def cost(self) -> float:
        return self.totals.cost + 5e-9 * len(self.totals.values)

    @cached_property
    def shared_term(self) -> SharedTerm:
        if self.arrangement.model.likelihood.term_reads_y:
            return SharedTerm(self.arrangement, self.totals.values, self.totals.weights)
        weight = self.arrangement.model.design.total_weight
        return SharedTerm(self.arrangement, np.zeros(1), np.array([weight], dtype=np.float64))

    def values(self, theta: Floats) -> Floats:
        return self.gradient(theta, slopes=False)[0]

    def gradient(self, theta: Floats, slopes: bool = True) -> tuple[Floats, Floats]:
        work = partial(Rows.gradient, theta=theta, slopes=slopes)
        out = reduce(np.ndarray.__iadd__, self.chunks.each(work))
        self.shared_term.add_to_gradient(theta, out[-1], out[:-1])
        return out[-1], out[:-1]

    def expand(self, theta: Floats) -> Expansion:
        return self.shared_term.added(theta, self._pass(theta, squares=False))

    def squares(self, theta: Floats) -> Expansion:
        """The expansion of minus half the sum of squares of y less the first linear predictor."""
        return self._pass(theta, squares=True)

    @cached_property
    def gram(self) -> Expansion:
        """``squares`` at θ = 0, whose curvature holds the products of the design's columns."""
        return self.squares(np.zeros(self.arrangement.model.size))

    def _pass(self, theta: Floats, squares: bool) -> Expansion:
        work = partial(Rows.sums, theta=theta, every=self.every, squares=squares)
        value, gradient, curvature = self.chunks.reduce(work, Sums.merge).expansion()
        if self.every == 1:
            return Expansion(value, gradient, curvature)
        return Expansion(value * self.every, gradient * self.every, curvature * self.every)

    @cached_property
    def drawn(self) -> Rows:
        """The weighted sample of rows that are not in memory, drawn now if none is held."""
        look = partial(_first_look, self.totals.rows, streaming.MEMORY_BYTES)
        return self.held or joined([part for _, part in self.chunks.each(look)])

    @cached_property
    def sample(self) -> "LogLikelihood":
        """An estimate of this sum from a spread of the rows, or itself where they are few."""
        if not self.chunks.in_memory:
            return self.on(self.drawn)
        every = min(16, self.totals.rows // max(32 * TILE, 100 * self.arrangement.model.size))
        return replace(self, every=every) if every >= 4 else self
