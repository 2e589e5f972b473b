"""From independent rows and their priors to an estimate, by any method."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from credo.distributions.core.base import Distribution
from credo.distributions.core.univariate import Univariate
from credo.errors import FitError, ParameterError, quoted
from credo.estimation.evidence import evidence, integrated
from credo.estimation.function_layout import FunctionLayout
from credo.estimation.independent_rows import IndependentRows
from credo.estimation.priors import NamedPriors, own_priors
from credo.estimation.profile import RowsProfile, UniformProfile
from credo.estimation.result import Estimate
from credo.estimation.search import by_piece, find_optima, natural, no_mode, readout_of
from credo.estimation.widening import widened
from credo.inference.answer import Answer
from credo.inference.fit import Optimum, fit, second_mode, with_prior_modes, with_tails_checked
from credo.inference.hmc.sampler import Effort
from credo.inference.prior_checks import conflicts
from credo.inference.results import mean_and_sd, quantiles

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
    if wider := widened(rows, priors, optima[0]):
        priors, optima = wider, find_optima(rows, wider.by_name, sampled)
    parameters, own = optima[0].target.parameters, own_priors(rows, priors)
    readout = readout_of(optima[0])._replace(priors=own)
    if len(by_piece(optima)) == 1:
        optima = with_prior_modes(optima, readout)
    pieces = by_piece(optima)
    if sampled and len(pieces) > 1:
        whole = integrated(rows, priors, optima, effort, rng)
        answer = with_tails_checked(whole.answer(), optima, readout)
    else:
        answer = fit(optima, readout, partial(no_mode, rows, method), rng, effort, "importance")
    near = [each for each in pieces[0] if each.mode.value >= optima[0].mode.value - _NEGLIGIBLE]
    answer = replace(
        answer, notes=(rows.note, second_mode(near, readout), *_conflicts(rows, own, optima[0]))
    )

    if sampled:
        draws = answer.centred.reshape(parameters.size, -1)
        checked = draws[:, np.unique([draws.argmin(axis=1), draws.argmax(axis=1)])]
    else:
        checked = np.column_stack([natural(each) for each in optima])
    kept = known is not None and not optima[0].mode.step.any()
    if (len(optima) > 1 or not kept) and (finer := rows.refined(checked - rows.origins)):
        return solve(finer, priors, method, effort, rng)
    if not sampled:
        return _point_estimate(rows, priors, method, optima, answer, best if kept else None)
    # Means keep a vector's constraints. Medians keep the ratios that tie skewed scalars together.
    central = mean_and_sd(draws)[0] if layout.vector else quantiles(draws.copy(), np.array(0.5))
    central = np.array([*map(rows.fixed.get, layout.names, central)])
    integral = partial(evidence, rows, priors, effort)
    return Estimate(
        method, answer, layout, layout.member(central), priors, rows.weight, _evidence=integral
    )


def _conflicts(rows: IndependentRows, own: dict[int, Univariate], top: Optimum) -> list[str]:
    """Compare the user's ``own`` priors with the maximum likelihood, if there is one."""
    if not own or isinstance(rows.best, FitError):
        return []
    known = None if rows.best is None else rows.layout.values(rows.best)
    start = dict(zip(rows.layout.names, natural(top), strict=True)) if rows.traced else {}
    bare = find_optima(replace(rows, starts=()), rows.fixed, False, known, [start])[0]
    if bare.mode.ending != "converged":
        return []
    errors = bare.errors(readout_of(bare))
    errors[[*bare.target.parameters.pinned]] = np.nan
    return conflicts(own, rows.layout.names, natural(bare), errors)


def _point_estimate(
    rows: IndependentRows,
    priors: NamedPriors,
    method: str,
    optima: Sequence[Optimum],
    answer: Answer,
    best: Distribution | None,
) -> Estimate:
    """``best`` is the family's own fit, where that is the highest."""
    layout, top, pinned = rows.layout, optima[0], [*optima[0].target.parameters.pinned]
    found = [*map(rows.fixed.get, layout.names, natural(top).tolist())]
    own = isinstance(layout, FunctionLayout)
    best = layout.member(found) if best is None else best
    values = np.array(found) if own else layout.values(best)
    loglik, (note, *others) = rows.loglik(best), answer.notes
    height = top.mode.value
    if method == "mle" and np.isinf(values[pinned]).any():
        # The limit may belong to another family, where this one's formulas do not reach.
        note, height = best.note, height if len(top.mode.point) else loglik
    if pinned:
        names, verb = quoted([layout.names[j] for j in pinned], 4), "lie" + "s" * (len(pinned) == 1)
        others.insert(0, f"{names} {verb} on a bound, with no standard error. Use the interval.")
    drawn, notes = answer.drawn if own else values[:, None, None], (note, *others)
    answer = replace(answer, drawn=drawn, estimate=values, loglik=loglik, notes=notes)
    kind = UniformProfile if layout.are_ends else RowsProfile
    profile = kind(rows, priors.by_name, optima, height, loglik)
    return Estimate(method, answer, layout, best, priors, rows.weight, profile)
