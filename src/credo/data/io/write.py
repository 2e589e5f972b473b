"""The one writer of tables."""

import gzip
import json
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from datetime import date
from functools import reduce
from io import BytesIO
from itertools import chain
from operator import and_
from pathlib import Path
from typing import IO

import polars as pl

from credo.data.frames import frame_like, frame_of
from credo.data.io.delimited import FORMULA
from credo.errors import DataError, LimitError, ParameterError, quoted
from credo.files import PathLike, replacing
from credo.numerics.threads import require_polars_threads

SHEET_ROWS, SHEET_COLUMNS, CELL_CHARACTERS = 1_048_575, 16_384, 32_767

_SEPARATORS = {"": ",", ".csv": ",", ".txt": ",", ".tsv": "\t", ".tab": "\t"}
_LINES = (".jsonl", ".ndjson")
_NUMBER = r"^[+-][0-9.]+$"


def write_table(frame: object, path: PathLike | None) -> None:
    """Write a frame in the format that the suffix names, or as CSV to standard output."""
    write_frames([frame], path)


def write_frames(frames: Iterable[object], path: PathLike | None) -> None:
    """Write frames of the same columns in turn. The file appears only if all of them succeed."""
    require_polars_threads()
    ready = _alike(frames)
    if path is None or str(path) == "-":
        sys.stdout.flush()
        sys.stdout.buffer.writelines(_delimited(ready, ",", sys.stdout.isatty()))
        sys.stdout.buffer.flush()
        return
    target = Path(path)
    packed = target.suffix.lower() == ".gz"
    suffix = (target.with_suffix("") if packed else target).suffix.lower()
    if suffix not in (*_SEPARATORS, *_LINES, *([] if packed else [".parquet", ".xlsx"])):
        raise ParameterError(
            f'Credo cannot write "{target.name}". End the name in .csv, .tsv, .jsonl, .parquet or '
            ".xlsx. The first three may add .gz."
        )
    try:
        with replacing(target) as temporary, temporary.open("wb") as file:
            if suffix in _WHOLE:
                _WHOLE[suffix](ready, file, temporary.parent)
                return
            blocks = _lines(ready) if suffix in _LINES else _delimited(ready, _SEPARATORS[suffix])
            with gzip.GzipFile("", "wb", 4, file, mtime=0) if packed else file as sink:
                sink.writelines(blocks)
    except (OSError, pl.exceptions.PolarsError) as error:
        cause = getattr(error, "strerror", None) or str(error).partition("\n")[0][:150]
        raise DataError(f'"{path}" cannot be written: {cause}.') from None


def _alike(frames: Iterable[object]) -> Iterator[pl.DataFrame]:
    """The frames in Polars. An empty one may not know its types, so it counts only if all are."""
    empty, found = None, False
    for frame in frames:
        if not isinstance(frame, pl.DataFrame):
            given = frame_of(frame)
            frame = frame_like("polars", given.only(given.names).native)
        if frame.height:
            found = True
            yield _each_column(frame, _with_nulls)
        else:
            empty = frame
    if not found and empty is not None:
        yield empty


def _nameless(frame: pl.DataFrame) -> dict[str, pl.Series]:
    """The columns, whose own methods would take a name such as "^x$" for a pattern."""
    return {column.name: column.alias("") for column in frame}


def _each_column(frame: pl.DataFrame, change: Callable[[pl.Series], pl.Series]) -> pl.DataFrame:
    return pl.DataFrame({name: change(column) for name, column in _nameless(frame).items()})


def _with_nulls(column: pl.Series) -> pl.Series:
    return column.fill_nan(None) if column.dtype.is_float() else column


def _lines(frames: Iterable[pl.DataFrame]) -> Iterator[bytes]:
    """JSON has no infinity and Polars would write null, so such a cell is the text "inf"."""
    for frame in frames:
        lines = frame.write_ndjson().encode()
        for name, column in _nameless(frame).items():
            if column.dtype.is_float() and len(unbounded := column.is_infinite().arg_true()):
                rows = lines.split(b"\n")
                for row in unbounded:
                    record = json.loads(rows[row]) | {name: repr(column[row])}
                    rows[row] = json.dumps(record, separators=(",", ":")).encode()
                lines = b"\n".join(rows)
        yield lines


def _delimited(
    frames: Iterable[pl.DataFrame], separator: str, terminal: bool = False
) -> Iterator[bytes]:
    for number, frame in enumerate(frames):
        names = _as_text(pl.Series(frame.columns, dtype=pl.String), terminal)
        columns = _without_blank_rows([_flat(column) for column in _nameless(frame).values()])
        columns = [
            _as_text(each, terminal) if each.dtype == pl.String else each for each in columns
        ]
        safe = pl.DataFrame([each.alias(name) for each, name in zip(columns, names, strict=True)])
        yield safe.write_csv(separator=separator, include_header=not number).encode()


def _without_blank_rows(columns: list[pl.Series]) -> list[pl.Series]:
    """Spell out a missing number in a row of nothing else, which readers would skip."""
    first = next((column for column in columns if column.dtype.is_float()), None)
    if first is None or not all(column.has_nulls() for column in columns):
        return columns
    blank = reduce(and_, (column.is_null() for column in columns))
    return [each.set(blank, float("nan")) if each is first else each for each in columns]


def _flat(column: pl.Series) -> pl.Series:
    """The column in a type that a cell can hold."""
    dtype = column.dtype
    if dtype.is_nested() or dtype.is_object() or dtype in (pl.Binary, pl.Duration):
        cells = [cell if cell is None else str(cell) for cell in column.to_list()]
        return pl.Series(column.name, cells, dtype=pl.String)
    return column.cast(pl.String) if dtype in (pl.Categorical, pl.Enum) else column


def _as_text(cells: pl.Series, terminal: bool) -> pl.Series:
    """Put an apostrophe before what a spreadsheet would run. The reader takes it off again."""
    if terminal:
        cells = cells.str.replace_all(r"[\p{Cc}\u202a-\u202e\u2066-\u2069&&[^\n\t]]", "\ufffd")
    risky = cells.str.contains(f"^{FORMULA}").fill_null(False)
    if not risky.any():
        return cells
    return ("'" + cells).zip_with(risky & ~cells.str.contains(_NUMBER), cells)


def _write_parquet(frames: Iterator[pl.DataFrame], file: IO[bytes], folder: Path) -> None:
    first = next(frames)
    if (second := next(frames, None)) is None:
        first.write_parquet(file)
        return
    # Polars cannot append to a file, but it can join many in bounded memory.
    with tempfile.TemporaryDirectory(prefix=".", dir=folder) as scratch:
        parts = []
        for number, frame in enumerate(chain([first, second], frames)):
            frame.write_parquet(part := Path(scratch, f"{number}"), compression="lz4")
            parts.append(pl.scan_parquet(part, glob=False, hive_partitioning=False))
        pl.concat(parts, how="vertical_relaxed").sink_parquet(file)


def _write_workbook(frames: Iterator[pl.DataFrame], file: IO[bytes], folder: Path) -> None:
    from xlsxwriter import Workbook

    held, rows = [], 0
    for frame in frames:
        held.append(_each_column(frame, _flat))
        if (rows := rows + frame.height) > SHEET_ROWS or frame.width > SHEET_COLUMNS:
            raise LimitError(
                f"A sheet holds at most {SHEET_ROWS:,} rows and {SHEET_COLUMNS:,} columns. Write "
                "CSV or Parquet instead."
            )
    whole = pl.concat(held, how="vertical_relaxed")
    layouts = {pl.Date: "yyyy-mm-dd", pl.Datetime: "yyyy-mm-dd hh:mm:ss", pl.Time: "hh:mm:ss"}
    # Polars's own writer loses a table with the columns "a" and "A", and writes infinity as =1/0.
    settings = {"strings_to_formulas": False, "strings_to_urls": False, "remove_timezone": True}
    with Workbook(packed := BytesIO(), {"in_memory": True, **settings}) as book:
        sheet = book.add_worksheet()
        for k, (name, column) in enumerate(_nameless(whole).items()):
            zoned = getattr(column.dtype, "time_zone", None)  # A sheet has no zones.
            values = column.dt.convert_time_zone("UTC") if zoned else column
            cells = [name, *map(_for_sheet, values.to_list())]
            if any(isinstance(cell, str) and len(cell) > CELL_CHARACTERS for cell in cells):
                raise LimitError(
                    f"{quoted([name])} has a cell of over {CELL_CHARACTERS:,} characters, which a "
                    "sheet cannot hold. Write CSV or Parquet instead."
                )
            layout = book.add_format({"num_format": layouts.get(type(column.dtype), "General")})
            sheet.set_column(k, k, min(max(len(str(cell)) for cell in cells[:1000]) + 2, 60))
            sheet.write_column(0, k, cells, layout)
        sheet.freeze_panes(1, 0)
    file.write(packed.getvalue())


def _for_sheet(cell: object) -> object:
    """What a sheet cannot hold as it is becomes text: long ids, infinities and early dates."""
    large = isinstance(cell, int | float) and abs(cell) >= (1e15 if type(cell) is int else 1e308)
    return str(cell) if large or (isinstance(cell, date) and cell.year <= 1900) else cell


_WHOLE = {".parquet": _write_parquet, ".xlsx": _write_workbook}
