"""Stop words, and the languages that a corpus needs them for."""

import tomllib
from collections.abc import Sequence
from functools import cache
from importlib.resources import files

import polars as pl
import stopwordsiso

from credo.errors import require_choice
from credo.lda.tokens import folded

_FIRST_SHARE, _FURTHER_SHARE = 0.05, 0.03
_FURTHER_WORDS = 15


@cache
def _lists() -> pl.DataFrame:
    """Each ``language``'s stop ``word``s, less the words on its list that can carry a theme."""
    spared = tomllib.loads(files(__package__).joinpath("spared.toml").read_text(encoding="utf-8"))
    languages = sorted(stopwordsiso.langs())
    words = [
        list(stopwordsiso.stopwords(language) - set(spared.get(language, "").split()))
        for language in languages
    ]
    # An entry such as "i.e." or "bis." is folded, as the words of a text are.
    lists = pl.DataFrame({"language": languages, "word": words}).explode("word")
    return lists.with_columns(folded(pl.col("word"))).unique()


def stop_words_of(languages: Sequence[str]) -> pl.Series:
    """The stop words of languages, which are named by their ISO 639-1 codes."""
    for language in languages:
        require_choice("language code", language, sorted(stopwordsiso.langs()))
    return _lists().filter(pl.col("language").is_in(list(languages)))["word"]


def languages_in(tally: pl.DataFrame) -> list[str]:
    """The languages whose stop words make up a fair share of the tokens, commonest first."""
    # Many lists have every letter, which would match any text.
    matches = _lists().join(tally.filter(~pl.col("word").str.contains("^[b-hj-z]$")), on="word")
    languages: list[str] = []
    while True:
        scores = matches.group_by("language").agg(pl.col("tokens").sum(), words=pl.len())
        if languages:
            scores = scores.filter(pl.col("words") >= _FURTHER_WORDS)
        least = (_FURTHER_SHARE if languages else _FIRST_SHARE) * float(tally["tokens"].sum())
        scores = scores.filter(pl.col("tokens") > least)
        if scores.is_empty():
            return languages
        # A tie, as on a few short texts, goes to English.
        order = [-pl.col("tokens"), pl.col("language") != "en", pl.col("language")]
        languages.append(scores.sort(order)["language"][0])
        matches = matches.filter(~pl.col("word").is_in(stop_words_of(languages).implode()))
