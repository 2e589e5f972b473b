"""Pairs of words that go together, by normalised pointwise mutual information (Bouma, 2009)."""

from collections.abc import Sequence

import polars as pl

from credo.lda.tokens import Tokeniser

LEAST_NPMI, LEAST_USES = 0.5, 5

_WORD = pl.col("word")
_PAIR = pl.when(pl.col("position") == pl.col("position").shift(-1), ~_WORD.str.contains(r"\p{Han}"))
_PAIR_TEXT = _PAIR.then(_WORD + " " + _WORD.shift(-1)).alias("pair")


def word_sequence(tokeniser: Tokeniser, content: pl.Series) -> pl.DataFrame:
    """Each ``word`` in order, with its document's ``position``, and whether it has a ``capital``.

    A null stands wherever punctuation, a number or a link parts two words.
    """
    lists = content if content.dtype.is_nested() else content.str.split(" ")
    tokens = lists.to_frame("word").with_row_index("position").explode("word").filter(_WORD != "")
    capital = _WORD.str.contains(r"^\PL*\p{Lu}").alias("capital")
    if content.dtype.is_nested():
        return tokens.with_columns(capital)
    stretches = tokens.select(_WORD.unique()).with_columns(capital).with_row_index("stretch")
    pieces = tokeniser.pieces(stretches["word"]).rename({"position": "stretch"})
    tokens = tokens.join(stretches, on="word", maintain_order="left").drop("word")
    return tokens.join(pieces, on="stretch", maintain_order="left_right")


def count_pairs(sequence: pl.DataFrame) -> pl.DataFrame:
    """Each ``first`` and ``second`` word in a row, with their ``uses``, and in ``capitals``."""
    both = pl.col("capital") & pl.col("capital").shift(-1)
    pairs = sequence.select(_PAIR_TEXT, first=_WORD, second=_WORD.shift(-1), capitals=both)
    grouped = pairs.drop_nulls().group_by("first", "second")
    return grouped.agg(pl.col("capitals").sum(), uses=pl.len())


def common_pairs(pairs: pl.DataFrame, tally: pl.DataFrame) -> list[str]:
    """The phrases among ``pairs``. The ``tally`` has each word's tokens, and if it is ``stopped``.

    A stop word may open a name such as New York, or a pair that is a good part of its uses.
    """
    words, uses = tally.select("word", "tokens", "stopped"), pl.col("uses")
    pairs = pairs.group_by("first", "second").sum().filter(uses >= LEAST_USES)
    pairs = pairs.join(words, left_on="first", right_on="word")
    pairs = pairs.join(words.filter(~pl.col("stopped")), left_on="second", right_on="word")
    share, first = uses / tally["tokens"].sum(), pl.col("tokens")
    npmi = (uses / first / (pl.col("tokens_right") / tally["tokens"].sum())).log() / -share.log()
    is_name = (2 * pl.col("capitals") > uses) | (4 * uses >= first)
    chosen = pairs.filter(
        npmi >= LEAST_NPMI, ~pl.col("stopped") | is_name, pl.col("first") != pl.col("second")
    )
    return sorted((chosen["first"] + " " + chosen["second"]).to_list())


def joined(sequence: pl.DataFrame, phrases: Sequence[str]) -> pl.DataFrame:
    """The sequence with each phrase as one word. Of two that overlap, the earlier is taken."""
    known, row = _PAIR_TEXT.is_in(list(phrases)).fill_null(False), pl.int_range(pl.len())
    run_start = pl.when(~known).then(row + 1).otherwise(0).cum_max()
    opens = known & ((row - run_start) % 2 == 0)
    words = pl.when(opens).then(_PAIR_TEXT).when(~opens.shift(1, fill_value=False)).then(_WORD)
    return sequence.lazy().select("position", word=words).collect()
