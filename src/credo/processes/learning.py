"""Search for the hyperparameters with the highest evidence.

A grid of starts is screened, and the best are maximised on a few hundred rows. All the rows then
judge between the modes, and one last search finishes the winner.
"""

import math
from collections.abc import Callable, Iterator
from itertools import accumulate, pairwise, product

import numpy as np

from credo.numerics.arrays import Flags, Floats
from credo.numerics.linalg import lapack
from credo.processes.algebra import Covariance
from credo.processes.covariances import Matern32, Matern52, Noise, SquaredExponential
from credo.processes.hyperparameters import Axis, Role
from credo.processes.periods import Periodogram
from credo.processes.posterior import Hyperposterior
from credo.processes.search import RoughMode, approach, newton_step

_FEW_ROWS = 250
_SHORT, _LONG = (0.01, 0.04, 0.15), (0.5, 2.0)
_NOISES = (0.05, 0.5)
_STRETCHES = {SquaredExponential: 0.7, Matern32: 1.3}
"""About what becomes of Matérn 5/2's lengths at another smoothness."""
_MOST_SMOOTHEST_ROWS = 1000
"""The longest series for which the default tries the squared exponential, in time n³."""


def learn(target: Hyperposterior) -> list[RoughMode]:
    """The modes that were found, from the highest, each judged on all the rows."""
    parts, found = _parts(target), []
    for part in parts:
        with lapack.threads_for(len(part.evidence.x)):
            own: list[RoughMode] = []
            for start in _starts(part, target):
                own.append(approach(part, start, own))
        found += own
    points = np.array([candidate.point for candidate in found]).T
    heights = np.array([s.height for s in found]) if len(parts) == 1 else target.values(points)
    return [
        RoughMode(target, points[:, i], heights[i]) for i in np.argsort(-heights, kind="stable")
    ]


def learn_default(target_of: Callable[[Covariance], Hyperposterior]) -> RoughMode:
    """Choose the smoothness by the evidence too."""
    first = learn(target_of(Matern52() + Noise()))[0]
    rivals, lengths = [_refined(first)], _having(first.target, "length")
    rows, inputs = first.target.evidence.x.shape
    for kind, stretch in _STRETCHES.items():
        if kind is SquaredExponential and inputs == 1 and rows > _MOST_SMOOTHEST_ROWS:
            continue
        start = first.point + math.log(stretch) * lengths
        rivals.append(_refined(RoughMode(target_of(kind() + Noise()), start, -math.inf)))
        if rivals[-1].height > rivals[0].height:
            break  # If a smoother function does better, a rougher one will not.
    return max(rivals, key=lambda rival: rival.height)


def _refined(candidate: RoughMode) -> RoughMode:
    """The mode itself on few rows. On many, one Newton step towards it, and its likely height.

    A mere start has no height yet.
    """
    target = candidate.target
    if len(target.evidence.x) <= _FEW_ROWS:
        return candidate if candidate.height > -math.inf else approach(target, candidate.point)
    part = target.of_rows(
        _spread_rows(len(target.evidence.x), max(_FEW_ROWS, len(target.evidence.x) // 4))
    )
    with lapack.threads_for(len(part.evidence.x)):
        points = np.array([candidate.point, approach(part, candidate.point).point]).T
    return newton_step(target, points[:, target.values(points).argmax()])


def _spread_rows(rows: int, count: int) -> np.ndarray:
    """Rows from all over, at uneven steps so that they cannot fall in time with a season."""
    return np.sort(np.argsort(np.arange(rows) * (5**0.5 - 1) / 2 % 1)[:count])


def _parts(target: Hyperposterior) -> list[Hyperposterior]:
    """Rows from all over, which show long scales, and close neighbours, which show short ones."""
    x = target.evidence.x
    if len(x) <= _FEW_ROWS:
        return [target]
    spans = np.ptp(x, axis=0)
    # Irrational weights break ties between rows on a grid in a way that rounding cannot change.
    gaps = (x - x[len(x) // 2]) / np.where(spans > 0, spans, 1.0) - 1e-6 * np.pi
    nearest = np.argsort(gaps**2 @ (1 + 1e-3 * np.sqrt(2 + np.arange(len(spans)))))[:_FEW_ROWS]
    return [target.of_rows(rows) for rows in (_spread_rows(len(x), _FEW_ROWS), np.sort(nearest))]


def _starts(part: Hyperposterior, whole: Hyperposterior) -> Iterator[Floats]:
    """For each likely period, the best of a grid in each group of lengths, from the highest."""
    free, (rows, inputs) = part.evidence.free, part.evidence.x.shape
    low = np.array([[0.0 if own.prior else own.low] for own in free])
    periods = {
        place: Periodogram.of(
            Axis(whole.evidence.x[:, own.column], own.column), whole.evidence.residuals
        ).peaks()
        for place, own in enumerate(free)
        if own.role == "period" and not own.prior
    }
    lengths, noises = _having(part, "length"), _having(part, "noise")
    groups: list[tuple[float, ...]] = [_LONG, _SHORT] if lengths.any() else [(1.0,)]
    # Few rows leave more doubt over which inputs matter, and make further searches cheap.
    if lengths.any() and inputs > 1 and rows < _FEW_ROWS / 2:
        groups = [(1.5, 4.0), (0.5,), _SHORT]
    grids = [list(product(own, _NOISES if noises.any() else [1.0])) for own in groups]
    length, noise = np.concatenate(grids).T
    if inputs == 1 and np.ptp(whole.evidence.x):  # Neighbours in a long series show short lengths.
        length *= np.ptp(part.evidence.x) / np.ptp(whole.evidence.x)
    factors = np.where(lengths[:, None], length, np.where(noises[:, None], noise, 1.0))
    spans = list(pairwise(accumulate(map(len, grids), initial=0)))
    for choice in range(max([1, *map(len, periods.values())])):
        typical = np.array([[own.typical] for own in free])
        for place, found in periods.items():
            typical[place] = found[choice % len(found)] if found else typical[place]
        points = part.points(np.maximum(typical * factors, 2 * low))
        heights = part.values(points)
        best = [start + heights[start:stop].argmax() for start, stop in spans]
        yield from points.T[sorted(best, key=lambda place: -heights[place])]


def _having(target: Hyperposterior, role: Role) -> Flags:
    return np.array([own.role == role and not own.prior for own in target.evidence.free])
