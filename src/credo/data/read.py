"""The ways in: a path or any ``data`` argument, as one table or as chunks."""

import os
from typing import Any

from credo.data.cells import is_a
from credo.data.chunks.base import Chunks
from credo.data.frames import snapshot
from credo.data.options import checked_options
from credo.data.table import Table, as_table
from credo.files import PathLike


def read_table(path: PathLike, **options: object) -> Table:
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
    - ``totals``: "drop" or "keep" rows that may be the sums of others.

    >>> read_table("examples/penguins.csv").to_polars().shape
    (344, 8)
    """
    return Table.read(path, checked_options(options))


def scan_table(path: PathLike, *, scheduler: str | None = None, **options: object) -> Chunks[Table]:
    """Like ``read_table``, but data that is too large for memory streams, as a bare path does.

    With the address of a Dask ``scheduler``, its workers read the files, and must all see them.

    >>> scan_table("examples/penguins.csv", missing="NA").in_memory
    True
    """
    from credo.data.chunks.files import chunks_of_path

    return chunks_of_path(path, checked_options(options), scheduler)


def as_chunks(data: Any, kept: bool = True) -> Chunks[Table]:
    """The chunks that a ``data`` argument stands for. Later changes to it do not reach them.

    Chunks that are not ``kept`` beyond the user's call need no such copy.
    """
    if isinstance(data, Chunks):
        return data
    if isinstance(data, str | os.PathLike):
        return scan_table(data)
    if is_a(data, "polars", "LazyFrame"):
        from credo.data.chunks.query import chunks_of_query

        return chunks_of_query(data)
    if is_a(data, "dask.dataframe", "DataFrame"):
        from credo.data.chunks.partitions import DaskChunks

        return DaskChunks(data.copy())
    if (table := as_table(snapshot(data) if kept else data)) is not data:
        table.frame.borrowed = kept
    return Chunks.of(table)
