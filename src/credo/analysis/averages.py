"""Average predictions over a table in which one column has been changed."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from credo.analysis.draws import in_blocks
from credo.analysis.population import Population, read
from credo.data.chunks.base import Chunks
from credo.data.columns import Labels, Numbers
from credo.data.parsing.typed import date_label
from credo.data.table import Table
from credo.display.summary import number
from credo.errors import LimitError, quoted
from credo.formula.design import Encoded
from credo.numerics.arrays import Floats
from credo.numerics.threads import ranges
from credo.progress import progress
from credo.regression.linear import LinearPredictors
from credo.regression.model import Model

MOST_LEVELS = 200
_MOST_VALUES = 12  # A number with more distinct values is split at its quartiles.
_SLAB = 512  # Draws at a time, so that their coefficients stay in the cache.


class Change(NamedTuple):
    """Set ``name`` to ``value`` in every row, or else add ``shift`` to it.

    With a ``scale``, the shift is a tiny step each way, and the prediction is divided by the
    distance between those. Two such changes, of shift 1 and -1, differ by the slope.
    """

    name: str
    value: float | str | None = None
    shift: float = 0.0
    scale: float = 0.0

    def applied(self, table: Table) -> tuple[Table, Floats | float]:
        """The changed table, and what multiplies each row's prediction."""
        if isinstance(self.value, str):
            level = Labels(np.zeros(table.rows, np.int32), (self.value,))
            return table.replace(self.name, level), 1.0
        column = table.numbers(self.name)
        x = column.values
        factor: Floats | float = 1.0
        if self.value is not None:
            x = np.full(table.rows, self.value)
        elif self.scale:
            # Steps shrink with x, so that they stay on its side of 0, as a logarithm needs.
            step = np.clip(1e-5 * abs(x), 1e-8 * self.scale, 1e-5 * self.scale)
            step = np.maximum(step, np.spacing(abs(x)))
            x, factor = x + self.shift * step, 1 / ((x + step) - (x - step))
        else:
            x = x + self.shift
        return table.replace(self.name, Numbers(x, column.dated)), factor


@dataclass(frozen=True)
class Split:
    """Rows set apart by a column's levels, or by the ranges between its ``edges``."""

    name: str | None = None
    edges: tuple[float, ...] = ()

    @classmethod
    def of(cls, model: Model, sample: Table, name: str | None) -> "Split":
        column = None if name is None else read(model, sample, name)
        if not isinstance(column, Numbers) or len(np.unique(column.values)) <= _MOST_VALUES:
            return cls(name)
        edges = np.quantile(column.values, [0.25, 0.5, 0.75], method="inverted_cdf")
        return cls(name, tuple(np.unique(edges).tolist()))

    def labels(self, model: Model, table: Table) -> Labels:
        if self.name is None:
            return Labels(np.zeros(table.rows, np.int32), ("",))
        column = read(model, table, self.name)
        if not self.edges:
            return (column if isinstance(column, Labels) else table.labels(self.name)).used()
        assert isinstance(column, Numbers)
        reach = (self.edges[-1] - self.edges[0]) / 10
        ends = [date_label(end) if column.dated else number(end, reach) for end in self.edges]
        inner = (f"over {low}, to {high}" for low, high in pairwise(ends))
        codes = np.searchsorted(self.edges, column.values).astype(np.int32)
        return Labels(codes, (f"up to {ends[0]}", *inner, f"over {ends[-1]}"))


class _Layout(NamedTuple):
    """What a chunk needs to know of the averages, which a cluster can be sent."""

    split: Split
    levels: tuple[str, ...]
    outcomes: int


@dataclass(frozen=True, eq=False)
class Averages:
    """Averages over ``people``, within each of ``levels``, which have these total ``weights``."""

    model: Model
    people: Chunks[Population]
    split: Split
    levels: tuple[str, ...]
    weights: Floats
    rows: int

    @classmethod
    def of(cls, model: Model, people: Chunks[Population], split: Split) -> "Averages":
        weights: dict[str, float] = {}
        rows = 0
        for count, found in people.each(partial(_weights, model, split)):
            rows += count
            for level, weight in found.items():
                weights[level] = weights.get(level, 0.0) + weight
        weights = {level: weight for level, weight in weights.items() if weight}
        if len(weights) > MOST_LEVELS:
            raise LimitError(
                f"{quoted([split.name])} has {len(weights):,} levels, and by= takes at most "
                f"{MOST_LEVELS}. Choose a coarser column, or pass some of the rows as data=."
            )
        return cls(model, people, split, tuple(weights), np.array([*weights.values()]), rows)

    @property
    def outcomes(self) -> tuple[str, ...]:
        """The levels that each have a probability, or one blank where there is a single mean."""
        return self.model.family.levels if self.model.family.categorical else ("",)

    def under(self, changes: Sequence[Change], draws: Floats) -> Floats:
        """The average prediction under each change, as (changes, levels, outcomes, S)."""
        layout = _Layout(self.split, self.levels, len(self.outcomes))
        pieces = (draws[:, slice(*piece)].copy() for piece in ranges(draws.shape[1], _SLAB))
        work = partial(
            _sums, [LinearPredictors(self.model, each) for each in pieces], layout, changes
        )
        return np.asarray(sum(self.people.each(work)) / self.weights[:, None, None])


def _counted(model: Model, people: Population) -> Floats:
    """A row counts once for each of its trials, as it would if they were rows of their own."""
    if model.trials and people.table.find(model.trials):
        return people.weights * np.nan_to_num(people.table.numbers(model.trials).values, nan=1.0)
    return people.weights


def _weights(model: Model, split: Split, people: Population) -> tuple[int, dict[str, float]]:
    labels = split.labels(model, people.table)
    sums = np.bincount(labels.codes, _counted(model, people), len(labels.levels))
    return people.table.rows, dict(zip(labels.levels, sums.tolist(), strict=True))


def _sums(
    linears: Sequence[LinearPredictors],
    layout: _Layout,
    changes: Sequence[Change],
    people: Population,
) -> Floats:
    model, (split, levels, outcomes) = linears[0].model, layout
    labels = split.labels(model, people.table)
    known = np.array([levels.index(own) if own in levels else -1 for own in labels.levels], int)
    codes, counted = known[labels.codes], _counted(model, people)

    def summed(linear: LinearPredictors, encoded: Encoded, weights: Floats) -> Floats:
        count = linear.draws.shape[1]

        def block(rows: slice) -> Floats:
            means = linear.mean(encoded, rows)
            shares = (codes[rows] == np.arange(len(levels))[:, None]) * weights[rows]
            return np.asarray(shares @ means.reshape(outcomes, -1, count)).swapaxes(0, 1)

        blocks = in_blocks(block, encoded.rows, outcomes * count)
        return sum(blocks, start=np.zeros((len(levels), outcomes, count)))

    sums = []
    with progress("Averaging predictions") as report:
        for done, change in enumerate(changes):
            report(done / len(changes))
            table, factor = change.applied(people.table)
            encoded, weights = model.design.encode(table, fitting=False), counted * factor
            sums.append(np.dstack([summed(linear, encoded, weights) for linear in linears]))
    return np.array(sums)
