"""An exact sparse Cholesky factor, for effects that are only weakly connected.

Their curvature has too many extreme directions for a correction of low rank. But a graph that is
easily cut is also one whose factor fills in little.
"""

from dataclasses import dataclass, field

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import reverse_cuthill_mckee
from scipy.sparse.linalg import splu

from credo.numerics.arrays import Floats
from credo.numerics.linalg.curvature import Factor
from credo.numerics.linalg.matrices import Matrix, linear
from credo.numerics.linalg.sparse import SparseUpper

_MOST_FILL = 2e7


@dataclass(kw_only=True)
class SparseRootFactor(Factor):
    """The tail is the identity, but for its first coordinates, which are ``mixing`` R⁻¹ z.

    R is the upper triangle ``root``.
    """

    root: SparseUpper = field(repr=False)
    mixing: Matrix = field(repr=False)
    unmixing: Matrix = field(repr=False)
    """The transpose of ``mixing``, by rows."""

    @classmethod
    def of(cls, plain: Factor, curvature: Matrix, mixing: Matrix) -> "SparseRootFactor | None":
        """For ``mixing`` times effects of this ``curvature``, if its factor is sparse enough."""
        order = reverse_cuthill_mckee(curvature, symmetric_mode=True)
        banded = curvature[order][:, order]
        reaches = np.arange(len(order)) - np.minimum.reduceat(banded.indices, banded.indptr[:-1])
        if reaches.sum() > _MOST_FILL:
            return None
        found = splu(curvature.tocsc(), "MMD_AT_PLUS_A", 0.0, options={"SymmetricMode": True})
        pivots = found.U.diagonal()
        if not ((pivots > 0).all() and (found.perm_r == found.perm_c).all()):
            return None
        upper = sparse.triu(sparse.diags_array(pivots**-0.5) @ found.U, 1, "csr")
        mixing = sparse.csr_array(mixing)[:, np.argsort(found.perm_c)]
        root, parts = SparseUpper.of(pivots**0.5, upper), (plain.head, plain.cross, plain.blocks)
        return cls(*parts, root=root, mixing=mixing, unmixing=mixing.T.tocsr())

    def _joined(self, columns: Floats, head: Floats, own: Floats) -> Floats:
        size = len(head)
        return np.concatenate([head @ columns[:size], own, columns[size + len(own) :]])

    def _own(self, columns: Floats) -> Floats:
        return columns[len(self.head) :][: len(self.root.diagonal)].reshape(
            self.mixing.shape[0], -1
        )

    def unwhiten(self, white: Floats) -> Floats:
        own = linear(self.mixing)(self.root.solve(self._own(white)))
        return self._joined(white, self.head.T, own.reshape(-1, *white.shape[1:]))

    def whiten_gradient(self, gradient: Floats) -> Floats:
        own = self.root.solve(linear(self.unmixing)(self._own(gradient)), transposed=True)
        return self._joined(gradient, self.head, own.reshape(-1, *gradient.shape[1:]))

    def whiten(self, distances: Floats) -> Floats:
        own = self.root.matrix() @ splu(self.mixing.tocsc()).solve(self._own(distances))
        return self._joined(distances, np.linalg.inv(self.head.T).astype(float), own)

    def log_determinant(self) -> float:
        ratios = self.root.diagonal / abs(splu(self.mixing.tocsc()).U.diagonal())
        return super().log_determinant() + 2 * float(np.log(ratios).sum())
