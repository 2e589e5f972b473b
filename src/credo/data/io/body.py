"""Tell the rows of data from the blank rows, totals and footnotes around them."""

import logging
import re
from collections.abc import Callable

import numpy as np
import polars as pl

from credo.data.io.header import VALUE, Header, filled_cells
from credo.data.io.totals import SumRows, closing_subtotals, find_sums
from credo.data.options import Options, option
from credo.data.parsing.numerals import read_numerals
from credo.errors import DataError
from credo.numerics.arrays import Flags, Floats, Integers

_TOTAL = re.compile(
    r"(?i)((grand |sub ?)?totals?|sum|summe|gesamt|totale|totaal|(?P<mean>average|mean)):?"
)
_FOOTNOTE = re.compile(r"```|# |\* |©|\x1a|(sources?|notes?) ?:|\(\d+ rows", re.IGNORECASE)
_MOST_FOOTERS = 12
_SMALL, _SAMPLE, _MOST_SUMMED = 2000, 500, 12
_SUSPECT, _LIKELY, _CERTAIN = 2e-3, 1e-4, 1e-7
"""Chances of an accident, below which rows that add up are asked about or left out."""


def data_rows(
    grid: pl.DataFrame,
    header: Header,
    options: Options,
    place: Callable[[int], str],
    first: bool = True,
    last: bool = True,
) -> Flags:
    """Which rows of ``grid``, whose columns are in their positions, hold data.

    A blank row in a table of one column is a missing value, unless no value follows it. A block
    of a large file may be neither its ``first`` nor its ``last``.
    """
    blank, wide = _blank_rows(grid), len(header.names) > 1
    keep = ~blank if wide else np.ones(grid.height, dtype=bool)
    if wide and len(header.headings) > (probe := min(header.names) + 1):
        keep[_repeated_headings(grid, header, probe)] = False
    filled = np.flatnonzero(keep if wide else ~blank)
    rows: Integers = filled[: _footnotes_start(grid, header, filled)] if last else filled
    if options.totals != "keep":
        rows = _without_totals(grid, header, options, place, rows, first, last)
    if len(rows) < len(filled):
        dropped = np.setdiff1d(filled, rows, assume_unique=True)
        keep[dropped] = False
        logging.getLogger("credo").info(
            f"Leaving out totals and notes: {', '.join(map(place, dropped[:5].tolist()))}"
            f"{' and more' * (len(dropped) > 5)}. To keep totals, pass --totals keep."
        )
    if last:
        keep[rows[-1] + 1 if len(rows) else 0 :] = False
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


def _repeated_headings(grid: pl.DataFrame, header: Header, probe: int) -> Integers:
    """The headings again, as in files that were joined end to end."""
    if not header.numeric or probe >= grid.width:
        return np.zeros(0, dtype=np.intp)
    suspects = (grid.to_series(probe) == header.headings[probe]).arg_true()
    for column, heading in zip(grid.iter_columns(), header.headings, strict=False):
        if len(suspects):
            cells = column.gather(suspects).fill_null("").str.strip_prefix("\ufeff")
            suspects = suspects.filter(cells == heading)
    return suspects.to_numpy()


def _footnotes_start(grid: pl.DataFrame, header: Header, filled: Integers) -> int:
    """How many of the ``filled`` rows come before the notes below the data."""
    remarks, limit = len(filled), max(len(filled) - _MOST_FOOTERS, 1)
    while remarks > limit and _is_remark(_cells(grid, filled[remarks - 1])):
        remarks -= 1
    for at in range(remarks, len(filled)):
        ((position, text),) = _cells(grid, filled[at]).items()
        apart = filled[at] > filled[at - 1] + 1 and (" " in text or position in header.numeric)
        if text.startswith("```") or (len(header.names) > 1 and (apart or _FOOTNOTE.match(text))):
            return at
    return len(filled)


def _cells(grid: pl.DataFrame, row: int) -> dict[int, str]:
    return filled_cells(grid.row(int(row))) or {0: " "}


def _is_remark(cells: dict[int, str]) -> bool:
    (position, text), *others = cells.items()
    return not others and position < 2 and len(text) > 2 and not VALUE.fullmatch(text[:100])


def _without_totals(
    grid: pl.DataFrame,
    header: Header,
    options: Options,
    place: Callable[[int], str],
    rows: Integers,
    first: bool,
    last: bool,
) -> Integers:
    """The rows, less those that sum up others. A block of a file has no whole sum to go by."""
    for _ in range(_MOST_FOOTERS if len(rows) > 1 else 0):
        sums = _sum_rows(grid, header, options, rows, first, last)
        if sums.chance < _SUSPECT and sums.partial:
            whole = "" if first and last else ", or in Python load the whole file with read_table"
            raise DataError(
                f"The numbers in {place(int(rows[sums.rows[-1]]))} look like subtotals, but not "
                f"all such rows can be found. Remove them{whole}. If they are data, pass "
                f"{option('totals', 'keep')}."
            )
        sure = sums.chance < (_LIKELY if sums.share == 1 else _CERTAIN) and sums.share >= 0.5
        if sure or (sums.chance < _SUSPECT and options.totals == "drop"):
            rows = np.delete(rows, sums.rows)
        elif last and len(rows) > 1 and _is_named_total(grid, header, options, rows, first):
            rows = rows[:-1]
        elif sums.chance < _SUSPECT:
            raise DataError(
                f"The numbers in {place(int(rows[sums.rows[-1]]))} look like the sums of other "
                f"rows. To leave out such rows, pass {option('totals', 'drop')}. If they are "
                f"data, pass {option('totals', 'keep')}."
            )
        else:
            break
    return rows


def _numbers(grid: pl.DataFrame, header: Header, options: Options, rows: Integers) -> Floats:
    """These rows of the first columns of numbers, by the decimal mark that reads the most."""
    cells = pl.concat(grid[:, list(header.amounts[:_MOST_SUMMED])][rows].get_columns())
    readings = read_numerals(cells, options.decimal)[0].values()
    return max(readings, key=lambda values: np.isfinite(values).sum()).reshape(-1, len(rows))


def _sum_rows(
    grid: pl.DataFrame, header: Header, options: Options, rows: Integers, first: bool, last: bool
) -> SumRows:
    ends = [end for end, reached in ((0, first), (-1, last)) if reached]
    if len(rows) < 4 or not (ends and header.amounts):
        return SumRows()
    near = SumRows()
    if len(rows) > 2 * _SAMPLE:
        edges = pl.concat([grid[rows[0] :][:_SAMPLE].reverse(), grid[: rows[-1] + 1][-_SAMPLE:]])
        halves = np.hsplit(_numbers(edges, header, options, np.arange(2 * _SAMPLE)), 2)
        for end in ends:
            if (found := closing_subtotals(halves[end])).chance < _CERTAIN:
                near = found._replace(rows=(end,))
        sizes = np.nan_to_num(np.abs(halves))[ends]
        stands_out = (sizes[..., -1] > 5 * np.quantile(sizes, 0.9, axis=-1)).any()
        if len(rows) > _SMALL and not (near.rows or stands_out):
            return near  # A large table is summed only if one of its ends gives cause.
    numbers = _numbers(grid, header, options, rows)
    if (sums := find_sums(numbers, partial=not (first and last))).chance < _SUSPECT:
        return sums
    if near.rows or (first and last):
        return near
    sizes = np.nan_to_num(abs(numbers))
    outweighs = (2 * sizes[:, ends[0]] > sizes.sum(axis=1)) & (np.count_nonzero(sizes, axis=1) > 9)
    return SumRows(tuple(ends), _SUSPECT / 2) if 2 * outweighs.sum() >= len(sizes) else SumRows()


def _is_named_total(
    grid: pl.DataFrame, header: Header, options: Options, rows: Integers, whole: bool
) -> bool:
    """Whether the last row is called a total or an average, and is not a firm called Total."""
    cells = _cells(grid, rows[-1])
    labels = [(k, found) for k, text in cells.items() if (found := _TOTAL.fullmatch(text))]
    if not labels or len(cells) < 2:
        return False
    (at, label), above = labels[0], grid[rows[:-1]]
    # Among a few rows, "average" is as likely to be a grade.
    if (label["mean"] and len(rows) <= 10) or (above.to_series(at) == cells[at]).any():
        return False
    if at in header.numeric or not whole:
        return True
    if any(not above.to_series(k).has_nulls() for k in header.names.keys() - cells.keys()):
        return True
    summary = np.nanmean if label["mean"] else np.nansum
    return any(
        np.isfinite(values).sum() > 2 and np.isclose(values[-1], summary(values[:-1]), 0.01, 0)
        for values in (_numbers(grid, header, options, rows) if header.amounts else ())
    )
