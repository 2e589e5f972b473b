"""The compiled CVB0 loops, on rows of single-precision counts padded to whole SIMD vectors.

A *pair* is a distinct (document, word) with its count. ``scale`` is 1 / (tokens + words × eta)
for each topic, and 0 in the padding, which so never gains a token.
"""

import math
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from credo.numerics.arrays import Floats, Integers
from credo.numerics.compiling import jitable, loop
from credo.numerics.primitives import at_least
from credo.numerics.simd.vectors import WIDTH, ahead, aligned, load, padded, spread, store, total

Singles: TypeAlias = NDArray[np.float32]

_ZERO, _ONE, _TINY = np.float32(0), np.float32(1), np.float32(1e-30)
_FOLD_STEPS, _FOLD_TOLERANCE = 200, 1e-4


def rows_of_lanes(rows: int, k: int) -> Singles:
    """Zeros for ``k`` topics in each row. Lanes that straddled cache lines would load twice."""
    size = rows * padded(k)
    memory = np.zeros(size + WIDTH, dtype=np.float32)
    start = -memory.ctypes.data % 64 // memory.itemsize
    return memory[start : start + size].reshape(rows, padded(k))


def as_lanes(values: ArrayLike) -> Singles:
    """A padded copy of one row of values by topic, or of a matrix of such rows."""
    rows = np.atleast_2d(values)
    copy = rows_of_lanes(*rows.shape)
    copy[:, : rows.shape[1]] = rows
    return copy


@jitable
def _add(row: Singles, k: int, lanes: Any) -> None:
    store(row, k, load(row, k) + lanes)


@jitable
def _rows(counts: Any, document: int, word: int, width: int) -> tuple[Any, Any]:
    return ahead(counts[0], document * width), ahead(counts[1], word * width)


@loop
def sweep_pairs(pairs: Any, start: int, stop: int, current: Any, fresh: Any, step: Any) -> None:
    """Share each pair among the topics by the collapsed variational update (CVB0).

    ``current`` holds the documents' counts plus alpha and the words' counts plus eta, and the
    shares are added to ``fresh``. The update leaves a token's own share out of the counts. To
    store those shares would take pairs × k of memory, so each is estimated from the counts.
    """
    documents, words, counts = pairs
    alpha, eta, scale, left_out = step
    width = scale.size
    scratch = np.zeros(width + WIDTH, dtype=np.float32)
    share = aligned(scratch, 0)
    own_unit = share_unit = _ZERO
    # Each stage needs a sum over the topics from the stage before. Running the three stages on
    # three successive pairs at once means that none waits.
    for pair in range(start, stop + 2 if start < stop else start):
        first = np.uint64(min(pair, stop - 1))
        second = np.uint64(min(max(pair - 1, start), stop - 1))
        third = np.uint64(max(pair - 2, start))
        document_1, word_1 = _rows(current, documents[first], words[first], width)
        document_2, word_2 = _rows(current, documents[second], words[second], width)
        document_3, word_3 = _rows(fresh, documents[third], words[third], width)
        own_weight, share_weight = spread(_ZERO), spread(_ZERO)
        for k in range(0, width, WIDTH):
            tokens = load(share, k) * share_unit
            _add(document_3, k, tokens)
            _add(word_3, k, tokens)

            document, word, unit = load(document_2, k), load(word_2, k), load(scale, k)
            own = document * word * (unit * own_unit)
            without = at_least(document - own, load(alpha, k)) * at_least(word - own, eta) * unit
            store(share, k, without)
            share_weight += without

            own_weight += load(document_1, k) * load(word_1, k) * unit
        own_unit = left_out / total(own_weight)
        share_unit = counts[second] / total(share_weight) if pair > start else _ZERO
    scratch[0] = 0  # Numba frees an array after its last use, whatever still points into it.


@loop
def advance_rows(
    current: Any, fresh: Any, previous: Any, tokens: Any, momentum: Any, prior: Any, sums: Any
) -> float:
    """Set ``current`` to the fresh counts, carried on along their last move, plus the prior.

    Clears ``previous``, adds each topic's tokens to ``sums``, and gives the tokens that moved.
    """
    width = prior.size
    moved = 0.0
    for row in range(len(tokens)):
        start = row * width
        weight, change = spread(_ZERO), spread(_ZERO)
        for k in range(start, start + width, WIDTH):
            move = load(fresh, k) - load(previous, k)
            count = at_least(load(fresh, k) + move * momentum, _ZERO)
            store(current, k, count)
            store(previous, k, _ZERO)
            weight += count
            change += abs(move)
        moved += total(change)
        unit = tokens[row] / max(total(weight), _TINY)
        for k in range(0, width, WIDTH):
            count = load(current, start + k) * unit
            _add(sums, k, count)
            store(current, start + k, count + load(prior, k))
    return moved / 2


@loop
def merge_rows(counts: Singles, groups: Integers, merged: Singles) -> None:
    """Set ``merged`` to the sums of the columns of ``counts`` in each of the ``groups``."""
    for row in range(len(counts)):
        for k in range(merged.shape[1]):
            merged[row, k] = 0
        for k in range(len(groups)):
            merged[row, groups[k]] += counts[row, k]


@jitable
def _exp_digamma(x: float) -> float:
    """exp(ψ(x)) for x ≥ 1, within 4%, and far closer as x grows."""
    return x - 0.5 + 1 / (24 * (x - 0.5))


@loop
def count_draws(counts: Singles, tokens: Singles, prior: Floats) -> Floats:
    """How many of each topic's tokens were drawn from the prior a, and not from the row's others.

    A whole count n makes a (ψ(n + a) − ψ(a)) such draws. An expected count is not whole, so it is
    taken as binomial: zero with some chance, and otherwise at its mean.
    """
    draws = np.zeros(counts.shape[1])
    for row in range(len(tokens)):
        for k in range(len(prior)):
            count = counts[row, k]
            if count < 0.1:  # Nearly surely no token or one.
                draws[k] += count
                continue
            a, n = prior[k], tokens[row]
            present = 1 - math.exp(n * math.log(max(1 - count / n, 1e-9)))
            later = math.log(_exp_digamma(count / present + a) / _exp_digamma(1 + a))
            draws[k] += present * (1 + a * later)
    return draws


@loop
def fold_documents(
    starts: Any, words: Any, counts: Any, by_word: Any, alpha: Any, out: Any
) -> None:
    """Each document's counts plus alpha under fixed topics, whatever the other documents are.

    One document's shares are few enough to store, so this is the exact CVB0 update.
    """
    width = alpha.size
    longest = 0
    for row in range(len(out)):
        longest = max(longest, starts[row + 1] - starts[row])
    shares, trial = np.empty(longest * width, dtype=np.float32), np.empty(width, dtype=np.float32)
    for row in range(len(out)):
        first, last, document = starts[row], starts[row + 1], ahead(out, row * width)
        for step in range(_FOLD_STEPS):
            # Summed afresh at each step, so that rounding does not build up.
            for k in range(0, width, WIDTH):
                store(document, k, load(alpha, k))
            for pair in range(first, last if step else first):
                for k in range(0, width, WIDTH):
                    _add(document, k, load(shares, (pair - first) * width + k) * counts[pair])
            moved = length = 0.0
            for pair in range(first, last):
                share, word = (pair - first) * width, words[pair] * width
                weight, change = spread(_ZERO), spread(_ZERO)
                for k in range(0, width, WIDTH):
                    # The first step sees the prior alone, so that no word has the first say.
                    others = load(alpha, k)
                    if step:
                        others = at_least(load(document, k) - load(shares, share + k), others)
                    store(trial, k, others * load(by_word, word + k))
                    weight += load(trial, k)
                unit = _ONE / total(weight)
                for k in range(0, width, WIDTH):
                    if step:
                        move = (load(trial, k) * unit - load(shares, share + k)) * counts[pair]
                        _add(document, k, move)
                        change += abs(move)
                    store(shares, share + k, load(trial, k) * unit)
                moved += total(change)
                length += counts[pair]
            if step and moved <= _FOLD_TOLERANCE * length:
                break
