"""Cumulative link models (McCullagh, 1980): P(y ≤ k) = F(cut[k] - η)."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from types import MappingProxyType
from typing import Self

import numpy as np

from credo.data.columns import Codes
from credo.distributions.continuous.logistic import Logistic
from credo.distributions.continuous.normal import Normal
from credo.errors import DataError, quoted
from credo.families.base import Inputs
from credo.families.categorical import CategoricalFamily
from credo.families.links import LOGIT, PROBIT
from credo.families.outcome import OutcomeSummary
from credo.numerics.arrays import Floats
from credo.numerics.autodiff.functions import log_logistic, log_normal_interval
from credo.numerics.elementwise import evaluate
from credo.numerics.jitable import jitable
from credo.numerics.primitives import Value, expm1, log, where

_END = 1e9  # Stands in for an infinite cut point, which would make NaN of the derivatives.


class Ordinal(CategoricalFamily, ABC):
    """The default prior gives each cut point F's density, which makes the levels' shares flat."""

    ordered = True
    alternatives = MappingProxyType({"proportional odds": "softmax"})

    @abstractmethod
    def log_interval(self, upper: Value, lower: Value, gap: Value) -> Value:
        """log(F(upper) - F(lower)), given also the ``gap`` between them."""

    def log_density(self, y: Value, eta: Value, above: Value, below: Value, top: Value) -> Value:
        above, below = where(y == top, _END, above), where(y == 0.0, -_END, below)
        return self.log_interval(above - eta, below - eta, above - below)

    def constants(self) -> dict[str, float]:
        return {"top": float(self.cuts)}

    def picks(self, y: Floats) -> list[Codes]:
        codes = y.astype(np.int32)
        return [np.where(codes == self.cuts, np.int32(-1), codes), codes - np.int32(1)]

    def learn(
        self, summary: OutcomeSummary, levels: Sequence[str] | None, event: str | None
    ) -> Self:
        if levels is None and summary.text and not summary.ordered and len(summary.seen) > 1:
            raise DataError(
                f"{self.title} needs the order of the levels of {quoted([summary.name])}, which "
                f"are {quoted(summary.seen)}. List them from lowest to highest with levels= "
                "(--levels)."
            )
        return replace(self, levels=summary.chosen_levels(levels, keep_empty=True))

    def describe(self, outcome: str) -> str:
        return f"the order of {outcome}: {' < '.join(self.levels)}"

    def start(self, summary: OutcomeSummary) -> tuple[Floats, Floats]:
        below = np.cumsum(summary.weights(self.levels) + 0.5)
        return np.zeros(1), np.log(below[:-1] / (below[-1] - below[:-1])) * self.link.unit

    def mean(self, inputs: Inputs) -> Floats:
        eta, *cuts = inputs
        ends = np.stack(np.broadcast_arrays(-_END, *cuts, _END)).clip(-_END, _END)
        errors = ends.reshape(len(ends), 1, -1) - eta
        return np.asarray(evaluate(_between(self.link.inverse), errors[1:], errors[:-1]))


@cache
def _between(cdf: Callable[[Value], Value]) -> Callable[[Value, Value], Value]:
    @jitable
    def between(upper: Value, lower: Value) -> Value:
        """Subtracting two tails near 1 cancels, so subtract on the side where they are small."""
        flip = upper + lower > 0.0
        return cdf(where(flip, -lower, upper)) - cdf(where(flip, -upper, lower))

    return between


class OrdinalLogit(Ordinal):
    name = "ordinal-logit"
    title = "Ordinal logit regression"
    link = LOGIT
    ratios = "Odds ratios of a higher level"
    cut_prior = Logistic(0.0, 1.0)

    def log_interval(self, upper: Value, lower: Value, gap: Value) -> Value:
        return log_logistic(upper) + log_logistic(-lower) + log(-expm1(-gap))


class OrdinalProbit(Ordinal):
    name = "ordinal-probit"
    title = "Ordinal probit regression"
    link = PROBIT
    cut_prior = Normal(0.0, 1.0)

    def log_interval(self, upper: Value, lower: Value, gap: Value) -> Value:
        return log_normal_interval(upper, lower, gap)
