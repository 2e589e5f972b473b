"""Coefficients that are random effects: independent normals with one learned sd."""

from typing import NamedTuple

import numpy as np

from credo.formula.encode.smooths import SmoothColumns
from credo.numerics.arrays import Floats, Integers
from credo.regression.penalised.shrinkage import Horseshoe, ShrunkSlopes
from credo.regression.predictor import Predictor


class Penalty(NamedTuple):
    """The ``effects`` have prior sds of ``weights`` times the parameter at position ``start``.

    They are the ``source``'s columns, in one linear predictor.
    """

    predictor: Predictor
    prefix: str
    label: str
    effects: Integers
    weights: Floats
    start: int
    source: SmoothColumns | ShrunkSlopes

    @property
    def smooth(self) -> SmoothColumns:
        assert isinstance(self.source, SmoothColumns)
        return self.source

    @property
    def is_smooth(self) -> bool:
        return isinstance(self.source, SmoothColumns)

    @property
    def multiples(self) -> Floats | None:
        """For a horseshoe, a guess at each effect's own multiple, which ``weights`` hold."""
        own = self.source
        return own.widths if isinstance(own, ShrunkSlopes) and own.prior == Horseshoe() else None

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

    def sample(self, sds: Floats, slab: float, rng: np.random.Generator) -> Floats:
        """A column of effects from the prior for each of the ``sds``, which a ``slab`` may cap."""
        shape, weights = (len(self.weights), len(sds)), self.weights
        if self.multiples is not None:
            weights = weights / self.multiples
            sds = slab / np.hypot(1.0, slab / (sds * rng.standard_cauchy(shape)))
        return weights[:, None] * sds * rng.standard_normal(shape)
