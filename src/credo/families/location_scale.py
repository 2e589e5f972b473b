"""Location-scale families: y = η + sigma × noise."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from credo.distributions.continuous.exponential import Exponential
from credo.families.base import Inputs, Known, Parameter, RegressionFamily
from credo.families.outcome import OutcomeSummary, constant_outcome
from credo.numerics.arrays import Floats
from credo.numerics.primitives import Value, log

SIGMA = Parameter("sigma", lambda unit: Exponential(rate=1 / unit), is_scale=True, se_power=-1)


class LocationScale(RegressionFamily, ABC):
    """The first parameter is ``SIGMA``, which a row's known standard error multiplies."""

    options = ("se", "precisions")
    location_scale = additive = has_tails = True

    @abstractmethod
    def log_noise(self, *values: Any, **_: Any) -> Value:
        """The log density of a standardised residual, given the parameters after sigma."""

    def log_noise_tail(self, *values: Any, **_: Any) -> Value:
        """The log of its tail, from it, a side and the same parameters."""
        raise NotImplementedError

    def log_density(
        self, y: Value, eta: Value, sigma: Value, *shapes: Value, se: Value = 1.0
    ) -> Value:
        return self.log_noise((y - eta) / sigma / se, *shapes) - log(sigma) - log(se)

    def log_tail(
        self, y: Value, side: Value, eta: Value, sigma: Value, *shapes: Value, se: Value = 1.0
    ) -> Value:
        return self.log_noise_tail((y - eta) / sigma / se, side, *shapes)

    def learn(
        self, summary: OutcomeSummary, levels: Sequence[str] | None, event: str | None
    ) -> Self:
        if summary.residuals.sd == 0:
            shifted = "" if summary.values.sd == 0 else " less the offset"
            raise constant_outcome(summary.name + shifted, summary.residuals.low)
        return self

    def standard(self, summary: OutcomeSummary) -> tuple[float, float]:
        weight = summary.residuals.weight
        correction = (weight / (weight - 1)) ** 0.5 if weight >= 2 else 1.0
        return float(summary.residuals.mean), float(summary.residuals.sd * correction)

    def mean(self, inputs: Inputs) -> Floats:
        return inputs[0]

    def spread(self, inputs: Inputs, known: Known) -> Floats:
        return np.asarray(inputs[1] * known.get("se", 1.0))

    def simulate(self, inputs: Inputs, known: Known, rng: np.random.Generator) -> Floats:
        noise = super().simulate([0.0 * inputs[0], np.ones(1), *inputs[2:]], {}, rng)
        return np.asarray(inputs[0] + self.spread(inputs, known) * noise)
