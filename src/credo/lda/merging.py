"""Merge spare topics away, by agglomerative clustering.

A fit with exactly k topics often gives two of them to one theme and one to two themes, and no
sweep can undo that. With topics to spare each theme gets one, and the duplicates can be merged.
"""

import numpy as np

from credo.numerics.arrays import Floats, Integers

_FEW, _MANY = 8, 48


def with_spares(k: int) -> int:
    """How many topics a fit of ``k`` starts with."""
    return 1 if k == 1 else k + min(k, max(k // 2, _FEW), _MANY)


def merged_topics(sizes: Floats, by_word: Floats, by_document: Floats, k: int) -> Integers:
    """Which of ``k`` topics each topic joins, by merging the cheapest two again and again.

    The matrices hold the products of the topics' root counts. A merge costs little if a topic is
    small, or if the two have the same words or the same documents.
    """
    from scipy.special import entr

    sizes, products = np.maximum(sizes, 1e-9), np.stack([by_word, by_document])
    groups, alive = np.arange(len(sizes)), np.ones(len(sizes), dtype=bool)

    def costs_of(topic: int) -> Floats:
        lengths = np.sqrt(np.maximum(products.diagonal(axis1=1, axis2=2), 1e-9))
        unlike = (1 - products[:, topic] / (lengths * lengths[:, [topic]])).prod(axis=0)
        entropy = entr(sizes) + entr(sizes[topic]) - entr(sizes + sizes[topic])
        return np.where(alive & (groups != topic), entropy * unlike, np.inf)

    costs = np.array([costs_of(topic) for topic in range(len(sizes))])
    for _ in range(len(sizes) - k):
        kept, gone = divmod(int(costs.argmin()), len(sizes))
        sizes[kept] += sizes[gone]
        products[:, kept] += products[:, gone]
        products[:, :, kept] += products[:, :, gone]
        groups[groups == gone], alive[gone] = kept, False
        costs[gone] = costs[:, gone] = np.inf
        costs[kept] = costs[:, kept] = costs_of(kept)
    return np.unique(groups, return_inverse=True)[1]
