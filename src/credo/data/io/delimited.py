"""CSV and its kin."""

import csv
import io
import re
from collections import Counter
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np
import polars as pl

from credo.data.frames import PolarsFrame
from credo.data.io.cutting import (
    BOM,
    LONGEST_CELL,
    NEWLINE,
    PIECE,
    cell_counts,
    cut_leniently,
    cut_strictly,
)
from credo.data.io.header import SAMPLE_ROWS, VALUE, Header, find_header
from credo.data.io.tidying import data_rows
from credo.data.io.unpacking import limit_cells
from credo.data.options import Options, option
from credo.data.places import Places, Run
from credo.data.table import Table
from credo.errors import DataError

FORMULA = r"'*(?:[=@\t\r]|[+-][\s\S]| +[=@+-])"
"""The start of text that a spreadsheet would run, or of text that looks like its escaped form."""

_SEPARATORS = "\t;|,"
_NO_SEPARATOR = "\x1f"
_SAMPLE_BYTES = 1 << 20
_ZLIB = (b"x^", b"x\x01", b"x\xda")


@dataclass(frozen=True)
class Layout:
    """How to cut a text file into cells."""

    options: Options
    separator: str
    header: Header
    width: int
    start: int
    """The byte at which the data starts."""
    line: int
    """The number of the line that it starts on."""


def read_delimited(raw: bytes, options: Options) -> Table:
    """The table in some UTF-8 text."""
    if has_bare_returns(raw):
        raw = raw.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    layout = find_layout(raw, options)
    body = memoryview(raw)[layout.start :]
    # Most files are fit for Polars as they are, which saves a copy.
    fit = (
        layout.line == 2 and layout.header.row == 0 and len(layout.header.headings) == layout.width
    )
    if not (fit and raw.endswith(b"\n") and not raw.startswith(_ZLIB)):
        raw = headed(body, layout)
    return read_block(raw, layout, layout.line, before=0, last=True)


def headed(body: bytes | memoryview, layout: Layout) -> bytes:
    """Rows under a line that fixes their width, and stops Polars from taking them for zlib."""
    line = layout.separator.join(["c"] * layout.width).encode() + b"\n"
    return b"".join([line, body, b"" if not body or body[-1] == NEWLINE else b"\n"])


def has_bare_returns(raw: bytes) -> bool:
    """Whether lines end as on an old Mac."""
    head = raw[:65536]
    return b"\r" in head and head.count(b"\r") > head.count(b"\r\n") + head.count(b"\n") // 4


def find_layout(raw: bytes, options: Options) -> Layout:
    """The layout of a file that starts with these bytes."""
    # The limit is the whole process's, and only ever grows here.
    csv.field_size_limit(LONGEST_CELL)
    skip = len(BOM) * raw.startswith(BOM)
    count = SAMPLE_ROWS + (options.header_row or 0)
    stream = io.BytesIO(raw)
    stream.seek(skip)
    lines = [line.decode(errors="replace") for line in _first_lines(stream, count)]
    separator = options.separator or _find_separator(lines)
    rows, ends = _records(lines, separator)
    limit_cells(0, max(map(len, rows), default=0), 0)
    header = find_header(rows, options.header_row)
    body = Counter(len(row) for row in rows[header.body :] if any(row))
    usual = max(body, key=body.__getitem__, default=0)
    named = len(header.headings) or usual
    names = {
        k: re.sub(f"^'(?={FORMULA})", "", name) for k, name in header.names.items() if k < named
    }
    if len(set(names.values())) < len(names) or not names:
        names = {k: name for k, name in header.names.items() if k < named} or header.names
    line = ends[header.body - 1] if header.body else 0
    stream.seek(skip)
    start = skip + sum(map(len, islice(stream, line)))
    options = replace(options, separator=separator)
    return Layout(
        options, separator, replace(header, names=names), max(named, usual), start, line + 1
    )


def _first_lines(stream: io.BytesIO, count: int) -> list[bytes]:
    lines: list[bytes] = []
    for line in islice(stream, count):
        lines.append(line)
        if stream.tell() > _SAMPLE_BYTES and len(lines) > count - SAMPLE_ROWS + 3:
            break
    return lines


def _records(lines: list[str], separator: str) -> tuple[list[list[str]], list[int]]:
    """The rows in these lines, and the line on which each ends."""
    plain = [line.rstrip("\r\n").replace("\r", " ") + "\n" for line in lines]
    reader = csv.reader(plain, delimiter=separator, skipinitialspace=True)
    pairs = [(row, reader.line_num) for row in reader]
    return [row for row, _ in pairs], [end for _, end in pairs]


def _find_separator(lines: list[str]) -> str:
    """The separator that gives the most rows as many cells as a row of words above them."""
    if lines and (declared := re.fullmatch(r'"?sep=([\t -!#-~])"?\s*', lines[0])):
        return declared[1]
    text = "".join(lines[:60])
    scores = {}
    for separator in filter(text.__contains__, _SEPARATORS + " "):
        rows = [row for row in _records(lines[:60], separator)[0] if any(map(str.strip, row))]
        if score := _regularity(rows, separator):
            scores[separator] = (separator != " ", score)
    return max(scores, key=scores.__getitem__, default=_NO_SEPARATOR)


def _regularity(rows: list[list[str]], separator: str) -> float:
    widths = Counter(len(row) for row in rows if len(row) > 1)
    if not widths:
        return 0
    width, count = widths.most_common(1)[0]
    first = next(at for at, row in enumerate(rows) if len(row) > 1)
    top = next(row for row in rows if len(row) == width)
    wordy = any(cell and not VALUE.fullmatch(cell[:100].strip()) for cell in top)
    if separator == " ":
        regular = count == len(rows) > 1 and all(VALUE.fullmatch(cell[:100]) for cell in rows[-1])
        return count if regular else 0
    # Below a lone heading, these are decimal commas or commas in prose.
    if first and (count < 0.8 * (len(rows) - first) - 2 or count < 2 or (width == 2 and not wordy)):
        return 0
    return count + 0.5 * wordy


def read_block(raw: bytes, layout: Layout, line: int, before: int | None, last: bool) -> Table:
    """The table in ``headed`` lines of data, of which the first is number ``line``."""
    ends = count_bytes(raw, "\n") - 1
    separator, width = layout.separator, layout.width
    limit_cells(ends, width, len(raw))
    grid, lines, widths = cut_strictly(raw, separator, width, ends) or cut_leniently(
        raw, separator, width, max(layout.header.names) + 1, line
    )
    lines = range(line, line + grid.height) if lines is None else lines + line
    keep = data_rows(grid, layout.header, before == 0, last)
    _refuse_ragged(grid, keep, lines, widths, layout, raw)
    columns = {name: grid.to_series(k) for k, name in layout.header.names.items()}
    if b"'" in raw:
        columns = {name: _unescaped(column) for name, column in columns.items()}
    frame = pl.DataFrame(columns)
    if not keep.all():
        frame, lines = frame.filter(keep), np.asarray(lines)[keep]
    places = Places((Run(before=before, lines=lines),))
    return Table(PolarsFrame(frame), places, layout.options, typed=False)


def count_bytes(raw: bytes, character: str) -> int:
    """``raw.count``, several times as fast. Pieces keep the comparison in the processor's cache."""
    text = np.frombuffer(raw, np.uint8)
    pieces = (text[start : start + PIECE] for start in range(0, len(text), PIECE))
    return sum(int(np.count_nonzero(piece == ord(character))) for piece in pieces)


def _unescaped(column: pl.Series) -> pl.Series:
    if not column.str.starts_with("'").any():
        return column
    return column.str.replace(f"^'({FORMULA})", "${1}")


def _refuse_ragged(
    grid: pl.DataFrame, keep: Any, lines: Any, widths: Any, layout: Layout, raw: bytes
) -> None:
    """A row with too few or too many cells has its values under the wrong headings."""
    needed = max(layout.header.names) + 1
    wrong = np.zeros(grid.height, dtype=bool)
    for spare in map(grid.to_series, range(needed, layout.width)):
        if spare.null_count() < grid.height:
            wrong |= (spare.str.strip_chars() != "").fill_null(False).to_numpy()
    final = grid.to_series(needed - 1)
    short = needed > 1 and final.has_nulls() and final.filter(keep).has_nulls()
    if widths is None and (short or wrong.any()):
        widths = cell_counts(raw, layout.separator)[1:]
    if widths is None or len(widths) != grid.height:
        return
    wrong = keep & (wrong | (widths > layout.width) | ((widths < needed) & (needed > 1)))
    if wrong.any():
        row = int(wrong.argmax())
        cells = "1 cell" if widths[row] == 1 else f"{widths[row]} cells"
        raise DataError(
            f"The row in line {lines[row]} has {cells}, but there are headings for {needed}. Give "
            "it one cell for each, and put quotes around a cell that holds the separator. If the "
            f"file was misread, pass {option('separator', ';')} with the right separator, or name "
            "the header row."
        )
