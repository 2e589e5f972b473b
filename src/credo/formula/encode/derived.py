"""A table with the columns that a formula derives from it."""

from collections.abc import Iterable, Sequence
from weakref import WeakKeyDictionary

import numpy as np

from credo.data.columns import Column, Labels, Numbers, as_decimals, label_of, match_levels, truth
from credo.data.parsing.typed import numbers_as_labels
from credo.data.table import Table
from credo.errors import DataError, quoted
from credo.formula.parse.arithmetic import CALENDAR, OPERATORS, fixed_value, require_quoted_dates
from credo.formula.parse.derived import compared, compares_text
from credo.formula.parse.syntax import Expression
from credo.formula.parse.terms import columns_of
from credo.numerics.arrays import Flags, Floats

OTHER = "(other)"
"""The level that stands for all those that are not named."""

_WEEKDAYS = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday"
_MONTHS = "January February March April May June July August September October November December"
_CALENDAR_LEVELS = {
    "weekday": tuple(_WEEKDAYS.split()),
    "month": tuple(_MONTHS.split()),
    "hour": tuple(map(str, range(24))),
}
_MILLISECONDS_A_DAY = 86_400_000

_computed: WeakKeyDictionary[Table, dict[str, Numbers]] = WeakKeyDictionary()


class DerivedTable:
    """Gives ``derived`` columns as a table gives its own. A blank in a source stays blank.

    ``lumps`` has the levels that each call of lump keeps, once they are known.
    """

    def __init__(
        self,
        table: Table,
        derived: Iterable[tuple[str, Expression]],
        lumps: Iterable[tuple[str, tuple[str, ...]]] = (),
    ) -> None:
        self.table, self._lumps = table, dict(lumps)
        # A derived column that has been given a value is one of the table's.
        self._derived = {name: node for name, node in derived if name not in table.names}

    def column(self, name: str) -> Column:
        if (node := self._derived.get(name)) is None:
            return self.table.column(name)
        return self.labels(name) if node.calls(*CALENDAR, "lump") else self.numbers(name)

    def numbers(self, name: str) -> Numbers:
        if (node := self._derived.get(name)) is None:
            return self.table.numbers(name)
        computed = _computed.setdefault(self.table, {})
        if name not in computed:
            computed[name] = Numbers(self._compute(node))
        return computed[name]

    def labels(self, name: str, known: Sequence[str] = ()) -> Labels:
        if (node := self._derived.get(name)) is None:
            return self.table.labels(name, known)
        if node.calls("lump"):
            kept = self._lumps.get(name, ())
            return _lumped(self.labels(node.parts[0].word, kept), kept)
        if not node.calls(*CALENDAR):
            return numbers_as_labels(self.numbers(name))
        codes = np.nan_to_num(self.numbers(name).values - (node.word != "hour"), nan=-1)
        return Labels(codes.astype(np.int32), _CALENDAR_LEVELS[node.word], declared=True)

    def kind(self, name: str) -> str:
        """Whether a column holds text, dates or numbers. A lump is as its source is."""
        if (node := self._derived.get(name)) and node.calls("lump"):
            return self.kind(node.parts[0].word)
        try:
            column = self.column(name)
        except DataError:  # Numbers mixed with text are refused as a column, but make sound labels.
            return "text"
        return "text" if isinstance(column, Labels) else "dates" if column.dated else "numbers"

    def values(self, node: Expression) -> Floats:
        """A bound or a comparison in every row. It may be infinite, and is NaN for a blank."""
        for part in node.walk():
            require_quoted_dates(part, lambda name: self.numbers(name).dated)
        columns = {name: as_decimals(self.numbers(name).values) for name in columns_of([node])}
        blank = np.any([np.zeros(self.table.rows, bool), *map(np.isnan, columns.values())], axis=0)
        values = np.where(blank, np.nan, fixed_value(node, columns))
        self.refuse(np.isnan(values) & ~blank, f"{quoted([node.text])} has no value")
        return values

    def refuse(
        self, wrong: Flags, fault: str, way_out: str = "Correct or remove that row."
    ) -> None:
        """Raise an error for the first row that is ``wrong``."""
        if wrong.any():
            raise DataError(f"{fault} in {self.table.place(int(wrong.argmax()))}. {way_out}")

    def _compute(self, node: Expression) -> Floats:
        if node.calls("lump"):
            raise DataError(f"{quoted([node.text])} is a factor, and cannot be used as a number.")
        if node.calls(*CALENDAR):
            return self._calendar(node.word, node.parts[0].word)
        if node.calls("interval"):
            return self._midpoints(node)
        return self._comparison(node) if compares_text(node) else self.values(node)

    def _calendar(self, part: str, name: str) -> Floats:
        """Weekdays count from Monday as 1, months from 1 and hours from 0."""
        column = self.numbers(name)
        blank, days = column.missing, np.nan_to_num(self._clock(name))
        time_of_day = part == "hour" and ((days >= 0) & (days < 1)).all()
        if not (column.dated or time_of_day or blank.all()):
            raise DataError(
                f"{part}(...) needs dates, but {quoted([name])} holds plain numbers. Write them "
                f"like 2024-01-31 14:30, or if they are already {part}s, use C({name[:60]})."
            )
        ticks = np.round(days * _MILLISECONDS_A_DAY).astype(np.int64)
        if part == "month":
            values = ticks.astype("datetime64[ms]").astype("datetime64[M]").astype(int) % 12 + 1
        elif part == "weekday":
            values = (ticks // _MILLISECONDS_A_DAY + 3) % 7 + 1  # 1970 began on a Thursday.
        else:
            values = ticks // 3_600_000 % 24
        return np.where(blank, np.nan, values)

    def _clock(self, name: str) -> Floats:
        """Days since 1970 by the column's own time zone."""
        return self.numbers(name).values if name in self._derived else self.table.clock(name)

    def _midpoints(self, call: Expression) -> Floats:
        """The middle of each interval, or its one finite end."""
        low, high = map(self.values, call.parts)
        shown = [quoted([part.text]) for part in call.parts]
        self.refuse(low > high, f"{shown[0]} is above {shown[1]}", "Swap or correct them.")
        ends = [np.where(np.isfinite(end), end, np.nan) for end in (low, high)]
        self.refuse((low == np.inf) | (high == -np.inf), f"{quoted([call.text])} is infinite")
        return np.asarray(0.5 * np.fmin(*ends) + 0.5 * np.fmax(*ends))

    def _comparison(self, node: Expression) -> Floats:
        (name, text), operator = compared(node), node.operators[0]
        if self.kind(name) == "dates":
            column, date = self.numbers(name), _days(text, name)
            sides = [date if part.kind == "text" else self._clock(name) for part in node.parts]
            return np.where(column.missing, np.nan, OPERATORS[operator](*sides))
        labels = self.labels(name)
        if operator not in ("==", "!=") and not labels.missing.all():
            raise DataError(
                f'{quoted([name])} holds no dates, so it can be compared with text only by "==" '
                'and "!=". Write a number without quotes.'
            )
        same = self._levels_like(name, labels, label_of(text))
        return np.append(np.equal(same, operator == "=="), np.nan)[labels.codes]

    def _levels_like(self, name: str, labels: Labels, text: str) -> list[bool]:
        """Which levels are the text. One that differs only in letter case is a question."""
        rule = None if name in self._derived else self.table.convention(name).case
        if truth(text) is not None and len(text) > 1 and text.isalpha():
            return [truth(level) == truth(text) for level in labels.levels]
        alike = [level.casefold() == text.casefold() for level in labels.levels]
        if rule == "merge":
            return alike
        if any(alike) and text not in labels.levels and rule is None and not labels.declared:
            raise DataError(
                f"{quoted([name])} holds {quoted([labels.levels[alike.index(True)]])}, but the "
                f"formula has {quoted([text])}. Spell them alike."
            )
        return [level == text for level in labels.levels]


def _days(text: str, name: str) -> float:
    try:
        return float(np.datetime64(text, "ms").astype(np.int64) / _MILLISECONDS_A_DAY)
    except ValueError:
        raise DataError(
            f"{quoted([name])} holds dates, so compare it with one such as '2024-01-31', not "
            f"with {quoted([text])}."
        ) from None


def _lumped(labels: Labels, kept: tuple[str, ...]) -> Labels:
    if OTHER not in kept:
        return labels
    places, _ = match_levels(labels, kept)
    codes = np.where((places < 0) & ~labels.missing, np.int32(kept.index(OTHER)), places)
    return Labels(codes, kept, declared=True)
