"""The text columns of one table, each surveyed and ruled on once."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from credo.data.cells import series_of
from credo.data.columns import Column, Labels, Numbers, label_of, truth
from credo.data.frames import Frame
from credo.data.options import Options
from credo.data.parsing.dates import MICROSECONDS_A_DAY
from credo.data.parsing.numerals import MARKS
from credo.data.parsing.profile import Survey
from credo.data.parsing.text import Text, is_infinity
from credo.data.parsing.type_rules import Case
from credo.data.parsing.typed import date_label
from credo.data.places import Places
from credo.errors import DataError


@dataclass
class Judge:
    """Converts text columns. With ``whole`` surveys, a chunk is judged as all the data is."""

    frame: Frame
    places: Places
    options: Options
    typed: bool
    whole: dict[str, Survey] | None = None
    _texts: dict[str, Text] = field(default_factory=dict)
    _surveys: dict[str, Survey] = field(default_factory=dict)

    def column(self, name: str) -> Column:
        """The column as numbers, dates or levels."""
        case = self._case(name)
        if (style := case.style()) is None:
            return self._levels(case)
        return Numbers(self._text(name).values(style), dated=style not in MARKS)

    def labels(self, name: str, known: Sequence[str]) -> Labels:
        """The column as a factor, whatever it holds, in which ``known`` levels stay as they are."""
        case = self._case(name)
        try:
            style = case.style() if case.survey.values else None
        except DataError:
            style = None
        if style is None or not case.survey.words.keys().isdisjoint(known):
            return self._levels(case, known)
        return self._text(name).numbered(style, label_of if style in MARKS else date_label)

    def stored(self, name: str) -> pl.Series:
        """The column in the type that it holds, or as its text if that would lose anything."""
        cells = series_of("", self.frame.cells(name))
        if self.whole is None:
            self._surveys[name] = self._text(name).survey(self.places, partial=True)
        case = self._case(name)
        try:
            style = case.style() if case.survey.values else None
            if style is None:
                gaps = [word for word, level in case.spelling().items() if level is None]
                return cells.replace(gaps, None) if gaps else cells
        except DataError:
            return cells
        survey = case.survey
        if survey.verbatim or any(survey.units):
            return cells
        values = self._text(name).values(style)
        if style not in MARKS:
            moments = pl.Series(np.round(values * MICROSECONDS_A_DAY), nan_to_null=True)
            dates = moments.cast(pl.Int64).cast(pl.Datetime("us"))
            return dates if survey.fractions else dates.cast(pl.Date)
        numbers = pl.Series(values, nan_to_null=True)
        whole = not (survey.fractions or any(map(is_infinity, survey.words)))
        return numbers.cast(pl.Int64) if whole else numbers

    def partial_surveys(self) -> dict[str, Survey]:
        """A survey of each text column, to be merged with those of other chunks."""
        return {
            name: Text(name, self._cells(name), self.options).survey(self.places, partial=True)
            for name in self.frame.names
            if self.frame.is_text(name)
        }

    def _levels(self, case: Case, known: Sequence[str] = ()) -> Labels:
        spelling = case.spelling(known)
        if case.survey.variety and case.survey.variety <= {0.0, 1.0}:
            spelling |= _digits_as_answers(case.survey, spelling)
        return self._text(case.name).distinct.labels(spelling)

    def _cells(self, name: str) -> Any:
        return self.frame.cells(name)

    def _text(self, name: str) -> Text:
        if name not in self._texts:
            self._texts[name] = Text(name, self._cells(name), self.options)
        return self._texts[name]

    def _survey(self, name: str) -> Survey:
        if self.whole is not None and name in self.whole:
            return self.whole[name]
        if name not in self._surveys:
            self._surveys[name] = self._text(name).survey(self.places)
        return self._surveys[name]

    def _case(self, name: str) -> Case:
        names = self.frame.names if self.whole is None else self.whole
        return Case(
            name,
            self._survey(name),
            self.options,
            self.typed,
            lambda: (self._survey(other) for other in names if self._is_other_text(other, name)),
        )

    def _is_other_text(self, other: str, name: str) -> bool:
        return other != name and (self.whole is not None or self.frame.is_text(other))


def _digits_as_answers(survey: Survey, spelling: dict[str, str | None]) -> dict[str, str | None]:
    """Spell 1 and 0 as the column's yes and no, if those are its only words."""
    levels = {level for word in survey.words if (level := spelling.get(word, word))}
    if any(truth(level) is None or len(level) == 1 for level in levels):
        return {}
    return {str(int(bool(truth(level)))): level for level in levels}
