"""What the families for two outcomes share: Bernoulli rows, or binomial ones with trials."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from types import MappingProxyType
from typing import Self

import numpy as np

from credo.data.columns import Labels, match_levels
from credo.distributions.counts.binomial import Binomial
from credo.errors import DataError, ParameterError, quoted, suggestion
from credo.families.base import LEVELS, Inputs, Known, RegressionFamily
from credo.families.outcome import Outcome, OutcomeSummary, level_codes
from credo.numerics.arrays import Floats
from credo.numerics.autodiff.functions import log_gamma
from credo.numerics.primitives import Value

_EVENTS = ("true", "1", "yes", "y")


def log_choose(trials: Value, events: Value) -> Value:
    return log_gamma(trials + 1.0) - log_gamma(events + 1.0) - log_gamma(trials - events + 1.0)


class Binary(RegressionFamily, ABC):
    """``levels`` ends with the event, and y counts a row's events."""

    support = LEVELS
    options = ("event", "levels", "trials")
    alternatives = MappingProxyType({"overdispersion": "beta-binomial"})

    @abstractmethod
    def log_chance(self, eta: Value, sign: Value) -> Value:
        """The log probability of the event where ``sign`` is 1, and of the other where it is -1."""

    def log_density(self, y: Value, eta: Value, trials: Value = None) -> Value:
        if trials is None:
            return self.log_chance(eta, 2.0 * y - 1.0)
        events, others = self.log_chance(eta, 1.0), self.log_chance(eta, -1.0)
        return y * events + (trials - y) * others + log_choose(trials, y)

    def distribution(self, chance: Floats, trials: Value = 1.0) -> Binomial:
        return Binomial(trials, chance)

    def checked(self, outcome: Outcome) -> Outcome:
        return outcome

    def learn(
        self, summary: OutcomeSummary, levels: Sequence[str] | None, event: str | None
    ) -> Self:
        if summary.tally is None or len(summary.seen) > 2:
            held = quoted(summary.seen, 5) if summary.tally else "many numbers"
            raise DataError(
                f"{self.title} needs an outcome with two values, but {quoted([summary.name])} "
                f"holds {held}. Give trials= if it counts successes, or choose another family, "
                "such as softmax or ordinal-logit."
            )
        both = summary.chosen_levels(levels, keep_empty=False)
        if len(both) != 2:
            raise ParameterError(f"{self.title} needs two levels, not {quoted(both)}.")
        if event is None:
            first = levels is None and both[0].casefold() in _EVENTS
            first = first and both[1].casefold() not in _EVENTS
        else:
            code = match_levels(Labels(np.zeros(1, np.int32), (event,)), both)[0][0]
            if code < 0:
                raise ParameterError(
                    f"The event {quoted([event])} is not a value of {quoted([summary.name])}. "
                    f"{suggestion(event, both)}"
                )
            first = code == 0
        return replace(self, levels=both[::-1] if first else both)

    def describe(self, outcome: str) -> str:
        return f"P({outcome} = {self.levels[1]}), against {self.levels[0]}"

    def start(self, summary: OutcomeSummary) -> tuple[Floats, Floats]:
        others, events = summary.weights(self.levels)
        return np.array([self.link.forward(events / (events + others))]), np.empty(0)

    def observe(self, outcome: Outcome) -> Floats:
        column = outcome.column
        if not isinstance(column, Labels):
            y = column.values
            if "trials" in outcome.known or (self.levels == ("0", "1") and (y == (y > 0)).all()):
                return y
        return level_codes(column, self.levels).astype(np.float64)

    def simulate(self, inputs: Inputs, known: Known, rng: np.random.Generator) -> Floats:
        if known:
            return super().simulate(inputs, known, rng)
        return (rng.random(inputs[0].shape) < self.mean(inputs)).astype(np.float64)

    def surprise(self, y: Floats, inputs: Inputs, known: Known) -> Floats:
        if known:
            return super().surprise(y, inputs, known)
        chance = self.mean(inputs)
        return np.where(y > 0, chance, 1 - chance)
