"""Cut documents into words, and count them."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

from credo.lda.documents import Documents
from credo.numerics.threads import parallel_map

LONGEST_WORD = 60

_BATCH = 2**20  # Characters or tokens.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー"
_LINK = r"(?:https?://|www\.)\S+|[\w.+-]+@[\w-]+\.[\w.-]+|&#?\w+;|</?[a-z][a-z0-9]*/?>"
PIECE = (
    rf"{_LINK}|(?:\p{{Latin}}\.){{2,}}|\p{{Han}}+|[\p{{Katakana}}ー]+|\p{{Hiragana}}+"
    rf"|[\w\xad--[{_UNSPACED}]]+"
)
"""A stretch of text that gives words together: a link, initials, or a run of one kind of script."""


def folded(words: pl.Series) -> pl.Series:
    """Words in the one spelling under which they are counted."""
    plain = words.str.normalize("NFKC").str.to_lowercase().str.replace_all("i\u0307", "i")
    return plain.str.replace_all(r"[.\xad]", "").str.strip_chars("_")


def words_in(stretches: pl.Series) -> pl.DataFrame:
    """The ``word``s of each stretch of text, beside that stretch's ``position``."""
    pieces = (
        stretches.str.normalize("NFKC")
        .str.to_lowercase()
        .str.extract_all(PIECE)
        .to_frame("word")
        .with_row_index("position")
        .explode("word")
        .filter(~pl.col("word").str.contains(f"^(?:{_LINK})$"), pl.col("word").str.contains(r"\pL"))
    )
    pieces = pieces.with_columns(folded(pieces["word"]))
    word, length = pl.col("word"), pl.col("word").str.len_chars()
    # Chinese and Japanese mark no ends of words, and most of their words have two characters.
    unspaced = word.str.contains(r"^\p{Han}{3}")
    bigrams = (
        pieces.filter(unspaced)
        .with_columns(start=pl.int_ranges(length - 1))
        .explode("start")
        .select("position", word.str.slice(pl.col("start"), 2))
    )
    return pl.concat([pieces.filter(~unspaced, length <= LONGEST_WORD), bigrams])


@dataclass(frozen=True)
class WordCounts:
    """A sparse matrix of documents by every word that they hold, and those ``words``."""

    words: pl.Series
    counts: Any

    def tally(self) -> pl.DataFrame:
        """Each ``word`` with its ``documents`` and ``tokens``."""
        documents = np.bincount(self.counts.indices, minlength=len(self.words))
        tokens = self.counts.sum(axis=0)
        return pl.DataFrame({"word": self.words, "documents": documents, "tokens": tokens})

    def over(self, vocabulary: pl.Series) -> Any:
        """The counts with a column for each word of ``vocabulary``, and no others."""
        columns = positions_in(vocabulary, self.words)
        known = np.flatnonzero(columns >= 0)
        counts = self.counts @ _ones(known, columns[known], (len(self.words), len(vocabulary)))
        return counts.sorted_indices()


def positions_in(vocabulary: pl.Series, words: pl.Series) -> Any:
    """Where each of ``words`` stands in ``vocabulary``, or -1."""
    known = vocabulary.to_frame("word").with_row_index("position")
    found = words.to_frame("word").join(known, on="word", how="left", maintain_order="left")
    return found["position"].cast(pl.Int32).fill_null(-1).to_numpy()


def count_words(documents: Documents) -> WordCounts:
    """Count texts' words, or token lists' tokens as they are."""
    content = documents.content
    sizes = content.list.len() if documents.tokenised else content.str.len_bytes()
    batch = sizes.fill_null(0).to_numpy().cumsum(dtype=np.int64) // _BATCH
    cuts = [0, *(np.flatnonzero(np.diff(batch)) + 1).tolist(), len(content)]
    count = _count_tokens if documents.tokenised else _count_texts
    parts = parallel_map(count, [content[a:b] for a, b in pairwise(cuts)])
    words = pl.concat([part.words for part in parts]).unique().sort()
    return WordCounts(
        words, sparse.vstack(parallel_map(lambda p: p.over(words), parts), format="csr")
    )


def _count_tokens(lists: pl.Series) -> WordCounts:
    tokens = lists.to_frame("word").with_row_index("position").explode("word")
    return _counted(tokens.filter(pl.col("word") != ""), len(lists))


def _count_texts(texts: pl.Series) -> WordCounts:
    # Splitting at spaces is quick, and leaves the Unicode rules only the distinct stretches.
    stretches = _count_tokens(texts.str.split(" "))
    inside = _counted(words_in(stretches.words), len(stretches.words))
    return WordCounts(inside.words, stretches.counts @ inside.counts)


def _counted(tokens: pl.DataFrame, rows: int) -> WordCounts:
    words = tokens["word"].unique()
    columns = positions_in(words, tokens["word"])
    return WordCounts(words, _ones(tokens["position"].to_numpy(), columns, (rows, len(words))))


def _ones(rows: Any, columns: Any, shape: tuple[int, int]) -> Any:
    places = rows.astype(np.int32), columns.astype(np.int32)
    return sparse.csr_array((np.ones(len(rows)), places), shape=shape)
