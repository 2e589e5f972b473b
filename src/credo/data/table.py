"""One face for every kind of table."""

import os
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from credo.data.columns import Column, Labels, Numbers, label_of, truth
from credo.errors import DataError, quoted, suggestion


class Table:
    """Named columns, each converted and judged when it is first asked for."""

    def __init__(self, frame: Any, native: Any = None, origin: Any = None) -> None:
        self._frame, self._native = frame, native
        self._origin = np.arange(frame.height) if origin is None else origin
        self._columns: dict[str, Column] = {}
        self.names: tuple[str, ...] = tuple(frame.columns)
        self.rows: int = frame.height

    def _series(self, name: str) -> Any:
        if name not in self.names:
            raise DataError(f"There is no column {quoted([name])}. {suggestion(name, self.names)}")
        return self._frame[name]

    def column(self, name: str) -> Column:
        """The column as numbers or as labels, whichever it holds."""
        import polars as pl

        if name not in self._columns:
            series = self._series(name)
            if series.dtype.is_numeric():
                self._columns[name] = Numbers(series.cast(pl.Float64).to_numpy())
            elif series.dtype.is_temporal():
                days = series.cast(pl.Datetime("us")).cast(pl.Float64).to_numpy() / 864e8
                self._columns[name] = Numbers(days, dated=True)
            else:
                self._columns[name] = self.labels(name)
        return self._columns[name]

    def numbers(self, name: str) -> Numbers:
        """The column as numbers, with yes and no as 1 and 0."""
        column = self.column(name)
        if isinstance(column, Numbers):
            return column
        answers = [truth(level) for level in column.levels]
        if None in answers:
            raise DataError(f"{quoted([name])} must hold numbers, but it holds text.")
        return Numbers(np.array([*answers, np.nan], dtype=float)[column.codes])

    def labels(self, name: str) -> Labels:
        """The column as a factor, whatever it holds."""
        import polars as pl

        series = self._series(name)
        values = series.drop_nulls().unique().sort().to_list()
        declared = ordered = isinstance(series.dtype, pl.Enum)
        if declared:
            values = series.dtype.categories.to_list()
        elif hasattr(self._native, "iloc") and self._native[name].dtype == "category":
            values = list(self._native[name].cat.categories)
            declared, ordered = True, self._native[name].cat.ordered
        index = {value: code for code, value in enumerate(values)}
        codes = np.array([index.get(value, -1) for value in series.to_list()], dtype=np.int32)
        return Labels(codes, tuple(map(label_of, values)), declared, ordered)

    def texts(self, name: str) -> Any:
        """The column as a Polars series of raw text."""
        return self._series(name).cast(str)

    def place(self, index: int) -> str:
        """Where the user finds a row."""
        return f"row {self._origin[index] + 1}"

    def take(self, rows: Any) -> "Table":
        """Some of the rows, by positions, a mask or a slice."""
        rows = np.arange(self.rows)[rows]
        native = self._native.iloc[rows] if hasattr(self._native, "iloc") else self._native
        taken = Table(self._frame[rows], native, self._origin[rows])
        taken._columns = {name: column.take(rows) for name, column in self._columns.items()}
        return taken

    def replace(self, name: str, column: Column) -> "Table":
        """The table with one column set."""
        changed = Table(self._frame, self._native, self._origin)
        changed._columns = {**self._columns, name: column}
        return changed

    def answer(self, columns: Mapping[str, Any], keep: bool = False) -> Any:
        """A frame of the kind that went in. ``keep`` puts the input's columns first."""
        import polars as pl

        if hasattr(self._native, "iloc"):
            answer = sys.modules["pandas"].DataFrame(dict(columns))
            if len(answer) == self.rows:
                answer.index = self._native.index
            return self._native.assign(**answer) if keep else answer
        answer = pl.DataFrame(dict(columns))
        return self._frame.with_columns(answer) if keep else answer


def as_table(data: Any) -> Table:
    """The table that a ``data`` argument stands for."""
    import polars as pl

    if isinstance(data, Table):
        return data
    if isinstance(data, str | os.PathLike):
        from credo.data.read import read_table

        return read_table(data)
    return Table(pl.from_pandas(data) if hasattr(data, "iloc") else pl.DataFrame(data), data)
