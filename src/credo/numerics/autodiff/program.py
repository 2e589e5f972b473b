"""A straight-line program for some nodes of a graph, which runs on NumPy or in a compiled loop."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np

from credo.numerics.autodiff.graph import Node, needs, schedule
from credo.numerics.jitable import fingerprint
from credo.numerics.primitives import Value


def run(outputs: Sequence[Node], given: Mapping[Node, Value]) -> list[Value]:
    """The outputs' values on NumPy, from those of the nodes that are ``given``."""
    return Program([list(given)], [], outputs).run(*given.values())


def as_formula(output: Node, arguments: Sequence[Node]) -> "Program":
    """One node as a function that ``evaluate`` takes, and compiles for large arrays."""
    return Program([[each] for each in arguments], [], [output])


def frontier(outputs: Iterable[Node], inside: Callable[[Node], bool]) -> list[Node]:
    """The outermost nodes that are ``inside`` a set, from which the outputs can be computed."""
    return [node for node in schedule(outputs, inside) if inside(node) and node.number is None]


class Program:
    """From lists of nodes that are read to lists that are written, and some that are returned.

    A compiled loop calls it with a window of lanes for each list, or with lanes for a list of one,
    and gets the one result if there is one. A window or an entry that is None is not computed.
    """

    def __init__(
        self,
        reads: Sequence[Sequence[Node]],
        writes: Sequence[Sequence[Node | None]],
        results: Sequence[Node] = (),
    ) -> None:
        self.reads, self.writes, self.results = reads, writes, results
        self._given = [node for nodes in reads for node in nodes]
        written = [node for nodes in writes for node in nodes if node is not None]
        self._outputs = [*written, *results]

    @cached_property
    def _steps(self) -> list[Node]:
        given = set(self._given)
        return [node for node in schedule(self._outputs, given.__contains__) if node not in given]

    @cached_property
    def _plan(self) -> list[tuple[Node, tuple[Node, ...], set[Node]]]:
        """Each step with what it reads, and what no later one does, whose memory is then reused."""
        seen, plan = set(self._outputs), []
        for node in reversed(self._steps):
            plan.append((node, needs(node), {*needs(node)} - seen))
            seen.update(needs(node))
        return plan[::-1]

    def run(self, *values: Value) -> list[Value]:
        """All that is written and returned, on NumPy, from all that is read. Arrays broadcast."""
        known = {
            node: np.float64(value) if type(value) is float else value
            for node, value in zip(self._given, values, strict=True)
        }
        with np.errstate(all="ignore"):
            for node, reads, finished in self._plan:
                function = node.function
                known[node] = function(*map(known.get, reads)) if function else node.number
                for each in finished:
                    del known[each]
        return [known[node] for node in self._outputs]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Program) and other.digest == self.digest

    def __hash__(self) -> int:
        return hash(self.digest)

    def __call__(self, *values: Value) -> Value:
        """The last output."""
        return self.run(*values)[-1]

    @cached_property
    def digest(self) -> str:
        """What the compiled code depends on: the graph, and the source of what it calls."""
        lists = (*self.reads, *self.writes, self.results)
        keys = [[node.key if node is not None else "" for node in nodes] for nodes in lists]
        functions = dict.fromkeys(node.function for node in self._steps)
        lowering = Path(__file__).with_name("lowering.py").read_text(encoding="utf-8")
        return fingerprint(repr(keys), lowering, *functions)

    @cached_property
    def _numba_type_(self) -> object:
        from credo.numerics.autodiff.lowering import callable_type

        return callable_type(self.reads, self.writes, self.results)
