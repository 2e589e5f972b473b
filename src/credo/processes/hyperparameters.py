"""What a covariance's settings may be, and the scales that the data gives those left to learn."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import date, timedelta
from functools import cached_property
from typing import Any, Literal, TypeAlias

import numpy as np

from credo.distributions.core.domains import Domain
from credo.distributions.core.univariate import Univariate
from credo.errors import ParameterError
from credo.numerics.arrays import Floats
from credo.statistics.moments import Moments

Role: TypeAlias = Literal["sd", "noise", "length", "period", "shape"]


@dataclass(frozen=True)
class Free:
    """A positive number to learn: where to start, and the range beyond which nothing changes."""

    role: Role
    typical: float
    low: float
    high: float
    prior: Univariate | None = None
    column: int = 0


Setting: TypeAlias = Any
"""A number, None or a prior as users give it. Then a number or a ``Free``, and at last a number."""


def listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) or np.ndim(value) else [value]


def checked(owner: str, name: str, value: Any, domain: Domain) -> Setting:
    """One setting. A date or a span of time becomes days, in which dates are measured."""
    if value is None:
        return None
    if isinstance(value, Univariate):
        if value.discrete or value.batch_shape or value.support[0] < 0 or name == "centre":
            raise ParameterError(
                f"A prior on {owner}'s {name} must be one continuous distribution of a positive "
                f"number, such as a LogNormal, not {value!r}."
            )
        return value
    if name == "centre" and isinstance(value, date | np.datetime64):
        value = np.array(value, "datetime64[us]")[()] - np.datetime64(0, "us")
    if isinstance(value, timedelta | np.timedelta64):
        value = np.timedelta64(value, "us") / np.timedelta64(1, "D")
    number = domain.check(owner, name, value)
    if np.ndim(number):
        raise ParameterError(f"{owner}'s {name} must be one number, not {value!r}.")
    return number


@dataclass(frozen=True)
class Axis:
    """The values of one input."""

    values: Floats
    column: int

    @cached_property
    def moments(self) -> Moments:
        return Moments.of(np.ascontiguousarray(self.values))

    @cached_property
    def distinct(self) -> Floats:
        return np.unique(self.values)

    @cached_property
    def gap(self) -> float:
        """The usual distance between neighbouring values."""
        return float(np.median(np.diff(self.distinct)))

    @property
    def span(self) -> float:
        return float(self.moments.high - self.moments.low)


Rule: TypeAlias = Callable[[Axis], Free | float]
"""What a setting that was left out becomes, for one input."""


def length(axis: Axis) -> Free | float:
    """A distance along the input. One that never varies is ignored."""
    if not (sd := axis.moments.sd):
        return math.inf
    # A function that changes within the rows' spacing passes for noise, unless inputs repeat.
    repeats = 2 * len(axis.distinct) <= len(axis.values)
    return Free("length", sd, min(axis.gap * (0.25 if repeats else 1.5), sd), 1e3 * sd)


def reach(axis: Axis) -> Free | float:
    """The distance along the input over which a line rises by one sd."""
    sd = axis.moments.sd
    return Free("shape", sd, 1e-3 * sd, 1e4 * sd) if sd else math.inf


def period(axis: Axis) -> Free | float:
    if not axis.span:
        return math.inf
    return Free("period", axis.span / 3, axis.gap, 4 * axis.span, column=axis.column)


def shape(axis: Axis) -> Free:
    """A number without units, of about 1."""
    return Free("shape", 1.0, 0.02, 100.0)


def span(axis: Axis) -> float:
    return axis.span or math.inf


def centre(axis: Axis) -> float:
    return float(axis.moments.mean)


def amplitude(unit: float, noise: bool) -> Free:
    if noise:
        return Free("noise", unit, 1e-6 * unit, 10 * unit)
    return Free("sd", unit, 1e-5 * unit, 1e3 * unit)


def resolved(setting: Setting, default: Free | float) -> Free | float:
    """The number that was given, or else the default, under any prior that was given."""
    if not isinstance(setting, Univariate):
        return default if setting is None else float(setting)
    if not isinstance(default, Free):
        return float(setting.median)
    return replace(default, typical=float(setting.median), prior=setting)
