"""Profile intervals and likelihood-ratio tests for independent rows."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from credo.distributions.continuous.beta import Beta
from credo.distributions.core.univariate import Univariate
from credo.errors import FitError, ParameterError, quoted
from credo.estimation.independent_rows import IndependentRows
from credo.estimation.search import find_optima, natural, no_mode
from credo.inference.fit import Optimum
from credo.inference.priors import Prior
from credo.inference.profile import LikelihoodRatio, Profile, ProfileCurve

_MOST_STEPS, _SETTLED = 6, 1e-4  # What a step leaves is about its square.
_LEVEL = 1e-4


@dataclass(frozen=True, eq=False)
class RowsProfile(Profile):
    """The ``optima`` come from the highest, which has the height ``top`` and this ``loglik``."""

    rows: IndependentRows
    priors: Mapping[str, Prior]
    optima: Sequence[Optimum]
    top: float
    loglik: float

    @np.errstate(all="ignore")
    def ends(self, position: int, fall: float) -> tuple[float, float]:
        """The least and the greatest value whose profile is within ``fall`` of the top."""
        if self.top == math.inf:
            return math.nan, math.nan
        first, *others = self.optima
        near = [first, *(each for each in others if each.mode.value > self.top - fall)]
        ends = [
            _natural(each, position, self._end(each, position, side, fall))
            for each in near
            for side in (-1.0, 1.0)
        ]
        return float(np.min(ends)), float(np.max(ends))

    def _end(self, optimum: Optimum, position: int, side: float, fall: float) -> float:
        """The value at which the profile has fallen, on one ``side`` of a mode."""
        parameters, fall_at = optimum.target.parameters, partial(self._fall_at, optimum, position)
        end = _newton_end(optimum, position, side, self.top - fall)
        if end is not None and not (self.rows.branches and fall_at(end) < fall - _LEVEL):
            return end
        centre, sd = optimum.values[position], math.nan
        low, high = replace(parameters, pinned={}).ranges[:, position]
        if centre == (low if side < 0 else high):
            return float(centre)
        if position in parameters.pinned:
            centre = parameters.from_natural(self.rows.typical)[position]
        else:
            at = parameters.free.searchsorted(position)
            sd = optimum.mode.sds[at] * abs(parameters.slopes(optimum.mode.point)[at])
        return ProfileCurve(fall_at, centre, sd, low, high).end(side, fall)

    def _fall_at(self, optimum: Optimum, position: int, value: float) -> float:
        """How far the best point with one value fixed lies below the top."""
        rows, block = self.rows, optimum.target.parameters.blocks[position]
        fixed = {block.name: _natural(optimum, position, value)}
        if fixed[block.name] in block.excluded:
            return math.inf
        starts = [natural(optimum)]
        if rows.branches:
            if isinstance(rival := rows.given(fixed).best, FitError):
                return -math.inf  # The likelihood grows without end.
            starts.append(rows.layout.values(rival))
        names = np.array(rows.layout.names)
        named = [dict(zip(names[at < math.inf], at[at < math.inf], strict=True)) for at in starts]
        priors = {**self.priors, **fixed}
        height = find_optima(replace(rows, starts=()), priors, False, starts=named)[0].mode.value
        if isinstance(block.prior, Univariate):
            height += self.priors[block.name].logpdf(fixed[block.name])
        return self.top - height

    @np.errstate(all="ignore")
    def test(self, fixed: Mapping[str, object]) -> LikelihoodRatio:
        rows = self.rows
        for name in fixed.keys() & {*rows.fixed, *rows.layout.known}:
            raise ParameterError(f"{quoted([name])} is fixed already, so it cannot be tested.")
        narrow = rows.given(fixed)
        if (best := narrow.fitted()) is None:
            if (end := find_optima(narrow, narrow.fixed, False)[0]).mode.ending != "converged":
                raise no_mode(narrow, "mle", end)
            best = narrow.layout.member(natural(end))
        new = [value for name, value in narrow.fixed.items() if name not in rows.fixed]
        return LikelihoodRatio.of(self.loglik - narrow.loglik(best), len(new), math.inf in new)


def _natural(optimum: Optimum, position: int, value: float) -> float:
    parameters = optimum.target.parameters
    return float(parameters.natural(np.full((parameters.size, 1), value))[position, 0])


def _newton_end(optimum: Optimum, position: int, side: float, level: float) -> float | None:
    """The end by Venzon and Moolgavkar's method, or None unless the density stays concave.

    Each step goes to where the local quadratic's contour at ``level`` reaches furthest.
    """
    parameters, mode, target = optimum.target.parameters, optimum.mode, optimum.mode.nearby
    if parameters.pinned or target is None:
        return None
    outward = side * np.sign(parameters.slopes(mode.point)) * (parameters.free == position)
    radius, along = math.sqrt(2 * (mode.value - level)), mode.factor.whiten_gradient(outward)
    point = mode.point + mode.factor.unwhiten(radius * along / math.sqrt(along @ along))
    for _ in range(_MOST_STEPS):
        value, gradient, curvature = target.expand(point)
        if (factor := curvature.factor()) is None:
            break
        uphill, along = factor.whiten_gradient(gradient), factor.whiten_gradient(outward)
        step = uphill + np.sqrt((uphill @ uphill + 2 * (value - level)) / (along @ along)) * along
        if not (length := math.sqrt(step @ step)) < 2 * radius:
            break
        point = point + factor.unwhiten(step)
        if length < _SETTLED * radius:
            return float(parameters.values(point[:, None])[position, 0])
    return None


class UniformProfile(RowsProfile):
    """Its likelihood ratio is not χ², as it peaks where the ends touch the data, but is known."""

    def _width_ratio(self, count: int) -> Beta:
        """The law of the fitted width over the width with ``count`` more ends at their truth."""
        if (spare := self.rows.weight - 1 + len(self.rows.fixed)) <= 0:
            raise FitError("The weights sum to 1 or less, which is too few to judge both ends.")
        return Beta(spare, count)

    def fall(self, prob: float) -> float:
        return float(-math.log1p(-prob) * self.rows.weight / self._width_ratio(1).a)

    def test(self, fixed: Mapping[str, object]) -> LikelihoodRatio:
        for block in self.rows.blocks:
            value = fixed.get(block.name)
            if isinstance(value, float) and (value < block.low or value > block.high):
                return LikelihoodRatio(math.inf, len(fixed), 0.0)
        statistic, count, _ = super().test(fixed)
        law, shortfall = self._width_ratio(count), -math.expm1(-statistic / 2 / self.rows.weight)
        return LikelihoodRatio(statistic, count, float(Beta(law.b, law.a).sf(shortfall)))
