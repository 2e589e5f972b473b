"""The distinct cells of a text column, without a step of Python for each if they are many."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import cached_property

import numpy as np
import polars as pl

from credo.data.columns import Labels, count_codes, folded, label_of, labelled, labels_of, recode
from credo.data.parsing.typed import factorise
from credo.numerics.arrays import Integers

FEW_CELLS = 1000
"""Up to this many cells, a Python loop beats the fixed cost of a call to Polars."""


class DistinctCells:
    """Distinct cells in the order in which they first appear. A cell's *word* is its ``label_of``.

    ``codes`` holds each row's position among them, or -1 if it is null.
    """

    def __init__(self, cells: pl.Series) -> None:
        self.codes, self.series = factorise(cells)
        self.size = len(self.series)

    @cached_property
    def texts(self) -> list[str]:
        """The distinct cells."""
        return self.series.to_list()

    @cached_property
    def counts(self) -> Integers:
        """The rows that hold each."""
        return count_codes(self.codes, self.size)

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
            return dict(enumerate(labels_of(self.texts)))
        plain = self._words.str.to_lowercase().str.strip_suffix(".")
        keys = self._mended(plain, self._words, folded).hash()
        ordered = np.sort(keys.to_numpy())  # Quicker than Polars's is_duplicated.
        shared = pl.Series(ordered[1:][ordered[1:] == ordered[:-1]])
        notable = keys.is_in(shared.implode()) | self._words.is_in(list(wanted))
        codes = np.union1d(np.arange(first), notable.arg_true().to_numpy())
        return dict(zip(codes.tolist(), self._words.gather(codes).to_list(), strict=True))

    def labels(self, spelling: Mapping[str, str | None]) -> Labels:
        """The words as sorted levels, of which ``spelling`` renames some and makes some missing."""
        if self.size <= FEW_CELLS:
            words = labels_of(self.texts)
            return labelled(self.codes, [spelling.get(word, word) or None for word in words])
        changes = {**spelling, "": None}
        changed = self._words.is_in(list(changes)).arg_true()
        spelled = _with(self._words, changed, map(changes.get, self._words.gather(changed)))
        # Polars sorts text several times as fast as it finds the order that sorts it.
        codes, levels = factorise(pl.concat([spelled.sort(), spelled]))
        return Labels(recode(self.codes, codes[self.size :]), tuple(levels.to_list()))

    @cached_property
    def _words(self) -> pl.Series:
        return self._mended(self.series, self.series, label_of)

    @cached_property
    def _unusual(self) -> pl.Series:
        return self.series.str.contains(r"[^ -~]|^ | $|  ").arg_true()

    def _mended(self, plain: pl.Series, given: pl.Series, rule: Callable[[str], str]) -> pl.Series:
        """``rule`` on each ``given`` text. For tidy ASCII, the result is already in ``plain``."""
        return _with(plain, self._unusual, map(rule, given.gather(self._unusual)))


def _with(cells: pl.Series, rows: pl.Series, texts: Iterable[str | None]) -> pl.Series:
    if rows.is_empty():
        return cells
    return cells.clone().scatter(rows, pl.Series(list(texts), dtype=pl.String))
