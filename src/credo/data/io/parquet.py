"""Parquet files, read a column and a range of rows at a time, and the errors of Polars queries."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from importlib.util import find_spec
from io import BytesIO
from pathlib import Path
from typing import Any

import polars as pl

from credo.data.cells import Cells, declared
from credo.data.frames import Frame, Origin, require_same_names, stored_index
from credo.errors import DataError, quoted
from credo.numerics.threads import require_polars_threads

_FAILURES = (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError)
_UNNAMED_INDEX = re.compile(r"__(index_level_\d+|null_dask_index)__")


@dataclass(frozen=True)
class ParquetPart:
    """Some rows of a Parquet file, whose columns are to have the types of ``schema``."""

    source: Path | bytes
    name: str
    schema: dict[str, pl.DataType]
    rows: int
    keys: Mapping[str, str | None]
    """The constant columns that its folders name."""
    categories: Mapping[str, tuple[list[Any], bool]]
    """The levels that pandas or Arrow declared, and whether they are ordered."""
    index_names: tuple[str, ...]
    start: int = 0
    among_others: bool = False

    @property
    def row_bytes(self) -> float:
        """The memory that a row takes. Long texts show in the size of the file."""
        stored = self.source.stat().st_size if isinstance(self.source, Path) else 0
        return max(8.0 * len(self.schema), stored / max(self.rows, 1))

    def load(self, names: Sequence[str] | None = None) -> Frame:
        """Some of the columns, or all."""
        names = list(self.schema) if names is None else names
        origin = Origin(before=self.start, source=self.name * self.among_others)
        return Frame(self._read(names), names, self.rows, origin, self.index_names)

    def _read(self, names: Sequence[str]) -> dict[str, Cells]:
        stored = [name for name in names if name not in self.keys]
        try:
            with _reporting_damage(self.name, stored):
                rows = _select(self.source, stored).slice(self.start, self.rows).collect()
        except DataError:
            for name in stored if len(stored) > 1 else ():
                self._read([name])  # The error then names the one at fault.
            raise
        found = rows.to_dict() | {
            name: pl.repeat(self.keys[name], self.rows, dtype=pl.String, eager=True)
            for name in self.keys.keys() & set(names)
        }
        return {name: self._typed(name, found[name].alias("")) for name in names}

    def _typed(self, name: str, cells: pl.Series) -> Cells:
        if name not in self.categories:
            return cells.cast(self.schema[name]).rechunk()
        levels, ordered = self.categories[name]
        cells = cells.cast(pl.String) if cells.dtype == pl.Categorical else cells
        codes = cells.replace_strict(levels, range(len(levels)), default=-1, return_dtype=pl.Int32)
        return declared(codes.to_numpy(), levels, ordered)


def is_parquet(head: bytes) -> bool:
    """Whether a file starts as Parquet, and not with a column that is called PAR1."""
    return bool(re.match(rb"PAR1[^ -~\t\r\n]", head))


def open_parquet(source: Path | bytes, name: str, keys: Mapping[str, str | None]) -> ParquetPart:
    """All the rows of a file, of which only the footer and the declared levels are read."""
    with _reporting_damage(name, ()):
        stored = _scan(source).collect_schema()
        rows = _scan(source).select(pl.len()).collect().item()
        pandas = json.loads(pl.read_parquet_metadata(source).get("pandas", "{}"))
        index = stored_index(pandas)
        schema = {k: v for k, v in stored.items() if not (k in index and _UNNAMED_INDEX.match(k))}
        categories = _categories(source, schema, pandas) if rows else {}
    keys = {key: value for key, value in keys.items() if key not in schema}
    schema |= dict.fromkeys(keys, pl.String())
    return ParquetPart(source, name, schema, rows, keys, categories, index)


def _categories(
    source: Path | bytes, schema: Mapping[str, pl.DataType], pandas: Mapping[str, Any]
) -> dict[str, tuple[list[Any], bool]]:
    """Polars drops the order of a dictionary of text, and a file keeps no dictionary of numbers."""
    found = {}
    for column in pandas.get("columns", ()):
        name = column.get("field_name")
        if column["pandas_type"] == "categorical" and name in schema and schema[name].is_numeric():
            levels = _select(source, [name]).unique().collect().to_series().alias("")
            found[name] = levels.drop_nulls().sort().to_list(), column["metadata"]["ordered"]
    if pl.Categorical in schema.values() and find_spec("pyarrow"):
        from pyarrow.parquet import ParquetFile

        with ParquetFile(BytesIO(source) if isinstance(source, bytes) else source) as file:
            for field in file.schema_arrow:
                by_polars = any(key.startswith(b"_PL_") for key in field.metadata or ())
                if schema.get(field.name) == pl.Categorical and not by_polars:
                    found[field.name] = _dictionary(file, field.name), field.type.ordered
    return found


def _dictionary(file: Any, name: str) -> list[str]:
    groups = (file.read_row_group(k, [name])[name] for k in range(file.num_row_groups))
    pieces = (piece.dictionary.to_pylist() for group in groups for piece in group.chunks)
    return list(dict.fromkeys(level for piece in pieces for level in piece))


def alike(parts: Sequence[ParquetPart]) -> list[ParquetPart]:
    """The files with one schema, in which whole numbers widen to match fractions."""
    parts = [part for part in parts if part.rows] or parts[:1]
    for part in parts:
        require_same_names(list(parts[0].schema), parts[0].name, list(part.schema), part.name)
    schema, categories = {}, {}
    for name in parts[0].schema:
        typed = [part for part in parts if part.schema[name] != pl.Null] or parts[:1]
        for part in typed:
            if _kind(part.schema[name]) != _kind(typed[0].schema[name]):
                raise DataError(
                    f"{quoted([name])} is of type {typed[0].schema[name]} in {typed[0].name}, but "
                    f"{part.schema[name]} in {part.name}. Write every part with the same types."
                )
        dtypes = dict.fromkeys(part.schema[name] for part in typed)
        empty = [pl.DataFrame(schema={"column": dtype}) for dtype in dtypes]
        schema[name] = pl.concat(empty, how="vertical_relaxed").dtypes[0]
        if all(name in part.categories for part in parts):
            lists, (levels, ordered) = (
                [p.categories[name][0] for p in parts],
                parts[0].categories[name],
            )
            same = all(each == levels for each in lists)
            categories[name] = levels if same else sorted(set().union(*lists)), ordered
    changes = {"schema": schema, "categories": categories, "among_others": len(parts) > 1}
    return [replace(part, **changes) for part in parts]  # type: ignore[arg-type]


def _kind(dtype: pl.DataType) -> object:
    if dtype.is_numeric():
        return "number"
    return ("time", dtype.time_zone) if isinstance(dtype, pl.Datetime) else dtype


def _scan(source: Path | bytes) -> pl.LazyFrame:
    return pl.scan_parquet(source, glob=False, hive_partitioning=False)


def _select(source: Path | bytes, names: Sequence[str]) -> pl.LazyFrame:
    """By position, since Polars would take a name such as "*" for a pattern."""
    scan = _scan(source)
    positions = {name: k for k, name in enumerate(scan.collect_schema())}
    return scan.select(pl.nth([positions[name] for name in names]))


@contextmanager
def _reporting_damage(name: str, columns: Sequence[str]) -> Iterator[None]:
    try:
        yield
    except (*_FAILURES, ValueError, LookupError, TypeError, AttributeError) as error:
        where = f" in the column {quoted(columns)}" if columns else ""
        cause = str(error).partition("\n")[0][:150]
        raise DataError(
            f"The Parquet file {name} is damaged or cut short{where} ({cause}). Fetch or write it "
            "again."
        ) from None


@contextmanager
def running_query() -> Iterator[None]:
    """Say what to do when a user's LazyFrame fails."""
    require_polars_threads()
    try:
        yield
    except _FAILURES as error:
        cause = str(error).partition("\n")[0][:300]
        raise DataError(
            f"Polars cannot run the LazyFrame's query: {cause}. If it scans files, give their path "
            "instead, and Credo will name the one at fault."
        ) from error


def collected(query: pl.LazyFrame) -> pl.DataFrame:
    """All the rows of a query."""
    with running_query():
        return query.collect(engine="streaming")
