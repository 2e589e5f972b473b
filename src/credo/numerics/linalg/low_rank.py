"""The factor of a curvature that is dense among a few coordinates, and else near the identity."""

import math
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from credo.numerics.arrays import Floats
from credo.numerics.linalg.curvature import Factor
from credo.numerics.linalg.lanczos import Operator, extremes
from credo.numerics.simd.vectors import WIDTH

_MOST_RANK, _LEAST_RATIO, _STEPS = 96, 1.3, 16
_LEAST_LEFT = 0.6


@dataclass
class LowRankFactor(Factor):
    """The tail is the identity, but for its ``sds_along`` some orthonormal ``directions``.

    Those involve only as many of its first coordinates as they have rows.
    """

    directions: Floats = field(default_factory=lambda: np.empty((0, 0)))
    sds_along: Floats = field(default_factory=lambda: np.empty(0))

    @classmethod
    def of_head(cls, head: Floats, size: int) -> "LowRankFactor":
        count = size - len(head)
        return cls(head, np.broadcast_to(0.0, (count, len(head))), np.ones((count, 1, 1)))

    def corrected(self, curvature: Operator, size: int) -> tuple["LowRankFactor", bool]:
        """With the extreme directions of a ``curvature`` in the tail's first ``size`` places.

        Beside it is whether those are all, as they are unless groups are only weakly connected.
        """
        first, second = np.random.default_rng(0).standard_normal((2, size, WIDTH))
        values, vectors = extremes(curvature, first, _STEPS)
        misses = abs(np.log(values := values.clip(1e-6)))
        kept = np.argsort(-misses)[: min(_MOST_RANK, (misses > math.log(_LEAST_RATIO)).sum())]
        found = replace(self, directions=vectors[:, kept].copy(), sds_along=values[kept] ** -0.5)
        stretch = partial(found._stretched, found.sds_along)
        left, _ = extremes(lambda block: stretch(curvature(stretch(block))), second, _STEPS // 4)
        return found, bool(left[0] > _LEAST_LEFT)

    def _stretched(self, sds: Floats, columns: Floats) -> Floats:
        return columns + self.directions @ ((sds - 1) * (columns.T @ self.directions)).T

    def _times(self, head: Floats, sds: Floats, columns: Floats) -> Floats:
        out = columns.copy()
        out[: len(head)] = head @ columns[: len(head)]
        if len(sds):
            own = out[len(head) : len(head) + len(self.directions)]
            own[:] = self._stretched(sds, own)
        return out

    def unwhiten(self, white: Floats) -> Floats:
        return self._times(self.head.T, self.sds_along, white)

    def whiten_gradient(self, gradient: Floats) -> Floats:
        return self._times(self.head, self.sds_along, gradient)

    def whiten(self, distances: Floats) -> Floats:
        return self._times(np.linalg.inv(self.head.T).astype(float), 1 / self.sds_along, distances)

    def log_determinant(self) -> float:
        return super().log_determinant() - 2 * float(np.log(self.sds_along).sum())
