"""The log likelihood of a distribution with traced parameters, by automatic differentiation."""

import copy
import operator
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain
from typing import Self

import numpy as np

from credo.distributions.continuous.laplace import Laplace
from credo.distributions.core.domains import REAL, Interval
from credo.distributions.core.family import Parametric
from credo.distributions.core.univariate import Univariate
from credo.distributions.derived.mixture import Mixture
from credo.numerics.arrays import Floats, Integers
from credo.numerics.autodiff.graph import (
    Node,
    apply,
    as_node,
    derivative,
    differentiable,
    hessian,
    rewritten,
    schedule,
    symbol,
)
from credo.numerics.autodiff.program import Program, frontier, run
from credo.numerics.linalg.curvature import Curvature
from credo.numerics.optimize.objective import Expansion
from credo.numerics.primitives import Value, log, where
from credo.numerics.threads import parallel_map, ranges

_BLOCK = 8192


def traced_arguments(member: Univariate) -> Iterator[tuple[Node, Interval]]:
    """Each argument that is traced, in the distribution or its parts, with its domain."""
    arguments = member._arguments()
    for name, value in arguments.items():
        domain = member.parameters.get(name) or getattr(member, "_fit_keywords", {}).get(name)
        for each in value if isinstance(value, list) else [value]:
            if isinstance(each, Univariate):
                yield from traced_arguments(each)
            elif isinstance(each, Node) and isinstance(domain, Interval):
                yield each, domain


@differentiable(lambda gap, scale: (1.0 / scale, 0.0))
def _sign(gap: Value, scale: Value) -> Value:
    return where(gap > 0.0, 1.0, where(gap < 0.0, -1.0, 0.0))


@differentiable(lambda gap, scale: (_sign(gap, scale), 0.0))
def _distance(gap: Value, scale: Value) -> Value:
    """|gap|, whose curvature at the corner is spread into its mean under a Laplace's ``scale``."""
    return abs(gap)


def _product(a: Value, b: Value) -> Value:
    """a × b, where 0 × ∞ is 0, as it is in the limit of x log x."""
    return np.where(((a == 0) & np.isinf(b)) | (np.isinf(a) & (b == 0)), 0.0, a * b)


def _in_the_limit(node: Node) -> Node:
    return apply(_product, *node.arguments) if node.function is operator.mul else node


class RowSums:
    """Weighted sums of the ``outputs`` over some ``rows``, at columns of values of ``symbols``."""

    def __init__(
        self, outputs: list[Node], symbols: list[Node], weights: Floats, rows: Integers
    ) -> None:
        self._outputs, self._symbols, self._weights, self._rows = outputs, symbols, weights, rows
        names = {name for each in symbols for name in each.symbols}
        self._columns = frontier(outputs, lambda node: names.isdisjoint(node.symbols))
        arrays = {each: each.array.take(rows, mode="clip") for each in leaves(self._columns)}
        self._cells = [np.broadcast_to(c, len(weights)) for c in run(self._columns, arrays)]
        self._program = Program([symbols, self._columns], [outputs])

    @cached_property
    def _careful(self) -> "RowSums":
        """For a dose of 0 raised to a power, and the like."""
        outputs = [rewritten(each, _in_the_limit) for each in self._outputs]
        return RowSums(outputs, self._symbols, self._weights, self._rows)

    def _block(self, points: Floats, rows: slice, careful: bool = False) -> Floats:
        weights, sums = self._weights[rows], np.empty((len(self._outputs), points.shape[1]))
        # NumPy is quickest with the longer axis last.
        wide = points.shape[1] > len(weights)
        cells = (column[rows, None] if wide else column[rows] for column in self._cells)
        values = points[:, 0] if points.shape[1] == 1 else points if wide else points[..., None]
        shape = (len(weights), points.shape[1])[:: 1 if wide else -1]
        for at, terms in enumerate(self._program.run(*values, *cells)):
            if np.size(terms) < len(weights) * points.shape[1] or not np.ndim(terms):
                terms = np.broadcast_to(terms, shape)
            sums[at] = weights @ terms if wide else terms @ weights
        if not careful and (lost := np.isnan(sums).any(axis=0)).any():
            sums[:, lost] = self._careful._block(points[:, lost], rows, careful=True)
        return sums

    def __call__(self, points: Floats) -> Floats:
        columns = ranges(points.shape[1], max(_BLOCK // len(self._weights), 1))

        @np.errstate(all="ignore")
        def of_rows(rows: tuple[int, int]) -> Floats:
            return np.hstack([self._block(points[:, a:b], slice(*rows)) for a, b in columns])

        if len(self._weights) <= _BLOCK:
            return of_rows((0, len(self._weights)))
        return np.asarray(sum(parallel_map(of_rows, ranges(len(self._weights), _BLOCK))))


def leaves(outputs: Sequence[Node]) -> list[Node]:
    """The arrays that the outputs depend on."""
    return [node for node in schedule(outputs, lambda _: False) if node.array is not None]


class TracedLikelihood:
    """That of ``member`` for the values ``x``, in the symbols that have these ``names``.

    If the values and every parameter share a ``unit``, sums and derivatives are in that.
    """

    def __init__(
        self,
        member: Univariate,
        names: Sequence[str],
        x: Floats,
        weights: Floats,
        unit: float = 1.0,
    ) -> None:
        self._symbols, self.rows = [*map(symbol, names)], np.flatnonzero(weights)
        self._weights, self._x, self.unit = weights[self.rows], x, unit
        self._sums: dict[int, RowSums] = {}
        outcome, arguments = as_node(x / unit), [*traced_arguments(member)]
        if isinstance(member, Laplace):  # Its own density has no curvature in its location.
            distance = _distance(outcome - member.loc, member.scale)
            density = -distance / member.scale - log(2.0 * as_node(member.scale))
        else:
            density = as_node(member.logpdf(outcome))
        if "n" in member.parameters:
            density = where(outcome <= member._arguments()["n"], density, -np.inf)
        for node, domain in arguments:
            if domain is not REAL:
                density = where(domain.contains(node), density, -np.inf)
        self.density: Node = density
        steps = schedule([node for node, _ in arguments], lambda _: False)
        parts = member.components if isinstance(member, Mixture) else [member]
        self.cornered = any(
            isinstance(part, Parametric) and part._cornered for part in parts
        ) or any(
            node.function in (abs, operator.lt, operator.le) and not node.symbols.isdisjoint(names)
            for node in steps
        )
        self.cost = 1e-9 * len(x) * len(schedule([density], lambda _: False)) / 2

    def thinned(self, count: int) -> Self:
        """The same from at most ``count`` rows that are spread over the outcome's range."""
        if len(self.rows) <= count:
            return self
        order = np.argsort(self._x[self.rows], kind="stable")
        edges, other = self._weights[order].cumsum(), copy.copy(self)
        picks = order[edges.searchsorted((np.arange(count) + 0.5) * edges[-1] / count)]
        other.rows, other._weights = self.rows[picks], np.full(count, edges[-1] / count)
        other._sums = {}
        return other

    def _run(self, order: int, points: Floats) -> Floats:
        """The sums of the density, and of its derivatives up to this ``order``."""
        if order not in self._sums:
            outputs = [self.density]
            if order:
                gradient = [derivative(self.density, each) for each in self._symbols]
                outputs += chain(gradient, *(hessian(gradient, self._symbols) if order > 1 else ()))
            self._sums[order] = RowSums(outputs, self._symbols, self._weights, self.rows)
        return self._sums[order](points / self.unit)

    def values(self, points: Floats) -> Floats:
        return np.asarray(self._run(0, points)[0])

    def gradient(self, points: Floats) -> tuple[Floats, Floats]:
        sums = self._run(1, points)
        return sums[0], sums[1:]

    def expand(self, point: Floats) -> Expansion:
        sums, size = self._run(2, point[:, None])[:, 0], len(point)
        matrix, lower = np.empty((size, size)), np.tri(size, dtype=bool)
        matrix[lower] = matrix.T[lower] = -sums[1 + size :]
        return Expansion(float(sums[0]), sums[1 : 1 + size], Curvature.dense(matrix))
