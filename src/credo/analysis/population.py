"""The rows that an answer is about: all of them by chunks, or a spread of them in memory."""

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from credo.data.chunks.base import Chunks
from credo.data.columns import Column, Labels, Numbers, labelled
from credo.data.table import Table, as_table
from credo.errors import DataError
from credo.numerics.arrays import Floats
from credo.regression.model import Model
from credo.statistics.reading import read_weights


class Population(NamedTuple):
    """The usable rows of one chunk, and how many times each counts."""

    table: Table
    weights: Floats

    @classmethod
    def of(
        cls, model: Model, others: Sequence[str], weights: str | None, table: Table
    ) -> "Population":
        """Rows need the predictors and ``others``, and all that a fit needs if the table has it.

        They count by the column ``weights``, or else by the fit's.
        """
        table = model.design.read(table)
        kept = model.design.usable(table)
        for name in others:
            kept = kept & ~read(model, table, name).missing
        counts = read_weights(table, weights)
        for name in filter(table.find, beside_predictors(model) * (weights is None)):
            if not (missing := read(model, table, name).missing).all():
                kept = kept & ~missing
            if name == model.weights:
                counts = read_weights(table, name)
            if name == model.trials:
                kept = kept & (table.numbers(name).values != 0)
        counts = np.ones(table.rows) if counts is None else counts
        kept = kept & (counts > 0)
        return cls(table, counts) if kept.all() else cls(table.take(kept), counts[kept])


def people_of(model: Model, others: Sequence[str], tables: Chunks[Table]) -> Chunks[Population]:
    """The population of each chunk."""
    used = [*model.design.variables, *others, *filter(tables.find, beside_predictors(model))]
    return tables.only(used).map(partial(Population.of, model, others, None))


def beside_predictors(model: Model) -> list[str]:
    """The columns that a fit reads for its outcome, weights, trials and standard errors."""
    return [name for name in model.design.columns if name not in model.design.variables]


def read(model: Model, table: Table, name: str) -> Column:
    """A column as the model takes it."""
    if (variable := model.design.variables.get(name)) is None:
        return table.column(name)
    return table.numbers(name) if variable.kind == "number" else table.labels(name, variable.levels)


def table_of(columns: dict[str, Column], rows: int) -> Table:
    """A table of columns that have been read."""
    table = as_table({"": np.zeros(rows)})
    for name, column in columns.items():
        table = table.replace(name, column)
    return table


class Subsample(NamedTuple):
    """Rows that each count once, whatever their weights say, and stand for ``step`` rows."""

    table: Table
    step: int


def subsample(
    model: Model, people: Chunks[Population], others: Sequence[str], most: int, least: int = 1
) -> Subsample:
    """At most ``most`` rows from all through the table, with each weight made into repeats.

    Where the weights add up to less than ``least``, they are scaled up to it.
    """
    totals = list(people.each(_total))
    if not (total := sum(totals)) > 0:
        raise DataError(
            "No row has all the values that the model needs. Check the table for missing values."
        )
    step, scale = math.ceil(total / most), math.ceil(least / total)
    names = dict.fromkeys([*model.design.variables, *others, *beside_predictors(model)])
    counts, parts = zip(*people.each(partial(_picked, model, [*names], step, scale)), strict=True)
    columns = {name: _joined([part[name] for part in parts]) for name in parts[0]}
    return Subsample(table_of(columns, sum(counts)), step)


def _total(people: Population) -> float:
    return float(people.weights.sum())


def _picked(
    model: Model, names: list[str], step: int, scale: int, people: Population
) -> tuple[int, dict[str, Column]]:
    """One row from each run of ``step``, at random so that no cycle in the rows can show."""
    ends = np.cumsum(people.weights * scale)
    total = float(ends[-1]) if len(ends) else 0.0
    starts = np.arange(math.ceil(total / step)) * float(step)
    places = starts + np.random.default_rng(len(ends)).integers(step, size=len(starts)) + 0.5
    table = people.table.take(ends.searchsorted(places[places <= total]))
    return table.rows, {name: read(model, table, name) for name in names if table.find(name)}


def _joined(columns: list[Column]) -> Column:
    filled = [column for column in columns if len(column)] or columns[:1]
    if len(filled) == 1:
        return filled[0]
    if numbers := [column for column in filled if isinstance(column, Numbers)]:
        return Numbers(np.concatenate([column.values for column in numbers]), numbers[0].dated)
    labels = [column for column in filled if isinstance(column, Labels)]
    starts = np.cumsum([0, *(len(column.levels) for column in labels)])
    codes = [np.where(c.missing, -1, c.codes + at) for c, at in zip(labels, starts, strict=False)]
    return labelled(np.concatenate(codes), [own for c in labels for own in c.levels], sort=False)
