"""Softmax regression: P(class k) ∝ exp(η[k]), with η = 0 for the first class."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from credo.families.base import Classes, Observed, chosen_levels
from credo.families.logistic import FAR
from credo.families.survey import Outcome, Survey, level_codes
from credo.numerics.arrays import Floats
from credo.numerics.compiling import jitable
from credo.numerics.elementwise import evaluate
from credo.numerics.primitives import Value, at_least, exp, log, where


@jitable
def _odds(eta: Value) -> Value:
    return exp(eta)


@jitable
def _row(y: Value, aid: Value, x: Any, slope: Any, bend: Any) -> Value:
    count = len(x)
    top, own = at_least(x[0], 0.0), 0.0
    for k in range(1, count):
        top = at_least(x[k], top)
    whole = exp(at_least(-top, -FAR))
    for k in range(count):
        slope[k] = exp(at_least(x[k] - top, -FAR))
        whole = whole + slope[k]
        own = where(y == k + 1.0, x[k], own)
    share = 1.0 / whole
    if bend is not None:
        for k in range(count):
            chance = slope[k] * share
            for m in range(k):
                bend[k * count + m] = -chance * slope[m] * share
            bend[k * count + k] = chance * (1.0 - chance)
    for k in range(count):
        slope[k] = where(y == k + 1.0, 1.0, 0.0) - slope[k] * share
    return own - top - log(whole)


class Softmax(Classes):
    name = "softmax"
    title = "Softmax regression"
    row = staticmethod(_row)

    @classmethod
    def learn(cls, survey: Survey, levels: Sequence[str] | None, event: str | None) -> Self:
        return cls(chosen_levels(survey, levels, keep_empty=False))

    @property
    def predictors(self) -> tuple[str, ...]:
        return tuple(f"{level}/" for level in self.levels[1:])

    def describe(self, outcome: str) -> str:
        return f"the odds of each level of {outcome}, against {self.levels[0]}"

    def start(self, survey: Survey) -> tuple[Floats, Floats]:
        logs = np.log(survey.weights(self.levels) + 0.5)
        return logs[1:] - logs[0], np.empty(0)

    def observe(self, outcome: Outcome) -> Observed:
        return Observed(level_codes(outcome.column, self.levels).astype(np.float64))

    def mean(self, eta: Floats, shared: Floats) -> Floats:
        every = np.concatenate([np.zeros_like(eta[:1]), eta])
        every -= every.max(axis=0)
        odds: Floats = evaluate(_odds, every)
        odds /= odds.sum(axis=0)
        return odds
