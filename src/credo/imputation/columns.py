"""What each column to be imputed holds, and so which values it could hold."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from credo.data.cells import series_of
from credo.data.columns import Labels, match_levels
from credo.data.frames import kind_of
from credo.data.table import Table
from credo.numerics.arrays import Floats
from credo.statistics.levels import LevelWeights
from credo.statistics.moments import Moments, Tally
from credo.statistics.reading import read_weights

MOST_LEVELS = 200
SKETCH = 256
"""The most values that stand for the distribution of a column of numbers."""

_FEW_VALUES, _REPEATS = 12, 5
_LEAST_SKEW = 1.02  # The ratio of the two likelihoods, for each row.
_NO_LEVELS = LevelWeights((), np.zeros(0), "text")


def _few(tally: LevelWeights) -> LevelWeights:
    """The levels by spelling, but only enough of them to show that they are too many."""
    return tally.take(
        sorted(range(len(tally.levels))[: MOST_LEVELS + 1], key=tally.levels.__getitem__)
    )


@dataclass(frozen=True)
class HeldValues:
    """A column's numbers or its levels, and how many of its cells are ``gaps``."""

    name: str
    gaps: int
    levels: LevelWeights
    moments: Moments
    tally: Tally
    whole: bool = True
    dated: bool = False
    logged: bool = False
    """Whether the model is of its logs."""

    @classmethod
    def of(cls, names: Sequence[str], weights: str | None, table: Table) -> "list[HeldValues]":
        given = read_weights(table, weights)
        counts = np.ones(table.rows) if given is None else np.nan_to_num(given)

        def held(name: str) -> HeldValues:
            column = table.column(name)
            missing = column.missing
            gaps, kept = int(missing.sum()), ~missing & (counts > 0)
            if isinstance(column, Labels):
                levels = _few(LevelWeights.of(column, column.codes[kept], counts[kept]).used())
                return cls(name, gaps, levels, Moments(), Tally.of(counts[:0]))
            x, own = column.values[kept], None if given is None else counts[kept]
            whole, tally = bool((x == np.floor(x)).all()), Tally.of(x, own).thinned(16 * SKETCH)
            return cls(name, gaps, _NO_LEVELS, Moments.of(x, own), tally, whole, column.dated)

        return list(map(held, names))

    def merge(self, other: "HeldValues") -> "HeldValues":
        levels = _few(self.levels.merge(other.levels))
        moments, tally = self.moments.merge(other.moments), self.tally.merge(other.tally)
        flags = self.whole and other.whole, self.dated or other.dated
        gaps = self.gaps + other.gaps
        return HeldValues(self.name, gaps, levels, moments, tally.thinned(16 * SKETCH), *flags)

    @property
    def is_text(self) -> bool:
        return not self.moments.weight

    @property
    def present(self) -> float:
        """The weight of the rows that hold a value."""
        return float(self.moments.weight or self.levels.weights.sum())

    @property
    def labels(self) -> tuple[str, ...]:
        return self.levels.levels

    @property
    def width(self) -> int:
        """The columns that stand for it: none for a constant, and for text one less than levels."""
        low, high = self.moments.low, self.moments.high
        return len(self.labels) - 1 if self.is_text else int(low < high or math.isinf(low))

    def encoded(self, table: Table) -> Floats:
        """Those columns, side by side."""
        if not self.is_text:
            values = table.numbers(self.name).values[:, None][:, : self.width]
            # Only a row of no weight can hold a value that has no log.
            return np.log(np.where(values > 0, values, np.nan)) if self.logged else values
        codes = match_levels(table.labels(self.name, self.labels), self.labels)[0][:, None]
        return np.where(codes < 0, np.nan, codes == np.arange(1, len(self.labels)))

    @cached_property
    def candidates(self) -> tuple[Floats, Floats]:
        """The values that it has held, encoded in a row each, and the weight of each."""
        if self.is_text:
            return np.eye(len(self.labels))[:, 1:], self.levels.weights
        values, weights = self.tally.thinned(SKETCH)
        return values[:, None], weights

    @property
    def is_listed(self) -> bool:
        """Whether it keeps to a few values, such as levels, yes and no, or a menu of doses."""
        values = self.tally.values
        few = len(values) <= min(_FEW_VALUES, self.present / _REPEATS)
        return self.is_text or few or set(values.tolist()) == {0, 1}

    @cached_property
    def bounds(self) -> tuple[float, float]:
        """A number keeps its sign, a share or a percentage its top, and a pile-up marks an end."""
        (low, high), weights = self.moments[4:], self.tally.weights
        piled = weights[[0, -1]] >= max(_REPEATS, 0.02 * self.present, 2 * np.median(weights))
        floor = low if piled[0] else 0.0 if low >= 0 else -math.inf
        tops = [top for top in (1.0, 100.0) if low >= 0 and 0.8 * top <= high <= top]
        return floor, high if piled[1] else 0.0 if high <= 0 else min(tops, default=math.inf)

    @cached_property
    def logs(self) -> Moments:
        """Those of the logs of its values, from their sketch."""
        return Moments.of(np.log(self.tally.values), self.tally.weights)

    @property
    def is_skewed(self) -> bool:
        """Whether it is positive, with no other bound, and nearer a log-normal than a normal."""
        if self.dated or self.is_listed or not self.moments.low > 0 or self.bounds != (0, math.inf):
            return False
        return bool(self.moments.sd > _LEAST_SKEW * self.logs.sd * math.exp(self.logs.mean))

    @property
    def is_restricted(self) -> bool:
        """Whether a normal distribution would give it values that it could not hold."""
        if self.is_listed or self.logged:
            return self.is_listed
        (floor, ceiling), (mean, sd) = self.bounds, (self.moments.mean, self.moments.sd)
        return bool(mean - 3 * sd < floor or mean + 3 * sd > ceiling)

    def nearest(self, x: Floats) -> Floats:
        """The nearest numbers that it could hold. Past a bound, the last that it has held."""
        if self.is_listed:
            values = self.tally.values
            return np.asarray(values[np.searchsorted((values[1:] + values[:-1]) / 2, x)])
        x, (floor, ceiling) = x.round() if self.whole else x, self.bounds
        return np.where(x <= floor, self.moments.low, np.where(x >= ceiling, self.moments.high, x))

    def with_levels(self, table: Table, codes: Floats) -> object:
        """The table's column of text, in its own type, with these levels in its gaps."""
        own = table.labels(self.name, self.labels)
        gaps = np.flatnonzero(own.missing)
        chosen = Labels(codes[gaps].astype(np.int32), tuple(self.labels))
        if own.declared:
            filled = own.codes.copy()
            filled[gaps] = match_levels(chosen, own.levels)[0]
            if kind_of(table.frame.native) == "pandas":  # Its categories need not be text.
                array = table.answer({}, keep=True).iloc[:, table.names.index(self.name)].array
                if len(getattr(array, "categories", ())) == len(own.levels):
                    return array.from_codes(filled, dtype=array.dtype)
            return replace(own, codes=filled)
        texts = table.texts(self.name).clone().scatter(gaps, series_of("", chosen).cast(str))
        is_boolean = str(getattr(table.frame.cells(self.name), "dtype", "")) == "Boolean"
        return texts == "true" if is_boolean else texts
