"""New outcomes under the posterior predictive distribution: their draws and their bounds."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from credo.errors import ParameterError
from credo.formula.design import Encoded
from credo.inference.results import quantiles
from credo.numerics.arrays import Floats, evenly_spaced
from credo.regression.prediction.linear import LinearPredictors, Rows, group_terms
from credo.regression.prediction.response import Response

_LEAST_OUTCOMES, _PAIRS = 4000, 8


@dataclass(frozen=True, eq=False)
class NewOutcomes:
    """``linear`` has all the draws, and ``centre`` their mean. Bounds cut off these ``tails``."""

    response: Response
    linear: LinearPredictors
    centre: LinearPredictors
    tails: Floats
    seed: int

    def bounds(self, encoded: Encoded, rows: Rows, sizes: Floats | None, many: bool) -> Floats:
        """For rows with these trials or errors. Of ``many``, few need simulating."""
        if not many or encoded.averaged:
            return np.sort(self.original(self._by_simulation(encoded, rows, sizes)), axis=0)
        found = self._at_centre(encoded, rows, sizes)
        if (left := np.isnan(found[0])).any():
            which = (np.arange(rows.start, rows.stop) if isinstance(rows, slice) else rows)[left]
            found[:, left] = self._by_simulation(
                encoded, which, None if sizes is None else sizes[left]
            )
        return np.sort(self.original(found), axis=0)

    @cached_property
    def _some(self) -> LinearPredictors:
        draws = self.linear.draws
        return LinearPredictors(self.linear.model, draws[:, evenly_spaced(_PAIRS, len(draws.T))])

    def _known(self, sizes: Floats | None) -> dict[str, Floats]:
        """The rows' trials or errors as the family takes them, with 0 for any that is blank."""
        if sizes is None:
            return {}
        return dict.fromkeys(self.response.model.known, np.nan_to_num(sizes)[:, None])

    def _at_centre(self, encoded: Encoded, rows: Rows, sizes: Floats | None) -> Floats:
        """The quantiles at the centre, or NaN in a row where the parameters' uncertainty matters.

        It does if some draws and their mirror images move a tail's probability by over half the
        standard error that simulation would have.
        """
        model, middle = self.response.model, self.centre.inputs(encoded, rows)
        pairs = zip(middle, self._some.inputs(encoded, rows), strict=True)
        mirrored = [np.concatenate([own, 2 * at - own], axis=-1) for at, own in pairs]
        known = self._known(sizes)
        try:
            usual, others = (model.family.outcome(each, known) for each in (middle, mirrored))
        except ParameterError:  # An image is out of range, so the uncertainty is large.
            return np.full((2, len(middle[0])), np.nan)
        found = np.array([usual.quantile(level) for level in self.tails], np.float64)
        moves = [others.cdf(end).mean(axis=-1) - usual.cdf(end)[:, 0] for end in found]
        firm = np.abs(moves).max(axis=0) < math.sqrt(self.tails.prod() / _LEAST_OUTCOMES) / 2
        for term in group_terms(model, encoded):
            firm &= term.codes[rows] >= 0
        return np.where(firm if sizes is None else firm & ~np.isnan(sizes), found[..., 0], np.nan)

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

    def _by_simulation(self, encoded: Encoded, rows: Rows, sizes: Floats | None) -> Floats:
        model = self.response.model
        inputs = [np.tile(values, self._repeats) for values in self.linear.inputs(encoded, rows)]
        if model.family.additive and not model.design.parts:
            scale = 1.0 if sizes is None else sizes[:, None]
            return quantiles(inputs[0] + scale * self._noise, self.tails)
        first = rows.start if isinstance(rows, slice) else rows[0]
        rng = np.random.default_rng([self.seed, first])
        outcomes = np.sort(self.simulated(inputs, sizes, rng))
        return outcomes[:, np.ceil(self.tails * outcomes.shape[1]).astype(int) - 1].T
