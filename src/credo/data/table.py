"""One face for every kind of table."""

import os
from collections.abc import Mapping, Sequence
from copy import copy
from typing import TYPE_CHECKING, Any

import numpy as np

from credo.data.cells import is_a, series_of
from credo.data.columns import Column, Labels, Numbers, Positions, RowChoice, truth
from credo.data.columns import find_name as find_name
from credo.data.frames import Frame, frame_like, frame_of, kind_of
from credo.data.options import Convention, Options, option
from credo.data.parsing.profile import ColumnProfile
from credo.data.parsing.type_inference import TypeInference
from credo.data.parsing.typed import number_in, numbers_as_labels
from credo.errors import DataError, quoted, suggestion
from credo.files import PathLike
from credo.numerics.arrays import Floats

if TYPE_CHECKING:
    import polars as pl

_ALL = slice(None)
_NO_OPTIONS = Options()


class Table:
    """Named columns, each judged when it is first asked for.

    A chunk is judged by the profiles of the ``whole`` data that it is from.
    """

    def __init__(
        self,
        frame: Frame,
        options: Options = _NO_OPTIONS,
        whole: Mapping[str, ColumnProfile] | None = None,
    ) -> None:
        self.frame, self.options, self.names, self.rows = frame, options, frame.names, frame.rows
        # This covers every row of the frame, and the tables that are taken from it share it.
        self._types = TypeInference(frame, options, whole)
        self._chosen: slice | Positions = _ALL
        self._replaced: dict[str, Column] = {}
        # What has been made, by the name of its column (None for all) and its kind.
        self._made: dict[tuple[str | None, object], Any] = {}

    @classmethod
    def read(cls, path: PathLike, options: Options = _NO_OPTIONS) -> "Table":
        """All the rows of a file, folder or pattern."""
        from credo.data.io.formats import read_files
        from credo.data.io.listing import list_files

        return cls(read_files(list_files(path), options), options)

    def __repr__(self) -> str:
        return f"Table of {self.rows:,} rows: {quoted(self.names, most=12)}"

    def find(self, name: str) -> str | None:
        """The table's own spelling of a column's name, or None if it has no such column."""
        return name if name in self.frame else find_name(name, self.names)

    def column(self, name: str) -> Column:
        """The column as numbers or as labels, whichever it holds."""
        return self._column(self._own(name), "either")

    def numbers(self, name: str) -> Numbers:
        """The column as numbers, with yes and no as 1 and 0."""
        column = self._column(own := self._own(name), "numbers")
        if isinstance(column, Labels):
            column = self._made[own, "numbers"] = self._levels_as_numbers(name, column)
        return column

    def clock(self, name: str) -> Floats:
        """Like ``numbers``, but times with a zone are on their own clock, and not in UTC."""
        values = self.numbers(own := self._own(name)).values
        if own not in self.frame:
            return values
        local, utc = self._types.on_own_clock(own), self._types.column(own, as_numbers=True)
        if local is utc or isinstance(local, Labels) or isinstance(utc, Labels):
            return values
        if own in self._replaced:
            return np.asarray(values + np.nan_to_num(local.values - utc.values)[self._chosen])
        return np.asarray(local.values[self._chosen])

    def _column(self, name: str, kind: str) -> Column:
        if (name, kind) not in self._made:
            if (column := self._replaced.get(name)) is None:
                column = self._rows_of(self._types.column(name, kind == "numbers"))
            self._made[name, kind] = column
        made: Column = self._made[name, kind]
        return made

    def _levels_as_numbers(self, name: str, column: Labels) -> Numbers:
        values = [
            number_in(level) if (yes := truth(level)) is None else yes for level in column.levels
        ]
        if (wrong := np.array([value is None for value in values] + [False])[column.codes]).any():
            row = int(wrong.argmax())
            raise DataError(
                f"{quoted([name])} must hold numbers, or yes and no, but it holds "
                f"{quoted([column.levels[column.codes[row]]])} in {self.place(row)}. Correct "
                "that cell, or choose another column."
            )
        return Numbers(np.array([*values, None], dtype=np.float64)[column.codes])

    def labels(self, name: str, known: Sequence[str] = ()) -> Labels:
        """The column as a factor, whatever it holds, with numbers in numeric order.

        Levels that a model has already ``known`` are never taken for missing values or merged.
        """
        if (key := (own := self._own(name), tuple(known))) not in self._made:
            if (column := self._replaced.get(own)) is None:
                column = self._rows_of(self._types.labels(own, known))
            self._made[key] = column if isinstance(column, Labels) else numbers_as_labels(column)
        labels: Labels = self._made[key]
        return labels

    def texts(self, name: str) -> "pl.Series":
        """The column as a Polars series of raw text, null where it is empty."""
        if self.frame.is_text(name := self._own(name)):
            cells: pl.Series = series_of("", self.frame.cells(name))[self._chosen]
            return cells
        return series_of("", self.labels(name)).cast(str)

    def convention(self, name: str) -> Convention:
        """How a column is read, for a model to keep. It is the same in every chunk."""
        own = self._own(name)
        return Convention() if own in self._replaced else self._types.convention(own)

    def read_as(self, conventions: Mapping[str, Convention]) -> "Table":
        """The table, in which these settle what the cells and the options leave in doubt."""
        if (key := (None, frozenset(conventions.items()))) not in self._made:
            found = {self.find(name) or name: each for name, each in conventions.items()}
            types = self._types.under({k: v for k, v in found.items() if k not in self._replaced})
            if types is self._types:
                return self
            self._made[key] = self._copy(_types=types)
        table: Table = self._made[key]
        return table

    def place(self, index: int) -> str:
        """Where the user finds a row, as in "row 212". Rows of data count from 1."""
        chosen = self._chosen
        rows = range(self.frame.rows)[chosen] if isinstance(chosen, slice) else chosen
        return self.frame.place(int(rows[index]))

    def take(self, rows: RowChoice | Sequence[int]) -> "Table":
        """Some of the rows, by positions, a mask or a slice. They keep their places."""
        if not isinstance(rows, slice):
            rows = np.asarray(rows, dtype=None if len(rows) else np.intp)
        replaced = {name: column.take(rows) for name, column in self._replaced.items()}
        chosen: slice | Positions
        if isinstance(rows, slice) and isinstance(self._chosen, slice) and (rows.step or 1) > 0:
            run = range(self.frame.rows)[self._chosen][rows]
            chosen, count = slice(run.start, run.stop, run.step), len(run)
        else:
            count = len(chosen := np.arange(self.frame.rows)[self._chosen][rows])
        return self._copy(_chosen=chosen, rows=count, _replaced=replaced)

    def replace(self, name: str, column: Column) -> "Table":
        """The table with one column changed or added, as models see it."""
        name = self.find(name) or name
        names = tuple(dict.fromkeys([*self.names, name]))
        changed = self._copy(names=names, _replaced=self._replaced | {name: column})
        changed._made = {
            key: made for key, made in self._made.items() if key[0] not in (name, None)
        }
        return changed

    def answer(self, columns: Mapping[str, object], keep: bool = False) -> Any:
        """A frame of the kind that went in: Polars for a file or a dict.

        ``keep`` puts the input's columns first, and one of the same name is replaced in place.
        A NaN among the new ``columns`` is a missing value, which Polars and Arrow hold as null.
        """
        if kind_of(self.frame.native) != "pandas":
            columns = {name: series_of("", own, nan_to_null=True) for name, own in columns.items()}
        if not keep or self.frame.origin.separator is None:
            return self.frame.answer(columns, self._chosen, keep)
        kept = {name: None if name in columns else self._stored(name) for name in self.frame.names}
        return frame_like("polars", kept | dict(columns))

    def to_polars(self) -> "pl.DataFrame":
        """The table as a Polars frame. A column that cannot be converted whole stays text."""
        columns = {name: self._stored(name) for name in self.frame.names}
        frame: pl.DataFrame = frame_like("polars", columns)
        return frame

    def profiles(self) -> dict[str, ColumnProfile]:
        """The evidence in each text column, to be merged with that of other chunks."""
        return self._types.mergeable_profiles()

    def judged_as(self, whole: Mapping[str, ColumnProfile]) -> "Table":
        """This chunk, with its text read by the evidence of the ``whole`` data."""
        return Table(self.frame, self.options, whole)

    def hint(self, name: str) -> str:
        """What to try, when there is no column of this name."""
        hint = suggestion(name, self.names)
        if self.frame.origin.separator is None or hint.startswith("Did"):
            return hint
        return (
            f"{hint} If these are not the file's headings, name their row, as in "
            f"{option('header_row', 3)}, or name the separator or the sheet."
        )

    def _rows_of(self, column: Column) -> Column:
        return column if self._chosen is _ALL else column.take(self._chosen)

    def _stored(self, name: str) -> "pl.Series":
        cells: pl.Series = self._types.stored(name)[self._chosen]
        return cells

    def _copy(self, **changes: object) -> "Table":
        vars(copied := copy(self)).update(changes, _made={})
        return copied

    def _own(self, name: str) -> str:
        if (own := self.find(name)) is not None:
            return own
        raise DataError(f"There is no column {quoted([name])}. {self.hint(name)}")


def as_table(data: Any) -> Table:
    """The table that a ``data`` argument stands for, whole and in memory."""
    if isinstance(data, Table):
        return data
    if isinstance(data, str | os.PathLike):
        return Table.read(data)
    if type(data).__module__.startswith("credo.") and hasattr(data, "to_table"):
        table: Table = data.to_table()
        return table
    if is_a(data, "polars", "LazyFrame"):
        from credo.data.io.parquet import collected

        data = collected(data)
    elif is_a(data, "dask.dataframe", "DataFrame"):
        data = data.compute()
    return Table(frame_of(data))
