"""Choose how to read the files at a path: into memory, as a stream or on a cluster."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from credo.data import streaming
from credo.data.chunks import Chunks
from credo.data.cluster import OnCluster, chunks_on_cluster
from credo.data.listing import list_files
from credo.data.options import Options
from credo.data.parquet import ParquetPart
from credo.data.read import ZIP, head_of, named, parquet_parts, read_file, read_files
from credo.data.records import holds_records
from credo.data.stacking import conformed, source_of
from credo.data.streaming import Part, Streamed, read_ahead
from credo.data.table import Table
from credo.data.unpacking import GZIP
from credo.files import PathLike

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
        parts, names = (
            [each for part in parquet for each in _ranges(part)],
            tuple(parquet[0].schema),
        )
    else:
        parts = [part for file in files for part in _text_parts(file, options)]
        first = parts[0].load(set())
        names = first.names
        parts = [_Conforming(part, names, source_of(first)) for part in parts]
    chunks: Streamed[Table] | OnCluster[Table]
    if scheduler is None:
        chunks = Streamed(partial(read_ahead, parts), len(parts), names)
    else:
        chunks = chunks_on_cluster(parts, names, scheduler)
    return chunks.judged() if not parquet or parquet[0].has_text else chunks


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


def _text_parts(file: Path, options: Options) -> list[Part]:
    from credo.data import blocks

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

    def load(self, wanted: set[str]) -> Table:
        return named(read_file(self.absolute, self.options), self.file)


@dataclass(frozen=True)
class _Conforming:
    part: Part
    names: tuple[str, ...]
    source: str

    def load(self, wanted: set[str]) -> Table:
        return conformed(self.part.load(wanted), self.names, self.source)
