"""Python's operators on distributions, each of which stands for an independent random variable."""

from dataclasses import dataclass
from importlib import import_module
from typing import Any, NoReturn

import numpy as np

from credo.errors import ParameterError
from credo.numerics.primitives import Value


def rules() -> Any:
    """The rules name the families, which inherit these operators, so they load on first use."""
    return import_module("credo.distributions.derived.arithmetic")


def _operator(name: str, reflected: bool = False) -> Any:
    return lambda *operands: rules().apply(name, *(operands[::-1] if reflected else operands))


class RandomVariable:
    """Arithmetic with numbers and other variables. ``X + X`` adds two independent draws."""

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
        return rules().apply(ufunc.__name__, *inputs) if plain else NotImplemented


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
