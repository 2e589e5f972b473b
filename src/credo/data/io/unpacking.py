"""From a path to its bytes, and the limits on what a file may unpack to."""

import gzip
import mmap
import shutil
import sys
import tempfile
import zlib
from atexit import register
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from io import BytesIO
from pathlib import Path
from typing import IO, TypeAlias

import numpy as np
from numpy.typing import NDArray

from credo.errors import DataError, LimitError
from credo.files import protect
from credo.numerics.threads import parallel_map

GZIP = b"\x1f\x8b"
MOST_COLUMNS = 20_000
FREE_BYTES, MOST_EXPANSION = 64 << 20, 250
FREE_CELLS, MOST_CELLS_A_BYTE = 5_000_000, 2
PIECE = 1 << 18  # So many bytes stay in the processor's cache.


class MappedFile(mmap.mmap):
    """A large file's bytes, without the time that a copy takes. Polars maps its ``path`` again."""

    path: Path


Bytes: TypeAlias = bytes | MappedFile


@contextmanager
def opened(path: Path) -> Iterator[IO[bytes]]:
    """A file to read, or standard input for "-"."""
    protect([path])
    try:
        if str(path) == "-":
            yield sys.stdin.buffer
        else:
            with path.open("rb") as file:
                yield file
    except OSError as error:
        raise DataError(f"It cannot be read: {error.strerror or error}.") from None


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Put the file's name before the errors of reading it."""
    try:
        yield
    except (DataError, LimitError) as error:
        name = "Standard input" if str(path) == "-" else f'"{path}"'
        raise type(error)(f"{name}: {error}") from None


def head_of(path: Path) -> bytes:
    """The first bytes of a file, or none of a pipe, which can be read only once."""
    if str(path) == "-" or not path.is_file():
        return b""
    with naming(path), opened(path) as file:
        return file.read(4096)


def _gunzip(packed: IO[bytes], target: IO[bytes]) -> None:
    try:
        with gzip.open(packed) as stream:
            while block := stream.read(1 << 22):
                target.write(block)
                limit_expansion(packed.tell(), target.tell())
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise DataError("The gzip data is damaged or cut short. Fetch the file again.") from None


def scan(raw: Bytes, work: Callable[[NDArray[np.uint8]], int]) -> list[int]:
    """``work`` on each piece of some bytes, on all threads."""
    text = np.frombuffer(raw, np.uint8)
    return parallel_map(work, [text[start : start + PIECE] for start in range(0, len(text), PIECE)])


def count_bytes(raw: Bytes, character: str) -> int:
    """``raw.count``, several times as fast."""
    return sum(scan(raw, lambda piece: int(np.count_nonzero(piece == ord(character)))))


def read_bytes(path: Path) -> bytes:
    """A file's contents, unpacked if they are gzipped."""
    return map_bytes(path)[:]


def map_bytes(path: Path) -> Bytes:
    """The same, but mapped if the file is large and not packed."""
    with opened(path) as file:
        if str(path) != "-" and path.stat().st_size > 1 << 20:
            raw: Bytes = (mapped := MappedFile(file.fileno(), 0, access=mmap.ACCESS_READ))
            mapped.path = path
        else:
            raw = file.read()
    if raw[:2] != GZIP:
        return raw
    _gunzip(BytesIO(raw), target := BytesIO())
    return target.getvalue()


def unpacked(file: Path) -> Path:
    """The file, or a temporary copy of what it unpacks to, since gzip cannot be read in parts."""
    if not head_of(file).startswith(GZIP):
        return file.absolute()
    with naming(file), opened(file) as packed, (plain := scratch_path()).open("wb") as target:
        _gunzip(packed, target)
    return plain


def limit_expansion(packed: int, unpacked: int) -> None:
    """Refuse a compression bomb."""
    if unpacked > max(FREE_BYTES, MOST_EXPANSION * packed):
        raise LimitError(
            f"It unpacks to over {FREE_BYTES >> 20} MB and over {MOST_EXPANSION} times its size, "
            "which is the limit. If it is a real table, unpack it or save it as CSV first."
        )


def limit_cells(rows: int, columns: int, size: int) -> None:
    """Refuse a table that is too wide, or so sparse that ``size`` bytes would fill the memory."""
    if columns > MOST_COLUMNS:
        raise LimitError(f"It has {columns:,} columns, and the limit is {MOST_COLUMNS:,}.")
    if rows * columns > max(FREE_CELLS, MOST_CELLS_A_BYTE * size):
        raise LimitError(
            f"It spans {rows:,} rows and {columns:,} columns that are nearly all empty, and the "
            f"limit for that is {FREE_CELLS:,} cells. Delete the stray cells or the empty rows."
        )


def scratch_path() -> Path:
    """A new path for data that does not fit in memory. It lasts until Python exits."""
    return Path(tempfile.mkdtemp(dir=_scratch_folder())) / "data"


@cache
def _scratch_folder() -> str:
    folder = tempfile.mkdtemp(prefix="credo-")
    register(shutil.rmtree, folder, ignore_errors=True)
    return folder
