"""Starts for each mode of a group sd, by a scan of the marginal under one quadratic expansion.

A slope that differs within and between groups gives the sd two modes: a small one if the slope
between groups is taken, and a large one if the slope within them is.
"""

import math
from collections.abc import Callable, Iterator

import numpy as np

from credo.numerics.arrays import Floats
from credo.numerics.optimize.objective import Expansion
from credo.regression.priors import WIDTH
from credo.regression.random_effects.marginal import Evaluation, Marginal
from credo.regression.random_effects.spherical import Spherical

_GRID = np.exp(np.arange(-3.5, 4.0))  # In multiples of the noise, or of the sd's usual size.
_WIDE_GRID = np.exp(np.arange(-8.0, 12.0, 0.25))


def first_scales(marginal: Marginal) -> Floats:
    """Where to start: each penalty's sd is best as if its columns were orthogonal to all others.

    A curve of many turns has a poorer mode at a small sd, which a search from there would keep.
    """
    if not marginal.penalties:
        return marginal.scales.start()
    _, gradient, curvature = marginal.joint.expand(marginal.inner)
    information, best = curvature.diagonal().clip(0), []
    scores = gradient + information * marginal.inner
    for own, units in zip(marginal.penalties, marginal.scales.penalty_units, strict=True):
        variances = np.outer(_WIDE_GRID, units) ** 2
        gains = 1 + variances * information[own]
        heights = (scores[own] ** 2 * variances / gains - np.log(gains)).sum(axis=1)
        best.append(_WIDE_GRID[np.argmax(heights - np.log(_WIDE_GRID) ** 2 / WIDTH**2)])
    return marginal.scales.start(np.array(best))


def sd_starts(marginal: Marginal, point: Floats, at: Evaluation) -> Iterator[tuple[Floats, Floats]]:
    """The joint coordinates and those of the scales at each peak, but for that at ``point``."""
    if not math.isfinite(at.value):
        return
    scales, joint, model = marginal.scales, marginal.joint, marginal.scales.layout.model
    parameters, own = scales.parameters, point[len(marginal.outer) :]
    sigma = scales.sigma(joint)
    noise = float(np.prod(joint.parameters.constrain(at.point[:, None])[sigma]))
    # The expansion is moved to where the effects are 0, which is the same point under any root.
    origin = at.point.copy()
    origin[at.conditional.effects] = 0.0
    value, gradient, curvature = at.joint
    fall = (curvature @ (move := origin - at.point)[:, None])[:, 0]
    moved = Expansion(value + move.dot(gradient - fall / 2), gradient - fall, curvature.rough())
    held = joint.parameters.bounds.which
    maximised = marginal.outer if len(marginal.blocks) == 1 else held
    freedom = model.design.total_weight - joint.jacobian * model.fixed_effect_count

    def height(conditional: Spherical) -> tuple[float, Callable[[], Floats], float]:
        """The marginal, what gives the inner mode, and the factor that best rescales every sd."""
        value, gradient, curvature = conditional.of(origin, moved)
        if (factor := curvature.holding(held).factor()) is None:
            return -math.inf, origin.copy, 1.0
        gradient[held] = 0.0
        white, logs, stretch = factor.whiten_gradient(gradient), np.log(factor.pivots()), 1.0
        rise = value + float(white @ white) / 2 - at.spherical.value
        if len(sigma) and freedom > 0:
            stretch = math.sqrt(max(1 - 2 * rise / freedom, 0.1 / freedom))
            rise = -freedom * math.log(stretch)
        logs[maximised] = 0.0
        rise -= logs.sum() / 2
        return rise, lambda: conditional.centred(origin + factor.unwhiten(white)), stretch

    values = parameters.values(own[:, None])[:, 0]
    of_groups = np.isin(
        parameters.free + model.size,
        [j for each in model.grouped for j in range(each.start, each.start + each.width)],
    )
    for k in np.flatnonzero(scales.is_sd[parameters.free] & of_groups).tolist():
        sds, trial = noise * _GRID, np.repeat(values[None], len(_GRID), axis=0)
        here = np.log(values[parameters.free[k]] / sds).clip(max=len(_GRID) - 1)[0].clip(0)
        trial[:, parameters.free[k]] = sds
        roots = scales.roots(np.array([parameters.point(each) for each in trial]).T)
        found = [height(marginal.conditional(roots, j)) for j in range(len(_GRID))]
        heights = np.array([each[0] for each in found]) + roots.log_prior
        walls = np.pad(heights, 1, constant_values=-math.inf)
        for j in np.flatnonzero((heights > walls[:-2]) & (heights > walls[2:])).tolist():
            if abs(j - here) > 1 and heights[j] > heights[round(here)] - 50:
                inner, stretch = found[j][1](), found[j][2]
                inner[sigma] += math.log(stretch)
                yield inner, parameters.point(trial[j] * np.where(scales.is_sd, stretch, 1.0))
