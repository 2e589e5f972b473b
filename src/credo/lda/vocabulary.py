"""Choose the words to model, and count them in each document."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real

import polars as pl

from credo.data.chunks.base import Chunks
from credo.errors import DataError, ParameterError, quoted
from credo.lda.documents import CountMatrix, Documents
from credo.lda.phrases import common_pairs, count_pairs, word_sequence
from credo.lda.stop_words import languages_in, stop_words_of
from credo.lda.tokens import Tokeniser, in_capitals, is_turkic
from credo.lda.word_counts import WordCounts, batches_of, count_words
from credo.numerics.arrays import whole_number
from credo.numerics.threads import parallel_map

MOST_WORDS, MOST_SHARE = 50_000, 0.5
ENOUGH_WORDS = 300
"""A default limit applies only if it leaves this many words, and half of the tokens."""

_LEAST_DOCUMENTS = ((2_000, 5), (200, 3), (0, 2))  # By the size of the corpus.
_CEILING_FROM = 20  # Among fewer documents, a theme's words may well be in most.
_EVIDENCE = 5_000  # The words that show a corpus's alphabet.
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
    phrases: bool | Iterable[str] = False

    def __post_init__(self) -> None:
        for name in ("stop_words", "keep_words"):
            object.__setattr__(self, name, checked_words(name, getattr(self, name)))
        if not isinstance(self.phrases, bool):
            object.__setattr__(self, "phrases", checked_words("phrases", self.phrases))
        if self.language is not None and not isinstance(self.language, str):
            object.__setattr__(self, "language", checked_words("language", self.language))
        for name in ("min_documents", "max_words"):
            if getattr(self, name) is not None:
                whole_number(name, getattr(self, name))
        share = self.max_share
        if share is not None and not (isinstance(share, Real) and 0 < share <= 1):
            raise ParameterError(f"max_share must be above 0 and at most 1, not {share!r}.")


def checked_words(name: str, words: object) -> tuple[str, ...]:
    """Check an argument that lists words."""
    if isinstance(words, Iterable) and not isinstance(words, str):
        words = sorted(words, key=str) if isinstance(words, set | frozenset) else tuple(words)
        if all(isinstance(word, str) for word in words):
            return tuple(map(str, words))
    raise ParameterError(f'{name} must be a list of words, such as ["said", "mr"].')


def build_vocabulary(
    documents: Chunks[Documents], rules: WordRules
) -> tuple[list[str], Chunks[CountMatrix], Tokeniser, str]:
    """The sorted words, the counts over them, how they were cut, and what was left out."""
    tokenised, tokeniser = any(list(documents.each(_is_tokenised))), Tokeniser()
    counted, tally = _count(documents, tokeniser, not tokenised)
    if tally.is_empty():
        raise DataError(
            "The vocabulary is empty, as the documents hold no words. Check that this is the "
            "column or folder with the text. Numbers and links do not count as words."
        )
    languages = _languages(rules.language, tally, tokenised)
    commonest = tally.top_k(_EVIDENCE, by=["tokens", "word"])
    if not tokenised and (
        languages[:1] == ["tr"] or is_turkic(commonest.select("word", "tokens").rows())
    ):
        counted, tally = _count(documents, tokeniser := Tokeniser(dotless=True), True)
    own, kept = (
        _spelled(words, tokeniser, tokenised) for words in (rules.stop_words, rules.keep_words)
    )
    word = pl.col("word")
    stopped = word.is_in(stop_words_of(languages).implode())
    if not tokenised and (tally["word"].str.len_chars() > 1).any():
        stopped |= word.str.contains(_NO_WORD)
    if rules.phrases is True:
        pairs = pl.concat(list(documents.each(partial(_pairs, tokeniser))))
        unwanted = stopped | word.is_in(own.implode())
        phrases = common_pairs(pairs, tally.with_columns(stopped=unwanted))
    else:
        phrases = _given_phrases(rules.phrases or (), tokeniser, tokenised)
        kept = pl.concat([kept, pl.Series("word", phrases, dtype=pl.String)])
    if phrases:
        tokeniser = replace(tokeniser, phrases=tuple(phrases))
        counted, tally = _count(documents, tokeniser, not tokenised)
        stopped &= ~word.is_in(phrases)
    spared = word.is_in(kept.implode())
    content = tally.filter(spared | ~(stopped | word.is_in(own.implode())))
    if content.is_empty():
        raise DataError(
            "The vocabulary is empty, as every word is a stop word, such as "
            f"{quoted(tally['word'].sort(), most=3)}. Give more text, fewer stop_words, or "
            'language="none".'
        )
    chosen, limits = _limited(content, sum(counted.each(_rows_with_words)), rules)
    words = pl.concat([chosen["word"], content.filter(spared)["word"]]).unique().sort()
    if words.is_empty():
        raise DataError(
            f"The vocabulary is empty after leaving out {' and '.join(limits)}. Lower "
            "min_documents, or raise max_share."
        )
    stops = [f"stop words ({', '.join(languages)})"] * bool(languages)
    left_out = [*stops, *["your stop words"] * bool(len(own)), *limits]
    note = f"Left out: {'; '.join(left_out)}." if left_out else ""
    return words.to_list(), counted.map(partial(_over, words)), tokeniser, note


def _count(
    documents: Chunks[Documents], tokeniser: Tokeniser, capitals: bool
) -> tuple[Chunks[WordCounts], pl.DataFrame]:
    """The counts and their tally. With ``capitals``, STRASSE counts as Straße if both occur."""
    counted = documents.map(partial(count_words, tokeniser))
    words = (tally := _tally(counted))["word"].sort()
    bare = in_capitals(words)
    if capitals and (doubles := words.is_in(bare.filter(bare != words).implode())).any():
        counted = counted.map(
            partial(WordCounts.over, vocabulary=words.filter(~doubles), capitals=True)
        )
        return counted, _tally(counted)
    return counted, tally


def _tally(counted: Chunks[WordCounts]) -> pl.DataFrame:
    return pl.concat(list(counted.each(WordCounts.tally))).group_by("word").sum()


def _pairs(tokeniser: Tokeniser, documents: Documents) -> pl.DataFrame:
    batches = batches_of(documents)
    return pl.concat(parallel_map(lambda b: count_pairs(word_sequence(tokeniser, b)), batches))


def _given_phrases(given: Iterable[str], tokeniser: Tokeniser, tokenised: bool) -> list[str]:
    phrases = []
    for phrase in given:
        if len(words := _spelled(phrase.split(), tokeniser, tokenised)) != 2:
            raise ParameterError(f"A phrase is a pair of words, and {quoted([phrase])} is not.")
        phrases.append(" ".join(words))
    return phrases


def _over(vocabulary: pl.Series, counted: WordCounts) -> CountMatrix:
    return counted.over(vocabulary).counts


def tokeniser_for(vocabulary: Sequence[str]) -> Tokeniser:
    """How to cut texts, so as to find the words and the pairs in a user's own vocabulary."""
    pairs = tuple(word for word in vocabulary if word.count(" ") == 1)
    return Tokeniser(dotless=is_turkic((word, 1) for word in vocabulary), phrases=pairs)


def counts_over(
    vocabulary: Iterable[str], tokeniser: Tokeniser, documents: Documents
) -> CountMatrix:
    """Count the words of a fitted model in any documents."""
    words = pl.Series(list(vocabulary), dtype=pl.String)
    capitals = tokeniser.boundaries and not documents.tokenised
    return count_words(tokeniser, documents).over(words, capitals).counts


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


def _spelled(words: Iterable[str], tokeniser: Tokeniser, tokenised: bool) -> pl.Series:
    """The user's words, cut and folded as the documents' were."""
    given = pl.Series("word", list(words), dtype=pl.String)
    return given if tokenised else tokeniser.words_in(given)["word"]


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
