"""The mean topic shares of documents, over time or by any column."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np
import polars as pl

from credo.data.chunks.base import Chunks
from credo.data.columns import Numbers
from credo.data.table import Table
from credo.errors import DataError, ParameterError, quoted, require_choice
from credo.numerics.arrays import Floats

_PERIODS = {"hour": "1h", "day": "1d", "week": "1w", "month": "1mo", "quarter": "1q", "year": "1y"}
_MOST_PERIODS, _LEAST_DOCUMENTS = 60, 10


class GroupShares(NamedTuple):
    """Each group's name, its documents and their mean shares. Dates name the start of a period."""

    groups: pl.Series
    documents: Floats
    shares: Floats
    period: str | None


def date_column(rows: Chunks[Table] | None, text: str | None) -> str | None:
    """The first column of dates that are not all the same, if there is one."""
    names = [name for name in rows.names if name != rows.find(text or "")] if rows else []
    if not rows or not names:
        return None
    table = rows.only(names).to_table()
    for name in names:
        with suppress(DataError):  # A column that nobody asked for need not be readable.
            column = table.column(name)
            days = column.values if isinstance(column, Numbers) and column.dated else None
            if days is not None and np.nanmin(days) < np.nanmax(days):
                return name
    return None


def shares_by(
    table: Table, by: str, period: str | None, shares: Floats, weights: Floats
) -> GroupShares:
    """Rows that lack a group come last. A group whose documents have no weight is left out."""
    column = table.column(by)
    if isinstance(column, Numbers) and column.dated:
        keys, period = _periods(column.values, period)
    elif period is not None:
        raise ParameterError(f"period= is for dates, and {quoted([by])} holds none. Leave it out.")
    elif isinstance(column, Numbers):
        keys = pl.Series(column.values, nan_to_null=True)
        keys = (
            keys.cast(pl.Int64)
            if (keys.cast(pl.Int64, strict=False) == keys).sum() == keys.count()
            else keys
        )
    else:
        keys = pl.Series([*column.levels, None], dtype=pl.Enum(column.levels)).gather(column.codes)
    keys, shares, weights = keys.filter(weights > 0), shares[weights > 0], weights[weights > 0]
    groups = keys.unique().sort(nulls_last=True)
    codes = (keys.rank("dense") - 1).fill_null(len(groups) - 1).to_numpy()
    documents = np.bincount(codes, weights, len(groups)).astype(np.float64)
    sums = np.array([np.bincount(codes, weights * own, len(groups)) for own in shares.T]).T
    groups = groups.cast(pl.String) if groups.dtype == pl.Enum else groups
    groups = groups.alias(table.find(by) or by)
    return GroupShares(groups, documents, sums / documents[:, None], period)


def _periods(days: Floats, period: str | None) -> tuple[pl.Series, str]:
    """Each day's start of a period. By default that is the shortest with enough documents."""
    moments = (
        pl.Series((days * 864e5).round(), nan_to_null=True).cast(pl.Int64).cast(pl.Datetime("ms"))
    )
    if period is not None:
        require_choice("period", period, _PERIODS)
    most = min(max(len(days) // _LEAST_DOCUMENTS, 12), _MOST_PERIODS)
    for name in list(_PERIODS)[1:] if period is None else [period]:
        if (starts := moments.dt.truncate(_PERIODS[name])).n_unique() <= most:
            break
    return starts if name == "hour" else starts.dt.date(), name
