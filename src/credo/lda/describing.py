"""A topic model in words."""

import polars as pl

from credo.display.summary import Block, Summary, TextTable, number
from credo.lda.corpus import as_text, shortened
from credo.lda.ranking import TopicView, distinctive_words, example_documents
from credo.lda.record import TopicRecord
from credo.lda.text_files import skipped_note

_WORDS, _WORDS_WIDTH, _EXCERPT_WIDTH, _NAME_WIDTH = 10, 72, 84, 30
_GROUPS, _TOPICS = 60, 15


def counted(count: float, noun: str) -> str:
    """A count with its noun.

    >>> counted(1, "topic"), counted(2000, "word")
    ('1 topic', '2,000 words')
    """
    return f"{count:,.0f} {noun}{'' if count == 1 else 's'}"


def title_of(record: TopicRecord) -> str:
    """How many topics there are, in how many documents."""
    return f"{counted(len(record.alpha), 'topic')} in {counted(len(record.lengths), 'document')}"


def warnings_on(record: TopicRecord) -> list[str]:
    """What the reader must not miss."""
    notes = [skipped_note(record.skipped)] if record.skipped else []
    if not record.converged:
        notes.append(
            f"The topics were still changing after {record.sweeps} sweeps. Try another seed or "
            "fewer topics."
        )
    return notes


def notes_on(record: TopicRecord) -> list[str]:
    """What was fitted, and how."""
    corpus = (
        f"{counted(record.lengths.sum(), 'token')} of {counted(len(record.vocabulary), 'word')}. "
        f"{record.left_out}"
    ).strip()
    if empty := int((record.lengths == 0).sum()):
        corpus += f" Empty, and so given the prior shares: {counted(empty, 'document')}."
    if record.weights is not None:
        corpus += f" With their weights they count as {counted(record.weights.sum(), 'document')}."
    alpha, eta = ("learned" if name in record.learned else "given" for name in ("alpha", "eta"))
    return [
        corpus,
        f"Approximate posterior means, from {record.sweeps} collapsed variational sweeps. Mean "
        f"alpha {number(record.alpha.mean())} ({alpha}), eta {number(record.eta)} ({eta}).",
    ]


def summarise(view: TopicView) -> Summary:
    """The table of topics, and the best example of each."""
    record = view.record
    measures = {"share": [f"{share:.1%}" for share in record.topic_shares]}
    measures["coherence"] = [f"{score:.2f}" for score in view.coherence]
    if view.stability is not None:
        measures["stability"] = [f"{score:.2f}" for score in view.stability]
    width = _WORDS_WIDTH - 11 * (view.stability is not None)
    rows = [
        [str(topic), _fitting([record.vocabulary[word] for word in words], width), *figures]
        for topic, (words, *figures) in enumerate(
            zip(distinctive_words(record, _WORDS), *measures.values(), strict=True)
        )
    ]
    examples = [
        [str(topic), _example(view, row), f"{record.doc_topic[row, topic]:.0%}"]
        for topic, best in enumerate(example_documents(record, 1))
        for row in best
    ]
    blocks: list[Block] = [
        *warnings_on(record),
        TextTable(["topic", "distinctive words", *measures], rows, labels=2),
        TextTable(["topic", "best example", "share"], examples, labels=2),
        *notes_on(record),
    ]
    return Summary(title_of(record), blocks)


def summarise_groups(grouped: pl.DataFrame) -> Summary:
    """The table of ``shares_by``, for the largest topics."""
    by, _, *topics = grouped.columns
    rows = [
        ["(blank)" if group is None else str(group), f"{count:,}", *(f"{s:.0%}" for s in shares)]
        for group, count, *shares in grouped[:_GROUPS, : _TOPICS + 2].iter_rows()
    ]
    header = [by, "documents", *map(str, range(min(len(topics), _TOPICS)))]
    cut = len(topics) > _TOPICS or len(grouped) > _GROUPS
    notes = ["This is the start of the table, which -o writes whole."] * cut
    return Summary("Each topic's mean share of a document", [TextTable(header, rows), *notes])


def figures_of(view: TopicView) -> dict[str, object]:
    """What ``--json`` prints."""
    record = view.record
    topics = [
        {
            "topic": topic,
            "share": float(record.topic_shares[topic]),
            "alpha": float(record.alpha[topic]),
            "coherence": float(view.coherence[topic]),
            **({} if view.stability is None else {"stability": float(view.stability[topic])}),
            "words": [record.vocabulary[word] for word in words],
        }
        for topic, words in enumerate(distinctive_words(record, _WORDS))
    ]
    return {
        "k": len(topics),
        "documents": len(record.lengths),
        "empty": int((record.lengths == 0).sum()),
        "words": len(record.vocabulary),
        "eta": record.eta,
        "converged": record.converged,
        "skipped": list(record.skipped),
        "topics": topics,
    }


def _fitting(words: list[str], width: int) -> str:
    while len(words) > 1 and len(", ".join(words)) > width:
        words = words[:-1]
    return shortened(", ".join(words), width)


def _example(view: TopicView, row: int) -> str:
    name, excerpt = shortened(view.record.name_of(row), _NAME_WIDTH), view.excerpts.get(row)
    if excerpt is None:
        return name
    return shortened(f"{name}: {as_text(excerpt)}".replace("\n", " "), _EXCERPT_WIDTH)
