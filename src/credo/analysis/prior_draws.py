"""The priors as one distribution: draws from it, and the constant that makes it integrate to 1.

Each prior is on one linear combination of the centred parameters, its *argument*. The arguments
are independent, except that sigma, df and shape are positive and cut points keep their order.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csc_array, csr_array, diags_array
from scipy.sparse.linalg import splu

from credo.distributions.continuous.normal import Normal
from credo.errors import ParameterError
from credo.numerics.arrays import Floats
from credo.regression.constraints import Parametrisation
from credo.regression.layout import ParameterLayout
from credo.regression.priors import WIDTH, Priors
from credo.regression.random_effects.scales import GroupScales

_TRIAL_VALUES, _LEAST_ORDERED = 2**22, 50


def improper_names(priors: Priors) -> list[str]:
    """The parameters that have no proper prior, but for correlations, which are bounded."""
    model = priors.model
    own = np.delete(np.arange(model.population_size), [*model.hidden]).tolist()
    return [model.names[j] for j in own + model.sds if not priors.is_proper(j)]


@dataclass(frozen=True, eq=False)
class JointPrior:
    """Priors that are all proper."""

    priors: Priors

    @cached_property
    def _size(self) -> int:
        return self.priors.model.population_size

    @cached_property
    def _to_arguments(self) -> Any:
        model, kinds = self.priors.model, np.zeros(self.priors.model.size)
        kinds[[j for j in self.priors.owners if j < model.size]] = 1
        kinds[[*model.hidden]] = 2
        rows = diags_array(1.0 * (kinds == 0)) @ csr_array(self.priors.to_defaults)
        rows += diags_array(1.0 * (kinds == 1)) @ csr_array(model.to_printed)
        return (rows + diags_array(1.0 * (kinds == 2))).tocsr()[: self._size]

    @cached_property
    def _interchangeable(self) -> bool:
        """Whether the cut points share one prior, so that any order of them is as likely."""
        cuts = self.priors.model.cuts
        return len(cuts) < 2 or any(np.isin(cuts, t.positions).all() for t in self.priors.terms)

    def _positive(self, position: int) -> bool:
        return position in self.priors.model.constant_parameters

    def _unordered(self, count: int, rng: np.random.Generator) -> Floats:
        """All but the group effects, with cut points that may be out of order."""
        model = self.priors.model
        draws = np.zeros((len(model.names), count))
        arguments = draws[: self._size]
        if model.scaled:
            scales = GroupScales(ParameterLayout(model, True), self.priors, jacobian=True)
            draws[model.size :] = scales.sample(count, rng)
        for penalty in model.penalties:
            arguments[penalty.effects] = penalty.sample(
                draws[penalty.start], WIDTH * penalty.predictor.unit, rng
            )
        for position, value in model.hidden.items():
            arguments[position] = value
        for position, value in self.priors.fixed.items():
            arguments[position : position + (position < self._size)] = value
        for positions, prior, _ in self.priors.terms:
            if self._positive(positions[0]):
                levels = prior.sf(0.0) * (1 - rng.random(count))
                arguments[positions] = prior.quantile(levels, upper=True)
            else:
                shape = (count,) if prior.batch_shape else (count, len(positions))
                arguments[positions] = prior.sample(shape, rng).T
        endless = np.isinf(arguments[:, 0])
        arguments[endless] = 0.0
        arguments[:] = splu(csc_array(self._to_arguments[:, : self._size])).solve(arguments)
        arguments[endless] = np.inf
        return draws

    def _ordered(self, rng: np.random.Generator) -> tuple[Floats, int]:
        """Those of many draws whose cut points are in order, and how many were tried."""
        tried = _TRIAL_VALUES // len(self.priors.model.names)
        draws = self._unordered(tried, rng)
        kept = (np.diff(draws[self.priors.model.cuts], axis=0) > 0).all(axis=0)
        if kept.sum() < _LEAST_ORDERED:
            raise ParameterError(
                "The priors on the cut points almost never put them in order. Give them one "
                'prior, as "cuts", or priors that each cover their own range.'
            )
        return draws[:, kept], tried

    def sample(self, count: int, rng: np.random.Generator) -> Floats:
        """Draws of all the centred parameters, as (parameters, count)."""
        model = self.priors.model
        if self._interchangeable:
            draws = self._unordered(count, rng)
            draws[model.cuts] = np.sort(draws[model.cuts], axis=0)
        else:
            ordered = self._ordered(rng)[0]
            draws = ordered[:, np.arange(count) % ordered.shape[1]]
        for covariance in model.covariances:
            draws[covariance.effects] = covariance.sample(draws[covariance.positions], rng)
        return draws

    def log_constant(
        self, parametrisation: Parametrisation, rng: np.random.Generator
    ) -> tuple[float, float]:
        """What a ``LogPosterior`` leaves out of the log prior, and the error in that."""
        model, total, error = self.priors.model, 0.0, 0.0
        for positions, prior, _ in self.priors.terms:
            if type(prior) is Normal:
                sds = np.broadcast_to(prior.sd, len(positions))
                total -= float(np.log(sds * math.sqrt(2 * math.pi)).sum())
            if self._positive(positions[0]):
                total -= float(prior.logsf(0.0))
        if self._interchangeable:
            total += math.lgamma(len(model.cuts) + 1)
        else:
            ordered, tried = self._ordered(rng)
            share = ordered.shape[1] / tried
            total, error = total - math.log(share), math.sqrt((1 - share) / ordered.shape[1])
        varying = [j for term in self.priors.terms for j in term.positions.tolist()]
        free = parametrisation.parameters.free
        own = free[~parametrisation.layout.is_random[free]]
        if varying:
            jacobian = (
                self._to_arguments[varying] @ csr_array(parametrisation.to_centred.matrix)[:, own]
            )
            total += float(np.log(abs(splu(csc_array(jacobian)).U.diagonal())).sum())
        return total, error
