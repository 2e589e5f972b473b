"""Find the headings among the first rows of a sheet or a text file."""

import logging
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice

from credo.data.columns import label_of
from credo.data.options import option
from credo.data.parsing.missing import USUAL_MARKERS
from credo.errors import DataError, quoted

SAMPLE_ROWS = 200
"""The rows in which the headings are sought."""

VALUE = re.compile(r"[(+−$€£-]{0,2}[.,]?\d[\d\s.,:/'T-]*([eE][+-]?\d+)?[)%Z€]?")
"""Roughly a number or a date."""

_DATED = re.compile(r"\d+[-/:]\d")
_DASHES = frozenset("-–—")
_UNIT = re.compile(r"\D{1,15}(?:[23]\)?)?")
_DESCRIPTION = re.compile(r'(?=\D{2}).{16}|\{"', re.DOTALL)
_QUESTION = re.compile(r'\w\?|^\{"|^Response$|(\S+ ){4}')

Row = dict[int, str]
"""The cells of a row that are not blank, by position."""


@dataclass(frozen=True)
class Header:
    """Where a table starts, and what its columns are called."""

    row: int
    """The position of the headings, or -1 if there are none."""
    body: int
    """The position of the first row of data."""
    names: dict[int, str]
    """The name of the column at each position that has one."""
    headings: tuple[str, ...]
    numeric: frozenset[int]
    amounts: tuple[int, ...]
    """The ``numeric`` columns that could be summed, as they hold no dates or times."""


def find_header(sample: Sequence[Sequence[str | None]], chosen: int | None) -> Header:
    """The header of a table that begins with these rows. The user may have ``chosen`` its row."""
    rows = [filled_cells(row) for row in sample]
    filled = [row for row in rows[chosen or 0 :] if row]
    if not any(rows):
        raise DataError("It is empty. Check the program that wrote it.")
    later = filled[(len(filled) + 1) // 2 - (len(filled) > 3) :][:30] or filled
    numeric = frozenset(_numeric_columns(later))
    if chosen is None:
        at = _heading_row(rows, {k for row in later for k in row}, numeric)
    elif chosen and not (chosen <= len(rows) and rows[chosen - 1]):
        raise DataError(f"Row {chosen} is empty, so it cannot hold the headings.")
    else:
        at = chosen - 1
    body, last = at + 1, min(at + 3, len(rows) - 1) if at >= 0 else 0
    headings = rows[at] if at >= 0 else {}
    used = sorted(set(headings).union(*rows[body:]))
    if chosen is None and at and _heads_groups(rows[at - 1], headings, used):
        headings = _joined(rows[at - 1], headings, used)
    elif body < last and _heads_members(rows[body], headings, later, numeric):
        headings, body = _joined(headings, rows[body], used), body + 1
    while body < last and _describes(rows[body], later, numeric, body == at + 1):
        body += 1
        logging.getLogger("credo").info(f"Skipping row {body}, which holds words and no numbers.")
    names = _distinct([label_of(headings.get(k, "")) or f"column_{k + 1}" for k in used])
    spelled = tuple(cell or "" for cell in sample[at]) if at >= 0 else ()
    amounts = tuple(k for k in sorted(numeric) if not _are_dates(row.get(k) for row in later))
    return Header(at, body, dict(zip(used, names, strict=True)), spelled, numeric, amounts)


def filled_cells(row: Sequence[str | None]) -> Row:
    """The cells that are not blank, trimmed, by position."""
    return {k: text for k, cell in enumerate(row) if cell and (text := cell.strip())}


def _is_value(cell: str) -> bool:
    return len(cell) < 100 and bool(VALUE.fullmatch(cell))


def _are_dates(cells: Iterable[str | None]) -> bool:
    return all(map(_DATED.match, filter(None, cells)))


def _numeric_columns(rows: list[Row]) -> list[int]:
    votes: Counter[int] = Counter()
    for row in rows:
        for k, cell in row.items():
            votes[k] += 1 if _is_value(cell) else -(cell not in USUAL_MARKERS)
    return [k for k, vote in votes.items() if vote > 0]


def _heading_row(rows: list[Row], used: set[int], numeric: frozenset[int]) -> int:
    """The fullest row of words above the data. Titles and notes fill fewer of its columns."""
    first = min(used)

    def fullness(at: int) -> int:
        # Row names go without a heading, so the first column always counts.
        return len((rows[at].keys() | {first}) & used)

    def is_wordy(row: Row) -> bool:
        cells = [row[k] for k in numeric & row.keys() if row[k] not in USUAL_MARKERS]
        return bool(cells) and not any(map(_is_value, cells))

    def is_comment(at: int) -> bool:
        return next(iter(rows[at].values())).startswith(("#", "```", "sep="))

    wide = (at for at, row in enumerate(rows) if row and 2 * fullness(at) > len(used))
    best, fullest_data = next(wide), 0
    for at in islice(wide, 11):
        if numeric and not is_wordy(rows[at]):
            fullest_data = max(fullest_data, fullness(at))
        elif numeric or is_comment(best) or not rows[at - 1]:
            # Of equally full rows the first wins, unless it is a comment or a gap sets it apart.
            favoured = is_comment(best) or (bool(numeric) and not rows[at - 1])
            if fullness(at) + favoured > fullness(best) and fullness(at) > fullest_data:
                best = at
    _refuse_numbers(rows[best], numeric)
    return best


def _refuse_numbers(row: Row, numeric: frozenset[int]) -> None:
    """Refuse headings that look like data. Years and pandas's 0, 1, 2 are real headings."""
    cells = [row[k] for k in sorted(numeric & row.keys())]
    if not cells or not all(map(_is_value, cells)):
        return
    if len(cells) > 1 and all(map(str.isdecimal, cells)):
        numbers = list(map(int, cells))
        counting = numbers == list(range(len(numbers)))
        if counting or (numbers == sorted(set(numbers)) and 1800 < numbers[0] < numbers[-1] < 2200):
            return
    if list(row.values()) != ["0"]:
        raise DataError(
            f"Its first row holds numbers and not headings: {quoted(row.values(), most=4)}. If "
            f"there are no headings, pass {option('header_row', 0)}. Otherwise give their row, "
            "counted from 1."
        )


def _heads_groups(upper: Row, headings: Row, used: list[int]) -> bool:
    """Whether the row above the headings names columns that they leave unnamed or name alike."""
    unnamed = (upper.keys() & used) - headings.keys()
    return len(upper) > 1 and (bool(unnamed) or len(set(headings.values())) < len(headings))


def _heads_members(lower: Row, headings: Row, data: list[Row], numeric: frozenset[int]) -> bool:
    """Whether the row below the headings names the columns that one heading spans."""
    unnamed = {k for k in lower.keys() - headings.keys() if k > min(headings)}
    valued = any(_is_value(lower[k]) for k in numeric & lower.keys())
    return bool(unnamed and numeric) and not valued and lower not in data


def _joined(upper: Row, lower: Row, used: list[int]) -> Row:
    """One name from two rows of headings, in which an upper one spans the blanks after it."""
    copies, names, group = Counter(lower.values()), {}, ""
    for k in used:
        group, own = upper.get(k, group), lower.get(k, "")
        alone = k in upper and (k + 1 in upper or k + 1 not in lower)
        if not own or (
            alone and (copies[own] > 1 or len(upper) >= len(lower) or "Response" in own)
        ):
            names[k] = upper.get(k, "")
        else:
            names[k] = own if copies[own] == 1 else f"{group} {own}"
    return names


def _describes(row: Row, data: list[Row], numeric: frozenset[int], first: bool) -> bool:
    """Whether a row under the headings gives units, or describes them as survey tools do."""
    cells = [row[k] for k in numeric & row.keys()]
    if first and cells and set(row.values()) <= _DASHES:
        return max(map(len, data)) > 1
    if not all(_DESCRIPTION.match(cell) or (first and _UNIT.fullmatch(cell)) for cell in cells):
        return False
    words = [cell for cell in cells if cell not in USUAL_MARKERS]
    if any(word.lstrip("+-").lower() in {"inf", "none"} for word in words):
        return False
    if first and words and (others := set(row.values()) - set(words)) and others <= _DASHES:
        return True
    levels = {k: [each[k] for each in data if k in each] for k in row.keys() - numeric}
    factors = {
        k: set(seen) for k, seen in levels.items() if 0 < 3 * len(set(seen)) <= 2 * len(seen)
    }
    if len(words) > 1 or any(row[k] in seen for k, seen in factors.items()):
        return len(words) > 1
    # A question, or a survey tool's note in JSON, stands out from a column's few answers too.
    asked = [
        k
        for k in factors
        if _QUESTION.search(row[k]) and not any(map(_QUESTION.search, factors[k]))
    ]
    return len(words) + len(asked) > 1


def _distinct(names: list[str]) -> list[str]:
    """Number every copy of a repeated heading, so that none is silently taken for it."""
    counts, taken = Counter(names), set(names)
    if repeated := [name for name, count in counts.items() if count > 1]:
        logging.getLogger("credo").info(
            f"More than one column is headed {quoted(repeated)}, so they end in _1, _2 and so on."
        )
    distinct = []
    numbers: Counter[str] = Counter()
    for name in names:
        own = name
        while counts[name] > 1 and own in taken:
            numbers[name] += 1
            own = f"{name}_{numbers[name]}"
        taken.add(own)
        distinct.append(own)
    return distinct
