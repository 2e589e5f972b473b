"""A family's log density, traced and cut into programs by how often each must run.

What depends on the data alone becomes a column, and what depends on the shared parameters alone is
hoisted out of the loop over rows. A term with no linear predictor in it leaves that loop whole.
"""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from credo.families.base import RegressionFamily
from credo.numerics.autodiff.graph import (
    Node,
    as_node,
    derivative,
    hessian,
    schedule,
    symbol,
    terms,
)
from credo.numerics.autodiff.program import Program, as_formula, frontier
from credo.numerics.primitives import Value, where

_CONDITIONS: set[object] = {operator.lt, operator.le, operator.eq, operator.ne}
_CONDITIONS |= {operator.and_, operator.or_, operator.invert}
_CHEAP = {None, operator.add, operator.mul, operator.neg, abs, where, *_CONDITIONS}


class DataFormula(NamedTuple):
    """A function of the data that have these ``names``."""

    names: tuple[str, ...]
    function: Program


class Stages(NamedTuple):
    """Programs that a compiled loop calls on windows of lanes.

    ``prepare(x, hoisted)`` fills so many ``hoisted`` values from the shared inputs. Then
    ``row(data, x, hoisted, gradient, neg_hessian)`` gives one row's value, where the ``data`` are
    the kernel's and then the ``derived``. It sets the gradient in the inputs x and, unless that is
    None, ``neg_hessian[k * len(x) + m]`` for m ≤ k. ``value`` is called in the same way, and need
    not set either.
    """

    derived: list[DataFormula]
    hoisted: int
    prepare: Program
    row: Callable[..., Value]
    value: Callable[..., Value]


@dataclass(frozen=True, eq=False)
class Kernel:
    """A ``family`` whose ``modelled`` parameters have formulas, for rows with ``known`` columns.

    Its inputs are the linear predictors, the shared parameters, then the cut points that a row
    picks. Its data are y, the known columns, the family's own, then its constants.
    """

    family: RegressionFamily
    modelled: tuple[str, ...]
    known: tuple[str, ...]

    def __reduce__(self) -> tuple[Callable[..., "Kernel"], tuple[object, ...]]:
        return kernel_of, (self.family, self.modelled, self.known)

    @cached_property
    def data(self) -> tuple[str, ...]:
        return "y", *self._varying, *self.family.constants()

    @cached_property
    def _varying(self) -> tuple[str, ...]:
        return *self.known, *self.family.columns

    @cached_property
    def _cuts(self) -> list[str]:
        return [f"cut {k}" for k in range(self._picks or self.family.cuts)]

    @cached_property
    def _picks(self) -> int:
        return len(self.family.picks(np.empty(0)))

    @cached_property
    def shared(self) -> tuple[str, ...]:
        """The inputs that are the same in every row."""
        own = (p.name for p in self.family.parameters if p.name not in self.modelled)
        return *own, *([] if self._picks else self._cuts)

    @cached_property
    def _linear(self) -> tuple[str, ...]:
        return "eta", *self.modelled

    @cached_property
    def _inputs(self) -> list[Node]:
        picks = self._cuts if self._picks else []
        return [symbol(name) for name in (*self._linear, *self.shared, *picks)]

    @cached_property
    def _density(self) -> Node:
        parameters = [
            p.link.traced(symbol(p.name)) if p.name in self.modelled else symbol(p.name)
            for p in self.family.parameters
        ]
        cuts = map(symbol, self._cuts)
        known = {name: symbol(name) for name in self.data[1:]}
        return as_node(
            self.family.log_density(symbol("y"), symbol("eta"), *parameters, *cuts, **known)
        )

    @cached_property
    def _parts(self) -> tuple[Node, Node, Node]:
        """The sums of the terms for each row, for each distinct outcome, and with no parameter."""
        parts = [as_node(0.0)] * 3
        varying = {*self._linear, *self._varying}
        if not self.family.support.discrete:
            varying.add("y")
        for term in [] if self.family.primitive else terms(self._density):
            constant = term.symbols <= set(self.data)
            parts[2 if constant else 0 if term.symbols & varying else 1] += term
        return parts[0], parts[1], parts[2]

    @cached_property
    def rows(self) -> Stages:
        """The part that each row needs, with its derivatives."""
        return self._stages(self._parts[0], *_derivatives(self._parts[0], self._inputs))

    @cached_property
    def pointwise(self) -> Stages:
        """A row's whole log density, with no derivatives."""
        return self._stages(sum(self._parts, as_node(0.0)), [], [])

    @cached_property
    def shared_term(self) -> Program | None:
        """The part for each distinct outcome, as ``(data, x, gradient, neg_hessian)``.

        Here x starts after the linear predictors.
        """
        term, inputs = self._parts[1], self._inputs[len(self._linear) :]
        if term.number is not None:
            return None
        return Program([[*map(symbol, self.data)], inputs], _derivatives(term, inputs), [term])

    @property
    def tallies(self) -> bool:
        """Whether the shared term needs the distinct outcomes, and not just their number."""
        return "y" in self._parts[1].symbols

    @cached_property
    def constant(self) -> DataFormula:
        """The part with no parameter in it."""
        return self._formula(self._parts[2])

    def _formula(self, node: Node) -> DataFormula:
        names = tuple(name for name in self.data if name in node.symbols)
        return DataFormula(names, as_formula(node, [*map(symbol, names)]))

    def _stages(
        self, value: Node, gradient: Sequence[Node], curvature: Sequence[Node | None]
    ) -> Stages:
        outputs = [value, *gradient, *(node for node in curvature if node is not None)]
        derived = frontier(outputs, lambda node: _only(node, self.data) and _is_costly(node))
        hoisted = frontier(outputs, lambda node: _only(node, self.shared))
        reads = [[*map(symbol, self.data), *derived], self._inputs, hoisted]
        row = self.family.primitive or Program(reads, [gradient, curvature], [value])
        alone = self.family.primitive or Program(reads, [[], []], [value])
        prepare = Program([self._inputs], [hoisted])
        return Stages([*map(self._formula, derived)], len(hoisted), prepare, row, alone)


def kernel_of(
    family: RegressionFamily, modelled: tuple[str, ...], known: tuple[str, ...]
) -> Kernel:
    """The kernel, which is traced once whatever the family has learned."""
    return _kernel(family.template(), modelled, known)


_kernel = cache(Kernel)


def _derivatives(value: Node, inputs: list[Node]) -> tuple[list[Node], list[Node | None]]:
    """The gradient, and minus the Hessian's lower triangle within a flattened square."""
    gradient = [derivative(value, each) for each in inputs]
    rows = ([-each for each in row] for row in hessian(gradient, inputs))
    return gradient, [each for row in rows for each in [*row, *[None] * (len(inputs) - len(row))]]


def _only(node: Node, names: Sequence[str]) -> bool:
    """Whether it is a number worth keeping that depends on these symbols alone."""
    return node.symbols <= set(names) and node.function not in {operator.neg, *_CONDITIONS}


def _is_costly(node: Node) -> bool:
    return any(each.function not in _CHEAP for each in schedule([node], lambda _: False))
