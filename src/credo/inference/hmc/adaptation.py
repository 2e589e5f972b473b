"""Warm-up: adaptation of the step size, the integration time and the mass matrix."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from credo.inference.hmc.guide import MOST_GUIDED, Guide
from credo.inference.hmc.metric import Metric, WindowMoments
from credo.inference.hmc.mode_jumps import ModeJumps
from credo.inference.hmc.tails import unseen_variance
from credo.inference.hmc.trace import MANY_PARAMETERS
from credo.inference.hmc.transition import (
    DIVERGENT,
    QUARTER_TURN,
    MultiRate,
    Stretch,
    place,
    transition,
)
from credo.inference.target import Density
from credo.numerics.arrays import Floats
from credo.numerics.simd.vectors import WIDTH

OVERHEAD = 3e-5
"""Seconds of Python for each gradient of all the chains."""

DRAW_COST = 1e-8
"""Seconds for each number in a draw."""

StiffPart = Callable[[Floats], Density]
"""From some draws, a much cheaper density that has whatever is stiff in the target."""

_MOST_STEPS, _LEAST_SPLIT = 256, 9
_RESONANT = 2.0, 3.6
_OVERSHOOT, _MANY = 1.22, 200
_GUIDED_REJECTIONS, _SURPRISE, _MOST_UNFORESEEN = 0.1, 2.0, 0.005
_MOST_UNSEEN = 0.02


class Ensemble:
    """Chains in lock step. A draw has ``kept`` numbers, and ``on_move`` hears how many are made."""

    def __init__(
        self,
        target: Density,
        metric: Metric,
        mode_jumps: ModeJumps | None,
        rng: np.random.Generator,
        on_move: Callable[[int], None],
        kept: int,
    ) -> None:
        self.target, self.metric, self.mode_jumps, self.rng = target, metric, mode_jumps, rng
        self.on_move, size = on_move, len(metric.centre)
        self.cost = target.cost + DRAW_COST * kept
        self.gradients, self.budget = 0, math.inf
        self.integration_time = self.step_size = QUARTER_TURN
        self.rejection_rate = 0.15  # The rate that tuning aims for.
        # A little past a quarter turn, successive draws err on opposite sides of the mean.
        self._longest = QUARTER_TURN * (_OVERSHOOT if size < _MANY else 1.0)
        self._rejected, self._recent = 0.0, list[Floats]()
        self.guide: Guide | None = None
        self._guided: list[Floats] = []  # Each transition's errors in energy.
        self._extremes: list[Floats] = []  # Of the first coordinates, in each guided stretch.
        self._largest = Stretch.empty(size, 0, 0)
        # More chains share Python's overhead, but each needs its own warm-up.
        count = 64 if self.cost < 5e-6 else 32 if self.cost < 2e-5 else WIDTH
        self.chains = place(target, metric, rng.standard_normal((size, count)))
        for _ in range(40):  # A chain that starts against a wall would stick there.
            white, _point, log_density, force = self.chains
            stiff = ~(np.einsum("ij,ij->j", force, force) + 0 * log_density < 9 * size + 50)
            if not stiff.any():
                break
            self.chains = place(target, metric, np.where(stiff, white / 2, white))

    @property
    def count(self) -> int:
        return len(self.chains.log_density)

    @property
    def spent(self) -> float:
        """The share of the budget of gradients that is used."""
        return self.gradients / self.budget

    @property
    def misguided(self) -> bool:
        """Whether, by importance sampling, much mass lies where the guide foresaw far less."""
        errors = np.concatenate(self._guided)
        return bool(np.exp(-errors[errors < -_SURPRISE]).sum() > _MOST_UNFORESEEN * len(errors))

    def missed_a_tail(self) -> bool:
        """Whether the guided chains stopped short of where much of some variance lies."""
        ranges = np.array([np.min(self._extremes, axis=0), np.max(self._extremes, axis=0)])
        return unseen_variance(self.target, self._largest, ranges) > _MOST_UNSEEN

    @property
    def steps(self) -> int:
        if self.guide:
            return 1
        steps = min(math.ceil(self.integration_time / self.step_size - 1e-9), _MOST_STEPS)
        return steps + (-steps % self.target.every if isinstance(self.target, MultiRate) else 0)

    @property
    def used_step_size(self) -> float:
        if self.guide:
            return self._longest
        time = max(self.integration_time, self._longest * (self.steps <= 2))
        return min(time / self.steps, self.step_size)

    @property
    def _is_regular(self) -> bool:
        """Whether the steps are few for a posterior of this size, as they are for a normal one."""
        return self.steps <= (2 if len(self.metric.centre) < _MANY else 4)

    @property
    def correlation(self) -> float:
        """About that of the squares of successive draws, for a posterior that is nearly normal."""
        turned = math.cos(self.steps * self.used_step_size) ** 2 * self._is_regular
        return self._rejected + (1 - self._rejected) * (turned + 0.04)

    @property
    def _step_sizes(self) -> tuple[float, float]:
        """Jitter avoids periodic orbits, and its short steps free a chain from a stiff corner."""
        low, high = (0.85, 1.15) if self._is_regular else (0.55, 1.3)
        return low * self.used_step_size, high * self.used_step_size

    def draw(self, iterations: int) -> Stretch:
        """Move the chains, and give where they went."""
        if self.guide:
            # A deeper try wastes more moves, and a shallower one more of Python's overhead.
            depth = math.sqrt(
                4 * OVERHEAD / (self.count * (self.cost + 2e-7) * (self._rejected + 0.005))
            )
            shape = iterations, max(min(int(depth), iterations // 8), 1)
            self.chains, made = self.guide.advance(
                self.target,
                self.metric,
                self.chains,
                self._step_sizes,
                shape,
                self.rng,
                self.on_move,
            )
            self.gradients += iterations
            self._guided.append(made.errors.ravel())
            first = made.points[:MOST_GUIDED]
            self._extremes += [first.min(axis=(1, 2)), first.max(axis=(1, 2))]
            self._largest = max(self._largest, made, key=lambda each: each.errors.size)
            return made
        made = Stretch.empty(len(self.metric.centre), iterations, self.count)
        for index, made.errors[index] in enumerate(self._advance(iterations, refine=True)):
            made.points[:, index], made.log_densities[index] = self.chains[1:3]
        return made

    def _advance(self, iterations: int, refine: bool = False) -> Iterator[Floats]:
        """Move the chains on exact gradients, and give each transition's errors in energy."""
        target, metric, rng, steps = self.target, self.metric, self.rng, self.steps
        for done, sizes in enumerate(rng.uniform(*self._step_sizes, (iterations, self.count))):
            careful = refine and self.spent < 1
            self.chains, error, gradients = transition(
                target, metric, self.chains, sizes, steps, careful, rng
            )
            self.gradients += gradients
            if self.mode_jumps:
                self.chains = self.mode_jumps(target, metric, self.chains, rng)
            self.on_move(done)
            yield error

    def warm_up(self, stiff: StiffPart | None = None) -> None:
        """Tune on the first metric, and adapt it only as far as it proves poor."""
        self._adapt_as_needed(stiff)
        if self.steps > 2 or self.mode_jumps or not self._recent:
            return
        white, force = np.concatenate(self._recent, axis=2)
        self.guide = Guide.fitted(white, force, len(self.metric.centre))
        if self.guide:
            errors = self.draw(2 + 128 // self.count).errors
            rate = _rejection_rate(errors)
            # The errors of many coordinates add up to a normal one, which makes no chain stick.
            most = _GUIDED_REJECTIONS * (2.5 if len(self.metric.centre) > MANY_PARAMETERS else 1)
            if rate < most and errors.max() < 20 and not self.misguided:
                self._rejected = rate
            else:
                self.drop_guide()

    def drop_guide(self) -> None:
        self.guide, self.chains = None, place(self.target, self.metric, self.chains.white)

    def _adapt_as_needed(self, stiff: StiffPart | None) -> None:
        seen = _Watcher(self)
        self._tune(4, seen)
        if not self._is_regular or seen.correlation() > 0.3:
            self._refit(seen)
            if self.steps <= 2:
                self.step_size = QUARTER_TURN
                self._tune(2)
                return
            if self.steps * self.cost > 2e-5:  # Each chain must be long, whatever their number.
                self.chains, self._recent = self.chains.take(np.arange(WIDTH)), []
            self.adapt(12)
            if self.steps > 4:
                self._split(stiff)
                self.adapt(36)
                self._split(stiff)

    def _split(self, stiff: StiffPart | None) -> None:
        """Take the whole gradient only thrice in a long trajectory, if that is about as exact."""
        if stiff is None or self.steps < _LEAST_SPLIT:
            return
        self._join()
        self.target = MultiRate(self.target, stiff(self.chains.point), math.ceil(self.steps / 3))
        if _rejection_rate(np.concatenate([*self._advance(4)])) > 2 * self.rejection_rate:
            self._join()

    def _join(self) -> None:
        self.target = self.target.whole if isinstance(self.target, MultiRate) else self.target

    def adapt(self, window: int) -> None:
        """Refit the metric and the length of trajectories to ``window`` iterations, and retune."""
        seen = _Watcher(self)
        self._tune(window // 3, seen)
        # The slowest coordinate turns through acos(correlation) in the present time.
        turned = math.acos(min(max(seen.correlation(moves_only=True) - 0.2, 0.0), 0.7))
        time = min(self.integration_time * QUARTER_TURN / turned, 6 * QUARTER_TURN)
        # Near a half turn, the other coordinates come back to the same distance from their means.
        self.integration_time = _RESONANT[0] if _RESONANT[0] < time < _RESONANT[1] else time
        self._refit(seen)
        self._tune(max(3, window // 8))

    def take_more_care(self, diverged: bool) -> None:
        self.rejection_rate /= 3 if diverged else 1.5
        self.step_size /= 2 if diverged else 1

    def _tune(self, rounds: int, seen: "_Watcher | None" = None) -> None:
        """Find the longest step that is rejected no more often than the aim, and never diverges."""
        for round_ in range(rounds):
            errors = []
            for error in self._advance(3):
                errors.append(error)
                first = self.chains.white[:MOST_GUIDED], self.chains.force[:MOST_GUIDED]
                self._recent = [*self._recent[-11:], np.array(first)]
                if seen:
                    seen.look()
            rate = max(_rejection_rate(every := np.concatenate(errors)), self.rejection_rate / 16)
            # Rejections grow with the square of the step, and later rounds only fine-tune.
            change = (self.rejection_rate / rate) ** (0.5 / math.sqrt(1 + round_ / 2))
            if not every.max() < DIVERGENT:
                change = min(change, 0.7)
            used, self._rejected = self.used_step_size, min(rate, self.rejection_rate)
            self.step_size = min(used * min(max(change, 0.3), 2.0), self._longest)
            if self.spent > 0.8:
                return

    def _refit(self, seen: "_Watcher") -> None:
        self.metric, white = self.metric.refitted(seen.scatter, self.chains.white)
        self.chains, self._recent = place(self.target, self.metric, white), []


def _rejection_rate(errors: Floats) -> float:
    return float(np.mean(-np.expm1(-np.fmin(np.maximum(errors, 0), DIVERGENT))))


class _Watcher:
    """Gathers what adaptation needs from each state in turn."""

    def __init__(self, ensemble: Ensemble) -> None:
        self.scatter = WindowMoments(ensemble.metric)
        self._ensemble = ensemble
        self._last = ensemble.chains.white
        self._jumps = np.zeros(len(self._last))
        self._moves = self._tries = 0

    def look(self) -> None:
        white, _, _, force = self._ensemble.chains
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
        largest = float(np.fmin(correlations, 1.0).max())
        return largest - math.sqrt(2 * math.log(len(correlations)) / count)
