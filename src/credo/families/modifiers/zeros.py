"""Extra zeros: zero inflation (Lambert, 1992) and hurdles (Mullahy, 1986).

The last parameter, ``zero``, is the chance of an extra zero, or in a hurdle of any zero.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from credo.distributions.continuous.uniform import Uniform
from credo.errors import DataError, quoted
from credo.families.base import Inputs, Known, OutcomeDistribution, Parameter, RegressionFamily
from credo.families.links import LOGIT
from credo.families.modifiers.ranges import draw_between, only_where
from credo.families.modifiers.truncation import Within
from credo.families.outcome import OutcomeSummary
from credo.numerics.arrays import Floats
from credo.numerics.autodiff.functions import log_logistic, logit
from credo.numerics.primitives import Value, expm1, log, where

_ZERO = Parameter("zero", lambda unit: Uniform(0.0, 1.0), LOGIT, typical=0.25)
_EXTRA_ZERO = _ZERO._replace(vanishes=True)


class ExtraZeros(RegressionFamily):
    hurdle: ClassVar[bool]
    link_gives_mean = False
    noise_known = False

    @property
    def parameters(self) -> tuple[Parameter, ...]:  # type: ignore[override]
        return *super().parameters, _ZERO if self.hurdle else _EXTRA_ZERO

    def learn(
        self, summary: OutcomeSummary, levels: Sequence[str] | None, event: str | None
    ) -> Self:
        if not summary.zeros:
            raise DataError(f"{quoted([summary.name])} has no zeros to model. Leave out zeros=.")
        values = summary.values
        if self.hurdle and self.support.discrete and values.high == 1:
            raise DataError(
                f"{quoted([summary.name])} is never above 1, so there is nothing past the hurdle "
                'to model. Use family="logistic".'
            )
        return super().learn(summary, levels, event)

    def log_density(self, y: Value, *inputs: Value, **known: Value) -> Value:
        (*inputs_, zero), base = inputs, super().log_density
        odds, is_zero = logit(zero), y == 0.0
        log_zero, log_rest = log_logistic(odds), log_logistic(-odds)
        if not self.support.discrete:
            positive = only_where(~is_zero, base(y, *inputs_, **known))
            return positive + where(is_zero, log_zero, log_rest)
        whole, at_zero = base(y, *inputs_, **known), base(0.0, *inputs_, **known)
        if self.hurdle:
            return whole + where(is_zero, log_zero - at_zero, log_rest - log(-expm1(at_zero)))
        return whole + (log_rest - where(is_zero, log_logistic(at_zero - odds), 0.0))

    def log_tail(self, y: Value, side: Value, *inputs: Value, **known: Value) -> Value:
        *inputs_, zero = inputs
        upper = super().log_tail(y, 1.0, *inputs_, **known)
        if not self.support.discrete:
            upper = where(y > 0.0, upper, 0.0)
        elif self.hurdle:
            upper -= log(-expm1(super().log_density(0.0, *inputs_, **known)))
        upper += log_logistic(-logit(zero))
        return where(side > 0.0, upper, log(-expm1(upper)))

    def _whole(self, inputs: Inputs, known: Known) -> OutcomeDistribution:
        return super().outcome(inputs, known)

    def outcome(self, inputs: Inputs, known: Known) -> OutcomeDistribution:
        rest = self._whole(inputs[:-1], known)
        cut = self.hurdle and self.support.discrete
        return WithZeros(Within(rest, 0.0, np.inf, True) if cut else rest, inputs[-1])

    def mean(self, inputs: Inputs) -> Floats:
        outcome = self.outcome(inputs, {})
        return np.array(outcome.quantile(0.5) if self.centre == "median" else outcome.mean)

    def simulate(self, inputs: Inputs, known: Known, rng: np.random.Generator) -> Floats:
        draws = np.array(self._whole(inputs[:-1], known).sample(rng=rng), dtype=np.float64)
        if self.hurdle and self.support.discrete:
            draws = np.ceil(
                draw_between(self._whole, inputs[:-1], known, (0.0, np.inf), draws, rng)
            )
        return np.where(rng.random(draws.shape) < inputs[-1], 0.0, draws)


@dataclass(frozen=True, eq=False)
class WithZeros:
    """0 with probability ``zero``, and otherwise a draw from ``rest``."""

    rest: OutcomeDistribution
    zero: Floats

    @property
    def mean(self) -> Floats:
        return np.asarray((1 - self.zero) * self.rest.mean)

    @property
    def sd(self) -> Floats:
        return np.asarray(
            np.sqrt(1 - self.zero) * np.hypot(self.rest.sd, np.sqrt(self.zero) * self.rest.mean)
        )

    def sf(self, y: Value) -> Floats:
        return np.where(y < 0, 1.0, (1 - self.zero) * self.rest.sf(y))

    def cdf(self, y: Value) -> Floats:
        return np.where(y < 0, 0.0, self.zero + (1 - self.zero) * self.rest.cdf(y))

    def quantile(self, level: Value, *, upper: bool = False) -> Floats:
        above = (level if upper else 1 - level) / (1 - self.zero)
        return np.where(above < 1, self.rest.quantile(above.clip(max=1), upper=True), 0.0)

    def sample(self, *, rng: np.random.Generator) -> Floats:
        draws = self.rest.sample(rng=rng)
        return np.where(rng.random(np.shape(draws)) < self.zero, 0.0, draws)
