"""Documents as the report quotes them, with the topic likeliest to have given each word."""

from collections.abc import Iterable

import numpy as np
import polars as pl

from credo.lda.corpus import LONGEST_EXCERPT, Excerpt, as_text
from credo.lda.record import TopicRecord
from credo.lda.word_counts import positions_in

MOST_QUOTED = 5_000_000
"""The characters of all the documents on one page."""


def fair_length(excerpts: Iterable[Excerpt]) -> int:
    """The length at which to cut the longest documents, so that all fit on the page."""
    lengths = np.array([len(as_text(excerpt)) for excerpt in excerpts])
    longest = LONGEST_EXCERPT
    while np.minimum(lengths, longest).sum() > MOST_QUOTED:
        longest //= 2
    return longest


def quotations(
    record: TopicRecord, excerpts: dict[int, Excerpt], longest: int
) -> dict[int, dict[str, object]]:
    """Each row's ``text``, whether that is ``cut``, and ``marks`` on its words of the vocabulary.

    A mark is four numbers: the gap before it and its length, in the UTF-16 units that JavaScript
    counts, then its word and its topic.
    """
    if not excerpts:
        return {}
    pieces, piece = _pieces(record, excerpts, longest), pl.col("piece")
    units = piece.str.len_chars() + piece.str.count_matches(r"[\x{10000}-\x{10FFFF}]")
    pieces = pieces.with_columns(size=units, end=units.cum_sum().over("row"))
    quoted = {}
    for (row,), own in pieces.group_by("row", maintain_order=True):
        words, sizes, ends = own.filter(pl.col("word") >= 0)["word", "size", "end"].to_numpy().T
        topics = (record.topic_word[:, words].T * record.doc_topic[row]).argmax(axis=1)
        marks = np.column_stack([np.diff(ends, prepend=0) - sizes, sizes, words, topics])
        quoted[row] = {
            "text": own["piece"].str.join().item(),
            "cut": len(as_text(excerpts[row])) > longest,
            "marks": marks.ravel().tolist(),
        }
    return quoted


def _pieces(record: TopicRecord, excerpts: dict[int, Excerpt], longest: int) -> pl.DataFrame:
    """Each ``row`` cut into ``piece``s, with their ``word``s' columns, or −1."""
    if isinstance(next(iter(excerpts.values())), str):
        # Ideographs go in pairs, as in the vocabulary.
        pattern = rf"(?is)\p{{Han}}{{2}}|{record.tokeniser.pattern}|."
        cut = pl.Series(list(excerpts.values())).str.head(longest).str.extract_all(pattern)
        pieces = pl.DataFrame({"row": list(excerpts), "piece": cut}).explode("piece")
        words = record.tokeniser.words_in(pieces["piece"])
    else:
        spaced = [
            [p for token in tokens if token for p in (" ", token)][1:]
            for tokens in excerpts.values()
        ]
        pieces = pl.DataFrame({"row": list(excerpts), "piece": spaced}).explode("piece")
        pieces = pieces.filter(pl.col("piece").str.len_chars().cum_sum().over("row") <= longest)
        words = pieces.select(word="piece").with_row_index("position")
    # Both words of a phrase, which a space parts, stand for it.
    word, spaced_next = pl.col("word"), pl.col("position").diff(-1) == -2
    pair = pl.when(spaced_next).then(word + " " + word.shift(-1))
    phrase = pl.when(pair.is_in(list(record.tokeniser.phrases))).then(pair)
    words = words.with_columns(word=pl.coalesce(phrase.shift(1), phrase, word))
    found = positions_in(pl.Series(list(record.vocabulary)), words["word"], capitals=True)
    columns = np.full(len(pieces), -1)
    columns[words["position"].to_numpy()[found >= 0]] = found[found >= 0]
    return pieces.with_columns(word=columns)
