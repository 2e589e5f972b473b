"""Choose how to read the files at a path: into memory, as a stream or on a cluster."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from credo.data.chunks import streaming
from credo.data.chunks.base import Chunks
from credo.data.chunks.cluster import connect, parts_on_cluster
from credo.data.chunks.scanning import Scanned
from credo.data.chunks.stacking import require_same_names, source_of, with_columns
from credo.data.chunks.streaming import Part
from credo.data.io.listing import list_files
from credo.data.io.parquet import ParquetPart
from credo.data.io.records import holds_records
from credo.data.io.unpacking import GZIP
from credo.data.options import Options
from credo.data.read import ZIP, head_of, named, parquet_parts, read_file, read_files
from credo.data.table import Table
from credo.files import PathLike

if TYPE_CHECKING:
    from credo.data.io.blocks import Block

_USUAL_EXPANSION = 6


def chunks_of_path(path: PathLike, options: Options, scheduler: str | None = None) -> Chunks[Table]:
    """The chunks of a file, folder or pattern, read here or by the workers of a ``scheduler``."""
    files = list_files(path)
    parquet = parquet_parts(files, options)
    size = sum(part.rows * _row_bytes(part) for part in parquet) or sum(map(_text_bytes, files))
    if not size or (size <= streaming.MEMORY_BYTES and scheduler is None):
        table = read_files(files, options)
        return Chunks([table], table.names)
    parts: list[Part]
    if parquet:
        parts, schema = [each for part in parquet for each in _ranges(part)], parquet[0].schema
        names, texts = tuple(schema), tuple(name for name in schema if schema[name] == pl.String)
    else:
        pieces = [piece for file in files for piece in _text_pieces(file, options)]
        first = pieces[0].load()
        names = texts = first.names
        parts = [_TextPart(piece, names, source_of(first), names) for piece in pieces]
    if scheduler is None:
        return Scanned(partial(streaming.stream_parts, parts), names, texts)
    return Scanned(partial(parts_on_cluster, connect(scheduler), parts), names, texts, True)


def _row_bytes(part: ParquetPart) -> float:
    """The memory that a row takes. Long texts show in the size of the file."""
    stored = part.source.stat().st_size if isinstance(part.source, Path) else 0
    return max(8.0 * len(part.schema), stored / max(part.rows, 1))


def _text_bytes(file: Path) -> int:
    head = head_of(file)
    packed = head.startswith((GZIP, ZIP))
    return file.stat().st_size * (_USUAL_EXPANSION if packed else 1) if head else 0


def _ranges(part: ParquetPart) -> list[ParquetPart]:
    step = streaming.chunk_rows(_row_bytes(part))
    starts = range(0, max(part.rows, 1), step)
    return [replace(part, start=start, rows=min(step, part.rows - start)) for start in starts]


def _text_pieces(file: Path, options: Options) -> "list[Block | _WholeFile]":
    from credo.data.io import blocks

    if _text_bytes(file) > blocks.BLOCK_BYTES:
        head = head_of(plain := blocks.unpacked(file))
        if not head.startswith(ZIP) and not holds_records(head):
            return list(blocks.cut_into_blocks(file, plain, options))
    return [_WholeFile(file, file.absolute(), options)]


@dataclass(frozen=True)
class _WholeFile:
    file: Path
    absolute: Path
    options: Options

    def load(self) -> Table:
        return named(read_file(self.absolute, self.options), self.file)


@dataclass(frozen=True)
class _TextPart:
    """The ``chosen`` columns of a piece, which must have the ``names`` that ``source`` has."""

    piece: "Block | _WholeFile"
    names: tuple[str, ...]
    source: str
    chosen: tuple[str, ...]

    def only(self, names: Sequence[str]) -> "_TextPart":
        return replace(self, chosen=tuple(names))

    def load(self, wanted: set[str]) -> Table:
        table = self.piece.load()
        require_same_names(self.names, self.source, table.names, source_of(table))
        return with_columns(table, self.chosen)
