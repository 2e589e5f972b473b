"""The covariance functions of Gaussian and Student-t processes.

Each setting is a number that fixes it, a distribution as its prior, or left out to be learned.
``sd`` is in the units of the outcome. Lengths and periods are in those of the inputs, or days for
dates, and may be a list with one for each input. ``inputs`` restricts a term to some of them.

>>> (Matern32(length=2, sd=3) + Noise(0.5))([0, 1]).round(3)
array([[9.25 , 7.064],
       [7.064, 9.25 ]])
"""

import math
from abc import abstractmethod
from typing import Any, ClassVar

import numpy as np
from numpy.polynomial.chebyshev import chebder, chebval

from credo.errors import ParameterError
from credo.numerics.arrays import Floats, whole_number
from credo.numerics.primitives import Value
from credo.processes import hyperparameters
from credo.processes.algebra import Covariance, Term
from credo.processes.components import Component, fourier_features
from credo.processes.pairs import Pairs, Slopes

__all__ = [
    "Constant",
    "Covariance",
    "Growth",
    "Linear",
    "Matern12",
    "Matern32",
    "Matern52",
    "Noise",
    "Periodic",
    "SquaredExponential",
    "Stationary",
]

MOST_HARMONICS = 500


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

    def _component(self, t: Floats) -> Component:
        return Component(rate=1 / self.length)


class Matern32(Stationary):
    """sd² (1 + s) exp(-s), with s = √3 r, for functions with one derivative."""

    def profile(self, squares: Value) -> tuple[Value, Value]:
        s = np.sqrt(3 * squares)
        decay = _decay(s)
        return (1 + s) * decay, 3 * decay

    def _component(self, t: Floats) -> Component:
        return Component(rate=math.sqrt(3) / self.length, polynomial=(1.0, 1.0))


class Matern52(Stationary):
    """sd² (1 + s + s² / 3) exp(-s), with s = √5 r, for functions with two derivatives."""

    def profile(self, squares: Value) -> tuple[Value, Value]:
        s = np.sqrt(5 * squares)
        decay = _decay(s)
        linear = (1 + s) * decay
        return linear + 5 / 3 * squares * decay, 5 / 3 * linear

    def _component(self, t: Floats) -> Component:
        return Component(rate=math.sqrt(5) / self.length, polynomial=(1.0, 1.0, 1 / 3))


class Periodic(Term):
    """sd² exp(-2 Σ sin²(π (x - x′) / period) / length²), where ``length`` has no units.

    With a number of ``harmonics``, it is a sum of that many waves in one input, which has no
    constant part and allows sharp peaks. The sd of wave j is in proportion to j ** -length.
    """

    per_input: ClassVar = {"period": hyperparameters.period, "length": hyperparameters.shape}

    def __init__(
        self,
        period: Any = None,
        length: Any = None,
        sd: Any = None,
        *,
        harmonics: int | None = None,
        inputs: Any = None,
    ) -> None:
        super().__init__(period=period, length=length, sd=sd, inputs=inputs)
        if harmonics is not None:
            self.harmonics = whole_number("harmonics", harmonics, least=1)
            if self.harmonics > MOST_HARMONICS:
                raise ParameterError(f"harmonics is at most {MOST_HARMONICS}, not {harmonics:,}.")

    def _shape(self, pairs: Pairs, settings: Floats) -> tuple[Value, Slopes]:
        period, length = _by_setting(settings, 2)
        # The angle-difference formulas need a sine for each point, not for each pair.
        u, v = (np.pi / period * (x - pairs.b[:, :1, :1]) for x in (pairs.a, pairs.b))
        sin_u, cos_u, sin_v, cos_v = np.sin(u), np.cos(u), np.sin(v), np.cos(v)
        sine = sin_u * cos_v - cos_u * sin_v
        if self.harmonics:
            return self._waves(u - v, sine, cos_u * cos_v + sin_u * sin_v, length)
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

    def _shares(self, length: Value) -> tuple[Floats, Floats]:
        """Each wave's share of the variance, from a constant's 0, and its slope in log length."""
        logs = np.multiply.outer(np.log(np.arange((self.harmonics or 0) + 1).clip(1)), -2 * length)
        shares = np.exp(logs)
        shares[0] = 0.0
        shares /= shares.sum(axis=0)
        return shares, shares * (logs - (shares * logs).sum(axis=0))

    def _waves(
        self, angle: Floats, sine: Floats, cosine: Floats, length: Floats
    ) -> tuple[Value, Slopes]:
        """A sum of cos(2 j angle) is a Chebyshev series in cos(2 angle)."""
        if length.shape[1] > 1:
            raise ParameterError("Periodic with harmonics takes one input. Name it in inputs=.")
        (shares, by_length), z = self._shares(length), 1 - 2 * sine * sine

        def slopes(out: Floats, factor: Value) -> None:
            out[:, :1] = 4 * angle * sine * cosine * chebval(z, chebder(shares), tensor=False)
            out[:, 1:] = chebval(z, by_length, tensor=False)
            out *= factor[:, None]

        return chebval(z, shares, tensor=False)[:, 0], slopes

    def _component(self, t: Floats) -> Component:
        """Without ``harmonics``, the Fourier series is cut where its rest is lost in rounding."""
        if self.harmonics:
            shares = self._shares(self.length)[0]
        else:
            from scipy.special import ive

            orders = np.arange(2 * MOST_HARMONICS)
            shares = 2 * ive.outer(orders, np.maximum(self.length, 1e-3) ** -2)
            shares = shares[(shares > 1e-16).reshape(len(orders), -1).any(axis=1)]
            shares[0] /= 2
        return Component(features=fourier_features(t, self.period, shares))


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

    def _component(self, t: Floats) -> Component:
        return Component((t - self.centre) / self.length)


class Growth(Term):
    """sd² ratio ** Σ (x + x′ - 2 centre) / length, a factor for swings that grow or fade.

    It multiplies an sd by ``ratio`` over each ``length``, which is the input's range unless given.
    """

    per_input: ClassVar = {
        "ratio": hyperparameters.shape,
        "length": hyperparameters.span,
        "centre": hyperparameters.centre,
    }

    def _shape(self, pairs: Pairs, settings: Floats) -> tuple[Value, Slopes]:
        ratio, length, centre = _by_setting(settings, 3)
        steps = _steps(pairs.a, centre, length) + _steps(pairs.b, centre, length)
        value = np.exp((np.log(ratio) * steps).sum(axis=1))

        def slopes(out: Floats, factor: Value) -> None:
            by_ratio, by_length, by_centre = np.split(out, 3, axis=1)
            np.multiply(steps, (value * factor)[:, None], out=by_ratio)
            by_length[:], by_centre[:] = -np.log(ratio) * by_ratio, 0.0

        return value, slopes

    def _component(self, t: Floats) -> Component:
        return Component(np.exp(np.log(self.ratio) * _steps(t, self.centre, self.length)))


class Constant(Term):
    """sd² between any two points, for an unknown level."""

    def __init__(self, sd: Any = None) -> None:
        super().__init__(sd=sd)

    def _shape(self, pairs: Pairs, settings: Floats) -> tuple[Value, None]:
        return 1.0, None

    def _component(self, t: Floats) -> Component:
        return Component()


class Noise(Term):
    """sd² for an observation with itself. Two observations at one input have noise of their own."""

    noise = True

    def __init__(self, sd: Any = None) -> None:
        super().__init__(sd=sd)

    def _shape(self, pairs: Pairs, settings: Floats) -> tuple[Value, None]:
        return pairs.same, None

    def _component(self, t: Floats) -> Component:
        return Component(rate=math.inf)


def _steps(x: Floats, centre: Value, length: Value) -> Value:
    """Growth stops ten lengths from its centre, so that it cannot overflow."""
    return ((x - centre) / length).clip(-10.0, 10.0)


def _by_setting(settings: Floats, count: int) -> Floats:
    """Each of ``count`` settings, in the shape (members, inputs, 1, 1)."""
    return settings.reshape(len(settings), count, -1, 1, 1).swapaxes(0, 1)


def _decay(exponent: Value, rate: float = 1.0) -> Value:
    """exp(-rate × exponent), with a floor of 1e-40 so that products never turn subnormal."""
    return np.exp(-rate * exponent.clip(0.0, 92.0 / rate))
