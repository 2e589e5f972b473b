"""Weighted moments that merge (Chan, Golub and LeVeque), so one fit serves arrays and streams."""

import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import NamedTuple, Protocol, Self, TypeVar

import numpy as np

from credo.numerics.arrays import Flags, Floats, Integers, frozen
from credo.numerics.compiling import loop
from credo.numerics.primitives import Value, where
from credo.numerics.simd.vectors import WIDTH, load, spread, store, total
from credo.numerics.threads import parallel_map, ranges

Fields = TypeVar("Fields", bound=tuple[Value, ...])

COMPILE_FROM = 2**19
"""The number of values from which long columns are summarised by a compiled loop."""

_PIECE = 262_144
_BLOCK = 2048
_SAFE_SD = (1e-140, 1e140)


class Statistic(Protocol):
    """A summary of rows. Merging two gives the summary of all their rows."""

    def merge(self, other: Self) -> Self: ...


def taken(statistic: Fields, index: int | slice | Integers | Flags) -> Fields:
    """One group's part of a statistic whose fields have an axis of groups, or that of several."""
    fields = (field[index] for field in statistic)
    kind: Callable[..., Fields] = type(statistic)
    return kind(*(field if field.ndim else float(field) for field in fields))


class Moments(NamedTuple):
    """The total weight, mean, standard deviation and range of some numbers.

    The mean is ``centre + residue``, where the residue is what rounding took from the centre, so
    merging loses nothing at a large offset. The sd (with divisor ``weight``) is kept in place of
    a sum of squares, which would overflow first. Each field is a number, or an array with one for
    each group or column. ``Moments()`` summarises no rows.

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

    def take(self, index: int | slice | Integers | Flags) -> "Moments":
        """One of the groups or columns, or several."""
        return taken(self, index)

    def scaled(self, factor: Value) -> "Moments":
        """The same rows, with each weight multiplied by ``factor``."""
        return self._replace(weight=self.weight * factor)

    @classmethod
    def of(cls, x: Floats, weights: Floats | None = None) -> "Moments":
        """Summarise a vector of doubles, with weights that are positive or 0.

        Nothing is checked. A NaN in ``x`` shows as NaN in ``low`` and ``high``, which lets callers
        check the rows without another pass.
        """
        if weights is not None and not weights.all():
            x, weights = x[weights > 0], weights[weights > 0]
        if len(x) < 2:
            weight = float(len(x) if weights is None else weights.sum())
            return cls(weight, (value := x.item()), 0.0, 0.0, value, value) if weight else cls()

        def summarise(piece: tuple[int, int]) -> Moments:
            rows = slice(*piece)
            return cls(
                *map(float, _along_rows(x[rows], None if weights is None else weights[rows]))
            )

        return reduce(cls.merge, parallel_map(summarise, ranges(len(x), _PIECE)))

    @classmethod
    def of_columns(cls, columns: Sequence[Floats], weights: Floats | None = None) -> "Moments":
        """Summarise each of some columns, which have rows, with weights that are positive.

        A column with a missing or infinite value has a mean that is not finite.
        """
        rows = len(columns[0]) if len(columns) else 1
        if rows > _BLOCK and rows * len(columns) >= COMPILE_FROM:
            return _of_long_columns(columns, weights)
        pieces = ranges(len(columns), max(_PIECE // 8 // rows, 1))
        blocks = (np.array(columns[a:b]) if b - a > 1 else columns[a][None] for a, b in pieces)
        return cls.side_by_side([_along_rows(block, weights) for block in blocks])

    @classmethod
    def of_constant(cls, value: float, weight: Floats) -> "Moments":
        """Columns that hold only ``value``, or nothing where the ``weight`` is 0."""
        fields = zip((value, 0.0, 0.0, value, value), cls()[1:], strict=True)
        return cls(weight, *(np.where(weight > 0, filled, empty) for filled, empty in fields))

    @classmethod
    def side_by_side(cls, parts: Sequence["Moments"]) -> "Moments":
        """The columns of all the ``parts``."""
        return cls(*np.concatenate([np.empty((len(cls._fields), 0)), *parts], axis=1))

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

    @np.errstate(all="ignore")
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
def _along_rows(x: Floats, weights: Floats | None) -> Moments:
    """Summarise along the last axis, by the corrected two-pass algorithm."""
    low, high = x.min(axis=-1), x.max(axis=-1)
    weight = float(x.shape[-1] if weights is None else weights.sum())
    unit, constant = 1.0, low == high
    if not (constant | ((high - low > _SAFE_SD[0]) & (high - low < _SAFE_SD[1]))).all():
        # Dividing by a power of two is exact, and keeps the squares in range.
        unit = np.ldexp(0.5, np.frexp(np.maximum(-low, high))[1])
        x = x / np.asarray(unit)[..., None]
    shares = None if weights is None else weights / weight

    def average(values: Floats) -> Value:
        """A dot product would lose the digits that a pairwise sum keeps."""
        return values.sum(axis=-1) / weight if shares is None else (values * shares).sum(axis=-1)

    centre = np.where(constant, x[..., 0], average(x))
    deviations = x - centre[..., None]
    residue = average(deviations)
    deviations *= deviations
    sd = np.sqrt(np.maximum(average(deviations) - residue * residue, 0.0))
    return Moments(np.full(low.shape, weight), centre * unit, residue * unit, sd * unit, low, high)


def _of_long_columns(columns: Sequence[Floats], weights: Floats | None) -> Moments:
    whole = (len(columns[0]) - 1) // WIDTH * WIDTH
    # The last block is the rows left over, and empty ones before it fill up to a power of two.
    blocks = np.full((len(columns), 1 << (-(-whole // _BLOCK)).bit_length(), 6), Moments())
    shared = None if weights is None else frozen(weights)

    def scan(piece: tuple[int, int, int]) -> None:
        index, start, stop = piece
        _scan_blocks(frozen(columns[index]), shared, start, stop, blocks[index])

    spans = ranges(whole, 4 * _PIECE)
    parallel_map(scan, [(index, *span) for index in range(len(columns)) for span in spans])
    rest = np.array([column[whole:] for column in columns])
    blocks[:, -1] = np.transpose(_along_rows(rest, None if weights is None else weights[whole:]))
    parts = Moments(*np.ascontiguousarray(blocks.T))
    while half := len(parts.weight) // 2:
        parts = parts.take(slice(half)).merge(parts.take(slice(half, None)))
    return parts.take(0)


@loop
def _scan_blocks(x: Floats, weights: Floats | None, first: int, last: int, blocks: Floats) -> None:
    """The moments of each block. Its second reading comes from the processor's cache."""
    ends = np.empty(2 * WIDTH)
    for start in range(first, last, _BLOCK):
        stop, centre = min(start + _BLOCK, last), x[start]
        lows, highs, sums, shares = spread(centre), spread(centre), spread(0.0), spread(0.0)
        for position in range(start, stop, WIDTH):
            values = load(x, position)
            lows, highs = where(lows < values, lows, values), where(highs > values, highs, values)
            share = spread(1.0) if weights is None else load(weights, position)
            sums, shares = sums + (values - centre) * share, shares + share
        store(ends, 0, lows)
        store(ends, WIDTH, highs)
        low, high, weight = centre, centre, total(shares)
        for lane in range(WIDTH):
            low, high = min(low, ends[lane]), max(high, ends[WIDTH + lane])
        residue, width = total(sums) / weight, max(high - low, 1e-300)
        squares, unit = spread(0.0), 1 / width
        for position in range(start, stop, WIDTH):
            deviation = ((load(x, position) - centre) - residue) * unit
            share = spread(1.0) if weights is None else load(weights, position)
            squares = squares + deviation * deviation * share
        block, sd = blocks[start // _BLOCK], width * np.sqrt(total(squares) / weight)
        block[0], block[1], block[2], block[3] = weight, centre, residue, sd
        block[4], block[5] = low, high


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

    @property
    def median(self) -> float:
        """The middle of the values that have at most half of the weight on either side."""
        mirrored = Tally(self.values[::-1], self.weights[::-1])
        return float(0.5 * self.quantiles(0.5) + 0.5 * mirrored.quantiles(0.5))

    def thinned(self, size: int) -> "Tally":
        """At most ``size`` evenly spaced quantiles, which share the whole weight."""
        if len(self.values) <= size:
            return self
        picked = self.quantiles((np.arange(size) + 0.5) / size)
        return self.of(picked, np.full(size, self.weights.sum() / size))
