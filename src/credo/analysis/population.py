"""The rows that an answer is about: all of them by chunks, or a spread of them in memory."""

import math
from collections.abc import Sequence
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from credo.data.chunks.base import Chunks
from credo.data.columns import Column, Labels, Numbers, labelled
from credo.data.frames import DictFrame
from credo.data.table import Table
from credo.errors import DataError
from credo.numerics.arrays import Floats
from credo.regression.model import Model


class Population(NamedTuple):
    """The usable rows of one chunk, and how many times each counts."""

    table: Table
    weights: Floats

    @classmethod
    def of(cls, model: Model, others: Sequence[str], table: Table) -> "Population":
        """Rows need the predictors and ``others``, and all that a fit needs if the table has it."""
        weights = np.ones(table.rows)
        columns = [read(model, table, name) for name in (*model.design.variables, *others)]
        gaps = [column.missing for column in columns]
        for name in filter(table.find, beside_predictors(model)):
            missing = read(model, table, name).missing
            gaps += [] if missing.all() else [missing]
        if model.weights and table.find(model.weights):
            weights = table.numbers(model.weights).values
        if model.trials and table.find(model.trials):
            gaps.append(table.numbers(model.trials).values == 0)
        kept = ~reduce(np.logical_or, gaps, ~(weights != 0))
        if not kept.all():
            table, weights = table.take(kept), weights[kept]
        if model.weights and table.find(model.weights):
            weights = table.weights(model.weights)
        return cls(table, weights)


def people_of(model: Model, others: Sequence[str], tables: Chunks[Table]) -> Chunks[Population]:
    """The population of each chunk."""
    used = [*model.design.variables, *others, *filter(tables.find, beside_predictors(model))]
    return tables.only(used).map(partial(Population.of, model, others))


def beside_predictors(model: Model) -> list[str]:
    """The columns that a fit reads for its outcome, weights, trials and standard errors."""
    roles = filter(None, (model.weights, model.trials, model.se))
    return [*model.design.outcome_columns, *roles]


def read(model: Model, table: Table, name: str) -> Column:
    """A column as the model takes it."""
    if (variable := model.design.variables.get(name)) is None:
        return table.column(name)
    return table.numbers(name) if variable.kind == "number" else table.labels(name, variable.levels)


class Spread(NamedTuple):
    """Rows that each count once, whatever their weights say, and stand for ``step`` rows."""

    table: Table
    step: int


def spread_of(
    model: Model, people: Chunks[Population], others: Sequence[str], most: int, least: int = 1
) -> Spread:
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
    parts = list(people.each(partial(_picked, model, [*names], step, scale)))
    columns = {name: _joined([part[name] for part in parts]) for name in parts[0]}
    table = Table(DictFrame({"": np.zeros(len(columns.pop("")))}))
    for name, column in columns.items():
        table = table.replace(name, column)
    return Spread(table, step)


def _total(people: Population) -> float:
    return float(people.weights.sum())


def _picked(
    model: Model, names: list[str], step: int, scale: int, people: Population
) -> dict[str, Column]:
    """One row from each run of ``step``, at random so that no cycle in the rows can show."""
    ends = np.cumsum(people.weights * scale)
    total = float(ends[-1]) if len(ends) else 0.0
    starts = np.arange(math.ceil(total / step)) * float(step)
    places = starts + np.random.default_rng(len(ends)).integers(step, size=len(starts)) + 0.5
    table = people.table.take(ends.searchsorted(places[places <= total]))
    columns = {name: read(model, table, name) for name in names if table.find(name)}
    return columns | {"": Numbers(np.zeros(table.rows))}


def _joined(columns: list[Column]) -> Column:
    filled = [column for column in columns if len(column)] or columns[:1]
    if len(filled) == 1:
        return filled[0]
    if numbers := [column for column in filled if isinstance(column, Numbers)]:
        return Numbers(np.concatenate([column.values for column in numbers]), numbers[0].dated)
    labels = [column for column in filled if isinstance(column, Labels)]
    starts = np.cumsum([0, *(len(column.levels) for column in labels)])
    codes = np.concatenate([c.codes + start for c, start in zip(labels, starts, strict=False)])
    return labelled(codes, [level for c in labels for level in c.levels], sort=False)
