"""Censoring: a row may say only that its outcome lies in some range.

Each row has a ``side``: 0 if y is exact, 1 if the outcome is above y, -1 if it is at most y, and 2
if it is above y and at most ``upper``. Predictions are for the outcome itself.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from credo.data.columns import Numbers
from credo.errors import DataError, quoted
from credo.families.base import Inputs, Known, OutcomeDistribution, RegressionFamily
from credo.families.modifiers.ranges import draw_between, log_between, only_where, without
from credo.families.outcome import Outcome, OutcomeSummary
from credo.numerics.arrays import Floats
from credo.numerics.primitives import Value, where

_OWN = "side", "upper"
AT_ONCE = 1e-150  # A row that is censored at 0 says nothing, but its log must be finite.


@dataclass(frozen=True)
class Censoring(RegressionFamily):
    """``censors`` is "left", "right" or "both". The greatest value seen was ``horizon``."""

    horizon: float = 1.0

    censors: ClassVar[str]
    gaussian = False

    @property
    def columns(self) -> tuple[str, ...]:
        return *super().columns, *_OWN[: 1 + (self.censors == "both")]

    def template(self) -> Self:
        return replace(super().template(), horizon=1.0)

    def log_density(self, y: Value, *inputs: Value, **known: Value) -> Value:
        side, rest = known["side"], without(known, *_OWN)
        exact, base_tail = side == 0.0, super().log_tail
        bound = where(exact, math.nan, y) if self.costly_tails else y

        def tail(bound: Value, side: Value) -> Value:
            return base_tail(bound, side, *inputs, **rest)

        if self.censors == "both":
            censored = log_between(tail, bound, where(side == 2.0, known["upper"], bound), side)
        else:
            censored = tail(bound, 1.0 if self.censors == "right" else -1.0)
        return only_where(exact, super().log_density(y, *inputs, **rest)) + where(
            exact, 0.0, censored
        )

    def checked(self, outcome: Outcome) -> Outcome:
        assert outcome.censoring is not None
        (low, high), support = outcome.censoring, self.support
        exact = low == high
        if support.discrete:
            low = np.where(exact, low, np.floor(low) if self.survival else np.ceil(low) - 1)
            high = np.where(exact, high, np.floor(high))
        below = (low < support.low) if support.discrete else (low <= support.low)
        side = np.select([exact, high >= support.high, below], [0.0, 1.0, -1.0], 2.0)
        y = np.where(side < 0, high, low)
        if support.low == 0 and not (support.discrete or support.with_zero):
            y = np.where((side == 1) & (y == 0), AT_ONCE, y)
            if self.survival:
                way_out = "If times were rounded down, add half a step to all of them."
                outcome.refuse(y == 0, "An event needs a time above 0", y, way_out=way_out)
        known = {"side": side, "upper": np.where(side == 2, high, y)}
        known = {name: known[name] for name in _OWN if name in self.columns}
        return super().checked(
            outcome._replace(column=Numbers(y), known={**outcome.known, **known})
        )

    def learn(
        self, summary: OutcomeSummary, levels: Sequence[str] | None, event: str | None
    ) -> Self:
        if not summary.exact and self.censors != "both":
            raise DataError(
                f"{quoted([summary.name])} is censored in every row, so nothing shows where it "
                "lies. Check the bound."
            )
        return replace(super().learn(summary, levels, event), horizon=float(summary.values.high))

    @property
    def follow_up(self) -> tuple[float, float]:
        return super().follow_up[0], self.horizon

    def outcome(self, inputs: Inputs, known: Known) -> OutcomeDistribution:
        return super().outcome(inputs, without(known, *_OWN))

    def simulate(self, inputs: Inputs, known: Known, rng: np.random.Generator) -> Floats:
        return super().simulate(inputs, without(known, *_OWN), rng)

    def completed(
        self, y: Floats, inputs: Inputs, known: Known, rng: np.random.Generator
    ) -> Floats:
        exact, (low, high) = known["side"] == 0, _range(y, known)
        draws = np.where(exact, y, self.simulate(inputs, known, rng))
        bounds = np.where(exact, -np.inf, low), np.where(exact, np.inf, high)
        return draw_between(self.outcome, inputs, known, bounds, draws, rng)

    def surprise(self, y: Floats, inputs: Inputs, known: Known) -> Floats:
        outcome, (low, high) = self.outcome(inputs, known), _range(y, known)
        low = np.where(known["side"] == 0, y - self.support.discrete, low)
        return np.asarray(2 * np.minimum(outcome.cdf(high), outcome.sf(low)).clip(max=0.5))


def _range(y: Floats, known: Known) -> tuple[Floats, Floats]:
    side = known["side"]
    return np.where(side < 0, -np.inf, y), np.where(side == 1, np.inf, known.get("upper", y))
