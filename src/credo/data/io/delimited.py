"""CSV and its kin."""

import csv
import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from credo.data.frames import Frame, Origin
from credo.data.io.body import data_rows
from credo.data.io.header import SAMPLE_ROWS, VALUE, Header, find_header
from credo.data.io.quoting import BOM, cell_counts, requoted, single_spaced
from credo.data.io.unpacking import Bytes, MappedFile, count_bytes, limit_cells
from credo.data.options import Options, option
from credo.errors import DataError, LimitError
from credo.numerics.arrays import Flags, Integers

LONGEST_EARLY_LINE = 8 << 20
FORMULA = r"'*(?:[=@\t\r]|[+-][\s\S]| +[=@+-])"
"""The start of text that a spreadsheet would run, or of text that looks like its escaped form."""

_SEPARATORS = "\t;|,"
_NO_SEPARATOR = "\x1f"
_SAMPLE_BYTES = 1 << 20
_ZLIB = (b"x^", b"x\x01")


@dataclass(frozen=True)
class TextLayout:
    """How to cut a text file into cells."""

    options: Options
    separator: str
    header: Header
    width: int
    start: int
    """The byte at which the data starts."""
    line: int
    """The number of the line that it starts on."""

    def headed(self, body: bytes | memoryview) -> bytes:
        """Rows under a line that fixes their width, and stops Polars from taking them for zlib."""
        line = self.separator.join(["c"] * self.width).encode() + b"\n"
        return b"".join([line, body, b"" if body[-1:] in (b"", b"\n") else b"\n"])


def read_delimited(raw: Bytes, options: Options) -> Frame:
    """The table in some UTF-8 text."""
    if has_bare_returns(raw):
        raw = raw[:].replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    layout = find_layout(raw, options)
    # Most files are fit for Polars as they are, which saves a copy.
    fit = (layout.line, layout.header.row, len(layout.header.headings)) == (2, 0, layout.width)
    if not (fit and raw[-1:] == b"\n" and raw[:2] not in _ZLIB):
        raw = layout.headed(memoryview(raw)[layout.start :])
    return read_rows(raw, layout, layout.line, last=True)


def has_bare_returns(raw: Bytes) -> bool:
    """Whether lines end as on an old Mac."""
    head = raw[:65536]
    return b"\r" in head and head.count(b"\r") > head.count(b"\r\n") + head.count(b"\n") // 4


def find_layout(raw: Bytes, options: Options) -> TextLayout:
    """The layout of a file that starts with these bytes."""
    csv.field_size_limit(max(csv.field_size_limit(), 2**31 - 1))  # It is the whole process's.
    skip = len(BOM) * (raw[:3] == BOM)
    early = _first_lines(raw, skip, options.header_row or 0)
    lines = [line.decode(errors="replace") for line in early]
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
    start = skip + sum(map(len, early[:line]))
    header = replace(header, names=names)
    return TextLayout(options, separator, header, max(named, usual), start, line + 1)


def _first_lines(raw: Bytes, start: int, above: int) -> list[bytes]:
    lines: list[bytes] = []
    while len(lines) < above + SAMPLE_ROWS and start < len(raw):
        end = raw.find(b"\n", start) + 1 or len(raw)
        if end - start > LONGEST_EARLY_LINE:
            raise LimitError(
                f"Line {len(lines) + 1} is over {LONGEST_EARLY_LINE >> 20} MB long, which is the "
                "limit. Put each row on a line of its own, or save the table as Parquet."
            )
        lines.append(raw[start:end])
        if (start := end) > _SAMPLE_BYTES and len(lines) > above + 3:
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


def read_rows(raw: Bytes, layout: TextLayout, line: int, last: bool) -> Frame:
    """The table in ``headed`` lines of data, of which the first is number ``line``."""
    raw, first = single_spaced(raw) if layout.separator == " " else raw, line == layout.line
    if raw.find(b'"') >= 0:
        raw = requoted(raw, layout.separator, line - 1)
    limit_cells(breaks := count_bytes(raw, "\n") - 1, layout.width, len(raw))
    grid = _cut(raw, layout)
    lines: range | Integers = range(line, line + grid.height)
    if grid.height < breaks:  # Some cells span lines.
        inner = grid.select(pl.sum_horizontal(pl.all().str.count_matches("\n")))
        spans = inner.to_series().to_numpy() + 1
        lines = line + np.cumsum(spans) - spans
    keep = data_rows(grid, layout.header, layout.options, lambda k: f"line {lines[k]}", first, last)
    _refuse_ragged(grid, keep, lines, layout, raw)
    columns = {name: grid.to_series(k) for k, name in layout.header.names.items()}
    if raw.find(b"'") >= 0:
        columns = {name: _unescaped(column) for name, column in columns.items()}
    if not keep.all():
        columns = {name: column.filter(keep) for name, column in columns.items()}
        lines = np.asarray(lines)[keep]
    origin = Origin(layout.separator, lines, 0 if first and last else None)
    return Frame(columns, list(columns), len(lines), origin)


def _cut(raw: Bytes, layout: TextLayout) -> pl.DataFrame:
    """The cells as text, in as many columns as the longest row has."""

    def cut(source: bytes | Path, width: int) -> pl.DataFrame:
        schema = dict.fromkeys(map(str, range(width)), pl.String)
        read = partial(pl.read_csv, glob=False, has_header=False, separator=layout.separator)
        return read(source, schema=schema)[1:]

    with suppress(pl.exceptions.PolarsError):
        return cut(raw.path if isinstance(raw, MappedFile) else raw, layout.width)
    counts = cell_counts(raw, layout.separator)
    wider = replace(layout, width=max(int(counts.max()), layout.width))
    limit_cells(len(counts), wider.width, len(raw))
    try:
        return cut(wider.headed(raw[raw.find(b"\n") + 1 :]), wider.width)
    except pl.exceptions.PolarsError as error:
        cause = str(error).partition("\n")[0][:150]
        raise DataError(f"It cannot be cut into cells ({cause}). Save it again as CSV.") from None


def _unescaped(column: pl.Series) -> pl.Series:
    escaped = column.str.starts_with("'").any()
    return column.str.replace(f"^'({FORMULA})", "${1}") if escaped else column


def _refuse_ragged(
    grid: pl.DataFrame, keep: Flags, lines: range | Integers, layout: TextLayout, raw: Bytes
) -> None:
    """A row with too few or too many cells has its values under the wrong headings."""
    needed = max(layout.header.names) + 1
    long = np.zeros(grid.height, dtype=bool)
    for spare in map(grid.to_series, range(needed, grid.width)):
        long |= (spare.str.strip_chars() != "").fill_null(False).to_numpy()
    final = grid.to_series(needed - 1)
    if not (long.any() or (needed > 1 and final.has_nulls() and final.filter(keep).has_nulls())):
        return
    widths = cell_counts(raw, layout.separator)[1:]
    if len(widths) == grid.height and (wrong := keep & (long | (widths < needed))).any():
        row = int(wrong.argmax())
        cells = "1 cell" if widths[row] == 1 else f"{widths[row]} cells"
        raise DataError(
            f"The row in line {lines[row]} has {cells}, but there are headings for {needed}. Give "
            "it one cell for each, and put quotes around a cell that holds the separator. If the "
            f"file was misread, pass {option('separator', ';')} with the right separator, or name "
            "the header row."
        )
