"""Expected counts by topic, and the parallel CVB0 sweep of a set of documents that renews them."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from queue import SimpleQueue
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from credo.lda.documents import CountMatrix
from credo.lda.loops import (
    Singles,
    advance_rows,
    as_lanes,
    count_draws,
    merge_rows,
    rows_of_lanes,
    sweep_pairs,
)
from credo.numerics.arrays import Floats, Integers
from credo.numerics.simd.vectors import padded
from credo.numerics.threads import parallel_map, ranges, serial_blas

Cell: TypeAlias = tuple[int, int]
Keys64: TypeAlias = NDArray[np.uint64]

_ROW_PIECE = 2**17  # Counts in one piece of work on rows.
_CELL_WORK = 2**19  # The pairs × topics in a cell that repay waking a thread.
_MOST_BLOCKS = 32
_TILE = 2**16  # Counts of the documents that a sweep keeps in the processor's cache.


class TopicCounts:
    """Tokens by topic for each row, which is a document or a word.

    A sweep reads ``current``, which includes the prior, and adds to ``fresh``.
    """

    def __init__(self, tokens: Floats, k: int) -> None:
        self.k, self.tokens = k, tokens.astype(np.float32)
        self.current, self.fresh, self.previous = (rows_of_lanes(len(tokens), k) for _ in range(3))
        self._pieces = [slice(*piece) for piece in ranges(len(tokens), _ROW_PIECE // padded(k))]

    def advance(self, momentum: float, prior: Singles) -> tuple[Floats, float]:
        """Make the fresh counts current. Gives each topic's tokens, and the tokens that moved."""

        def advance(rows: slice) -> tuple[Singles, float]:
            sums = np.zeros(prior.size, dtype=np.float32)
            arrays = self.current[rows], self.fresh[rows], self.previous[rows], self.tokens[rows]
            return sums, advance_rows(*arrays, np.float32(momentum), prior, sums)

        results = parallel_map(advance, self._pieces)
        self.fresh, self.previous = self.previous, self.fresh
        sizes = sum((sums.astype(np.float64) for sums, _ in results), np.zeros(prior.size))
        return sizes[: self.k], sum(moved for _, moved in results)

    def draws(self, prior: Floats) -> Floats:
        """Each topic's expected draws from the prior, by the fresh counts."""
        parts = parallel_map(
            lambda rows: count_draws(self.fresh[rows], self.tokens[rows], prior), self._pieces
        )
        return np.array(sum(parts, np.zeros(padded(self.k)))[: self.k])

    def products(self) -> Floats:
        """For each two topics, the sum over rows of the root of their fresh counts' product."""

        def products(rows: slice) -> Singles:
            roots = np.sqrt(self.fresh[rows, : self.k])
            return roots.T @ roots

        total = np.zeros((self.k, self.k))
        with serial_blas():
            for start, stop in ranges(len(self._pieces), 8):  # Few products are held at once.
                for part in parallel_map(products, self._pieces[start:stop]):
                    total += part
        return total

    def merge(self, groups: Integers) -> None:
        """Add each topic's fresh counts into the topic that ``groups`` names for it."""
        self.k = int(groups.max()) + 1
        # The narrower rows reuse the memory, as new pages are slow to come by.
        shape = len(self.tokens), padded(self.k)
        wide = self.fresh
        self.current, self.fresh, self.previous = (
            rows.reshape(-1)[: shape[0] * shape[1]].reshape(shape)
            for rows in (wide, self.previous, self.current)
        )
        parallel_map(lambda rows: merge_rows(wide[rows], groups, self.fresh[rows]), self._pieces)


@dataclass(frozen=True)
class SweepSettings:
    """The settings of one sweep."""

    alpha: Floats
    eta: float
    scale: Floats
    left_out: float
    momentum: float
    learning: bool


class Shard:
    """Some documents, with their pairs laid out on a grid.

    Documents and words are each cut into blocks, by the data's size alone. A thread takes a strip
    of the grid, and enters each cell once the strip before has left that block. So each row takes
    its additions in one order, and the number of threads cannot change a bit of the result.
    """

    def __init__(self, counts: CountMatrix, k: int, seed: int) -> None:
        self.documents = TopicCounts(counts.sum(axis=1), k)
        self._seed = seed
        cells = max(counts.nnz * padded(k) / _CELL_WORK, 1)
        blocks = min(2 ** round(np.log2(cells) / 2), _MOST_BLOCKS)
        by_word = counts.tocsc()
        pairs = by_word.tocoo()
        places = [
            _blocks(counts.indptr, blocks)[pairs.row],
            _blocks(by_word.indptr, blocks)[pairs.col],
        ]
        # A strip is a block of the side that has more rows, which so comes from memory just once.
        strip, across = places if counts.shape[0] > counts.shape[1] else places[::-1]
        cell = strip * np.uint16(blocks) + across
        # Within a cell, a tile of documents stays in cache while the words stream past in order.
        tile = np.arange(counts.shape[0]) // max(_TILE // padded(k), 128)
        order = np.lexsort((tile.astype(np.min_scalar_type(tile.max(initial=0)))[pairs.row], cell))
        self._pairs = (
            pairs.row[order].astype(np.int32),
            pairs.col[order].astype(np.int32),
            pairs.data[order].astype(np.float32),
        )
        bounds = list(pairwise([0, *np.bincount(cell, minlength=blocks**2).cumsum().tolist()]))
        self._strips = [bounds[start:stop] for start, stop in ranges(len(bounds), blocks)]

    def start(self, fresh_words: Singles) -> None:
        """Put each pair in a topic hashed from the seed, its word and its document's content.

        So neither the order of the documents nor their split into shards changes the start.
        """
        documents, words, counts = self._pairs
        keys = content_keys(*self._pairs, len(self.documents.tokens), self._seed)[documents]
        keys += words.astype(np.uint64)
        topics = (_scrambled(keys) % np.uint64(self.documents.k)).astype(np.int64)
        for fresh, rows in ((self.documents.fresh, documents), (fresh_words, words)):
            np.add.at(fresh.reshape(-1), rows * np.int64(fresh.shape[1]) + topics, counts)

    def sweep(
        self, step: SweepSettings, words: Singles, fresh_words: Singles
    ) -> tuple[float, Floats]:
        """Renew the documents' counts, and add their tokens to ``fresh_words``.

        Gives the tokens that the sweep before moved and, if learning, the draws from alpha.
        """
        documents, alpha = self.documents, as_lanes(step.alpha)
        _, moved = documents.advance(step.momentum, alpha)
        state = (documents.current, words), (documents.fresh, fresh_words)
        numbers = alpha, np.float32(step.eta), as_lanes(step.scale), np.float32(step.left_out)
        _in_step(lambda cell: sweep_pairs(self._pairs, *cell, *state, numbers), self._strips)
        return moved, documents.draws(step.alpha) if step.learning else np.zeros(documents.k)

    def copy(self) -> "Shard":
        """A shard whose sweeps leave this one as it is."""
        twin = copy.copy(self)
        twin.documents = copy.deepcopy(self.documents)
        return twin


def content_keys(
    documents: Integers, words: Integers, counts: Singles, rows: int, seed: int
) -> Keys64:
    """A random 64-bit key for each document, which only the seed and its own pairs decide."""
    keys = np.zeros(rows, dtype=np.uint64)
    word_keys = _scrambled(words.astype(np.uint64) + np.uint64(seed))
    np.add.at(keys, documents, word_keys * counts.astype(np.uint64))
    return _scrambled(keys)


def _in_step(work: Callable[[Cell], None], strips: list[list[Cell]]) -> None:
    """Work along the strips on threads, with each strip behind the one before it."""
    left: list[SimpleQueue[None]] = [SimpleQueue() for _ in strips]

    def follow(strip: int) -> None:
        try:
            for cell in strips[strip]:
                if strip:
                    left[strip - 1].get()
                work(cell)
                left[strip].put(None)
        except BaseException:
            for _ in strips[strip]:  # The next strip would otherwise wait for ever.
                left[strip].put(None)
            raise

    parallel_map(follow, range(len(strips)))


def _blocks(starts: Integers, count: int) -> Integers:
    """Each row's block, in runs that hold about as many pairs."""
    return (starts[:-1].astype(np.int64) * count // (int(starts[-1]) + 1)).astype(np.uint16)


def _scrambled(keys: Keys64) -> Keys64:
    """SplitMix64's mixing of 64-bit keys."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        keys = (keys ^ (keys >> np.uint64(shift))) * np.uint64(factor)
    return keys ^ (keys >> np.uint64(31))
