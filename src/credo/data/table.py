"""One face for every kind of table."""

import os
from collections.abc import Mapping, Sequence
from copy import copy
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from credo.data.cells import is_a, series_of
from credo.data.columns import Column, Labels, Numbers, label_of, truth
from credo.data.frames import Frame, frame_of
from credo.data.options import Convention, Options, checked_options, option
from credo.data.parsing.profile import Survey
from credo.data.parsing.typed import numbers_as_labels, typed_column
from credo.data.places import Places
from credo.errors import DataError, quoted, suggestion
from credo.numerics.arrays import Floats

if TYPE_CHECKING:
    import polars as pl

    from credo.data.parsing.type_inference import Judge

_ALL = slice(None)
_IN_ORDER, _NO_OPTIONS = Places(), Options()


class Table:
    """Named columns, each converted and judged when it is first asked for.

    A ``typed`` table has types of its own, as a frame or a Parquet file does. The others come from
    files in which every cell is text. ``whole`` holds the surveys of the data that a chunk is from.
    """

    def __init__(
        self,
        frame: Frame,
        places: Places | None = None,
        options: Options | None = None,
        typed: bool = True,
        whole: dict[str, Survey] | None = None,
    ) -> None:
        self.frame, self.places, self.typed = frame, places or _IN_ORDER, typed
        self.options, self._whole = options or _NO_OPTIONS, whole
        self.names: tuple[str, ...] = frame.names
        self.rows: int = frame.rows
        self._chosen: Any = _ALL
        # The judged columns cover every row of the frame, and tables taken from it share them.
        self._judged: dict[str, Column] = {}
        self._columns: dict[str, Column] = {}
        self._replaced: frozenset[str] = frozenset()
        self._numbers: dict[str, Numbers] = {}
        self._labels: dict[tuple[str, tuple[str, ...]], Labels] = {}

    def __repr__(self) -> str:
        return f"Table of {self.rows:,} rows: {quoted(self.names, most=12)}"

    def find(self, name: str) -> str | None:
        """The table's own spelling of a column's name, or None if it has no such column."""
        return name if name in self.frame else find_name(name, self.names)

    def column(self, name: str) -> Column:
        """The column as numbers or as labels, whichever it holds."""
        if (column := self._columns.get(name)) is not None:
            return column
        own = name if name in self.frame else self._own(name)
        if own in self._columns:
            return self._columns[own]
        if (column := self._judged.get(own)) is None:
            column = self._judged[own] = self._convert(own)
        column = self._columns[own] = column if self._chosen is _ALL else column.take(self._chosen)
        return column

    def numbers(self, name: str) -> Numbers:
        """The column as numbers, with yes and no as 1 and 0."""
        column = self.column(name)
        if isinstance(column, Numbers):
            return column
        if name not in self._numbers:
            self._numbers[name] = self._levels_as_numbers(name, column)
        return self._numbers[name]

    def _levels_as_numbers(self, name: str, column: Labels) -> Numbers:
        values = [_number_in(level) for level in column.levels]
        if None in values:
            wrong = np.array([value is None for value in values] + [False])[column.codes]
            if wrong.any():
                row = int(wrong.argmax())
                raise DataError(
                    f"{quoted([name])} must hold numbers, or yes and no, but it holds "
                    f"{quoted([column.levels[column.codes[row]]])} in {self.place(row)}. Correct "
                    "that cell, or choose another column."
                )
        return Numbers(np.array([*values, None], dtype=np.float64)[column.codes])

    def weights(self, name: str) -> Floats:
        """The column as weights: how many times each row counts."""
        values = self.numbers(name).values
        allowed = (values >= 0) & (values < np.inf)
        if not allowed.all():
            row = int(allowed.argmin())
            value = "missing" if np.isnan(values[row]) else label_of(values[row])
            raise DataError(
                f"Weights must be finite and not negative, but {quoted([name])} is {value} in "
                f"{self.place(row)}. Correct or remove that row."
            )
        return values

    def labels(self, name: str, known: Sequence[str] = ()) -> Labels:
        """The column as a factor, whatever it holds, with numbers in numeric order.

        Levels that a model has already ``known`` are never taken for missing values or merged.
        """
        if (key := (name, tuple(known))) not in self._labels:
            self._labels[key] = self._as_labels(self._own(name), known)
        return self._labels[key]

    def _as_labels(self, name: str, known: Sequence[str]) -> Labels:
        if name in self._replaced:
            column = self._columns[name]
            return (
                column if isinstance(column, Labels) else numbers_as_labels(column.values, column)
            )
        if not known and isinstance(judged := self._judged.get(name), Labels):
            labels = judged
        elif self.frame.is_text(name):
            labels = self._judge.labels(name, known)
        else:
            cells = self.frame.cells(name)
            column = self._judged.get(name) or self._convert(name)
            labels = column if isinstance(column, Labels) else numbers_as_labels(cells, column)
        return labels if self._chosen is _ALL else labels.take(self._chosen)

    def convention(self, name: str) -> Convention:
        """How a column is read, for a model to keep. It is the same in every chunk."""
        own = self.options
        return Convention(own.decimal, own.dates, tuple(sorted(own.missing or ())), own.case)

    def read_as(self, conventions: Mapping[str, Convention]) -> "Table":
        """The table, in which these settle what the cells and the options leave in doubt."""
        given = {
            field: value
            for convention in conventions.values()
            for field, value in convention._asdict().items()
            if value and field != "dated" and getattr(self.options, field) is None
        }
        if not given or self._replaced or self._chosen is not _ALL:
            return self
        options = checked_options(vars(self.options) | given | {"separator": None})
        return Table(self.frame, self.places, options, self.typed, self._whole)

    def texts(self, name: str) -> "pl.Series":
        """The column as a Polars series of raw text, null where it is empty."""
        name = self._own(name)
        if self.frame.is_text(name):
            cells: pl.Series = series_of("", self.frame.cells(name))[self._chosen]
            return cells
        return series_of("", self.labels(name)).cast(str)

    def place(self, index: int) -> str:
        """Where the user finds a row, as in "row 212". Rows of data count from 1."""
        rows = range(self.frame.rows)[self._chosen] if self._is_run else self._chosen
        return self.places(int(rows[index]))

    def take(self, rows: Any) -> "Table":
        """Some of the rows, by positions, a mask or a slice. They keep their places."""
        taken = self._copy()
        if isinstance(rows, slice) and self._is_run and (rows.step or 1) > 0:
            run = range(self.frame.rows)[self._chosen][rows]
            taken._chosen, taken.rows = slice(run.start, run.stop, run.step), len(run)
        else:
            rows = rows if isinstance(rows, slice) or len(rows) else _NO_ROWS
            taken._chosen = np.arange(self.frame.rows)[self._chosen][rows]
            taken.rows = len(taken._chosen)
        taken._columns = {name: self._columns[name].take(rows) for name in self._replaced}
        return taken

    def replace(self, name: str, column: Column) -> "Table":
        """The table with one column changed or added, as models see it."""
        name = self.find(name) or name
        changed = self._copy()
        changed.names = tuple(dict.fromkeys([*self.names, name]))
        changed._columns = {**self._columns, name: column}
        changed._replaced = self._replaced | {name}
        return changed

    def answer(self, columns: Mapping[str, Any], keep: bool = False) -> Any:
        """A frame of the kind that went in: Polars for a file or a dict.

        ``keep`` puts the input's columns first, and one of the same name is replaced in place.
        """
        if self.typed or not keep:
            return self.frame.answer(columns, self._chosen, keep)
        merged = {
            name: None if name in columns else self._judge.stored(name)[self._chosen]
            for name in self.frame.names
        }
        return self.frame.answer(merged | dict(columns), _ALL, keep=False)

    def to_polars(self) -> "pl.DataFrame":
        """The table as a Polars frame. A column that cannot be converted whole stays text."""
        frame: pl.DataFrame = (
            Frame.answer(self.frame, {}, self._chosen, keep=True)
            if self.typed
            else self.answer({}, keep=True)
        )
        return frame

    def surveys(self) -> dict[str, Survey]:
        """The evidence in each text column, to be merged with that of other chunks."""
        texts = any(map(self.frame.is_text, self.frame.names))
        return self._judge.partial_surveys() if texts else {}

    def judged_as(self, whole: dict[str, Survey]) -> "Table":
        """This chunk, with its text read by the evidence of the ``whole`` data."""
        return Table(self.frame, self.places, self.options, self.typed, whole)

    @property
    def _is_run(self) -> bool:
        return isinstance(self._chosen, slice)

    @cached_property
    def _judge(self) -> "Judge":
        from credo.data.parsing.type_inference import Judge

        return Judge(self.frame, self.places, self.options, self.typed, self._whole)

    def _copy(self) -> "Table":
        copied = copy(self)
        copied._numbers, copied._labels = {}, {}
        return copied

    def _convert(self, name: str) -> Column:
        cells = self.frame.cells(name)
        if not isinstance(cells, np.ndarray) and self.frame.is_text(name):
            return self._judge.column(name)
        column = typed_column(name, cells)
        if self.options.missing and isinstance(column, Numbers):
            codes = [code for word in self.options.missing if (code := _float(word)) is not None]
            gaps = np.isin(column.values, codes)
            return Numbers(np.where(gaps, np.nan, column.values), column.dated)
        return column

    def _own(self, name: str) -> str:
        if (own := self.find(name)) is not None:
            return own
        raise DataError(f"There is no column {quoted([name])}. {self.hint(name)}")

    def hint(self, name: str) -> str:
        """What to try, when there is no column of this name."""
        hint = suggestion(name, self.names)
        if self.typed or hint.startswith("Did"):
            return hint
        return (
            f"{hint} If these are not the file's headings, name their row, as in "
            f"{option('header_row', 3)}, or name the separator or the sheet."
        )


_NO_ROWS = np.zeros(0, dtype=np.intp)


def find_name(name: str, names: Sequence[str]) -> str | None:
    """The one of ``names`` that is ``name``, if need be in another letter case or spacing."""
    if name in names:
        return name
    folded = label_of(name).casefold()
    alike = [own for own in names if label_of(own).casefold() == folded]
    return alike[0] if len(alike) == 1 else None


def _float(word: str) -> float | None:
    try:
        return None if "_" in word else float(word)
    except ValueError:
        return None


def _number_in(level: str) -> float | None:
    answer = truth(level)
    return _float(level) if answer is None else float(answer)


def as_table(data: Any) -> Table:
    """The table that a ``data`` argument stands for, whole and in memory."""
    if isinstance(data, Table):
        return data
    if isinstance(data, str | os.PathLike):
        from credo.data.read import read_table

        return read_table(data)
    if type(data).__module__.startswith("credo.") and hasattr(data, "to_table"):
        table: Table = data.to_table()
        return table
    if is_a(data, "polars", "LazyFrame"):
        from credo.data.io.lazy import collected

        data = collected(data)
    elif is_a(data, "dask.dataframe", "DataFrame"):
        data = data.compute()
    return Table(frame_of(data))
