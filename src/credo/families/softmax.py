"""Softmax (multinomial logit) regression: P(level k) ∝ exp(η[k]), with η = 0 for the first."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import numpy as np

from credo.families.base import Inputs
from credo.families.categorical import CategoricalFamily
from credo.families.links import LOG, LOGIT
from credo.families.outcome import OutcomeSummary
from credo.numerics.arrays import Floats
from credo.numerics.autodiff.softmax import log_softmax
from credo.numerics.elementwise import evaluate


class SoftmaxFamily(CategoricalFamily):
    name = "softmax"
    title = "Softmax regression"
    link = LOGIT
    ratios = "Odds ratios against the first level"
    primitive = staticmethod(log_softmax)

    def learn(
        self, summary: OutcomeSummary, levels: Sequence[str] | None, event: str | None
    ) -> Self:
        return replace(self, levels=summary.chosen_levels(levels, keep_empty=False))

    @property
    def prefixes(self) -> tuple[str, ...]:
        return tuple(f"{level}/" for level in self.levels[1:])

    def describe(self, outcome: str) -> str:
        return f"the odds of each level of {outcome}, against {self.levels[0]}"

    def start(self, summary: OutcomeSummary) -> tuple[Floats, Floats]:
        logs = np.log(summary.weights(self.levels) + 0.5)
        return logs[1:] - logs[0], np.empty(0)

    def mean(self, inputs: Inputs) -> Floats:
        every = np.array([np.zeros_like(inputs[0]), *inputs])
        every -= every.max(axis=0)
        odds: Floats = evaluate(LOG.inverse, every)
        odds /= odds.sum(axis=0)
        return odds
