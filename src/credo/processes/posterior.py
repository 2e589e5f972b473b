"""The evidence times the priors of a process's free settings, over the settings' logs."""

import math
from dataclasses import replace

import numpy as np

from credo.distributions.continuous.log_normal import LogNormal
from credo.distributions.continuous.normal import Normal
from credo.distributions.core.univariate import Univariate
from credo.distributions.derived.transformed import Transformed
from credo.inference.answer import Answer
from credo.inference.diagnostics.verdict import Diagnostics
from credo.inference.log_posterior import LogPosterior
from credo.inference.parameters import ParameterBlock, Parameters
from credo.numerics.arrays import Floats, Integers
from credo.numerics.optimize.newton import Mode
from credo.processes.algebra import Covariance
from credo.processes.evidence import MarginalLikelihood
from credo.processes.hyperparameters import Free

_LEVEL = 5.0
_LOG_SDS = {"sd": 1.0, "noise": 1.5, "length": 1.25, "period": 1.0, "shape": 1.0}


class Hyperposterior(LogPosterior):
    """A setting with no prior gets a default one, unless the ``evidence`` has walls."""

    def __init__(self, evidence: MarginalLikelihood) -> None:
        self.priors = [own.prior or _default(own, evidence.walls) for own in evidence.free]
        blocks = [ParameterBlock(str(j), prior=_on_log(own)) for j, own in enumerate(self.priors)]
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

    def point_estimate(self, mode: Mode) -> Answer:
        """A setting has no standard error past a wall, or where the evidence is level."""
        point, (low, high) = mode.point[:, None], self.evidence.ranges[..., 0]
        values, logs = self.settings(point)[:, 0], self.constrain(point)[:, 0]
        errors = values * self.parameters.slopes(mode.point) * mode.sds
        measured = (low < logs) & (logs < high) & (mode.sds < _LEVEL)
        directions = mode.factor.whiten_gradient(np.diag(1 / mode.sds))
        return Answer(
            values[:, None, None],
            Diagnostics("gaussian"),
            estimate=values,
            errors=np.where(measured, abs(errors), math.nan),
            correlated=directions.T @ directions,
        )


def _default(free: Free, walls: bool) -> LogNormal | None:
    centre = math.log(free.typical * (0.25 if free.role == "noise" else 1.0))
    return None if walls else LogNormal(centre, _LOG_SDS[free.role])


def _on_log(prior: Univariate | None) -> Univariate | None:
    if isinstance(prior, LogNormal):
        return Normal(prior.log_mean, prior.log_sd)
    return prior and Transformed(prior, "log")
