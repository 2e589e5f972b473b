"""Bring the quotes of delimited text to RFC 4180, without which Polars fails or joins rows."""

import re

import numpy as np

from credo.data.io.unpacking import PIECE, Bytes
from credo.errors import DataError
from credo.numerics.arrays import Integers

BOM = b"\xef\xbb\xbf"
_QUOTE, _NEWLINE = ord('"'), ord("\n")


def single_spaced(raw: Bytes) -> bytes:
    """Text whose cells are parted by runs of spaces, with one space for each run."""
    return re.sub(rb'("[^"]*+")|(?<![^\n]) +| +(?=[ \r\n])', lambda found: found[1] or b"", raw)


def requoted(raw: Bytes, separator: str, first_line: int) -> Bytes:
    """Mend what people type: spaces around quotes, and inch marks."""
    if _quotes_whole_cells(raw, separator):
        return raw
    ends = re.escape(separator).encode() + rb"\r\n"
    spaces = b"" if separator == " " else b" *+"
    quoted = rb'%b(?P<quoted>"(?:[^"]++|"")*+")%b(?![^%b])' % (spaces, spaces, ends)
    bare = rb'(?P<bare>[^%b"]*+"[^%b]*+)' % (ends, ends)
    cells = re.compile(rb"(?<![^%b])(?:%b|%b)" % (ends, quoted, bare))
    raw = raw[:].removeprefix(BOM)
    broken = (found for found in cells.finditer(raw) if (found["bare"] or b"").lstrip()[:1] == b'"')
    if found := next(broken, None):
        if separator != "\t":
            line = first_line + raw.count(b"\n", 0, found.start())
            raise DataError(
                f"A quote that opens in line {line} does not close at the end of its cell. Put the "
                'whole cell in quotes, and double ("") each quote inside it.'
            )
        # Many programs that write tabs never quote, so there a quote is just a character.
        cells = re.compile(rb"(?<![^%b])%b" % (ends, bare))
    return cells.sub(_quoted, raw)


def _quoted(cell: re.Match[bytes]) -> bytes:
    return b'"%b"' % cell["bare"].replace(b'"', b'""') if cell["bare"] else cell["quoted"]


def _quotes_whole_cells(raw: Bytes, separator: str) -> bool:
    text = np.frombuffer(raw, np.uint8, offset=len(BOM) * (raw[:3] == BOM))
    borders = np.zeros(256, dtype=bool)
    borders[list(f'{separator}"\r\n'.encode())] = True
    inside = 0
    for start in range(0, len(text), PIECE):
        quotes = np.flatnonzero(text[start : start + PIECE] == _QUOTE) + start
        # The text ends in a line break, which also stands before its first byte.
        before, after = text[quotes[inside::2] - 1], text[quotes[1 - inside :: 2] + 1]
        if not (borders[before].all() and borders[after].all()):
            return False
        inside = (inside + len(quotes)) % 2
    return not inside


def cell_counts(raw: Bytes, separator: str) -> Integers:
    """The cells in each row of well-quoted text. Polars pads a short row without a word."""
    text = np.frombuffer(raw, np.uint8)
    marks = text[(text == ord(separator)) | (text == _NEWLINE) | (text == _QUOTE)]
    quotes = marks == _QUOTE
    marks = marks[~(np.logical_xor.accumulate(quotes) | quotes)]
    return np.diff(np.flatnonzero(marks == _NEWLINE), prepend=-1)
