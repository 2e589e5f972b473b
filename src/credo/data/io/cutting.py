"""Cut delimited text into cells: by Polars if it is well formed, and else by Python."""

import csv
import io
import re
from contextlib import suppress
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from credo.data.io.unpacking import limit_cells
from credo.errors import DataError

PIECE = 1 << 18
LONGEST_CELL = 2**31 - 1
BOM = b"\xef\xbb\xbf"
QUOTE, NEWLINE = ord('"'), ord("\n")


def _schema(width: int) -> dict[str, Any]:
    return dict.fromkeys(map(str, range(width)), pl.String)


def cut_strictly(
    raw: bytes, separator: str, width: int, ends: int
) -> tuple[pl.DataFrame, Any, None] | None:
    """Polars's reading, and the rows' lines, if the text keeps to RFC 4180."""
    if separator == " " or (b'"' in raw and not _quotes_whole_cells(raw, separator)):
        return None
    try:
        grid = pl.read_csv(raw, has_header=False, separator=separator, schema=_schema(width))
    except pl.exceptions.PolarsError:
        return None
    grid = grid.slice(1)
    if grid.height == ends:
        return grid, None, None
    breaks = pl.all().str.count_matches("\n", literal=True)
    spans = grid.select(pl.sum_horizontal(breaks) + 1).to_series().to_numpy()
    return grid, np.cumsum(spans) - spans, None


def _quotes_whole_cells(raw: bytes, separator: str) -> bool:
    """Whether quotes open and close only at the ends of cells. Polars may join rows otherwise."""
    text = np.frombuffer(raw, np.uint8, offset=len(BOM) * raw.startswith(BOM))
    borders = np.zeros(256, dtype=bool)
    borders[list(f'{separator}"\r\n'.encode())] = True
    inside = 0
    for start in range(0, len(text), PIECE):
        quotes = np.flatnonzero(text[start : start + PIECE] == QUOTE) + start
        # The text ends in a line break, which also stands before its first byte.
        before, after = text[quotes[inside::2] - 1], text[quotes[1 - inside :: 2] + 1]
        if not (borders[before].all() and borders[after].all()):
            return False
        inside = (inside + len(quotes)) % 2
    return not inside


def cut_leniently(
    raw: bytes, separator: str, width: int, spare: int, line: int
) -> tuple[pl.DataFrame, Any, Any]:
    """Read what people type: spaces around quotes, inch marks, blanks from column ``spare``."""
    rows, starts = _lenient_rows(raw.decode().partition("\n")[2], separator, line)
    limit_cells(len(rows), width, len(raw))
    widths = [
        min(len(row), width) if not "".join(row[spare:]).strip() else len(row) for row in rows
    ]
    cells = [[row[k] or None if k < len(row) else None for row in rows] for k in range(width)]
    grid = pl.DataFrame(dict(zip(_schema(width), cells, strict=True)), schema=_schema(width))
    return grid, np.array(starts[:-1], dtype=np.int64), np.array(widths, dtype=np.int64)


def _lenient_rows(text: str, separator: str, line: int) -> tuple[list[list[str]], list[int]]:
    """The rows, and how many lines come before each."""
    csv.field_size_limit(LONGEST_CELL)
    closed = re.sub(rf'" +(?=[{re.escape(separator)}\r\n])', '"', text)
    # Many programs that write tabs never quote, so there a quote may be just a character.
    attempts: list[tuple[str, Any]] = [(text, csv.QUOTE_MINIMAL), (closed, csv.QUOTE_MINIMAL)]
    for version, quoting in attempts + [(text, csv.QUOTE_NONE)] * (separator == "\t"):
        rows, starts = [], [0]
        lines = io.StringIO(version, newline="")
        reader = csv.reader(
            lines, delimiter=separator, skipinitialspace=True, quoting=quoting, strict=True
        )
        with suppress(csv.Error):
            for row in reader:
                rows.append(row)
                starts.append(reader.line_num)
            return rows, starts
    raise DataError(
        f"A quote that opens in line {line + starts[-1]} does not close at the end of its cell. "
        'Put the whole cell in quotes, and double ("") each quote inside it.'
    )


def cell_counts(raw: bytes, separator: str) -> NDArray[Any]:
    """The cells in each row of well-quoted text."""
    text = np.frombuffer(raw, np.uint8)
    marks = text[(text == ord(separator)) | (text == NEWLINE) | (text == QUOTE)]
    quotes = marks == QUOTE
    marks = marks[~(np.logical_xor.accumulate(quotes) | quotes)]
    return np.diff(np.flatnonzero(marks == NEWLINE), prepend=-1)
