"""Dates as people write them, as days since 1970."""

import re

import numpy as np
import polars as pl

from credo.data.options import DATE_ORDERS
from credo.data.parsing.typed import days_of
from credo.numerics.arrays import Floats

MICROSECONDS_A_DAY = 86_400_000_000
ISO = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}(([T ])[0-9:]{8}(\.[0-9]+)?(Z?))?")
ZONE = r":[0-9]{2}([.,][0-9]+)?\s*(Z|UTC|GMT|[+-][0-9]{2}(:?[0-9]{2})?)\s*$"

MONTH = r"^\s*((19|20)[0-9]{2}[-/Mm][0-9]{2}|[A-Za-z]{3,9}\.?[-, ]+(19|20)[0-9]{2})\s*$"
"""A month with no day, which stands for its first."""

_RESPELLINGS = {
    r"^([0-9]{4})[-/m]([0-9]{2})$": "${1}-${2}-01",
    r"^([a-z]{3,9})\.?[-, ]+([0-9]{4})$": "1 ${1} ${2}",
    r"^([0-9]{1,2})([a-z]{3})([0-9]{4})(?::|\b)": "${1} ${2} ${3} ",
    r"^([0-9]{4}) ?[年년] ?([0-9]{1,2}) ?[月월] ?([0-9]{1,2}) ?[日일]": "${1}-${2}-${3}",
    r"([ap])\. ?m\.$": "${1}m",
}
_RESPELLED = rf"{MONTH}|^\s*[0-9]{{1,2}}[A-Za-z]{{3}}[0-9]{{4}}|[日일]|[Mm]\.\s*$"
_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {
    name[:length]: str(number)
    for number, name in enumerate(_MONTHS.split(), 1)
    for length in (3, 4, 9)
}
_DATE = (
    r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    r"(?<a>[0-9]{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?(?<gap>[-/. ]) ?"
    r"(?<b>[0-9]{1,2}|[a-z]{3,9})(?:st|nd|rd|th)?[-/.,]? ?\b(?<c>[0-9]{1,4})"
    r"(?:(?:t|,? )(?<hour>[01]?[0-9]|2[0-4]):(?<minute>[0-5][0-9])"
    r"(?::(?<second>[0-6][0-9](?:\.[0-9]+)?))? ?(?<half>am|pm)? ?"
    r"(?:z|utc|gmt|(?<sign>[+-])(?<zone_hour>[0-9]{2}):?(?<zone_minute>[0-9]{2})?)?)?$"
)
_DATE_NAME = re.compile(
    r"(?i:^(day|when|timestamp|datetime|dob|born|birthday|joined|(birth|start|end)date)$)"
    r"|(?i:[a-z](ed|en)[ _](at|on)$)|(?<=[a-z])(?<!To)Date(?![a-z])"
    r"|(?i:(?<![a-z])(?<!to[ _])(date|datum|fecha))(?![a-z])"
)
_SPREADSHEET_1970 = 25569
_FIRST_SHORT_YEAR = 1940


def read_dates(cells: pl.Series, order: str | None) -> dict[str, Floats]:
    """The cells' dates under each order of day, month and year, NaN where unreadable.

    >>> read_dates(pl.Series(["2 Jan 1970", "01/02/1970 12:00"]), "day-first")
    {'day-first': array([ 1. , 31.5])}
    """
    orders = [order] if order else DATE_ORDERS
    if (days := read_iso(cells)) is not None:
        return dict.fromkeys(orders, days)
    respelled = cells.str.contains(_RESPELLED).any() and not _are_seasons(cells)
    if not (respelled or cells.str.contains(r"[-/.\s][0-9A-Za-z]+[-/.,\s]+[0-9]").any()):
        return {}
    text = cells.str.to_lowercase()
    for spelling, usual in _RESPELLINGS.items() if respelled else ():
        text = text.str.strip_chars().str.replace(spelling, usual)
    text = text.str.replace_all(r"\s+", " ").str.strip_chars()
    parts = text.str.extract_groups(_DATE).struct.unnest()
    if parts["c"].null_count() == len(parts):
        return {}
    clock = _clock(parts)
    return {each: _days(parts, each, chosen=bool(order)) + clock for each in orders}


def _are_seasons(cells: pl.Series) -> bool:
    """Whether the likes of 2010-11 are several, and all run from one year into the next."""
    years = cells.str.extract_groups(r"^\s*([0-9]{4})[-/]([0-9]{2})\s*$").struct.unnest()
    start, end = map(_number, years.drop_nulls())
    return len(np.unique(start)) > 1 and bool(((start + 1) % 100 == end).all())


def read_coded_dates(name: str, values: Floats) -> Floats | None:
    """Spreadsheet serial numbers and the likes of 20240131, in a column that is called a date."""
    if not _DATE_NAME.search(name):
        return None
    days = np.where((values > 20_000) & (values < 60_000), values - _SPREADSHEET_1970, np.nan)
    packed = (values > 1800_00_00) & (values < 2200_00_00) & (values == np.floor(values))
    digits = values[packed]
    days[packed] = _calendar(digits // 10_000, digits // 100 % 100, digits % 100)
    return days if (np.isnan(days) == np.isnan(values)).all() else None


def read_iso(cells: pl.Series) -> Floats | None:
    """The dates, if all are written as the first is, in the standard way."""
    first = cells.drop_nulls().head(1).str.join().item()
    if not (found := ISO.fullmatch(first)) or not cells.str.contains(f"^{ISO.pattern}$").all():
        return None
    layout = f"%Y-%m-%d{found[2]}%H:%M:%S{'%.f' * bool(found[3])}{found[4]}" if found[1] else "%F"
    moments = cells.str.to_datetime(layout, time_unit="us", strict=False, cache=False)
    if moments.null_count() > cells.null_count():
        return None
    return days_of(moments)


def _number(part: pl.Series) -> Floats:
    return part.cast(pl.Float64, strict=False).to_numpy()


def _days(parts: pl.DataFrame, order: str, chosen: bool) -> Floats:
    a, b, c = (_number(parts[name].replace(_MONTH_NUMBERS)) for name in "abc")
    a_size, b_size, c_size = (_number(parts[name].str.len_bytes()) for name in "abc")
    a_named, b_named = (np.isnan(_number(parts[name])) for name in "ab")
    dots, dashes, spaces = ((parts["gap"] == gap).fill_null(False).to_numpy() for gap in ".- ")
    figures = ~a_named & ~b_named
    long_first = (a_size == 4) & ~a_named
    year_first = long_first | (
        figures & (c_size == 2) & (order == "year-first") & (dashes | chosen)
    )
    # Nobody writes the month first with dots, unless the user says that they did.
    month_first = a_named | (figures & (order == "month-first") & (~dots | chosen) & ~year_first)
    year, year_size = np.where(year_first, a, c), np.where(year_first, a_size, c_size)
    year = np.where(year_size == 2, _FIRST_SHORT_YEAR + (year - _FIRST_SHORT_YEAR) % 100, year)
    day = np.where(year_first, c, np.where(month_first, b, a))
    version = figures & (year_size == 2) & (dots | dashes) & (a_size + b_size < 4)
    readable = ((year_size == 2) | (year_size == 4)) & ~(a_named & b_named)
    readable &= ~version & ~(figures & spaces)
    if order == "year-first":
        readable &= year_first | ~figures
    return np.where(readable, _calendar(year, np.where(month_first, a, b), day), np.nan)


def _calendar(year: Floats, month: Floats, day: Floats) -> Floats:
    possible = (month >= 1) & (month <= 12) & (day >= 1) & (year >= 1)
    months = np.where(possible, (year - 1970) * 12 + month - 1, 0).astype(np.int64)
    start, end = (
        (months + later).view("datetime64[M]").astype("datetime64[D]").view(np.int64)
        for later in (0, 1)
    )
    return np.where(possible & (day <= end - start), start + day - 1, np.nan)


def _clock(parts: pl.DataFrame) -> Floats:
    """The time of day in UTC, as a share of the day."""
    hour, minute, second, zone_hour, zone_minute = (
        pl.col(name).cast(pl.Float64).fill_null(0)
        for name in ("hour", "minute", "second", "zone_hour", "zone_minute")
    )
    half = pl.col("half")
    hour = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "pm"))
    zone = (zone_hour * 60 + zone_minute) * pl.when(pl.col("sign") == "-").then(-1).otherwise(1)
    seconds = (hour * 60 + minute - zone) * 60 + second
    return _number(parts.select(seconds).to_series()) / 86_400
