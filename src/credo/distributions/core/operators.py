"""Python's operators on distributions, each of which stands for an independent random variable."""

from dataclasses import dataclass
from typing import Any, ClassVar, NoReturn, Protocol

import numpy as np

from credo.errors import ParameterError
from credo.numerics.primitives import Value


class Algebra(Protocol):
    """The rules that give the distribution of a function of random variables."""

    def apply(self, operation: str, *operands: Any) -> Any: ...

    def mapped(self, x: Any, f: Any) -> Any: ...


def _operator(name: str, reflected: bool = False) -> Any:
    def method(self: "RandomVariable", *others: object) -> Any:
        return self._algebra.apply(name, *((*others, self) if reflected else (self, *others)))

    return method


class RandomVariable:
    """Arithmetic with numbers and other variables. ``X + X`` adds two independent draws."""

    _algebra: ClassVar[Algebra]  # The package supplies it, from above the families.
    __pandas_priority__ = 5000

    __add__ = __radd__ = _operator("add")
    __mul__ = __rmul__ = _operator("multiply")
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", reflected=True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", reflected=True)
    __pow__, __rpow__ = _operator("power"), _operator("power", reflected=True)
    __matmul__, __rmatmul__ = _operator("matmul"), _operator("matmul", reflected=True)
    __neg__, __abs__ = _operator("negative"), _operator("absolute")
    __gt__, __ge__ = _operator("greater"), _operator("greater_equal")
    __lt__, __le__ = _operator("less"), _operator("less_equal")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: object, **more: object) -> Any:
        plain = method == "__call__" and not more
        return self._algebra.apply(ufunc.__name__, *inputs) if plain else NotImplemented


@dataclass(frozen=True, repr=False)
class Inequality:
    """An event such as ``X > Y``."""

    _probability: Value

    def probability(self) -> Value:
        """The probability that it holds."""
        return self._probability

    def __float__(self) -> float:
        return float(self._probability)

    def __repr__(self) -> str:
        figures = ", ".join(f"{each:.6g}" for each in np.ravel(self._probability)[:12])
        return f"An event with probability {figures}"

    def __bool__(self) -> NoReturn:
        raise ParameterError(
            "A random inequality is neither true nor false. Use (X > Y).probability(), or for a "
            "range, X.probability(low, high)."
        )
