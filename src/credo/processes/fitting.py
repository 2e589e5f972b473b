"""From rows and a covariance with settings to learn, to the settings or draws of them."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from credo.errors import DataError, FitError, LimitError, ParameterError, quoted
from credo.inference.diagnostics.verdict import Diagnostics
from credo.inference.engine import sample_posterior
from credo.inference.hmc.sampler import Effort
from credo.numerics.arrays import Floats
from credo.numerics.optimize.differences import Differenced
from credo.numerics.optimize.modes import distinct
from credo.numerics.optimize.newton import Mode
from credo.processes.algebra import Covariance, Scales
from credo.processes.backtest import Backtest, backtest
from credo.processes.conditioned import JITTER
from credo.processes.covariances import Noise, Periodic
from credo.processes.evidence import MarginalLikelihood
from credo.processes.hyperparameters import Axis
from credo.processes.inputs import TrainingRows
from credo.processes.learning import learn, learn_default
from credo.processes.posterior import Hyperposterior
from credo.processes.search import RoughMode, finish
from credo.processes.seasons import SeasonSearch
from credo.statistics.moments import Moments

MOST_POSTERIOR_ROWS = 300
FEW_ROWS = 30
"""On fewer, intervals that take the learned settings as known are too narrow."""


class LearnedSettings(NamedTuple):
    """A covariance with every setting known, and the places of the ``free`` ones among them.

    ``draws`` has the shape (free, draws, chains), if a posterior was drawn. If it is ``unasked``,
    the settings are still those of highest evidence.
    """

    covariance: Covariance
    jitter: float
    free: tuple[int, ...] = ()
    draws: Floats | None = None
    diagnostics: Diagnostics | None = None
    backtest: Backtest | None = None
    unasked: bool = False


def fit(
    template: Covariance | None,
    periods: tuple[float, ...] | None,
    rows: TrainingRows,
    mean: float,
    df: float,
    rng: np.random.Generator | None,
    effort: Effort,
    asked: bool,
) -> LearnedSettings:
    """Maximise the evidence, or with an ``rng``, draw from the posterior if ``asked`` or needed."""
    if asked and rng is not None and len(rows.y) > MOST_POSTERIOR_ROWS:
        raise LimitError(
            f"A posterior over the hyperparameters takes at most {MOST_POSTERIOR_ROWS} rows, and "
            f'there are {len(rows.y):,}. So many pin them down well: use the method "mle".'
        )
    # Sorting makes the search, which starts on some of the rows, ignore their order.
    order = np.lexsort([rows.y, *rows.x.T[::-1]])
    x, moments = rows.x[order], Moments.of(rows.y[order])
    residuals = rows.y[order] - mean
    unit = float(np.hypot(moments.sd, moments.distance(mean)))
    scales = Scales([Axis(values, i) for i, values in enumerate(x.T)], rows.inputs.names, unit)

    def evidence_of(covariance: Covariance) -> MarginalLikelihood:
        scaled = covariance._scaled_to(scales)
        evidence = MarginalLikelihood(scaled, x, residuals, df, _jitter(scaled), unit)
        if evidence.free:
            _require_spread(rows, moments)
        return evidence

    def target_of(covariance: Covariance) -> Hyperposterior:
        return Hyperposterior(evidence_of(covariance))

    if template is None:
        _require_spread(rows, moments)
        inputs = rows.inputs
        search = SeasonSearch(
            scales.axes[0], residuals, inputs.names[0], inputs.dated[0], target_of
        )
        if periods and x.shape[1] > 1:
            raise ParameterError(f"A period needs one input, not {x.shape[1]}.")
        best = search.given(periods) if periods else learn_default(target_of)
        if periods is None and x.shape[1] == 1:
            best = search.found(best.height) or best
    else:
        noisy = any(term.noise for term in template.terms)
        evidence = evidence_of(template if noisy else template + Noise())
        if not evidence.free:
            return LearnedSettings(evidence.covariance, evidence.jitter)
        best = learn(Hyperposterior(evidence))[0]
    target, evidence = best.target, best.target.evidence
    point, free, draws, checks = finish(best).point, tuple(evidence.places), None, None
    tested = backtest(RoughMode(target, point, 0.0)) if template is None else None
    needed = template is None and df == np.inf and len(x) < FEW_ROWS
    needed = needed and not any(isinstance(term, Periodic) for term in evidence.covariance.terms)
    if rng is not None and (asked or needed):
        target = Hyperposterior(replace(evidence, walls=False))
        modes = distinct(map(finish, [RoughMode(target, point, 0.0), *learn(target)]))
        modes = [_with_true_curvature(target, mode) for mode in modes]
        answer = sample_posterior(
            target, modes, rng, keep=target.settings, effort=effort, route="hmc"
        )
        point, draws, checks = (
            modes[0].point if asked else point,
            answer.centred,
            answer.diagnostics,
        )
    unasked = draws is not None and not asked
    return LearnedSettings(
        target.covariance(point), evidence.jitter, free, draws, checks, tested, unasked
    )


def _with_true_curvature(target: Hyperposterior, mode: Mode) -> Mode:
    """The search used the average information, and chains are better started from the Hessian."""
    axes = mode.factor.unwhiten(np.eye(len(mode.point)))
    here = Differenced(target.values, axes, exact_gradient=target.gradient).expand(mode.point)
    return replace(mode, factor=here.curvature.factor() or mode.factor)


def _jitter(covariance: Covariance) -> float:
    """A noise that the user fixed above 0 is taken at its word, and nothing is added to it."""
    fixed = [term.sd for term in covariance.terms if term.noise and isinstance(term.sd, float)]
    return 0.0 if any(fixed) else JITTER


def _require_spread(rows: TrainingRows, moments: Moments) -> None:
    name = quoted([rows.outcome])
    if moments.low == moments.high:
        raise FitError(
            f"The evidence has no maximum, as {name} is constant: every value is "
            f"{moments.low:.15g}. Add rows, or fix every setting of the covariance."
        )
    if not 1e-100 < moments.sd < 1e100:
        raise DataError(f"The sd of {name} is {moments.sd:.3g}, out of range. Change its units.")
