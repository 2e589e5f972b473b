"""Tell the rows of data from the blank rows, totals and footnotes around them."""

import logging
import re
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from credo.data.io.header import VALUE, Header, filled_cells
from credo.data.parsing.numerals import read_numerals
from credo.numerics.arrays import Flags

_TOTAL = re.compile(
    r"(?i)((grand |sub ?)?totals?|sum|summe|gesamt|totale|totaal|(?P<mean>average|mean)):?"
)
_FOOTNOTE = re.compile(r"```|# |\* |©|\x1a|(sources?|notes?) ?:|\(\d+ rows", re.IGNORECASE)
_MOST_FOOTERS = 12


def data_rows(grid: pl.DataFrame, header: Header, first: bool = True, last: bool = True) -> Flags:
    """Which rows of ``grid``, whose columns are in their positions, hold data.

    A blank row in a table of one column is a missing value, unless no value follows it. A block
    of a large file may be neither its ``first`` nor its ``last``.
    """
    blank = _blank_rows(grid)
    keep = ~blank if len(header.names) > 1 else np.ones(grid.height, dtype=bool)
    if len(header.names) > 1 and len(header.headings) > (probe := min(header.names) + 1):
        keep[_repeated_headings(grid, header, probe)] = False
    if last:
        keep[_end(grid, header, np.flatnonzero(~blank), first) :] = False
    return keep


def _blank_rows(grid: pl.DataFrame) -> Flags:
    blank = np.zeros(grid.height, dtype=bool)
    suspects = (grid.to_series() < "!").fill_null(True).arg_true()
    for column in grid.iter_columns():
        if suspects.is_empty():
            break
        if column.null_count() < grid.height:
            cells = column.gather(suspects).str.strip_chars()
            suspects = suspects.filter((cells == "").fill_null(True))
    blank[suspects.to_numpy()] = True
    return blank


def _repeated_headings(grid: pl.DataFrame, header: Header, probe: int) -> NDArray[Any]:
    """The headings again, as in files that were joined end to end."""
    if not header.numeric or probe >= grid.width:
        return np.zeros(0, dtype=np.intp)
    suspects = (grid.to_series(probe) == header.headings[probe]).arg_true()
    for column, heading in zip(grid.iter_columns(), header.headings, strict=False):
        if len(suspects):
            cells = column.gather(suspects).fill_null("").str.strip_prefix("\ufeff")
            suspects = suspects.filter(cells == heading)
    return suspects.to_numpy()


def _end(grid: pl.DataFrame, header: Header, filled: NDArray[Any], whole: bool) -> int:
    """The position after the last row of data."""
    count, wide = len(filled), len(header.names) > 1
    start = max(count - _MOST_FOOTERS, 1)
    rows = {at: _cells(grid, int(filled[at])) for at in range(start, count)[-1:]}
    remarks = count
    while remarks > start and _is_remark(rows[remarks - 1]):
        remarks -= 1
        rows[remarks - 1] = _cells(grid, int(filled[remarks - 1]))
    for at in range(remarks, count):
        text = next(iter(rows[at].values()))
        apart = filled[at] > filled[at - 1] + 1 and (
            " " in text or rows[at].keys() <= header.numeric
        )
        if text.startswith("```") or (wide and (apart or _FOOTNOTE.match(text))):
            count = at
            break
    while count > start and _is_total(grid, header, int(filled[count - 1]), whole):
        count -= 1
    if count < len(filled):
        texts = [next(iter(_cells(grid, int(row)).values()))[:40] for row in filled[count:]]
        logging.getLogger("credo").info(f'Leaving out the rows below the data, from "{texts[0]}".')
    return int(filled[count - 1]) + 1 if count else 0


def _cells(grid: pl.DataFrame, row: int) -> dict[int, str]:
    return filled_cells(grid.row(row)) or {0: " "}


def _is_remark(cells: dict[int, str]) -> bool:
    (position, text), *others = cells.items()
    return not others and position < 2 and len(text) > 2 and not VALUE.fullmatch(text[:100])


def _is_total(grid: pl.DataFrame, header: Header, row: int, whole: bool) -> bool:
    """Whether a last row sums up the others. A label is not enough: a firm is called Total."""
    cells = _cells(grid, row)
    labels = [(k, found) for k, text in cells.items() if (found := _TOTAL.fullmatch(text))]
    if not labels or len(cells) < 2:
        return False
    (at, label), above = labels[0], grid.head(row)
    # Among a few rows, "average" is as likely to be a grade.
    if (label["mean"] and row < 10) or (above.to_series(at) == cells[at]).any():
        return False
    if at in header.numeric or not whole:
        return True
    if any(not above.to_series(k).has_nulls() for k in header.names.keys() - cells.keys()):
        return True
    for k in header.numeric & cells.keys():
        for values in read_numerals(grid.to_series(k).head(row + 1), None)[0].values():
            values = values[np.isfinite(values)]
            summary = np.mean if label["mean"] else np.sum
            if len(values) > 2 and np.isclose(values[-1], summary(values[:-1]), rtol=0.01, atol=0):
                return True
    return False
