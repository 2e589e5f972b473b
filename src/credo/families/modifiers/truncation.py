"""Truncation and late entry: a row could have been seen only within some range.

The range is above ``least`` and up to ``most``. Predictions are for outcomes within the bounds that
are numbers, and pay no heed to those that differ by row, such as times of entry.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from credo.distributions.core.univariate import Univariate
from credo.distributions.derived.truncated import Truncated
from credo.families.base import Inputs, Known, OutcomeDistribution, RegressionFamily
from credo.families.modifiers.ranges import draw_between, log_between, without
from credo.families.outcome import Outcome
from credo.numerics.arrays import Floats
from credo.numerics.primitives import Value, expm1, log, where

_OWN = "least", "most"


@dataclass(frozen=True)
class Truncation(RegressionFamily):
    """``truncates`` is "left", "right", "both", or "zero" for a count that is at least 1."""

    limits: tuple[float, float] = (-math.inf, math.inf)

    truncates: ClassVar[str]
    gaussian = False

    @property
    def columns(self) -> tuple[str, ...]:
        own = {"left": _OWN[:1], "right": _OWN[1:], "both": _OWN, "zero": ()}[self.truncates]
        return *super().columns, *own

    def template(self) -> Self:
        return replace(super().template(), limits=(-math.inf, math.inf))

    def _log_seen(self, inputs: tuple[Value, ...], known: dict[str, Value]) -> Value:
        rest, base_tail = without(known, *_OWN), super().log_tail

        def tail(bound: Value, side: Value) -> Value:
            return base_tail(bound, side, *inputs, **rest)

        if self.truncates == "zero":
            return log(-expm1(super().log_density(0.0, *inputs, **rest)))
        low, high = known.get("least", -math.inf), known.get("most", math.inf)
        has_low, has_high = low > -math.inf, high < math.inf
        if self.truncates == "left":
            return where(has_low, tail(low, 1.0), 0.0)
        if self.truncates == "right":
            return where(has_high, tail(high, -1.0), 0.0)
        side = where(has_low, where(has_high, 2.0, 1.0), -1.0)
        return where(has_low | has_high, log_between(tail, low, high, side), 0.0)

    def log_density(self, y: Value, *inputs: Value, **known: Value) -> Value:
        return super().log_density(y, *inputs, **without(known, *_OWN)) - self._log_seen(
            inputs, known
        )

    def log_tail(self, y: Value, side: Value, *inputs: Value, **known: Value) -> Value:
        rest, base_tail = without(known, *_OWN), super().log_tail
        if "entry" in self.modifiers:  # Only upper tails are asked for.
            return base_tail(y, side, *inputs, **rest) - self._log_seen(inputs, known)
        least = known.get("least", 0.0 if self.truncates == "zero" else -math.inf)
        low, high = where(side > 0.0, y, least), where(side > 0.0, known.get("most", math.inf), y)
        sides = where(low > -math.inf, where(high < math.inf, 2.0, 1.0), -1.0)
        inside = log_between(lambda y, side: base_tail(y, side, *inputs, **rest), low, high, sides)
        return inside - self._log_seen(inputs, known)

    def _bounds(self, low: Floats | float, high: Floats | float) -> tuple[Floats, Floats]:
        """Inclusive bounds as ``least`` and ``most``, which are infinite where they cut nothing."""
        support = self.support
        if support.discrete:
            low = np.floor(low) if "entry" in self.modifiers else np.ceil(low) - 1
        cuts = low >= support.low if support.discrete else low > support.low
        return np.where(cuts, low, -np.inf), np.where(high < support.high, high, np.inf)

    def checked(self, outcome: Outcome) -> Outcome:
        window = outcome.truncation
        assert window is not None
        outcome, bounds = super().checked(outcome), self._bounds(*window)
        rows = len(outcome.numbers(self.title))
        known = {
            n: np.full(rows, own) for n, own in zip(_OWN, bounds, strict=True) if n in self.columns
        }
        return outcome._replace(known={**outcome.known, **known})

    def _range(self, known: Known) -> tuple[Floats | float, Floats | float]:
        least, most = self._bounds(*self.limits)
        return known.get("least", least), known.get("most", most)

    def _whole(self, inputs: Inputs, known: Known) -> OutcomeDistribution:
        return super().outcome(inputs, without(known, *_OWN))

    def outcome(self, inputs: Inputs, known: Known) -> OutcomeDistribution:
        whole, (least, most) = self._whole(inputs, known), self._range(known)
        if np.isinf(least).all() and np.isinf(most).all():
            return whole
        return Within(whole, least, most, self.support.discrete)

    def mean(self, inputs: Inputs) -> Floats:
        if self.limits == (-math.inf, math.inf):
            return super().mean(inputs)
        outcome = self.outcome(inputs, {})
        return np.array(outcome.quantile(0.5) if self.centre == "median" else outcome.mean)

    def simulate(self, inputs: Inputs, known: Known, rng: np.random.Generator) -> Floats:
        draws = np.array(self._whole(inputs, known).sample(rng=rng), dtype=np.float64)
        draws = draw_between(self._whole, inputs, known, self._range(known), draws, rng)
        return np.ceil(draws) if self.support.discrete else draws


@dataclass(frozen=True, eq=False)
class Within:
    """The ``whole`` distribution, given that it lies above ``least`` and is at most ``most``."""

    whole: OutcomeDistribution
    least: Floats | float
    most: Floats | float
    discrete: bool

    @cached_property
    def _ends(self) -> tuple[Floats, Floats]:
        if self._lacks_only_zero:  # As past a hurdle, for which a tail would take far longer.
            assert isinstance(self.whole, Univariate)
            return -np.expm1(self.whole.logpdf(0.0)), np.zeros(())
        return self.whole.sf(self.least), self.whole.sf(self.most)

    @property
    def _lacks_only_zero(self) -> bool:
        return bool(self.discrete and np.all(self.least == 0) and np.all(self.most == math.inf))

    def sf(self, y: Value) -> Floats:
        near, far = self._ends
        return np.asarray(((self.whole.sf(y) - far) / (near - far)).clip(0, 1))

    def cdf(self, y: Value) -> Floats:
        near, far = self._ends
        return np.asarray(
            ((self.whole.cdf(y) - self.whole.cdf(self.least)) / (near - far)).clip(0, 1)
        )

    def quantile(self, level: Value, *, upper: bool = False) -> Floats:
        near, far = self._ends
        above = far + (level if upper else 1 - level) * (near - far)
        found = self.whole.quantile(above.clip(1e-300, 1 - 1e-16), upper=True)
        return np.asarray(np.clip(found, self.least + self.discrete, self.most))

    def sample(self, *, rng: np.random.Generator) -> Floats:
        return self.quantile(rng.random(self._ends[0].shape))

    @property
    def mean(self) -> Floats:
        if self._lacks_only_zero:
            return np.asarray(self.whole.mean / self._ends[0])
        assert isinstance(self.whole, Univariate)
        return np.asarray(Truncated(self.whole, self.least + self.discrete, self.most).mean)

    @property
    def sd(self) -> Floats:
        """Exact for counts above 0. Else the whole's, which serves to standardise residuals."""
        if self._lacks_only_zero:
            square = (self.whole.sd**2 + self.whole.mean**2) / self._ends[0]
            return np.asarray(np.sqrt((square - self.mean**2).clip(1e-300)))
        return np.asarray(self.whole.sd)
