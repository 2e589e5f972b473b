"""Accelerated failure time models: log y = η + noise, so coefficients are logs of time ratios."""

from abc import ABC, abstractmethod

import numpy as np

from credo.distributions.continuous.exponential import Exponential
from credo.distributions.continuous.log_normal import LogNormal
from credo.families.base import POSITIVES, Parameter, RegressionFamily
from credo.families.links import LOG
from credo.numerics.primitives import Value, log

SHAPE = Parameter("shape", lambda unit: LogNormal(np.log(unit), 1.5))
SIGMA = Parameter("sigma", lambda unit: Exponential(rate=1 / unit), se_power=-1)


class Accelerated(RegressionFamily, ABC):
    """Its one parameter sets the spread of the noise."""

    support = POSITIVES
    link = LOG
    ratios = "Time ratios"
    has_tails = True

    @abstractmethod
    def log_noise(self, z: Value) -> Value:
        """The log density of the standard noise."""

    @abstractmethod
    def log_noise_tail(self, z: Value, side: Value) -> Value:
        """The log of its tail."""

    def steepness(self, parameter: Value) -> Value:
        """What multiplies log y - η to give the standard noise."""
        return parameter

    def log_density(self, y: Value, eta: Value, parameter: Value, se: Value = 1.0) -> Value:
        steepness = self.steepness(parameter)
        return self.log_noise((log(y) - eta) * steepness / se) + log(steepness) - log(y * se)

    def log_tail(
        self, y: Value, side: Value, eta: Value, parameter: Value, se: Value = 1.0
    ) -> Value:
        return self.log_noise_tail((log(y) - eta) * self.steepness(parameter) / se, side)

    def describe(self, outcome: str) -> str:
        return f"the log of the {self.typical} of {outcome}"

    typical = "median"
    """The word for exp(η)."""
