"""A Gamma prior on the rate of an Exponential."""

from typing import Any

import numpy as np

from credo.conjugate.counting import Totals
from credo.conjugate.gamma_poisson import Rate
from credo.conjugate.pair import NUMBERS
from credo.distributions.continuous.lomax import Lomax
from credo.distributions.core.domains import NON_NEGATIVE
from credo.statistics.batch import Batch


class ExponentialPair(Rate):
    """Each row is one event after its wait. Jeffreys' prior is ∝ 1 / rate."""

    family = "Exponential"
    takes_integers = False
    _jeffreys = (0.0, 0.0)

    def one(self, x: Any, given: dict[str, Any]) -> Any:
        return x if type(x) in NUMBERS and 0 <= x < np.inf and not given else None

    def alone(self, row: Any) -> Totals:
        return Totals.of_row((1.0, row))

    def _totals(self, batch: Batch) -> Totals:
        if not (batch.x.min(initial=0.0) >= 0 and batch.x.max(initial=0.0) < np.inf):
            batch.require_within(NON_NEGATIVE, "An Exponential's value")
        return Totals.of(batch, (1.0, batch.x))

    def predictive(self, statistic: Totals, given: Any) -> Lomax:
        shape, rate = self._updated(statistic)
        return Lomax(shape, scale=rate)
