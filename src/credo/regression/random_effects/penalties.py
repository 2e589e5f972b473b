"""Coefficients that are random effects: independent normals with one learned sd."""

from typing import NamedTuple

import numpy as np

from credo.formula.encode.smooths import SmoothColumns
from credo.numerics.arrays import Floats, Integers
from credo.regression.penalised.shrinkage import SLABS, USUAL_COUNT, Horseshoe, ShrunkSlopes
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
    def is_mixed(self) -> bool:
        """Whether a few effects have a large part besides, as the default for slopes allows."""
        return isinstance(self.source, ShrunkSlopes) and self.source.mixed

    @property
    def is_horseshoe(self) -> bool:
        own = self.source
        return isinstance(own, ShrunkSlopes) and (own.sparse or own.prior == Horseshoe())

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
        """A column of effects from the prior for each of the ``sds``.

        ``slab`` is the sd of a slope's usual default, which caps a horseshoe's.
        """
        shape = len(self.weights), len(sds)
        if self.is_horseshoe:
            sds = slab / np.hypot(1.0, slab / (sds * rng.standard_cauchy(shape)))
        if self.is_mixed:
            large = rng.random(shape) < rng.beta(1, shape[0] / USUAL_COUNT, len(sds))
            sds = np.hypot(sds, large * slab * rng.choice(SLABS, len(sds)))
        return self.weights[:, None] * sds * rng.standard_normal(shape)
