"""Summaries of rows that merge, so that one fit serves arrays, streams and clusters."""

import math
from functools import reduce
from typing import NamedTuple, Protocol, Self

import numpy as np

from credo.numerics.arrays import Floats, Integers
from credo.numerics.primitives import Value, where
from credo.numerics.threads import parallel_map, ranges

_BLOCK = 262_144
_SAFE_SD = (1e-140, 1e140)


class Statistic(Protocol):
    """A summary of rows. Merging two gives the summary of all their rows."""

    def merge(self, other: Self) -> Self: ...


class Moments(NamedTuple):
    """The total weight, mean, standard deviation and range of some numbers.

    The mean is ``centre + residue``, where the residue is what rounding took from the centre, so
    merging loses nothing at a large offset. The sd (with divisor ``weight``) is kept in place of
    a sum of squares, which would overflow first. Each field is a number, or an array with one for
    each group. ``Moments()`` summarises no rows.

    >>> both = Moments.of(1e9 + np.array([1.0, 2.0])).merge(Moments.of(1e9 + np.array([4, 8, 10])))
    >>> both.mean, round(both.squares, 9)
    (1000000005.0, 60.0)
    """

    weight: Value = 0.0
    centre: Value = 0.0
    residue: Value = 0.0
    sd: Value = 0.0
    low: Value = math.inf
    high: Value = -math.inf

    @property
    def mean(self) -> Value:
        return self.centre + self.residue

    @property
    def var(self) -> Value:
        return self.sd * self.sd

    @property
    def total(self) -> Value:
        """The weighted sum."""
        return self.weight * self.mean

    @property
    def squares(self) -> Value:
        """The weighted sum of squared distances from the mean."""
        return self.weight * self.var

    def distance(self, point: Value) -> Value:
        """The mean less ``point``, without the rounding of the mean."""
        return (self.centre - point) + self.residue

    @classmethod
    def of(cls, x: Value, weights: Value = None, order: int = 2) -> "Moments":
        """Summarise a float, or a vector of doubles, with weights that are positive or 0.

        Nothing is checked. A NaN in ``x`` shows as NaN in ``low`` and ``high``, which lets callers
        check the rows without another pass. An ``order`` of 1 may leave the sd as NaN, and one of
        0 the mean too.
        """
        if isinstance(x, float):
            weight = 1.0 if weights is None else float(weights)
            return cls(weight, x, 0.0, 0.0, x, x) if weight else cls()
        if weights is not None and not weights.all():
            x, weights = x[weights > 0], weights[weights > 0]
        if len(x) <= _BLOCK:
            return _of_block(x, weights, order) if len(x) else cls()

        def summarise(piece: tuple[int, int]) -> Moments:
            rows = slice(*piece)
            return _of_block(x[rows], None if weights is None else weights[rows], order)

        return reduce(Moments.merge, parallel_map(summarise, ranges(len(x), _BLOCK)))

    @classmethod
    def of_groups(
        cls, x: Floats, groups: Integers, count: int, weights: Floats | None = None
    ) -> "Moments":
        """Summarise each of ``count`` groups, given each row's group as an index."""
        if weights is not None:
            kept = weights > 0
            x, groups, weights = x[kept], groups[kept], weights[kept]
        low, high = np.full(count, math.inf), np.full(count, -math.inf)
        with np.errstate(all="ignore"):
            np.minimum.at(low, groups, x)
            np.maximum.at(high, groups, x)
            weight = np.bincount(groups, weights, count).astype(np.float64)
            shares = (1.0 if weights is None else weights) / weight[groups]
            centre = np.where(low == high, low, np.bincount(groups, shares * x, count))
            reach = np.where(high > low, 0.5 * high - 0.5 * low, 1.0)
            scaled = (0.5 * x - 0.5 * centre[groups]) / reach[groups]
            shift = np.bincount(groups, shares * scaled, count)
            var = np.maximum(np.bincount(groups, shares * scaled * scaled, count) - shift**2, 0.0)
            return cls(weight, centre, 2 * shift * reach, 2 * np.sqrt(var) * reach, low, high)

    def merge(self, other: "Moments") -> "Moments":
        weight = self.weight + other.weight
        mine, theirs = (part.weight / (weight + (weight == 0)) for part in (self, other))
        # Halves, because the whole distance between two finite numbers can overflow.
        half_gap = (0.5 * other.centre - 0.5 * self.centre) + 0.5 * (other.residue - self.residue)
        heavier = mine >= theirs
        start = where(heavier, self.centre, other.centre)
        step = where(heavier, 2.0 * theirs, -2.0 * mine) * half_gap
        step = step + where(heavier, self.residue, other.residue)
        centre = start + step
        hypot = math.hypot if isinstance(weight, float) else np.hypot
        within = hypot(mine**0.5 * self.sd, theirs**0.5 * other.sd)
        return Moments(
            weight,
            centre,
            step - (centre - start),
            hypot(within, 2.0 * (mine * theirs) ** 0.5 * half_gap),
            where((other.low < self.low) | (other.low != other.low), other.low, self.low),
            where((other.high > self.high) | (other.high != other.high), other.high, self.high),
        )


@np.errstate(all="ignore")
def _of_block(x: Floats, weights: Floats | None, order: int) -> Moments:
    low, high = float(np.minimum.reduce(x)), float(np.maximum.reduce(x))
    weight = float(len(x) if weights is None else weights.sum())
    if low == high or not (-math.inf < low and high < math.inf):
        return Moments(weight, 0.5 * low + 0.5 * high if low != high else low, 0.0, 0.0, low, high)
    if not order:
        return Moments(weight, math.nan, 0.0, math.nan, low, high)
    # Dividing by a power of two is exact, and keeps the squares in range.
    unit = 1.0
    if not _SAFE_SD[0] < high - low < _SAFE_SD[1]:
        unit = math.ldexp(0.5, math.frexp(max(-low, high))[1])
        x = x / unit
    shares = None if weights is None else weights / weight

    def average(values: Floats) -> float:
        total = float(np.add.reduce(values if shares is None else values * shares))
        return total / weight if shares is None else total

    centre = average(x)
    if order == 1:
        return Moments(weight, centre * unit, 0.0, math.nan, low, high)
    deviations = x - centre
    residue = average(deviations)
    deviations *= deviations  # A dot product would lose the digits that a pairwise sum keeps.
    sd = math.sqrt(max(average(deviations) - residue * residue, 0.0))
    return Moments(weight, centre * unit, residue * unit, sd * unit, low, high)


class Tally(NamedTuple):
    """Distinct values in order, with the weight of each. For counts it is small, and loses nothing.

    >>> Tally.of(np.array([3.0, 1.0, 3.0]))
    Tally(values=array([1., 3.]), weights=array([1., 2.]))
    """

    values: Floats
    weights: Floats

    @classmethod
    def of(cls, x: Floats, weights: Floats | None = None) -> "Tally":
        if weights is None:
            values, counts = np.unique(x, return_counts=True)
            return cls(values, counts.astype(np.float64))
        values, positions = np.unique(x, return_inverse=True)
        return cls(values, np.bincount(positions, weights, len(values)).astype(np.float64))

    def merge(self, other: "Tally") -> "Tally":
        return self.of(*(np.concatenate(pair) for pair in zip(self, other, strict=True)))

    def quantiles(self, levels: Value) -> Value:
        """The least values with at least these shares of the weight at or below them."""
        running = np.cumsum(self.weights)
        return self.values[np.searchsorted(running, np.multiply(levels, running[-1]))]

    def thinned(self, size: int) -> "Tally":
        """At most ``size`` evenly spaced quantiles, which share the whole weight."""
        if len(self.values) <= size:
            return self
        picked = self.quantiles((np.arange(size) + 0.5) / size)
        return self.of(picked, np.full(size, self.weights.sum() / size))
