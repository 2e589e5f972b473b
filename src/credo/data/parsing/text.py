"""One chunk's cells of a text column: profiled first, and converted once they have been judged."""

import re
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import cached_property, reduce
from itertools import combinations

import numpy as np
import polars as pl
from numpy.typing import NDArray

from credo.data.columns import Labels, Scalar, label_of, labelled, look_up
from credo.data.options import DATE_ORDERS, Options
from credo.data.parsing import dates
from credo.data.parsing.levels import FEW_CELLS, DistinctCells
from credo.data.parsing.missing import MARKERS
from credo.data.parsing.numerals import LONGEST_VALUE, UNIT, read_numerals
from credo.data.parsing.profile import (
    MANY,
    MARKS,
    MOST_SPELLINGS,
    MOST_WORDS,
    ColumnProfile,
    ShownCell,
    Trait,
)
from credo.data.parsing.typed import date_label
from credo.numerics.arrays import Flags, Floats
from credo.numerics.row_blocks import row_blocks
from credo.numerics.threads import require_polars_threads

_PLAIN = re.compile(r"\s*[+-]?[0-9]*[.,]?[0-9]+([eE][+-]?[0-9]+)?\s*")
_MAY_BE_VALUE = re.compile(r"\W*\d|\s*[A-Za-z]{1,3}\$|\s*[A-Za-zčł]{2,9}\W.*\d")
_CODE = r"^\s*(0[0-9]+|[0-9]{16,}|\+[0-9]{7,})\s*$"


class TextColumn:
    """A column of text, worked on as *entries*: its distinct cells, or all if they are numbers."""

    def __init__(self, name: str, cells: pl.Series, options: Options) -> None:
        require_polars_threads()
        self._name, self._cells, self._options = name, cells, options
        head = [cell[:LONGEST_VALUE] for cell in dict.fromkeys(cells.head(32).to_list()) if cell]
        self._varied = 2 * sum(bool(_PLAIN.fullmatch(cell)) for cell in head) > len(head)
        self._dated = bool(head) and all(map(dates.ISO.fullmatch, head))
        self._varied |= self._dated and len(head[0]) > 10  # Times seldom repeat either.
        self._dressed = False

    @cached_property
    def distinct(self) -> DistinctCells:
        """The distinct cells."""
        return DistinctCells(self._cells)

    @cached_property
    def _entries(self) -> pl.Series:
        entries = self._cells if self._varied else self.distinct.series
        if not self._options.missing:
            return entries
        listed = entries.str.strip_chars().is_in(list(self._options.missing))
        return entries.set(listed.fill_null(False), None)

    @cached_property
    def _readings(self) -> dict[str, Floats]:
        """The entries' values in each style that might apply."""
        if not self._varied and not self.distinct.any_match(_MAY_BE_VALUE, LONGEST_VALUE):
            return {}
        entries = self._entries
        orders = [self._options.dates] if self._options.dates else DATE_ORDERS
        if self._dated and (days := dates.read_iso(entries)) is not None:
            return dict.fromkeys(orders, days)
        readings, self._dressed = read_numerals(entries, self._options.decimal)
        numbers = next(iter(readings.values()))
        if np.count_nonzero(unread := np.isnan(numbers)) > entries.null_count():
            found = dates.read_dates(entries.filter(unread))
            for order in orders if found else ():
                readings[order] = np.full(len(entries), np.nan)
                readings[order][unread] = found[order]
        if (coded := dates.read_coded_dates(self._name, numbers)) is not None:
            readings |= {order: np.fmax(coded, readings.get(order, coded)) for order in orders}
        return readings

    def profile(self, place: Callable[[int], str], mergeable: bool = False) -> ColumnProfile:
        """The evidence in these cells. A ``mergeable`` profile holds all that a chunk may need."""
        read = {style: np.isfinite(values) for style, values in self._readings.items()}
        if not read or not (valued := reduce(np.logical_or, read.values())).any():
            return self._profile_words(None, place, mergeable)
        counts = Counter({style: self._count(chosen) for style, chosen in read.items()})
        best = max(counts, key=lambda style: (counts[style], style in DATE_ORDERS))
        values, found = self._readings[best], read[best]
        variety = np.unique(values[:FEW_CELLS][found[:FEW_CELLS]])
        variety = np.unique(values[found]) if len(variety) <= MANY else variety
        examples = {}
        for key, entry in self._first_entries(read, valued).items():
            row = entry if self._varied else self.distinct.first_row(entry)
            examples[key] = ShownCell(label_of(self._entries[entry]), place(row))
        counts.update(value=self._count(valued))
        words = ColumnProfile(counts=Counter(blank=self._cells.null_count()))
        if counts["value"] + words.counts["blank"] < len(self._cells):
            words = self._profile_words(valued, place, mergeable)
        return replace(
            words,
            counts=counts + words.counts,
            examples=examples | words.examples,
            traits=self._traits(best, values, mergeable),
            variety=frozenset(variety[: MANY + 1].tolist()),
            spellings=self._spellings() if mergeable else frozenset(),
        )

    def _count(self, chosen: Flags) -> int:
        if chosen.all():
            return len(self._cells) - self._cells.null_count()
        return int(np.count_nonzero(chosen) if self._varied else self.distinct.counts @ chosen)

    def _first_entries(self, read: dict[str, Flags], valued: Flags) -> dict[tuple[str, ...], int]:
        """Where each of a profile's examples is."""
        marked: dict[tuple[str, ...], Flags] = {("value",): valued}
        for styles in (MARKS, DATE_ORDERS):
            marked |= {("misfit", s): valued > read[s] if s in read else valued for s in styles}
            for one, other in combinations([style for style in styles if style in read], 2):
                if (first := self._readings[one]) is not (second := self._readings[other]):
                    marked["dispute", one, other] = read[one] & read[other] & (first != second)
        if self._dressed:
            signs = self._entries.str.extract(UNIT, 0).fill_null("")
            for sign in signs.filter(valued).unique(maintain_order=True):
                marked["unit", sign] = valued & (signs == sign).to_numpy()
        else:
            marked["unit", ""] = valued
        return {key: at for key, chosen in marked.items() if chosen[at := int(chosen.argmax())]}

    def _traits(self, style: str, values: Floats, mergeable: bool) -> frozenset[Trait]:
        entries, dated, blocks = self._entries, style in DATE_ORDERS, row_blocks(len(values), 1)
        fractions = any((values[rows] > np.floor(values[rows])).any() for rows in blocks)
        whole = not (dated or fractions)
        changed = f"{dates.ZONE}|{dates.MONTH}" if dated else _CODE
        traits: dict[Trait, object] = {
            "fractions": fractions,
            "dressed": self._dressed,
            "padded": whole and _has_padding(entries),
            "yearless": dated and not self._dated and dates.may_lack_years(entries),
            "verbatim": mergeable
            and (dated or whole)
            and (
                abs(values[np.isfinite(values)]).max() >= 2**53
                or entries.str.contains(changed).any()
            ),
        }
        return frozenset(trait for trait, found in traits.items() if found)

    def _spellings(self) -> frozenset[str]:
        found = self._entries.head(5 * MOST_SPELLINGS).drop_nulls().unique()
        found = found if len(found) > MOST_SPELLINGS else self._entries.drop_nulls().unique()
        return frozenset(found.head(MOST_SPELLINGS + 1).str.strip_chars().to_list())

    def _by_row(self, entries: NDArray[Scalar], absent: float) -> NDArray[Scalar]:
        return entries if self._varied else look_up(np.append(entries, absent), self.distinct.codes)

    def _profile_words(
        self, valued: Flags | None, place: Callable[[int], str], mergeable: bool
    ) -> ColumnProfile:
        rows = None if valued is None else np.flatnonzero(~self._by_row(valued, False))
        distinct = self.distinct if rows is None else DistinctCells(self._cells.gather(rows))
        # Any word may have to merge with a level that a model knows.
        first = MOST_WORDS if mergeable else distinct.size if self._options.case else FEW_CELLS
        words: Counter[str] = Counter()
        examples: dict[tuple[str, ...], ShownCell] = {}
        for code, word in distinct.words(first, MARKERS.union(self._options.missing or ())).items():
            words[word] += distinct.counts.item(code)
            if code < 2 * MANY and (mergeable or rows is not None or distinct.size > MANY):
                row = distinct.first_row(code)
                found = ShownCell(word, place(row if rows is None else int(rows[row])))
                examples.setdefault(("word", word), found)
        blank = len(distinct.codes) - int(distinct.counts.sum()) + words.pop("", 0)
        unlisted = len(distinct.codes) - blank - words.total()
        return ColumnProfile(words, Counter(blank=blank, unlisted=unlisted), examples)

    def values(self, style: str) -> Floats:
        """Each row's value in ``style``, and NaN for what that cannot read."""
        if style in self._readings:
            return self._by_row(self._readings[style], np.nan)
        if style in MARKS:
            return self._by_row(read_numerals(self._entries, style)[0][style], np.nan)
        return np.full(len(self._cells), np.nan)

    def without_zones(self) -> "TextColumn":
        """The column without the time zones that end its cells."""
        if not self._entries.str.contains(dates.ZONE).any():
            return self
        return TextColumn(self._name, self._cells.str.replace(dates.ZONE, "${1}"), self._options)

    def numbered(self, style: str, verbatim: bool, known: Collection[str]) -> Labels:
        """The values as levels in their order. Months, codes and known levels stay as spelled."""
        codes, texts = self.distinct.codes, list(map(label_of, self.distinct.texts))
        values = np.full(len(texts) + 1, np.nan)
        values[codes] = self.values(style)
        order = np.lexsort((np.array([len(text) for text in texts]), values[:-1]))
        spell: Callable[[float], str] = label_of if style in MARKS else date_label
        kept = re.compile(_CODE if style in MARKS else dates.MONTH).match
        spelled = [
            None
            if np.isnan(value)
            else text
            if verbatim or text in known or kept(text)
            else spell(value)
            for text, value in zip([texts[k] for k in order], values[order].tolist(), strict=True)
        ]
        return labelled(np.append(np.argsort(order), -1)[codes], spelled, sort=False)


def _has_padding(cells: pl.Series) -> bool:
    """Whether some cell is like 007. Hours and months such as 01 are numbers all the same."""
    suspects = cells.filter(cells < "1") if len(cells) > FEW_CELLS else cells
    return suspects.str.contains(r"^ *0[0-9]{2,} *$").any()
