"""Cut text into words, by Unicode's word boundaries (UAX #29), and fold their letter case.

The boundaries are tailored: a full stop or a colon ends a word, as texts often lack the space after
one, and a clitic such as l' or 's comes off its word.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import polars as pl

LONGEST_WORD = 60

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー"
_LINK = r"(?:https?://|www\.)\S+|[\w.+-]+@[\w-]+\.[\w.-]+|&#?\w+;|</?[a-z][a-z0-9]*/?>"
_SET_APART = rf"{_LINK}|(?:\p{{Latin}}\.){{2,}}|\p{{Han}}+|[\p{{Katakana}}ー]+|\p{{Hiragana}}+"
_PART, _LETTER = rf"[\w\xad--[{_UNSPACED}]]", rf"[\pL\pM--[{_UNSPACED}]]"
_BRIDGES = [
    rf"{_LETTER}(?:[\p{{wb=MidLetter}}\p{{wb=MidNumLet}}'׳--[.:]]{_LETTER})+",
    r'\p{Hebrew}"\p{Hebrew}',
    r"\d(?:[.,]\d)+",
]
_ELIDED = r"^(?:[cdjlmnst]|\w*qu|(?:a|co|da|de|ne|que|su)ll|quest|anch|un|tutt|senz)'"
_ENCLITIC = r"(?:'(?:[sdmlnt]s|[sdml]|ll|ve|re))+$"
_CAPITAL_SPELLINGS = dict(zip("ßάέήίόύώΐΰ", ["ss", *"αεηιουωϊϋ"], strict=True))
_TURKIC, _TURKIC_SHARE = frozenset("ığə"), 0.1


@dataclass(frozen=True)
class Tokeniser:
    """How a model cuts its documents, and new ones after them.

    ``dotless`` is the letter case of Turkish and Azerbaijani, where I is the capital of ı. Models
    of the first release have no ``boundaries``: their words are plain runs of letters and digits.
    """

    boundaries: bool = True
    dotless: bool = False
    phrases: tuple[str, ...] = ()

    @property
    def pattern(self) -> str:
        """A stretch of text that gives words together: a link, initials, or a run of one script."""
        return rf"{_SET_APART}|(?:{'|'.join([*_BRIDGES * self.boundaries, _PART])})+"

    def pieces(self, stretches: pl.Series) -> pl.DataFrame:
        """Each ``word`` in order, beside its stretch's ``position``. Anything else is a null."""
        text = stretches.str.normalize("NFKC")
        if self.dotless:
            text = text.str.replace_all("I", "ı")
        text = text.str.to_lowercase()
        # Most stretches are one plain word, and sparing those the rules saves a fifth of the time.
        plain = text.str.contains(f"^[a-z]{{1,{LONGEST_WORD}}}$")
        rows = text.to_frame("word").with_row_index("position")
        both = pl.concat([rows.filter(plain), self._cut(rows.filter(~plain))])
        return both.sort("position", maintain_order=True)

    def _cut(self, stretches: pl.DataFrame) -> pl.DataFrame:
        word = pl.col("word")
        found = word.str.extract_all(rf"{self.pattern}|[^\s-]")
        pieces = stretches.with_columns(found).explode("word").drop_nulls()
        is_word = word.str.contains(r"\pL") & ~word.str.contains(f"^(?:{_LINK})$")
        pieces = pieces.with_columns(pl.when(is_word).then(word)).with_columns(self._folded(word))
        # Chinese and Japanese mark no ends of words, and most of their words have two characters.
        length, unspaced = word.str.len_chars(), word.str.contains(r"^\p{Han}{3}")
        starts = pl.int_ranges(pl.when(unspaced).then(length - 1).otherwise(1))
        pairs = pl.when(unspaced).then(word.str.slice(pl.col("start"), 2))
        words = pairs.when(length <= LONGEST_WORD).then(word)
        return pieces.with_columns(start=starts).explode("start").select("position", word=words)

    def words_in(self, stretches: pl.Series) -> pl.DataFrame:
        """The ``word``s of each stretch of text, beside that stretch's ``position``."""
        return self.pieces(stretches).drop_nulls()

    def _folded(self, word: pl.Expr) -> pl.Expr:
        if not self.boundaries:
            return folded(word)
        # A point between digits stays. Turkish sets a name's endings off with an apostrophe.
        word = pl.when(word.str.contains(r"\d\.")).then(word).otherwise(folded(word))
        word = word.str.replace_all("[‘’ʼ]", "'").str.replace(_ELIDED, "")
        return word.str.replace("'.*" if self.dotless else _ENCLITIC, "")


def folded(word: pl.Expr) -> pl.Expr:
    """Words in the one spelling under which they are counted."""
    plain = word.str.normalize("NFKC").str.to_lowercase().str.replace_all("i\u0307", "i")
    return plain.str.replace_all(r"[.\xad]", "").str.strip_chars("_")


def in_capitals(words: pl.Series) -> pl.Series:
    """What words come to when written in capitals, which have no ß and no Greek accents."""
    return words.str.replace_many(_CAPITAL_SPELLINGS)


def is_turkic(tokens: Iterable[tuple[str, float]]) -> bool:
    """From words and their counts: whether Turkish's own letters are in a fair share of them."""
    excess = (count * ((not _TURKIC.isdisjoint(word)) - _TURKIC_SHARE) for word, count in tokens)
    return sum(excess) > 0
