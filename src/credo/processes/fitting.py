"""From rows and a covariance with settings to learn, to the settings or draws of them."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from credo.errors import DataError, FitError, LimitError, ParameterError, quoted
from credo.inference.answer import Answer
from credo.inference.engine import sample_posterior
from credo.inference.hmc.sampler import Effort
from credo.inference.priors import brief
from credo.numerics.arrays import Floats
from credo.numerics.optimize.modes import distinct
from credo.processes.algebra import Covariance, Scales
from credo.processes.backtest import Backtest, backtest
from credo.processes.conditioned import JITTER
from credo.processes.covariances import Noise
from credo.processes.evidence import MarginalLikelihood
from credo.processes.hyperparameters import Axis
from credo.processes.inputs import TrainingRows
from credo.processes.learning import learn, learn_default
from credo.processes.posterior import Hyperposterior
from credo.processes.search import RoughMode, finish
from credo.processes.seasons import SeasonSearch
from credo.statistics.moments import Moments

MOST_POSTERIOR_ROWS = 300
_LEVEL = 4.0
_FEW_ROWS, _ROWS_A_SETTING, _ENOUGH_ROWS = 30, 8, 100


def are_few(rows: int, settings: int) -> bool:
    """Whether intervals that take so many learned settings as known would be too narrow."""
    return rows < min(max(_FEW_ROWS, _ROWS_A_SETTING * settings), _ENOUGH_ROWS)


class LearnedSettings(NamedTuple):
    """A covariance with every setting known, and the places of the ``free`` ones among them.

    The ``answer`` and the ``priors``, in brief, are about those. If it has draws that were
    ``unasked``, the covariance is still that of highest evidence. Beside draws, a prior mean that
    came from the rows is not known either, and has the sd ``level``.
    """

    covariance: Covariance
    jitter: float
    free: tuple[int, ...] = ()
    answer: Answer | None = None
    priors: tuple[str, ...] = ()
    backtest: Backtest | None = None
    unasked: bool = False
    level: float = 0.0

    def to_draw(self, covariance: Covariance) -> tuple[Covariance, float]:
        """The covariance and jitter of a draw. One that is unasked must not fail on rounding."""
        levelled = covariance + self.level**2 if self.level else covariance
        return levelled, self.jitter or JITTER * self.unasked

    @property
    def draws(self) -> Floats | None:
        """As (free, draws), if a posterior was drawn."""
        if self.answer is None or self.answer.estimate is not None:
            return None
        return self.answer.centred.reshape(len(self.free), -1)


def fit(
    template: Covariance | None,
    periods: tuple[float, ...] | None,
    rows: TrainingRows,
    given_mean: float | None,
    df: float,
    method: str | None,
    effort: Effort,
    rng: np.random.Generator,
) -> LearnedSettings:
    """Maximise the evidence, and draw from the posterior if that is asked for or needed."""
    if (asked := method == "posterior") and len(rows.y) > MOST_POSTERIOR_ROWS:
        raise LimitError(
            f"A posterior over the hyperparameters takes at most {MOST_POSTERIOR_ROWS} rows, and "
            f'there are {len(rows.y):,}. So many pin them down well: use the method "mle".'
        )
    # Sorting makes the search, which starts on some of the rows, ignore their order.
    order = np.lexsort([rows.y, *rows.x.T[::-1]])
    x, moments = rows.x[order], Moments.of(rows.y[order])
    residuals = rows.y[order] - (mean := prior_mean(rows, given_mean))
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
    target, evidence, top = best.target, best.target.evidence, finish(best)
    tested = backtest(RoughMode(target, top.point, 0.0)) if template is None else None
    free, covariance = tuple(evidence.places), target.covariance(top.point)
    learned = LearnedSettings(covariance, evidence.jitter, free, backtest=tested)
    # The default with seasons, which is the one with a backtest, is wide enough on few rows.
    if asked or (method is None and not tested and are_few(len(x), len(free))):
        learned = learned._replace(unasked=not asked, level=_LEVEL * unit * (given_mean is None))
        levelled, jitter = learned.to_draw(evidence.covariance)
        target = Hyperposterior(replace(evidence, covariance=levelled, jitter=jitter, walls=False))
        modes = distinct(map(finish, [RoughMode(target, top.point, 0.0), *learn(target)]))
        answer = sample_posterior(
            target, modes, rng, keep=target.settings, effort=effort, route="importance"
        )
        if asked:
            values = target.settings(modes[0].point[:, None])[:, 0].tolist()
            covariance = covariance._with(free, values)
    else:
        answer = target.point_estimate(top)
    priors = tuple(
        brief(prior) + " *" * (template is None or not own.prior) if prior else ""
        for own, prior in zip(evidence.free, target.priors, strict=True)
    )
    return learned._replace(covariance=covariance, answer=answer, priors=priors)


def prior_mean(rows: TrainingRows, given: float | None) -> float:
    return float(Moments.of(np.sort(rows.y)).mean) if given is None else given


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
