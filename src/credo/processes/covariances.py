"""The covariance functions of Gaussian and Student-t processes.

Each setting is a number that fixes it, a distribution as its prior, or left out to be learned.
``sd`` is in the units of the outcome. Lengths and periods are in those of the inputs, or days for
dates, and may be a list with one for each input. ``inputs`` restricts a term to some of them.

>>> (Matern32(length=2, sd=3) + Noise(0.5))([0, 1]).round(3)
array([[9.25 , 7.064],
       [7.064, 9.25 ]])
"""

import operator
from abc import abstractmethod
from functools import partial, reduce
from typing import Any, ClassVar

import numpy as np

from credo.numerics.primitives import Value
from credo.processes import hyperparameters
from credo.processes.algebra import Covariance, Pairs, Slope, Term

__all__ = [
    "Constant",
    "Covariance",
    "Linear",
    "Matern12",
    "Matern32",
    "Matern52",
    "Noise",
    "Periodic",
    "SquaredExponential",
    "Stationary",
]


def _total(parts: list[Value]) -> Value:
    return reduce(operator.add, parts)


class Stationary(Term):
    """A function of r² = Σ ((x - x′) / length)². A subclass supplies only its ``profile``."""

    per_input: ClassVar = {"length": hyperparameters.length}

    def __init__(self, length: Any = None, sd: Any = None, *, inputs: Any = None) -> None:
        super().__init__(length=length, sd=sd, inputs=inputs)

    @abstractmethod
    def profile(self, squares: Value) -> tuple[Value, Value]:
        """The correlation k at each r², and -k′(r) / r."""

    def _shape(self, pairs: Pairs, **settings: list[Value]) -> tuple[Value, list[Slope]]:
        inputs = zip(pairs.a, pairs.b, settings["length"], strict=True)
        squares = [np.square((a - b) * (1 / length)) for a, b, length in inputs]
        # A thousand lengths apart is as good as infinitely far, and cannot overflow.
        value, fall = self.profile(np.minimum(_total(squares), 1e6))
        return value, [partial(operator.mul, fall, square) for square in squares]


class SquaredExponential(Stationary):
    """sd² exp(-r² / 2), for functions that are smooth without limit."""

    def profile(self, squares: Value) -> tuple[Value, Value]:
        value = _decay(0.5 * squares)
        return value, value


class Matern12(Stationary):
    """sd² exp(-r), for functions as rough as a random walk."""

    def profile(self, squares: Value) -> tuple[Value, Value]:
        r = np.sqrt(squares)
        value = _decay(r)
        return value, value / np.maximum(r, 1e-150)


class Matern32(Stationary):
    """sd² (1 + s) exp(-s), with s = √3 r, for functions with one derivative."""

    def profile(self, squares: Value) -> tuple[Value, Value]:
        s = np.sqrt(3 * squares)
        decay = _decay(s)
        return (1 + s) * decay, 3 * decay


class Matern52(Stationary):
    """sd² (1 + s + s² / 3) exp(-s), with s = √5 r, for functions with two derivatives."""

    def profile(self, squares: Value) -> tuple[Value, Value]:
        s = np.sqrt(5 * squares)
        decay = _decay(s)
        linear = (1 + s) * decay
        return linear + 5 / 3 * squares * decay, 5 / 3 * linear


class Periodic(Term):
    """sd² exp(-2 Σ sin²(π (x - x′) / period) / length²), where ``length`` has no units."""

    per_input: ClassVar = {"period": hyperparameters.period, "length": hyperparameters.shape}

    def __init__(
        self, period: Any = None, length: Any = None, sd: Any = None, *, inputs: Any = None
    ) -> None:
        super().__init__(period=period, length=length, sd=sd, inputs=inputs)

    def _shape(self, pairs: Pairs, **settings: list[Value]) -> tuple[Value, list[Slope]]:
        falls, pulls = [], []
        for a, b, period, length in zip(*pairs[:2], *settings.values(), strict=True):
            # The angle-difference formulas need a sine for each point, not for each pair.
            u, v = (np.pi / period * (x - a.flat[0]) for x in (a, b))
            sine = np.sin(u) * np.cos(v) - np.cos(u) * np.sin(v)
            falls.append(2 / length**2 * sine * sine)
            pulls.append(partial(_period_pull, u, v, sine, length))
        value = _decay(_total(falls))
        slopes = [*pulls, *(partial(operator.mul, 2, fall) for fall in falls)]
        return value, [partial(lambda slope: slope() * value, slope) for slope in slopes]


def _period_pull(u: Value, v: Value, sine: Value, length: Value) -> Value:
    return 4 / length**2 * (u - v) * sine * (np.cos(u) * np.cos(v) + np.sin(u) * np.sin(v))


class Linear(Term):
    """sd² Σ (x - centre)(x′ - centre) / length², for a plane through ``centre``.

    The centre is the inputs' mean unless it is given. Add a ``Constant`` for a free intercept.
    """

    per_input: ClassVar = {"length": hyperparameters.reach, "centre": hyperparameters.centre}

    def __init__(
        self, length: Any = None, sd: Any = None, *, centre: Any = None, inputs: Any = None
    ) -> None:
        super().__init__(length=length, centre=centre, sd=sd, inputs=inputs)

    def _shape(self, pairs: Pairs, **settings: list[Value]) -> tuple[Value, list[Slope]]:
        inputs = zip(*pairs[:2], *settings.values(), strict=True)
        products = [
            (a - centre) / length * ((b - centre) / length) for a, b, length, centre in inputs
        ]
        slopes: list[Slope] = [partial(operator.mul, -2, product) for product in products]
        return _total(products), slopes + [float] * len(products)  # A centre is never learned.


class Constant(Term):
    """sd² between any two points, for an unknown level."""

    def __init__(self, sd: Any = None) -> None:
        super().__init__(sd=sd)

    def _shape(self, pairs: Pairs, **settings: list[Value]) -> tuple[Value, list[Slope]]:
        return 1.0, []


class Noise(Term):
    """sd² for an observation with itself. Two observations at one input have noise of their own."""

    noise = True

    def __init__(self, sd: Any = None) -> None:
        super().__init__(sd=sd)

    def _shape(self, pairs: Pairs, **settings: list[Value]) -> tuple[Value, list[Slope]]:
        return pairs.same, []


def _decay(exponent: Value) -> Value:
    """exp(-exponent), with a floor of 1e-40 so that products never turn subnormal and slow."""
    return np.exp(-np.minimum(exponent, 92.0))
