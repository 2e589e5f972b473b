"""Choose the words to model, and count them in each document."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Any

import polars as pl

from credo.data.chunks.base import Chunks
from credo.errors import DataError, ParameterError, quoted
from credo.lda.documents import Documents
from credo.lda.stop_words import languages_in, stop_words_of
from credo.lda.tokens import WordCounts, count_words, words_in
from credo.numerics.arrays import whole_number

MOST_WORDS, MOST_SHARE = 50_000, 0.5
ENOUGH_WORDS = 300
"""A default limit applies only if it leaves this many words, and half of the tokens."""

_LEAST_DOCUMENTS = ((2_000, 5), (200, 3), (0, 2))  # By the size of the corpus.
_CEILING_FROM = 20  # Among fewer documents, a theme's words may well be in most.
_NO_WORD = r"^(?:[^\p{Han}\p{Hangul}]|\p{Hiragana}{2})$"


@dataclass(frozen=True)
class WordRules:
    """The arguments that choose the words. A limit that is None takes its default."""

    language: str | Iterable[str] | None = "auto"
    stop_words: Iterable[str] = ()
    keep_words: Iterable[str] = ()
    min_documents: int | None = None
    max_share: float | None = None
    max_words: int | None = None

    def __post_init__(self) -> None:
        for name in ("stop_words", "keep_words"):
            object.__setattr__(self, name, checked_words(name, getattr(self, name)))
        if self.language is not None and not isinstance(self.language, str):
            object.__setattr__(self, "language", checked_words("language", self.language))
        for name in ("min_documents", "max_words"):
            if getattr(self, name) is not None:
                whole_number(name, getattr(self, name))
        share = self.max_share
        if share is not None and not (isinstance(share, Real) and 0 < share <= 1):
            raise ParameterError(f"max_share must be above 0 and at most 1, not {share!r}.")


def checked_words(name: str, words: Any) -> tuple[str, ...]:
    """Check an argument that lists words."""
    if isinstance(words, Iterable) and not isinstance(words, str):
        words = tuple(words)
        if all(isinstance(word, str) for word in words):
            return tuple(map(str, words))
    raise ParameterError(f'{name} must be a list of words, such as ["said", "mr"].')


def build_vocabulary(
    documents: Chunks[Documents], rules: WordRules
) -> tuple[list[str], Chunks[Any], str]:
    """The sorted words, the counts over them, and a sentence on what was left out."""
    tokenised = any(list(documents.each(_is_tokenised)))
    counted = documents.map(count_words)
    rows = sum(counted.each(_rows_with_words))
    tally = pl.concat(list(counted.each(WordCounts.tally))).group_by("word").sum()
    if tally.is_empty():
        raise DataError(
            "The vocabulary is empty, as the documents hold no words. Check that this is the "
            "column or folder with the text. Numbers and links do not count as words."
        )
    languages = _languages(rules.language, tally, tokenised)
    own, kept = (_spelled(words, tokenised) for words in (rules.stop_words, rules.keep_words))
    word = pl.col("word")
    stopped = word.is_in(stop_words_of(languages).implode())
    if not tokenised and (tally["word"].str.len_chars() > 1).any():
        stopped |= word.str.contains(_NO_WORD)
    spared = word.is_in(kept.implode())
    content = tally.filter(spared | ~(stopped | word.is_in(own.implode())))
    if content.is_empty():
        raise DataError(
            "The vocabulary is empty, as every word is a stop word, such as "
            f"{quoted(tally['word'].sort(), most=3)}. Give more text, fewer stop_words, or "
            'language="none".'
        )
    chosen, limits = _limited(content, rows, rules)
    words = pl.concat([chosen["word"], content.filter(spared)["word"]]).unique().sort()
    if words.is_empty():
        raise DataError(
            f"The vocabulary is empty after leaving out {' and '.join(limits)}. Lower "
            "min_documents, or raise max_share."
        )
    stops = [f"stop words ({', '.join(languages)})"] * bool(languages)
    left_out = [*stops, *["your stop words"] * bool(len(own)), *limits]
    note = f"Left out: {'; '.join(left_out)}." if left_out else ""
    return words.to_list(), counted.map(partial(WordCounts.over, vocabulary=words)), note


def counts_over(vocabulary: Iterable[str], documents: Documents) -> Any:
    """Count the words of a fitted model in any documents."""
    return count_words(documents).over(pl.Series(list(vocabulary), dtype=pl.String))


def _is_tokenised(documents: Documents) -> bool:
    return documents.tokenised


def _rows_with_words(counted: WordCounts) -> int:
    return int((counted.counts.sum(axis=1) > 0).sum())


def _languages(
    given: str | Iterable[str] | None, tally: pl.DataFrame, tokenised: bool
) -> list[str]:
    if given == "auto":
        return [] if tokenised else languages_in(tally)
    if given is None or given == "none":
        return []
    return [
        code.strip().lower() for code in (given.split(",") if isinstance(given, str) else given)
    ]


def _spelled(words: Iterable[str], tokenised: bool) -> pl.Series:
    """The user's words, cut and folded as the documents' were."""
    given = pl.Series(list(words), dtype=pl.String)
    return given if tokenised else words_in(given)["word"]


def _limited(tally: pl.DataFrame, rows: int, rules: WordRules) -> tuple[pl.DataFrame, list[str]]:
    """Apply the limits on frequency, and describe those that left something out."""
    documents, limits = pl.col("documents"), []

    def apply(keep: pl.Expr, description: str, default: bool) -> bool:
        nonlocal tally
        rest = tally.filter(keep)
        if default and (
            len(rest) < ENOUGH_WORDS or 2 * rest["tokens"].sum() < tally["tokens"].sum()
        ):
            return False
        if len(rest) < len(tally):
            limits.append(description)
        tally = rest
        return True

    if rules.max_share is not None or rows >= _CEILING_FROM:
        share = rules.max_share or MOST_SHARE
        description = f"words in over {100 * share:g}% of the documents"
        apply(documents / rows <= share, description, rules.max_share is None)
    floors = [floor for size, floor in _LEAST_DOCUMENTS if rows >= size]
    for floor in floors if rules.min_documents is None else [rules.min_documents]:
        description = f"words in fewer than {floor:,} documents"
        if apply(documents >= floor, description, rules.min_documents is None):
            break
    most = rules.max_words or MOST_WORDS
    tally = tally.sort(-documents, -pl.col("tokens"), "word")
    apply(pl.int_range(pl.len()) < most, f"all but the {most:,} commonest words", default=False)
    return tally, limits
