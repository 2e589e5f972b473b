"""A change of variables."""

import math
from collections.abc import Callable
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from credo.distributions.core.base import Shape, derived, moment, plain
from credo.distributions.core.domains import REAL
from credo.distributions.core.expectation import vectorised
from credo.distributions.core.scalar import Derivatives
from credo.distributions.core.univariate import Univariate
from credo.distributions.derived.compound import Compound, require_univariate
from credo.distributions.derived.maps import (
    IDENTITY,
    NAMED,
    Function,
    Map,
    from_functions,
    power_map,
    require_continuous,
)
from credo.distributions.derived.truncated import Truncated
from credo.errors import ArchiveError, ParameterError, require_choice
from credo.files import PathLike
from credo.numerics.arrays import Floats
from credo.numerics.primitives import Value, anywhere, at_least, at_most, where
from credo.numerics.special.tails import CDF, LOG_CDF, LOG_SF, view_tail

_PROBES = np.concatenate(
    [[1e-12, 1e-6, 1e-3], np.linspace(0.01, 0.99, 99), 1 - np.array([1e-3, 1e-6, 1e-12])]
)
_DEPTHS = np.array([math.log(2), math.log(1e12), 60, 200, 700])


class Transformed(Compound):
    """The distribution of ``shift + scale * function(X)``, for a continuous X from ``base``.

    The function is monotone, with no jump. Name one of "exp", "log", "sqrt", "square",
    "reciprocal", "logistic" and "logit", give a power, or pass your own, which cannot be saved.
    Give its ``inverse`` and ``derivative`` if you have them, or they are found to about ten
    figures.

    >>> import credo
    >>> round(Transformed(credo.Beta(2, 6), "logit").mean, 6)
    -1.283333
    >>> round(Transformed(credo.Uniform(0, 1), lambda u: u**3).pdf(0.125), 9)
    1.333333333
    """

    parameters: ClassVar = {"shift": REAL, "scale": REAL}
    base: Univariate
    function: str | float | Function | None
    shift: Value
    scale: Value
    _given: dict[str, Function]
    _map: Map
    _rising: Value  # 1 where the function rises, and -1 where it falls.

    def __init__(
        self,
        base: Univariate,
        function: str | float | Function | None = None,
        inverse: Function | None = None,
        derivative: Function | None = None,
        *,
        shift: ArrayLike = 0.0,
        scale: ArrayLike = 1.0,
    ) -> None:
        base = require_univariate("Transformed", base)
        if base.discrete:
            raise ParameterError(
                f"Transformed needs a continuous base, not {base!r}. "
                "For a function of counts, use map or expect."
            )
        super().__init__(shift, scale)
        if anywhere(self.scale == 0):
            raise ParameterError("Transformed's scale must not be 0.")
        self._nest([base])
        self._set_batch({"base": base.batch_shape, "shift and scale": self.batch_shape})
        given = {name: f for name, f in (("inverse", inverse), ("derivative", derivative)) if f}
        if callable(function):
            base = _while_monotone(base, vectorised(function))
            chosen = from_functions(base, function, inverse, derivative)
        elif given:
            raise ParameterError("inverse and derivative go only with a function of your own.")
        elif isinstance(function, int | float):
            if not REAL.check("Transformed", "power", function):
                raise ParameterError("Transformed's power must not be 0.")
            chosen = power_map(function)
        else:
            if function is not None:
                require_choice("named function", function, NAMED)
            chosen = IDENTITY if function is None else NAMED[function]
        self._set(base=base, function=function, _given=given, _map=chosen)
        with np.errstate(all="ignore"):
            self._set(_rising=self._direction())

    def _direction(self) -> Value:
        """Whether the function rises or falls, once it is known to do only one of them."""
        (low, high), (least, most) = self.base.support, self._map.domain
        if anywhere((low < least) | (high > most)):
            raise ParameterError(
                f'"{self.function}" needs values from {least:g} to {most:g}, and {self.base!r} '
                "has others. Truncate it first, or for a whole power, write it as X**2."
            )
        if not callable(self.function):
            falls = isinstance(self.function, int | float) and self.function < 0
            return -1.0 if falls or self.function == "reciprocal" else 1.0
        x = self.base._inverse(_PROBES.reshape(-1, *[1] * len(self.base.batch_shape)), CDF)
        y = self._map.forward(x)
        rising = np.sign(y[-4] - y[3])
        steps, moved = rising * np.diff(y, axis=0), np.diff(x, axis=0) > 0
        # Far out, a function may level off to within rounding. In the bulk it may not.
        if np.isnan(y).any() or np.any(steps < 0) or np.any((moved & (steps == 0))[3:-3]):
            raise ParameterError(
                f"The function must only rise, or only fall, across the values of {self.base!r}. "
                "For one that turns, use X.map(f)."
            )
        require_continuous(self.base, self._map.forward)
        found = from_functions(self.base, self._map.forward, None, None)
        x, y, width = x[12:-12:20], y[12:-12:20], x[-4] - x[3]
        misses = {
            "inverse": lambda: (self._map.inverse(y) - x) / width,
            "derivative": lambda: self._map.log_slope(x) - found.log_slope(x),
        }
        for name in self._given:
            if not np.median(abs(misses[name]())) < 1e-4:
                raise ParameterError(
                    f"{name} is not the {name} of the function. Correct it or leave it out."
                )
        return plain(rising)

    def _arguments(self) -> dict[str, Value]:
        chosen = {} if self.function is None else {"function": self.function}
        affine = {"shift": self.shift, "scale": self.scale}
        moved = (
            np.any(self.shift != 0) or np.any(self.scale != 1) or np.ndim(self.shift + self.scale)
        )
        return {"base": self.base} | chosen | self._given | (affine if moved else {})

    def _forward(self, x: Value) -> Value:
        return self.shift + self.scale * self._map.forward(np.asarray(x) + 0.0)

    def _limit(self, end: Value, view: float) -> Value:
        """The function at an end or, where that is NaN, as near to it as it has a value."""
        value = self._map.forward(np.asarray(end))
        if anywhere(value != value):
            inner = np.nextafter(end, view * math.inf)
            for x in (inner, np.clip(inner, -1e50, 1e50), self.base._inverse(-40.0, view)):
                value = np.where(np.isnan(value), self._map.forward(np.asarray(x)), value)
        return value

    @derived
    def _image(self) -> tuple[Value, Value]:
        """The function's values at the two ends of the base's support."""
        first, last = map(self._limit, self.base.support, (LOG_CDF, LOG_SF))
        return plain(np.minimum(first, last)), plain(np.maximum(first, last))

    @derived
    def support(self) -> tuple[Value, Value]:
        first, last = (self.shift + self.scale * end for end in self._image)
        return plain(np.minimum(first, last)), plain(np.maximum(first, last))

    def _backward(self, y: Value) -> Value:
        """The x of each y. One outside the support goes to the nearest end."""
        (least, most), (low, high) = self._image, self.base.support
        inner = at_most(at_least((y - self.shift) / self.scale, least), most)
        x = at_most(at_least(plain(self._map.inverse(np.asarray(inner))), low), high)
        if not anywhere(ended := (inner == least) | (inner == most)):
            return x
        return where(ended, where((inner == least) == (self._rising > 0), low, high), x)

    @moment
    def mean(self) -> Value:
        return self._forward(self.base.mean) if self.function is None else self._numerical_mean()

    @moment
    def sd(self) -> Value:
        return abs(self.scale) * self.base.sd if self.function is None else self._numerical_sd()

    @moment
    def mode(self) -> Value:
        return self._forward(self.base.mode) if self.function is None else self._numerical_mode()

    def _entropy(self) -> Value:
        stretch = self.base.expect(self._map.log_slope) if self.function else 0.0
        return self.base.entropy() + stretch + np.log(abs(self.scale))

    def _expect(self, f: Callable[[Floats], Floats], shape: Shape) -> Value:
        return self.base._expect(lambda x: f(self._forward(x)), shape)

    @np.errstate(all="ignore")
    def _logpdf(self, x: Value) -> Value:
        source = self._backward(x)
        inner = self.base._logpdf(source)
        result = inner - self._map.log_slope(np.asarray(source)) - np.log(abs(self.scale))
        if not anywhere((x <= self.support[0]) | (x >= self.support[1]) | (result != result)):
            return result
        ended = (x == self.support[0]) | (x == self.support[1]) | (inner == -math.inf)
        outside = (x < self.support[0]) | (x > self.support[1]) | (ended & np.isnan(result))
        return np.where(outside, -math.inf, result)

    def _derivatives(self, x: Value) -> Derivatives:
        source = np.asarray(self._backward(x))
        first, second = self.base._derivatives(source)
        jacobian_first, jacobian_second = self._map.log_slope_derivatives(source)
        slope = self._rising * self.scale * np.exp(self._map.log_slope(source))
        first, second = first - jacobian_first, second - jacobian_second
        return first / slope, (second - first * jacobian_first) / slope / slope

    @np.errstate(all="ignore")
    def _tail(self, x: Value, wanted: float) -> Value:
        source, signs = self._backward(x), self._rising * np.sign(self.scale)
        if not np.ndim(signs):
            return self.base._tail(source, float(signs * wanted))
        return view_tail(self.base._side_tail(source, signs * wanted), wanted, wanted)

    @np.errstate(all="ignore")
    def _inverse(self, level: Value, given: Value) -> Value:
        x = self.base._inverse(level, plain(self._rising * np.sign(self.scale) * given))
        y = self._forward(x)
        if not anywhere(y != y):
            return y
        ends = np.where(
            (x == self.base.support[0]) == (self._rising * self.scale > 0), *self.support
        )
        return np.where(np.isnan(y) & ~np.isnan(x), ends, y)

    @np.errstate(all="ignore")
    def _draw(self, rng: "np.random.Generator", shape: Shape) -> Value:
        return self._forward(self.base._draw(rng, shape))

    def save(self, path: PathLike) -> None:
        if callable(self.function):
            raise ArchiveError(
                "A function of your own cannot be saved, as a saved file holds no code. "
                f"Use a named one ({', '.join(NAMED)}), or save the base."
            )
        super().save(path)


@np.errstate(all="ignore")
def _while_monotone(base: Univariate, f: Function) -> Univariate:
    """The base, less any tail under 1e-12 in which f turns back, as a square does below 0."""
    ends, depths = [], _DEPTHS.reshape(-1, *[1] * len(base.batch_shape))
    for end, view in zip(base.support, (LOG_CDF, LOG_SF), strict=True):
        x, inner = base._inverse(-depths, view), np.nextafter(end, view * math.inf)
        x = np.maximum(x, inner) if view > 0 else np.minimum(x, inner)
        x = np.concatenate([x, np.broadcast_to(end, x.shape[1:])[None]])
        y = f(x)
        back = np.sign(y[1] - y[0]) * np.diff(y[1:], axis=0) < -1e-12 * abs(y[1:-1])
        last = np.take_along_axis(x[1:], back.argmax(axis=0)[None], 0)[0]
        ends.append(np.where(back.any(axis=0), last, end))
    whole = all(np.all(own == end) for own, end in zip(ends, base.support, strict=True))
    return base if whole else Truncated(base, *ends)
