"""A discrete distribution on a list of numbers, which is what the convolution of counts gives."""

import math
from collections.abc import Callable
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from credo.distributions.core.array_domains import SHARES, VECTOR
from credo.distributions.core.base import Shape, derived, moment
from credo.distributions.core.univariate import Univariate
from credo.distributions.derived.compound import Compound
from credo.distributions.multivariate.categorical import Categorical
from credo.errors import LimitError, ParameterError
from credo.numerics.arrays import Floats
from credo.numerics.primitives import Value
from credo.numerics.special.tails import LOG_CDF, LOG_SF

ROUNDING = 1e-14
"""Values this close, as a share of their size, are one value, as 0.1 + 0.2 and 0.3 are."""


class Tabulated(Compound):
    """Each of the ``values``, which need not be whole, with its probability in ``p``.

    >>> die = Tabulated(range(1, 7))
    >>> round(((die + die) / 2).pmf(3.5), 6)
    0.166667
    """

    parameters: ClassVar = {"values": VECTOR, "p": SHARES}
    discrete, _smooth = True, False
    values: Floats
    p: Floats
    _index: Categorical

    def __init__(self, values: ArrayLike, p: ArrayLike | None = None) -> None:
        values = np.asarray(VECTOR.check("Tabulated", "values", values))
        p = np.ones(values.size) / max(values.size, 1) if p is None else p
        p = np.asarray(SHARES.check("Tabulated", "p", p))
        if values.ndim != 1 or p.shape != values.shape:
            raise ParameterError("Tabulated needs a list of values, with a probability for each.")
        order = np.argsort(values, kind="stable")
        values, p = values[order := order[p[order] > 0]], p[order]
        firsts = np.flatnonzero(np.append(True, np.diff(values) > ROUNDING * abs(values[1:])))
        super().__init__(values[firsts], np.minimum(np.add.reduceat(p, firsts), 1.0))
        self._set(_index=Categorical(self.p), _whole=not (self.values % 1).any())

    @derived
    def support(self) -> tuple[Value, Value]:
        return float(self.values[0]), float(self.values[-1])

    @moment
    def mode(self) -> Value:
        return self.values[self.p.argmax()]

    def _last(self, x: Value) -> Value:
        """The position of the last value that is at most x."""
        places = self.values.searchsorted(x * (1 + ROUNDING * np.sign(x)), "right") - 1.0
        return np.where(np.isnan(x), math.nan, places)

    def _just_below(self, x: Value) -> Value:
        return x * (1 - 2 * ROUNDING * np.sign(x)) - 1e-300

    def _logpdf(self, x: Value) -> Value:
        last = self._last(x)
        return np.where(
            last == self._last(self._just_below(x)), -math.inf, self._index._logpdf(last)
        )

    def _tail(self, x: Value, wanted: float) -> Value:
        return self._index._tail(self._last(x), wanted)

    def _log_between(self, low: Value, high: Value) -> Value:
        return self._index._log_between(self._last(low), self._last(high))

    def _inverse(self, level: Value, given: Value) -> Value:
        places = self._index._inverse(level, given)
        return self.values[np.nan_to_num(places).astype(np.intp)] + 0.0 * places

    def _draw(self, rng: "np.random.Generator", shape: Shape) -> Value:
        draws = self.values[self._index._draw(rng, shape)]
        return draws.astype(np.int64) if self._whole and abs(self.values).max() < 2**62 else draws

    def _expect(self, f: Callable[[Floats], Floats], shape: Shape) -> Value:
        x = np.broadcast_to(self.values.reshape(-1, *[1] * len(shape)), (len(self.p), *shape))
        return np.tensordot(self.p, f(x), 1)


def tabulate(of: Univariate, most: float) -> Tabulated:
    """A discrete distribution's values, as far into its tails as the ``most`` allowed reach."""
    if isinstance(of, Categorical):
        if of._worded:
            raise ParameterError(f"Arithmetic needs numbers as labels, unlike {of!r}.")
        of = Tabulated(of._numbers, of.p)
    for depth in (700.0, 100.0, 35.0):
        low, high = of._inverse(-depth, LOG_CDF), of._inverse(-depth, LOG_SF)
        if isinstance(of, Tabulated):
            values = of.values[(of.values >= low) & (of.values <= high)]
        else:
            values = np.arange(low, min(high, low + most) + 1)
        if len(values) <= most:
            table = Tabulated(values, of.pdf(values))
            note = (
                f"Tails under {math.exp(-depth):.0e} are left out."
                if depth < 700
                else of.note * isinstance(of, Tabulated)
            )
            return table._noted(note) if note else table
    raise LimitError(
        f"{of!r} has over {most:,.0f} likely values, too many for an exact result. Use draws, or a "
        "normal in its place."
    )
