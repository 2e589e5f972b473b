"""Coefficients that are random effects: independent normals with one learned sd."""

from typing import NamedTuple

import numpy as np

from credo.formula.encode.smooths import SmoothColumns
from credo.numerics.arrays import Floats, Integers
from credo.regression.predictor import Predictor


class Penalty(NamedTuple):
    """The ``effects`` have prior sds of ``weights`` times the parameter at position ``start``.

    They are the columns of a ``smooth``, in one linear predictor.
    """

    predictor: Predictor
    prefix: str
    label: str
    effects: Integers
    weights: Floats
    start: int
    smooth: SmoothColumns

    @property
    def width(self) -> int:
        """How many sds it has, as a ``GroupCovariance`` says."""
        return 1

    @property
    def pairs(self) -> list[tuple[int, int]]:
        return []

    @property
    def names(self) -> list[str]:
        return [f"{self.prefix}sd({self.label})"]

    def sample(self, sds: Floats, rng: np.random.Generator) -> Floats:
        """A column of effects from the prior, for each of the ``sds``."""
        return self.weights[:, None] * sds * rng.standard_normal((len(self.weights), len(sds)))
