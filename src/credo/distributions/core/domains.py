"""The sets that parameters live in, each with its check."""

import math
import sys

import numpy as np

from credo.errors import ParameterError
from credo.numerics.arrays import as_numbers, brief, first_fault
from credo.numerics.primitives import Symbolic, Value, floor


class Domain:
    """What a parameter may be. ``rank`` counts the last axes, which make up one value.

    A subclass says which values it ``contains``, and ``rule`` says so in words.
    """

    rank = 0

    def __init__(self, rule: str) -> None:
        self.rule = rule

    def contains(self, value: Value) -> Value:
        """Which numbers are allowed."""
        raise NotImplementedError

    def check(self, owner: str, name: str, value: object) -> Value:
        """``value`` as a float or a read-only copy, or an error that names what is wrong."""
        if isinstance(value, Symbolic) and not self.rank:
            return value
        number = float(value) if isinstance(value, (float, int)) and abs(value) < 1e300 else None
        if number is not None and not self.rank and self.contains(number):
            return number + 0.0
        array = as_numbers(f"{owner}'s {name}", value)
        if array.ndim < self.rank:
            kind = "vector" if self.rank == 1 else "matrix"
            raise ParameterError(f"{owner}'s {name} must be a {kind}, not {brief(value)}.")
        allowed = self.contains(array)
        if np.count_nonzero(allowed) < allowed.size:
            fault = first_fault(array, allowed)
            raise ParameterError(f"{owner}'s {name} must be {self.rule}, but it is {fault}.")
        if not array.ndim:
            return float(array) + 0.0
        array = array.copy()
        array.setflags(write=False)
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

    def contains(self, value: Value) -> Value:
        above = value >= self.low if self.closed[0] else value > self.low
        return above & (value <= self.high if self.closed[1] else value < self.high)


class WholeNumbers(Domain):
    """The whole numbers from 0 to ``most``."""

    def __init__(self, rule: str, most: float = sys.float_info.max) -> None:
        super().__init__(rule)
        self.most = most

    def contains(self, value: Value) -> Value:
        return (value == floor(value)) & (value >= 0) & (value <= self.most)


REAL = Interval("a finite number")
REAL_OR_INFINITE = Interval("a number", closed=(True, True))
POSITIVE = Interval("positive and finite", 0.0)
POSITIVE_OR_INFINITE = Interval("positive", 0.0, closed=(False, True))
NON_NEGATIVE = Interval("finite and at least 0", 0.0, closed=(True, False))
PROBABILITY = Interval("between 0 and 1", 0.0, 1.0, closed=(True, True))
COUNT = WholeNumbers("a whole number of at least 0")
MIXED_TRIALS = WholeNumbers("a whole number from 0 to 1e20", 1e20)
"""For a count whose chance varies, as the search for its quantiles slows with each digit."""
