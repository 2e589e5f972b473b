"""Where the shards of a fit live: in this process, or each with its partition on a cluster."""

from functools import partial
from typing import NamedTuple

import numpy as np

from credo.data.chunks.base import Chunks
from credo.lda.documents import CountMatrix
from credo.lda.loops import Singles, rows_of_lanes
from credo.lda.shard import Shard, SweepSettings, TopicCounts
from credo.numerics.arrays import Floats, Integers


class LocalShard:
    """One shard, which adds straight to the words' counts."""

    def __init__(self, counts: Chunks[CountMatrix], words: TopicCounts, seed: int) -> None:
        (self._shard,) = counts.each(partial(Shard, k=words.k, seed=seed))
        self._shard.start(words.fresh)

    def sweep(self, step: SweepSettings, words: TopicCounts) -> tuple[float, Floats]:
        return self._shard.sweep(step, words.current, words.fresh)

    def products(self) -> Floats:
        return self._shard.documents.products()

    def merge(self, groups: Integers) -> None:
        self._shard.documents.merge(groups)

    def document_counts(self) -> Singles:
        return self._shard.documents.fresh


class _Swept(NamedTuple):
    shard: Shard
    words: Singles
    moved: float
    draws: Floats


class OnWorkers:
    """Shards that keep their documents. Each sweep sends the words' counts out, and adds them up.

    A sweep makes new shards and leaves the old, so that Dask can redo the work of a lost worker.
    """

    def __init__(self, counts: Chunks[CountMatrix], words: TopicCounts, seed: int) -> None:
        self._swept = counts.map(partial(_started, words.k, seed))
        self._gather(words)

    def sweep(self, step: SweepSettings, words: TopicCounts) -> tuple[float, Floats]:
        self._swept = self._swept.map(partial(_swept, step, words.current.copy()))
        return self._gather(words)

    def products(self) -> Floats:
        return self._swept.reduce(_products, np.add)

    def merge(self, groups: Integers) -> None:
        self._swept = self._swept.map(partial(_merged, groups))

    def document_counts(self) -> Singles:
        return np.concatenate(list(self._swept.each(_document_counts)))

    def _gather(self, words: TopicCounts) -> tuple[float, Floats]:
        moved, draws = 0.0, np.zeros(words.k)
        for part in self._swept.each(_without_shard):
            words.fresh += part[0]
            moved, draws = moved + part[1], draws + part[2]
        return moved, draws


def shards_of(counts: Chunks[CountMatrix], words: TopicCounts, seed: int) -> LocalShard | OnWorkers:
    """Start a shard on each chunk, and add its tokens to ``words``."""
    return (LocalShard if counts.in_memory else OnWorkers)(counts, words, seed)


def _started(k: int, seed: int, counts: CountMatrix) -> _Swept:
    shard, words = Shard(counts, k, seed), rows_of_lanes(counts.shape[1], k)
    shard.start(words)
    return _Swept(shard, words, 0.0, np.zeros(k))


def _swept(step: SweepSettings, current: Singles, before: _Swept) -> _Swept:
    shard, words = before.shard.copy(), rows_of_lanes(*current.shape)
    return _Swept(shard, words, *shard.sweep(step, np.require(current, requirements="W"), words))


def _products(swept: _Swept) -> Floats:
    return swept.shard.documents.products()


def _merged(groups: Integers, before: _Swept) -> _Swept:
    shard = before.shard.copy()
    shard.documents.merge(groups)
    return before._replace(shard=shard)


def _without_shard(swept: _Swept) -> tuple[Singles, float, Floats]:
    return swept[1:]


def _document_counts(swept: _Swept) -> Singles:
    return swept.shard.documents.fresh
