"""The sets that parameters live in, each with its check and its map to free coordinates."""

import math
import sys
from typing import Any

import numpy as np

from credo.errors import CredoError, ParameterError
from credo.numerics.arrays import Flags, Floats
from credo.numerics.primitives import Value


def as_numbers(what: str, value: object, error: type[CredoError] = ParameterError) -> Floats:
    """``value`` as an array of doubles, or an error that says ``what`` should be numbers."""
    try:
        array = np.asarray(value)
        if array.dtype.kind == "O" and array.ndim and hasattr(value, "to_numpy"):
            array = np.where(np.asarray(_is_missing(value)), math.nan, array)
        if array.dtype.kind in "biuf" or (array.dtype.kind == "O" and value is not None):
            return np.asarray(array, dtype=np.float64)
    except (TypeError, ValueError, OverflowError):
        pass
    raise error(f"{what} must be a number or an array of numbers, not {_brief(value)}.")


def _is_missing(column: Any) -> Any:
    """A frame library's own word on which cells are missing, as pandas' NA is not a number."""
    return column.isna() if hasattr(column, "isna") else False


def _brief(value: object) -> str:
    text = " ".join(repr(value).split())
    return text if len(text) <= 60 else f"{text[:57]}..."


def first_fault(values: Floats, allowed: Flags) -> str:
    """The first value that is not allowed and, in an array, its position."""
    place = tuple(map(int, np.unravel_index(np.argmin(allowed), np.shape(allowed))))
    value = f"{np.broadcast_to(values, np.shape(allowed))[place]:.15g}"
    return f"{value} at position {place[0] if len(place) == 1 else place}" if place else value


class Domain:
    """What a parameter may be. ``rank`` counts the last axes, which make up one value.

    A subclass says which values it ``contains``. One that can be estimated also maps them to and
    from free coordinates, in which any real numbers are allowed.
    """

    rank = 0
    # Floats strictly between these need no further check.
    surely_from, surely_to = math.inf, -math.inf

    def __init__(self, rule: str) -> None:
        self.rule = rule

    def contains(self, value: Floats) -> Flags:
        """Which numbers are allowed."""
        raise NotImplementedError

    def check(self, owner: str, name: str, value: object) -> Value:
        """``value`` as a float or a read-only copy, or an error that names what is wrong."""
        array = as_numbers(f"{owner}'s {name}", value)
        if array.ndim < self.rank:
            kind = "vector" if self.rank == 1 else "matrix"
            raise ParameterError(f"{owner}'s {name} must be a {kind}, not {_brief(value)}.")
        allowed = self.contains(array)
        if not allowed.all():
            fault = first_fault(array, allowed)
            raise ParameterError(f"{owner}'s {name} must be {self.rule}, but it is {fault}.")
        if not array.ndim:
            return float(array)
        array = array.copy()
        array.flags.writeable = False
        return array


class Interval(Domain):
    """The numbers between two bounds. ``closed`` says whether each bound is one of them."""

    def __init__(
        self,
        rule: str,
        low: float = -math.inf,
        high: float = math.inf,
        closed: tuple[bool, bool] = (False, False),
        rank: int = 0,
    ) -> None:
        super().__init__(rule)
        self.low, self.high, self.closed, self.rank = low, high, closed, rank
        if not rank:
            self.surely_from, self.surely_to = low, high

    def contains(self, value: Floats) -> Flags:
        above = value >= self.low if self.closed[0] else value > self.low
        return above & (value <= self.high if self.closed[1] else value < self.high)

    def to_free(self, value: Value) -> Value:
        """The value itself, or the log of its distance from one bound, or its log odds."""
        if self.low == -math.inf:
            return value if self.high == math.inf else -np.log(self.high - value)
        log_above = np.log(value - self.low)
        return log_above if self.high == math.inf else log_above - np.log(self.high - value)

    def from_free(self, free: Value) -> Value:
        """The inverse of ``to_free``."""
        if self.low == -math.inf:
            return free if self.high == math.inf else self.high - np.exp(-free)
        if self.high == math.inf:
            return self.low + np.exp(free)
        return self.low + (self.high - self.low) * np.exp(-np.logaddexp(0.0, -free))

    def log_jacobian(self, free: Value) -> Value:
        """The log of the derivative of ``from_free``, number by number."""
        if self.low == -math.inf:
            return 0.0 * free if self.high == math.inf else -free
        if self.high == math.inf:
            return free
        return math.log(self.high - self.low) - np.logaddexp(0.0, free) - np.logaddexp(0.0, -free)


class Counts(Domain):
    """The whole numbers from 0 to ``most``."""

    def __init__(self, rule: str, most: float = sys.float_info.max) -> None:
        super().__init__(rule)
        self.most = most

    def contains(self, value: Floats) -> Flags:
        whole: Flags = value == np.floor(value)
        return whole & (value >= 0) & (value <= self.most)

    def check(self, owner: str, name: str, value: object) -> Value:
        if (
            (type(value) is int or type(value) is float)
            and 0 <= value <= self.most
            and not value % 1
        ):
            return value + 0.0
        return super().check(owner, name, value)


REAL = Interval("a finite number")
REAL_OR_INFINITE = Interval("a number", closed=(True, True))
POSITIVE = Interval("positive and finite", 0.0)
POSITIVE_OR_INFINITE = Interval("positive", 0.0, closed=(False, True))
NON_NEGATIVE = Interval("finite and at least 0", 0.0, closed=(True, False))
PROBABILITY = Interval("between 0 and 1", 0.0, 1.0, closed=(True, True))
COUNT = Counts("a whole number of at least 0")
