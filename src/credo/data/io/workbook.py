"""xlsx workbooks."""

import logging
import re
import zipfile
import zlib
from collections.abc import Sequence
from datetime import date, datetime, time, timedelta
from io import BytesIO
from xml.etree import ElementTree

import numpy as np
import polars as pl
from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum, load_workbook

from credo.data.columns import find_name
from credo.data.frames import SHEET, Frame, Origin
from credo.data.io.body import data_rows
from credo.data.io.header import SAMPLE_ROWS, Header, find_header
from credo.data.io.unpacking import limit_cells, limit_expansion
from credo.data.options import Options
from credo.data.parsing.missing import UNCALCULATED
from credo.data.parsing.numerals import unmistakable
from credo.errors import CredoError, DataError, quoted, suggestion

# The reader shows no formulas, and takes memory for a whole rectangle before it tells its size.
_FILLED_CELL = r"""\sr\s*=\s*["'][A-Za-z]+[0-9]+["'][^>/]*>"""
_FAR_CELL = r"""r\s*=\s*["']([A-Za-z]{2,}[0-9]|[A-Za-z][0-9]{6})"""  # Beyond Z99999.
_FORMULA_CELL = re.compile(
    rb"<(?:\w+:)?c ([^>]*)>\s*<(?:\w+:)?f\b[^<]*(?:</(?:\w+:)?f>)?\s*(?:<(?:\w+:)?v>([^<]*))?"
)
_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, ElementTree.ParseError, CalamineError),
    *(EOFError, RuntimeError, OSError, ValueError, LookupError),
)
_DAY_ZERO, _DAY = datetime(1899, 12, 31), timedelta(days=1)


def read_workbook(raw: bytes, options: Options) -> Frame:
    """The table on the chosen sheet, or else on the first that holds one."""
    try:
        with zipfile.ZipFile(BytesIO(raw)) as archive:
            limit_expansion(len(raw), sum(member.file_size for member in archive.infolist()))
            book = load_workbook(BytesIO(raw))
            grid, header = _find_sheet(book, archive, options)
    except CredoError:
        raise
    except BaseException as error:
        # Each Rust library has a class of its own for panics, which cannot be imported.
        if not isinstance(error, _DAMAGE) and type(error).__name__ != "PanicException":
            raise
        raise DataError(
            "It is a damaged workbook, or a zip file of something else. Save it again as xlsx or "
            "CSV, or unpack it."
        ) from None
    grid, lines = grid.slice(header.body), np.arange(header.body, grid.height) + 1
    keep = data_rows(grid, header, options, lambda row: f"row {lines[row]} of the sheet")
    columns = {name: grid.to_series(k).filter(keep) for k, name in header.names.items()}
    return Frame(columns, list(columns), int(keep.sum()), Origin(SHEET, lines[keep]))


def _find_sheet(
    book: CalamineWorkbook, archive: zipfile.ZipFile, options: Options
) -> tuple[pl.DataFrame, Header]:
    names = [each.name for each in book.sheets_metadata if each.visible == SheetVisibleEnum.Visible]
    names = names if options.sheet is None else [_chosen(book.sheet_names, options.sheet)]
    found, errors = [], []
    for name in names:
        grid = _grid(book, archive, name)
        sample = grid.head(SAMPLE_ROWS + (options.header_row or 0)).rows()
        try:
            found.append((grid, header := find_header(sample, options.header_row), name))
        except DataError as error:
            errors.append(error)
            continue
        if header.numeric and len(header.names) > 1 and grid.height > header.body + 3:
            found = found[-1:]
            break
    if not found:
        raise errors[0] if errors else DataError("It has no visible sheet.")
    grid, header, name = max(found, key=lambda each: each[0].height * each[0].width)
    if len(names) > 1:
        logging.getLogger("credo").info(
            f"Reading the sheet {quoted([name])} of {quoted(names)}. Choose with --sheet."
        )
    return grid, header


def _chosen(names: list[str], sheet: str | int) -> str:
    if name := find_name(str(sheet), names):
        return name
    if re.fullmatch("[0-9]{1,4}", str(sheet)) and 1 <= int(sheet) <= len(names):
        return names[int(sheet) - 1]
    raise DataError(f"It has no sheet {quoted([sheet])}. {suggestion(sheet, names)}")


def _grid(book: CalamineWorkbook, archive: zipfile.ZipFile, name: str) -> pl.DataFrame:
    """A sheet's cells as text, in their positions."""
    content = _sheet_xml(archive, name)
    if (xml := pl.Series([content.decode(errors="replace")])).str.contains(_FAR_CELL).item():
        tags = xml.str.extract_all(_FILLED_CELL)[0]
        height = int(tags.str.extract("([0-9]+)").cast(pl.Float64).max() or 0)
        width = max(map(_column_number, tags.str.extract("([A-Za-z]+)[0-9]").unique()), default=0)
        limit_cells(height, width, len(content))
    rows = book.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)
    if gaps := _uncalculated(content, b"fullCalcOnLoad" in archive.read("xl/workbook.xml")):
        height, width = np.max([*gaps, (len(rows), len(rows[0]) if rows else 0)], axis=0).tolist()
        limit_cells(height, width, len(content))
        rows = [[*row, *[""] * (width - len(row))] for row in rows + [[]] * (height - len(rows))]
        for row, column in gaps:
            rows[row - 1][column - 1] = UNCALCULATED
    return pl.DataFrame({str(k): _texts(cells) for k, cells in enumerate(zip(*rows, strict=True))})


def _sheet_xml(archive: zipfile.ZipFile, name: str) -> bytes:
    sheets = ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
    sheet = {each.get("name"): each for each in sheets}[name]
    keys = [value for key, value in sheet.items() if key.endswith("}id")]
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    target = {link.get("Id"): link.attrib["Target"] for link in links}[keys[0]]
    members = {member.lower().replace("\\", "/"): member for member in archive.namelist()}
    return archive.read(members["xl/" + target.lower().lstrip("/").removeprefix("xl/")])


def _uncalculated(content: bytes, stale: bool) -> list[tuple[int, int]]:
    """The formulas with no result. Some programs write 0 for all, and mark the book as stale."""
    formulas = _FORMULA_CELL.findall(content) if b"f>" in content else []
    zeros = stale and all(value in (b"", b"0") for _, value in formulas)
    cells = [cell for cell, value in formulas if zeros or not (value or b'"str"' in cell)]
    places = re.findall(r'\br="([A-Z]+)([0-9]+)"', b" ".join(cells).decode(errors="replace"))
    return [(int(row), _column_number(letters)) for letters, row in places]


def _column_number(letters: str) -> int:
    places = enumerate(reversed(letters.upper()[:5]))
    return sum((ord(letter) - ord("A") + 1) * int(26**place) for place, letter in places)


def _texts(cells: Sequence[object]) -> pl.Series:
    """A column as text. Among times of day, a date counts from the workbook's day zero."""
    if not (kinds := set(map(type, cells))).isdisjoint([date, datetime, time, timedelta]):
        moments = [cell for cell in set(cells) if isinstance(cell, date | time | timedelta)]
        spans = time in kinds or all(str(m) < "1900-03" for m in moments if isinstance(m, date))
        days: dict[object, object] = {moment: _days(moment, spans) for moment in moments}
        cells = list(map(days.get, cells, cells))
    if bool in kinds:
        cells = [str(cell).lower() if type(cell) is bool else cell for cell in cells]
    numbers = pl.Series([None if type(cell) is str else cell for cell in cells], dtype=pl.Float64)
    texts = [cell or None if type(cell) is str else None for cell in cells]
    spelled = unmistakable(numbers.cast(pl.String).str.strip_suffix(".0"))
    return spelled.fill_null(pl.Series(texts, dtype=pl.String))


def _days(cell: date | time | timedelta, spans: bool) -> object:
    if isinstance(cell, timedelta):
        return cell / _DAY
    text = f"{_DAY_ZERO.date()} {cell}" if isinstance(cell, time) else str(cell)
    moment = datetime.fromisoformat(text)
    if not spans or moment.year > 1904:
        return moment.isoformat(" ", "milliseconds" if moment.microsecond else "seconds")
    days = (moment - _DAY_ZERO) / _DAY
    return days + (days >= 60)  # Spreadsheets count a 29 February 1900.
