"""What a column of text holds, in a form that merges over chunks."""

from collections import Counter
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple, TypeVar

MANY = 20
"""More distinct values than this look like measurements, and no longer like categories."""

MOST_WORDS = 20_000
"""The distinct words that a survey of chunks lists. It only counts the rest."""

Key = TypeVar("Key")
Value = TypeVar("Value")


class Cell(NamedTuple):
    """A cell to show in a message."""

    text: str
    place: str

    def __str__(self) -> str:
        return f'"{self.text[:60]}" in {self.place}'


@dataclass(frozen=True)
class Survey:
    """The evidence on a column's kind.

    A *style* is a decimal mark or an order of day, month and year. A *value* is a cell that some
    style can read, and a *word* is any other cell that is not blank.
    """

    words: Counter[str]
    blanks: int = 0
    unlisted: int = 0
    """Cells whose words are not listed."""
    places: dict[str, str] = field(default_factory=dict)
    """Where the first words are first found."""
    values: int = 0
    variety: frozenset[float] = frozenset()
    """Distinct values, until there are more than ``MANY``."""
    readable: Counter[str] = field(default_factory=Counter)
    """How many values each style reads."""
    misfits: dict[str, Cell] = field(default_factory=dict)
    """The first value that each style cannot read."""
    disputes: dict[tuple[str, str], Cell] = field(default_factory=dict)
    """The first cell to which two styles give different values."""
    units: dict[str, Cell] = field(default_factory=dict)
    """The first value with each currency or per cent sign, or with none."""
    fractions: bool = False
    dressed: bool = False
    """Whether some value is more than a plain number."""
    verbatim: bool = False
    """Whether some value would lose by conversion: a leading zero, a long id or a time zone."""

    def merge(self, later: "Survey") -> "Survey":
        """The survey of these rows followed by those of ``later``."""
        words = self.words + later.words
        listed = Counter(dict(islice(words.items(), MOST_WORDS)))
        return Survey(
            words=listed,
            blanks=self.blanks + later.blanks,
            unlisted=self.unlisted + later.unlisted + words.total() - listed.total(),
            places=dict(islice(_earliest(self.places, later.places).items(), 10 * MANY)),
            values=self.values + later.values,
            variety=self.variety if len(self.variety) > MANY else self.variety | later.variety,
            readable=self.readable + later.readable,
            misfits=_earliest(self.misfits, later.misfits),
            disputes=_earliest(self.disputes, later.disputes),
            units=_earliest(self.units, later.units),
            fractions=self.fractions or later.fractions,
            dressed=self.dressed or later.dressed,
            verbatim=self.verbatim or later.verbatim,
        )


def _earliest(first: dict[Key, Value], later: dict[Key, Value]) -> dict[Key, Value]:
    return first | later | first
