"""Users' frames: cells out, and answers back in the same kind."""

import sys
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from importlib import import_module
from itertools import compress
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from credo.data.columns import Coded, Labels, coded, label_of, labelled, recode
from credo.errors import DataError, quoted

if TYPE_CHECKING:
    import polars as pl

Cells: TypeAlias = "NDArray[Any] | pl.Series | Labels | Coded"
"""A column as its source holds it. An array holds real numbers or booleans."""

PROBE = 128
"""The first cells of a column, which show whether its texts repeat."""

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
        return _pandas_cells(str(key), self.native[key])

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
        return _arrow_cells(key, self.native.column(key))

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


def is_a(value: object, library: str, kind: str) -> bool:
    """``isinstance`` for a class of a library that may not be imported, or even installed."""
    return isinstance(value, getattr(sys.modules.get(library), kind, ()))


def cells_of(name: str, values: Any) -> Cells:
    """Any sequence as a column."""
    if type(values) is np.ndarray and values.dtype.kind in "fiub":
        return values
    if is_a(values, "polars", "Series"):
        series: pl.Series = values
        return _objects(name, values.to_list()) if series.dtype.is_object() else series
    if type(values).__module__.startswith("pandas"):
        return _pandas_cells(name, values)
    if type(values).__module__.startswith("pyarrow"):
        return _arrow_cells(name, values)
    if isinstance(values, np.ma.MaskedArray):
        return _objects(name, values.tolist())
    if not isinstance(values, np.ndarray):
        return _objects(name, list(values))
    if values.dtype.kind in "fiub":
        return np.asarray(values)
    if values.dtype.kind in "Mm":
        return series_of(name, values.astype(f"{values.dtype.kind}8[us]"))
    return _objects(name, values.tolist())


def series_of(name: str, cells: Any) -> "pl.Series":
    """Any column as a Polars series."""
    import polars as pl

    if isinstance(cells, Labels):
        levels = pl.Series(name, [*cells.levels, None], dtype=pl.Enum(cells.levels))
        return levels.gather(cells.codes)
    if isinstance(cells, Coded):
        return text_series(name, [*cells.texts, None]).gather(cells.codes)
    return (
        cells.alias(name) if isinstance(cells, pl.Series) else pl.Series(name, cells, strict=False)
    )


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


def _declared(codes: NDArray[Any], levels: Iterable[object], ordered: bool) -> Labels:
    spelled = [None if level is None else label_of(level) for level in levels]
    return replace(labelled(codes, spelled, sort=False), declared=True, ordered=ordered)


def _pandas_cells(name: str, values: Any) -> Cells:
    dtype = values.dtype
    if isinstance(dtype, np.dtype):
        return cells_of(name, values.to_numpy())
    array = getattr(values, "array", values)
    if dtype.name == "category":
        return _declared(array.codes, dtype.categories.tolist(), bool(dtype.ordered))
    if getattr(dtype, "storage", None) == "pyarrow":
        return _arrow_cells(name, array.__arrow_array__())
    if getattr(dtype, "tz", None) is not None:
        array = array.tz_convert(None)
    elif dtype.name.startswith("period"):
        array = array.to_timestamp()
    elif dtype.name.startswith(("Int", "UInt", "Float", "boolean", "string")):
        if dtype.kind == "f":
            return cells_of(name, array.to_numpy(dtype=dtype.numpy_dtype, na_value=np.nan))
        if dtype.kind != "O" and array.isna().any():
            return _objects(name, array.to_numpy(dtype=object, na_value=None).tolist())
    return cells_of(name, np.asarray(array))


def _arrow_cells(name: str, array: Any) -> Cells:
    kind = str(array.type)
    if kind in {"double", "int64"} and not array.null_count:
        return np.asarray(array.to_numpy())
    if kind in {"string", "large_string"} and 2 * len(array[:PROBE].unique()) < PROBE:
        return Coded(*_arrow_codes(array.dictionary_encode()))
    if getattr(array.type, "ordered", False):
        return _declared(*_arrow_codes(array), ordered=True)
    if kind.startswith("dictionary<values=") and "string" not in kind:
        codes, levels = _arrow_codes(array.cast(array.type.value_type).dictionary_encode())
        order = sorted(range(len(levels)), key=levels.__getitem__)
        return _declared(recode(codes, np.argsort(order)), sorted(levels), ordered=False)
    import polars as pl

    try:
        return pl.Series(array)
    except pl.exceptions.PolarsError:
        return _objects(name, array.to_pylist())


def _arrow_codes(array: Any) -> tuple[NDArray[np.int32], list[Any]]:
    if hasattr(array, "chunks"):
        array = array.unify_dictionaries().combine_chunks()
    codes = array.indices.cast("int32").fill_null(-1) if array.null_count else array.indices
    return codes.to_numpy().astype(np.int32, copy=False), array.dictionary.to_pylist()


def _repeated_texts(name: str, values: Sequence[Any]) -> Coded | None:
    """Strings and gaps as codes, if they start as a factor does."""
    try:
        early = set(values[:PROBE])
        if str not in map(type, early) or 2 * len(early) >= PROBE:
            return None
        found = coded(values)
    except TypeError:  # Lists have no hash.
        return None
    if all(written := [type(cell) is str for cell in found.texts]):
        texts, codes = found.texts, found.codes
    elif all(type(cell) is str or _is_gap(cell) for cell in found.texts):
        texts = list(compress(found.texts, written))
        codes = recode(found.codes, np.where(written, np.cumsum(written) - 1, -1))
    else:
        return None
    text_series(name, texts)  # Refuses what is not Unicode.
    return Coded(codes, texts)


def _objects(name: str, values: Sequence[Any]) -> Cells:
    """Python objects as a column of their one type, or else as text to be judged."""
    if (texts := _repeated_texts(name, values)) is not None:
        return texts
    kinds = set(map(type, values))
    if kinds <= {float, int, np.float64} and kinds != {int}:
        return np.array(values, dtype=np.float64)
    import polars as pl

    if kinds <= {str, type(None)}:
        return text_series(name, values)
    if any(issubclass(kind, list | tuple | dict | np.ndarray) for kind in kinds):
        return pl.Series(name, values, dtype=pl.Object)
    if not kinds <= {int, bool, type(None)}:
        values = [value if type(value) is str else _plain(value) for value in values]
    kinds = set(map(type, values)) - {type(None)}
    if kinds <= {int, float} and (float in kinds or _fit(values)):
        return pl.Series(name, values, dtype=pl.Int64 if kinds == {int} else pl.Float64)
    if len(kinds) == 1 and kinds.pop().__name__ in _NATIVE:
        return pl.Series(name, values, strict=False)
    spelled = [each if each is None or isinstance(each, str) else label_of(each) for each in values]
    return text_series(name, spelled)


_NATIVE = frozenset(["bool", "date", "datetime", "time", "timedelta", "Timestamp", "Timedelta"])


def text_series(name: str, values: Sequence[str | None]) -> "pl.Series":
    """Python strings as a column."""
    import polars as pl

    try:
        return pl.Series(name, values, dtype=pl.String)
    except (UnicodeError, TypeError):
        raise DataError(f"{quoted([name])} holds text that is not valid Unicode.") from None


def _fit(whole: Sequence[int | None]) -> bool:
    return max(map(abs, filter(None, whole)), default=0) < 2**63


def _is_gap(value: Any) -> bool:
    return type(value).__name__ in {"NAType", "NaTType"} or bool(value != value)


def _plain(value: Any) -> Any:
    if _is_gap(value):
        return None
    if type(value).__name__ == "Decimal":
        return int(value) if str(value).lstrip("-").isdigit() else float(value)
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return value.item() if isinstance(value, np.generic) else value
