"""The choice of route to a checked posterior: Laplace's Gaussian, importance sampling, or HMC."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from credo.errors import LimitError
from credo.inference.answer import Answer
from credo.inference.diagnostics.verdict import Diagnostics
from credo.inference.hmc.adaptation import DRAW_COST, StiffPart
from credo.inference.hmc.metric import Metric
from credo.inference.hmc.mode_jumps import ModeJumps, weighty
from credo.inference.hmc.sampler import MOST_VALUES, Effort, sample_hmc
from credo.inference.hmc.trace import Reader, Trace, iterations_at_once
from credo.inference.importance import sample_by_importance
from credo.inference.laplace import gaussian_error, kept_draws
from credo.inference.target import Density
from credo.numerics.arrays import Floats
from credo.numerics.optimize.newton import Mode
from credo.numerics.threads import ranges

CHEAP = 5e-5
"""The cost of a gradient, in seconds, below which sampling is too quick to be worth avoiding."""

RouteChoice = Literal["auto", "gaussian", "hmc", "importance"]

_GAUSSIAN_DRAWS, _GAUSSIAN_CHAINS = 4000, 4
USUAL_EFFORT = Effort()


def sample_posterior(
    target: Density,
    modes: Sequence[Mode],
    rng: np.random.Generator,
    *,
    keep: Reader = np.asarray,
    judge: Reader = np.asarray,
    effort: Effort = USUAL_EFFORT,
    route: RouteChoice = "auto",
    surrogate: Callable[[Answer], Answer | None] | None = None,
    stiff: StiffPart | None = None,
    size: int = 0,
) -> Answer:
    """Draw from ``target``, whose ``modes`` are known, by the cheapest route that passes its check.

    The answer holds ``keep(points)``, and chains are checked on ``judge`` of those: the
    parameters as users see them. A ``route`` that is forced is still checked, and "importance" is
    only tried before chains. Before chains run on the target itself, a ``surrogate`` is given the
    Gaussian's answer, and may return a better one. If ``keep`` draws parameters that the target has
    integrated out, ``size`` is the number that it gives.
    """
    mode, *others = modes = weighty(modes)
    size, completes = max(size, len(mode.point)), size > len(mode.point)
    count = effort.most_draws(size) or max(effort.draws, _GAUSSIAN_DRAWS)
    if size * count > MOST_VALUES:
        raise LimitError(
            f"Draws of {size:,} parameters would take more than the limit of 4 GB. "
            'Ask for fewer draws or parameters, or use the method "map".'
        )
    automatic = route in ("auto", "importance")
    worth_trying = surrogate or (automatic and target.cost + DRAW_COST * size > CHEAP)
    if route == "gaussian" or (worth_trying and not others):
        checks = Diagnostics("gaussian", error=gaussian_error(target, mode, rng))
        if route == "gaussian" or (automatic and checks.ok):
            return _gaussian(mode, checks, keep, (size, count), rng)
        if surrogate and (better := surrogate(_gaussian(mode, checks, keep, (size, count), rng))):
            return better
    if route == "importance" and not effort.most_draws(size):
        own = np.asarray if completes else keep
        drawn = sample_by_importance(target, modes, own, effort.draws, rng, DRAW_COST * size)
        drawn = _completed(drawn.centred, keep, judge, size) if drawn and completes else drawn
        if drawn and drawn.diagnostics.ok:
            return drawn
    metric = Metric.of_gaussian(mode.point, mode.factor)
    jumps = ModeJumps(modes) if others and metric.base is None else None
    found = sample_hmc(target, metric, keep, judge, effort, rng, jumps, stiff, size)
    if others and not jumps:
        warning = "it has several modes, in too many dimensions for the chains to cross"
        return replace(found, diagnostics=replace(found.diagnostics, warning=warning))
    return found


def _completed(points: Floats, keep: Reader, judge: Reader, size: int) -> Answer:
    """``keep`` of resampled points, checked in every parameter as chains are."""
    points, trace = np.concatenate(np.split(points, 2, axis=1), axis=2), Trace(keep, judge, None)
    _, length, chains = points.shape
    trace.plan(length)
    for start, stop in ranges(length, iterations_at_once(size, chains)):
        trace.add(points[:, start:stop], np.zeros((stop - start, chains)))
    checks = Diagnostics.of_chains(trace.convergence(), 0)
    return Answer(trace.draws, replace(checks, route="importance"))


def _gaussian(
    mode: Mode, checks: Diagnostics, keep: Reader, shape: tuple[int, int], rng: np.random.Generator
) -> Answer:
    each = -(-shape[1] // _GAUSSIAN_CHAINS)
    draws = kept_draws(mode, (shape[0], each * _GAUSSIAN_CHAINS), keep, rng)
    return Answer(draws.reshape(len(draws), each, _GAUSSIAN_CHAINS), checks)
