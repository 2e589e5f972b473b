"""CSV and its kin."""

import csv
import io
import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from credo.data.frames import PolarsFrame
from credo.data.header import SAMPLE_ROWS, VALUE, Header, find_header
from credo.data.options import Options, option
from credo.data.places import Places, Run
from credo.data.table import Table
from credo.data.tidying import data_rows
from credo.data.unpacking import limit_cells
from credo.errors import DataError

FORMULA = r"'*(?:[=@\t\r]|[+-][\s\S]| +[=@+-])"
"""The start of text that a spreadsheet would run, or of text that looks like its escaped form."""

_SEPARATORS = "\t;|,"
_NO_SEPARATOR = "\x1f"
_SAMPLE_BYTES = 1 << 20
_PIECE = 1 << 18
_LONGEST_CELL = 2**31 - 1
_ZLIB = (b"x^", b"x\x01", b"x\xda")
_BOM = b"\xef\xbb\xbf"
_QUOTE, _NEWLINE = ord('"'), ord("\n")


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
    return b"".join([line, body, b"" if not body or body[-1] == _NEWLINE else b"\n"])


def has_bare_returns(raw: bytes) -> bool:
    """Whether lines end as on an old Mac."""
    head = raw[:65536]
    return b"\r" in head and head.count(b"\r") > head.count(b"\r\n") + head.count(b"\n") // 4


def find_layout(raw: bytes, options: Options) -> Layout:
    """The layout of a file that starts with these bytes."""
    # The limit is the whole process's, and only ever grows here.
    csv.field_size_limit(_LONGEST_CELL)
    skip = len(_BOM) * raw.startswith(_BOM)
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
    limit_cells(ends, layout.width, len(raw))
    grid, lines, widths = _parse_fast(raw, layout, ends) or _parse_leniently(raw, layout, line)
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
    pieces = (text[start : start + _PIECE] for start in range(0, len(text), _PIECE))
    return sum(int(np.count_nonzero(piece == ord(character))) for piece in pieces)


def _unescaped(column: pl.Series) -> pl.Series:
    if not column.str.starts_with("'").any():
        return column
    return column.str.replace(f"^'({FORMULA})", "${1}")


def _schema(layout: Layout) -> dict[str, Any]:
    return dict.fromkeys(map(str, range(layout.width)), pl.String)


def _parse_fast(raw: bytes, layout: Layout, ends: int) -> tuple[pl.DataFrame, Any, None] | None:
    """Polars's reading, and the rows' lines, if the text keeps to RFC 4180."""
    separator = layout.separator
    if separator == " " or (b'"' in raw and not _quotes_whole_cells(raw, separator)):
        return None
    try:
        grid = pl.read_csv(raw, has_header=False, separator=separator, schema=_schema(layout))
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
    text = np.frombuffer(raw, np.uint8, offset=len(_BOM) * raw.startswith(_BOM))
    borders = np.zeros(256, dtype=bool)
    borders[list(f'{separator}"\r\n'.encode())] = True
    inside = 0
    for start in range(0, len(text), _PIECE):
        quotes = np.flatnonzero(text[start : start + _PIECE] == _QUOTE) + start
        # The text ends in a line break, which also stands before its first byte.
        before, after = text[quotes[inside::2] - 1], text[quotes[1 - inside :: 2] + 1]
        if not (borders[before].all() and borders[after].all()):
            return False
        inside = (inside + len(quotes)) % 2
    return not inside


def _parse_leniently(raw: bytes, layout: Layout, line: int) -> tuple[pl.DataFrame, Any, Any]:
    """Read what people type: spaces around quotes, inch marks and spare separators."""
    width = layout.width
    rows, starts = _lenient_rows(raw.decode().partition("\n")[2], layout.separator, line)
    limit_cells(len(rows), width, len(raw))
    spare = max(layout.header.names) + 1
    widths = [
        min(len(row), width) if not "".join(row[spare:]).strip() else len(row) for row in rows
    ]
    cells = [[row[k] or None if k < len(row) else None for row in rows] for k in range(width)]
    grid = pl.DataFrame(dict(zip(_schema(layout), cells, strict=True)), schema=_schema(layout))
    return grid, np.array(starts[:-1], dtype=np.int64), np.array(widths, dtype=np.int64)


def _lenient_rows(text: str, separator: str, line: int) -> tuple[list[list[str]], list[int]]:
    """The rows, and how many lines come before each."""
    csv.field_size_limit(_LONGEST_CELL)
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
        widths = _cell_counts(raw, layout.separator)[1:]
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


def _cell_counts(raw: bytes, separator: str) -> NDArray[Any]:
    text = np.frombuffer(raw, np.uint8)
    marks = text[(text == ord(separator)) | (text == _NEWLINE) | (text == _QUOTE)]
    quotes = marks == _QUOTE
    marks = marks[~(np.logical_xor.accumulate(quotes) | quotes)]
    return np.diff(np.flatnonzero(marks == _NEWLINE), prepend=-1)
