"""Cut a large text file into blocks of whole rows."""

import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from credo.data.io.delimited import (
    Layout,
    count_bytes,
    find_layout,
    has_bare_returns,
    headed,
    read_block,
)
from credo.data.io.unpacking import (
    GZIP,
    guess_encoding,
    gunzip,
    is_utf8,
    naming,
    opened,
    scratch_path,
    undecodable,
)
from credo.data.options import Options
from credo.data.read import head_of, named
from credo.data.table import Table

BLOCK_BYTES = 16 << 20


@dataclass(frozen=True)
class Block:
    """Whole lines of the UTF-8 file ``plain``, which is the user's ``file`` or a copy of it."""

    file: Path
    plain: Path
    layout: Layout
    start: int
    size: int
    line: int
    last: bool

    def load(self) -> Table:
        """The table in these lines."""
        with naming(self.file), opened(self.plain) as file:
            file.seek(self.start)
            raw = headed(file.read(self.size), self.layout)
            return named(read_block(raw, self.layout, self.line, None, self.last), self.file)


def unpacked(file: Path) -> Path:
    """The file, or a temporary copy of what it unpacks to, since gzip cannot be read in parts."""
    if not head_of(file).startswith(GZIP):
        return file.absolute()
    with naming(file), opened(file) as packed, (plain := scratch_path()).open("wb") as target:
        gunzip(packed, target)
    return plain


def cut_into_blocks(file: Path, plain: Path, options: Options) -> list[Block]:
    """The blocks of a file that has been ``unpacked``."""
    with naming(file):
        plain = _as_utf8(plain, options.encoding)
        with opened(plain) as stream:
            layout = find_layout(stream.read(max(BLOCK_BYTES, 1 << 22)), options)
        blocks, start, line, end = [], layout.start, layout.line, plain.stat().st_size
        for raw in _whole_rows(plain, start):
            # A footer may lie on both sides of a cut, so a short tail joins the block before it.
            last = end - start - len(raw) < BLOCK_BYTES // 8
            size = end - start if last else len(raw)
            blocks.append(Block(file, plain, layout, start, size, line, last))
            if last:
                break
            start, line = start + size, line + count_bytes(raw, "\n")
    return blocks or [Block(file, plain, layout, start, 0, line, True)]


def _whole_rows(path: Path, start: int) -> Iterator[bytes]:
    """Blocks that end at a line's end, and outside quotes."""
    with opened(path) as file:
        file.seek(start)
        while raw := file.read(BLOCK_BYTES) + file.readline():
            end, quotes, more = file.tell(), count_bytes(raw, '"'), []
            while quotes % 2 and file.tell() - end < 1 << 20 and (line := file.readline()):
                more.append(line)
                quotes += line.count(b'"')
            if quotes % 2:  # It was an inch mark, or a fault that the parser will report.
                file.seek(end)
                more.clear()
            yield b"".join([raw, *more])


def _as_utf8(path: Path, encoding: str | None) -> Path:
    if encoding is None:
        for raw in _whole_rows(path, 0):
            if not is_utf8(raw):
                encoding = guess_encoding(raw[: len(raw) // 4 * 4] or raw)
                break
        else:
            if not has_bare_returns(head_of(path)):
                return path
    try:
        with (
            path.open(encoding=encoding or "utf-8") as text,
            (copy := scratch_path()).open("w", encoding="utf-8", newline="") as target,
        ):
            shutil.copyfileobj(text, target)
    except UnicodeError:
        raise undecodable(encoding or "UTF-8") from None
    return copy
