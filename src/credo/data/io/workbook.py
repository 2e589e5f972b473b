"""xlsx workbooks."""

import logging
import re
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import replace
from io import BytesIO
from typing import Any

import fastexcel
import numpy as np
import polars as pl

from credo.data.frames import PolarsFrame
from credo.data.io.header import SAMPLE_ROWS, Header, find_header
from credo.data.io.tidying import data_rows
from credo.data.io.unpacking import limit_cells, limit_expansion
from credo.data.options import Options
from credo.data.parsing.numerals import unmistakable
from credo.data.places import Places, Run
from credo.data.table import Table, find_name
from credo.errors import CredoError, DataError, quoted, suggestion

_FILLED_CELL = r"""\sr\s*=\s*["'][A-Za-z]+[0-9]+["'][^>/]*>"""
_NEAR_DAY_ZERO = r"^(1899|1900|1904)-[0-9]{2}-[0-9]{2} "
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OSError, ValueError, KeyError)


def read_workbook(raw: bytes, options: Options) -> Table:
    """The table on the chosen sheet, or else on the first that holds one."""
    try:
        _limit_size(raw)
        book = fastexcel.read_excel(raw)
        sheet, grid, header = _find_sheet(book, options)
        grid = _exact_cells(book, sheet, grid).slice(header.body)
    except CredoError:
        raise
    except BaseException as error:
        # Each Rust library has a class of its own for panics, which cannot be imported.
        known = isinstance(error, (*_DAMAGE, fastexcel.FastExcelError, pl.exceptions.PolarsError))
        if not known and type(error).__name__ != "PanicException":
            raise
        raise DataError(
            "It is a damaged workbook, or a zip file of something else. Save it again as xlsx or "
            "CSV, or unpack it."
        ) from None
    keep = data_rows(grid, header)
    frame = pl.DataFrame([grid.to_series(k).alias(name) for k, name in header.names.items()])
    run = Run(lines=np.flatnonzero(keep) + header.body + 1, sheet=True)
    # Numbers that a spreadsheet left as text are as doubtful as those between semicolons.
    options = replace(options, separator=";")
    return Table(PolarsFrame(frame.filter(keep)), Places((run,)), options, typed=False)


def _limit_size(raw: bytes) -> None:
    """Refuse a bomb before the reader, which holds a sheet as a dense block, takes memory."""
    with zipfile.ZipFile(BytesIO(raw)) as archive:
        archive.getinfo("xl/workbook.xml")
        limit_expansion(len(raw), sum(member.file_size for member in archive.infolist()))
        for member in archive.infolist():
            if b"sheetData" not in (content := archive.read(member)):
                continue
            tags = pl.Series([content.decode(errors="replace")]).str.extract_all(_FILLED_CELL)[0]
            rows = tags.str.extract("([0-9]+)").cast(pl.Float64).max() or 0
            letters = tags.str.extract("([A-Za-z]+)[0-9]").unique()
            limit_cells(int(rows), max(map(_column_number, letters), default=0), len(content))


def _column_number(letters: str) -> int:
    places = enumerate(reversed(letters.upper()[:5]))
    return sum((ord(letter) - ord("A") + 1) * int(26**place) for place, letter in places)


def _sheet(book: Any, sheet: str, kind: str) -> Any:
    return book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes=kind)


def _frame(loaded: Any) -> pl.DataFrame:
    frame: pl.DataFrame = loaded.to_polars() if loaded.width else pl.DataFrame()
    return frame


def _find_sheet(book: Any, options: Options) -> tuple[str, pl.DataFrame, Header]:
    names = (
        book.sheet_names if options.sheet is None else [_chosen(book.sheet_names, options.sheet)]
    )
    found, errors = [], []
    for name in names:
        loaded = _sheet(book, name, "string")
        if loaded.visible != "visible" and len(names) > 1:
            continue
        grid = _frame(loaded)
        sample = grid.head(SAMPLE_ROWS + (options.header_row or 0)).rows()
        try:
            header = find_header(sample, options.header_row)
        except DataError as error:
            errors.append(error)
            continue
        found.append((name, grid, header))
        if header.numeric and len(header.names) > 1 and grid.height > header.body + 3:
            found = found[-1:]
            break
    if not found:
        raise errors[0] if errors else DataError("It has no visible sheet.")
    best = max(found, key=lambda each: each[1].height * each[1].width)
    if len(names) > 1:
        logging.getLogger("credo").info(
            f"Reading the sheet {quoted([best[0]])} of {quoted(names)}. Choose with --sheet."
        )
    return best


def _chosen(names: list[str], sheet: str | int) -> str:
    if name := find_name(str(sheet), names):
        return name
    if re.fullmatch("[0-9]{1,4}", str(sheet)) and 1 <= int(sheet) <= len(names):
        return names[int(sheet) - 1]
    raise DataError(f"It has no sheet {quoted([sheet])}. {suggestion(sheet, names)}")


def _exact_cells(book: Any, sheet: str, grid: pl.DataFrame) -> pl.DataFrame:
    """The cells as text, with all the digits of numbers, which the reader's own text rounds off."""
    filled = [k for k, cells in enumerate(grid) if cells.null_count() < grid.height]

    def load(kind: str) -> Iterator[pl.Series]:
        return map(_frame(_sheet(book, sheet, kind)).to_series, filled)

    columns = []
    for texts, numbers in zip(map(grid.to_series, filled), load("float"), strict=True):
        rounded = (texts.cast(pl.Float64, strict=False) != numbers).fill_null(False)
        columns.append(numbers.cast(pl.String).zip_with(rounded, texts))
    if any(cells.str.contains(_NEAR_DAY_ZERO).any() for cells in columns):
        columns = list(map(_times_as_days, columns, load("duration")))
    if any(map(_may_group_thousands, columns)):
        # Only text is in doubt, and only a real number can be read as a boolean.
        pairs = zip(columns, load("boolean"), strict=True)
        columns = [unmistakable(cells).zip_with(real.is_not_null(), cells) for cells, real in pairs]
    exact = dict(zip(filled, columns, strict=True))
    return pl.DataFrame({cells.name: exact.get(k, cells) for k, cells in enumerate(grid)})


def _times_as_days(cells: pl.Series, spans: pl.Series) -> pl.Series:
    """Times of day and durations are stored as dates that count from the workbook's day zero."""
    days = spans.dt.total_milliseconds() / 864e5
    if not ((days < 1).any() or (days < 60).all()):
        return cells
    return unmistakable(days.cast(pl.String)).zip_with(days.is_not_null(), cells)


def _may_group_thousands(cells: pl.Series) -> bool:
    pointed = cells.filter(cells.str.contains(r"^-?[0-9]+\.[0-9]+$"))
    return len(pointed) > 0 and pointed.str.contains(r"^-?[1-9][0-9]{0,2}\.[0-9]{3}$").all()
