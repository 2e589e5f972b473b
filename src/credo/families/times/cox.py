"""Proportional hazards (Cox, 1972), with a smooth baseline: the hazard is h₀(t) exp(η).

Tied events fall half way through the step between times, which is close to Efron's correction.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain
from typing import Self

import numpy as np

from credo.data.chunks.base import Chunks
from credo.distributions.continuous.normal import Normal
from credo.errors import DataError, quoted
from credo.families.base import POSITIVES, Inputs, Known, RegressionFamily
from credo.families.links import LOG
from credo.families.modifiers.censoring import AT_ONCE
from credo.families.outcome import Outcome, OutcomeSummary
from credo.families.times.baseline import BaselineSpline, EventTime
from credo.numerics.arrays import Floats
from credo.numerics.autodiff.functions import log_gumbel_tail
from credo.numerics.primitives import Value, exp, log

_BINS, _LEAST_TIMES = 4096, 5


@dataclass(frozen=True)
class CoxFamily(RegressionFamily):
    """The cut points are the coefficients of the baseline's spline, which has these ``knots``.

    Times come in multiples of ``step``, and the last was ``horizon``. Nothing shows the hazard
    before the earliest entry, so it starts from that ``origin``.
    """

    knots: tuple[float, ...] = (0.0, 1.0)
    step: float = 0.0
    horizon: float = 1.0
    origin: float = 0.0

    name = "cox"
    title = "Proportional hazards regression"
    support = POSITIVES
    link = LOG
    centre = "restricted mean"
    ratios = "Hazard ratios"
    link_gives_mean = False
    has_tails = True
    only_survival = True
    proportional_hazards = True
    cut_name = "baseline"
    cut_prior = Normal(2.0, 10.0)

    @property
    def cuts(self) -> int:
        return len(self.knots) + 2

    def _spline(self, name: str, cuts: tuple[Value, ...], known: Mapping[str, Value]) -> Value:
        return sum(cut * known[f"{name} {k}"] for k, cut in enumerate(cuts))

    def log_density(self, y: Value, eta: Value, *cuts: Value, **known: Value) -> Value:
        log_hazard = eta - self._spline("y", cuts, known)
        return log_hazard - exp(log_hazard) + log(self._spline("slope", cuts, known)) - log(y)

    def log_tail(self, y: Value, side: Value, eta: Value, *cuts: Value, **known: Value) -> Value:
        [name] = y.symbols  # The time itself, or the time of entry.
        return log_gumbel_tail(eta - self._spline(name, cuts, known), side)

    @property
    def columns(self) -> tuple[str, ...]:
        return self._bases

    @property
    def _bases(self) -> tuple[str, ...]:
        names = ["y", "slope", *["least"] * ("entry" in self.modifiers)]
        return tuple(f"{name} {k}" for name in names for k in range(self.cuts))

    def data(self, outcome: Outcome) -> dict[str, Floats | float]:
        data, y = super().data(outcome), (self.observe(outcome) - self.origin).clip(AT_ONCE)
        entry = (outcome.known.get("least", np.zeros(1)) - self.origin).clip(0)
        y = y - (outcome.known.get("side", 0) == 0) * np.minimum(self.step, y - entry) / 2
        spline = self.spline
        bases = [spline.basis(y), spline.basis(y, derivative=True)]
        if "least" in data:
            data["least"] = np.where(entry > 0, entry, -np.inf)
            bases.append(spline.basis(np.where(entry > 0, entry, y)))
        return (
            data
            | {"y": y}
            | dict(zip(self._bases, map(np.ascontiguousarray, chain(*bases)), strict=True))
        )

    @property
    def follow_up(self) -> tuple[float, float]:
        return self.origin, self.horizon

    @cached_property
    def spline(self) -> BaselineSpline:
        return BaselineSpline(self.knots)

    def template(self) -> Self:
        knots = tuple(range(len(self.knots)))
        return replace(super().template(), knots=knots, step=0.0, horizon=1.0, origin=0.0)

    def scan(self, chunks: Chunks[tuple[object, Outcome]], summary: OutcomeSummary) -> Self:
        """Put knots at quantiles of the event times, with more for more events."""
        high = summary.values.high
        origin, first = np.min([*chunks.each(_first_entry_and_event)], axis=0).tolist()
        edges = np.geomspace(first - origin, high - origin, _BINS)
        weights, firsts, lasts = chunks.reduce(partial(_binned_events, edges, origin), _merge_bins)
        weights, firsts, lasts = (each[weights > 0] for each in (weights, firsts, lasts))
        if len(weights) < _LEAST_TIMES:
            raise DataError(
                f"A smooth baseline hazard needs events at {_LEAST_TIMES} different times, but "
                f'{quoted([summary.name])} has {len(weights)}. Use family="weibull", or "cloglog" '
                "with a row for each period."
            )
        step = float(np.diff(firsts, prepend=-origin).min()) if (firsts == lasts).all() else 0.0
        events, times = weights.sum(), len(weights)
        count = 7 if events >= 300 and times > 20 else 4 if events >= 40 and times > 10 else 2
        # Each time counts also for itself, which keeps knots apart where events are heaped.
        shares = np.cumsum(mass := weights / events + 0.25 / times) - mass / 2
        middles = np.append(firsts[:-1], lasts[-1]) - np.minimum(step, firsts) / 2
        knots = np.interp(np.linspace(shares[0], shares[-1], count), shares, -np.log(middles))
        return replace(self, knots=(*knots[::-1].tolist(),), step=step, origin=origin)

    def describe(self, outcome: str) -> str:
        start = f", from the first entry at {self.origin:,.6g}" if self.origin else ""
        return f"the log of the hazard, over {outcome}{start}. Means run up to {self.horizon:,.6g}"

    def standard(self, summary: OutcomeSummary) -> tuple[float, float]:
        return 0.0, 1.0

    def start(self, summary: OutcomeSummary) -> tuple[Floats, Floats]:
        """A constant hazard, whose spline is straight."""
        places = np.convolve(np.pad(self.knots, 2, mode="edge"), np.ones(3) / 3, "valid")
        exposure = np.log(summary.values.mean - self.origin) + summary.log_exposure
        return np.zeros(1), places + exposure - np.log(summary.exact)

    def outcome(self, inputs: Inputs, known: Known) -> EventTime:
        return EventTime(self.spline, inputs[0], inputs[1:], self.origin, self.horizon)


def _first_entry_and_event(chunk: tuple[object, Outcome]) -> Floats:
    y, known = chunk[1].numbers(""), chunk[1].known
    entry = max(known.get("least", np.zeros(1)).min(initial=np.inf), 0.0)
    return np.array([entry, y.min(initial=np.inf, where=known.get("side", 0) == 0)])


def _binned_events(edges: Floats, origin: float, chunk: tuple[object, Outcome]) -> Floats:
    """The weight, the first time and the last in each bin."""
    outcome = chunk[1]
    events = outcome.known.get("side", np.zeros(len(y := outcome.numbers("")))) == 0
    places = edges[:-1].searchsorted(y := y[events] - origin)
    weights = None if outcome.weights is None else outcome.weights[events]
    bins = np.array(
        [np.bincount(places, weights, _BINS), *np.outer([1, -1], np.full(_BINS, np.inf))]
    )
    np.minimum.at(bins[1], places, y)
    np.maximum.at(bins[2], places, y)
    return bins


def _merge_bins(a: Floats, b: Floats) -> Floats:
    return np.array([a[0] + b[0], np.minimum(a[1], b[1]), np.maximum(a[2], b[2])])
