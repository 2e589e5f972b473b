"""Expression graphs with common subexpressions shared, and their forward-mode derivatives.

A function of arithmetic and ``numerics.primitives`` is traced by calling it on symbols. Forward
mode differentiates ``where`` branch by branch, so the branch that is not taken may be NaN.
"""

import hashlib
import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial, wraps
from typing import NoReturn, TypeAlias
from weakref import WeakValueDictionary

import numpy as np

from credo.numerics import primitives
from credo.numerics.primitives import Symbolic, Value

Rule: TypeAlias = Callable[..., Value]
"""From an operation's arguments to its partial derivative, or to a tuple with one for each."""


@dataclass(frozen=True, eq=False, repr=False)
class Node(Symbolic):
    """``function`` of the ``arguments``, or else a symbol or a constant ``number``.

    Equal expressions are one object. ``key`` names the expression in every process, and
    ``symbols`` are those that it depends on. An ``array`` of data is a symbol with its values.
    """

    key: str
    symbols: frozenset[str]
    function: Callable[..., Value] | None = None
    arguments: tuple["Node", ...] = ()
    number: float | None = None
    rule: Rule | None = None
    array: Value = None

    __pandas_priority__ = 5000  # A series leaves its arithmetic with a node to the node.

    def apply(self, function: Callable[..., Value], *arguments: Value) -> "Node":
        return apply(function, *arguments)

    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, *inputs: Value, **options: object
    ) -> Value:
        if ufunc.__name__ not in _NUMPY or method != "__call__" or options:
            raise TypeError(
                f"numpy.{ufunc.__name__} cannot be traced{' in place' * bool(options)}."
            )
        return _NUMPY[ufunc.__name__](*map(as_node, inputs))

    def __array_function__(
        self, function: Callable[..., Value], types: object, inputs: Value, options: Value
    ) -> Value:
        if function.__name__ not in _NUMPY or options:
            raise TypeError(f"numpy.{function.__name__} cannot be traced.")
        return _NUMPY[function.__name__](*inputs)

    def __array__(self, *options: object, **more: object) -> NoReturn:
        raise TypeError("numpy.array cannot hold a parameter. Select with numpy.where.")

    def __float__(self) -> NoReturn:
        raise TypeError("float() and the math module cannot take a parameter.")

    def __repr__(self) -> str:
        return "<traced>"

    def __add__(self, other: Value) -> "Node":
        return _add(self, as_node(other))

    def __sub__(self, other: Value) -> "Node":
        return _add(self, -as_node(other))

    def __rsub__(self, other: Value) -> "Node":
        return _add(as_node(other), -self)

    def __mul__(self, other: Value) -> "Node":
        return _multiply(self, as_node(other))

    def __truediv__(self, other: Value) -> "Node":
        # Quotients with one divisor then share a division, which may also leave a loop.
        return _multiply(self, apply(reciprocal, other))

    def __rtruediv__(self, other: Value) -> "Node":
        return _multiply(apply(reciprocal, self), as_node(other))

    __radd__, __rmul__ = __add__, __mul__

    def __pow__(self, power: Value) -> "Node":
        number = as_node(power).number
        if number is not None and abs(number) <= 64 and number % 0.5 == 0:
            if number < 0:
                return 1.0 / self**-number
            if number == 0.5:
                return apply(primitives.sqrt, self)
            if number % 1 == 0:
                return _multiply(self ** (number - 1), self) if number else as_node(1.0)
        return apply(primitives.exp, apply(primitives.log, self) * power)

    def __rpow__(self, base: Value) -> "Node":
        return as_node(base) ** self

    def __pos__(self) -> "Node":
        return self

    def __neg__(self) -> "Node":
        return self.arguments[0] if self.function is operator.neg else apply(operator.neg, self)

    def __abs__(self) -> "Node":
        return apply(abs, _unsigned(self)[0])

    def __lt__(self, other: Value) -> "Node":
        return apply(operator.lt, self, other)

    def __le__(self, other: Value) -> "Node":
        return apply(operator.le, self, other)

    def __gt__(self, other: Value) -> "Node":
        return apply(operator.lt, other, self)

    def __ge__(self, other: Value) -> "Node":
        return apply(operator.le, other, self)

    def __eq__(self, other: Value) -> "Node":  # type: ignore[override]
        return apply(operator.eq, self, other)

    def __ne__(self, other: Value) -> "Node":  # type: ignore[override]
        return apply(operator.ne, self, other)

    def __and__(self, other: Value) -> "Node":
        return apply(operator.and_, self, other)

    def __or__(self, other: Value) -> "Node":
        return apply(operator.or_, self, other)

    def __invert__(self) -> "Node":
        return apply(operator.invert, self)

    def __bool__(self) -> NoReturn:
        raise TypeError("A traced function cannot branch on its arguments. Select with where().")

    __hash__ = object.__hash__


_NODES: "WeakValueDictionary[str, Node]" = WeakValueDictionary()


def symbol(name: str) -> Node:
    """An argument of the function that is traced."""
    return _NODES.setdefault(key := f"${name}", Node(key, frozenset([name])))


def as_node(value: Value) -> Node:
    if isinstance(value, Node):
        return value
    if not isinstance(value, float) and np.ndim(value):
        array = np.array(value, dtype=float)
        key = hashlib.blake2b(array.tobytes(), digest_size=12).hexdigest() + str(array.shape)
        return _NODES.setdefault(key, Node(key, frozenset([key]), array=array))
    number = float(value) + 0.0
    return _NODES.setdefault(key := number.hex(), Node(key, frozenset(), number=number))


def apply(function: Callable[..., Value], *values: Value, rule: Rule | None = None) -> Node:
    """The node for a call of a primitive, or of a jitable function with its derivative ``rule``."""
    arguments = tuple(map(as_node, values))
    if all(each.number is not None for each in arguments):
        return as_node(function(*(each.number for each in arguments)))
    if function is primitives.log and arguments[0].function is primitives.exp:
        return arguments[0].arguments[0]
    if function is primitives.where and arguments[0].number is not None:
        return arguments[1 if arguments[0].number else 2]
    if function is primitives.where and arguments[1] is arguments[2]:
        return arguments[1]
    names = (getattr(each, "__qualname__", each.__name__) for each in (function, rule) if each)
    text = " ".join([*names, *(each.key for each in arguments)])
    key = hashlib.blake2b(text.encode(), digest_size=12).hexdigest()
    if (known := _NODES.get(key)) is not None:
        return known
    symbols = frozenset[str]().union(*(each.symbols for each in arguments))
    node = Node(key, symbols, function, arguments, rule=rule or _RULES.get(function))
    return _NODES.setdefault(key, node)


def reciprocal(x: Value) -> Value:
    return 1.0 / x


def stand_in(value: Value, *arguments: Value) -> Value:
    """``value``, which is differentiated as a function of the ``arguments``."""
    return value


def differentiable(rule: Rule) -> Callable[[Callable[..., Value]], Callable[..., Value]]:
    """Give a function its own derivative ``rule``, which is where cancellation is avoided.

    The function is still traced, so it shares its steps with its derivatives.
    """

    def decorate(function: Callable[..., Value]) -> Callable[..., Value]:
        @wraps(function)
        def partials(value: Node, *arguments: Node) -> tuple[Value, ...]:
            return 0.0, *_as_tuple(rule(*arguments))

        @wraps(function)
        def call(*arguments: Value) -> Value:
            value = function(*arguments)
            if isinstance(value, Node):
                return apply(stand_in, value, *arguments, rule=partials)
            return value

        return call

    return decorate


def opaque(function: Callable[..., Value], rule: Rule | None = None) -> Callable[..., Value]:
    """A jitable function as one node, which keeps the shortcuts that it takes when it runs."""

    def call(*arguments: Value) -> Value:
        traced = any(isinstance(each, Node) for each in arguments)
        return apply(function, *arguments, rule=rule) if traced else function(*arguments)

    return call


def _as_tuple(partials: Value) -> tuple[Value, ...]:
    return partials if isinstance(partials, tuple) else (partials,)


def _unsigned(node: Node) -> tuple[Node, bool]:
    """The node without a minus sign, and whether it had one."""
    negative = node.function is operator.neg or (node.number or 0.0) < 0
    return (-node if negative else node), negative


def _add(a: Node, b: Node) -> Node:
    if a.number == 0 or b.number == 0:
        return b if a.number == 0 else a
    return a * 2.0 if a is b else apply(operator.add, a, b)


def _multiply(a: Node, b: Node) -> Node:
    """Signs and constants move outwards, so that more products are the same node."""
    if a.number == 1 or b.number == 1:
        return b if a.number == 1 else a
    (a, first), (b, second) = _unsigned(a), _unsigned(b)
    a, b = sorted((a, b), key=lambda node: (node.number is None, node.key))
    if a.number in (0, 1):
        product = b if a.number else a
    elif a.number and b.function is operator.mul and b.arguments[0].number:
        product = b.arguments[1] * (a.number * b.arguments[0].number)
    else:
        product = apply(operator.mul, a, b)
    return -product if first != second else product


_RULES: dict[Callable[..., Value], Rule] = {
    operator.add: lambda a, b: (1.0, 1.0),
    operator.mul: lambda a, b: (b, a),
    operator.neg: lambda x: -1.0,
    reciprocal: lambda x: -((1.0 / x) ** 2),
    abs: lambda x: primitives.where(x > 0.0, 1.0, -1.0),
    primitives.exp: primitives.exp,
    primitives.expm1: primitives.exp,
    primitives.log: reciprocal,
    primitives.log1p: lambda x: 1.0 / (1.0 + x),
    primitives.sqrt: lambda x: 0.5 / primitives.sqrt(x),
    primitives.floor: lambda x: 0.0,
    primitives.copysign: lambda x, sign: (primitives.copysign(1.0, x * sign), 0.0),
    np.sin: np.cos,
    np.cos: lambda x: -np.sin(x),
    np.arctan: lambda x: 1.0 / (1.0 + x * x),
    np.tanh: lambda x: 1.0 - np.tanh(x) ** 2,
    **dict.fromkeys([operator.lt, operator.le], lambda a, b: (0.0, 0.0)),
}

_NUMPY: dict[str, Callable[..., Value]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "negative": operator.neg,
    "power": operator.pow,
    "square": lambda x: x * x,
    "reciprocal": lambda x: 1.0 / x,
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "absolute": abs,
    "maximum": primitives.at_least,
    "minimum": primitives.at_most,
    "clip": lambda x, low, high: np.minimum(
        np.maximum(x, -np.inf if low is None else low), np.inf if high is None else high
    ),
    "where": partial(apply, primitives.where),
    "hypot": lambda a, b: np.sqrt(a * a + b * b),
    "log10": lambda x: np.log(x) / np.log(10.0),
    "log2": lambda x: np.log(x) / np.log(2.0),
    "logaddexp": lambda a, b: primitives.where(
        a < b, b + np.log1p(np.exp(a - b)), a + np.log1p(np.exp(b - a))
    ),
    "expit": lambda x: 1.0 / (1.0 + np.exp(-x)),
    "tan": lambda x: np.sin(x) / np.cos(x),
    "sinh": lambda x: 0.5 * (np.expm1(x) - np.expm1(-x)),
    "cosh": lambda x: 0.5 * (np.exp(x) + np.exp(-x)),
    "ndim": lambda x: 0,
    "shape": lambda x: (),
    **{name: partial(apply, getattr(np, name)) for name in ("sin", "cos", "arctan", "tanh")},
    **{
        name: partial(apply, getattr(primitives, name))
        for name in ("exp", "expm1", "log", "log1p", "sqrt", "floor", "copysign")
    },
}
"""NumPy's functions, by name. The sine, cosine, arctangent and tanh run on NumPy alone."""


def derivative(node: Node, by: Node) -> Node:
    """The partial derivative of ``node`` in the symbol ``by``."""
    return _derivatives([node], by)[0]


def _derivatives(nodes: Sequence[Node], by: Node) -> list[Node]:
    found, zero = {by: as_node(1.0)}, as_node(0.0)

    def of(node: Node) -> Node:
        if node not in found:
            found[node] = chain(node) if by.symbols <= node.symbols else zero
        return found[node]

    def chain(node: Node) -> Node:
        if node.function is primitives.where:
            condition, yes, no = node.arguments
            return apply(primitives.where, condition, of(yes), of(no))
        if node.rule is None:
            raise TypeError(f"{getattr(node.function, '__name__', '')} has no derivative.")
        partials = map(as_node, _as_tuple(node.rule(*node.arguments)))
        pairs = zip(partials, node.arguments, strict=True)
        return sum((each * of(own) for each, own in pairs if each.number != 0), zero)

    return [*map(of, nodes)]


def hessian(gradient: Sequence[Node], by: Sequence[Node]) -> list[list[Node]]:
    """The lower triangle of second derivatives, from the first."""
    columns = [_derivatives(gradient[j:], each) for j, each in enumerate(by)]
    return [[columns[j][k - j] for j in range(k + 1)] for k in range(len(gradient))]


def rewritten(node: Node, change: Callable[[Node], Value]) -> Node:
    """The graph with ``change`` applied to each node, from the symbols up.

    The steps inside a function that has its own derivative rule are left as they are.
    """
    done: dict[Node, Node] = {}

    def visit(node: Node) -> Node:
        if node.function is None or node.function is stand_in:
            return node
        if node not in done:
            again = apply(node.function, *map(visit, node.arguments), rule=node.rule)
            same = all(visit(each) is each for each in node.arguments)
            done[node] = as_node(change(node if same else again))
        return done[node]

    return visit(node)


def terms(node: Node) -> list[Node]:
    """The terms of a sum as it was written. One in brackets stays whole, unless it is the first."""
    if node.function is operator.add:
        return [*terms(node.arguments[0]), node.arguments[1]]
    return [node]


def schedule(outputs: Iterable[Node], given: Callable[[Node], bool]) -> list[Node]:
    """The nodes that the outputs need, each after its arguments. Those ``given`` need none."""
    order: dict[Node, None] = {}

    def visit(node: Node) -> None:
        if node not in order:
            for argument in () if given(node) else needs(node):
                visit(argument)
            order[node] = None

    for output in outputs:
        visit(output)
    return list(order)


def needs(node: Node) -> tuple[Node, ...]:
    """The arguments that computing a node reads."""
    return node.arguments[:1] if node.function is stand_in else node.arguments
