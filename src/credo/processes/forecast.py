"""Rows that carry a series on past its end."""

from typing import Any

import numpy as np
import polars as pl

from credo.data.columns import Numbers
from credo.data.parsing.dates import read_packed_dates
from credo.data.table import Table, as_table
from credo.errors import DataError, LimitError, quoted
from credo.numerics.arrays import Floats, whole_number

MOST_STEPS = 100_000
_DAY = 86_400_000


def with_calendar(table: Table, x: str) -> Table:
    """The table, with ``x`` as dates if it holds numbers such as 202312, whose next is 202401."""
    column = table.numbers(x)
    if column.dated or (days := read_packed_dates(column.values)) is None:
        return table
    return table.replace(x, Numbers(days, dated=True))


def with_future(table: Table, x: str, y: str, steps: int) -> Table:
    """The columns ``x`` and ``y``, and then ``steps`` rows at the usual spacing with no ``y``."""
    if whole_number("ahead", steps, least=0) > MOST_STEPS:
        raise LimitError(f"A forecast takes at most {MOST_STEPS:,} steps, not {steps:,}.")
    column = table.numbers(x)
    known = np.unique(column.values[~column.missing])
    if len(known) < 2:
        raise DataError(f"{quoted([x])} has one value, so there is no step to forecast by.")
    ahead = np.arange(1, steps + 1)
    future = _by_months(known, ahead) if column.dated else None
    if future is None:
        # Twelve figures drop the rounding of a difference, as in 0.3 - 0.2.
        future = known[-1] + ahead * float(f"{np.median(np.diff(known)):.12g}")
    values: Any = np.append(column.values, future)
    if column.dated:
        values = (values * _DAY).round().astype("datetime64[ms]")
        days = values.astype("datetime64[D]")
        values = pl.Series(days if (days == values)[~np.isnat(values)].all() else values)
    elif abs(known).max() < 1e15 and (values % 1 == 0).all():
        values = values.astype(np.int64)
    return as_table({x: values, y: np.append(table.numbers(y).values, np.full(steps, np.nan))})


def _by_months(days: Floats, ahead: Any) -> Floats | None:
    """Later dates, where all fall on one day of the month, or all on its last."""
    for shift in (0, 1):
        months = (days + shift).astype("datetime64[D]").astype("datetime64[M]")
        within = days + shift - months.astype("datetime64[D]").astype(float)
        if np.ptp(within) == 0 and within[0] < 28:
            step = int(np.median(np.diff(months).astype(int)))
            later = (months[-1] + ahead * step).astype("datetime64[D]").astype(float)
            return np.asarray(later + within[0] - shift)
    return None
