"""One column of any library, as an array, a Polars series or declared levels."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from credo.data.columns import Labels, Positions, label_of, labelled, labels_of
from credo.errors import DataError, quoted

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl
    import pyarrow as pa

Cells: TypeAlias = "NDArray[Any] | pl.Series | Labels"
"""A column as its source holds it. An array holds real numbers or booleans."""

_NATIVE = frozenset(["bool", "date", "datetime", "time", "timedelta", "Timestamp", "Timedelta"])


def is_a(value: object, library: str, kind: str) -> bool:
    """``isinstance`` for a class of a library that may not be imported, or even installed."""
    return isinstance(value, getattr(sys.modules.get(library), kind, ()))


def cells_of(name: str, values: Any) -> Cells:
    """Any sequence as a column."""
    if isinstance(values, Labels):
        return values
    if is_a(values, "polars", "Series"):
        # A series' own methods fail on a name such as "^x$", which Polars takes for a pattern.
        series: pl.Series = values.alias("")
        return _objects(name, series.to_list()) if series.dtype.is_object() else series
    if type(values).__module__.startswith("pandas"):
        return _pandas_cells(name, values)
    if type(values).__module__.startswith("pyarrow"):
        return _arrow_cells(name, values)
    if not isinstance(values, np.ndarray):
        return _objects(name, list(values))
    if isinstance(values, np.ma.MaskedArray) or values.dtype.kind not in "fiubMm":
        return _objects(name, values.tolist())
    if values.dtype.kind in "Mm":
        return series_of("", values.astype(f"{values.dtype.kind}8[us]"))
    return np.asarray(values)


def unshared(cells: Cells) -> Cells:
    """Polars and Arrow borrow the memory of NumPy arrays, which their owner may yet write to."""
    if isinstance(cells, Labels | np.ndarray):
        return cells
    borrows = cells.dtype.is_numeric() or cells.dtype.is_temporal()
    return cells[:1].append(cells[1:]).rechunk() if borrows else cells


def series_of(name: str, cells: Any, nan_to_null: bool = False) -> "pl.Series":
    """Any column as a Polars series."""
    import polars as pl

    if isinstance(cells, Labels):
        levels = pl.Series("", [*cells.levels, None], dtype=pl.Enum(cells.levels))
        cells = levels.gather(cells.codes)
    if not isinstance(cells, pl.Series):
        cells = pl.Series(cells, strict=False, nan_to_null=nan_to_null)
    return pl.Series.alias(cells, name)


def text_series(name: str, values: Sequence[str | None]) -> "pl.Series":
    """Python strings as a column."""
    import polars as pl

    try:
        return pl.Series(values, dtype=pl.String)
    except (UnicodeError, TypeError):
        raise DataError(f"{quoted([name])} holds text that is not valid Unicode.") from None


def declared(codes: Positions, levels: Sequence[object], ordered: bool) -> Labels:
    """The levels of a categorical type, in its order, which Polars and Narwhals would drop."""
    pairs = zip(levels, labels_of(levels), strict=True)
    spelled = [None if level is None else label for level, label in pairs]
    return replace(labelled(codes, spelled, sort=False), declared=True, ordered=ordered)


def _pandas_cells(name: str, values: "pd.Series") -> Cells:
    if isinstance(dtype := values.dtype, np.dtype):
        return values.to_numpy() if dtype.kind in "fiub" else cells_of(name, values.to_numpy())
    array = getattr(values, "array", values)
    if dtype.name == "category":
        return declared(array.codes, dtype.categories.tolist(), bool(dtype.ordered))
    if getattr(dtype, "storage", None) == "pyarrow":
        return _arrow_cells(name, array.__arrow_array__())
    if getattr(dtype, "tz", None) is not None:
        array = array.tz_convert(None)
    elif dtype.name.startswith("period"):
        array = array.to_timestamp()
    elif dtype.kind in "iub" and array.isna().any():
        array = array.to_numpy(dtype=object, na_value=None)  # As floats, long ids would merge.
    return cells_of(name, np.asarray(array))


def _arrow_cells(name: str, array: "pa.Array | pa.ChunkedArray") -> Cells:
    if hasattr(array.type, "ordered") and len(array):
        array = array.combine_chunks() if hasattr(array, "chunks") else array
        codes = array.indices.cast("int32").fill_null(-1).to_numpy()
        return declared(codes, array.dictionary.to_pylist(), array.type.ordered)
    import polars as pl

    try:
        return pl.Series(array)
    except pl.exceptions.PolarsError:
        return _objects(name, array.to_pylist())


def _objects(name: str, values: Sequence[Any]) -> Cells:
    """Python objects as a column of their one type, or else as text to be judged."""
    kinds = set(map(type, values))
    if kinds <= {float, int, np.float64} and kinds != {int}:
        return np.array(values, dtype=np.float64)
    import polars as pl

    if any(issubclass(kind, list | tuple | dict | np.ndarray) for kind in kinds):
        return pl.Series(values, dtype=pl.Object)
    if not kinds <= {str, int, bool, type(None)}:
        values = [value if type(value) is str else _plain(value) for value in values]
        kinds = set(map(type, values))
    kinds -= {type(None)}
    if kinds <= {str}:
        return text_series(name, values)
    if kinds <= {int, float} and (float in kinds or _fit_64_bits(values)):
        return pl.Series(values, dtype=pl.Int64 if kinds == {int} else pl.Float64)
    if len(kinds) == 1 and kinds.pop().__name__ in _NATIVE:
        return pl.Series(values, strict=False)
    spelled = [each if each is None or isinstance(each, str) else label_of(each) for each in values]
    return text_series(name, spelled)


def _fit_64_bits(whole: Sequence[int | None]) -> bool:
    return max(map(abs, filter(None, whole)), default=0) < 2**63


def _plain(value: Any) -> object:
    if type(value).__name__ in {"NAType", "NaTType"} or value != value:
        return None
    if type(value).__name__ == "Decimal":
        return int(value) if str(value).lstrip("-").isdigit() else float(value)
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return value.item() if isinstance(value, np.generic) else value
