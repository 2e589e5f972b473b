"""Cut a large text file into blocks of whole rows."""

import shutil
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from credo.data.frames import Frame
from credo.data.io.delimited import TextLayout, find_layout, has_bare_returns, read_rows
from credo.data.io.encoding import decoding, find_encoding
from credo.data.io.unpacking import count_bytes, head_of, naming, opened, scratch_path
from credo.data.options import Options

BLOCK_BYTES = 16 << 20


def cut_into_blocks(file: Path, plain: Path, options: Options) -> list[Callable[[], Frame]]:
    """A call that reads each block of the user's ``file``, whose unpacked form is ``plain``."""
    with naming(file):
        # UTF-16 and UTF-32, which hold zeros, must not be cut within a character.
        pieces = (
            raw[: len(raw) & -4] if b"\0" in raw[:64] else raw for raw in _whole_rows(plain, 0)
        )
        encoding = options.encoding or find_encoding(pieces)
        if encoding or has_bare_returns(head_of(plain)):
            with decoding(encoding or "UTF-8"), plain.open(encoding=encoding or "utf-8") as text:
                plain = scratch_path()
                with plain.open("w", encoding="utf-8", newline="") as target:
                    shutil.copyfileobj(text, target)
        with opened(plain) as stream:
            layout = find_layout(stream.read(max(BLOCK_BYTES, 1 << 24)), options)
        blocks: list[Callable[[], Frame]] = []
        start, line, end = layout.start, layout.line, plain.stat().st_size
        for raw in _whole_rows(plain, start):
            # A footer may lie on both sides of a cut, so a short tail joins the block before it.
            if end - start - len(raw) < BLOCK_BYTES // 8:
                break
            blocks.append(partial(_read_block, file, plain, layout, start, len(raw), line))
            start, line = start + len(raw), line + count_bytes(raw, "\n")
    return [*blocks, partial(_read_block, file, plain, layout, start, -1, line)]


def _read_block(
    file: Path, plain: Path, layout: TextLayout, start: int, size: int, line: int
) -> Frame:
    with naming(file), opened(plain) as stream:
        stream.seek(start)
        frame = read_rows(layout.headed(stream.read(size)), layout, line, last=size < 0)
    frame.origin = frame.origin._replace(source=f'"{file}"')
    return frame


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
