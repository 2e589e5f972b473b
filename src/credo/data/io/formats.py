"""Tell a file's format from its contents, and read it into cells, whole or in pieces."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from credo.data.frames import Frame, Stack
from credo.data.io import blocks
from credo.data.io.delimited import read_delimited
from credo.data.io.encoding import as_utf8
from credo.data.io.listing import partition_keys
from credo.data.io.parquet import ParquetPart, alike, is_parquet, open_parquet
from credo.data.io.records import holds_records, read_records
from credo.data.io.unpacking import GZIP, head_of, map_bytes, naming, unpacked
from credo.data.options import Options
from credo.errors import DataError

_ZIP = b"PK\x03\x04"
_USUAL_EXPANSION = 6
_FOREIGN = {
    b"\xd0\xcf\x11\xe0": "an old or password-protected Excel workbook",
    b"\x28\xb5\x2f\xfd": "compressed with Zstandard",
    b"\xfd7zXZ": "compressed with xz",
    b"BZh91AY": "compressed with bzip2",
    b"ARROW1": "an Arrow file",
    b"%PDF-": "a PDF file",
}


def read_files(
    files: list[Path], options: Options, parquet: list[ParquetPart] | None = None
) -> Frame:
    """All the rows of these files. Their ``parquet_parts`` may be known already."""
    parquet = parquet_parts(files) if parquet is None else parquet
    frames = [part.load() for part in parquet]
    frames = frames or [_read_file(file, file, options, len(files) > 1) for file in files]
    return frames[0] if len(frames) == 1 else Stack(frames)


def _read_file(path: Path, shown: Path, options: Options, among_others: bool) -> Frame:
    with naming(shown):
        head = (raw := map_bytes(path))[:16]
        for start, kind in _FOREIGN.items():
            if head.startswith(start):
                raise DataError(f"It is {kind}. Save it as CSV, Parquet, xlsx or JSON Lines.")
        if is_parquet(head):
            frame = open_parquet(raw[:], "that it holds", {}).load()
        elif head.startswith(_ZIP):
            from credo.data.io.workbook import read_workbook

            frame = read_workbook(raw[:], options)
        else:
            raw = as_utf8(raw, options.encoding)
            frame = (
                read_records(raw[:]) if holds_records(raw[:4096]) else read_delimited(raw, options)
            )
    frame.origin = frame.origin._replace(source=f'"{shown}"' * among_others)
    return frame


def parquet_parts(files: list[Path]) -> list[ParquetPart]:
    """The files as parts of one Parquet table, or nothing if none of them is Parquet."""
    marked = len(files) > 1 and any(f.suffix.lower() in {".parquet", ".parq", ".pq"} for f in files)
    if not marked and not any(is_parquet(head_of(file)) for file in files):
        return []
    keyed = zip(files, partition_keys(files), strict=True)
    return alike([open_parquet(file.absolute(), f'"{file}"', keys) for file, keys in keyed])


def text_bytes(file: Path) -> int:
    """About how much text a file holds, or 0 for a pipe."""
    head = head_of(file)
    expansion = _USUAL_EXPANSION if head.startswith((GZIP, _ZIP)) else 1
    return file.stat().st_size * expansion if head else 0


def text_pieces(file: Path, options: Options) -> list[Callable[[], Frame]]:
    """A call for each piece of a file, which reads it in any process."""
    if text_bytes(file) > blocks.BLOCK_BYTES:
        head = head_of(plain := unpacked(file))
        if not head.startswith((_ZIP, *_FOREIGN)) and not holds_records(head):
            return blocks.cut_into_blocks(file, plain, options)
    return [partial(_read_file, file.absolute(), file, options, True)]
