"""One column of any library, in the few forms that Credo works on."""

import sys
from collections.abc import Iterable, Sequence
from dataclasses import replace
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

_NATIVE = frozenset(["bool", "date", "datetime", "time", "timedelta", "Timestamp", "Timedelta"])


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
        return pandas_cells(name, values)
    if type(values).__module__.startswith("pyarrow"):
        return arrow_cells(name, values)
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


def text_series(name: str, values: Sequence[str | None]) -> "pl.Series":
    """Python strings as a column."""
    import polars as pl

    try:
        return pl.Series(name, values, dtype=pl.String)
    except (UnicodeError, TypeError):
        raise DataError(f"{quoted([name])} holds text that is not valid Unicode.") from None


def _declared(codes: NDArray[Any], levels: Iterable[object], ordered: bool) -> Labels:
    spelled = [None if level is None else label_of(level) for level in levels]
    return replace(labelled(codes, spelled, sort=False), declared=True, ordered=ordered)


def pandas_cells(name: str, values: Any) -> Cells:
    dtype = values.dtype
    if isinstance(dtype, np.dtype):
        return cells_of(name, values.to_numpy())
    array = getattr(values, "array", values)
    if dtype.name == "category":
        return _declared(array.codes, dtype.categories.tolist(), bool(dtype.ordered))
    if getattr(dtype, "storage", None) == "pyarrow":
        return arrow_cells(name, array.__arrow_array__())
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


def arrow_cells(name: str, array: Any) -> Cells:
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
        if not array.num_chunks:  # Arrow 20 cannot combine no chunks.
            return np.empty(0, np.int32), []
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
