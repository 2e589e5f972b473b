"""A control-variate subsample of the rows, which stands in for them all where the posterior is.

It is the quadratic expansion of all the rows, plus an estimate of what that misses. A row is
kept with a chance in proportion to its own remainder, and weighted by the inverse. So the rows
of a rare level are all kept and exact, and a few of the nearly quadratic rows speak for the rest.
"""

import operator
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Self

import numpy as np

from credo.inference.log_posterior import LogPosterior
from credo.inference.target import Quadratic, TargetSum
from credo.numerics.arrays import Floats
from credo.numerics.optimize.objective import Expansion
from credo.numerics.simd.vectors import WIDTH
from credo.regression.passes.curvature import Sums
from credo.regression.passes.likelihood import LogLikelihood
from credo.regression.passes.rows import PackedRows
from credo.regression.passes.subsets import drawn, joined, taken
from credo.regression.subsampling.remainders import remainders

REACH = 4.0
"""Probes lie this many times as far out as draws, to meet any row that walls off a tail."""

_LIMITS = 2.0 ** np.arange(-80, 20)
_LEAST_ROWS = 500  # Chains on fewer are no quicker.
_STIFF_ROWS = 256


@dataclass(frozen=True, eq=False, kw_only=True)
class ControlVariates(LogLikelihood):
    """``chunks`` has the kept rows. ``rest`` is the ``whole``'s expansion less theirs."""

    whole: LogLikelihood = field(repr=False)
    rest: Quadratic

    @classmethod
    def around(cls, centre: Floats, whole: LogLikelihood, every: Sums, rows: PackedRows) -> Self:
        """Keep ``rows``, given the sums of ``every`` row at the centre."""
        value, gradient, curvature = every.merge(_sums(centre, rows), operator.sub).expansion()
        kept, rest = whole.on(rows), Quadratic(centre, curvature, gradient, value)
        return cls(kept.layout, kept.chunks, kept.totals, whole=whole, rest=rest)

    @cached_property
    def _sum(self) -> TargetSum:
        return TargetSum(LogLikelihood(self.layout, self.chunks, self.totals), self.rest)

    @property
    def cost(self) -> float:
        return self._sum.cost

    def values(self, theta: Floats) -> Floats:
        return self._sum.values(theta)

    def gradient(self, theta: Floats) -> tuple[Floats, Floats]:
        return self._sum.gradient(theta)

    def expand(self, theta: Floats) -> Expansion:
        return self._sum.expand(theta)

    @cached_property
    def sample(self) -> LogLikelihood:
        return self

    def misses(self, theta: Floats) -> tuple[float, float]:
        """The mean and sd of log(whole / this) over draws of θ, from a pass over all the rows."""
        with np.errstate(all="ignore"):
            ratios = self.whole.values(theta) - self.values(theta)
            mean, sd = ratios.mean(), ratios.std(ddof=1)
        return float(mean), float(np.nan_to_num(sd, nan=np.inf, posinf=np.inf))


def may_have_wall(rows: LogLikelihood, sds: Floats) -> bool:
    """Whether these sds of θ could leave a row's linear predictor uncertain by over 10."""
    return bool(sds.max(initial=0.0) ** 2 * rows.layout.model.design.total_weight > 100)


def subsample(
    whole: LogLikelihood, centre: Floats, draws: Floats, aim: float, most: float, seed: int
) -> ControlVariates | None:
    """Expand around ``centre`` in two passes, keeping enough rows for an error of about ``aim``.

    Where that takes over ``most`` rows, the aim is eased up to four times. Beyond, there is none.
    """
    probes = [draws[:, :WIDTH]]
    if may_have_wall(whole, draws.std(axis=1)):
        probes.append(_far_probes(whole, centre, draws))
    counts, sums = np.sum([*whole.chunks.each(partial(_census, centre, probes))], axis=0)
    # With each limit, the rows above are all kept, and one below with the chance size / limit.
    below = np.cumsum(sums)[:-1]
    kept, errors = counts.sum() - np.cumsum(counts)[:-1] + below / _LIMITS, np.sqrt(below * _LIMITS)
    allowed = np.flatnonzero((kept <= most) & (errors <= 4 * aim))
    if not len(allowed):
        return None
    ample = allowed[(errors[allowed] <= aim) & (kept[allowed] >= _LEAST_ROWS)]
    limit = _LIMITS[max(ample, default=allowed[0])]
    every, parts = None, []
    for own, part in whole.chunks.each(partial(_split, centre, probes, limit, seed)):
        every = own if every is None else own.merge(every)
        parts.append(part)
    assert every is not None
    return ControlVariates.around(centre, whole, every, joined(parts))


def stiff_part(target: LogPosterior, whole: LogLikelihood, points: Floats) -> LogPosterior:
    """The target with all its rows expanded but the few that are furthest from quadratic."""
    theta, rows = target.transform(points).model, whole.drawn
    centre = theta.mean(axis=1)
    sizes = _sizes(rows, centre, [_far_probes(whole, centre, theta)])
    kept = taken(rows, np.argsort(-sizes)[:_STIFF_ROWS])
    return target.on(ControlVariates.around(centre, whole, _sums(centre, rows), kept))


def held_subsample(whole: LogLikelihood, centre: Floats) -> ControlVariates:
    """Expand in one pass, keeping the sample that is in memory already."""
    every = whole.chunks.reduce(partial(_sums, centre), Sums.merge)
    return ControlVariates.around(centre, whole, every, whole.drawn)


def _far_probes(whole: LogLikelihood, centre: Floats, draws: Floats) -> Floats:
    moves = REACH * (draws[:, : WIDTH // 2] - centre[:, None])
    moves[whole.layout.index[whole.layout.model.shared]] = 0.0  # These have bounds to keep.
    return centre[:, None] + np.hstack([moves, -moves])


def _sums(centre: Floats, rows: PackedRows) -> Sums:
    return rows.sums(centre, every=1, squares=False)


def _sizes(rows: PackedRows, centre: Floats, probes: list[Floats]) -> Floats:
    """The remainders. A row that overflows, or that walls off a tail, is past every limit."""
    sizes: Floats = np.fmin(remainders(rows, centre, probes[0]), 2 * _LIMITS[-1])
    for far in probes[1:]:
        sizes[~(remainders(rows, centre, far) < 1)] = 2 * _LIMITS[-1]
    return sizes


def _census(centre: Floats, probes: list[Floats], rows: PackedRows) -> Floats:
    """The number and the sum of the remainders under the first limit, the next, and so on."""
    sizes = _sizes(rows, centre, probes)
    bins = np.frexp(np.maximum(sizes / _LIMITS[0], 0.5))[1].clip(max=len(_LIMITS))
    return np.array([np.bincount(bins, each, len(_LIMITS) + 1) for each in (None, sizes)], float)


def _split(
    centre: Floats, probes: list[Floats], limit: float, seed: int, rows: PackedRows
) -> tuple[Sums, PackedRows]:
    chances = np.minimum(_sizes(rows, centre, probes) / limit, 1.0)
    return _sums(centre, rows), drawn(rows, chances, seed)
