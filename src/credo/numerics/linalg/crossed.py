"""A curvature whose tail holds several large groupings, in time and memory linear in its entries.

The tail T has an incomplete Cholesky factor U, which is exact for nested groupings and leaves
A = U⁻¹ T U⁻ᵀ near the identity for crossed ones. T's root is then U A^½, by Lanczos's method. Its
determinant and traces come from Hutchinson's estimator, on probes that are the same in every fit.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache

import numpy as np
from scipy import sparse
from scipy.linalg import block_diag
from scipy.sparse.csgraph import reverse_cuthill_mckee

from credo.numerics.arrays import Floats, Integers
from credo.numerics.linalg.curvature import Curvature, Factor, block_columns, inverse_cholesky
from credo.numerics.linalg.lanczos import Krylov, formed, lanczos
from credo.numerics.linalg.matrices import Matrix, dense
from credo.numerics.linalg.sparse import SparseUpper
from credo.numerics.simd.vectors import WIDTH
from credo.numerics.threads import parallel_map, ranges

Shapes = Sequence[tuple[int, int]]
"""The number of groups in each grouping of a tail, and of the effects that each group has."""

_FOR_SOLVES, _FOR_TRACES, _FOR_DRAWS, _FOR_SCANS = 1e-9, 1e-7, 1e-5, 1e-3  # Residual shares.
_MOST_WHOLE, _COLOURS = 2048, 64


@dataclass(kw_only=True)
class CrossedCurvature(Curvature):
    """``blocks`` is the tail's diagonal, as blocks of 1, and ``upper`` is what lies above that."""

    upper: Matrix
    shapes: Shapes
    tolerance: float = _FOR_SOLVES

    @property
    def entries(self) -> int:
        return int(super().entries + 2 * self.upper.nnz)

    def _with(self, head: Floats, cross: Floats, blocks: Floats) -> Curvature:
        return replace(self, head=head, cross=cross, blocks=blocks)

    def __add__(self, other: Curvature) -> Curvature:
        upper = self.upper + other.upper if isinstance(other, CrossedCurvature) else self.upper
        return replace(super().__add__(other), upper=upper)  # type: ignore[call-arg]

    __radd__ = __add__

    def __mul__(self, number: float) -> Curvature:
        return replace(super().__mul__(number), upper=self.upper * number)  # type: ignore[call-arg]

    def rough(self) -> Curvature:
        return replace(self, tolerance=_FOR_SCANS)

    def _tail_product(self, columns: Floats) -> Floats:
        return SparseUpper.of(self.blocks.ravel(), self.upper).symmetric_product(columns)

    def _tail_matrix(self) -> Matrix:
        return self.upper + self.upper.T + sparse.diags_array(self.blocks.ravel())

    def _repeated(self, matrices: Sequence[Floats]) -> Matrix:
        """The block-diagonal matrix that has the last ``matrices``, one for each grouping."""
        pairs = zip(self.shapes, matrices[-len(self.shapes) :], strict=True)
        each = [sparse.kron(sparse.eye_array(count), own, "coo") for (count, _), own in pairs]
        return sparse.block_diag(each, "csr")

    def _with_tail(self, whole: Matrix, cross: Floats) -> Curvature:
        blocks, upper = whole.diagonal()[:, None, None], sparse.triu(whole, 1, "csr")
        return replace(self, cross=cross, blocks=blocks, upper=upper)

    def plus_blocks(self, matrices: Sequence[Floats]) -> Curvature:
        if (diagonal := self._diagonal_of(matrices)) is not None:
            return replace(self, blocks=self.blocks + diagonal[:, None, None])
        return self + replace(self._with_tail(self._repeated(matrices), 0 * self.cross), head=0.0)  # type: ignore[arg-type]

    def rooted(self, roots: Sequence[Floats]) -> Curvature:
        if (scales := self._diagonal_of(roots)) is not None:
            upper, blocks = self.upper.copy(), self.blocks * scales[:, None, None] ** 2
            upper.data *= scales.repeat(np.diff(upper.indptr)) * scales[upper.indices]
            return replace(self, cross=self.cross * scales[:, None], blocks=blocks, upper=upper)
        # No entry of a root is left at 0, so that the product's pattern has whole blocks.
        root = self._repeated([each + 1e-30 * abs(each).max() for each in roots])
        return self._with_tail(root.T @ self._tail_matrix() @ root, root.T @ self.cross)

    def _diagonal_of(self, matrices: Sequence[Floats]) -> Floats | None:
        counts, widths = zip(*self.shapes, strict=True)
        return np.repeat(matrices[-len(counts) :], counts) if max(widths) == 1 else None

    def conditionals(self, factor: Factor) -> list[tuple[Floats, Matrix]]:
        """They are those of the incomplete factor, but for the head's part, which is exact."""
        assert isinstance(factor, CrossedFactor)
        root, follow, found, stop = factor.root.matrix(), factor.follow, [], 0
        for count, width in self.shapes:
            start, stop = stop, stop + count * width
            both = sparse.csr_array(root[start:stop, start:stop] @ root[:stop, start:stop].T)
            own = (both[:, start:] @ block_columns(count, width)).reshape(count, width, width)
            found.append((own, sparse.hstack([both @ follow[:stop], both[:, :start]], "csr")))
        return found

    def factor(self) -> Factor | None:
        tail = SparseUpper.of(self.blocks.ravel(), self.upper)
        if not ((tail.diagonal > 0).all() and np.isfinite(tail.values).all()):
            return None
        root = tail.incomplete_cholesky()
        blocks = 1 / root.diagonal[:, None, None]
        found = CrossedFactor(
            self.head,
            self.cross,
            blocks,
            tail=tail,
            root=root,
            shapes=self.shapes,
            tolerance=self.tolerance,
        )
        found.cross = found._whiten_tail(self.cross)
        head = inverse_cholesky(self.head - found.cross.T @ found.cross)
        return None if head is None else replace(found, head=head)


@dataclass(kw_only=True)
class CrossedFactor(Factor):
    """The ``tail`` has the incomplete factor ``root``, whose pivots are those that are given."""

    tail: SparseUpper = field(repr=False)
    root: SparseUpper = field(repr=False)
    shapes: Shapes
    tolerance: float

    @property
    def _rest(self) -> int:
        """How many coordinates come before the last grouping, beyond which A is the identity."""
        return len(self.blocks) - math.prod(self.shapes[-1])

    def _whitened_product(self, columns: Floats) -> Floats:
        return self.root.whitened_product(self.tail, columns)

    def _power(self, columns: Floats, power: float) -> Floats:
        """A to a power, times the columns."""
        out = columns.reshape(len(columns), -1).copy()
        rest = out[: self._rest]
        if len(used := np.flatnonzero(rest.any(axis=0))):
            tolerance = self.tolerance if len(used) < 2 * _COLOURS else _FOR_DRAWS
            rest[:, used] = self._runs(
                rest[:, used], tolerance, lambda found: found.times(lambda values: values**power)
            )
        return out.reshape(columns.shape)

    def _whiten_tail(self, gradient: Floats) -> Floats:
        return self._power(self.root.solve(gradient), -0.5)

    def _unwhiten_tail(self, white: Floats) -> Floats:
        return self.root.solve(self._power(white, -0.5), transposed=True)

    def solve(self, gradient: Floats) -> Floats:
        """One run of Lanczos's method does for both roots."""
        first, last = gradient[: len(self.head)], gradient[len(self.head) :]
        head = self.head.T @ (self.head @ (first - self.follow.T @ last))
        tail = self.root.solve(self._power(self.root.solve(last), -1), transposed=True)
        return np.concatenate([head, tail - self.follow @ head])

    def _probes(self, colours: int, seed: int = 0) -> Floats:
        """Columns whose outer products sum to the identity on average, and exactly if they can.

        Each effect of each grouping has its own, of which each group is in one, with a random sign.
        Groups that are near each other in the graph take different ones.
        """
        rng, parts, start = np.random.default_rng(seed), [], 0
        places = _graph_order(self.tail.starts.tobytes(), self.tail.columns.tobytes())
        for count, width in self.shapes[:-1]:
            ranks = places[start : (start := start + count * width) : width].argsort().argsort()
            own = np.eye(min(colours, count))[ranks % colours]
            parts.append(np.kron(own * rng.choice([-1.0, 1.0], (count, 1)), np.eye(width)))
        return np.asarray(block_diag(*parts))

    @cached_property
    def _closely(self) -> tuple[Floats, float, float]:
        """Columns whose outer products sum to A⁻¹, log det A, and the standard error of that.

        A small A is formed whole. A large one takes two sets of probes that differ in their signs.
        """
        if (size := self._rest) <= _MOST_WHOLE:
            inverse = inverse_cholesky(formed(self._whitened_product, size))
            if inverse is not None:
                return inverse.T, -2 * float(np.log(inverse.diagonal()).sum()), 0.0
        probes = np.hstack([self._probes(_COLOURS, seed) for seed in (1, 2)]) * math.sqrt(0.5)
        found = self._runs(probes, _FOR_DRAWS, self._root_and_share)
        return found[:-1], float(found[-1].sum()), math.dist(*found[-1].reshape(2, -1))

    def _runs(self, probes: Floats, tolerance: float, read: Callable[[Krylov], Floats]) -> Floats:
        def run(piece: tuple[int, int]) -> Floats:
            return read(lanczos(self._whitened_product, probes[:, slice(*piece)], tolerance))

        return np.concatenate(parallel_map(run, ranges(probes.shape[1], WIDTH)), axis=-1)

    @cached_property
    def _probed(self) -> Floats:
        return self._runs(self._probes(WIDTH), _FOR_TRACES, self._root_and_share)

    def _root_and_share(self, found: Krylov) -> Floats:
        """A^-½ times each probe, above its share of log det A.

        With two groupings A - I has no trace, and taking that off removes most of the noise.
        """
        known = len(self.shapes) == 2
        shares = found.quadrature(lambda values: np.log(values) - known * (values - 1))
        return np.vstack([found.times(lambda values: values**-0.5), shares])

    def log_determinant(self) -> float:
        return super().log_determinant() + float(self._probed[-1].sum())

    def determinant_correction(self) -> tuple[float, float]:
        _, value, error = self._closely
        return value - float(self._probed[-1].sum()), error

    def _tail_columns(self) -> Floats:
        white = block_diag(self._probed[:-1], block_columns(*self.shapes[-1]))
        return self.root.solve(white, transposed=True)

    def _tail_parts(self, rows: Matrix) -> tuple[Floats, Floats]:
        """No row may touch two groups of the last grouping, for which one column stands."""
        rows, last = sparse.csr_array(rows), self.shapes[-1]
        if not rows.nnz:
            return np.zeros((rows.shape[0], len(self.head))), np.zeros(rows.shape[0])
        squares = np.zeros(rows.shape[0])
        for white in self._white_blocks(last):
            squares += (dense(rows @ self.root.solve(white, transposed=True)) ** 2).sum(axis=1)
        return rows @ self.follow, np.sqrt(squares)

    def _white_blocks(self, last: tuple[int, int]) -> Iterator[Floats]:
        yield np.pad(block_columns(*last), [(self._rest, 0), (0, 0)])
        rooted = self._closely[0]
        for piece in ranges(rooted.shape[1], WIDTH):
            yield np.pad(rooted[:, slice(*piece)], [(0, math.prod(last)), (0, 0)])


@lru_cache(maxsize=1)
def _graph_order(starts: bytes, columns: bytes) -> Integers:
    """Each coordinate's place in an order that keeps those that share rows together."""
    places, edges = (np.frombuffer(each, np.int32) for each in (starts, columns))
    graph = sparse.csr_array((np.ones(len(edges)), edges, places), (len(places) - 1,) * 2)
    return np.argsort(reverse_cuthill_mckee(graph))
