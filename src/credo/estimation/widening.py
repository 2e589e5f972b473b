"""Default priors give way where the data pin a parameter down, far from where they expect it."""

import math

import numpy as np

from credo.distributions.continuous.gamma import Gamma
from credo.distributions.continuous.log_normal import LogNormal
from credo.distributions.continuous.normal import Normal
from credo.distributions.core.univariate import Univariate
from credo.estimation.independent_rows import IndependentRows
from credo.estimation.priors import NamedPriors
from credo.estimation.search import find_optima, natural, readout_of
from credo.inference.fit import Optimum
from credo.numerics.arrays import Floats

_SUSPECT, _MOST_PULL, _SLIGHT = 0.15, 0.25, 0.05  # In standard errors.
_PINNED_DOWN = 0.2
"""The most error, as a share of a positive parameter, at which the data are taken to settle it."""


def widened(rows: IndependentRows, priors: NamedPriors, optimum: Optimum) -> NamedPriors | None:
    """The priors with wider defaults, if those at the ``optimum`` pull too hard."""
    if not priors.defaults or priors.widened or optimum.mode.ending != "converged":
        return None
    if _pulls(rows, priors, optimum, 2 * _PINNED_DOWN)[0] < _SUSPECT:
        return None
    own = {name: prior for name, prior in priors.by_name.items() if name not in priors.defaults}
    flat = find_optima(rows, own, jacobian=False)[0]
    if flat.mode.ending != "converged":
        return None
    most, each = _pulls(rows, priors, flat, _PINNED_DOWN)
    if most < _MOST_PULL:
        return None
    values, errors = natural(flat).tolist(), flat.errors(readout_of(flat)).tolist()
    wider = {
        name: _centred_on(priors.by_name[name], values[j], errors[j])
        for j, name in enumerate(rows.layout.names)
        if abs(each[j]) >= min(_SLIGHT, abs(each).max())
    }
    return NamedPriors({**priors.by_name, **wider}, priors.defaults, (*wider,))


def _pulls(
    rows: IndependentRows, priors: NamedPriors, optimum: Optimum, pinned_down: float
) -> tuple[float, Floats]:
    """The most errors by which the defaults together move a parameter, and each one's own pull."""
    readout = readout_of(optimum)
    errors, each = optimum.errors(readout), np.zeros(len(rows.blocks))
    for j, (block, value) in enumerate(zip(rows.blocks, natural(optimum).tolist(), strict=True)):
        settled = errors[j] > 0 and (block.low < 0 or errors[j] < pinned_down * value)
        if block.name in priors.defaults and settled:
            prior = priors.by_name[block.name]
            # About its own centre, a log-normal is flat in the parameter's log.
            if not (isinstance(prior, LogNormal) and 0.4 < prior.cdf(value) < 0.6):
                each[j] = prior._derivatives(np.array(value))[0] * errors[j]
    if abs(each).sum() < _SUSPECT:
        return 0.0, each
    return float(abs(optimum.correlation(readout) @ each).max()), each


def _centred_on(default: Univariate, value: float, error: float) -> Univariate:
    """A wide prior whose mode is at ``value``."""
    if isinstance(default, Normal):
        return Normal(value, math.hypot(default.sd, 10 * error))
    return Gamma(2.0, rate=1 / value)
