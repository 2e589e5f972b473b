"""The E step for missing cells: their conditional normal, given a row's other cells.

With the precision P, the missing cells m of a centred row have the covariance (P_mm)⁻¹ and the
mean -(P_mm)⁻¹ P_mo x_o. So a row costs a solve of the size of its gaps, which are usually few.
"""

import zlib
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from credo.numerics.arrays import Floats, Integers
from credo.numerics.linalg import cholesky
from credo.numerics.linalg.positive_definite import PositiveDefinite
from credo.statistics.batch import Batch


class MissingPatterns(NamedTuple):
    """The rows that miss equally many cells. Row i misses the columns ``patterns[which[i]]``."""

    rows: Integers
    patterns: Integers
    which: Integers

    @property
    def cells(self) -> tuple[Integers, Integers]:
        return self.rows[:, None], self.patterns[self.which]


class Filled(NamedTuple):
    """Rows less the centre, with each gap at its conditional mean.

    ``roots`` has, for each group and pattern, an upper triangular root of the gaps' covariance.
    """

    x: Floats
    roots: list[Floats]


class Gaps(NamedTuple):
    """A block with 0 in its gaps, how many cells each row has, and where the gaps are."""

    x: Floats
    weights: Floats
    seen: Floats
    groups: list[MissingPatterns]
    key: int
    """Tells this block from the others, wherever it is worked on, to seed its random numbers."""

    @classmethod
    def of(cls, block: Batch) -> "Gaps":
        missing = np.isnan(block.x)
        counts = missing.sum(axis=1)
        groups = [
            _group(np.flatnonzero(counts == count), missing)
            for count in np.flatnonzero(np.bincount(counts))
            if count
        ]
        x = np.ascontiguousarray(np.where(missing, 0.0, block.x) if groups else block.x)
        key = zlib.crc32(x[0].tobytes() + ascii(block.where(0)).encode()) if len(x) else 0
        return cls(x, block.counts, (x.shape[1] - counts).astype(float), groups, key)

    def fill(self, centre: Floats, matrix: PositiveDefinite) -> Filled:
        x = self.x - centre
        roots: list[Floats] = []
        if not self.groups:
            return Filled(x, roots)
        precision = cholesky.gram(matrix.whitener.T)
        for group in self.groups:
            cells = group.cells
            x[cells] = 0.0
            scores = np.take_along_axis(x[group.rows] @ precision, cells[1], axis=1)
            own = precision[group.patterns[:, :, None], group.patterns[:, None, :]]
            roots.append(cholesky.transposed(cholesky.invert_lower(cholesky.factorise(own))))
            x[cells] = -cholesky.applied(cholesky.gram(roots[-1])[group.which], scores)
        return Filled(x, roots)

    def each(self, filled: Filled) -> Iterator[tuple[MissingPatterns, Floats]]:
        return zip(self.groups, filled.roots, strict=True)

    def hidden(self, filled: Filled) -> tuple[Floats, float]:
        """The weighted sums, over rows, of the gaps' covariance and of its log determinant."""
        size = self.x.shape[1]
        total, log_det = np.zeros(size * size), 0.0
        for group, roots in self.each(filled):
            weights = np.bincount(group.which, self.weights[group.rows])
            places = size * group.patterns[:, :, None] + group.patterns[:, None, :]
            cells = weights[:, None, None] * cholesky.gram(roots)
            total += np.bincount(places.ravel(), cells.ravel(), size * size)
            log_det += float(weights @ cholesky.log_determinant(roots))
        return total.reshape(size, size), log_det


def _group(rows: Integers, missing: np.ndarray) -> MissingPatterns:
    packed = np.ascontiguousarray(np.packbits(missing[rows], axis=1))
    keys = packed.view(f"V{packed.shape[1]}").ravel()
    _, first, which = np.unique(keys, return_index=True, return_inverse=True)
    return MissingPatterns(rows, np.nonzero(missing[rows[first]])[1].reshape(len(first), -1), which)
