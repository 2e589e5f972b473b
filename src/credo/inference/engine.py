"""From a mode to a checked posterior."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from credo.errors import LimitError
from credo.inference.diagnostics.verdict import MOST_GAUSSIAN_ERROR, Diagnostics
from credo.inference.hmc.metric import Metric
from credo.inference.hmc.mode_jumps import Leaps, weighty
from credo.inference.hmc.sampler import MOST_VALUES, Effort, Posterior, Reader, sample_hmc
from credo.inference.laplace import gaussian_error, kept_draws
from credo.inference.target import Density
from credo.numerics.optimize.newton import Mode

CHEAP = 5e-5
"""The cost of a gradient, in seconds, below which sampling is too quick to be worth avoiding."""

_GAUSSIAN_DRAWS, _GAUSSIAN_CHAINS = 4000, 4
_USUAL = Effort()


def infer(
    target: Density,
    modes: Sequence[Mode],
    rng: np.random.Generator,
    *,
    keep: Reader = np.asarray,
    judge: Reader = np.asarray,
    effort: Effort = _USUAL,
    route: Literal["auto", "gaussian", "hmc"] = "auto",
) -> Posterior:
    """Draw from ``target``, whose ``modes`` are known, by the cheapest route that passes its check.

    The result holds ``keep(points)``, and chains are checked on ``judge`` of those: the
    parameters as users see them. A ``route`` that is forced is still checked.
    """
    mode, *others = modes = weighty(modes)
    if len(mode.point) * max(effort.draws, _GAUSSIAN_DRAWS) > MOST_VALUES:
        raise LimitError(
            f"Draws of {len(mode.point):,} parameters would take more than the limit of 4 GB. "
            'Ask for fewer draws or parameters, or use the method "map".'
        )
    if route == "gaussian" or (route == "auto" and target.cost > CHEAP and not others):
        error = gaussian_error(target, mode, rng)
        if route == "gaussian" or error <= MOST_GAUSSIAN_ERROR:
            each = -(-max(effort.draws, _GAUSSIAN_DRAWS) // _GAUSSIAN_CHAINS)
            draws = kept_draws(mode, each * _GAUSSIAN_CHAINS, keep, rng)
            shape = (len(draws), each, _GAUSSIAN_CHAINS)
            return Posterior(draws.reshape(shape), Diagnostics("gaussian", error=error))
    metric = Metric.of_gaussian(mode.point, mode.factor)
    leaps = Leaps(modes) if others and metric.base is None else None
    posterior = sample_hmc(target, metric, keep, judge, effort, rng, leaps)
    if others and not leaps:
        warning = "it has several modes, in too many dimensions for the chains to cross"
        return replace(posterior, diagnostics=replace(posterior.diagnostics, warning=warning))
    return posterior
