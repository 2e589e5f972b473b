"""Fit LDA by collapsed variational Bayes (CVB0), with annealed priors and momentum."""

from dataclasses import dataclass
from functools import partial
from operator import add

import numpy as np

from credo.data.chunks.base import Chunks
from credo.errors import LimitError, ParameterError
from credo.lda.documents import CountMatrix
from credo.lda.loops import Singles, as_lanes
from credo.lda.merging import merged_topics, with_spares
from credo.lda.priors import CorpusSizes, DirichletPriors, checked_prior
from credo.lda.shard import SweepSettings, TopicCounts
from credo.lda.shards import shards_of
from credo.numerics.arrays import Floats, whole_number
from credo.numerics.simd.vectors import padded
from credo.progress import progress

MOST_TOPICS = 2_000
MOST_COUNTS = 2**32
"""The limit on (documents + words) × topics in one process. Each takes about 20 bytes."""

COOLING_SWEEPS, MOST_SWEEPS = 30, 400
SETTLED = 0.0003
"""A fit stops once a sweep moves under this × k^⅔ of the tokens. More topics leave more ties."""

_MOMENTUM = 0.95
_CALM_SWEEPS = 2  # At each end, without momentum.
_DAMP_FROM = 120
_LEARN_FROM, _LEARN_EVERY = 10, 5


@dataclass(frozen=True)
class TopicSettings:
    """What the user asked for. A prior that is None is learned."""

    k: int
    alpha: Floats | None = None
    eta: float | None = None

    @classmethod
    def checked(cls, k: object, alpha: object, eta: object) -> "TopicSettings":
        """The settings that the user's arguments stand for."""
        if isinstance(k, range | list | tuple):
            raise ParameterError("k must be one number. To compare several, use credo.choose_k.")
        if (k := whole_number("k", k)) > MOST_TOPICS:
            raise LimitError(f"k is {k:,}, and the limit is {MOST_TOPICS:,} topics. Ask for fewer.")
        return cls(
            k,
            None if alpha is None else checked_prior("alpha", alpha, k),
            None if eta is None else float(checked_prior("eta", eta, 1)[0]),
        )


@dataclass(frozen=True)
class FittedTopics:
    """Posterior means, with the largest topic first."""

    topic_word: Floats
    doc_topic: Floats
    sizes: Floats
    priors: DirichletPriors
    sweeps: int
    settled: bool


def fit(
    counts: Chunks[CountMatrix], settings: TopicSettings, rng: np.random.Generator
) -> FittedTopics:
    """Fit to chunks of a sparse matrix of documents by words, which holds at least one token."""
    run = _Sweeps(counts, settings, seed=int(rng.integers(2**62)))
    with progress("Fitting topics") as report:
        broad = DirichletPriors.broad(run.sizes, run.words.k)
        for sweep in range(COOLING_SWEEPS):
            priors = broad.towards(run.priors, sweep / COOLING_SWEEPS)
            run.sweep(priors, _MOMENTUM if sweep >= _CALM_SWEEPS else 0.0)
            report(sweep / COOLING_SWEEPS / 2)
        run.merge_spares()
        for sweep in range(MOST_SWEEPS):
            moving = run.sweep(run.priors, _momentum_at(sweep))
            moving /= SETTLED * settings.k ** (2 / 3)
            if settled := bool(sweep >= 2 * _LEARN_EVERY and moving < 1):
                break
            report(1 - min(np.log10(max(moving, 1)), 1) / 2)
        for _ in range(_CALM_SWEEPS):
            run.sweep(run.priors, 0.0)
    ending = run.words.fresh, run.shards.document_counts(), run.priors, run.sweeps
    del run  # Its other copies of the counts make room for the answer.
    return _means(*ending, settled)


def _momentum_at(sweep: int) -> float:
    """A fit that is slow to settle is swinging to and fro, which averaging its sweeps stops."""
    return 0.0 if sweep == 0 else _MOMENTUM if sweep < _DAMP_FROM else -0.5


class _Sweeps:
    """A fit under way. ``priors`` are those given, or else the best learned so far."""

    def __init__(self, counts: Chunks[CountMatrix], settings: TopicSettings, seed: int) -> None:
        k = with_spares(settings.k)
        word_tokens = counts.reduce(partial(_word_tokens, k), add)
        self.settings, self.sweeps = settings, 0
        self.sizes = _sizes(np.concatenate(list(counts.each(lengths_of))), word_tokens)
        self.words = TopicCounts(word_tokens, k)
        self.shards = shards_of(counts, self.words, seed)
        broad = DirichletPriors.broad(self.sizes, k)
        self.priors = DirichletPriors(
            broad.alpha / 10 if settings.alpha is None else np.full(k, settings.alpha.mean()),
            settings.eta or broad.eta / 2,
        )

    def sweep(self, priors: DirichletPriors, momentum: float) -> float:
        """Sweep once, and now and then learn. Gives the share of tokens that moved last time."""
        words, sizes = self.words, self.sizes
        learning = self.sweeps >= _LEARN_FROM and self.sweeps % _LEARN_EVERY == 0
        topic_sizes, _ = words.advance(momentum, as_lanes(np.full(words.k, priors.eta)))
        scale = 1 / (topic_sizes + sizes.words * priors.eta)
        step = SweepSettings(priors.alpha, priors.eta, scale, sizes.left_out, momentum, learning)
        moved, draws = self.shards.sweep(step, words)
        if learning and self.settings.alpha is None:
            self.priors = self.priors.with_learned_alpha(draws, sizes)
        if learning and self.settings.eta is None:
            draws = words.draws(np.full(words.k, self.priors.eta))
            self.priors = self.priors.with_learned_eta(draws, topic_sizes, sizes)
        self.sweeps += 1
        return float(moved / topic_sizes.sum())

    def merge_spares(self) -> None:
        """Come down to the number of topics that was asked for."""
        by_word = self.words.products()
        groups = merged_topics(by_word.diagonal(), by_word, self.shards.products(), self.settings.k)
        self.words.merge(groups)
        self.shards.merge(groups)
        given = self.settings.alpha
        learned = np.asarray(
            np.bincount(groups, self.priors.alpha) * (self.settings.k / len(groups))
        )
        self.priors = DirichletPriors(learned if given is None else given, self.priors.eta)


def lengths_of(counts: CountMatrix) -> Floats:
    """Each document's tokens."""
    return np.asarray(counts.sum(axis=1), dtype=np.float64)


def _word_tokens(k: int, counts: CountMatrix) -> Floats:
    if sum(counts.shape) * padded(k) > MOST_COUNTS:
        raise LimitError(
            f"(documents + words) × k is {sum(counts.shape) * k:,}, and the limit for one process "
            f"is {MOST_COUNTS:,}. Ask for fewer topics or words, or use a Dask cluster."
        )
    return np.asarray(counts.sum(axis=0), dtype=np.float64)


def _sizes(lengths: Floats, word_tokens: Floats) -> CorpusSizes:
    """Empty documents say nothing, so they change nothing."""
    distinct, documents = np.unique(lengths[lengths > 0], return_counts=True)
    words = len(word_tokens), int(np.count_nonzero(word_tokens))
    return CorpusSizes(distinct, documents.astype(np.float64), *words)


def _means(
    by_word: Singles, by_document: Singles, priors: DirichletPriors, sweeps: int, settled: bool
) -> FittedTopics:
    sizes = by_word.sum(axis=0, dtype=np.float64)[: len(priors.alpha)]
    order = np.argsort(-sizes, kind="stable")
    alpha = priors.alpha[order]
    topic_word = np.add(by_word.T[order], priors.eta, dtype=np.float64)
    doc_topic = by_document.take(order, axis=1) + alpha
    for rows in (topic_word, doc_topic):
        rows /= rows.sum(axis=1, keepdims=True)
    return FittedTopics(
        topic_word, doc_topic, sizes[order], DirichletPriors(alpha, priors.eta), sweeps, settled
    )
