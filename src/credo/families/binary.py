"""What the families for two outcomes share."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Self

import numpy as np

from credo.data.columns import Labels, match_levels
from credo.errors import DataError, ParameterError, quoted, suggestion
from credo.families.base import Likelihood, Observed, chosen_levels, numbers
from credo.families.survey import Outcome, Survey, level_codes
from credo.numerics.arrays import Floats
from credo.numerics.compiling import jitable
from credo.numerics.elementwise import evaluate
from credo.numerics.primitives import Value
from credo.numerics.special.gamma import log_gamma

_EVENTS = ("true", "1", "yes", "y")


@jitable
def _log_choices(successes: Value, trials: Value) -> Value:
    return (
        log_gamma(trials + 1.0) - log_gamma(successes + 1.0) - log_gamma(trials - successes + 1.0)
    )


class Binary(Likelihood, ABC):
    """``levels`` ends with the event. y is the share of a row's trials that were events."""

    options = ("event", "levels", "trials")

    @staticmethod
    @abstractmethod
    def cdf(eta: Value) -> Value:
        """The event's probability, as a formula."""

    @classmethod
    def learn(cls, survey: Survey, levels: Sequence[str] | None, event: str | None) -> Self:
        if survey.tally is None or len(survey.seen) > 2:
            held = quoted(survey.seen, 5) if survey.tally else "many numbers"
            raise DataError(
                f"{cls.title} needs an outcome with two values, but {quoted([survey.name])} holds "
                f"{held}. Give trials= if it counts successes, or choose another family, such as "
                "softmax or ordinal-logit."
            )
        both = chosen_levels(survey, levels, keep_empty=False)
        if len(both) != 2:
            raise ParameterError(f"{cls.title} needs two levels, not {quoted(both)}.")
        if event is None:
            first = levels is None and both[0].casefold() in _EVENTS
            first = first and both[1].casefold() not in _EVENTS
        else:
            code = match_levels(Labels(np.zeros(1, np.int32), (event,)), both)[0][0]
            if code < 0:
                raise ParameterError(
                    f"The event {quoted([event])} is not a value of {quoted([survey.name])}. "
                    f"{suggestion(event, both)}"
                )
            first = code == 0
        return cls(both[::-1] if first else both)

    def describe(self, outcome: str) -> str:
        return f"P({outcome} = {self.levels[1]}), against {self.levels[0]}"

    def start(self, survey: Survey) -> tuple[Floats, Floats]:
        others, events = survey.weights(self.levels)
        return np.array([np.log(events / others) * self.link_scale]), np.empty(0)

    def observe(self, outcome: Outcome) -> Observed:
        column = outcome.column
        if not isinstance(column, Labels):
            if outcome.trials is not None:
                return Observed(column.values / outcome.trials)
            if self.levels == ("0", "1") and (column.values == (column.values > 0)).all():
                return Observed(column.values)
        return Observed(level_codes(column, self.levels).astype(np.float64))

    def constant(self, outcome: Outcome) -> Value:
        if outcome.trials is None:
            return 0.0
        return evaluate(_log_choices, numbers(outcome, self.title), outcome.trials)

    def mean(self, eta: Floats, shared: Floats) -> Floats:
        probabilities: Floats = evaluate(self.cdf, eta[0])
        return probabilities

    def simulate(
        self, eta: Floats, shared: Floats, trials: Floats | None, rng: np.random.Generator
    ) -> Floats:
        chance = self.mean(eta, shared)
        if trials is None:
            return (rng.random(chance.shape) < chance).astype(np.float64)
        return rng.binomial(trials[:, None].astype(np.int64), chance).astype(np.float64)
