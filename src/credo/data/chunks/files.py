"""Choose how to read the files at a path: into memory, as a stream or on a cluster."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import polars as pl

from credo.data.chunks import streaming
from credo.data.chunks.base import Chunks
from credo.data.chunks.cluster import connect, parts_on_cluster
from credo.data.chunks.scanning import Scanned
from credo.data.frames import Frame, require_same_names
from credo.data.io.formats import parquet_parts, read_files, text_bytes, text_pieces
from credo.data.io.listing import list_files
from credo.data.io.parquet import ParquetPart
from credo.data.options import Options
from credo.data.table import Table
from credo.files import PathLike


def chunks_of_path(path: PathLike, options: Options, scheduler: str | None = None) -> Chunks[Table]:
    """The chunks of a file, folder or pattern, read here or by the workers of a ``scheduler``."""
    files = list_files(path)
    parquet = parquet_parts(files)
    size = sum(part.rows * part.row_bytes for part in parquet) or sum(map(text_bytes, files))
    if not size or (size <= streaming.MEMORY_BYTES and scheduler is None):
        chunks = Chunks.of(Table(read_files(files, options, parquet), options))
    else:
        chunks = _scanned(files, parquet, options, scheduler)
    chunks.files = [file if str(file) == "-" else file.absolute() for file in files]
    return chunks


def _scanned(
    files: list[Path], parquet: list[ParquetPart], options: Options, scheduler: str | None
) -> Chunks[Table]:
    if parquet:
        loaders = [partial(_load_rows, each, options) for part in parquet for each in _ranges(part)]
        names = tuple(schema := parquet[0].schema)
        texts = tuple(name for name in schema if schema[name] == pl.String)
    else:
        pieces = [piece for file in files for piece in text_pieces(file, options)]
        names = texts = (first := pieces[0]()).names
        loaders = [
            partial(_load_text, each, options, names, first.origin.source) for each in pieces
        ]
    if scheduler is None:
        chunks = Scanned(partial(streaming.stream_parts, loaders), names, texts)
    else:
        chunks = Scanned(partial(parts_on_cluster, connect(scheduler), loaders), names, texts, True)
    chunks.index_names = parquet[0].index_names if parquet else ()
    return chunks


def _ranges(part: ParquetPart) -> list[ParquetPart]:
    step = streaming.chunk_rows(part.row_bytes)
    starts = range(0, max(part.rows, 1), step)
    return [replace(part, start=start, rows=min(step, part.rows - start)) for start in starts]


def _load_rows(part: ParquetPart, options: Options, names: Sequence[str]) -> Table:
    return Table(part.load(names), options)


def _load_text(
    piece: Callable[[], Frame],
    options: Options,
    expected: Sequence[str],
    first_source: str,
    names: Sequence[str],
) -> Table:
    frame = piece()
    require_same_names(expected, first_source, frame.names, frame.origin.source)
    return Table(frame.only(names), options)
