"""Fold-in of new documents, perplexity by document completion, and NPMI coherence."""

import numpy as np

from credo.lda.documents import CountMatrix
from credo.lda.loops import as_lanes, fold_documents, rows_of_lanes
from credo.numerics.arrays import Floats, Integers
from credo.numerics.primitives import Value
from credo.numerics.threads import parallel_map, ranges, serial_blas

TOP_WORDS = 10

_DOCUMENTS, _CELLS = 64, 2**18  # In one piece of work.
_DOCUMENTS_IN_BITS = 2**15


def fold_in(topic_word: Floats, alpha: Floats, counts: CountMatrix) -> Floats:
    """Each document's topic shares. An empty document has the prior mean."""
    by_word = as_lanes((topic_word / topic_word.max(axis=0)).T)  # Keeps rare words in range.
    starts, words = counts.indptr.astype(np.int64), counts.indices.astype(np.int32)
    given = words, counts.data.astype(np.float32), by_word, as_lanes(alpha)
    folded = rows_of_lanes(counts.shape[0], len(alpha))
    parallel_map(
        lambda rows: fold_documents(starts[rows[0] :], *given, folded[slice(*rows)]),
        ranges(counts.shape[0], _DOCUMENTS),
    )
    shares = np.where(np.diff(starts)[:, None] > 0, folded[:, : len(alpha)], alpha)
    return np.asarray(shares / shares.sum(axis=1, keepdims=True))


def completion(topic_word: Floats, alpha: Floats, seed: int, counts: CountMatrix) -> Floats:
    """Each document's log probability, with each random half predicted from the other."""
    tokens = counts.data.astype(np.int64)
    one, other = counts.astype(np.float64), counts.astype(np.float64)
    one.data[:] = np.random.default_rng(seed).binomial(tokens, 0.5)
    other.data -= one.data
    for half in (one, other):
        half.eliminate_zeros()
    by_word = np.ascontiguousarray(topic_word.T)
    return sum(
        (
            _log_probability(by_word, fold_in(topic_word, alpha, seen), unseen)
            for seen, unseen in ((one, other), (other, one))
        ),
        np.zeros(counts.shape[0]),
    )


def _log_probability(by_word: Floats, shares: Floats, counts: CountMatrix) -> Floats:
    pairs = counts.tocoo()

    def chances(piece: tuple[int, int]) -> Value:
        run = slice(*piece)
        return np.einsum("ik,ik->i", shares[pairs.row[run]], by_word[pairs.col[run]])

    parts = parallel_map(chances, ranges(pairs.nnz, _CELLS // shares.shape[1]))
    terms = pairs.data * np.log(np.concatenate([np.zeros(0), *parts]))
    return np.bincount(pairs.row, terms, counts.shape[0]).astype(np.float64)


def best_in_rows(scores: Floats, count: int) -> Integers:
    """The columns of each row's ``count`` highest scores, highest first. Ties keep their order."""
    count = min(count, scores.shape[1])
    best = np.empty((len(scores), count), dtype=np.intp)
    for row, values in enumerate(scores):
        near = np.flatnonzero(values >= np.partition(values, -count)[-count])
        best[row] = near[np.argsort(-values[near], kind="stable")[:count]]
    return best


def documents_sharing(words: Integers, counts: CountMatrix) -> Floats:
    """For each row of ``words``, a matrix of how many documents hold each two of them."""
    distinct, places = np.unique(words, return_inverse=True)
    shared = np.zeros((*words.shape, words.shape[1]))
    for start, stop in ranges(counts.shape[0], _DOCUMENTS_IN_BITS):
        pairs = counts[start:stop][:, distinct].tocoo()
        bits = np.zeros((len(distinct), (stop - start) // 64 + 1), dtype=np.uint64)
        np.add.at(bits, (pairs.col, pairs.row // 64), 1 << (pairs.row % 64).astype(np.uint64))
        for topic, rows in enumerate(places.reshape(words.shape)):
            shared[topic] += np.bitwise_count(bits[rows, None] & bits[rows]).sum(axis=2)
    return shared


def npmi(shared: Floats, documents: int) -> Floats:
    """Each topic's mean of log(p(a, b) / p(a) p(b)) / −log p(a, b) over its pairs of words."""
    a, b = np.triu_indices(shared.shape[1], k=1)
    if not len(a):
        return np.full(len(shared), np.nan)
    p = shared / max(documents, 1)
    both = p[:, a, b]
    with np.errstate(divide="ignore", invalid="ignore"):
        scores = np.log(both / (p[:, a, a] * p[:, b, b])) / -np.log(both)
    return np.asarray(np.where(both == 0, -1.0, np.where(both == 1, 1.0, scores)).mean(axis=1))


def overlaps(topics: Floats, others: Floats) -> Floats:
    """Σ √(p q) over words for each pair: 1 for the same topic, and 0 for no word in common."""
    with serial_blas():
        return np.asarray(np.minimum(np.sqrt(topics) @ np.sqrt(others).T, 1.0))


def matched_likeness(topics: Floats, others: Floats) -> Floats:
    """For each topic, the probability that it shares with its partner in the best matching."""
    from scipy.optimize import linear_sum_assignment

    _, partners = linear_sum_assignment(overlaps(topics, others), maximize=True)
    return np.asarray(np.minimum(topics, others[partners]).sum(axis=1))
