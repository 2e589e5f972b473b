"""What the families that give each of several levels a probability share."""

from abc import ABC

import numpy as np

from credo.families.base import LEVELS, Inputs, Known, RegressionFamily
from credo.families.outcome import Outcome, level_codes
from credo.numerics.arrays import Floats


class CategoricalFamily(RegressionFamily, ABC):
    """``mean`` is the outcome's whole distribution, and y is a position among the levels."""

    support = LEVELS
    options = ("levels",)
    categorical = True

    def checked(self, outcome: Outcome) -> Outcome:
        return outcome

    def observe(self, outcome: Outcome) -> Floats:
        return level_codes(outcome.column, self.levels).astype(np.float64)

    def simulate(self, inputs: Inputs, known: Known, rng: np.random.Generator) -> Floats:
        below = self.mean(inputs)[:-1].cumsum(axis=0) < rng.random(inputs[0].shape)
        return np.asarray(below.sum(axis=0), dtype=np.float64)

    def spread(self, inputs: Inputs, known: Known) -> Floats:
        chances = self.mean(inputs)
        return np.sqrt(chances * (1 - chances))

    def surprise(self, y: Floats, inputs: Inputs, known: Known) -> Floats:
        chances = self.mean(inputs)
        own = np.take_along_axis(chances, y.astype(np.intp)[None], axis=0)
        return np.asarray((chances * (chances <= own)).sum(axis=0))
