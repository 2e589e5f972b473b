"""The HTML report of a topic model."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from credo.display.pages import render, write_page
from credo.files import PathLike
from credo.lda.describing import counted, notes_on, title_of, warnings_on
from credo.lda.layout import circles
from credo.lda.quoting import fair_length, quotations
from credo.lda.ranking import TopicView, distinctive_words
from credo.lda.record import TopicRecord
from credo.lda.trends import GroupShares
from credo.numerics.arrays import Floats

_WORDS, _LEVELS, _MAIN_TOPICS, _LEAST_SHARE = 12, 20, 5, 0.03

# Each is the farthest, in Oklab, from those before it, among colours that can carry dark text.
PALETTE = (
    *("#56b4e9", "#e69f00", "#00aa7d", "#d75aa5", "#78ffaa", "#ffd2eb", "#8773eb", "#a07d64"),
    *("#e696ff", "#ffe12d", "#8cc83c", "#ff8c96", "#87e6fa", "#cdcd9b", "#e65a46", "#4b8caa"),
    *("#af91be", "#00d7b4", "#919600", "#a0aa87"),
)


def write_report(
    view: TopicView, examples: list[list[int]], grouped: GroupShares | None, path: PathLike
) -> None:
    """Write the page, with the documents in the rows ``examples`` under each topic."""
    record = view.record
    centres, radii = circles(record.topic_word, record.topic_shares)
    tokens = _expected_tokens(record)
    uses = tokens.sum(axis=0)
    of_uses = tokens / np.maximum(uses, 1e-9)
    topics = []
    for topic, words in enumerate(distinctive_words(record, _WORDS)):
        chances = record.topic_word[topic, words]
        columns = [record.vocabulary[w] for w in words], chances, of_uses[topic, words]
        topics.append(
            {
                "number": topic,
                "colour": PALETTE[topic % len(PALETTE)],
                "share": record.topic_shares[topic],
                "coherence": view.coherence[topic],
                "stability": None if view.stability is None else view.stability[topic],
                "circle": [round(100 * each, 2) for each in (*centres[topic], radii[topic])],
                "words": list(zip(*columns, strict=True)),
                "likeliest": chances.max(),
                "groups": grouped and _by_group(grouped, topic),
            }
        )
    longest = fair_length(view.excerpts.values())
    quoted = quotations(record, view.excerpts, longest)
    documents: dict[int, dict[str, Any]] = {}
    for topic, rows in enumerate(examples):
        for row in rows:
            shares = record.doc_topic[row]
            new = {"name": record.name_of(row), "mix": _main_topics(shares), **quoted.get(row, {})}
            documents.setdefault(row, new)["mix"][topic] = round(100 * shares[topic])
    data = {
        "vocabulary": list(record.vocabulary),
        "uses": uses.round().astype(np.int64).tolist(),
        "wordTopics": [_main_topics(shares) for shares in of_uses.T],
        "documents": documents,
        "examples": examples,
        "colours": len(PALETTE),
    }
    text = json.dumps(data, ensure_ascii=False, separators=(",", ":"))
    page = render(
        "credo.lda",
        "topics.html",
        title_of(record),
        topics=topics,
        by=grouped and grouped.groups.name,
        period=grouped and grouped.period,
        notes=notes_on(record),
        warnings=warnings_on(record),
        quoted=len(quoted),
        longest=longest,
        data=text.replace("<", r"\u003c"),  # So that no text can end the element that holds it.
    )
    write_page(page, path)


def _expected_tokens(record: TopicRecord) -> Floats:
    """The tokens of each word that each topic gave: its posterior mean, less the prior."""
    total = (record.lengths * (1 if record.weights is None else record.weights)).sum()
    sizes = total * record.topic_shares + record.eta * len(record.vocabulary)
    return np.asarray(np.maximum(record.topic_word * sizes[:, None] - record.eta, 0))


def _main_topics(shares: Floats) -> dict[int, int]:
    """The percent of each of the few largest."""
    main = np.argsort(-shares, kind="stable")[:_MAIN_TOPICS].tolist()
    return {t: round(100 * shares[t]) for t in main if t == main[0] or shares[t] >= _LEAST_SHARE}


def _by_group(grouped: GroupShares, topic: int) -> dict[str, object]:
    """A line along dates or numbers, on a grid of 100 by 100, or else the commonest levels."""
    groups, shares = grouped.groups.drop_nulls(), grouped.shares[:, topic]

    def rows(chosen: Sequence[int]) -> list[tuple[str, str, float]]:
        names = ["(blank)" if name is None else str(name) for name in grouped.groups[chosen]]
        sizes = [counted(size, "document") for size in grouped.documents[chosen]]
        return list(zip(names, sizes, shares[chosen], strict=True))

    if len(groups) < 2 or not (groups.dtype.is_numeric() or groups.dtype.is_temporal()):
        common = np.sort(np.argsort(-grouped.documents, kind="stable")[:_LEVELS]).tolist()
        top = shares[common].max()
        return {"line": [], "rows": rows(common), "top": top, "more": len(shares) - len(common)}
    places, shares = groups.to_physical().to_numpy().astype(np.float64), shares[: len(groups)]
    top = np.ceil(100 * shares.max()) / 100
    xs, ys = 100 * (places - places[0]) / np.ptp(places), 100 * (1 - shares / top)
    # The line breaks at periods that have no documents.
    joined = np.diff(xs, prepend=0) < (1.5 * np.diff(xs).min() if grouped.period else np.inf)
    return {
        "line": [(f"{x:.1f} {y:.1f}", on) for x, y, on in zip(xs, ys, joined, strict=True)],
        "rows": rows([0, len(groups) - 1, int(shares.argmax()), int(shares.argmin())]),
        "top": top,
    }
