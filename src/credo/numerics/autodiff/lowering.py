"""Emit a graph as Numba's own calls on lanes, so that no source text is made or run."""

import operator
from collections.abc import Sequence
from functools import cache
from typing import Any

from numba.core import types
from numba.core.typing.templates import AbstractTemplate, signature
from numba.extending import lower_builtin, register_jitable

from credo.numerics.autodiff.graph import Node, needs, reciprocal, schedule, stand_in
from credo.numerics.jitable import JITABLE
from credo.numerics.simd.vector_type import DOUBLES


def callable_type(
    reads: Sequence[Sequence[Node]],
    writes: Sequence[Sequence[Node | None]],
    results: Sequence[Node],
) -> Any:
    """The Numba type of a function of one window for each list of nodes."""

    def emit(context: Any, builder: Any, given: Any, values: Any) -> Any:
        def call(function: Any, *arguments: tuple[Any, Any]) -> tuple[Any, Any]:
            typing, kinds = context.typing_context, tuple(kind for kind, _ in arguments)
            typing.refresh()
            callee = typing.resolve_value_type(function)
            found = callee.get_call_type(typing, kinds, {})
            result = context.get_function(callee, found)(builder, [v for _, v in arguments])
            return found.return_type, result

        def position(index: int) -> tuple[Any, Any]:
            return types.intp, context.get_constant(types.intp, index)

        def constant(number: float | None) -> tuple[Any, Any]:
            value = context.get_constant(types.float64, number)
            return DOUBLES, context.cast(builder, value, types.float64, DOUBLES)

        windows = list(zip(given.args, values, strict=True))
        sources = {
            node: (window, index)
            for window, nodes in zip(windows, reads, strict=False)
            for index, node in enumerate(nodes)
        }
        targets = [
            (window, index, node)
            for window, nodes in zip(windows[len(reads) :], writes, strict=True)
            for index, node in enumerate(nodes)
            if window[0] != types.none and node is not None
        ]
        known: dict[Node, tuple[Any, Any]] = {}
        order = schedule([*results, *(node for *_, node in targets)], sources.__contains__)
        for node in _by_depth(order):
            if node in sources:
                source, index = sources[node]
                whole = source[0] == DOUBLES
                known[node] = source if whole else call(operator.getitem, source, position(index))
            elif node.function is None:
                known[node] = constant(node.number)
            elif node.function is stand_in:
                known[node] = known[node.arguments[0]]
            elif node.function is reciprocal:
                known[node] = call(operator.truediv, constant(1.0), known[node.arguments[0]])
            else:
                known[node] = call(_compilable(node), *(known[each] for each in needs(node)))
        for window, index, node in targets:
            call(operator.setitem, window, position(index), known[node])
        return known[results[0]][1] if results else context.get_dummy_value()

    class Call(AbstractTemplate):  # type: ignore[misc]
        key = staticmethod(emit)

        def generic(self, arguments: Any, keywords: Any) -> Any:
            return signature(DOUBLES if results else types.none, *arguments)

    lower_builtin(emit, types.VarArg(types.Any))(emit)
    return types.Function(Call)


def _compilable(node: Node) -> object:
    """A function that was not marked jitable is long, so it is compiled once and then called."""
    function = node.function
    if (
        getattr(function, "__module__", "").startswith("credo.numerics.autodiff")
        and function not in JITABLE
    ):
        return _outlined(function)
    return function


@cache
def _outlined(function: object) -> object:
    return register_jitable(error_model="numpy", no_cfunc_wrapper=True)(function)


def _by_depth(order: list[Node]) -> list[Node]:
    """Steps that do not wait for each other side by side, so that the processor overlaps them."""
    depths: dict[Node, int] = {}
    for node in order:
        depths[node] = 1 + max((depths.get(each, 0) for each in needs(node)), default=0)
    return sorted(order, key=depths.__getitem__)
