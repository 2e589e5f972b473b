"""Run the chains: tune them, adapt the metric where it is poor, and sample until they pass."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from numbers import Real

import numpy as np

from credo.display.progress import Report, progress
from credo.errors import ParameterError
from credo.inference.convergence import convergence
from credo.inference.leaps import Leaps
from credo.inference.metric import Metric, Scatter
from credo.inference.target import Density
from credo.inference.transition import DIVERGENT, QUARTER_TURN, place, transition
from credo.inference.verdict import LEAST_ESS, MOST_R_HAT, Diagnostics
from credo.numerics.arrays import Floats, whole_number

MOST_DRAWS = 1_000_000

_OVERHEAD = 3e-5  # Seconds of Python for each gradient of all the chains.
_FIRST_DRAWS = 128
_MOST_STEPS = 512
_MOST_VALUES = 2**28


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


@dataclass(frozen=True)
class Posterior:
    """Equally weighted draws of shape (values, draws, chains), and their checks."""

    draws: Floats
    diagnostics: Diagnostics


Reader = Callable[[Floats], Floats]
"""Turns points (size, S) into other values (any number, S)."""


def sample_hmc(
    target: Density,
    metric: Metric,
    keep: Reader,
    judge: Reader,
    effort: Effort,
    rng: np.random.Generator,
    leaps: Leaps | None = None,
) -> Posterior:
    """Sample until the checks pass, or the effort is spent.

    The result holds ``keep(points)``, and the checks are made on ``judge`` of those.
    """
    with np.errstate(all="ignore"), progress("Sampling") as report:
        sampler = _Sampler(target, metric, effort, rng, report, leaps)
        window = 24
        sampler.warm_up(window)
        while True:
            posterior = sampler.sample(keep, judge)
            if posterior.diagnostics.ok or sampler.spent > 0.6:
                return posterior
            window *= 2
            sampler.take_more_care(bool(posterior.diagnostics.divergences))
            sampler.adapt(window)


class _Sampler:
    def __init__(
        self,
        target: Density,
        metric: Metric,
        effort: Effort,
        rng: np.random.Generator,
        report: Report,
        leaps: Leaps | None,
    ) -> None:
        self.leaps = leaps
        self.target, self.metric, self.rng, self.report = target, metric, rng, report
        size = len(metric.centre)
        cost = target.cost + 1e-8 * size
        # More chains share Python's overhead, but each needs its own warm-up.
        self.count = 64 if cost < 5e-6 else 32 if cost < 5e-5 else 16
        self.first_draws = max(_FIRST_DRAWS, -(-effort.draws // self.count))
        self.budget = effort.multiple * max(4000, min(20 / (cost * self.count + _OVERHEAD), 2e5))
        self.budget *= self.first_draws / _FIRST_DRAWS
        self.gradients = 0
        self.time = self.angle = QUARTER_TURN
        self.rejection = 0.2  # The rate that tuning aims for.
        self.chains = place(target, metric, rng.standard_normal((size, self.count)))
        self._draw_in()

    def _draw_in(self) -> None:
        """Move any chain that starts against a wall, where it would stick, towards the centre."""
        size = len(self.metric.centre)
        for _ in range(40):
            white, _, log_density, force = self.chains
            stiff = ~(np.einsum("ij,ij->j", force, force) < 9 * size + 50)
            stiff |= ~np.isfinite(log_density)
            if not stiff.any():
                return
            self.chains = place(self.target, self.metric, np.where(stiff, white / 2, white))

    @property
    def spent(self) -> float:
        return self.gradients / self.budget

    @property
    def steps(self) -> int:
        return min(math.ceil(self.time / self.angle - 1e-9), _MOST_STEPS)

    def advance(self, iterations: int) -> Iterator[Floats]:
        """Move the chains, and give each transition's energy errors."""
        steps = self.steps
        angle = min(self.time / steps, self.angle)
        # Jitter avoids periodic orbits, and its short steps free a chain from a stiff corner.
        low, high = (0.85, 1.15) if steps <= 2 else (0.55, 1.3)
        for angles in angle * self.rng.uniform(low, high, (iterations, self.count)):
            self.chains, error = transition(
                self.target, self.metric, self.chains, angles, steps, self.rng
            )
            if self.leaps:
                self.chains = self.leaps(self.target, self.metric, self.chains, self.rng)
            self.gradients += steps
            yield error

    def tune(self, rounds: int, watch: Callable[[], None]) -> None:
        """Find the longest step that is rejected no more often than the aim."""
        for round_ in range(rounds):
            errors = []
            for error in self.advance(3):
                errors.append(error)
                watch()
            self.report(0.0)
            clipped = np.fmin(np.maximum(np.concatenate(errors), 0), DIVERGENT)
            rate = max(float(np.mean(-np.expm1(-clipped))), 0.005)
            # Rejections grow with the square of the step, and later rounds only fine-tune.
            change = (self.rejection / rate) ** (0.5 / math.sqrt(1 + round_ / 2))
            if clipped.max() > 50:
                change = min(change, 0.8)
            used = min(self.time / self.steps, self.angle)
            self.angle = min(used * min(max(change, 0.3), 2.0), QUARTER_TURN)
            if change > 1:
                self.angle = max(self.angle, used)
            if self.spent > 0.8:
                return

    def warm_up(self, window: int) -> None:
        """Tune on the first metric, and adapt it only if it proves poor."""
        seen = _Watcher(self)
        self.tune(4, seen)
        if self.steps > 2 or seen.correlation() > 0.45:
            self._refit(seen)
            self.adapt(window // 2)
            if self.steps > 4:
                self.adapt(window)

    def adapt(self, window: int) -> None:
        """Refit the metric and the length of trajectories to ``window`` iterations, and retune."""
        seen = _Watcher(self)
        self.tune(window // 3, seen)
        # The slowest coordinate turns through acos(correlation) in the present time.
        turned = math.acos(min(max(seen.correlation(moves_only=True) - 0.15, 0.0), 0.7))
        self.time = min(self.time * QUARTER_TURN / turned, 6 * QUARTER_TURN)
        self._refit(seen)
        self.tune(max(3, window // 8), lambda: None)

    def _refit(self, seen: "_Watcher") -> None:
        self.metric, white = self.metric.refitted(seen.scatter, self.chains.white)
        self.chains = place(self.target, self.metric, white)

    def take_more_care(self, diverged: bool) -> None:
        self.rejection /= 4 if diverged else 1.5
        self.angle /= 2 if diverged else 1

    def sample(self, keep: Reader, judge: Reader) -> Posterior:
        """Draw at fixed settings, for as long as more draws promise to pass the checks."""
        kept: list[Floats] = []
        length, wanted, divergences = 0, self.first_draws, 0
        while True:
            points = np.empty((len(self.metric.centre), wanted - length, self.count))
            errors = np.empty(points.shape[1:])
            for index, errors[index] in enumerate(self.advance(wanted - length)):
                points[:, index] = self.chains.point
                self.report((length + index + 1) / wanted)
            divergences += int(np.count_nonzero(~(errors < DIVERGENT)))
            kept.append(read(keep, points))
            del points
            draws = kept[0] if len(kept) == 1 else np.concatenate(kept, axis=1)
            kept, length = [draws], wanted
            checks = Diagnostics.of_chains(convergence(read(judge, draws)), divergences)
            growth = _growth_needed(checks)
            room = (self.budget - self.gradients) / self.steps / length
            room = min(room, _MOST_VALUES / draws.size - 1)
            retry = self.spent <= 0.6 and (
                divergences or growth > 6 or length > 16 * self.first_draws
            )
            if checks.ok or retry or divergences or room < 0.2:
                self.gradients = self.gradients if retry else math.ceil(self.budget)
                return Posterior(draws, checks)
            wanted = 2 * round(length * min(growth, 4, 1 + room) / 2)


def read(reader: Reader, draws: Floats) -> Floats:
    """Apply ``reader`` to draws of shape (size, draws, chains)."""
    return reader(draws.reshape(len(draws), -1)).reshape(-1, *draws.shape[1:])


def _growth_needed(checks: Diagnostics) -> float:
    """How many times longer the chains should be. R-hat's excess falls as one over the length."""
    ess = min(checks.bulk_ess, checks.tail_ess)
    growth = 1.25 * max(LEAST_ESS / ess, (checks.r_hat - 1) / (MOST_R_HAT - 1), 1.1)
    return growth if math.isfinite(growth) else math.inf


class _Watcher:
    """Gathers what adaptation needs from each state in turn."""

    def __init__(self, sampler: _Sampler) -> None:
        self.scatter = Scatter(sampler.metric)
        self._sampler = sampler
        self._last = sampler.chains.white
        self._jumps = np.zeros(len(self._last))
        self._moves = self._tries = 0

    def __call__(self) -> None:
        white, _, _, force = self._sampler.chains
        self.scatter.add(white, force)
        jump, self._last = white - self._last, white
        self._jumps += np.einsum("ij,ij->i", jump, jump)
        self._moves += int(np.count_nonzero(jump[0]))
        self._tries += jump.shape[1]

    def correlation(self, moves_only: bool = False) -> float:
        """The largest correlation between one state and the next, less what chance adds."""
        _, lead, others = self.scatter.moments()[0]
        count = max(self._moves, 1) if moves_only else self._tries
        correlations = 1 - self._jumps / count / (2 * np.concatenate([lead.diagonal(), others]))
        return float(correlations.max()) - math.sqrt(2 * math.log(len(correlations)) / count)
