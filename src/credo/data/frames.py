"""Named columns of cells, from a user's frame or a file, and answers in the same kind of frame."""

import sys
from bisect import bisect_right
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from importlib import import_module
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np

from credo.data.cells import Cells, cells_of, is_a, series_of, unshared
from credo.data.columns import Labels, Positions
from credo.errors import DataError, quoted
from credo.numerics.threads import require_polars_threads

SHEET, RECORDS = "sheet", "records"
"""What stands for the separator in a workbook and in JSON."""

_SHORT, _WIDE = 2000, 100
"""With fewer rows and more columns, pandas copies all of them sooner than it hands each over."""


class Origin(NamedTuple):
    """Where some rows are from."""

    separator: str | None = None
    """That of a file whose cells are all text. A source with types of its own has none."""
    lines: range | Positions | None = None
    """Each row's number as an editor shows it, where titles and blank rows count."""
    before: int | None = 0
    """How many rows of data the source has before these, if that is known."""
    source: str = ""


@dataclass(eq=False)
class Frame:
    """The columns ``native[key]``, each converted when it is first asked for."""

    native: Any
    keys: Collection[object]
    rows: int
    origin: Origin = Origin()  # noqa: RUF009 (it is immutable)
    index_names: tuple[str, ...] = ()
    """The columns that were the index of the pandas frame that was saved."""
    borrowed: bool = False
    """Whether the columns are a user's, so that each is copied as it is first read."""

    def __post_init__(self) -> None:
        self._keys = {str(key): key for key in self.keys}
        self._copies = Counter(map(str, self.keys))
        self.held: dict[str, Cells] = {}
        self.names = tuple(self._keys)

    def __contains__(self, name: str) -> bool:
        return name in self._keys

    def cells(self, name: str) -> Cells:
        """One column."""
        if self._copies[name] > 1:
            raise DataError(f"More than one column is called {quoted([name])}. Rename one.")
        if name not in self.held:
            cells = cells_of(name, self.native[self._keys[name]])
            self.held[name] = unshared(cells) if self.borrowed else cells
        return self.held[name]

    def without_zone(self, name: str) -> "Cells | None":
        """Moments with a time zone as their own clock shows them, or None for any other column."""
        given = self.native[self._keys[name]]
        if getattr(getattr(given, "dtype", None), "tz", None) is not None:
            return cells_of(name, given.array.tz_localize(None))
        cells: Any = self.cells(name)
        zoned = getattr(getattr(cells, "dtype", None), "time_zone", None)
        return cells.dt.replace_time_zone(None) if zoned else None

    def is_text(self, name: str) -> bool:
        """Whether a column holds plain text."""
        dtype = getattr(self.cells(name), "dtype", None) if self._copies[name] == 1 else None
        return type(dtype).__name__ == "String"

    def place(self, row: int) -> str:
        """Where the user finds a row, as in "row 212 (line 213)"."""
        separator, lines, before, source = self.origin
        place = f"row {(before or 0) + row + 1}"
        if lines is not None and separator == SHEET:
            place = f"row {lines[row]} of the sheet"
        elif lines is not None:
            place = f"line {lines[row]}" if before is None else f"{place} (line {lines[row]})"
        return f"{place} of {source}" if source else place

    def only(self, names: Sequence[str]) -> "Frame":
        """These columns, read already, and apart from the frame that they came from."""
        columns = {name: self.cells(name) for name in names}
        return Frame(columns, names, self.rows, self.origin, self.index_names)

    def answer(self, columns: Mapping[str, object], rows: slice | Positions, keep: bool) -> Any:
        """A frame of ``columns``, which follow these ``rows`` of the input's own if ``keep``."""
        new = frame_like(kind := kind_of(self.native), columns)
        if kind == "pandas" and len(index := self.native.index[rows]) == len(new):
            new.index = index
        if not (keep and self.names):
            return new
        if kind == "pandas":
            kept = self.native.iloc[rows].copy(deep=False)
            for name in new:
                kept[self._keys.get(name, name)] = new[name].array
            return kept
        if kind == "pyarrow":
            table = sys.modules["pyarrow"].table
            kept = table(self.native).take(np.arange(self.rows)[rows])
            return table({name: part[name] for part in (kept, new) for name in part.schema.names})
        require_polars_threads()
        kept = frame_like(kind, {name: self.cells(name) for name in self.names})[rows]
        return kept.with_columns(new.get_columns())


class Stack(Frame):
    """The rows of several frames with the same columns, in order."""

    def __init__(self, parts: Sequence[Frame]) -> None:
        first = parts[0]
        for part in parts:
            require_same_names(first.names, first.origin.source, part.names, part.origin.source)
        columns = {name: _joined([part.cells(name) for part in parts]) for name in first.names}
        self._starts = [0, *accumulate(part.rows for part in parts)]
        self._parts = [Frame({}, (), part.rows, part.origin) for part in parts]
        super().__init__(columns, first.names, self._starts[-1], first.origin, first.index_names)

    def place(self, row: int) -> str:
        number = bisect_right(self._starts, row) - 1
        return self._parts[number].place(row - self._starts[number])


def _joined(parts: Sequence[Any]) -> Cells:
    import polars as pl

    if all(isinstance(part, Labels) and part.levels == parts[0].levels for part in parts):
        labels: Labels = parts[0]
        return replace(labels, codes=np.concatenate([part.codes for part in parts]))
    frames = [series_of("cells", part).to_frame() for part in parts]
    return pl.concat(frames, how="vertical_relaxed").to_series()


def require_same_names(
    names: Sequence[str], source: str, others: Sequence[str], other: str
) -> None:
    """Refuse parts of one table that have different columns."""
    if odd := sorted(set(names) ^ set(others)):
        having, lacking = (source, other) if odd[0] in names else (other, source)
        raise DataError(
            f"There is a column {quoted(odd[:1])} in {having}, but not in {lacking}. Give every "
            "part the same columns, or move the odd one away."
        )


def frame_of(data: Any) -> Frame:
    """Wrap a frame of any library, without importing one that the user has not."""
    if is_a(data, "polars", "DataFrame"):
        return Frame(data, data.columns, len(data))
    if is_a(data, "pandas", "DataFrame"):
        frame = Frame(data, data.columns.tolist(), len(data))
        if len(frame.names) > _WIDE and frame.rows < 10 * _SHORT:
            frame.held.update(_floats_at_once(data))
        return frame
    if kind_of(data) == "pyarrow":
        index = stored_index(data.schema.pandas_metadata)
        return Frame(data, data.schema.names, data.num_rows, index_names=index)
    if isinstance(data, Mapping):
        require_aligned(data)
        return Frame(dict(data), list(data), _common_length(data))
    if isinstance(data, np.ndarray) and data.dtype.names:
        return frame_of({name: data[name] for name in data.dtype.names})
    if hasattr(data, "__arrow_c_stream__") and hasattr(data, "columns"):
        return frame_of(import_module("polars").DataFrame(data))
    raise DataError(
        "The data must be a pandas, Polars or Arrow frame, a dict of columns, or a path, not "
        f"{quoted([type(data).__name__])}."
    )


def _floats_at_once(data: Any) -> dict[str, Cells]:
    """The float columns of a wide pandas frame, unless that takes a large copy."""
    floats = data.select_dtypes(np.float64)
    plain = floats.loc[:, floats.dtypes == np.float64]
    first = plain.head(1)  # Its arrays are views of one another only if they need no copy.
    if len(data) < _SHORT or np.may_share_memory(first.to_numpy(), first.to_numpy()):
        return dict(zip(map(str, plain.columns.tolist()), plain.to_numpy().T, strict=True))
    return {}


def _is_pandas(data: object) -> bool:
    return is_a(data, "pandas", "DataFrame") or is_a(data, "pandas", "Series")


def snapshot(data: Any) -> object:
    """The data as it is now, whatever its owner does to it later."""
    if _is_pandas(data):
        # From pandas 3, a shallow copy is copied when either side is written to.
        return data.copy(deep=int(sys.modules["pandas"].__version__.partition(".")[0]) < 3)
    if isinstance(data, Mapping):
        return {key: snapshot(values) for key, values in data.items()}
    shares_on_copy = is_a(data, "polars", "DataFrame") or is_a(data, "polars", "Series")
    return copy(data) if shares_on_copy or isinstance(data, np.ndarray | list) else data


def stored_index(metadata: Mapping[str, Any] | None) -> tuple[str, ...]:
    """The columns in which pandas has stored an index, by its metadata for Arrow and Parquet."""
    return tuple(key for key in (metadata or {}).get("index_columns", ()) if isinstance(key, str))


def require_aligned(columns: Mapping[str, Any]) -> None:
    """Refuse pandas series with different indexes, which pandas would not pair by position.

    Beside a frame, whose index is often just its row numbers, only another order is refused.
    """
    indexed = [(key, values) for key, values in columns.items() if _is_pandas(values)]
    for (first, mine), (key, theirs) in pairwise(indexed):
        if mine.index.equals(theirs.index):
            continue
        if mine.ndim == theirs.ndim == 1 or set(mine.index) == set(theirs.index):
            raise DataError(
                f"{quoted([first, key])} have different indexes, so their rows may not match. "
                "Put them in one pandas frame to pair them by index, or pass .to_numpy() of each "
                "to pair them by position."
            )


def _common_length(columns: Mapping[Any, Any]) -> int:
    named: dict[int, str] = {}
    for key, values in columns.items():
        if isinstance(values, str | bytes | Mapping | set) or not hasattr(values, "__len__"):
            raise DataError(f"The column {quoted([key])} must be a list or an array of values.")
        if getattr(values, "ndim", 1) != 1:
            raise DataError(f"The column {quoted([key])} must be flat, not {values.shape}.")
        named.setdefault(len(values), quoted([key]))
    if (short := min(named, default=0)) < (long := max(named, default=0)):
        raise DataError(
            f"Columns must be equally long, but {named[short]} has {short:,} values and "
            f"{named[long]} has {long:,}."
        )
    return long


def kind_of(data: object) -> str:
    """The library whose frames answer a ``data`` argument: "pandas", "pyarrow" or "polars"."""
    if _is_pandas(data):
        return "pandas"
    if is_a(data, "pyarrow", "Table") or is_a(data, "pyarrow", "RecordBatch"):
        return "pyarrow"
    return "pandas" if is_a(data, "dask.dataframe", "DataFrame") else "polars"


def frame_like(kind: str, columns: Mapping[str, object]) -> Any:
    """A new frame of these lists, arrays or labels, in the library that ``kind_of`` named."""
    if kind == "pandas":
        plain = {name: _for_pandas(values) for name, values in columns.items()}
        return import_module("pandas").DataFrame(plain)
    import polars as pl

    frame = pl.DataFrame({name: series_of("", cells) for name, cells in columns.items()})
    return frame.to_arrow() if kind == "pyarrow" else frame


def _for_pandas(values: object) -> object:
    if isinstance(values, Labels):
        return import_module("pandas").Categorical.from_codes(
            values.codes, values.levels, ordered=values.ordered
        )
    return (
        np.asarray(values) if is_a(values, "polars", "Series") else getattr(values, "array", values)
    )
