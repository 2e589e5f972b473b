"""The one reader of tables."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from credo.data.chunks import base
from credo.data.chunks.stacking import detached, stacked
from credo.data.frames import PolarsFrame
from credo.data.io.delimited import read_delimited
from credo.data.io.listing import list_files, partition_keys
from credo.data.io.parquet import PARQUET, ParquetPart, alike, open_parquet
from credo.data.io.records import holds_records, read_records
from credo.data.io.unpacking import as_utf8, naming, opened, read_bytes
from credo.data.options import Options, checked_options
from credo.data.table import Table
from credo.errors import DataError
from credo.files import PathLike

if TYPE_CHECKING:
    from credo.data.chunks.base import Chunks

ZIP = b"PK\x03\x04"
_FOREIGN = {
    b"\xd0\xcf\x11\xe0": "an old or password-protected Excel workbook",
    b"\x28\xb5\x2f\xfd": "compressed with Zstandard",
    b"\xfd7zXZ": "compressed with xz",
    b"BZh91AY": "compressed with bzip2",
    b"ARROW1": "an Arrow file",
    b"%PDF-": "a PDF file",
}


def read_table(path: PathLike, **options: Any) -> Table:
    """Read a whole table into memory, for any ``data`` argument. ``.to_polars()`` gives a frame.

    ``path`` is a CSV, TSV, Parquet, xlsx or JSON Lines file, which may be gzipped, or a folder or
    pattern of them, or "-" for standard input. The options are needed only where a message asks.

    - ``separator``: the character between cells.
    - ``decimal``: "." or ",".
    - ``encoding``: such as "cp1251".
    - ``sheet``: a name, or a number from 1.
    - ``header_row``: counted from 1, or 0 if there are no headings.
    - ``missing``: the word or words for a missing value. With "", no level is taken for one.
    - ``dates``: "day-first", "month-first" or "year-first".
    - ``case``: "merge" or "keep" levels that differ only in letter case.

    >>> read_table("examples/penguins.csv").to_polars().shape
    (344, 8)
    """
    return read_files(list_files(path), checked_options(options))


def scan_table(path: PathLike, *, scheduler: str | None = None, **options: Any) -> "Chunks[Table]":
    """Like ``read_table``, but data that is too large for memory streams, as a bare path does.

    With the address of a Dask ``scheduler``, its workers read the files, and must all see them.

    >>> scan_table("examples/penguins.csv", missing="NA").in_memory
    True
    """
    from credo.data.io.sources import chunks_of_path

    return chunks_of_path(path, checked_options(options), scheduler)


def as_chunks(data: Any) -> "Chunks[Table]":
    """The chunks that a ``data`` argument stands for. Data that is small is one chunk in memory."""
    return base.as_chunks(data)


def read_files(files: list[Path], options: Options) -> Table:
    """One table of all the rows of these files."""
    if parts := parquet_parts(files, options):
        return stacked([detached(part.load(set(part.schema))) for part in parts])
    if len(files) == 1:
        return read_file(files[0], options)
    return stacked([named(read_file(file, options), file) for file in files])


def read_file(path: Path, options: Options) -> Table:
    """The table in one file, whose format is told by its contents."""
    with naming(path):
        raw = read_bytes(path)
        for start, kind in _FOREIGN.items():
            if raw.startswith(start):
                raise DataError(f"It is {kind}. Save it as CSV, Parquet, xlsx or JSON Lines.")
        if raw.startswith(ZIP):
            from credo.data.io.workbook import read_workbook

            return read_workbook(raw, options)
        if not is_parquet(raw):
            raw = as_utf8(raw, options.encoding)
            return (read_records if holds_records(raw) else read_delimited)(raw, options)
    part = open_parquet(raw, f'"{path}"', options)
    return Table(PolarsFrame(part.read(list(part.schema))), options=options)


def is_parquet(head: bytes) -> bool:
    """Whether a file starts as Parquet, and not with a column that is called PAR1."""
    return head.startswith(PARQUET) and not b" " <= head[4:5] <= b"~" and head[4:5] not in b"\t\r\n"


def head_of(path: Path) -> bytes:
    """The first bytes of a file, or none of a pipe, which can be read only once."""
    if str(path) == "-" or not path.is_file():
        return b""
    with naming(path), opened(path) as file:
        return file.read(4096)


def parquet_parts(files: list[Path], options: Options) -> list[ParquetPart]:
    """The files as parts of one Parquet table, or nothing if none of them is Parquet."""
    marked = [file.suffix.lower() in {".parquet", ".parq", ".pq"} for file in files]
    if not any(is_parquet(head_of(file)) for file in files) and not (
        len(files) > 1 and any(marked)
    ):
        return []
    parts = [open_parquet(file.absolute(), f'"{file}"', options) for file in files]
    return alike(list(map(ParquetPart.keyed, parts, partition_keys(files))))


def named(table: Table, file: Path) -> Table:
    """The table, with places that name its file."""
    return Table(table.frame, table.places.within(f'"{file}"'), table.options, table.typed)
