"""Count the words in documents, with any phrases as words."""

from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np
import polars as pl
from scipy import sparse

from credo.lda.documents import CountMatrix, Documents
from credo.lda.phrases import joined, word_sequence
from credo.lda.tokens import Tokeniser, in_capitals
from credo.numerics.arrays import Integers
from credo.numerics.threads import parallel_map

_BATCH = 2**20  # Characters or tokens.


@dataclass(frozen=True)
class WordCounts:
    """A sparse matrix of documents by every word that they hold, and those ``words``."""

    words: pl.Series
    counts: CountMatrix

    def tally(self) -> pl.DataFrame:
        """Each ``word`` with its ``documents`` and ``tokens``."""
        documents = np.bincount(self.counts.indices, minlength=len(self.words))
        tokens = self.counts.sum(axis=0)
        return pl.DataFrame({"word": self.words, "documents": documents, "tokens": tokens})

    def over(self, vocabulary: pl.Series, capitals: bool = False) -> "WordCounts":
        """The counts with a column for each word of ``vocabulary``, and no others."""
        columns = positions_in(vocabulary, self.words, capitals)
        known = np.flatnonzero(columns >= 0)
        counts = self.counts @ _ones(known, columns[known], (len(self.words), len(vocabulary)))
        return WordCounts(vocabulary, counts.sorted_indices())


def positions_in(vocabulary: pl.Series, words: pl.Series, capitals: bool = False) -> Integers:
    """Where each of ``words`` stands in ``vocabulary``, perhaps as its ``capitals``, or -1."""
    known = vocabulary.to_frame("word").with_row_index("position")
    if capitals:
        known = pl.concat([known, known.with_columns(word=in_capitals(vocabulary))])
        known = known.unique("word", keep="first", maintain_order=True)
    found = words.to_frame("word").join(known, on="word", how="left", maintain_order="left")
    return found["position"].cast(pl.Int32).fill_null(-1).to_numpy()


def batches_of(documents: Documents) -> list[pl.Series]:
    content = documents.content
    sizes = content.list.len() if documents.tokenised else content.str.len_bytes()
    batch = sizes.fill_null(0).to_numpy().cumsum(dtype=np.int64) // _BATCH
    cuts = [0, *(np.flatnonzero(np.diff(batch)) + 1).tolist(), len(content)]
    return [content[start:stop] for start, stop in pairwise(cuts)]


def count_words(tokeniser: Tokeniser, documents: Documents) -> WordCounts:
    """Count texts' words, or token lists' tokens as they are."""
    parts = parallel_map(partial(_count_batch, tokeniser), batches_of(documents))
    words = pl.concat([part.words for part in parts]).unique().sort()
    counts = parallel_map(lambda part: part.over(words).counts, parts)
    return WordCounts(words, sparse.vstack(counts, format="csr"))


def _count_batch(tokeniser: Tokeniser, content: pl.Series) -> WordCounts:
    if tokeniser.phrases:
        return _counted(joined(word_sequence(tokeniser, content), tokeniser.phrases), len(content))
    if content.dtype.is_nested():
        return _count_tokens(content)
    # Splitting at spaces is quick, and leaves the Unicode rules only the distinct stretches.
    stretches = _count_tokens(content.str.split(" "))
    inside = _counted(tokeniser.words_in(stretches.words), len(stretches.words))
    return WordCounts(inside.words, stretches.counts @ inside.counts)


def _count_tokens(lists: pl.Series) -> WordCounts:
    return _counted(lists.to_frame("word").with_row_index("position").explode("word"), len(lists))


def _counted(tokens: pl.DataFrame, rows: int) -> WordCounts:
    tokens = tokens.filter(pl.col("word") != "")
    words = tokens["word"].unique()
    columns = positions_in(words, tokens["word"])
    return WordCounts(words, _ones(tokens["position"].to_numpy(), columns, (rows, len(words))))


def _ones(rows: Integers, columns: Integers, shape: tuple[int, int]) -> CountMatrix:
    places = rows.astype(np.int32), columns.astype(np.int32)
    return sparse.csr_array((np.ones(len(rows)), places), shape=shape)
