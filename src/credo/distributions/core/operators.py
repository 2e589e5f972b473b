"""Python's operators on distributions, each of which stands for an independent random variable."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, NoReturn, Protocol

import numpy as np

from credo.errors import ParameterError
from credo.numerics.primitives import Value

NOT_A_NUMBER = (
    "A random variable is not one number, so the math module and a parameter's arithmetic cannot "
    "take it. Use NumPy's functions, and put parameters inside it, as in Normal(a + b * x, sigma)"
)


class Algebra(Protocol):
    """The rules that give the distribution of a function of random variables."""

    def apply(self, operation: np.ufunc, *operands: object) -> Value: ...

    def mapped(self, x: Value, f: Callable[[Value], Value]) -> Value: ...


def _operator(ufunc: np.ufunc, reflected: bool = False) -> Callable[..., Value]:
    def method(self: "RandomVariable", *others: object) -> Value:
        return self._algebra.apply(ufunc, *((*others, self) if reflected else (self, *others)))

    return method


class RandomVariable:
    """Arithmetic with numbers and other variables. ``X + X`` adds two independent draws."""

    _algebra: ClassVar[Algebra]  # The package supplies it, from above the families.
    __pandas_priority__ = 5000

    __add__ = __radd__ = _operator(np.add)
    __mul__ = __rmul__ = _operator(np.multiply)
    __sub__, __rsub__ = _operator(np.subtract), _operator(np.subtract, reflected=True)
    __truediv__, __rtruediv__ = _operator(np.divide), _operator(np.divide, reflected=True)
    __pow__, __rpow__ = _operator(np.power), _operator(np.power, reflected=True)
    __matmul__, __rmatmul__ = _operator(np.matmul), _operator(np.matmul, reflected=True)
    __floordiv__, __mod__ = _operator(np.floor_divide), _operator(np.remainder)
    __pos__, __neg__, __abs__ = _operator(np.positive), _operator(np.negative), _operator(np.abs)
    __gt__, __ge__ = _operator(np.greater), _operator(np.greater_equal)
    __lt__, __le__ = _operator(np.less), _operator(np.less_equal)

    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, *inputs: object, **options: object
    ) -> Value:
        plain = method == "__call__" and not options
        return self._algebra.apply(ufunc, *inputs) if plain else NotImplemented

    def __float__(self) -> NoReturn:
        raise TypeError(NOT_A_NUMBER)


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
