"""Users' frames: cells out, and answers back in the same kind."""

import sys
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Mapping
from importlib import import_module
from typing import TYPE_CHECKING, Any

import numpy as np

from credo.data.cells import Cells, arrow_cells, cells_of, is_a, pandas_cells, series_of
from credo.data.columns import Coded, Labels
from credo.errors import DataError, quoted

if TYPE_CHECKING:
    import polars as pl

_SMALL_FRAME = 20_000


class Frame(ABC):
    """A source of columns, whose answers are Polars frames unless it says otherwise."""

    def __init__(self, native: Any, keys: Collection[object], rows: int) -> None:
        self.native, self.rows = native, rows
        self._keys: dict[str, Any] = dict(zip(map(str, keys), keys, strict=True))
        self._held: dict[str, Cells] = {}
        self.names = tuple(self._keys)
        self._repeated: Collection[str] = ()
        if len(self.names) < len(keys):
            self._repeated = {name for name, count in Counter(map(str, keys)).items() if count > 1}

    def __contains__(self, name: str) -> bool:
        return name in self._keys

    def cells(self, name: str) -> Cells:
        """One column."""
        if (held := self._held.get(name)) is not None:
            return held
        if name in self._repeated:
            raise DataError(f"More than one column is called {quoted([name])}. Rename one.")
        cells: Any = self._cells(self._keys[name])
        # A series' own methods fail on a name such as "^x$", which Polars takes for a pattern.
        patterned = name.startswith("^") and is_a(cells, "polars", "Series")
        self._held[name] = cells.alias("") if patterned else cells
        return self._held[name]

    @abstractmethod
    def _cells(self, key: Any) -> Cells: ...

    def is_text(self, name: str) -> bool:
        """Whether a column holds plain text."""
        if name in self._repeated:
            return False
        cells = self.cells(name)
        return isinstance(cells, Coded) or type(getattr(cells, "dtype", None)).__name__ == "String"

    def answer(self, columns: Mapping[str, Any], rows: Any, keep: bool) -> Any:
        """A frame of ``columns``, which follow these ``rows`` of the input's own if ``keep``."""
        if not (keep and self.names):
            return frame_like("polars", columns)
        kept = frame_like("polars", {name: self.cells(name) for name in self.names})[rows]
        return kept.with_columns(series_of(name, cells) for name, cells in columns.items())


class PolarsFrame(Frame):
    """A Polars frame, which is also how files are held."""

    def __init__(self, native: "pl.DataFrame") -> None:
        super().__init__(native, native.columns, native.height)

    def _cells(self, key: str) -> Cells:
        series: pl.Series = self.native.get_column(key)
        return cells_of(key, series) if series.dtype.is_object() else series


class DictFrame(Frame):
    """A mapping from names to sequences."""

    def __init__(self, native: Mapping[Any, Any]) -> None:
        lengths = {key: _length(key, values) for key, values in native.items()}
        if len(set(lengths.values())) > 1:
            short, long = (
                min(lengths, key=lengths.__getitem__),
                max(lengths, key=lengths.__getitem__),
            )
            raise DataError(
                f"Columns must be equally long, but {quoted([short])} has {lengths[short]:,} "
                f"values and {quoted([long])} has {lengths[long]:,}."
            )
        super().__init__(dict(native), native, max(lengths.values(), default=0))

    def _cells(self, key: Any) -> Cells:
        return cells_of(str(key), self.native[key])


class PandasFrame(Frame):
    """A pandas frame, whose answers keep its index."""

    def __init__(self, native: Any) -> None:
        super().__init__(native, native.columns.tolist(), len(native))
        # Pandas is slow to hand over a column, and as quick with all of a small frame of numbers.
        if self.rows * len(self.names) <= _SMALL_FRAME and not self._repeated:
            types = native.dtypes.tolist()
            if all(isinstance(each, np.dtype) and each.kind in "fiu" for each in types):
                for name, cells, own in zip(self.names, native.to_numpy().T, types, strict=True):
                    if own.kind == "f" or abs(cells).max(initial=0) < 2**53:
                        self._held[name] = cells.astype(own, copy=False)

    def _cells(self, key: Any) -> Cells:
        return pandas_cells(str(key), self.native[key])

    def answer(self, columns: Mapping[str, Any], rows: Any, keep: bool) -> Any:
        new, index = frame_like("pandas", columns), self.native.index[rows]
        if len(new) == len(index):
            new.index = index
        if not keep:
            return new
        kept = self.native.iloc[rows].copy(deep=False)
        for name in new:
            kept[self._keys.get(name, name)] = new[name].array
        return kept


class ArrowFrame(Frame):
    """An Arrow table or record batch."""

    def __init__(self, native: Any) -> None:
        super().__init__(native, native.schema.names, native.num_rows)

    def _cells(self, key: str) -> Cells:
        return arrow_cells(key, self.native.column(key))

    def answer(self, columns: Mapping[str, Any], rows: Any, keep: bool) -> Any:
        arrow = sys.modules["pyarrow"]
        new = frame_like("pyarrow", columns)
        if not keep:
            return new
        kept = arrow.table(self.native).take(np.arange(self.rows)[rows])
        return arrow.table({name: part[name] for part in (kept, new) for name in part.schema.names})


def frame_of(data: Any) -> Frame:
    """Wrap a frame of any library, without importing one that the user has not."""
    if is_a(data, "polars", "DataFrame"):
        return PolarsFrame(data)
    if is_a(data, "pandas", "DataFrame"):
        return PandasFrame(data)
    if is_a(data, "pyarrow", "Table") or is_a(data, "pyarrow", "RecordBatch"):
        return ArrowFrame(data)
    if isinstance(data, Mapping):
        return DictFrame(data)
    if isinstance(data, np.ndarray) and data.dtype.names:
        return DictFrame({name: data[name] for name in data.dtype.names})
    if hasattr(data, "__arrow_c_stream__") and hasattr(data, "columns"):
        import polars as pl

        return PolarsFrame(pl.DataFrame(data))
    raise DataError(
        "The data must be a pandas, Polars or Arrow frame, a dict of columns, or a path, not "
        f"{quoted([type(data).__name__])}."
    )


def kind_of(data: Any) -> str:
    """The library whose frames answer a ``data`` argument: "pandas", "pyarrow" or "polars"."""
    if is_a(data, "pandas", "DataFrame") or is_a(data, "pandas", "Series"):
        return "pandas"
    if is_a(data, "pyarrow", "Table") or is_a(data, "pyarrow", "RecordBatch"):
        return "pyarrow"
    return "pandas" if is_a(data, "dask.dataframe", "DataFrame") else "polars"


def frame_like(kind: str, columns: Mapping[str, Any]) -> Any:
    """A new frame of these lists, arrays or labels, in the library that ``kind_of`` named."""
    if kind == "pandas":
        plain = {name: _for_pandas(values) for name, values in columns.items()}
        return import_module("pandas").DataFrame(plain)
    import polars as pl

    frame = pl.DataFrame([series_of(name, cells) for name, cells in columns.items()])
    return frame.to_arrow() if kind == "pyarrow" else frame


def _for_pandas(values: Any) -> Any:
    if isinstance(values, Labels):
        return import_module("pandas").Categorical.from_codes(values.codes, values.levels)
    if is_a(values, "polars", "Series"):
        return values.to_numpy()
    return getattr(values, "array", values)


def _length(key: object, values: Any) -> int:
    if isinstance(values, str | bytes | Mapping | set) or not hasattr(values, "__len__"):
        raise DataError(f"The column {quoted([key])} must be a list or an array of values.")
    if getattr(values, "ndim", 1) != 1:
        raise DataError(
            f"The column {quoted([key])} must be flat, but its shape is {values.shape}."
        )
    return len(values)
