"""Search for the hyperparameters with the highest evidence.

A grid of starts is screened, and the best are climbed on a few hundred rows. All the rows then
judge between the summits, and one last climb finishes the winner.
"""

import math
from collections import deque
from collections.abc import Callable, Iterator
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np

from credo.errors import FitError
from credo.inference.newton import Mode, find_mode
from credo.inference.target import Expansion
from credo.numerics import lapack
from credo.numerics.arrays import Floats
from credo.numerics.cholesky import outer
from credo.numerics.curvature import Curvature
from credo.processes.algebra import Covariance
from credo.processes.covariances import (
    Linear,
    Matern32,
    Matern52,
    Noise,
    Periodic,
    SquaredExponential,
)
from credo.processes.evidence import Evidence
from credo.processes.hyperparameters import Axis
from credo.processes.periods import likely_periods

_FEW_ROWS = 250
_SHORT, _LONG = (0.01, 0.04, 0.15), (0.5, 2.0)
_NOISES = (0.03, 0.2, 0.7)
_REACH, _REMEMBERED = 1.5, 4
_ROUGHLY = 0.05
"""The squared distance from a summit, in sds, at which it can be compared with others."""
_SEASON_MARGIN = 10.0
"""The log evidence by which a season must win, to pay for its further settings."""


class Summit(NamedTuple):
    evidence: Evidence
    point: Floats
    height: float


class _Climber:
    """The evidence, with its curvature corrected by the last few steps, as in BFGS.

    The average information misses the second derivatives of K. Those rule where a period falls
    in step with the rows, and Newton's method would zigzag there.
    """

    def __init__(self, evidence: Evidence) -> None:
        self._evidence, self.cost = evidence, evidence.cost
        self._path: deque[tuple[Floats, Expansion]] = deque(maxlen=_REMEMBERED)

    def expand(self, point: Floats) -> Expansion:
        here = self._evidence.expand(point)
        if self._path and not here.value >= self._path[-1][1].value:
            return here
        self._path.append((point, here))
        matrix = here.curvature.head
        for (start, before), (stop, after) in pairwise(self._path):
            step, change = stop - start, before.gradient - after.gradient
            pushed = matrix @ step
            # A long step, or one over nearly straight ground, says little about here.
            if abs(step).max() < _REACH / 2 and step @ change > 0.1 * (step @ pushed) > 0:
                matrix = matrix + outer(change) / (step @ change) - outer(pushed) / (step @ pushed)
        return here._replace(curvature=Curvature.dense(matrix))


def learn(evidence: Evidence) -> list[Summit]:
    """The summits that were found, from the highest, each judged on all the rows."""
    parts, found = _parts(evidence), []
    for part in parts:
        with lapack.threads_for(len(part.x)):
            found += [_climb(part, start) for start in _starts(part, evidence)]
    points = np.array([summit.point for summit in found]).T
    heights = np.array([s.height for s in found]) if len(parts) == 1 else evidence.values(points)
    return [Summit(evidence, points[:, i], heights[i]) for i in np.argsort(-heights, kind="stable")]


def learn_default(evidence_of: Callable[[Covariance], Evidence]) -> Summit:
    """Choose the smoothness by the evidence too, and for one input, whether there is a season."""
    first = learn(evidence_of(Matern52() + Noise()))[0]
    rivals = [first]
    for kind in (SquaredExponential, Matern32):
        rivals.append(first._replace(evidence=evidence_of(kind() + Noise())))
    rivals = [_refined(rival) for rival in rivals]
    x, residuals = first.evidence.x, first.evidence.residuals
    if x.shape[1] == 1 and np.ptp(x) and likely_periods(Axis(x[:, 0], 0), residuals)[1]:
        season = _refined(learn(evidence_of(seasonal()))[0])
        rivals.append(season._replace(height=season.height - _SEASON_MARGIN))
    return max(rivals, key=lambda rival: rival.height)


def seasonal(period: object = None) -> Covariance:
    """A line and a slow bend in it, a season that may drift, long and short swings, and noise."""
    trend, season = Linear() + SquaredExponential(), SquaredExponential() * Periodic(period)
    return trend + season + Matern32() + Matern32() + Noise()


def finish(summit: Summit) -> Mode:
    """Climb on all the rows until the maximum is found, or say that it was not."""
    evidence = summit.evidence
    enough = max(1e-6 if evidence.cost < 0.01 else 1e-2, 30 * evidence.rounding(summit.point))
    mode = find_mode(_Climber(evidence), summit.point, _REACH, enough=min(enough, 0.5))
    if mode.ending == "failed" and not _gain(evidence.expand(mode.point)) < 1:
        raise FitError(
            "The search for the hyperparameters did not converge. The covariance may be too near "
            "singular: let the Noise be learned, or fix some of the settings."
        )
    return mode


def _gain(here: Expansion) -> float:
    """The squared distance to the maximum, in sds, which is twice the height still to climb."""
    factor = here.curvature.factor()
    return math.nan if factor is None else float(here.gradient @ factor.solve(here.gradient))


def _climb(evidence: Evidence, start: Floats) -> Summit:
    mode = find_mode(_Climber(evidence), start, _REACH, enough=_ROUGHLY)
    return Summit(evidence, mode.point, mode.value if mode.value == mode.value else -math.inf)


def _refined(summit: Summit) -> Summit:
    """The summit itself on few rows. On many, one Newton step towards it, and its likely height."""
    evidence = summit.evidence
    if len(evidence.x) <= _FEW_ROWS:
        return _climb(evidence, summit.point)
    part = evidence.of_rows(_spread_rows(len(evidence.x), max(_FEW_ROWS, len(evidence.x) // 4)))
    with lapack.threads_for(len(part.x)):
        points = np.array([summit.point, _climb(part, summit.point).point]).T
    point = points[:, evidence.values(points).argmax()]
    here = evidence.expand(point)
    if (factor := here.curvature.factor()) is None:
        return Summit(evidence, point, -math.inf)
    return Summit(evidence, point + factor.solve(here.gradient), here.value + _gain(here) / 2)


def _spread_rows(rows: int, count: int) -> np.ndarray:
    """Rows from all over, at uneven steps so that they cannot fall in time with a season."""
    return np.sort(np.argsort(np.arange(rows) * (5**0.5 - 1) / 2 % 1)[:count])


def _parts(evidence: Evidence) -> list[Evidence]:
    """Rows from all over, which show long scales, and close neighbours, which show short ones."""
    x = evidence.x
    if len(x) <= _FEW_ROWS:
        return [evidence]
    spans = np.ptp(x, axis=0)
    # Irrational weights break ties between rows on a grid in a way that rounding cannot change.
    gaps = (x - x[len(x) // 2]) / np.where(spans > 0, spans, 1.0) - 1e-6 * np.pi
    nearest = np.argsort(gaps**2 @ (1 + 1e-3 * np.sqrt(2 + np.arange(len(spans)))))[:_FEW_ROWS]
    return [evidence.of_rows(rows) for rows in (_spread_rows(len(x), _FEW_ROWS), np.sort(nearest))]


def _starts(part: Evidence, whole: Evidence) -> Iterator[Floats]:
    """For each likely period, the best of a grid of short lengths and that of long ones."""
    free = part.free
    roles = np.array([own.role for own in free])
    low = np.array([0.0 if own.prior else own.low for own in free])
    periods = {
        place: likely_periods(Axis(whole.x[:, own.column], own.column), whole.residuals)[0]
        for place, own in enumerate(free)
        if own.role == "period"
    }
    groups: list[tuple[float, ...]] = [_LONG, _SHORT] if "length" in roles else [(1.0,)]
    # Few rows leave more doubt over which inputs matter, and make further climbs cheap.
    if "length" in roles and part.x.shape[1] > 1 and len(part.x) < _FEW_ROWS / 2:
        groups = [(4.0,), (1.5,), (0.5,), _SHORT]
    for choice in range(max([1, *map(len, periods.values())])):
        typical = np.array([own.typical for own in free])
        for place, found in periods.items():
            typical[place] = found[choice % len(found)] if found else typical[place]
        for lengths in groups:
            grid = [
                typical * np.where(roles == "length", length, np.where(roles == "noise", noise, 1))
                for length, noise in product(lengths, _NOISES if "noise" in roles else (1.0,))
            ]
            points = np.array([part.point(np.maximum(start, 2 * low)) for start in grid]).T
            yield points[:, part.values(points).argmax()]
