"""The covariance functions of Gaussian and Student-t processes.

Each setting is a number that fixes it, a distribution as its prior, or left out to be learned.
``sd`` is in the units of the outcome. Lengths and periods are in those of the inputs, or days for
dates, and may be a list with one for each input. ``inputs`` restricts a term to some of them.

>>> (Matern32(length=2, sd=3) + Noise(0.5))([0, 1]).round(3)
array([[9.25 , 7.064],
       [7.064, 9.25 ]])
"""

from abc import abstractmethod
from typing import Any, ClassVar

import numpy as np

from credo.numerics.arrays import Floats
from credo.numerics.primitives import Value
from credo.processes import hyperparameters
from credo.processes.algebra import Covariance, Term
from credo.processes.pairs import Pairs, Slopes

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


class Stationary(Term):
    """A function of r² = Σ ((x - x′) / length)². A subclass supplies only its ``profile``."""

    per_input: ClassVar = {"length": hyperparameters.length}

    def __init__(self, length: Any = None, sd: Any = None, *, inputs: Any = None) -> None:
        super().__init__(length=length, sd=sd, inputs=inputs)

    @abstractmethod
    def profile(self, squares: Value) -> tuple[Value, Value]:
        """The correlation k at each r², and -k′(r) / r."""

    def _shape(self, pairs: Pairs, settings: Floats) -> tuple[Value, Slopes]:
        weights = np.square(np.minimum(pairs.unit / settings, 1e50))
        squares = np.dot(weights, pairs.squares.reshape(len(pairs.a), -1))
        # A thousand lengths apart is as good as infinitely far, and cannot overflow.
        value, fall = self.profile(squares.clip(0.0, 1e6).reshape(-1, *pairs.shape))

        def slopes(out: Floats, factor: Value) -> None:
            np.multiply(pairs.squares, weights[..., None, None], out=out)
            out *= (fall * factor)[:, None]

        return value, slopes


class SquaredExponential(Stationary):
    """sd² exp(-r² / 2), for functions that are smooth without limit."""

    def profile(self, squares: Value) -> tuple[Value, Value]:
        value = _decay(squares, 0.5)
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

    def _shape(self, pairs: Pairs, settings: Floats) -> tuple[Value, Slopes]:
        period, length = _by_setting(settings, 2)
        # The angle-difference formulas need a sine for each point, not for each pair.
        u, v = (np.pi / period * (x - pairs.b[:, :1, :1]) for x in (pairs.a, pairs.b))
        sin_u, cos_u, sin_v, cos_v = np.sin(u), np.cos(u), np.sin(v), np.cos(v)
        sine = sin_u * cos_v - cos_u * sin_v
        falls = 2 / length**2 * sine * sine
        value = _decay(falls.sum(axis=1))

        def slopes(out: Floats, factor: Value) -> None:
            by_period, by_length = np.split(out, 2, axis=1)
            np.multiply(
                2 / length**2 * (u - v) * sine, cos_u * cos_v + sin_u * sin_v, out=by_period
            )
            by_length[:] = falls
            out *= (value * (2 * factor))[:, None]

        return value, slopes


class Linear(Term):
    """sd² Σ (x - centre)(x′ - centre) / length², for a plane through ``centre``.

    The centre is the inputs' mean unless it is given. Add a ``Constant`` for a free intercept.
    """

    per_input: ClassVar = {"length": hyperparameters.reach, "centre": hyperparameters.centre}

    def __init__(
        self, length: Any = None, sd: Any = None, *, centre: Any = None, inputs: Any = None
    ) -> None:
        super().__init__(length=length, centre=centre, sd=sd, inputs=inputs)

    def _shape(self, pairs: Pairs, settings: Floats) -> tuple[Value, Slopes]:
        length, centre = _by_setting(settings, 2)
        products = (pairs.a - centre) / length * ((pairs.b - centre) / length)

        def slopes(out: Floats, factor: Value) -> None:
            by_length, by_centre = np.split(out, 2, axis=1)
            np.multiply(products, -2 * factor[:, None], out=by_length)
            by_centre[:] = 0.0  # A centre is never learned.

        return products.sum(axis=1), slopes


class Constant(Term):
    """sd² between any two points, for an unknown level."""

    def __init__(self, sd: Any = None) -> None:
        super().__init__(sd=sd)

    def _shape(self, pairs: Pairs, settings: Floats) -> tuple[Value, None]:
        return 1.0, None


class Noise(Term):
    """sd² for an observation with itself. Two observations at one input have noise of their own."""

    noise = True

    def __init__(self, sd: Any = None) -> None:
        super().__init__(sd=sd)

    def _shape(self, pairs: Pairs, settings: Floats) -> tuple[Value, None]:
        return pairs.same, None


def _by_setting(settings: Floats, count: int) -> Floats:
    """Each of ``count`` settings, in the shape (members, inputs, 1, 1)."""
    return settings.reshape(len(settings), count, -1, 1, 1).swapaxes(0, 1)


def _decay(exponent: Value, rate: float = 1.0) -> Value:
    """exp(-rate × exponent), with a floor of 1e-40 so that products never turn subnormal."""
    return np.exp(-rate * exponent.clip(0.0, 92.0 / rate))
