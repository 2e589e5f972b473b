"""Dates as people write them, respelled for Polars to read, as days since 1970."""

import re

import numpy as np
import polars as pl

from credo.data.options import DATE_ORDERS
from credo.data.parsing.typed import days_of, factorise
from credo.numerics.arrays import Floats

ISO = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}(([T ])[0-9:]{8}(\.[0-9]+)?(Z?))?")
ZONE = r"(:[0-9]{2}([.,][0-9]+)?( ?[AaPp][Mm])?)\s*(Z|UTC|GMT|[+-][0-9]{2}(:?[0-9]{2})?)\s*$"
MONTH = r"^\s*((19|20)[0-9]{2}[-/Mm]?[0-9]{2}|[A-Za-z]{3,9}\.?[-,' ]+(19|20)?[0-9]{2})\s*$"
"""A month with no day, which stands for its first."""

_PARTS = {
    "Y": "(?<y>[0-9]{4})",
    "y": "(?<y>[0-9]{4}|[0-9]{2})",
    "m": "(?<m>[0-9]{1,2})",
    "M": "(?<m>jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
    "(?:r?uary|ch|il|e|y|ust|t|t?ember|ober)?",
    "d": "(?<d>[0-9]{1,2})(?:st|nd|rd|th)?",
    "_": "(?:[-/.,] ?| )",
}
_PLAIN_LAYOUTS = [
    "{Y} ?[-/.年년] ?{m} ?[-/.月월] ?{d} ?[日일]?",
    "{Y}{_}{M}{_}{d}",
    "{d}{_}?{M}{_}?{y}",
    "{M}{_}{d}{_}{y}",
    "(?<y>(?:19|20)[0-9]{{2}})[-/m](?<m>[0-9]{{2}})",
    r"{M}\.?(?:[-']|, ?| ')(?<y>(?:19|20)?[0-9]{{2}})",
    r"{M}\.? (?<y>(?:19|20)[0-9]{{2}})",
]
_LAYOUTS = {
    "day-first": "{d}[-/.] ?{m}[-/.] ?{y}",
    "month-first": "{m}[-/.] ?{d}[-/.] ?{y}",
    "year-first": "(?<y>[0-9]{{2}})[-/.]{m}[-/.](?<d>[0-9]{{2}})",
}
_VERSION = r"^([0-9][.-][0-9]{1,2}|[0-9]{2}[.-][0-9])[.-][0-9]{2}$"
_DAY_AND_CLOCK = (
    r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?(?<day>.+?)"
    r"(?:(?:[t:]|,? )(?<clock>[0-9]{1,2}:[0-9]{2}.*))?$"
)
_CLOCK_RESPELLINGS = {
    r"^([0-9]+:[0-9]+)([^:0-9]|$)": "${1}:00${2}",
    "^24:00:00": "23:59:60",  # Polars refuses the one, and takes the other for the same moment.
    r"[ .]?([ap])\.? ?m\.?": "${1}m",
    " |utc$|gmt|z$": "",
    "^([^+-]*)$": "${1}+00",
}
_DATE_NAME = re.compile(
    r"(?i:^(day|when|timestamp|datetime|dob|born|birthday|joined|(birth|start|end)date)$)"
    r"|(?i:[a-z](ed|en)[ _](at|on)$)|(?<=[a-z])(?<!To)Date(?![a-z])"
    r"|(?i:(?<![a-z])(?<!to[ _])(date|datum|fecha))(?![a-z])"
)
_MONTH_NAME = re.compile(r"(?i)month$|period$|^(ym|yyyymm|time|monat|mes|mois)$")
_SPREADSHEET_1970 = 25569


def read_dates(cells: pl.Series) -> dict[str, Floats]:
    """The cells' dates under each order of day, month and year, NaN where unreadable.

    >>> read_dates(pl.Series(["2 Jan 1970", "01/02/1970 12:00"]))["day-first"]
    array([ 1. , 31.5])
    """
    if (days := read_iso(cells)) is not None:
        return dict.fromkeys(DATE_ORDERS, days)
    may_be_dated = cells.str.contains(r"\d\D+\d+\D+\d|[A-Za-z]{3}\W*\d|" + MONTH).any()
    if not may_be_dated or _are_seasons(cells):
        return {}
    text = cells.str.to_lowercase().str.replace_all(r"\s+", " ").str.strip_chars()
    day, clock = text.str.extract_groups(_DAY_AND_CLOCK).struct.unnest()
    (day_codes, day), (clock_codes, clock) = factorise(day), factorise(clock)
    day = day.str.replace(_VERSION, "")
    times = np.append(_times(clock), 0)[clock_codes]
    plain = [_respelled(layout) for layout in _PLAIN_LAYOUTS]
    spelled = day.to_frame("day").select(
        pl.coalesce(*plain, _respelled(layout)).alias(order) for order, layout in _LAYOUTS.items()
    )
    return {each.name: np.append(_days(each), np.nan)[day_codes] + times for each in spelled}


def _respelled(layout: str) -> pl.Expr:
    pattern, day = f"^{layout.format(**_PARTS)}$", pl.col("day")
    usual = "${y} ${m} " + ("${d}" if "<d>" in pattern else "1")
    return pl.when(day.str.contains(pattern)).then(day.str.replace(pattern, usual))


def _days(spelled: pl.Series) -> Floats:
    """Two-digit years run from 1940 to 2039."""
    spelled = spelled.str.replace("^[0-3][0-9] ", "20$0").str.replace("^[0-9]{2} ", "19$0")
    figures, named = (spelled.str.to_date(f"%Y {month} %d", strict=False) for month in ("%m", "%b"))
    return days_of(figures.fill_null(named))


def _times(clock: pl.Series) -> Floats:
    """The time of day in UTC, as a share of the day."""
    for spelling, usual in _CLOCK_RESPELLINGS.items():
        clock = clock.str.replace_all(spelling, usual)
    whole, halves = (
        ("1970-01-01 " + clock).str.to_datetime(f"%F {layout}%#z", strict=False, time_unit="us")
        for layout in ("%H:%M:%S%.f", "%I:%M:%S%.f%p")
    )
    return days_of(whole.fill_null(halves))


def _are_seasons(cells: pl.Series) -> bool:
    """Whether the likes of 2010-11 are several, and all run from one year into the next."""
    years = cells.str.extract_groups(r"^\s*([0-9]{4})[-/]([0-9]{2})\s*$").struct.unnest()
    start, end = years.drop_nulls().cast(pl.Int32)
    return start.n_unique() > 1 and ((start + 1) % 100 == end).all()


def may_lack_years(cells: pl.Series) -> bool:
    """Whether the numbers in the likes of Jan-22 look as much like days as like years."""
    parts = cells.str.extract_groups(r"^\s*([A-Za-z]{3,9})-([0-9]{2})\s*$").struct.unnest()
    months, numbers = parts.drop_nulls()
    found = sorted(map(int, numbers.unique()))
    if len(found) < 2 or found[0] < 1 or found[-1] > 31:
        return False
    return months.n_unique() == 1 or len(found) >= 28 or found[-1] - found[0] >= len(found)


def read_iso(cells: pl.Series) -> Floats | None:
    """The dates, if all are written as the first is, in the standard way."""
    first = next(filter(None, cells.drop_nulls().head(1).to_list()), "")
    if not (found := ISO.fullmatch(first)) or not cells.str.contains(f"^{ISO.pattern}$").all():
        return None
    layout = f"%Y-%m-%d{found[2]}%H:%M:%S{'%.f' * bool(found[3])}{found[4]}" if found[1] else "%F"
    moments = cells.str.to_datetime(layout, time_unit="us", strict=False, cache=False)
    return None if moments.null_count() > cells.null_count() else days_of(moments)


def read_coded_dates(name: str, values: Floats) -> Floats | None:
    """Serial numbers, 20240131 and 202401, if the name says so. Six such months need no name."""
    if not _DATE_NAME.search(name):
        months = 1900_00 < np.fmax.reduce(values[:1000], initial=0) < 2100_00
        named = months and (_MONTH_NAME.search(name) or len(np.unique(values)) >= 6)
        return read_packed_dates(values) if named else None
    days = np.where((values > 20_000) & (values < 60_000), values - _SPREADSHEET_1970, np.nan)
    packed = read_packed_dates(np.where(np.isnan(days), values, np.nan))
    return None if packed is None else np.fmax(days, packed)


def read_packed_dates(values: Floats) -> Floats | None:
    """The dates, if every number is like 20240131 or 202401.

    >>> read_packed_dates(np.array([197002.0, 19700103.0]))
    array([31.,  2.])
    """
    packed = np.where((values > 1900_00) & (values < 2100_00), 100 * values + 1, values)
    if not (
        ((packed > 1800_00_00) & (packed < 2200_00_00) & (values == np.floor(values)))
        | np.isnan(values)
    ).all():
        return None
    digits = pl.Series(packed, nan_to_null=True).cast(pl.Int64).cast(pl.String)
    days = days_of(digits.str.to_date("%Y%m%d", strict=False))
    return days if (np.isnan(days) == np.isnan(values)).all() else None
