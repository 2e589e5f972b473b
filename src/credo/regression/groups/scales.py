"""Unconstrained coordinates for the group sds and correlations, with their priors.

A covariance is built from sds and canonical partial correlations, under which LKJ(1) is a product
of Beta densities. They are those of the centred effects, unless the user has given a prior to a
printed parameter that centring changes.
"""

import math
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from credo.distributions.continuous.flat import Flat
from credo.errors import ParameterError, quoted
from credo.inference.bounds import Bounds
from credo.numerics.arrays import Floats
from credo.regression.arrangement import Arrangement
from credo.regression.covariances import Covariance
from credo.regression.priors import Priors

EDGE = 1e-8
"""How near an sd may come to 0, or a correlation to ±1, with a precision that is still usable."""


class _Part(NamedTuple):
    """One covariance: its place in a grouping's matrix, and its maps to θ and the centred model."""

    covariance: Covariance
    first: int
    grouping: int
    span: slice
    to_theta: Floats
    to_centred: Floats


class Roots(NamedTuple):
    """For each grouping, matrices (width, width, S) that turn standard normals into its effects.

    ``pull`` takes a gradient in each of those, and gives the gradient in the coordinates, with
    that of ``log_prior`` added.
    """

    matrices: list[Floats]
    log_prior: Floats
    pull: Callable[[list[Floats]], Floats]


class Scales:
    """The values are sds over their default priors' means, and partial correlations.

    ``pinned`` fixes further values, by index, where an estimate lies at a limit.
    """

    def __init__(
        self, arrangement: Arrangement, priors: Priors, jacobian: bool, pinned: Mapping[int, float]
    ) -> None:
        model = arrangement.model
        self.jacobian, self.parts = jacobian, []
        self.groupings = arrangement.blocks[len(model.design.slot_ranges) :]
        count = len(model.names) - model.size
        self._units, self.is_sd = np.ones(count), np.zeros(count, dtype=bool)
        self._powers = np.zeros(count)
        for covariance in model.covariances:
            self.parts.append(self._part(arrangement, priors, covariance))
        low, high = np.where(self.is_sd, 0.0, -1.0), np.where(self.is_sd, math.inf, 1.0)
        self._by_default = by_default = np.full(count, priors.defaults)
        self._given = []
        for position, prior in priors.on_scales.items():
            at = position - model.size
            by_default[at] = False
            ends = (prior, prior) if isinstance(prior, float) else prior.support
            low[at] = max(low[at], ends[0] / self._units[at])
            high[at] = min(high[at], ends[1] / self._units[at])
            if not (
                low[at] < high[at] or (isinstance(prior, float) and low[at] == high[at] < 1e99)
            ):
                raise ParameterError(
                    f"The prior {prior!r} allows no value that {quoted([model.names[position]])} "
                    "can take. An sd is positive, and a correlation lies from -1 to 1."
                )
            if not isinstance(prior, float):
                self._given.append((at, prior))
        for at, value in pinned.items():
            low[at] = high[at] = value
        self._rates, self._powers = 1.0 * (self.is_sd & by_default), self._powers * by_default
        self.free = np.flatnonzero(low < high)
        self.bounds, self._fixed = Bounds(low[self.free], high[self.free]), low[:, None]
        self._inside = np.where(self.is_sd, low.clip(EDGE), low.clip(EDGE - 1, 1 - EDGE))[:, None]

    def _part(self, arrangement: Arrangement, priors: Priors, covariance: Covariance) -> _Part:
        model, term, width = arrangement.model, covariance.term, covariance.width
        first = covariance.start - model.size
        units = priors.typical_sds(term)
        self._units[first : first + width], self.is_sd[first : first + width] = units, True
        for index, (_, j) in enumerate(covariance.pairs, first + width):
            self._powers[index] = (width - 2 - j) / 2
            if j and index + model.size in priors.on_scales:
                raise ParameterError(
                    f"{quoted([model.names[index + model.size]])} cannot have its own prior. Only "
                    "correlations with a term's first effect can. Use || to make them all 0."
                )
        to_centred: Floats = np.diag(units)
        if priors.as_printed(covariance):
            to_centred = np.linalg.inv(term.to_printed).astype(np.float64) * units
        grouping = [block.name for block in self.groupings].index(term.name)
        start = self.groupings[grouping].positions[0].tolist().index(covariance.effects[0, 0])
        scales = arrangement.effect_scales(term) / arrangement.outcome[1]
        span = slice(start, start + width)
        return _Part(covariance, first, grouping, span, scales[:, None] * to_centred, to_centred)

    @cached_property
    def _free_priors(self) -> list[tuple[Any, float]]:
        """The proper prior of each free value, and the unit that it is in."""
        from credo.distributions.continuous.beta import Beta
        from credo.distributions.continuous.exponential import Exponential
        from credo.distributions.derived.truncated import Truncated

        found: list[tuple[Any, float]] = []
        given, ends = dict(self._given), np.hstack([self.bounds.low, self.bounds.high])
        for at, (low, high) in zip(self.free.tolist(), ends, strict=True):
            unit = self._units[at]
            if at in given and not isinstance(given[at], Flat):
                found.append((Truncated(given[at], low * unit, high * unit), unit))
            elif not self.is_sd[at]:  # On half of 1 plus the correlation.
                found.append((Beta(self._powers[at] + 1, self._powers[at] + 1), math.nan))
            elif self._by_default[at]:
                found.append((Exponential(rate=1.0), 1.0))
            else:
                raise ParameterError("This needs proper priors, but a group sd's prior is flat.")
        return found

    @property
    def log_constant(self) -> float:
        """What ``log_prior`` lacks to be a normalised density of the values."""
        values = self.bounds.constrain(self.start()[:, None]).values
        whole = sum(
            prior.logpdf((1 + x) / 2) - math.log(2)
            if math.isnan(unit)
            else prior.logpdf(x * unit) + math.log(unit)
            for (prior, unit), x in zip(self._free_priors, values[:, 0], strict=True)
        )
        return float(whole - self._prior(self._values(values, self._inside))[0][0])

    def sample(self, count: int, rng: np.random.Generator) -> Floats:
        """The centred sds and correlations of ``count`` draws from the priors."""
        values = np.empty((len(self.free), count))
        for row, (prior, unit) in zip(values, self._free_priors, strict=True):
            drawn = prior.sample(count, rng)
            row[:] = 2 * drawn - 1 if math.isnan(unit) else drawn / unit
        return self._centred(values)

    def start(self) -> Floats:
        return self.bounds.unconstrain(0.5 * self.is_sd[self.free], margin=0.05)

    def _values(self, free_values: Floats, fixed: Floats) -> Floats:
        if len(free_values) == len(fixed):
            return free_values
        values = np.repeat(fixed, free_values.shape[1], axis=1)
        values[self.free] = free_values
        return values

    def centred(self, points: Floats) -> Floats:
        """The centred sds and correlations, for columns of coordinates."""
        return self._centred(self.bounds.constrain(points).values)

    def _centred(self, free_values: Floats) -> Floats:
        values = self._values(free_values, self._fixed)
        found = [np.empty((0, values.shape[1]))]
        for part in self.parts:
            root = np.moveaxis(_factor(part, values)[0], 2, 0)
            found.append(part.covariance.scales(part.to_centred @ root))
        return np.concatenate(found)

    def roots(self, points: Floats) -> Roots:
        mapped = self.bounds.constrain(points)
        values, count = self._values(mapped.values, self._inside), points.shape[1]
        log_prior, slopes = self._prior(values)
        if self.jacobian:
            log_prior += mapped.log_jacobian
        widths = [block.positions.shape[1] for block in self.groupings]
        matrices = [np.zeros((width, width, count)) for width in widths]
        factors = [_factor(part, values) for part in self.parts]
        for part, (factor, _) in zip(self.parts, factors, strict=True):
            matrices[part.grouping][part.span, part.span] = _left(part.to_theta, factor)

        def pull(gradients: list[Floats]) -> Floats:
            gradient = slopes.copy()
            for part, (factor, rests) in zip(self.parts, factors, strict=True):
                pulled = _left(part.to_theta.T, gradients[part.grouping][part.span, part.span])
                _pull_factor(part, values, pulled * factor, pulled * rests, gradient)
            free: Floats = gradient[self.free] * mapped.slope
            return free + mapped.jacobian_slope if self.jacobian else free

        return Roots(matrices, log_prior, pull)

    def _prior(self, values: Floats) -> tuple[Floats, Floats]:
        log_prior, slopes = -self._rates @ values, np.zeros_like(values) - self._rates[:, None]
        for at in self._powers.nonzero()[0].tolist():
            log_prior += self._powers[at] * np.log1p(-(values[at] ** 2))
            slopes[at] -= 2 * self._powers[at] * values[at] / (1 - values[at] ** 2)
        for at, prior in self._given:
            log_prior += prior.logpdf(values[at] * self._units[at])
            slopes[at] += prior.derivatives(values[at] * self._units[at])[0] * self._units[at]
        return log_prior, slopes


def _left(matrix: Floats, stack: Floats) -> Floats:
    return (matrix @ stack.reshape(len(stack), -1)).reshape(stack.shape)


def _factor(part: _Part, values: Floats) -> tuple[Floats, Floats]:
    """The Cholesky factor (d, d, S), and the part of each row's sd left before each entry."""
    width = part.covariance.width
    factor, rests = np.zeros((2, width, width, values.shape[1]))
    left = list(values[part.first : part.first + width])
    for at, (i, j) in enumerate(part.covariance.pairs, part.first + width):
        rests[i, j], factor[i, j] = left[i], left[i] * values[at]
        left[i] = left[i] * np.sqrt(1 - values[at] ** 2)
    for i in range(width):
        factor[i, i] = left[i]
    return factor, rests


def _pull_factor(part: _Part, values: Floats, scaled: Floats, direct: Floats, out: Floats) -> None:
    """Add the gradient in the values, given that in the factor times it and times its rests."""
    width = part.covariance.width
    sds = slice(part.first, part.first + width)
    out[sds] += scaled.sum(axis=1) / values[sds]
    for at, (i, j) in enumerate(part.covariance.pairs, part.first + width):
        later = scaled[i, j + 1 :].sum(axis=0)
        out[at] += direct[i, j] - later * values[at] / (1 - values[at] ** 2)
