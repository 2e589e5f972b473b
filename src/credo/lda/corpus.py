"""Documents together with their counts over one vocabulary."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from functools import cached_property, partial
from typing import Any, TypeAlias

import numpy as np

from credo.data.chunks.base import Chunks
from credo.errors import DataError, ParameterError, require_choice
from credo.lda.documents import CountMatrix, Documents, DocumentSource
from credo.lda.fitting import lengths_of
from credo.lda.tokens import Tokeniser
from credo.lda.vocabulary import (
    WordRules,
    build_vocabulary,
    checked_words,
    counts_over,
    tokeniser_for,
)
from credo.numerics.arrays import Floats
from credo.numerics.keywords import ordered
from credo.statistics.reading import repeated

LONGEST_EXCERPT = 20_000
"""The characters up to which an example document is shown whole."""

Excerpt: TypeAlias = str | list[str]


@dataclass(frozen=True)
class Corpus:
    """``counts`` has a sparse matrix for each chunk of the ``source``, with a row a document.

    ``copies`` has each row as many times as its weight, and is what a fit sees.
    """

    source: DocumentSource
    counts: Chunks[CountMatrix]
    copies: Chunks[CountMatrix]
    vocabulary: tuple[str, ...]
    tokeniser: Tokeniser | None
    """None where the vocabulary only numbers the columns of counts."""
    note: str = ""

    @cached_property
    def lengths(self) -> Floats:
        """Each document's tokens."""
        return np.concatenate(list(self.counts.each(lengths_of)))

    @cached_property
    def weights(self) -> Floats | None:
        """How many times each document counts, unless that is once for all."""
        parts = self.source.chunks.each(_weights)
        return np.concatenate(list(parts)) if self.source.weighted else None

    def names(self) -> list[str] | None:
        """The documents' own names, if they have any."""
        parts = list(self.source.chunks.each(_names))
        return None if parts[0] is None else [name for part in parts for name in part or ()]

    def excerpts(self, rows: Iterable[int]) -> dict[int, Excerpt]:
        """These documents, as texts or token lists, to just past ``LONGEST_EXCERPT``."""
        # A worker is not told which chunk it holds, so each is asked for by its fingerprint.
        wanted: dict[bytes, dict[int, int]] = {}
        rows, start = np.array(list(rows), dtype=np.int64), 0
        for key, size in self.source.chunks.each(_fingerprint):
            inside = rows[(rows >= start) & (rows < start + size)].tolist()
            wanted.setdefault(key, {}).update({row: row - start for row in inside})
            start += size
        parts = self.source.chunks.each(partial(_excerpts, wanted))
        return {row: excerpt for part in parts for row, excerpt in part.items()}


def new_corpus(source: DocumentSource, vocabulary: Iterable[str] | None, **rules: Any) -> Corpus:
    """A corpus to fit. Counts keep their columns, and the ``rules`` choose the words of texts."""
    for name in rules:
        require_choice("keyword", name, (rule.name for rule in fields(WordRules)))
    width = next(source.chunks.each(_width))
    if width is not None and rules:
        raise ParameterError(
            f"Counts keep their columns as they are, so {next(iter(rules))}= cannot apply. Drop "
            "the columns from the matrix instead."
        )
    if width is not None or vocabulary is not None:
        if rules:
            raise ParameterError(f"Give either vocabulary= or {next(iter(rules))}=, not both.")
        if width is not None:
            ordered("the vocabulary of a matrix of counts", vocabulary)
        words = tuple(map(str, range(width or 0))) if vocabulary is None else _checked(vocabulary)
        tokeniser = tokeniser_for(words)
        corpus = corpus_over(source, words, None if vocabulary is None else tokeniser)
    else:
        chosen, copies, tokeniser, note = build_vocabulary(_copied(source), WordRules(**rules))
        counts = _counted(source.chunks, chosen, tokeniser) if source.weighted else copies
        corpus = Corpus(source, counts, copies, tuple(chosen), tokeniser, note)
    if not (corpus.lengths * (1 if corpus.weights is None else corpus.weights)).any():
        raise DataError(
            "The vocabulary is empty: no document has a count above 0 for any word. Check the "
            "counts or the vocabulary."
        )
    return corpus


def corpus_over(
    source: DocumentSource, vocabulary: Sequence[str], tokeniser: Tokeniser | None
) -> Corpus:
    """Count the words of ``vocabulary``, and pass over any others."""
    counts = _counted(source.chunks, vocabulary, tokeniser)
    copies = _counted(_copied(source), vocabulary, tokeniser) if source.weighted else counts
    return Corpus(source, counts, copies, tuple(vocabulary), tokeniser)


def _counted(
    documents: Chunks[Documents], vocabulary: Sequence[str], tokeniser: Tokeniser | None
) -> Chunks[CountMatrix]:
    return documents.map(partial(_counts, vocabulary, tokeniser))


def _copied(source: DocumentSource) -> Chunks[Documents]:
    return source.chunks.map(_copies) if source.weighted else source.chunks


def _copies(documents: Documents) -> Documents:
    return Documents(documents.content[repeated(_weights(documents), "a topic model")])


def _weights(documents: Documents) -> Floats:
    assert documents.weights is not None
    return documents.weights


def _checked(vocabulary: object) -> tuple[str, ...]:
    if isinstance(vocabulary, dict):  # As scikit-learn's vocabulary_, from word to column.
        vocabulary = sorted(vocabulary, key=vocabulary.__getitem__)
    words = checked_words("vocabulary", vocabulary)
    if len(set(words)) < len(words):
        raise ParameterError("The vocabulary lists a word twice. Give each word once.")
    return words


def _width(documents: Documents) -> int | None:
    return documents.content.shape[1] if documents.counted else None


def _counts(
    vocabulary: Sequence[str], tokeniser: Tokeniser | None, documents: Documents
) -> CountMatrix:
    if not documents.counted:
        if tokeniser is None:
            raise DataError(
                "This model was fitted to counts, and knows no words. Give it counts with the same "
                "columns, or fit it again with vocabulary=."
            )
        return counts_over(vocabulary, tokeniser, documents)
    if documents.content.shape[1] != len(vocabulary):
        raise DataError(
            f"The counts have {documents.content.shape[1]:,} columns, but the vocabulary has "
            f"{len(vocabulary):,} words. Give one column for each word, in order."
        )
    return documents.content


def _names(documents: Documents) -> list[str] | None:
    return None if documents.names is None else documents.names.fill_null("").to_list()


def _fingerprint(documents: Documents) -> tuple[bytes, int]:
    if documents.counted:
        return b"", 0
    content = documents.content
    texts = content.list.join("\n") if documents.tokenised else content
    return hashlib.sha256(texts.hash().to_numpy().tobytes()).digest(), len(content)


def _excerpts(wanted: dict[bytes, dict[int, int]], documents: Documents) -> dict[int, Excerpt]:
    if not (places := wanted[_fingerprint(documents)[0]]):
        return {}
    chosen = documents.content.gather(list(places.values()))
    if documents.tokenised:
        return dict(zip(places, chosen.list.head(LONGEST_EXCERPT).to_list(), strict=True))
    texts = chosen.str.strip_chars().str.replace_all(r"\s*\n\s*", "\n")
    texts = texts.str.replace_all(r"[\s--\n]+", " ").str.head(LONGEST_EXCERPT + 1)
    return dict(zip(places, texts, strict=True))


def as_text(excerpt: Excerpt) -> str:
    """A text, or tokens with spaces between."""
    return excerpt if isinstance(excerpt, str) else " ".join(filter(None, excerpt))


def shortened(text: str, most: int) -> str:
    """The start of a text, cut between words where it has any.

    >>> shortened("topics from raw text", 13)
    'topics from…'
    """
    if len(text) <= most:
        return text
    cut = text.rfind(" ", most // 2, most + 1)
    return text[: cut if cut > 0 else most] + "…"
