"""Parquet files, read a column and a range of rows at a time."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from io import BytesIO
from pathlib import Path
from typing import Any

import polars as pl

from credo.data.cells import Cells
from credo.data.chunks.stacking import require_same_names
from credo.data.frames import Frame
from credo.data.options import Options
from credo.data.places import Places, Run
from credo.data.table import Table
from credo.errors import DataError, quoted

PARQUET = b"PAR1"


@dataclass(frozen=True)
class ParquetPart:
    """Some rows of a Parquet file, whose columns are to have the types of ``schema``."""

    source: Path | bytes
    name: str
    schema: dict[str, Any]
    rows: int
    options: Options
    start: int = 0
    among_others: bool = False
    keys: dict[str, str | None] = field(default_factory=dict)

    def only(self, names: Sequence[str]) -> "ParquetPart":
        """The part with just these columns."""
        return replace(self, schema={name: self.schema[name] for name in names})

    def keyed(self, keys: dict[str, str | None]) -> "ParquetPart":
        """The part, with the constant columns that its folders name and the file lacks."""
        keys = {name: value for name, value in keys.items() if name not in self.schema}
        return replace(self, keys=keys, schema=self.schema | dict.fromkeys(keys, pl.String))

    def read(self, names: Sequence[str]) -> pl.DataFrame:
        """These columns."""
        try:
            return self._read(names)
        except DataError:
            for name in names:  # One at a time, so that the error names the one at fault.
                self._read([name])
            raise

    def _read(self, names: Sequence[str]) -> pl.DataFrame:
        stored = [name for name in names if name not in self.keys]
        with _reporting_damage(self.name, stored):
            scan = _scan(self.source)
            # By position, since Polars would take a name such as "*" for a pattern.
            positions = {name: k for k, name in enumerate(scan.collect_schema())}
            scan = scan.slice(self.start, self.rows).select(pl.nth([positions[n] for n in stored]))
            found = scan.collect().to_dict() | {
                name: pl.repeat(self.keys[name], self.rows, dtype=pl.String, eager=True)
                for name in self.keys.keys() & set(names)
            }
            return pl.DataFrame({name: found[name].cast(self.schema[name]) for name in names})

    def load(self, wanted: set[str]) -> Table:
        """The table, with the ``wanted`` columns read already. It adds any others that it reads."""
        places = Places((Run(before=self.start, source=self.name * self.among_others),))
        return Table(_ParquetFrame(self, wanted), places, self.options)


class _ParquetFrame(Frame):
    def __init__(self, part: ParquetPart, wanted: set[str]) -> None:
        super().__init__(part, part.schema, part.rows)
        self._wanted = wanted
        if names := sorted(wanted.copy()):
            self._held.update({each.name: each.rechunk() for each in part.read(names)})

    def is_text(self, name: str) -> bool:
        return bool(self.native.schema[name] == pl.String)

    def _cells(self, key: str) -> Cells:
        self._wanted.add(key)
        series: pl.Series = self.native.read([key]).to_series().rechunk()
        return series


def open_parquet(source: Path | bytes, name: str, options: Options) -> ParquetPart:
    """All the rows of a file. Only its footer is read."""
    with _reporting_damage(name, ()):
        schema: dict[str, Any] = dict(_scan(source).collect_schema())
        rows = _scan(source).select(pl.len()).collect().item()
        if rows and pl.Categorical in schema.values() and find_spec("pyarrow"):
            schema |= _declared_orders(source, schema)
    return ParquetPart(source, name, schema, rows, options)


def alike(parts: Sequence[ParquetPart]) -> list[ParquetPart]:
    """The files with one schema, in which whole numbers widen to match fractions."""
    parts = [part for part in parts if part.rows] or parts[:1]
    first: dict[str, ParquetPart] = {}
    for part in parts:
        require_same_names(list(parts[0].schema), parts[0].name, list(part.schema), part.name)
        for name, dtype in part.schema.items():
            if dtype == pl.Null:
                continue
            model = first.setdefault(name, part)
            if _kind(dtype) != _kind(model.schema[name]):
                raise DataError(
                    f"{quoted([name])} is of type {model.schema[name]} in {model.name}, but "
                    f"{dtype} in {part.name}. Write every part with the same types."
                )
    schema = {}
    for name in parts[0].schema:
        dtypes = dict.fromkeys(part.schema[name] for part in parts)
        empty = [pl.DataFrame(schema={"column": dtype}) for dtype in dtypes]
        schema[name] = pl.concat(empty, how="vertical_relaxed").dtypes[0]
    return [replace(part, schema=schema, among_others=len(parts) > 1) for part in parts]


def _kind(dtype: Any) -> object:
    if dtype.is_numeric():
        return "number"
    return ("time", dtype.time_zone) if isinstance(dtype, pl.Datetime) else dtype


def _scan(source: Path | bytes) -> pl.LazyFrame:
    return pl.scan_parquet(source, glob=False, hive_partitioning=False)


def _declared_orders(source: Path | bytes, schema: dict[str, Any]) -> dict[str, Any]:
    """The ordered categories that pandas or Arrow wrote, whose order Polars would drop."""
    from pyarrow.parquet import ParquetFile

    with ParquetFile(BytesIO(source) if isinstance(source, bytes) else source) as file:
        names = [each.name for each in file.schema_arrow if getattr(each.type, "ordered", False)]
        names = [name for name in names if schema[name] == pl.Categorical]
        if not names:
            return {}
        first = next(file.iter_batches(1, columns=names))
    return {name: pl.Enum(first[name].dictionary.to_pylist()) for name in names}


@contextmanager
def _reporting_damage(name: str, columns: Sequence[str]) -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError, ValueError) as error:
        where = f" in the column {quoted(columns)}" if columns else ""
        cause = str(error).partition("\n")[0][:150]
        raise DataError(
            f"The Parquet file {name} is damaged or cut short{where} ({cause}). Fetch or write it "
            "again."
        ) from None
