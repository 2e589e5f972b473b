"""Block Gaussian elimination: each grouping's effects given all that comes before them."""

from typing import NamedTuple

import numpy as np

from credo.numerics.arrays import Floats
from credo.numerics.linalg.curvature import Curvature, Factor, sparse_blocks
from credo.numerics.linalg.matrices import Affine, linear, thinnest
from credo.regression.random_effects.marginal import Evaluation, Marginal


class EliminatedGrouping(NamedTuple):
    """Its effects' ``rows`` among the joint coordinates, and their D.

    ``scores`` gives their r from the earlier coordinates, and ``pull`` is its transpose. Of the
    variance in 1 / D, the share ``noise`` is the rows' own, and the rest is the last grouping's.
    """

    rows: slice
    information: Floats
    scores: Affine
    pull: Affine
    noise: float


def eliminate(
    marginal: Marginal, at: Evaluation
) -> tuple[list[EliminatedGrouping], list[Floats], Floats]:
    """Eliminate the groupings from the last.

    Give the curvature left in each of the head, and in all that comes before them.
    """
    curvature, factor = at.curvature.holding(marginal.outer), at.mode.factor
    rest = curvature.head - factor.cross.T @ factor.cross
    in_tail = curvature.conditionals(factor)
    found: list[EliminatedGrouping] = []
    remainders: list[Floats] = []
    for block, precision in reversed(list(zip(marginal.blocks, at.precisions, strict=True))):
        rows = slice(int(block[0, 0]), int(block[-1, -1]) + 1)
        if in_tail:
            own, cross = in_tail.pop()
        else:
            own, earlier = rest[block[:, :, None], block[:, None]], slice(rows.start)
            slopes = np.linalg.solve(rest[rows, rows], rest[rows, earlier])
            cross = (own @ slopes.reshape(*block.shape, -1)).reshape(slopes.shape)
            remainders.insert(0, rest[rows, rows])
            rest = rest[earlier, earlier] - rest[earlier, rows] @ slopes
        values, vectors = np.linalg.eigh(own - precision)  # Outliers can curve the wrong way.
        information = (vectors * values.clip(0)[:, None]) @ vectors.swapaxes(1, 2)
        scores = ((information + precision) @ at.mode.point[block][..., None]).reshape(-1, 1)
        if at.conditional.serial and not found:
            information = at.joint.curvature.blocks.clip(0)
            prior = (at.curvature @ at.point - at.joint.curvature @ at.point)[rows, None]
            scores = information[:, 0] * at.point[rows, None] + prior
        alone = at.joint.curvature.diagonal()[rows].sum()
        kept = np.trace(information, axis1=1, axis2=2).sum()
        noise = max(float(kept / alone), 1e-6) if found and kept < alone else 1.0
        falls = thinnest(-cross)
        scores = Affine(falls, scores[:, 0] - falls @ at.mode.point[: rows.start])
        found.insert(
            0,
            EliminatedGrouping(
                rows, np.ascontiguousarray(information), scores, linear(falls.T), noise
            ),
        )
    return found, remainders, rest


def exact_factor(
    plain: Factor, whole: Curvature, groupings: list[EliminatedGrouping], stretches: list[Floats]
) -> Factor | None:
    """``plain`` with that of the last groupings, one for each of the whitening's ``stretches``.

    The very last is integrated out, and needs none.
    """
    from scipy import sparse

    from credo.numerics.linalg.sparse_root import SparseRootFactor

    *earlier, last = groupings[-len(stretches) :]
    own, matrix = slice(earlier[0].rows.start, last.rows.start), whole.matrix()
    cross = matrix[own, last.rows] @ sparse_blocks(stretches[-1])
    mixing = []  # A grouping's z is its effects less their mean, over their stretch.
    for (rows, _, scores, *_), blocks in zip(earlier, stretches, strict=False):
        falls = sparse.csr_array(scores.matrix)[:, own.start :]
        inverse = sparse_blocks(np.linalg.inv(blocks).astype(float))
        later = sparse.csr_array((falls.shape[0], own.stop - rows.stop))
        mixing.append(sparse.hstack([-sparse_blocks(blocks).T @ falls, inverse, later], "csr"))
    remainder = sparse.csr_array(matrix[own, own] - cross @ cross.T)
    return SparseRootFactor.of(plain, remainder, sparse.vstack(mixing))
