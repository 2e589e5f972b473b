"""From independent rows and their priors to an estimate, by any method."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from credo.errors import ParameterError, quoted
from credo.estimation.independent_rows import IndependentRows
from credo.estimation.pieces import Overlay
from credo.estimation.priors import NamedPriors
from credo.estimation.profile import RowsProfile, UniformProfile
from credo.estimation.result import Estimate
from credo.estimation.search import find_optima, natural, no_mode
from credo.inference.answer import Answer
from credo.inference.engine import sample_posterior
from credo.inference.fit import Optimum, Readout, fit, second_mode
from credo.inference.hmc.sampler import Effort
from credo.inference.results import mean_and_sd, quantiles
from credo.numerics.linalg.matrices import identity

_NEGLIGIBLE = 7.0


def solve(
    rows: IndependentRows,
    priors: NamedPriors,
    method: str,
    effort: Effort,
    rng: np.random.Generator,
) -> Estimate:
    sampled, layout = method == "posterior", rows.layout
    if sampled and len(rows.fixed) == len(rows.blocks):
        raise ParameterError('Every parameter is fixed. Free one, or use method="mle".')
    best = rows.fitted() if method == "mle" else None
    known = None if best is None else layout.values(best)
    optima = find_optima(rows, priors.by_name, sampled, known)
    parameters = optima[0].target.parameters
    readout = Readout(layout.names, parameters.to_natural, identity(parameters.size))
    by_piece = _by_piece(optima)
    if sampled and len(by_piece) > 1:
        overlay = Overlay(by_piece)
        keep = partial(overlay.natural, rng)
        answer = sample_posterior(
            overlay, overlay.modes(), rng, keep=keep, effort=effort, route="rejection"
        )
    else:
        answer = fit(optima, readout, partial(no_mode, rows, method), rng, effort, "rejection")
    near = [each for each in by_piece[0] if each.mode.value >= optima[0].mode.value - _NEGLIGIBLE]
    answer = replace(answer, notes=(rows.note, second_mode(near, readout)))

    if sampled:
        draws = answer.centred.reshape(parameters.size, -1)
        checked = draws[:, np.unique([draws.argmin(axis=1), draws.argmax(axis=1)])]
    else:
        checked = np.column_stack([natural(each) for each in optima])
    own = known is not None and not optima[0].mode.step.any()
    if (len(optima) > 1 or not own) and (finer := rows.refined(checked - rows.origins)):
        return solve(finer, priors, method, effort, rng)
    if not sampled:
        return _point_estimate(rows, priors, method, optima, answer, best if own else None)
    # Means keep a vector's constraints. Medians keep the ratios that tie skewed scalars together.
    central = mean_and_sd(draws)[0] if layout.vector else quantiles(draws.copy(), np.array(0.5))
    central = np.array([*map(rows.fixed.get, layout.names, central)])
    return Estimate(method, answer, layout, layout.member(central), priors, rows.weight)


def _by_piece(optima: Sequence[Optimum]) -> list[list[Optimum]]:
    """Those that share their priors and ranges together, in the order of their highest."""
    pieces: dict[int, list[Optimum]] = {}
    for optimum in optima:
        pieces.setdefault(id(optimum.target.parameters.blocks), []).append(optimum)
    return [*pieces.values()]


def _point_estimate(
    rows: IndependentRows,
    priors: NamedPriors,
    method: str,
    optima: Sequence[Optimum],
    answer: Answer,
    best: Any,
) -> Estimate:
    """``best`` is the family's own fit, where that is the highest."""
    layout, top, pinned = rows.layout, optima[0], [*optima[0].target.parameters.pinned]
    if best is None:
        best = layout.member([*map(rows.fixed.get, layout.names, natural(top).tolist())])
    values, loglik, (note, *others) = layout.values(best), rows.loglik(best), answer.notes
    height = top.mode.value
    if method == "mle" and np.isinf(values[pinned]).any():
        # The limit may belong to another family, where this one's formulas do not reach.
        note, height = best.note, height if len(top.mode.point) else loglik
    if pinned:
        names, verb = quoted([layout.names[j] for j in pinned], 4), "lie" + "s" * (len(pinned) == 1)
        others.insert(0, f"{names} {verb} on a bound, with no standard error. Use the interval.")
    drawn, notes = values[:, None, None], (note, *others)
    answer = replace(answer, drawn=drawn, estimate=values, loglik=loglik, notes=notes)
    kind = UniformProfile if layout.family.__name__ == "Uniform" else RowsProfile
    profile = kind(rows, priors.by_name, optima, height, loglik)
    return Estimate(method, answer, layout, best, priors, rows.weight, profile)
