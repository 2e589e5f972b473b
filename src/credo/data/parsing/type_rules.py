"""Decide from its profile what a text column holds, or say why that cannot be told."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import filterfalse, islice

from credo.data.columns import folded, truth
from credo.data.frames import RECORDS, SHEET
from credo.data.options import DATE_ORDERS, Convention, Options, option
from credo.data.parsing import missing
from credo.data.parsing.profile import MANY, MARKS, ColumnProfile, ShownCell
from credo.errors import DataError, quoted

_BAND = re.compile(r"[<>≤≥]=? ?\d+|\d+ ?(\+|[-–] ?\d+|or (more|less|fewer|over)|to \d+)")
_MEASURED = re.compile(
    r"(?!\d{4} [A-Z])[<>~]?-?\d[\d.,:]* ?[^\W\d]{0,7}[°/²³]?[^\W\d]{0,3}"
    r"|-?([A-Z]{1,2}\$ ?-?\d[\d.,]*|[A-Z]{3} -?\d[\d.,]*[.,]\d\d|'-?\d*[.,]\d+)"
)
_DATED = re.compile(
    r"\d\d?\.?[- ](de )?[^\W\d]{3,10}\.?[- ](de )?(19|20)\d\d|\d{8}T\d{4,6}Z?"
    r"|\d\d?-(Jan|Feb|Ma[ry]|Apr|Ju[nl]|Aug|Sep|Oct|Nov|Dec)"
    r"|(?=.*\b(19|20)\d\d\b)\S+( \S+){0,3}[ T]\d\d?:\d\d\S*( \S+){0,2}"
)
_FIGURES = re.compile(r"[0-9]{1,2}([./]) ?[0-9]")
_UNUSUAL_ORDERS = {".": ("month-first", "year-first"), "/": ("year-first",)}
_ANSWERS = frozenset(["yes", "no", "true", "false"])


@dataclass(frozen=True)
class TypeRules:
    """A text column that is to be judged."""

    name: str
    profile: ColumnProfile
    options: Options
    saved: Convention
    separator: str | None
    """None if the source has types of its own, so that its text is text on purpose."""
    others: Callable[[], Iterable[ColumnProfile]]
    """The profiles of the table's other text columns, which are made only if needed."""

    def style(self, as_numbers: bool = False) -> str | None:
        """The style in which to read the column as numbers or dates, or None for a factor.

        ``as_numbers`` says that what could be numbers or codes is numbers.
        """
        profile, strays = self.profile, self._strays(self.profile)
        self._refuse_uncalculated()
        if not profile.counts["value"]:
            if not strays and not any(word.isupper() and self._typed for word in profile.words):
                return MARKS[0]
            self._refuse_measurements(strays)
            return None
        if strays:
            self._refuse_strays(strays)
            return None
        orders, marks = self._possible_orders(), list(filter(profile.fits, MARKS))
        if orders and not (marks and self.saved.dated is False):
            return self._date_order(orders)
        if not marks:
            best = self._likeliest_style()
            odd = profile.examples.get(("misfit", best), profile.examples["value",])
            raise self._stray(odd, best, "is written another way")
        if self._are_codes() and (self._typed or not as_numbers):
            return None
        self._refuse_mixed_units()
        mark = self._decimal_mark(marks)
        if not as_numbers:
            self._refuse_foreign_mark(mark)
        return mark

    def style_of_levels(self) -> str | None:
        """The style that orders and spells the column's values as levels, if they are values."""
        with suppress(DataError):
            rules = replace(self, saved=self.saved._replace(dated=None))
            if self.profile.counts["value"] and (style := rules.style(as_numbers=True)):
                self._refuse_foreign_mark(style)
                return style
        return None

    def convention(self, listed: tuple[str, ...]) -> Convention:
        """What new rows need in order to be read as these are. The ``listed`` words are missing."""
        with suppress(DataError):
            if self.profile.counts["value"] and (style := self.style(as_numbers=True)):
                gaps = tuple(sorted({*listed, *self.profile.words.keys() & missing.SELDOM}))
                styles = MARKS if style in MARKS else DATE_ORDERS
                shown = not all(map(self.profile.fits, styles)) or bool(self._dispute(list(styles)))
                if style not in MARKS:
                    return Convention(None, style if shown else None, gaps, dated=True)
                # Between commas, plain numbers have a point whatever their writer's habit.
                shown = shown and (self.separator != "," or "dressed" in self.profile.traits)
                return Convention(
                    style if shown or self.options.decimal else None, None, gaps, dated=False
                )
        return Convention(missing=listed, case=self.options.case)

    @property
    def _typed(self) -> bool:
        return self.separator is None

    def spelling(self, known: Sequence[str] = ()) -> dict[str, str | None]:
        """The words of a factor that change: to None if missing, or to another spelling.

        ``known`` levels never change, and words that merge with one take its spelling.
        """
        self._refuse_uncalculated()
        if known:
            return self._spelling_beside(known)
        profile, typed = self.profile, self._typed
        gaps = missing.missing_among_levels(self.name, profile, self.options, typed, self._habitual)
        counts = {word: count for word, count in profile.words.items() if word not in gaps}
        spelling: dict[str, str | None] = dict.fromkeys(gaps)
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
        levels = {str(spelling.get(word, word)) for word in counts}
        if profile.variety <= {0, 1} and all(
            truth(each) is not None and each[1:] for each in levels
        ):
            spelling |= {str(int(bool(truth(level)))): level for level in levels}
        return spelling

    def _spelling_beside(self, known: Sequence[str]) -> dict[str, str | None]:
        if not (unseen := sorted(self.profile.words.keys() - set(known))):
            return {}
        forms = Counter(folds := list(map(folded, known)))
        # A lone level is an event that the user typed, and its caller matches that in any case.
        merging = self.options.case == "merge" or (not self.options.case and len(known) > 1)
        pairs = zip(folds, known, strict=True)
        usual = {fold: level for fold, level in pairs if merging and forms[fold] == 1}
        answers = _all_answers(known)
        spelling: dict[str, str | None] = {}
        for word in unseen:
            level = None if missing.is_marker(word, self.options) else usual.get(folded(word), word)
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
            f"they are different, pass {option('case', 'keep')}.{framed * self._typed}"
        )

    def _strays(self, profile: ColumnProfile) -> list[str]:
        return [
            word
            for word in profile.words
            if not missing.missing_among_values(word, profile, self.options)
            and not (missing.is_infinity(word) or word in self.saved.missing)
        ]

    def _valued_others(self) -> Iterator[ColumnProfile]:
        return (each for each in self.others() if each.counts["value"] and not self._strays(each))

    def _habitual(self, word: str) -> bool:
        return any(word in other.words for other in self._valued_others())

    def _word(self, word: str) -> ShownCell:
        return self.profile.examples.get(("word", word), ShownCell(word, "some rows"))

    def _likeliest_style(self) -> str:
        return max((*MARKS, *DATE_ORDERS), key=self.profile.counts.__getitem__)

    def _refuse_uncalculated(self) -> None:
        if missing.UNCALCULATED in self.profile.words:
            raise DataError(
                f"{quoted([self.name])} has formulas that were never calculated, as in "
                f"{self._word(missing.UNCALCULATED).place}, so the workbook holds no values for "
                "them. Open it in a spreadsheet program, and save it again."
            )

    def _refuse_strays(self, strays: list[str]) -> None:
        profile = self.profile
        counts = [profile.words[word] for word in strays]
        varied = len(profile.variety) > MANY
        if not varied and min(counts) > 1 and all(map(_BAND.fullmatch, strays)):
            return
        words = sum(counts) + profile.counts["unlisted"]
        if profile.counts["value"] >= words or (varied and len(strays) <= 3):
            raise self._stray(self._word(strays[0]), self._likeliest_style(), "is not one")
        self._refuse_measurements(strays)

    def _refuse_measurements(self, strays: list[str]) -> None:
        """Refuse the likes of "12.5 kg" or "5. Mai 2024", which would make a level of each."""
        if len(strays) <= MANY or max(map(len, strays)) > 40:
            return
        first = self._word(strays[0])
        if _nearly_all(_DATED, strays):
            raise DataError(
                f"{quoted([self.name])} holds dates, but Credo cannot read {first}. Write them "
                f"like 2024-01-31 or 2024-01-31 14:30. {self._as_factor}"
            )
        if _nearly_all(_MEASURED, strays):
            raise self._stray(first, MARKS[0], "is not a plain one")

    @property
    def _as_factor(self) -> str:
        return f"If the column is a factor, write C({self.name}) in a formula."

    def _stray(self, cell: ShownCell, style: str, fault: str) -> DataError:
        return DataError(
            f"{quoted([self.name])} holds {'numbers' if style in MARKS else 'dates'}, but {cell} "
            f"{fault}. Correct that cell, or if it means a missing value, pass "
            f"{option('missing', cell.text[:60])}. {self._as_factor}"
        )

    def _are_codes(self) -> bool:
        """Whether text that reads as numbers is meant as levels, as 08163 is."""
        traits = self.profile.traits
        if self._typed and not (self.profile.words or "dressed" in traits):
            return len(self.profile.variety) <= MANY or "fractions" not in traits
        return "padded" in traits and "fractions" not in traits and not self._typed

    def _refuse_mixed_units(self) -> None:
        units = self.profile.found("unit")
        shown = [cell for (unit,), cell in units.items() if unit or ("%",) in units]
        if len(shown) > 1:
            raise DataError(
                f"{quoted([self.name])} mixes units: it holds {shown[0]} and {shown[1]}. Write "
                "every number in one unit."
            )

    def _refuse_foreign_mark(self, mark: str) -> None:
        """Ask about "1,3" in a table of decimal points, where it may be a list of two answers."""
        usual = "," if self.separator == ";" else "."
        if mark not in MARKS or self.profile.fits(usual) or self.options.decimal:
            return
        delimited = self.separator not in (None, SHEET, RECORDS)
        if (
            delimited
            and "fractions" in self.profile.traits
            and self._shown_by_others(list(MARKS)) == usual
        ):
            raise DataError(
                f'{quoted([self.name])} has "{mark}" between digits, but the decimal mark of the '
                f'other columns is "{usual}", so it may hold codes. If it holds numbers, write '
                f"them alike, or write I({self.name}) in a formula. {self._as_factor}"
            )

    def _dispute(self, styles: list[str]) -> ShownCell | None:
        disputes = self.profile.found("dispute").items()
        return next((cell for pair, cell in disputes if set(pair) <= set(styles)), None)

    def _shown_by_others(self, styles: list[str]) -> str | None:
        """The one of ``styles`` that the table's other columns use, if they agree."""
        shown = [set(filter(other.fits, styles)) for other in self._valued_others()]
        used = set(styles).intersection(*filter(None, shown))
        return used.pop() if len(used) == 1 else None

    def _decimal_mark(self, marks: list[str]) -> str:
        if not (cell := self._dispute(marks)):
            return marks[0]
        pointed = "." in cell.text
        if pointed and self.separator == "," and self.saved.decimal != ",":
            return "."
        if shown := self._shown_by_others(marks) or self.saved.decimal:
            return shown
        if self.separator == "," or (pointed and self.separator not in (";", SHEET)):
            return "."
        raise DataError(
            f"{quoted([self.name])} holds {cell}, whose mark may come before decimals or group "
            f"thousands. Name the decimal mark with {option('decimal', ',')} or with "
            f"{option('decimal', '.')}."
        )

    def _possible_orders(self) -> list[str]:
        """Unless the user says so, no month is first with dots, nor a short year with slashes."""
        first = _FIGURES.match(self.profile.examples["value",].text)
        unusual = _UNUSUAL_ORDERS.get(first[1], ()) if first else ()
        chosen = (self.options.dates, self.saved.dates)
        orders = filter(self.profile.fits, DATE_ORDERS)
        return [order for order in orders if order in chosen or order not in unusual]

    def _date_order(self, orders: list[str]) -> str:
        if "yearless" in self.profile.traits and not (self.options.dates or self.saved.dated):
            raise DataError(
                f"{quoted([self.name])} holds {self.profile.examples['value',]}, whose number may "
                f"be a year or a day. For months and years, pass {option('dates', 'month-first')}. "
                f"For days, add their years. {self._as_factor}"
            )
        if not (cell := self._dispute(orders)):
            return orders[0]
        if (shown := self._shown_by_others(orders) or self.saved.dates) in orders:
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
