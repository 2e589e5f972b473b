"""The evidence times the priors of a process's free settings, over the settings' logs."""

import math
from dataclasses import replace

import numpy as np

from credo.distributions.continuous.log_normal import LogNormal
from credo.distributions.continuous.normal import Normal
from credo.distributions.core.univariate import Univariate
from credo.distributions.derived.transformed import Transformed
from credo.inference.log_posterior import LogPosterior
from credo.inference.parameters import ParameterBlock, Parameters
from credo.numerics.arrays import Floats, Integers
from credo.processes.algebra import Covariance
from credo.processes.evidence import MarginalLikelihood
from credo.processes.hyperparameters import Free

_LOG_SDS = {"sd": 1.0, "noise": 1.5, "length": 1.25, "period": 1.0, "shape": 1.0}


class Hyperposterior(LogPosterior):
    """A setting with no prior gets a default one, unless the ``evidence`` has walls."""

    def __init__(self, evidence: MarginalLikelihood) -> None:
        blocks = [
            ParameterBlock(str(place), prior=_prior_on_log(own, default=not evidence.walls))
            for place, own in enumerate(evidence.free)
        ]
        super().__init__(evidence, Parameters(blocks), jacobian=True)
        self.evidence = evidence

    def of_rows(self, rows: Integers) -> "Hyperposterior":
        whole = self.evidence
        return Hyperposterior(replace(whole, x=whole.x[rows], residuals=whole.residuals[rows]))

    def settings(self, points: Floats) -> Floats:
        """The free settings (size, S) at these points."""
        return np.exp(self.constrain(points))

    def covariance(self, point: Floats) -> Covariance:
        values = self.settings(point[:, None])[:, 0].tolist()
        return self.evidence.covariance._with(self.evidence.places, values)

    def points(self, settings: Floats) -> Floats:
        """The inverse of ``settings``."""
        return np.column_stack([self.parameters.point(logs, 0.01) for logs in np.log(settings).T])


def _prior_on_log(free: Free, default: bool) -> Univariate | None:
    if isinstance(free.prior, LogNormal):
        return Normal(free.prior.log_mean, free.prior.log_sd)
    if free.prior:
        return Transformed(free.prior, "log")
    centre = math.log(free.typical * (0.25 if free.role == "noise" else 1.0))
    return Normal(centre, _LOG_SDS[free.role]) if default else None
