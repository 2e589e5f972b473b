"""Teach Numba about windows: lists of double lanes that lie in an array.

A formula indexes and assigns to one as it would a list of arrays under NumPy.
"""

import operator
from typing import Any

from numba.core import cgutils, types
from numba.extending import lower_builtin, models, register_model, type_callable

from credo.numerics.simd import vectors as lanes
from credo.numerics.simd.vector_type import DOUBLES, Lanes, define


class _Window(types.Type):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__("Window")


@register_model(_Window)
class _Model(models.StructModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: _Window) -> None:
        start = ("start", types.CPointer(types.float64))
        super().__init__(manager, kind, [start, ("stride", types.intp), ("count", types.intp)])


_WINDOW = _Window()


def _make(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    pairs = zip(values[1:], signature.args[1:], strict=True)
    made = cgutils.create_struct_proxy(_WINDOW)(context, builder)
    made.start = values[0]
    made.stride, made.count = (context.cast(builder, *pair, types.intp) for pair in pairs)
    return made._getvalue()


def _item(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    window = cgutils.create_struct_proxy(_WINDOW)(context, builder, value=values[0])
    index = context.cast(builder, values[1], signature.args[1], types.intp)
    address = builder.gep(window.start, [builder.mul(index, window.stride)])
    return builder.bitcast(address, context.get_value_type(DOUBLES).as_pointer())


def _get(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    address = _item(context, builder, signature, values)
    return builder.load(address, align=8, typ=context.get_value_type(DOUBLES))


def _set(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    value = context.cast(builder, values[2], signature.args[2], DOUBLES)
    builder.store(value, _item(context, builder, signature, values), align=8)
    return context.get_dummy_value()


def _count(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return cgutils.create_struct_proxy(_WINDOW)(context, builder, value=values[0]).count


def _gives(result: Any, window: Any) -> Any:
    return result if window == _WINDOW else None


define(lanes.window, 3, lambda *_: _WINDOW, _make)
type_callable(len)(lambda _: lambda window: _gives(types.intp, window))
type_callable(operator.getitem)(lambda _: lambda window, index: _gives(DOUBLES, window))
type_callable(operator.setitem)(lambda _: lambda window, index, value: _gives(types.none, window))
lower_builtin(len, _Window)(_count)
lower_builtin(operator.getitem, _Window, types.Integer)(_get)
for _value in (Lanes, types.Number):
    lower_builtin(operator.setitem, _Window, types.Integer, _value)(_set)
