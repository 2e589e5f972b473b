"""The words and documents that show a topic best."""

from dataclasses import dataclass

import numpy as np

from credo.lda.corpus import Excerpt
from credo.lda.record import TopicRecord
from credo.lda.scores import best_in_rows
from credo.numerics.arrays import Floats

LIFT_WEIGHT = 0.4
"""Words rank by log p(word | topic) − this × log p(word): Sievert and Shirley's relevance."""


@dataclass(frozen=True)
class TopicView:
    """What a summary or a report shows."""

    record: TopicRecord
    coherence: Floats
    excerpts: dict[int, Excerpt]
    stability: Floats | None


def usual_examples(k: int) -> int:
    """How many documents a report quotes for each of ``k`` topics."""
    return min(max(1000 // k, 3), 20)


def word_chances(record: TopicRecord) -> Floats:
    """Each word's probability in the whole corpus."""
    return np.asarray(np.einsum("k,kw->w", record.topic_shares, record.topic_word))


def distinctive_words(record: TopicRecord, count: int) -> list[list[int]]:
    """Up to ``count`` words for each topic, among those that it uses more than the corpus does."""
    overall = word_chances(record)
    discount, ranked = overall**-LIFT_WEIGHT, []
    for topic in record.topic_word:
        # A word near the topic's floor is there through the prior alone.
        own = (topic >= overall * (1 - 1e-6)) & (topic - topic.min() >= topic.max() * 1e-3)
        scores = topic * discount * (own if own.any() else 1)
        ranked.append([int(w) for w in best_in_rows(scores[None], count)[0] if scores[w] > 0])
    return ranked


def example_documents(record: TopicRecord, count: int) -> list[list[int]]:
    """Up to ``count`` documents for each topic, with a high share of it over a fair length."""
    lengths = record.lengths
    weight = lengths / (lengths + np.median(lengths[lengths > 0]) / 2)
    examples = []
    for shares, prior in zip(record.doc_topic.T, record.alpha, strict=True):
        holds_a_token = shares * (lengths + record.alpha.sum()) - prior >= 0.5
        scores = shares * weight * holds_a_token
        rows = best_in_rows(scores[None], 20 * count)[0]
        # Copies of one document have the same score, and one of them is enough.
        fresh = np.diff(scores[rows], prepend=np.inf) < -1e-12
        examples.append(rows[fresh & (scores[rows] > 0)][:count].tolist())
    return examples
