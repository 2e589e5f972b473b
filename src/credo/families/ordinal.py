"""What the ordinal families share: P(y ≤ k) = F(cut[k] - η)."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np

from credo.distributions.core.base import Distribution
from credo.errors import DataError, quoted
from credo.families.base import Classes, Observed, chosen_levels
from credo.families.survey import Outcome, Survey, level_codes
from credo.numerics.arrays import Floats
from credo.numerics.compiling import jitable
from credo.numerics.elementwise import evaluate
from credo.numerics.primitives import Value, where

_END = 1e9  # Stands in for an infinite cut point, which would make NaN of the derivatives.


@jitable
def bounds(y: Value, last: Value, x: Any) -> tuple[Value, Value, Value]:
    """The upper and lower bound on the row's error, and the gap between them."""
    upper, lower = where(last > 0.0, _END, x[1]), where(y == 0.0, -_END, x[2])
    return upper - x[0], lower - x[0], upper - lower


class Ordinal(Classes, ABC):
    """A row's inputs are η and the cut points above and below its level, which is y."""

    errors: ClassVar[Distribution]
    """The distribution whose cdf is F."""

    @staticmethod
    @abstractmethod
    def between(upper: Value, lower: Value) -> Value:
        """F(upper) - F(lower), as a formula that is accurate in both tails."""

    @classmethod
    def learn(cls, survey: Survey, levels: Sequence[str] | None, event: str | None) -> Self:
        if levels is None and survey.text and not survey.ordered and len(survey.seen) > 1:
            raise DataError(
                f"{cls.title} needs the order of the levels of {quoted([survey.name])}, which are "
                f"{quoted(survey.seen)}. List them from lowest to highest with levels= (--levels)."
            )
        return cls(chosen_levels(survey, levels, keep_empty=True))

    @property
    def cuts(self) -> int:
        return len(self.levels) - 1

    def describe(self, outcome: str) -> str:
        return f"the order of {outcome}: {' < '.join(self.levels)}"

    def start(self, survey: Survey) -> tuple[Floats, Floats]:
        below = np.cumsum(survey.weights(self.levels) + 0.5)
        return np.zeros(1), np.log(below[:-1] / (below[-1] - below[:-1])) * self.link_scale

    def observe(self, outcome: Outcome) -> Observed:
        codes = level_codes(outcome.column, self.levels)
        last = codes == self.cuts
        picks = ((0, np.where(last, np.int32(-1), codes)), (0, codes - np.int32(1)))
        return Observed(codes.astype(np.float64), last.astype(np.float64), picks)

    def mean(self, eta: Floats, shared: Floats) -> Floats:
        end = np.full((1, shared.shape[1]), _END)
        errors = np.concatenate([-end, shared.clip(-_END, _END), end])[:, None] - eta
        chances: Floats = evaluate(self.between, errors[1:], errors[:-1])
        return chances


@jitable
def set_slopes(slope: Any, upper: Value, lower: Value) -> None:
    """Fill in the slopes from those in the two bounds, which both move against η."""
    slope[0], slope[1], slope[2] = -(upper + lower), upper, lower


@jitable
def set_bends(bend: Any, upper: Value, lower: Value, gap: Value) -> None:
    """Fill in the bends, where ``gap`` acts on the bounds' difference and the others on each."""
    bend[0], bend[3], bend[6] = upper + lower, -upper, -lower
    bend[4], bend[7], bend[8] = upper + gap, -gap, lower + gap
