"""Teach Numba about lanes: an LLVM vector type with its arithmetic, loads and stores.

Spelling the vectors out makes every formula vectorise, where the automatic vectoriser gives up
at the first selection or call. LLVM maps them onto whatever registers the machine has.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.typeconv import Conversion
from numba.extending import lower_builtin, lower_cast, models, register_model, type_callable

from credo.numerics import primitives
from credo.numerics.simd import vectors as lanes
from credo.numerics.simd.vectors import WIDTH

_CONTRACT = ("contract",)
_INDEX = ir.IntType(32)


class Lanes(types.Type):  # type: ignore[misc]
    """``WIDTH`` values of one scalar type."""

    def __init__(self, item: Any) -> None:
        self.item = item
        super().__init__(f"Lanes({item})")

    def unify(self, context: Any, other: Any) -> Any:
        return self if isinstance(other, types.Number | types.Boolean) else None

    def can_convert_from(self, context: Any, other: Any) -> Any:
        return Conversion.safe if self.unify(context, other) else None


DOUBLES, BITS, MASK = Lanes(types.float64), Lanes(types.int64), Lanes(types.boolean)


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Lanes) -> None:
        item = manager.lookup(kind.item).get_value_type()
        super().__init__(manager, kind, ir.VectorType(item, WIDTH))


def _shuffle(builder: Any, vector: Any, picks: Sequence[int]) -> Any:
    order = ir.Constant(ir.VectorType(_INDEX, len(picks)), list(picks))
    return builder.shuffle_vector(vector, vector, order)


def _spread(context: Any, builder: Any, given: Any, wanted: Lanes, value: Any) -> Any:
    if isinstance(given, Lanes):
        return value
    blank = ir.Constant(context.get_value_type(wanted), ir.Undefined)
    item = context.cast(builder, value, given, wanted.item)
    return _shuffle(builder, builder.insert_element(blank, item, _INDEX(0)), [0] * WIDTH)


lower_cast(types.Number, Lanes)(_spread)
lower_cast(types.Boolean, Lanes)(_spread)


def define(function: Any, arity: int, result: Callable[..., Any], emit: Callable[..., Any]) -> None:
    """Declare ``function``: ``result(*types)`` types a call, and ``emit`` writes its code."""
    typers = {
        1: lambda a: result(a),
        2: lambda a, b: result(a, b),
        3: lambda a, b, c: result(a, b, c),
    }
    type_callable(function)(lambda context: typers[arity])
    # Operators have other owners, so claim only the calls in which lanes take part.
    shared = getattr(function, "__module__", "") in ("_operator", "builtins")
    patterns: list[tuple[Any, ...]] = [(types.Any,) * arity]
    if shared:
        scalars = (types.Number, types.Boolean) if arity == 2 else ()
        patterns = [
            (Lanes,) * arity,
            *((Lanes, s) for s in scalars),
            *((s, Lanes) for s in scalars),
        ]
    for pattern in patterns:
        lower_builtin(function, *pattern)(emit)


def _common(*kinds: Any) -> Lanes | None:
    """The one kind of lanes among ``kinds``, where the others are plain numbers."""
    found = {kind for kind in kinds if not isinstance(kind, types.Number | types.Boolean)}
    return found.pop() if len(found) == 1 and isinstance(next(iter(found)), Lanes) else None


def _lanewise(function: Any, arity: int, emit: Callable[..., Any], gives: Any = None) -> None:
    """Declare a function of lanes of one kind, among which plain numbers are spread."""
    own = getattr(function, "__module__", "").startswith("credo.")

    def kind_of(*kinds: Any) -> Lanes | None:
        return _common(*kinds) or (_common(DOUBLES, *kinds) if own else None)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = kind_of(*signature.args)
        assert kind is not None
        pairs = zip(signature.args, values, strict=True)
        return emit(builder, *(_spread(context, builder, t, kind, v) for t, v in pairs))

    define(function, arity, lambda *kinds: kind_of(*kinds) and (gives or kind_of(*kinds)), lower)


def _is_float(vector: Any) -> bool:
    return not isinstance(vector.type.element, ir.IntType)


def _arithmetic(on_floats: str, on_integers: str) -> Callable[..., Any]:
    def emit(builder: Any, a: Any, b: Any) -> Any:
        if _is_float(a):
            return getattr(builder, on_floats)(a, b, flags=_CONTRACT)
        return getattr(builder, on_integers)(a, b)

    return emit


def _comparison(sign: str) -> Callable[..., Any]:
    def emit(builder: Any, a: Any, b: Any) -> Any:
        return (builder.fcmp_unordered if sign == "!=" else builder.fcmp_ordered)(sign, a, b)

    return emit


def _llvm(name: str) -> Callable[..., Any]:
    def emit(builder: Any, *values: Any) -> Any:
        kind = values[0].type
        bits = 64 if isinstance(kind.element, ir.DoubleType) else 32
        shape = ir.FunctionType(kind, [kind] * len(values))
        function = cgutils.get_or_insert_function(
            builder.module, shape, f"llvm.{name}.v{WIDTH}f{bits}"
        )
        return builder.call(function, values)

    return emit


for _name, _on_floats, _on_integers in [
    ("add", "fadd", "add"),
    ("sub", "fsub", "sub"),
    ("mul", "fmul", "mul"),
    ("truediv", "fdiv", ""),
    ("and_", "", "and_"),
    ("or_", "", "or_"),
    ("xor", "", "xor"),
    ("lshift", "", "shl"),
    ("rshift", "", "lshr"),
]:
    for _spelling in (_name, "i" + _name.rstrip("_")):
        _lanewise(getattr(operator, _spelling), 2, _arithmetic(_on_floats, _on_integers))
for _name, _sign in dict(lt="<", le="<=", gt=">", ge=">=", eq="==", ne="!=").items():  # noqa: C408
    _lanewise(getattr(operator, _name), 2, _comparison(_sign), MASK)

_lanewise(operator.neg, 1, lambda builder, x: builder.fneg(x, flags=_CONTRACT))
_lanewise(operator.invert, 1, lambda builder, x: builder.not_(x))
_lanewise(abs, 1, _llvm("fabs"))
_lanewise(primitives.sqrt, 1, _llvm("sqrt"))
_lanewise(primitives.floor, 1, _llvm("floor"))
_lanewise(primitives.copysign, 2, _llvm("copysign"))
_lanewise(primitives.at_least, 2, lambda b, x, y: b.select(b.fcmp_ordered("<", x, y), y, x))
_lanewise(primitives.at_most, 2, lambda b, x, y: b.select(b.fcmp_ordered(">", x, y), y, x))
_lanewise(lanes.to_bits, 1, lambda b, x: b.bitcast(x, ir.VectorType(ir.IntType(64), WIDTH)), BITS)
_lanewise(
    lanes.from_bits, 1, lambda b, x: b.bitcast(x, ir.VectorType(ir.DoubleType(), WIDTH)), DOUBLES
)


def _where(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    kinds = (MASK, signature.return_type, signature.return_type)
    triples = zip(signature.args, kinds, values, strict=True)
    return builder.select(*(_spread(context, builder, *triple) for triple in triples))


def _anywhere(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    mask = _spread(context, builder, signature.args[0], MASK, values[0])
    packed = builder.bitcast(mask, ir.IntType(WIDTH))
    return builder.icmp_unsigned("!=", packed, packed.type(0))


def _polynomial(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    kind = signature.return_type
    x = _spread(context, builder, signature.args[0], kind, values[0])
    pairs = zip(signature.args[1], cgutils.unpack_tuple(builder, values[1]), strict=True)
    terms = [_spread(context, builder, given, kind, value) for given, value in pairs]

    def horner(x: Any, terms: list[Any]) -> Any:
        total = terms[-1]
        for term in terms[-2::-1]:
            total = builder.fadd(builder.fmul(total, x, flags=_CONTRACT), term, flags=_CONTRACT)
        return total

    if len(terms) < 8:
        return horner(x, terms)
    # Even and odd powers form two chains that do not wait for each other. The first term is
    # added last, which keeps the accuracy of Horner's rule.
    square = builder.fmul(x, x, flags=_CONTRACT)
    return horner(x, [terms[0], horner(square, terms[1::2]), horner(square, terms[2::2])])


def _total(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    vector, count = values[0], WIDTH
    while count > 1:
        halves = range(count // 2), range(count // 2, count)
        vector = builder.fadd(*(_shuffle(builder, vector, half) for half in halves))
        count //= 2
    return builder.extract_element(vector, _INDEX(0))


def _item(context: Any, builder: Any, kind: Any, array: Any, position: Any) -> Any:
    is_array = isinstance(kind, types.Array)
    start = context.make_array(kind)(context, builder, array).data if is_array else array
    return builder.gep(start, [position])


def _address(context: Any, builder: Any, kind: Any, array: Any, position: Any) -> Any:
    vector = context.get_value_type(Lanes(kind.dtype))
    return builder.bitcast(_item(context, builder, kind, array, position), vector.as_pointer())


def _ahead(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    position = _position(context, builder, signature, values)
    return _item(context, builder, signature.args[0], values[0], position)


def _aligned(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    item, word = _ahead(context, builder, signature, values), context.get_value_type(types.intp)
    rounded = builder.and_(builder.add(builder.ptrtoint(item, word), word(63)), word(-64))
    return builder.inttoptr(rounded, item.type)


def _read(context: Any, builder: Any, kind: Any, source: Any, position: Any) -> Any:
    if isinstance(kind, types.Number):
        return _spread(context, builder, kind, DOUBLES, source)
    vector = context.get_value_type(Lanes(kind.dtype))
    return builder.load(_address(context, builder, kind, source, position), align=4, typ=vector)


def _position(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return context.cast(builder, values[1], signature.args[1], types.intp)


def _load(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    position = _position(context, builder, signature, values)
    return _read(context, builder, signature.args[0], values[0], position)


def _members(builder: Any, kind: Any, value: Any) -> list[tuple[Any, Any]]:
    if isinstance(kind, types.BaseTuple):
        return list(zip(kind, cgutils.unpack_tuple(builder, value), strict=True))
    return [(kind, value)]


def _call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    arguments = cgutils.unpack_tuple(builder, values[1])
    kind = ir.FunctionType(ir.VoidType(), [argument.type for argument in arguments])
    builder.call(builder.inttoptr(values[0], kind.as_pointer()), arguments)
    return context.get_dummy_value()


def _load_each(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    position = _position(context, builder, signature, values)
    sources = _members(builder, signature.args[0], values[0])
    loaded = [_read(context, builder, kind, source, position) for kind, source in sources]
    return context.make_tuple(builder, signature.return_type, loaded)


def _store(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    position = _position(context, builder, signature, values)
    arrays = _members(builder, signature.args[0], values[0])
    results = _members(builder, signature.args[2], values[2])
    for (kind, array), (given, result) in zip(arrays, results, strict=True):
        vector = _spread(context, builder, given, Lanes(kind.dtype), result)
        builder.store(vector, _address(context, builder, kind, array, position), align=4)
    return context.get_dummy_value()


def _stored(array: Any) -> Lanes | None:
    """The lanes that ``array`` holds. Strided arrays hold none."""
    contiguous = isinstance(array, types.Array) and array.layout == "C"
    return Lanes(array.dtype) if contiguous or isinstance(array, types.CPointer) else None


define(
    primitives.where, 3, lambda _, yes, no: _common(yes, no) or _common(DOUBLES, yes, no), _where
)
define(primitives.anywhere, 1, lambda _: types.boolean, _anywhere)
define(primitives.polynomial, 2, lambda x, _: _common(x) or DOUBLES, _polynomial)
define(lanes.total, 1, lambda x: x.item, _total)
define(lanes.load, 2, lambda array, _: _stored(array), _load)
define(lanes.ahead, 2, lambda array, _: _stored(array) and types.CPointer(array.dtype), _ahead)
define(lanes.aligned, 2, lambda array, _: _stored(array) and types.CPointer(array.dtype), _aligned)
define(lanes.load_each, 2, lambda sources, _: types.UniTuple(DOUBLES, len(sources)), _load_each)
define(lanes.store, 3, lambda array, *_: _stored(array) and types.none, _store)
define(lanes.call, 2, lambda *_: types.none, _call)
define(lanes.store_each, 3, lambda *_: types.none, _store)
define(
    lanes.spread,
    1,
    lambda x: Lanes(x) if x == types.float32 else DOUBLES,
    lambda context, builder, s, values: _spread(
        context, builder, s.args[0], s.return_type, values[0]
    ),
)
define(
    lanes.pointer,
    2,
    lambda _, like: types.CPointer(like.dtype),
    lambda context, builder, s, values: builder.inttoptr(
        values[0], context.get_value_type(s.return_type)
    ),
)
