"""Teach Numba about windows: lists of double lanes that lie in an array.

A formula indexes and assigns to one as it would a list of arrays under NumPy.
"""

import operator
from typing import Any

from numba.core import cgutils, types
from numba.extending import lower_builtin, models, register_model, type_callable

from credo.numerics.simd import vectors
from credo.numerics.simd.vector_type import DOUBLES, Lanes, define


class _Window(types.Type):  # type: ignore[misc]
    """Each item is whole lanes, or if it ``broadcasts``, one number that is read into them all."""

    def __init__(self, broadcasts: bool) -> None:
        self.broadcasts = broadcasts
        super().__init__(f"Window({broadcasts})")


@register_model(_Window)
class _WindowModel(models.StructModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: _Window) -> None:
        start = ("start", types.CPointer(types.float64))
        super().__init__(manager, kind, [start, ("stride", types.intp), ("count", types.intp)])


def _make(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    pairs = zip(values[1:], signature.args[1:], strict=True)
    made = cgutils.create_struct_proxy(signature.return_type)(context, builder)
    made.start = values[0]
    made.stride, made.count = (context.cast(builder, *pair, types.intp) for pair in pairs)
    return made._getvalue()


def _fields(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return cgutils.create_struct_proxy(signature.args[0])(context, builder, value=values[0])


def _item(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    window = _fields(context, builder, signature, values)
    index = context.cast(builder, values[1], signature.args[1], types.intp)
    return builder.gep(window.start, [builder.mul(index, window.stride)])


def _get(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    address, vector = _item(context, builder, signature, values), context.get_value_type(DOUBLES)
    if signature.args[0].broadcasts:
        return context.cast(builder, builder.load(address), types.float64, DOUBLES)
    return builder.load(builder.bitcast(address, vector.as_pointer()), align=8, typ=vector)


def _set(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    value = context.cast(builder, values[2], signature.args[2], DOUBLES)
    address = _item(context, builder, signature, values)
    builder.store(value, builder.bitcast(address, value.type.as_pointer()), align=8)
    return context.get_dummy_value()


def _gives(result: Any, window: Any) -> Any:
    return result if isinstance(window, _Window) else None


define(vectors.window, 3, lambda *_: _Window(broadcasts=False), _make)
define(vectors.broadcast_window, 3, lambda *_: _Window(broadcasts=True), _make)
type_callable(len)(lambda _: lambda window: _gives(types.intp, window))
type_callable(operator.getitem)(lambda _: lambda window, index: _gives(DOUBLES, window))
type_callable(operator.setitem)(lambda _: lambda window, index, value: _gives(types.none, window))
lower_builtin(len, _Window)(lambda *call: _fields(*call).count)
lower_builtin(operator.getitem, _Window, types.Integer)(_get)
for _value in (Lanes, types.Number):
    lower_builtin(operator.setitem, _Window, types.Integer, _value)(_set)
