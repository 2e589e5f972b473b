"""New outcomes under the posterior predictive distribution: their draws and their bounds."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from credo.formula.design import Encoded
from credo.inference.results import quantiles
from credo.numerics.arrays import Floats
from credo.regression.prediction.linear import LinearPredictors, Rows
from credo.regression.prediction.response import Response

_LEAST_OUTCOMES = 4000


@dataclass(frozen=True, eq=False)
class NewOutcomes:
    """Bounds cut off these ``tails``."""

    response: Response
    linear: LinearPredictors
    tails: Floats
    seed: int

    def bounds(self, encoded: Encoded, rows: Rows, sizes: Floats | None) -> Floats:
        """On the modelled scale, for rows with these trials or errors."""
        model = self.response.model
        inputs = [np.tile(values, self._repeats) for values in self.linear.inputs(encoded, rows)]
        if model.family.additive and not model.design.parts:
            scale = 1.0 if sizes is None else sizes[:, None]
            return quantiles(inputs[0] + scale * self._noise, self.tails)
        first = rows.start if isinstance(rows, slice) else rows[0]
        rng = np.random.default_rng([self.seed, first])
        outcomes = np.sort(self.simulated(inputs, sizes, rng))
        return outcomes[:, np.ceil(self.tails * outcomes.shape[1]).astype(int) - 1].T

    def _known(self, sizes: Floats | None) -> dict[str, Floats]:
        """The rows' trials or errors as the family takes them, with 0 for any that is blank."""
        if sizes is None:
            return {}
        return dict.fromkeys(self.response.model.known, np.nan_to_num(sizes)[:, None])

    @cached_property
    def _noise(self) -> Floats:
        """Evenly spaced quantiles of the noise, shuffled among the draws, for every row to use."""
        model = self.response.model
        shared = np.tile(self.linear.draws[model.shared], self._repeats)
        order = np.random.default_rng(self.seed).permutation(shared.shape[1])
        noise = model.family.outcome([np.zeros(1), *shared], {})
        return np.where(shared[0] > 0, noise.quantile((order + 0.5) / len(order)), 0.0)

    @property
    def _repeats(self) -> int:
        return math.ceil(_LEAST_OUTCOMES / len(self.linear.draws.T))

    def simulated(
        self, inputs: list[Floats], sizes: Floats | None, rng: np.random.Generator
    ) -> Floats:
        outcomes = self.response.model.family.simulate(inputs, self._known(sizes), rng)
        return outcomes if sizes is None else np.where(np.isnan(sizes)[:, None], np.nan, outcomes)

    def original(self, outcomes: Floats) -> Floats:
        return self.response.transform.inverse(outcomes) if self.response.transform else outcomes
