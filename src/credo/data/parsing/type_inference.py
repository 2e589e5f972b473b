"""The columns of one frame, each profiled, judged and converted once."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np

from credo.data.cells import series_of
from credo.data.columns import Column, Labels, Numbers, are_codes
from credo.data.frames import Frame
from credo.data.options import DATE_ORDERS, Convention, Options
from credo.data.parsing.missing import is_infinity
from credo.data.parsing.profile import MARKS, MOST_SPELLINGS, ColumnProfile
from credo.data.parsing.type_rules import TypeRules
from credo.data.parsing.typed import number_in, numbers_as_labels, typed_column
from credo.errors import DataError
from credo.numerics.arrays import Floats

if TYPE_CHECKING:
    import polars as pl

    from credo.data.parsing.text import TextColumn

_OUTLINE_NUMBER = re.compile(r"[1-9][0-9]*\.[1-9][0-9]*")
_NO_CONVENTION = Convention()


@dataclass
class TypeInference:
    """With the profiles of the ``whole`` data, a chunk is judged as all of it would be."""

    frame: Frame
    options: Options
    whole: Mapping[str, ColumnProfile] | None = None
    conventions: Mapping[str, Convention] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._texts: dict[str, TextColumn] = {}
        self._profiles: dict[str, ColumnProfile] = {}
        self._columns: dict[tuple[str, str | None], Column] = {}
        self._levels: dict[tuple[str, tuple[str, ...]], Labels] = {}

    def column(self, name: str, as_numbers: bool = False) -> Column:
        """The column as numbers, dates or levels. ``as_numbers`` settles a doubt about codes."""
        if (name, None) in self._columns:
            return self._columns[name, None]
        text = self.frame.is_text(name)
        style = self._rules(name).style(as_numbers) if text else None
        if text and style is None:
            return self.labels(name, ())
        if (name, style) not in self._columns:
            if style is None:
                column = typed_column(name, self.frame.cells(name))
            else:
                column = Numbers(self._text(name).values(style), dated=style not in MARKS)
            self._columns[name, style] = self._by_options(name, column)
        return self._columns[name, style]

    def _by_options(self, name: str, column: Column) -> Column:
        """Numbers without the codes for a missing value, and as dates if a model had them so."""
        if isinstance(column, Labels) or column.dated:
            return column
        column = Numbers(self._without_codes(name, column.values))
        if self.conventions.get(name, _NO_CONVENTION).dated:
            from credo.data.parsing.dates import read_packed_dates

            if (days := read_packed_dates(column.values)) is not None:
                return Numbers(days, dated=True)
        return column

    def _without_codes(self, name: str, values: Floats) -> Floats:
        codes = [code for code in map(number_in, self._missing(name)) if code is not None]
        return np.where(np.isin(values, codes), np.nan, values) if codes else values

    def labels(self, name: str, known: Sequence[str]) -> Labels:
        """The column as a factor, whatever it holds, in which ``known`` levels stay as they are."""
        if not self.frame.is_text(name):
            column, cells = self.column(name), self.frame.cells(name)
            return column if isinstance(column, Labels) else numbers_as_labels(column, cells)
        if (key := (name, tuple(known))) not in self._levels:
            rules, text = self._rules(name), self._text(name)
            style = rules.style_of_levels()
            if style is None or not rules.profile.words.keys().isdisjoint(known):
                self._levels[key] = text.distinct.labels(rules.spelling(known))
            else:
                own = frozenset(map(str.strip, text.distinct.texts))
                spellings = rules.profile.spellings if self.whole else own
                unlisted = bool(self.whole) and len(spellings) > MOST_SPELLINGS
                codes = style in MARKS and (unlisted or are_codes(spellings) or are_codes(known))
                self._levels[key] = text.numbered(style, codes, set(known))
        return self._levels[key]

    def on_own_clock(self, name: str) -> Column:
        """The column, with any time zone dropped and not converted to UTC."""
        if self.frame.is_text(name) and (style := self._rules(name).style(True)) in DATE_ORDERS:
            return Numbers(self._text(name).without_zones().values(style), dated=True)
        cells = self.frame.without_zone(name)
        return self.column(name, True) if cells is None else typed_column(name, cells)

    def stored(self, name: str) -> "pl.Series":
        """The column in the type that it holds, or as its text if that would lose anything."""
        import polars as pl

        cells = series_of("", self.frame.cells(name))
        if self.frame.origin.separator is None:
            return cells
        if self.whole is None:
            self._profiles[name] = self._text(name).profile(self.frame.place, mergeable=True)
        rules = self._rules(name)
        profile = rules.profile
        try:
            if (style := rules.style() if profile.counts["value"] else None) is None:
                gaps = [word for word, level in rules.spelling().items() if level is None]
                return cells.replace(gaps, None) if gaps else cells
        except DataError:
            return cells
        spellings = profile.spellings - profile.words.keys()
        outline = len(spellings) <= MOST_SPELLINGS and all(
            map(_OUTLINE_NUMBER.fullmatch, spellings)
        )
        if "verbatim" in profile.traits and style not in MARKS and profile.fits("."):
            style = "."  # Months such as 202401.
        elif (
            "verbatim" in profile.traits
            or any(unit for (unit,) in profile.found("unit"))
            or (outline and any(f"{cell}0" in spellings for cell in spellings))
        ):
            return cells
        read = self._text(name).values(style)
        read = self._without_codes(name, read) if style in MARKS else read
        values = pl.Series(read, nan_to_null=True)
        whole = "fractions" not in profile.traits
        if style not in MARKS:
            moments = (values * 864e8).round().cast(pl.Int64).cast(pl.Datetime("us"))
            return moments.cast(pl.Date) if whole else moments
        return (
            values.cast(pl.Int64) if whole and not any(map(is_infinity, profile.words)) else values
        )

    def convention(self, name: str) -> Convention:
        """How the column is read."""
        missing = tuple(sorted(self._missing(name) - {""}))
        if self.frame.is_text(name):
            return self._rules(name).convention(missing)
        with suppress(DataError):
            if isinstance(column := self.column(name), Numbers):
                return Convention(missing=missing, dated=column.dated)
        return Convention(missing=missing)

    def under(self, conventions: Mapping[str, Convention]) -> "TypeInference":
        """The same frame, read by a model's conventions. It is this one if they change nothing."""
        changes = {name: each for name, each in conventions.items() if self._differs(name, each)}
        return replace(self, conventions={**self.conventions, **changes}) if changes else self

    def _differs(self, name: str, convention: Convention) -> bool:
        if name not in self.frame or convention == self.conventions.get(name, _NO_CONVENTION):
            return False
        if not (convention.missing or convention.dated or self.frame.is_text(name)):
            return False
        return convention != self.convention(name) if name in self._texts else True

    def mergeable_profiles(self) -> dict[str, ColumnProfile]:
        """A profile of each text column, to be merged with those of other chunks."""
        texts = filter(self.frame.is_text, self.frame.names)
        return {name: self._new_text(name).profile(self.frame.place, True) for name in texts}

    def _missing(self, name: str) -> set[str]:
        return {*(self.options.missing or ()), *self.conventions.get(name, _NO_CONVENTION).missing}

    def _new_text(self, name: str) -> "TextColumn":
        from credo.data.parsing.text import TextColumn

        cells = series_of("", self.frame.cells(name))
        convention = self.conventions.get(name, _NO_CONVENTION)
        if convention.missing:
            cells = cells.set(
                cells.str.strip_chars().is_in(convention.missing).fill_null(False), None
            )
        return TextColumn(
            name, cells, replace(self.options, case=self.options.case or convention.case)
        )

    def _text(self, name: str) -> "TextColumn":
        if name not in self._texts:
            self._texts[name] = self._new_text(name)
        return self._texts[name]

    def _profile(self, name: str) -> ColumnProfile:
        if self.whole is not None and name in self.whole:
            return self.whole[name]
        if name not in self._profiles:
            self._profiles[name] = self._text(name).profile(self.frame.place)
        return self._profiles[name]

    def _rules(self, name: str) -> TypeRules:
        def others() -> Iterator[ColumnProfile]:
            names = (
                filter(self.frame.is_text, self.frame.names) if self.whole is None else self.whole
            )
            return (self._profile(other) for other in names if other != name)

        convention = self.conventions.get(name, _NO_CONVENTION)
        options = replace(self.options, case=self.options.case or convention.case)
        separator = self.frame.origin.separator
        return TypeRules(name, self._profile(name), options, convention, separator, others)
