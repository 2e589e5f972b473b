"""The HTML report of a topic model."""

from typing import NamedTuple

import numpy as np
import polars as pl

from credo.display.pages import render, write_page
from credo.files import PathLike
from credo.lda.corpus import Excerpt
from credo.lda.describing import notes_on, title_of, warnings_on
from credo.lda.layout import circles
from credo.lda.ranking import (
    EXAMPLES,
    TopicView,
    distinctive_words,
    example_documents,
    word_chances,
)
from credo.lda.record import TopicRecord
from credo.lda.word_counts import positions_in

_WORDS = 12
_GOLDEN_ANGLE = 137.508  # Keeps the hues of topics with near numbers far apart.


class Example(NamedTuple):
    """A document: its main topics with their shares, and its pieces of text with their topics."""

    name: str
    mix: list[tuple[int, float]]
    pieces: list[tuple[str, int | None]]


def write_report(view: TopicView, path: PathLike) -> None:
    """Write the page."""
    record = view.record
    centres, radii = circles(record.topic_word, record.topic_shares)
    overall, coloured = word_chances(record), _coloured(record, view.excerpts)
    topics = []
    ranked = zip(
        distinctive_words(record, _WORDS), example_documents(record, EXAMPLES), strict=True
    )
    for topic, (words, rows) in enumerate(ranked):
        chances, share = record.topic_word[topic, words], record.topic_shares[topic]
        columns = [record.vocabulary[w] for w in words], chances, chances * share / overall[words]
        topics.append(
            {
                "number": topic,
                "hue": round((215 + topic * _GOLDEN_ANGLE) % 360),
                "share": share,
                "coherence": view.coherence[topic],
                "stability": None if view.stability is None else view.stability[topic],
                "circle": [
                    round(1000 * float(each), 1) for each in (*centres[topic], radii[topic])
                ],
                "words": list(zip(*columns, strict=True)),
                "likeliest": chances.max(),
                "examples": [
                    Example(record.name_of(row), _mix(record, row, topic), coloured.get(row, []))
                    for row in rows
                ],
            }
        )
    notes = {"notes": notes_on(record), "warnings": warnings_on(record)}
    write_page(render("credo.lda", "topics.html", title_of(record), topics=topics, **notes), path)


def _mix(record: TopicRecord, row: int, topic: int) -> list[tuple[int, float]]:
    shares = record.doc_topic[row]
    main = np.argsort(-shares, kind="stable")[:5].tolist()
    return [
        (t, shares[t]) for t in dict.fromkeys([topic, *main]) if t == topic or shares[t] >= 0.03
    ]


def _coloured(
    record: TopicRecord, excerpts: dict[int, Excerpt]
) -> dict[int, list[tuple[str, int | None]]]:
    """Cut each excerpt into pieces, and give each word the topic likeliest to have written it."""
    if not excerpts:
        return {}
    if isinstance(next(iter(excerpts.values())), str):
        cut = pl.Series(list(excerpts.values())).str.extract_all(
            f"(?is){record.tokeniser.pattern}|."
        )
        pieces = pl.DataFrame({"row": list(excerpts), "piece": cut}).explode("piece")
        words = record.tokeniser.words_in(pieces["piece"])
    else:
        spaced = [
            [p for token in tokens if token for p in (token, " ")] for tokens in excerpts.values()
        ]
        pieces = pl.DataFrame({"row": list(excerpts), "piece": spaced}).explode("piece")
        words = pieces.select(word="piece").with_row_index("position")
    # Both words of a phrase, which a space parts, stand for it.
    word, spaced_next = pl.col("word"), pl.col("position").diff(-1) == -2
    pair = pl.when(spaced_next).then(word + " " + word.shift(-1))
    phrase = pl.when(pair.is_in(list(record.tokeniser.phrases))).then(pair)
    words = words.with_columns(word=pl.coalesce(phrase.shift(1), phrase, word))
    columns = positions_in(pl.Series(list(record.vocabulary)), words["word"], capitals=True)
    known = zip(
        words["position"].to_numpy()[columns >= 0].tolist(), columns[columns >= 0], strict=True
    )
    word_at = dict(known)
    coloured: dict[int, list[tuple[str, int | None]]] = {row: [] for row in excerpts}
    for position, (row, piece) in enumerate(pieces.iter_rows()):
        topic = None
        if position in word_at:
            topic = int((record.doc_topic[row] * record.topic_word[:, word_at[position]]).argmax())
        coloured[row].append((piece, topic))
    return coloured
