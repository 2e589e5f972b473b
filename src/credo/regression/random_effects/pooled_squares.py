"""A normal model's sum of squares, split into the parts within and between the tail's groups.

With x the head's parameters followed by a 1, and b a group's effects, the sum is

    xᵀ within x + Σ |F x + Lᵀ b|²,

where L Lᵀ = D is that group's block of the design's products. Groups with the same D, such as those
of one size, have the same *pattern*. With b integrated out, only their count and Σ F ⊗ F matter.
"""

from typing import NamedTuple

import numpy as np

from credo.numerics.arrays import Floats, Integers
from credo.numerics.compiling import loop
from credo.regression.layout import ParameterLayout
from credo.regression.passes.sufficient import SufficientStatistics

_RANK_TOLERANCE = 1e-12


class Patterns(NamedTuple):
    """The distinct ``blocks`` among a tail's, and the ``codes`` that say which each group has."""

    blocks: Floats
    codes: Integers

    @classmethod
    def of(cls, blocks: Floats) -> "Patterns":
        flat = blocks.reshape(len(blocks), blocks.shape[1] ** 2)
        # Equal blocks that this leaves apart only cost time.
        order, firsts = np.argsort(flat.sum(axis=1)), np.ones(len(flat), bool)
        firsts[1:] = np.diff(flat[order], axis=0).any(axis=1)
        codes = np.empty(len(flat), np.intp)
        codes[order] = firsts.cumsum() - 1
        return cls(blocks[order[firsts]], codes)


class PooledSquares(NamedTuple):
    """x measures the positions ``order`` of θ from ``origin``, with any random effects first.

    ``congruence`` takes a covariance Σ to each pattern's Lᵀ Σ L, and ``products`` takes a matrix W
    for each pattern to Σ Fᵀ W F. Both act on matrices that are flattened.
    """

    order: Integers
    origin: Floats
    within: Floats
    counts: Floats
    congruence: Floats
    products: Floats

    @classmethod
    def of(
        cls, squares: SufficientStatistics, layout: ParameterLayout, patterns: Patterns
    ) -> "PooledSquares":
        (value, gradient, curvature), best, head = squares.around, squares.best, layout.head
        order = np.argsort(~layout.is_random[:head], kind="stable")
        order = order[order != squares.sigma]
        origin, size = np.where(layout.is_random[order], 0.0, best[order]), len(order) + 1
        # From x to the distance from ``best``, which is where the squares are known accurately.
        to_distance = np.zeros((head + 1, size))
        to_distance[np.append(order, head), np.arange(size)] = 1.0
        to_distance[order, -1] = origin - best[order]
        whole = np.empty((head + 1, head + 1))
        whole[:head, :head], whole[head, head] = curvature.head, -2 * value
        whole[head, :head] = whole[:head, head] = -gradient[:head]

        sizes, axes = np.linalg.eigh(patterns.blocks)
        seen = sizes > _RANK_TOLERANCE * sizes[:, -1:]
        lengths, width = np.sqrt(np.where(seen, sizes, 1.0)), sizes.shape[1]
        roots, inverses = axes * (seen * lengths)[:, None], axes * (seen / lengths)[:, None]
        scores = np.column_stack([curvature.cross, -gradient[head:]]) @ to_distance
        within = to_distance.T @ whole @ to_distance
        products = np.zeros((len(sizes), width, width, size, size))
        _pool(patterns.codes, roots, inverses, scores, best[head:], within, products)
        return cls(
            order,
            origin,
            within,
            np.bincount(patterns.codes).astype(float),
            np.einsum("pki,plj->pijkl", roots, roots).reshape(-1, width * width),
            products.reshape(-1, size * size).T,
        )


@loop
def _pool(
    codes: Integers,
    roots: Floats,
    inverses: Floats,
    scores: Floats,
    best: Floats,
    within: Floats,
    products: Floats,
) -> None:
    """Take what each group's own effects explain from ``within``, and add up the ``products``."""
    width, size = roots.shape[1], len(within)
    own = np.empty((width, size))
    for group, code in enumerate(codes):
        for i in range(width):
            for a in range(size):
                own[i, a] = 0.0
                for k in range(width):
                    own[i, a] += inverses[code, k, i] * scores[group * width + k, a]
            for a in range(size):
                for b in range(size):
                    within[a, b] -= own[i, a] * own[i, b]
            for k in range(width):
                own[i, size - 1] -= roots[code, k, i] * best[group * width + k]
        for i in range(width):
            for j in range(width):
                for a in range(size):
                    for b in range(size):
                        products[code, i, j, a, b] += own[i, a] * own[j, b]
