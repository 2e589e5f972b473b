"""One chunk's cells of a text column: surveyed first, and converted once there is a ruling."""

import re
from collections import Counter
from collections.abc import Callable
from functools import cache, cached_property, reduce
from itertools import combinations
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from credo.data.cells import series_of
from credo.data.columns import Coded, Labels, label_of, labelled
from credo.data.options import DATE_ORDERS, Options
from credo.data.parsing.dates import ISO, MONTH, ZONE, read_coded_dates, read_dates, read_iso
from credo.data.parsing.distinct import FEW_CELLS, Distinct
from credo.data.parsing.missing import MARKERS
from credo.data.parsing.numerals import LONGEST_VALUE, MARKS, UNIT, read_numerals
from credo.data.parsing.profile import MANY, MOST_WORDS, Cell, Survey
from credo.numerics.arrays import Flags, Floats

_PLAIN = re.compile(r"\s*[+-]?[0-9]*[.,]?[0-9]+([eE][+-]?[0-9]+)?\s*")
_MAY_BE_VALUE = re.compile(r"\W*\d|\s*[A-Za-z]{3,9}\W(.*\d\W+\w*\W*\d|\W*(19|20)\d\d\s*$)")
_CODE = r"^\s*(0[0-9]+|[0-9]{16,}|\+[0-9]{7,})\s*$"
_INFINITY = re.compile(r"[+-]?inf(inity)?", re.IGNORECASE)


def is_infinity(word: str) -> bool:
    """Whether a word is a number among numbers, though it may be a category elsewhere."""
    return bool(_INFINITY.fullmatch(word))


class Text:
    """A column of text, worked on as *entries*: its distinct cells, or all if they are numbers."""

    def __init__(self, name: str, cells: pl.Series | Coded, options: Options) -> None:
        self._name, self._given, self._options = name, cells, options
        early = cells.texts[:32] if isinstance(cells, Coded) else cells.head(32).to_list()
        head = [cell[:LONGEST_VALUE] for cell in dict.fromkeys(early) if cell]
        self._varied = 2 * sum(bool(_PLAIN.fullmatch(cell)) for cell in head) > len(head)
        self._dated = bool(head) and all(map(ISO.fullmatch, head))
        self._varied |= self._dated and len(head[0]) > 10  # Times seldom repeat either.
        self._dressed = False

    @cached_property
    def distinct(self) -> Distinct:
        """The distinct cells."""
        return Distinct(self._given)

    @cached_property
    def _cells(self) -> pl.Series:
        return series_of("", self._given)

    @cached_property
    def _entries(self) -> pl.Series:
        return self._cells if self._varied else self.distinct.series

    @cached_property
    def _readings(self) -> dict[str, Floats]:
        """The entries' values in each style that might apply."""
        if not self._varied and not self.distinct.any_match(_MAY_BE_VALUE, LONGEST_VALUE):
            return {}
        entries = self._entries
        if self._options.missing:
            listed = entries.str.strip_chars().is_in(list(self._options.missing))
            entries = entries.set(listed.fill_null(False), None)
        orders = [self._options.dates] if self._options.dates else DATE_ORDERS
        if self._dated and (days := read_iso(entries)) is not None:
            return dict.fromkeys(orders, days)
        readings, self._dressed = read_numerals(entries, self._options.decimal)
        numbers = next(iter(readings.values()))
        unread = np.flatnonzero(np.isnan(numbers))
        if len(unread) > entries.null_count():
            for order, days in read_dates(entries.gather(unread), self._options.dates).items():
                readings[order] = np.full(len(entries), np.nan)
                readings[order][unread] = days
        if (coded := read_coded_dates(self._name, numbers)) is not None:
            for order in orders:
                readings[order] = np.fmax(coded, readings.get(order, coded))
        return readings

    def survey(self, place: Callable[[int], str], partial: bool = False) -> Survey:
        """The evidence in these cells. A ``partial`` survey is to be merged with others."""
        read = {style: np.isfinite(values) for style, values in self._readings.items()}
        if not read or not (valued := reduce(np.logical_or, read.values())).any():
            return Survey(**self._survey_words(None, place, partial))

        @cache
        def cell(entry: int) -> Cell:
            row = entry if self._varied else self.distinct.first_row(entry)
            return Cell(label_of(self._entries[entry]), place(row))

        def first(chosen: Flags) -> Cell:
            return cell(int(chosen.argmax()))

        def count(chosen: Flags) -> int:
            return int(np.count_nonzero(chosen) if self._varied else self.distinct.counts @ chosen)

        readable = Counter({style: count(chosen) for style, chosen in read.items()})
        best = max(readable, key=lambda style: (readable[style], style in DATE_ORDERS))
        values = self._readings[best] if read[best].all() else self._readings[best][read[best]]
        misfits = {
            style: first(unread)
            for style in (*MARKS, *DATE_ORDERS)
            if (unread := valued & ~read[style] if style in read else valued).any()
        }
        disputes = {
            (one, other): first(differ)
            for styles in (MARKS, DATE_ORDERS)
            for one, other in combinations([style for style in styles if style in read], 2)
            if self._readings[one] is not self._readings[other]
            and (differ := read[one] & read[other] & self._differ(one, other)).any()
        }
        variety = np.unique(values[:FEW_CELLS])
        variety = np.unique(values) if len(variety) <= MANY else variety
        fractions = bool((variety % 1).any() or (values != np.floor(values)).any())
        huge = partial and not fractions and bool(np.abs(values).max() >= 2**53)
        units = self._units(valued) if self._dressed else {"": valued}
        found, gaps = count(valued), self._cells.null_count()
        words: dict[str, Any] = {"words": Counter(), "blanks": gaps}
        if found + gaps < len(self._cells):
            words = self._survey_words(valued, place, partial)
        return Survey(
            **words,
            values=found,
            variety=frozenset(variety[: MANY + 1].tolist()),
            readable=readable,
            misfits=misfits,
            disputes=disputes,
            units={unit: first(chosen) for unit, chosen in units.items()},
            fractions=fractions,
            dressed=self._dressed,
            verbatim=huge or (partial and self._verbatim(best, fractions)),
        )

    def _differ(self, one: str, other: str) -> Flags:
        return np.not_equal(self._readings[one], self._readings[other])

    def _units(self, valued: Flags) -> dict[str, Flags]:
        signs = self._entries.str.extract(UNIT, 0).fill_null("")
        found = signs.filter(valued).unique(maintain_order=True)
        return {sign: valued & (signs == sign).to_numpy() for sign in found}

    def _verbatim(self, style: str, fractions: bool) -> bool:
        if style in DATE_ORDERS:
            return self._entries.str.contains(f"{ZONE}|{MONTH}").any()
        return not fractions and self._entries.str.contains(_CODE).any()

    def _by_row(self, entries: NDArray[Any], absent: float) -> NDArray[Any]:
        return entries if self._varied else np.append(entries, absent).take(self.distinct.codes)

    def _survey_words(
        self, valued: Flags | None, place: Callable[[int], str], partial: bool
    ) -> dict[str, Any]:
        rows: NDArray[Any] | None = None
        if valued is None:
            distinct = self.distinct
        else:
            rows = np.flatnonzero(~self._by_row(valued, False))
            distinct = Distinct(self._cells.gather(rows))
        # Any word may have to merge with a level that a model knows.
        first = MOST_WORDS if partial else distinct.size if self._options.case else FEW_CELLS
        listed = distinct.words(first, MARKERS.union(self._options.missing or ()))
        words: Counter[str] = Counter()
        places: dict[str, str] = {}
        for code, word in listed.items():
            words[word] = words.get(word, 0) + distinct.counts.item(code)
            if code < 2 * MANY and (partial or rows is not None or distinct.size > MANY):
                row = distinct.first_row(code)
                places.setdefault(word, place(row if rows is None else int(rows[row])))
        blanks = distinct.nulls + words.pop("", 0)
        unlisted = len(distinct.codes) - blanks - words.total()
        return {"blanks": blanks, "words": words, "places": places, "unlisted": unlisted}

    def values(self, style: str) -> Floats:
        """Each row's value in ``style``, and NaN for what that cannot read."""
        if style in self._readings:
            return self._by_row(self._readings[style], np.nan)
        if style in MARKS:
            return self._by_row(read_numerals(self._entries, style)[0][style], np.nan)
        return np.full(len(self._cells), np.nan)

    def numbered(self, style: str, spell: Callable[[float], str]) -> Labels:
        """The values as levels in their order. Months and codes like 007 keep their spelling."""
        codes, texts = self.distinct.codes, self.distinct.texts
        values = np.full(len(texts) + 1, np.nan)
        values[codes] = self.values(style)
        order = np.lexsort((np.array([len(text) for text in texts]), values[:-1]))
        code = re.compile(f"{_CODE}|{MONTH}").match
        spelled = [
            None if np.isnan(value) else label_of(text) if code(text) else spell(value)
            for text, value in zip([texts[k] for k in order], values[order].tolist(), strict=True)
        ]
        return labelled(np.append(np.argsort(order), -1)[codes], spelled, sort=False)
