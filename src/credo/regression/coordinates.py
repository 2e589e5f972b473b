"""The unconstrained coordinates in which the engine moves.

Most are θ's own. A parameter that is fixed or bounded takes over one position, as its printed
value, and a cut point as its gap from the one before. Call the values so chosen w. Then θ is
linear in w, and each w is free or a function of its own coordinate.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from credo.errors import ParameterError, quoted
from credo.families.base import ENDLESS
from credo.inference.bounds import Bounds
from credo.numerics.arrays import Floats, Integers
from credo.regression.arrangement import Arrangement
from credo.regression.matrices import Matrix, dense, from_parts, identity
from credo.regression.priors import Priors


class Rule(NamedTuple):
    """The w at one position is ``row @ θ[:head]``, and lies from ``low`` to ``high``."""

    row: Floats
    low: float
    high: float


@dataclass(frozen=True, eq=False)
class Coordinates:
    """``pinned`` fixes further w, by position in θ, where an estimate lies at a limit."""

    arrangement: Arrangement
    priors: Priors
    pinned: Mapping[int, float] = field(default_factory=dict)

    @cached_property
    def rules(self) -> dict[int, Rule]:
        arrangement, model = self.arrangement, self.arrangement.model
        index, rules = arrangement.index, {}

        def own(position: int) -> Floats:
            row = np.zeros(arrangement.head)
            row[index[position]] = 1.0
            return row

        for position in model.shared[: len(model.likelihood.positives)]:
            rules[int(index[position])] = Rule(own(position), 0.0, math.inf)
        for position in model.hidden:
            value = 1.0 if model.se else 0.0
            rules[int(index[position])] = Rule(own(position), value, value)
        restricted = [cut for cut in model.cuts.tolist() if cut in self.priors.ranges]
        if len(restricted) > 1:
            raise ParameterError(
                "Only one cut point can be fixed or have a prior with bounds, as the others keep "
                f"their order around it. These do: {quoted(model.names[j] for j in restricted)}."
            )
        anchor = restricted[0] if restricted else -1
        for cut in model.cuts[1:].tolist():
            rules[int(index[cut - (cut <= anchor)])] = Rule(own(cut) - own(cut - 1), 0.0, math.inf)
        for position, (low, high) in self.priors.ranges.items():
            rules[int(index[position])] = self._printed_rule(position, low, high)
        for position, value in self.pinned.items():
            rules[position] = Rule(rules[position].row, *[min(value, ENDLESS)] * 2)
        return rules

    def _printed_rule(self, position: int, low: float, high: float) -> Rule:
        model, (to_centred, base) = self.arrangement.model, self.arrangement.to_centred
        name, printed = model.names[position], model.to_printed[[position]]
        if name in model.likelihood.positives:
            if high <= 0:
                raise ParameterError(
                    f"{name} must be positive, but its prior allows {high:g} at most."
                )
            low = max(low, 0.0)
        if math.isinf(low) and low == high:
            if name not in model.likelihood.positives or name == "sigma":
                raise ParameterError(f"{quoted([name])} cannot be fixed at {low}.")
            low = high = ENDLESS
        row, constant = dense(printed @ to_centred)[0, : self.arrangement.head], (printed @ base)[0]
        scale = float(np.hypot.reduce(row))
        return Rule(row / scale, (low - constant) / scale, (high - constant) / scale)

    def pinning(self, values: Mapping[int, float]) -> "Coordinates":
        return replace(self, pinned={**self.pinned, **values})

    @cached_property
    def free(self) -> Integers:
        """The position in θ of each coordinate."""
        fixed = [position for position, rule in self.rules.items() if rule.low == rule.high]
        return np.delete(np.arange(self.arrangement.model.size), fixed)

    @cached_property
    def bounds(self) -> Bounds:
        low, high = np.empty((2, self.arrangement.model.size))
        low[:], high[:] = -math.inf, math.inf
        for position, rule in self.rules.items():
            low[position], high[position] = rule.low, rule.high
        return Bounds(low[self.free], high[self.free])

    @cached_property
    def is_own(self) -> bool:
        """Whether every w is θ's own value, as sigma is although it has a bound."""
        return all(
            low < high and row[position] == 1 and np.count_nonzero(row) == 1
            for position, (row, low, high) in self.rules.items()
        )

    @cached_property
    def to_theta(self) -> tuple[Matrix, Floats]:
        """The M and m with θ = M w + m, over the w that are free."""
        size = self.arrangement.model.size
        if self.is_own:
            return identity(size), np.zeros(size)
        taken, rows = np.array([*self.rules]), np.array([r.row for r in self.rules.values()])
        inverse = np.linalg.inv(rows[:, taken])
        solved = -inverse @ rows
        solved[:, taken] = inverse
        rest, (at, columns) = np.delete(np.arange(size), taken), solved.nonzero()
        whole = from_parts([(rest, rest, 1.0), (taken[at], columns, solved[at, columns])], size)
        fixed = np.zeros(size)
        fixed[taken] = [rule.low if rule.low == rule.high else 0.0 for rule in self.rules.values()]
        return whole[:, self.free], whole @ fixed

    @cached_property
    def to_centred(self) -> tuple[Matrix, Floats]:
        """The same, for the centred parameters."""
        if self.is_own:
            return self.arrangement.to_centred
        (outer, base), (inner, fixed) = self.arrangement.to_centred, self.to_theta
        return outer @ inner, outer @ fixed + base

    def constrain(self, points: Floats) -> Floats:
        """The free w, for columns of coordinates."""
        if not len(which := self.bounds.which):
            return points
        values = points.copy()
        with np.errstate(over="ignore"):
            values[which] = self.bounds.constrain(points.take(which, 0)).values
        return values

    def slopes(self, point: Floats) -> Floats:
        """The derivative of each free w in its coordinate."""
        which, slopes = self.bounds.which, np.ones(len(point))
        if len(which):
            slopes[which] = self.bounds.constrain(point[which, None]).slope[:, 0]
        return slopes

    def theta(self, point: Floats) -> Floats:
        mapping, base = self.to_theta
        return np.asarray(mapping @ self.constrain(point[:, None])[:, 0] + base)

    def centred(self, points: Floats) -> Floats:
        """The centred parameters, for columns of coordinates."""
        mapping, base = self.to_centred
        values: Floats = mapping @ self.constrain(points)
        values += base[:, None]
        for position in self._endless:
            values[position] = np.inf
        return values

    @cached_property
    def _endless(self) -> list[int]:
        order = self.arrangement.order
        return [int(order[at]) for at, rule in self.rules.items() if rule.low >= ENDLESS]

    def point(self, theta: Floats) -> Floats:
        """The coordinates of ``theta``, or of a point near it that keeps the rules."""
        values = theta.copy()
        for position, rule in self.rules.items():
            values[position] = rule.row.dot(theta[: len(rule.row)])
        point, which = values[self.free], self.bounds.which
        if len(which):
            point[which] = self.bounds.unconstrain(point[which], margin=0.05)
        return point
