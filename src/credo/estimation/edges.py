"""The uniform's likelihood, which peaks where its ends touch the data.

It has no curvature there, and its likelihood ratio is not χ². But the ratio's exact law is known.
"""

import math
from functools import cached_property
from typing import Any

import numpy as np

from credo.distributions.continuous.beta import Beta
from credo.distributions.core.domains import REAL
from credo.errors import FitError
from credo.estimation.model import Parameter
from credo.estimation.priors import location_prior
from credo.estimation.scalars import ScalarModel
from credo.numerics.arrays import Floats


class UniformModel(ScalarModel):
    @cached_property
    def _scale(self) -> float:
        if isinstance(self.fitted, FitError):
            return abs(self.data.moments.low) or 1.0
        return float(self.fitted.high - self.fitted.low)

    @cached_property
    def _typical(self) -> dict[str, float]:
        return {"low": self.data.moments.low, "high": self.data.moments.high}

    @cached_property
    def parameters(self) -> list[Parameter]:  # type: ignore[override]
        least, most = self._typical.values()
        return [
            Parameter("low", REAL, least, self._scale, least, (-math.inf, least)),
            Parameter("high", REAL, most, self._scale, most, (most, math.inf)),
        ]

    cost = 1e-7
    _condensed = None

    def log_likelihood(self, offsets: Floats) -> Floats:
        least, most = self._typical.values()
        excess = (most - least - self._scale) + (offsets[1] - offsets[0])
        falls = self.weight * np.log1p(excess / self._scale)
        return np.where(excess > -self._scale, -falls, math.nan)

    def default_prior(self, name: str) -> Any:
        self.require_fit(name)
        return location_prior(self._typical[name], self._scale, self.weight)

    def unbounded_mass(self, flat: set[str]) -> str:
        return self._too_few(len(flat))

    def _width_ratio(self, count: int) -> Beta:
        """The law of the fitted width over the width with ``count`` more ends at their truth."""
        spare = self.weight - 1 + len(self.fixed)
        if spare <= 0:
            raise FitError(
                "The weights sum to 1 or less, which is too few rows to judge both ends."
            )
        return Beta(spare, count)

    def p_value(self, fall: float, count: int) -> float:
        law = self._width_ratio(count)
        return float(Beta(law.b, law.a).sf(-math.expm1(-fall / self.weight)))

    def fall(self, prob: float) -> float:
        return float(-math.log1p(-prob) * self.weight / self._width_ratio(1).a)
