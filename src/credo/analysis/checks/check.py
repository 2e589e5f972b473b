"""Predictive checks: does data simulated from the model look like the real data?"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from credo.analysis.checks.outliers import outliers
from credo.analysis.checks.plots import plot_checks
from credo.analysis.checks.predictive_checks import (
    Finding,
    outlier_finding,
    posterior_findings,
    prior_finding,
)
from credo.analysis.checks.probes import MOST_PREDICTORS, time_columns
from credo.analysis.checks.replicated_statistics import Replications
from credo.analysis.draws import require_likelihood, require_noise, thinned
from credo.analysis.population import people_of, subsample
from credo.analysis.prior_draws import JointPrior, improper_names
from credo.analysis.result import Result
from credo.analysis.training import training_cases
from credo.display.summary import Block
from credo.numerics.arrays import Floats, Seed, generator
from credo.numerics.linalg.matrices import dense
from credo.regression.exact import in_order
from credo.regression.fit import FittedRegression

if TYPE_CHECKING:
    from matplotlib.figure import Figure


_MOST_ROWS, _LEAST_DRAWS, _MOST_DRAWS, _BUDGET = 20_000, 400, 1024, 2**20
_PRIOR_ROWS, _PRIOR_DRAWS = 500, 800


@dataclass(frozen=True, eq=False, repr=False)
class Checks(Result):
    """One row for each check, with its p-value, whether it is ``ok``, and a sentence.

    ``statistics`` are of the real and the simulated outcomes, and ``cells`` are the edges of
    their histogram.
    """

    findings: tuple[Finding, ...]
    notes: tuple[str, ...]
    statistics: Mapping[str, Floats]
    cells: Floats

    @property
    def fired(self) -> list[str]:
        """The names of the checks that found a fault."""
        return [finding.name for finding in self.findings if not finding.ok]

    @property
    def ok(self) -> bool:
        """Whether no check found a fault."""
        return not self.fired

    @property
    def verdict(self) -> str:
        if self.ok:
            return f"None of the {len(self.findings)} checks finds a fault in the model."
        return f"The model does not match the data in: {', '.join(self.fired)}."

    def record(self) -> dict[str, Any]:
        return super().record() | {"ok": self.ok, "verdict": self.verdict, "notes": self.notes}

    def _describe(self) -> tuple[str, list[Block]]:
        lines = [
            f"{'ok' if each.ok else 'FAULT'}, {each.name} (p {p_text(each.p)}): {each.sentence}"
            for each in self.findings
        ]
        notes = [f"Note: {note}" for note in self.notes]
        return f"Predictive checks: {self.fit.formula}", [*lines, *notes, self.verdict]

    def plot(self) -> "Figure":
        """The real outcomes against simulated ones: their histogram, calibration and statistics."""
        return plot_checks(self.fit.model, self.findings, self.statistics, self.cells)


def p_text(p: float) -> str:
    return "< 0.01" if p < 0.01 else f"= {p:.2f}"


def check(fit: FittedRegression, data: object, rng: Seed) -> Checks:
    require_noise(fit, "A predictive check")
    require_likelihood(fit, "A predictive check")
    model, rows, random = fit.model, fit.rows(data), generator(rng)
    odd = outliers(fit, training_cases(fit, rows))
    # The repeats of a weighted row have equal residuals, which would look like correlation.
    times = [] if model.weights else next(rows.each(partial(time_columns, model.design)))
    people, classes = people_of(model, times, rows), max(model.linear_predictors, model.family.cuts)
    sample, step = subsample(model, people, times, _MOST_ROWS // max(classes // 4, 1))
    draws = thinned(fit, np.clip(_BUDGET / sample.rows, _LEAST_DRAWS, _MOST_DRAWS))
    replications = Replications(model, sample, draws, times)
    statistics = replications.compare(random)
    findings = [*posterior_findings(replications, statistics), outlier_finding(odd, model.family)]
    notes = [f"Outliers are sought in every row, and the other checks use one in {step:,}."]
    notes *= step > 1
    if len(model.design.variables) > MOST_PREDICTORS:
        notes.append(
            f"Patterns in the residuals are sought along the first {MOST_PREDICTORS} predictors."
        )
    if (prior := _prior_draws(fit, random)) is not None:
        few = Replications(model, subsample(model, people, (), _PRIOR_ROWS).table, draws)
        findings.append(prior_finding(few, replications, step > 1, prior, random))
    elif fit.method != "mle":
        notes.append("A flat prior simulates nothing, so there is no prior predictive check.")
    columns = {
        heading: [getattr(finding, field) for finding in findings]
        for heading, field in (
            ("check", "name"),
            ("ok", "ok"),
            ("p", "p"),
            ("sentence", "sentence"),
        )
    }
    return Checks(fit, rows, columns, tuple(findings), tuple(notes), statistics, replications.cells)


def _prior_draws(fit: FittedRegression, rng: np.random.Generator) -> Floats | None:
    """Centred parameters drawn from the priors, if those are proper."""
    model = fit.model
    if fit.plan.conjugate is not None:
        coefficients, variance = in_order(fit.plan.conjugate, model.design).sample(
            _PRIOR_DRAWS, rng
        )
        printed = np.vstack([coefficients.T, np.sqrt(variance)])
        return np.asarray(np.linalg.solve(dense(model.to_printed), printed))
    if fit.method == "mle" or improper_names(fit.priors):
        return None
    return JointPrior(fit.priors).sample(_PRIOR_DRAWS, rng)
