"""Decide from a survey what a text column holds, or say why that cannot be told."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import filterfalse, islice

from credo.data.columns import truth
from credo.data.options import DATE_ORDERS, Options, option
from credo.data.parsing.distinct import folded
from credo.data.parsing.missing import is_marker, missing_among_levels, missing_among_values
from credo.data.parsing.numerals import MARKS
from credo.data.parsing.profile import MANY, Cell, Survey
from credo.data.parsing.text import is_infinity
from credo.errors import DataError, quoted

_BAND = re.compile(r"[<>≤≥]=? ?\d+|\d+ ?(\+|[-–] ?\d+|or (more|less|fewer|over)|to \d+)")
_MEASURED = re.compile(
    r"(?!\d{4} [A-Z])[<>~]?-?\d[\d.,:]* ?[^\W\d]{0,7}[°/²³]?[^\W\d]{0,3}"
    r"|-?([A-Z]{1,2}\$ ?-?\d[\d.,]*|[A-Z]{3} -?\d[\d.,]*[.,]\d\d|'-?\d*[.,]\d+)"
)
_DATED = re.compile(
    r"\d\d?\.?[- ](de )?[^\W\d]{3,10}\.?[- ](de )?(19|20)\d\d|\d{8}T\d{4,6}Z?"
    r"|(Jan|Feb|Ma[ry]|Apr|Ju[nl]|Aug|Sep|Oct|Nov|Dec)-\d\d"
    r"|(?=.*\b(19|20)\d\d\b)\S+( \S+){0,3}[ T]\d\d?:\d\d\S*( \S+){0,2}"
)
_ANSWERS = frozenset(["yes", "no", "true", "false"])


@dataclass(frozen=True)
class Case:
    """A text column that is to be judged."""

    name: str
    survey: Survey
    options: Options
    typed: bool
    """Whether the source has types of its own, so that its text is text on purpose."""
    others: Callable[[], Iterable[Survey]]
    """The surveys of the table's other text columns, which are made only if needed."""

    def style(self) -> str | None:
        """The style in which to read the column as numbers or dates, or None for a factor."""
        survey = self.survey
        strays = self._strays(survey)
        if not survey.values:
            if not strays and not any(word.isupper() and self.typed for word in survey.words):
                return MARKS[0]
            self._refuse_measurements(strays)
            return None
        if strays:
            self._refuse_strays(strays)
            return None
        styles = [style for style in (*DATE_ORDERS, *MARKS) if style not in survey.misfits]
        if not styles:
            best, _ = survey.readable.most_common(1)[0]
            raise self._stray(survey.misfits[best], best, "is written another way")
        if styles[0] in DATE_ORDERS:
            return self._date_order([style for style in styles if style in DATE_ORDERS])
        if self.typed and self._coded():
            return None
        self._refuse_mixed_units()
        return self._decimal_mark(styles)

    def spelling(self, known: Sequence[str] = ()) -> dict[str, str | None]:
        """The words of a factor that change: to None if missing, or to another spelling.

        ``known`` levels never change, and words that merge with one take its spelling.
        """
        if known:
            return self._spelling_beside(known)
        survey = self.survey
        missing = missing_among_levels(self.name, survey, self.options, self.typed, self._habitual)
        counts = {word: count for word, count in survey.words.items() if word not in missing}
        spelling: dict[str, str | None] = dict.fromkeys(missing)
        if self.options.case == "keep":
            return spelling
        answers = _all_answers(counts)
        groups: dict[object, list[str]] = defaultdict(list)
        for word in counts:
            groups[truth(word) if answers else folded(word)].append(word)
        for key, alike in groups.items():
            if len(alike) > 1 and not (answers or key in _ANSWERS or self.options.case):
                raise self._twins(alike, f"{quoted([self.name])} has")
            if len(alike) > 1 or answers:
                usual = max(alike, key=lambda word: (counts[word], -len(word), word))
                usual = usual.lower() if usual.lower() in {"true", "false"} else usual
                spelling.update(dict.fromkeys(alike, usual))
        if answers and len(groups) == 2:
            no, yes = (str(spelling[groups[answer][0]]) for answer in (False, True))
            if yes < no:  # Levels are sorted, and no must come first.
                spelling.update({word: "yes" if truth(word) else "no" for word in counts})
        return spelling

    def _spelling_beside(self, known: Sequence[str]) -> dict[str, str | None]:
        if not (unseen := sorted(self.survey.words.keys() - set(known))):
            return {}
        forms = Counter(map(folded, known))
        # A lone level is an event that the user typed, and its caller matches that in any case.
        merging = (
            known if self.options.case == "merge" or (not self.options.case and known[1:]) else ()
        )
        usual = {folded(level): level for level in merging if forms[folded(level)] == 1}
        answers = _all_answers(known)
        spelling: dict[str, str | None] = {}
        for word in unseen:
            level = None if is_marker(word, self.options) else usual.get(folded(word), word)
            settled = self.options.case or answers or folded(word) in _ANSWERS
            if level and level != word and not settled:
                raise self._twins([word, level], f"{quoted([self.name])} and the model have")
            spelling[word] = level
        return spelling

    def _twins(self, alike: list[str], subject: str) -> DataError:
        cased = len(set(map(str.casefold, alike))) == 1
        framed = " In a frame, spell them alike, or give the column a categorical type."
        return DataError(
            f"{subject} levels that differ only in "
            f"{'letter case' if cased else 'a final stop or the form of their letters'}: "
            f"{quoted(sorted(alike))}. If they are the same, pass {option('case', 'merge')}. If "
            f"they are different, pass {option('case', 'keep')}.{framed * self.typed}"
        )

    def _strays(self, survey: Survey) -> list[str]:
        return [
            word
            for word in survey.words
            if not missing_among_values(word, survey, self.options) and not is_infinity(word)
        ]

    def _valued_others(self) -> Iterator[Survey]:
        return (other for other in self.others() if other.values and not self._strays(other))

    def _habitual(self, word: str) -> bool:
        return any(word in other.words for other in self._valued_others())

    def _refuse_strays(self, strays: list[str]) -> None:
        survey = self.survey
        counts = [survey.words[word] for word in strays]
        varied = len(survey.variety) > MANY
        if not varied and min(counts) > 1 and all(map(_BAND.fullmatch, strays)):
            return
        if survey.values >= sum(counts) + survey.unlisted or (varied and len(strays) <= 3):
            best, _ = survey.readable.most_common(1)[0]
            cell = Cell(strays[0], survey.places.get(strays[0], "some rows"))
            raise self._stray(cell, best, "is not one")
        self._refuse_measurements(strays)

    def _refuse_measurements(self, strays: list[str]) -> None:
        """Refuse the likes of "12.5 kg" or "5. Mai 2024", which would make a level of each."""
        if len(strays) <= MANY or max(map(len, strays)) > 40:
            return
        cell = Cell(strays[0], self.survey.places.get(strays[0], "some rows"))
        if _nearly_all(_DATED, strays):
            raise DataError(
                f"{quoted([self.name])} holds dates, but Credo cannot read {cell}. Write them like "
                f"2024-01-31 or 2024-01-31 14:30. If the column is a factor, write C({self.name}) "
                "in a formula."
            )
        if _nearly_all(_MEASURED, strays):
            raise self._stray(cell, MARKS[0], "is not a plain one")

    def _stray(self, cell: Cell, style: str, fault: str) -> DataError:
        return DataError(
            f"{quoted([self.name])} holds {'numbers' if style in MARKS else 'dates'}, but {cell} "
            f"{fault}. Correct that cell, or if it means a missing value, pass "
            f"{option('missing', cell.text[:60])}. If the column is a factor, write "
            f"C({self.name}) in a formula."
        )

    def _coded(self) -> bool:
        """Whether a frame's text, which reads as numbers, is meant as levels."""
        survey = self.survey
        if survey.words or survey.dressed:
            return False
        return len(survey.variety) <= MANY or not survey.fractions

    def _refuse_mixed_units(self) -> None:
        units = self.survey.units
        shown = [cell for unit, cell in units.items() if unit or "%" in units]
        if len(shown) > 1:
            raise DataError(
                f"{quoted([self.name])} mixes units: it holds {shown[0]} and {shown[1]}. Write "
                "every number in one unit."
            )

    def _dispute(self, styles: list[str]) -> Cell | None:
        disputes = self.survey.disputes.items()
        return next((cell for pair, cell in disputes if set(pair) <= set(styles)), None)

    def _shown_by_others(self, styles: list[str]) -> str | None:
        """The one of ``styles`` that the table's other columns use, if they agree."""
        used = set(styles)
        for other in self._valued_others():
            used &= (set(styles) - other.misfits.keys()) or used
        return used.pop() if len(used) == 1 else None

    def _decimal_mark(self, marks: list[str]) -> str:
        if not (cell := self._dispute(marks)):
            return marks[0]
        separator, pointed = self.options.separator, "." in cell.text
        if pointed and separator == ",":
            return "."
        if shown := self._shown_by_others(marks):
            return shown
        if separator == "," or (pointed and separator != ";"):
            return "."
        raise DataError(
            f"{quoted([self.name])} holds {cell}, whose mark may come before decimals or group "
            f"thousands. Name the decimal mark with {option('decimal', ',')} or with "
            f"{option('decimal', '.')}."
        )

    def _date_order(self, orders: list[str]) -> str:
        if not (cell := self._dispute(orders)):
            return orders[0]
        if shown := self._shown_by_others(orders):
            return shown
        raise DataError(
            f"{quoted([self.name])} holds {cell}, and its dates can be read in more than one "
            f"order. Pass {' or '.join(option('dates', order) for order in orders)}."
        )


def _nearly_all(pattern: re.Pattern[str], words: list[str]) -> bool:
    """Whether at most three words differ from a pattern."""
    return next(islice(filterfalse(pattern.fullmatch, words), 3, None), None) is None


def _all_answers(words: Iterable[str]) -> bool:
    """Whether every word says yes or no. Letters may be alleles or grades, so they need care."""
    if any(truth(word) is None for word in words):
        return False
    letters = {word.casefold() for word in words if len(word) == 1}
    if not (letters <= {"y", "n"} or letters <= {"t", "f"}):
        return False
    return len({truth(word) for word in words}) == 2 or any(len(word) > 1 for word in words)
