"""The distinct cells of a text column, without a step of Python for each if they are many."""

import re
from collections.abc import Callable, Collection, Mapping
from functools import cached_property

import numpy as np
import polars as pl

from credo.data.cells import PROBE
from credo.data.columns import Coded, Codes, Labels, coded, label_of, labelled, normalised, recode
from credo.data.parsing.typed import cast_into, codes_of
from credo.numerics.arrays import Integers

FEW_CELLS = 1000
"""Up to this many cells, a Python loop beats the fixed cost of a call to Polars."""

_NOT_PLAIN_ASCII = r"[^ -~]|^ | $|  "


def folded(word: str) -> str:
    """What a word shares with those that differ only in case, a final stop or their letters' form.

    >>> folded("Ｓt.") == folded("ST")
    True
    """
    return normalised("NFKC", word).casefold().removesuffix(".")


class Distinct:
    """Distinct cells in the order in which they first appear. A cell's *word* is its ``label_of``.

    ``codes`` holds each row's position among them, or -1 if it is null.
    """

    def __init__(self, cells: pl.Series | Coded) -> None:
        if not isinstance(cells, Coded) and len(cells) <= FEW_CELLS:
            cells = coded(cells.to_list())
        if isinstance(cells, Coded):
            self.codes, self.texts, self.size = cells.codes, cells.texts, len(cells.texts)
        else:
            self.codes, self.series = _coded(cells)
            self.size = len(self.series)

    @cached_property
    def texts(self) -> list[str]:
        """The distinct cells."""
        return self.series.to_list()

    @cached_property
    def series(self) -> pl.Series:
        """The same, as a series."""
        return pl.Series(self.texts, dtype=pl.String)

    @cached_property
    def counts(self) -> Integers:
        """The rows that hold each."""
        codes = self.codes[self.codes >= 0] if self.nulls else self.codes
        return np.bincount(codes, minlength=self.size)

    @cached_property
    def nulls(self) -> int:
        """The rows that hold none."""
        return int(np.count_nonzero(self.codes < 0))

    def first_row(self, code: int) -> int:
        """Where a cell first appears."""
        return int((self.codes == code).argmax())

    def any_match(self, pattern: re.Pattern[str], length: int) -> bool:
        """Whether some cell starts with a pattern, of which Python sees only ``length`` letters."""
        if self.size <= FEW_CELLS:
            return any(pattern.match(text[:length]) for text in self.texts)
        return self.series.str.contains(f"^(?:{pattern.pattern})").any()

    def words(self, first: int, wanted: Collection[str]) -> dict[int, str]:
        """By code, the ``first`` words, the ``wanted`` ones, and those that fold alike."""
        if self.size <= first:
            return dict(enumerate(map(label_of, self.texts)))
        plain = self._words.str.to_lowercase().str.strip_suffix(".")
        keys = self._mended(plain, self._words, folded).hash().to_numpy()
        ordered = np.sort(keys)
        shared = pl.Series(ordered[1:][ordered[1:] == ordered[:-1]])
        notable = pl.Series(keys).is_in(shared.implode()) | self._words.is_in(list(wanted))
        codes = np.union1d(np.arange(first), notable.arg_true().to_numpy())
        return dict(zip(codes.tolist(), self._words.gather(codes).to_list(), strict=True))

    def labels(self, spelling: Mapping[str, str | None]) -> Labels:
        """The words as sorted levels, of which ``spelling`` renames some and makes some missing."""
        if self.size <= FEW_CELLS:
            words = map(label_of, self.texts)
            return labelled(self.codes, [spelling.get(word, word) or None for word in words])
        changes = {**spelling, "": None}
        spelled = self._words.clone()
        changed = spelled.is_in(list(changes)).arg_true()
        spelled.scatter(changed, [changes[word] for word in spelled.gather(changed)])
        # Polars sorts text several times as fast as it finds the order that sorts it.
        codes, levels = _coded(pl.concat([spelled.sort(), spelled]))
        return Labels(recode(self.codes, codes[self.size :]), tuple(levels.to_list()))

    @cached_property
    def _words(self) -> pl.Series:
        return self._mended(self.series, self.series, label_of)

    @cached_property
    def _unusual(self) -> pl.Series:
        return self.series.str.contains(_NOT_PLAIN_ASCII).arg_true()

    def _mended(self, plain: pl.Series, given: pl.Series, rule: Callable[[str], str]) -> pl.Series:
        """``rule`` on each ``given`` text. For tidy ASCII, the result is already in ``plain``."""
        if self._unusual.is_empty():
            return plain
        return plain.clone().scatter(self._unusual, list(map(rule, given.gather(self._unusual))))


def _coded(cells: pl.Series) -> tuple[Codes, pl.Series]:
    """Each cell's position among the distinct ones, and those."""
    early = [cell for cell in dict.fromkeys(cells.head(PROBE).to_list()) if cell is not None]
    distinct = pl.Series(early, dtype=pl.String)
    if 2 * len(early) < PROBE:
        codes, unknown = _positions(cells, distinct)
        if not unknown:
            return codes, distinct
    if cells.sample(FEW_CELLS, seed=0, with_replacement=True).n_unique() < FEW_CELLS * 0.9:
        distinct = cells.unique(maintain_order=True).drop_nulls()
        return _positions(cells, distinct)[0], distinct
    first = _first_rows(cells)
    new = (first == np.arange(len(cells))) & cells.is_not_null().to_numpy()
    codes = np.where(new, np.cumsum(new, dtype=np.int32) - 1, -1)
    return codes.take(first), cells.filter(new)


def _positions(cells: pl.Series, known: pl.Series) -> tuple[Codes, int]:
    """Each cell's position among the ``known``, and how many other texts there are."""
    codes, kind = np.empty(len(cells), dtype=np.int32), pl.Enum(known)
    return codes, cast_into(codes, cells, lambda piece: piece.cast(kind, strict=False), codes_of)


def _first_rows(cells: pl.Series) -> Integers:
    """The first row that holds each row's text.

    A hash table of many texts outgrows the processor's cache, so this sorts instead: numbers whose
    upper bits are a hash of the text, and whose lower bits are its row.
    """
    size = len(cells)
    low = np.uint64((1 << size.bit_length()) - 1)
    keys = cells.hash().to_numpy() & ~low
    keys |= np.arange(size, dtype=np.uint64)
    keys.sort()
    rows = (keys & low).view(np.int64)
    starts = np.flatnonzero(np.append(True, keys[1:] ^ keys[:-1] > low))
    first = np.empty(size, dtype=np.int64)
    first[rows] = rows[starts].repeat(np.diff(starts, append=size))
    if len(clashes := cells.ne_missing(cells.gather(first)).arg_true().to_numpy()):
        first[clashes] = clashes[_first_rows(cells.gather(clashes))]
    return first
