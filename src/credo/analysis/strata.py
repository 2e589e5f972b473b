"""Rows set apart by the levels or ranges of some columns."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from credo.analysis.population import read
from credo.data.columns import Codes, Labels, Numbers
from credo.data.parsing.typed import date_label
from credo.data.table import Table
from credo.display.summary import number
from credo.regression.model import Model


class Strata(NamedTuple):
    """Rows set apart by each column's levels, or by the ranges between its edges."""

    edges: dict[str, tuple[float, ...]]

    def labels(self, model: Model, table: Table, name: str) -> Labels:
        column, edges = read(model, table, name), self.edges[name]
        if not edges:
            return (column if isinstance(column, Labels) else table.labels(name)).used()
        assert isinstance(column, Numbers)
        reach = (edges[-1] - edges[0]) / 10
        ends = [date_label(end) if column.dated else number(end, reach) for end in edges]
        inner = (f"over {low}, to {high}" for low, high in pairwise(ends))
        codes = np.searchsorted(edges, column.values).astype(np.int32)
        return Labels(codes, (f"up to {ends[0]}", *inner, f"over {ends[-1]}"))

    def of(self, model: Model, table: Table) -> tuple[list[tuple[str, ...]], Codes]:
        """The strata that have rows, and each row's position among them."""
        columns = [self.labels(model, table, name) for name in self.edges]
        first, codes = distinct_rows([own.codes for own in columns], table.rows)
        return [tuple(own.levels[own.codes[row]] for own in columns) for row in first], codes


def distinct_rows(columns: Sequence[np.ndarray], rows: int) -> tuple[np.ndarray, Codes]:
    """A row for each distinct combination, in sorted order, and each row's position among them."""
    first, codes = np.zeros(min(rows, 1), np.intp), np.zeros(rows, np.intp)
    for column in columns:
        own = np.unique(column, return_inverse=True)[1]
        _, first, codes = np.unique(codes * rows + own, return_index=True, return_inverse=True)
    return first, codes.astype(np.int32)
