"""From rows and a covariance with settings to learn, to the settings or draws of them."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from credo.errors import DataError, FitError, LimitError, quoted
from credo.inference.diagnostics.verdict import Diagnostics
from credo.inference.engine import sample_posterior
from credo.inference.hmc.sampler import Effort
from credo.numerics.arrays import Floats
from credo.numerics.linalg.curvature import Curvature
from credo.numerics.optimize.newton import Mode
from credo.processes.algebra import Covariance, Scales
from credo.processes.climbing import Summit, finish
from credo.processes.conditioned import JITTER
from credo.processes.covariances import Noise
from credo.processes.evidence import Evidence
from credo.processes.hyperparameters import Axis
from credo.processes.inputs import Rows
from credo.processes.learning import learn, learn_default
from credo.statistics.moments import Moments

MOST_POSTERIOR_ROWS = 300


class Learned(NamedTuple):
    """A covariance with every setting known, and the places of the ``free`` ones among them.

    ``draws`` has the shape (free, draws, chains), if a posterior was asked for.
    """

    covariance: Covariance
    jitter: float
    free: tuple[int, ...] = ()
    draws: Floats | None = None
    diagnostics: Diagnostics | None = None


def fit(
    template: Covariance | None,
    rows: Rows,
    mean: float,
    df: float,
    rng: np.random.Generator | None,
    effort: Effort,
) -> Learned:
    """Maximise the evidence, or with an ``rng``, draw from the posterior."""
    if rng is not None and len(rows.y) > MOST_POSTERIOR_ROWS:
        raise LimitError(
            f"A posterior over the hyperparameters takes at most {MOST_POSTERIOR_ROWS} rows, and "
            f'there are {len(rows.y):,}. So many pin them down well: use the method "mle".'
        )
    # Sorting makes the search, which starts on some of the rows, ignore their order.
    order = np.lexsort([rows.y, *rows.x.T[::-1]])
    x, moments = rows.x[order], Moments.of(rows.y[order])
    unit = float(np.hypot(moments.sd, moments.distance(mean)))
    scales = Scales([Axis(values, i) for i, values in enumerate(x.T)], rows.inputs.names, unit)

    def evidence_of(covariance: Covariance) -> Evidence:
        scaled = covariance._scaled_to(scales)
        evidence = Evidence(scaled, x, rows.y[order] - mean, df, _jitter(scaled), unit)
        if evidence.free:
            _require_spread(rows, moments)
        return evidence

    if template is None:
        summits = [learn_default(evidence_of)]
    else:
        noisy = any(term.noise for term in template.terms)
        evidence = evidence_of(template if noisy else template + Noise())
        if not evidence.free:
            return Learned(evidence.covariance, evidence.jitter)
        summits = learn(evidence)
    evidence = summits[0].evidence
    free = tuple(evidence.places)
    point, draws, diagnostics = finish(summits[0]).point, None, None
    if rng is not None:
        evidence = replace(evidence, default_priors=True)
        modes = _modes(evidence, point)
        posterior = sample_posterior(evidence, modes, rng, effort=effort, route="hmc")
        flat = evidence.settings(posterior.centred.reshape(len(free), -1))
        point, draws, diagnostics = (
            modes[0].point,
            flat.reshape(posterior.centred.shape),
            posterior.diagnostics,
        )
    best = evidence.covariance._with(free, evidence.settings(point[:, None])[:, 0].tolist())
    return Learned(best, evidence.jitter, free, draws, diagnostics)


def _modes(evidence: Evidence, known: Floats) -> list[Mode]:
    """The posterior's distinct modes, from the highest, each with its true curvature."""
    modes: list[Mode] = []
    found = map(finish, [Summit(evidence, known, 0.0), *learn(evidence)])
    for mode in sorted(found, key=lambda mode: -mode.value):
        if all(abs(mode.point - other.point).max() > 0.05 for other in modes):
            steps = 1e-3 * np.diag(mode.factor.pivots() ** -0.5)
            slopes = evidence.gradient(mode.point[:, None] + np.hstack([steps, -steps]))[1]
            ahead, behind = np.split(slopes, 2, axis=1)
            bend = (behind - ahead) / (4 * steps.diagonal())
            modes.append(
                replace(mode, factor=Curvature.dense(bend + bend.T).factor() or mode.factor)
            )
    return modes


def _jitter(covariance: Covariance) -> float:
    """A noise that the user fixed above 0 is taken at its word, and nothing is added to it."""
    fixed = [term.sd for term in covariance.terms if term.noise and isinstance(term.sd, float)]
    return 0.0 if any(fixed) else JITTER


def _require_spread(rows: Rows, moments: Moments) -> None:
    name = quoted([rows.outcome])
    if moments.low == moments.high:
        raise FitError(
            f"The evidence has no maximum, as {name} is constant: every value is "
            f"{moments.low:.15g}. Add rows, or fix every setting of the covariance."
        )
    if not 1e-100 < moments.sd < 1e100:
        raise DataError(f"The sd of {name} is {moments.sd:.3g}, out of range. Change its units.")
