"""An estimate as plain data, and the likelihood that stands behind it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from credo.display.summary import number
from credo.estimation.layout import Layout
from credo.estimation.priors import Priors
from credo.inference.diagnostics.verdict import Diagnostics
from credo.numerics.arrays import Floats


@dataclass(frozen=True)
class Answer:
    """Each name's value and error, with a posterior's ``draws`` as (names, draws, chains).

    Shares have no ``correlation``, as theirs follows from their values, and their posterior is
    ``exact``. A note may be empty.
    """

    layout: Layout
    values: Floats
    errors: Floats
    correlation: Floats | None
    distribution: Any
    priors: Priors
    weight: float
    diagnostics: Diagnostics
    notes: tuple[str, ...]
    loglik: float = math.nan
    draws: Floats | None = None
    exact: Any = None

    @property
    def names(self) -> tuple[str, ...]:
        return self.layout.names


class LikelihoodRatio(NamedTuple):
    """Twice the log likelihood that fixing ``df`` parameters costs, and the p-value of that."""

    statistic: float
    df: int
    p_value: float

    def __repr__(self) -> str:
        statistic, p_value = number(self.statistic, digits=4), number(self.p_value)
        return f"LikelihoodRatio(statistic={statistic}, df={self.df}, p_value={p_value})"


class Surface(Protocol):
    """What a point estimate is the top of. It rests on the rows, so it is not saved."""

    def fall(self, prob: float) -> float:
        """How far the profile falls at the ends of an interval."""

    def ends(self, position: int, fall: float) -> tuple[float, float]:
        """Where one parameter's profile has fallen that far."""

    def test(self, fixed: Mapping[str, Any]) -> LikelihoodRatio:
        """Compare the maximum with the one that has these further parameters fixed."""
