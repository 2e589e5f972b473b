"""Pairs of points, at which a covariance function is evaluated."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, Protocol, TypeAlias

import numpy as np

from credo.numerics.arrays import Floats
from credo.numerics.primitives import Value


class Pairs:
    """``a[i]`` and ``b[i]`` hold input i, and broadcast against each other to a matrix.

    ``same`` is 1 for a pair that is one observation with itself, and 0 otherwise.
    """

    def __init__(self, a: Floats, b: Floats, same: Value) -> None:
        self.a, self.b, self.same = a, b, same
        self.shape = a.shape[1], b.shape[2]
        self._parts: dict[tuple[int, ...], Pairs] = {}

    @classmethod
    def between(cls, a: Floats, b: Floats, same: bool = False) -> "Pairs":
        """Each row of ``a`` with each of ``b``, which may be the ``same`` observations."""
        a, b = np.ascontiguousarray(a.T), np.ascontiguousarray(b.T)
        return cls(a[:, :, None], b[:, None, :], np.eye(a.shape[1]) if same else 0.0)

    def of(self, inputs: list[int]) -> "Pairs":
        """The same pairs in these inputs alone. Terms on the same inputs share their squares."""
        if (key := tuple(inputs)) not in self._parts:
            self._parts[key] = Pairs(self.a[inputs], self.b[inputs], self.same)
        return self._parts[key]

    @cached_property
    def unit(self) -> Floats:
        """For each input, a power of two that keeps squares in range and rounds nothing."""
        return np.asarray(np.ldexp(1.0, np.frexp(abs(self.b).max(axis=(1, 2)))[1] - 1))

    @cached_property
    def squares(self) -> Floats:
        """Each input's squared differences, in its ``unit``."""
        unit = self.unit[:, None, None]
        gaps: Floats = (self.a / unit).clip(-1e100, 1e100) - self.b / unit
        gaps *= gaps
        return gaps


Slopes: TypeAlias = Callable[[Floats, Value], None]
"""Writes a covariance's derivative in the log of each setting, times a factor, into an array.

That has the shape (members, settings, rows, columns).
"""


class Evaluable(Protocol):
    """What filling a matrix asks of a covariance function."""

    def _settings(self) -> list[Any]: ...

    def _evaluate(self, pairs: Pairs, settings: Floats) -> tuple[Value, Slopes]: ...
