"""Run the chains: tune them, adapt the metric where it is poor, and sample until they pass."""

import math
from dataclasses import dataclass
from numbers import Real

import numpy as np

from credo.errors import ParameterError
from credo.inference.answer import Answer
from credo.inference.diagnostics.verdict import LEAST_ESS, MOST_R_HAT, Diagnostics
from credo.inference.hmc.adaptation import OVERHEAD, Ensemble, StiffPart
from credo.inference.hmc.metric import Metric
from credo.inference.hmc.mode_jumps import ModeJumps
from credo.inference.hmc.trace import (
    MANY_PARAMETERS,
    THINNED_DRAWS,
    Reader,
    Trace,
    iterations_at_once,
    likely_length,
)
from credo.inference.hmc.transition import DIVERGENT
from credo.inference.target import Density
from credo.numerics.arrays import whole_number
from credo.numerics.threads import ranges
from credo.progress import Report, progress

MOST_DRAWS = 1_000_000
MOST_VALUES = 2**29
"""The most numbers in all the draws, which is 4 GB."""

_FIRST_DRAWS = 128


@dataclass(frozen=True)
class Effort:
    """How hard to try: a multiple of the usual budget, and the fewest draws to keep."""

    multiple: float = 1.0
    draws: int = 0

    @classmethod
    def checked(cls, effort: float, draws: int | None) -> "Effort":
        """From the ``effort=`` and ``draws=`` arguments."""
        if not isinstance(effort, Real) or not 0 < effort <= 1000:
            raise ParameterError(f"effort must be above 0 and at most 1000, not {effort!r}.")
        if draws is not None and whole_number("draws", draws) > MOST_DRAWS:
            raise ParameterError(f"draws may be at most {MOST_DRAWS:,}, not {draws:,}.")
        return cls(float(effort), int(draws or 0))

    def most_draws(self, size: int) -> int | None:
        """How many draws to keep of so many parameters, if not all."""
        return max(self.draws, THINNED_DRAWS) if size > MANY_PARAMETERS else None


def sample_hmc(
    target: Density,
    metric: Metric,
    keep: Reader,
    judge: Reader,
    effort: Effort,
    rng: np.random.Generator,
    mode_jumps: ModeJumps | None = None,
    stiff: StiffPart | None = None,
    size: int = 0,
) -> Answer:
    """Sample until the checks pass, or the effort is spent.

    The result holds ``keep(points)``, and the checks are made on ``judge`` of those. It has
    ``size`` parameters, if that is more than the target has.
    """
    with np.errstate(all="ignore"), progress("Sampling") as report:
        run = _Sampling(keep, judge, max(size, len(metric.centre)), effort, report)
        ensemble = Ensemble(target, metric, mode_jumps, rng, run.show, run.size)
        # About 30 seconds' worth, but enough for a hard posterior however costly a gradient is.
        usual = max(10_000, min(30 / (ensemble.cost * ensemble.count + OVERHEAD), 2e5))
        ensemble.budget = usual * effort.multiple * max(1, effort.draws / 2000)
        ensemble.warm_up(stiff)
        if ensemble.guide:  # It is slow to find a long tail, so it gets only one try.
            posterior, _ = run.sample(ensemble)
            if posterior.diagnostics.ok and not (ensemble.misguided or ensemble.missed_a_tail()):
                return posterior
            ensemble.drop_guide()
        window = 36
        while True:
            posterior, retry = run.sample(ensemble)
            if not retry:
                return posterior
            window *= 2
            ensemble.take_more_care(bool(posterior.diagnostics.divergences))
            ensemble.adapt(window)


@dataclass
class _Sampling:
    keep: Reader
    judge: Reader
    size: int
    effort: Effort
    report: Report
    done: int = 0
    wanted: float = math.inf

    def show(self, more: int) -> None:
        self.report(min((self.done + more) / self.wanted, 1.0))

    def sample(self, ensemble: Ensemble) -> tuple[Answer, bool]:
        """Draw at fixed settings while more draws promise to pass. Say whether to start again."""
        size, count = self.size, ensemble.count
        likely = likely_length(size, count, ensemble.correlation, MOST_R_HAT)
        first = 2 * math.ceil(max(_FIRST_DRAWS, likely, self.effort.draws / count) / 2)
        most = self.effort.most_draws(size)
        trace = Trace(self.keep, self.judge, most and math.ceil(most / count))
        divergences = self._draw(ensemble, trace, first)
        while True:
            length, checks = trace.length, Diagnostics.of_chains(trace.convergence(), divergences)
            growth = _growth_needed(checks)
            room = (ensemble.budget - ensemble.gradients) / ensemble.steps / length
            room = max(room, growth - 1) if growth < 2 and ensemble.spent < 1.5 else room
            room = min(room, 2 * MOST_VALUES / trace.values - 1)
            hopeless = divergences > 0 or growth > 12 or length > 24 * first
            retry = not checks.ok and hopeless and ensemble.spent < 0.6
            lost = ensemble.guide and (ensemble.misguided or length * growth > 3 * first)
            if checks.ok or retry or divergences or lost or room < 0.1:
                return Answer(trace.draws, checks, log_density=trace.densities), retry
            divergences += self._draw(
                ensemble, trace, 2 * round(length * min(growth, 4, 1 + room) / 2)
            )

    def _draw(self, ensemble: Ensemble, trace: Trace, wanted: int) -> int:
        """Bring the chains to the length ``wanted``, and say how many trajectories diverged."""
        done, divergences = trace.length, 0
        trace.plan(wanted)
        for start, stop in ranges(wanted - done, iterations_at_once(self.size, ensemble.count)):
            self.done, self.wanted = done + start, wanted
            points, densities, errors = ensemble.draw(stop - start)
            divergences += int(np.count_nonzero(~(errors < DIVERGENT)))
            trace.add(points, densities)
        return divergences


def _growth_needed(checks: Diagnostics) -> float:
    """How many times longer the chains should be. R-hat's excess falls as one over the length."""
    ess = min(checks.bulk_ess, checks.tail_ess)
    growth = 1.25 * max(LEAST_ESS / ess, (checks.r_hat - 1) / (MOST_R_HAT - 1), 1.0)
    return growth if math.isfinite(growth) else math.inf
