"""Numbers as people write them."""

import re

import numpy as np
import polars as pl

from credo.data.columns import INVISIBLE
from credo.data.parsing.profile import MARKS
from credo.data.parsing.typed import in_pieces
from credo.numerics.arrays import Floats, Integers

LONGEST_VALUE = 100
"""Python's patterns see this much of a cell, as they may backtrack."""

_CURRENCY = (
    r"(?:[A-Z]{1,3}\$|\p{Sc}|USD|EUR|GBP|CHF|JPY|CNY|INR|BRL|SEK|NOK|DKK|PLN|kr\.?|zł|Kč|Rs\.?)"
)
UNIT = f"(?:{_CURRENCY}|%)"

# No letter but an exponent's, and no mark of a date or of a band such as 65+.
_MAY_BE_DRESSED = rf"^[^0-9A-Za-z]*[^A-Za-z/:+-]*([eE][+-]?[0-9]+)?[^0-9A-Za-z+]*$|{_CURRENCY}"
_OTHER = {".": ",", ",": "."}
_TYPOGRAPHIC = dict(zip("０１２３４５６７８９．，－＋％−–’", "0123456789.,-+%--'", strict=True))
# Only a mark that could not be grouping thousands tells the two styles apart.
_DECISIVE = {
    mark: re.compile(rf"[+-]?(?![1-9][0-9]{{0,2}}[{mark}][0-9]{{3}}$)[0-9]*[{mark}][0-9]+(e.*)?")
    for mark in MARKS
}


def read_numerals(cells: pl.Series, decimal: str | None) -> tuple[dict[str, Floats], bool]:
    """The cells' values under each decimal mark that they may be using, NaN where unreadable.

    Also gives whether any cell with a digit is more than a plain number with a decimal point.

    >>> read_numerals(pl.Series(["1,234", "(2)", "x"]), None)
    ({'.': array([1234.,   -2.,   nan]), ',': array([ 1.234, -2.   ,    nan])}, True)
    """
    head = [cell[:LONGEST_VALUE] for cell in cells.head(64).to_list() if cell]
    if not decimal and all(cell.lstrip("-").isdigit() for cell in head):
        whole, failed = _cast(cells, pl.Int64)
        if not failed:
            return dict.fromkeys(MARKS, whole), False
    shown = [mark for mark in MARKS if any(map(_DECISIVE[mark].fullmatch, head))]
    if not (decimal or shown or cells.str.contains("[.,．，]").any()):
        values, unusual = _read(cells, ".")
        return dict.fromkeys(MARKS, values), len(unusual) > 0
    readings, dressed = {}, {}
    for mark in [decimal] if decimal else dict.fromkeys([*shown, *MARKS]):
        readings[mark], dressed[mark] = _read(cells, mark)
        if mark in shown and not np.isnan(readings[mark][dressed[mark]]).any():
            return {mark: readings[mark]}, mark == "," or len(dressed[mark]) > 0
    return readings, "." not in dressed or len(dressed["."]) > 0


def _read(cells: pl.Series, mark: str) -> tuple[Floats, Integers]:
    """The values, and the positions of the cells that hold a digit but are not plain numbers."""
    values, failed = _cast(cells, pl.Float64, mark)
    if not failed:
        return values, np.zeros(0, dtype=np.intp)
    unread = np.flatnonzero(np.isnan(values))
    dressed = _matching(cells, unread, r"\d")
    if len(unlettered := _matching(cells, dressed, _MAY_BE_DRESSED)):
        values[unlettered] = _read_dressed(cells.gather(unlettered), mark)
    return values, dressed


def _matching(cells: pl.Series, rows: Integers, pattern: str) -> Integers:
    return (
        rows[cells.gather(rows).str.contains(pattern).arg_true().to_numpy()] if len(rows) else rows
    )


def _cast(cells: pl.Series, dtype: type[pl.DataType], mark: str = ".") -> tuple[Floats, int]:
    """The plain numbers, and how many other cells there are."""

    def cast(piece: pl.Series) -> Floats:
        if mark == ",":
            piece = piece.str.replace(".", "_", literal=True).str.replace(",", ".", literal=True)
        piece = piece.cast(dtype, strict=False)
        failures.append(piece.null_count())
        return (piece.cast(pl.Float64).fill_null(np.nan) if piece.has_nulls() else piece).to_numpy()

    failures: list[int] = []
    return in_pieces(cast, cells, np.float64), sum(failures) - cells.null_count()


def _read_dressed(cells: pl.Series, mark: str) -> Floats:
    """Read numbers that have spaces, grouped thousands, a unit or an accountant's minus."""
    group = rf"[{_OTHER[mark]}\s']"
    whole = rf"([0-9]*|[1-9][0-9]{{0,2}}({group}[0-9]{{3}})+|[1-9][0-9]?(,[0-9]{{2}})+,[0-9]{{3}})"
    numeral = rf"^[+-]?{whole}([{mark}][0-9]*)?([eE][+-]?[0-9]+)?$"
    cell = pl.col("cell")
    # Letters that touch a number make a code, such as USD1.
    text = (
        cell.str.replace(r"^[A-Za-z]+[-0-9].*", "")
        .str.replace_many(_TYPOGRAPHIC)
        .str.strip_chars()
        .str.strip_chars(INVISIBLE)
    )
    bare = (
        cell.str.replace(rf"^([(+-]?){_CURRENCY}\s*(.*)$|^(.*?)\s*{UNIT}(\)?)$", "${1}${2}${3}${4}")
        .str.replace(r"^\(([0-9.,].*)\)$|^([0-9.,].*)-$", "-${1}${2}")
    )  # fmt: skip
    value = (
        cell.str.replace_all(group, "")
        .str.replace(",", ".", literal=True)
        .cast(pl.Float64, strict=False)
    )
    return (
        cells.to_frame("cell")
        .select(text)
        .select(bare, divisor=pl.when(cell.str.contains("%", literal=True)).then(100).otherwise(1))
        .select(pl.when(cell.str.contains(numeral)).then(value / pl.col("divisor")))
        .to_series()
        .to_numpy()
    )


def unmistakable(cells: pl.Series) -> pl.Series:
    """Respell a real number such as 1.234, so that its point cannot be taken to group thousands."""
    return cells.str.replace(r"^(-?[1-9][0-9]{0,2}\.[0-9]{3})$", "${1}0")
