"""Unconstrained coordinates for the group sds and correlations, with their priors.

A covariance is built from sds and canonical partial correlations, under which LKJ(1) is a product
of Beta densities (Lewandowski, Kurowicka and Joe, 2009). They are those of the centred effects,
unless the user has given a prior to a printed parameter that centring changes.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from credo.distributions.continuous.beta import Beta
from credo.distributions.continuous.flat import Flat
from credo.distributions.core.univariate import Univariate
from credo.distributions.derived.truncated import Truncated
from credo.errors import ParameterError, quoted
from credo.inference.log_posterior import LogPosterior, Transform
from credo.inference.log_prior import PriorTerm
from credo.inference.parameters import ParameterBlock, Parameters
from credo.numerics.arrays import Flags, Floats, Integers
from credo.numerics.linalg.matrices import Affine
from credo.regression.layout import ParameterLayout
from credo.regression.predictor import effect_scales
from credo.regression.priors import Priors
from credo.regression.random_effects.covariances import GroupCovariance

EDGE = 1e-8
"""How near an sd may come to 0, or a correlation to ±1, with a precision that is still usable."""


class _Part(NamedTuple):
    """One covariance: its place in a grouping's matrix, and its maps to θ and the centred model."""

    covariance: GroupCovariance
    first: int
    grouping: int
    span: slice
    to_theta: Floats
    to_centred: Floats


class Roots(NamedTuple):
    """For each grouping, matrices (width, width, S) that turn standard normals into its effects.

    ``sds`` (penalties, S) do the same for each penalty's, and ``rho`` has a row for a serial term.
    ``chain_rule`` takes a gradient in each of those, and gives the gradient in the coordinates,
    with that of ``log_prior`` added.
    """

    matrices: list[Floats]
    sds: Floats
    rho: Floats
    log_prior: Floats
    chain_rule: Callable[[list[Floats], Floats, Floats | float], Floats]


@dataclass(frozen=True, eq=False)
class GroupScales:
    """The values are sds over their default priors' means, and partial correlations.

    ``pinned`` fixes further values, by index, where an estimate lies at a limit.
    """

    layout: ParameterLayout
    priors: Priors
    jacobian: bool
    pinned: Mapping[int, float] = field(default_factory=dict)

    @cached_property
    def _parts(self) -> list[_Part]:
        return [self._part(covariance) for covariance in self.layout.model.covariances]

    @cached_property
    def _penalties(self) -> slice:
        """Where their sds are among the values."""
        return slice(len(self.is_sd) - len(self.layout.model.penalties), None)

    @cached_property
    def _rho(self) -> slice:
        model = self.layout.model
        start = model.serial.start + 1 - model.size if model.serial else 0
        return slice(start, start + bool(model.serial))

    @cached_property
    def penalty_units(self) -> list[Floats]:
        """The prior sd in θ of each penalty's effects, where its value is 1."""
        to_centred, found = self.layout.to_centred.matrix, []
        for each in self.layout.model.penalties:
            units = to_centred[each.effects, self.layout.index[each.effects]]
            found.append(each.weights * self.priors.typical_sds(each) / units)
        return found

    @cached_property
    def is_sd(self) -> Flags:
        flags = (k < c.width for c in self.layout.model.scaled for k in range(len(c.names)))
        return np.fromiter(flags, bool)

    @cached_property
    def parameters(self) -> Parameters:
        """A block for each sd and each partial correlation."""
        priors, terms = self.priors, []
        blocks: list[ParameterBlock] = []
        for covariance in self.layout.model.scaled:
            units, usual = priors.typical_sds(covariance).tolist(), priors.sd_defaults(covariance)
            shapes = [(covariance.width - j) / 2 for _, j in covariance.pairs]
            for k, name in enumerate(covariance.names):
                given = priors.on_scales.get(covariance.start + k)
                default = priors.defaults and given is None
                if k < len(units):
                    prior = usual[k] if default else given
                    block = ParameterBlock(
                        name, (), 0.0, math.inf, prior, 0.0, units[k], (math.inf,)
                    )
                elif covariance is self.layout.model.serial:
                    low = priors.bounds(covariance.start + k)[0]
                    block = ParameterBlock(name, (), low, 1.0, given)
                else:
                    block = ParameterBlock(name, (), -1.0, 1.0, given)
                    if default and (shape := shapes[k - len(units)]) != 1:
                        half = Affine(np.eye(1, len(self.is_sd), len(blocks)) / 2, np.array([0.5]))
                        terms.append(PriorTerm(Beta(shape, shape), half))
                blocks.append(_checked(block, priors.fixed.get(covariance.start + k)))
        first = self.layout.model.size
        held = {
            j - first: float(v / blocks[j - first].unit)
            for j, v in priors.held.items()
            if j >= first
        }
        return Parameters(blocks, terms, pinned={**held, **self.pinned})

    @cached_property
    def _transform(self) -> Transform:
        return Transform(self.parameters, self.jacobian)

    @property
    def size(self) -> int:
        """How many are free."""
        return len(self.parameters.free)

    @property
    def last_sd(self) -> int:
        """The coordinate of the largest grouping's first sd, or the next if that is fixed."""
        last = max(self._parts, key=lambda part: part.grouping)
        return int(self.parameters.free.searchsorted(last.first))

    def _part(self, covariance: GroupCovariance) -> _Part:
        model, priors, groupings = self.layout.model, self.priors, self.layout.groupings
        term, width, units = covariance.term, covariance.width, priors.typical_sds(covariance)
        first = covariance.start - model.size
        for position, (_, j) in enumerate(covariance.pairs, covariance.start + width):
            if j and (position in priors.on_scales or position in priors.held):
                raise ParameterError(
                    f"{quoted([model.names[position]])} cannot be fixed or have its own prior. "
                    "Only correlations with a term's first effect can. Use || to make them all 0."
                )
        to_centred: Floats = np.diag(units)
        if priors.as_printed(covariance):
            to_centred = np.linalg.inv(term.to_printed).astype(np.float64) * units
        grouping = [block.name for block in groupings].index(term.name)
        start = groupings[grouping].positions[0].tolist().index(covariance.effects[0, 0])
        scales = effect_scales(term) / covariance.predictor.standardisation[1]
        span = slice(start, start + width)
        return _Part(covariance, first, grouping, span, scales[:, None] * to_centred, to_centred)

    @cached_property
    def _free_priors(self) -> list[tuple[Univariate, float, float]]:
        """Each free value is a + b x, where x has a proper prior. Give the prior, a and b."""
        pairs = ((c, k - c.width) for c in self.layout.model.scaled for k in range(len(c.names)))
        found: list[tuple[Univariate, float, float]] = []
        for block, (covariance, pair), (low, high) in zip(
            self.parameters.blocks, pairs, self.parameters.ranges.T, strict=True
        ):
            if low == high:
                continue
            if isinstance(block.prior, Univariate) and not isinstance(block.prior, Flat):
                found.append(
                    (Truncated(block.prior, block.low, block.high), 0.0, 1 / float(block.unit))
                )
            elif pair >= len(covariance.pairs):  # A serial term's rho is uniform.
                found.append((Beta(1, 1), float(low), float(high - low)))
            elif pair >= 0:
                shape = 1 if block.prior else (covariance.width - covariance.pairs[pair][1]) / 2
                found.append((Beta(shape, shape), -1.0, 2.0))
            else:
                raise ParameterError("This needs proper priors, but a group sd's prior is flat.")
        return found

    @property
    def log_constant(self) -> float:
        """What ``log_prior`` lacks to be a normalised density of the values."""
        start, parameters = self.start()[:, None], self.parameters
        values = zip(self._free_priors, parameters.constrain(start)[:, 0], strict=True)
        whole = sum(prior.logpdf((value - a) / b) - math.log(b) for (prior, a, b), value in values)
        return float(whole - Transform(parameters, jacobian=False)(start).log_prior[0])

    def sample(self, count: int, rng: np.random.Generator) -> Floats:
        """The centred sds and correlations of ``count`` draws from the priors."""
        values = self.parameters.values(np.zeros((self.size, count)))
        for at, (prior, a, b) in zip(self.parameters.free, self._free_priors, strict=True):
            values[at] = a + b * prior.sample(count, rng)
        return self._centred(values)

    def sigma(self, joint: LogPosterior) -> Integers:
        """The coordinate of ``joint`` that is the scale of the noise, if any is."""
        return np.flatnonzero(self.layout.order[joint.parameters.free] == self.layout.model.scale)

    def start(self, penalties: Floats | float = 0.5) -> Floats:
        values = np.where(self.is_sd, 0.5, 0.0)
        values[self._penalties], values[self._rho] = penalties, 0.5
        return self.parameters.point(values)

    def covering(self, theta: Floats, point: Floats) -> Floats:
        """``point``, with each sd raised to the root mean square of its effects in ``theta``."""
        values = self.parameters.values(point[:, None])[:, 0]
        for part in self._parts:
            effects = np.linalg.solve(
                part.to_theta, theta[self.layout.index[part.covariance.effects]].T
            )
            sds = values[part.first : part.first + len(effects)]
            np.maximum(sds, np.mean(effects**2, axis=1) ** 0.5, out=sds)
        return self.parameters.point(values)

    def matching(self, theta: Floats, shares: list[float], point: Floats) -> Floats:
        """``point``, with each covariance about that of its effects in ``theta``, but not small.

        The data determine these ``shares`` of each grouping's effects, as in MacKay's update.
        """
        values = self.parameters.values(point[:, None])[:, 0]
        for part in (each for each in self._parts if not each.covariance.term.timeline):
            own, first = part.covariance, part.first
            effects = np.linalg.solve(part.to_theta, theta[self.layout.index[own.effects]].T)
            moments = effects @ effects.T / effects.shape[1] / max(shares[part.grouping], 0.2)
            moments += np.diag(np.maximum(0.01 * moments.diagonal(), 0.04 - moments.diagonal()))
            root = np.linalg.cholesky(moments)
            values[first : first + own.width] = moments.diagonal() ** 0.5
            for at, (i, j) in enumerate(own.pairs, first + own.width):
                values[at] = root[i, j] / np.hypot.reduce(root[i, j:])
        return self.parameters.point(values)

    def centred(self, points: Floats) -> Floats:
        """The centred sds and correlations, for columns of coordinates."""
        return self._centred(self.parameters.values(points))

    def _centred(self, values: Floats) -> Floats:
        found = [np.empty((0, values.shape[1]))]
        for part in self._parts:
            root = np.moveaxis(_factor(part, values)[0], 2, 0)
            found.append(part.covariance.scales(root, part.to_centred))
            found += [values[self._rho]] if part.covariance.term.timeline else []
        return np.concatenate([*found, self.parameters.natural(values)[self._penalties]])

    def roots(self, points: Floats) -> Roots:
        values, log_prior, chain = self._transform(points)
        if len(points) < len(values):  # One that is fixed may be on its bound.
            sds = self.is_sd[:, None]
            values = values.clip(np.where(sds, EDGE, EDGE - 1), np.where(sds, math.inf, 1 - EDGE))
        widths = [block.positions.shape[1] for block in self.layout.groupings]
        matrices = [np.zeros((width, width, points.shape[1])) for width in widths]
        factors = [_factor(part, values) for part in self._parts]
        for part, (factor, _) in zip(self._parts, factors, strict=True):
            matrices[part.grouping][part.span, part.span] = _left(part.to_theta, factor)

        def chain_rule(gradients: list[Floats], in_sds: Floats, in_rho: Floats | float) -> Floats:
            gradient = np.zeros(values.shape)
            gradient[self._penalties], gradient[self._rho] = in_sds, in_rho
            for part, (factor, rests) in zip(self._parts, factors, strict=True):
                own = _left(part.to_theta.T, gradients[part.grouping][part.span, part.span])
                _add_factor_gradient(part, values, own * factor, own * rests, gradient)
            return chain(gradient)

        return Roots(
            matrices,
            values[self._penalties].copy(),
            values[self._rho].copy(),
            log_prior,
            chain_rule,
        )


def _checked(block: ParameterBlock, fixed: float | None) -> ParameterBlock:
    if fixed is not None and not block.low <= fixed <= min(block.high, 1e99):
        raise ParameterError(
            f"The prior {fixed!r} allows no value that {quoted([block.name])} can take. An sd is "
            "positive, and a correlation lies from -1 to 1."
        )
    return block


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


def _add_factor_gradient(
    part: _Part, values: Floats, scaled: Floats, direct: Floats, out: Floats
) -> None:
    """Add the gradient in the values, given that in the factor times it and times its rests."""
    width = part.covariance.width
    sds = slice(part.first, part.first + width)
    out[sds] += scaled.sum(axis=1) / values[sds]
    for at, (i, j) in enumerate(part.covariance.pairs, part.first + width):
        later = scaled[i, j + 1 :].sum(axis=0)
        out[at] += direct[i, j] - later * values[at] / (1 - values[at] ** 2)
