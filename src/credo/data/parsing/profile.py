"""What a column of text holds, in a form that merges over chunks."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import islice
from typing import Literal, NamedTuple

MARKS = (".", ",")

MANY = 20
"""More distinct values than this look like measurements, and no longer like categories."""

MOST_WORDS, MOST_SPELLINGS = 20_000, 1000
"""The distinct words and values that a profile of chunks lists."""

Trait = Literal["fractions", "dressed", "padded", "verbatim", "yearless"]
"""Some value is: not whole; more than a plain number; a whole number with leading zeros; changed
by conversion, as a long id or a time zone is; or a month with what may be a day, as Jan-05 is."""


class ShownCell(NamedTuple):
    """A cell to show in a message."""

    text: str
    place: str

    def __str__(self) -> str:
        return f'"{self.text[:60]}" in {self.place}'


@dataclass(frozen=True)
class ColumnProfile:
    """The evidence on a column's kind.

    A *style* is a decimal mark or an order of day, month and year. A *value* is a cell that some
    style can read, and a *word* is any other cell that is not blank.
    """

    words: Counter[str] = field(default_factory=Counter)
    counts: Counter[str] = field(default_factory=Counter)
    """The cells that are "blank", a "value" or an "unlisted" word, and that each style reads."""
    examples: dict[tuple[str, ...], ShownCell] = field(default_factory=dict)
    """The first ("value",); ("word", word); ("misfit", style), which that style cannot read;
    ("dispute", style, other), which they read differently; and ("unit", sign)."""
    traits: frozenset[Trait] = frozenset()
    variety: frozenset[float] = frozenset()
    """Distinct values, until there are more than ``MANY``."""
    spellings: frozenset[str] = frozenset()
    """The values as they are written, until there are more than ``MOST_SPELLINGS``."""

    def fits(self, style: str) -> bool:
        """Whether a style reads every value."""
        return ("misfit", style) not in self.examples

    def found(self, kind: str) -> dict[tuple[str, ...], ShownCell]:
        """The examples of one kind, by the rest of their keys."""
        return {key[1:]: example for key, example in self.examples.items() if key[0] == kind}

    def merge(self, later: "ColumnProfile") -> "ColumnProfile":
        """The profile of these rows followed by those of ``later``."""
        words = self.words + later.words
        listed = Counter(dict(islice(words.items(), MOST_WORDS)))
        crowded = len(self.examples) > 10 * MANY
        examples = {k: v for k, v in later.examples.items() if not (crowded and k[0] == "word")}
        spelled_out = len(self.spellings) > MOST_SPELLINGS
        return ColumnProfile(
            listed,
            self.counts + later.counts + Counter(unlisted=words.total() - listed.total()),
            self.examples | examples | self.examples,
            self.traits | later.traits,
            self.variety if len(self.variety) > MANY else self.variety | later.variety,
            self.spellings if spelled_out else self.spellings | later.spellings,
        )


def merge_profiles(
    first: Mapping[str, ColumnProfile], later: Mapping[str, ColumnProfile]
) -> dict[str, ColumnProfile]:
    """The profiles of each text column over two parts."""
    both = {name: first[name].merge(later[name]) for name in first if name in later}
    return {**first, **later, **both}
