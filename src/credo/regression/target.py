"""The log posterior of a regression, as the engine sees it."""

from collections.abc import Callable
from typing import Any

import numpy as np

from credo.distributions.continuous.normal import Normal
from credo.inference.target import Target, log_densities
from credo.numerics.arrays import Floats
from credo.numerics.linalg.curvature import Curvature
from credo.numerics.optimize.objective import Expansion
from credo.regression.coordinates import Coordinates
from credo.regression.matrices import Matrix, by_rows, dense, scale_rows, stack


class RegressionTarget:
    """The likelihood, a target in θ, times the priors, over unconstrained coordinates.

    With the ``jacobian`` it is the density of the coordinates. Without, its mode is the mode in
    the printed parameters.
    """

    def __init__(self, likelihood: Target, coordinates: Coordinates, jacobian: bool) -> None:
        self.likelihood, self.coordinates, self.jacobian = likelihood, coordinates, jacobian
        priors, model = coordinates.priors, coordinates.arrangement.model
        (to_theta, theta_base), (to_centred, base) = coordinates.to_theta, coordinates.to_centred
        # One product gives θ and then each prior's argument, which for a Normal is its z-score.
        rows, bases, start = [to_theta], [theta_base], model.size
        self._others: list[tuple[slice, Any, Callable[[Floats], Floats]]] = []
        self._normals = slice(start, start)
        for positions, prior, default in sorted(priors.terms, key=_is_not_normal):
            chosen = (priors.to_defaults if default else model.to_printed)[positions]
            rows.append(chosen @ to_centred)
            bases.append(chosen @ base)
            start += len(positions)
            if type(prior) is Normal:
                inverse = np.ones(len(positions)) / prior.sd
                rows[-1], bases[-1] = (
                    scale_rows(rows[-1], inverse),
                    (bases[-1] - prior.mean) * inverse,
                )
                self._normals = slice(model.size, start)
            else:
                self._others.append((slice(start - len(positions), start), prior, _logpdf(prior)))
        self._size, self._forward = model.size, stack(rows)
        self._base, self._backward = np.concatenate(bases)[:, None], by_rows(self._forward.T)
        self._head = len(coordinates.free) - (model.size - coordinates.arrangement.head)
        self._head_map = to_theta[: coordinates.arrangement.head][:, : self._head]
        self._plain = not (coordinates.rules or priors.terms)

    @property
    def cost(self) -> float:
        return self.likelihood.cost

    def _forward_map(self, points: Floats) -> tuple[Floats, Any]:
        """θ over the priors' arguments, and how the bounded coordinates were mapped."""
        bounds, mapped = self.coordinates.bounds, None
        if len(bounds.which):
            mapped, points = bounds.constrain(points.take(bounds.which, 0)), points.copy()
            points[bounds.which] = mapped.values
        stacked = self._forward @ points
        stacked += self._base
        return stacked, mapped

    def _prior(self, stacked: Floats) -> tuple[Floats, list[Floats]]:
        """The log prior and its second derivatives. Its arguments turn into its slopes."""
        scores, seconds = stacked[self._normals], []
        value: Floats = np.add.reduce(scores * scores) * -0.5
        np.negative(scores, out=scores)
        for rows, prior, logpdf in self._others:
            value += np.add.reduce(logpdf(values := stacked[rows]))
            stacked[rows], second = prior._derivatives(values)
            seconds.append(second)
        return value, seconds

    def values(self, points: Floats) -> Floats:
        stacked, mapped = self._forward_map(points)
        value = log_densities(self.likelihood, stacked[: self._size]) + self._prior(stacked)[0]
        return value + mapped.log_jacobian if mapped and self.jacobian else value

    def gradient(self, points: Floats) -> tuple[Floats, Floats]:
        stacked, mapped = self._forward_map(points)
        value, stacked[: self._size] = self.likelihood.gradient(stacked[: self._size])
        value += self._prior(stacked)[0]
        gradient = self._backward @ stacked
        if mapped:
            which = self.coordinates.bounds.which
            pulled = gradient.take(which, 0) * mapped.slope
            gradient[which] = pulled + self.jacobian * mapped.jacobian_slope
            if self.jacobian:
                value += mapped.log_jacobian
        return value, gradient

    def expand(self, point: Floats) -> Expansion:
        return self._expand(point, self.likelihood.expand)

    def prior_expansion(self, point: Floats) -> Expansion:
        """The expansion of the priors alone."""
        (blocks, width), head = self.coordinates.arrangement.tail, self.coordinates.arrangement.head
        shapes = (head, head), (blocks * width, head), (blocks, width, width)
        return self._expand(
            point, lambda theta: Expansion(0.0, 0 * theta, Curvature(*map(np.zeros, shapes)))
        )

    def _expand(self, point: Floats, likelihood: Callable[[Floats], Expansion]) -> Expansion:
        if self._plain:
            return likelihood(point)
        stacked, mapped = self._forward_map(point[:, None])
        value, stacked[: self._size, 0], curvature = likelihood(stacked[: self._size, 0].copy())
        if not self.coordinates.is_own:
            curvature = curvature.through(self._head_map)
        if len(stacked) > self._size:
            prior, bends = self._prior_bends(stacked)
            value += prior
            curvature += _outer(self._forward[self._size :], bends, curvature)
        gradient = self._backward @ stacked[:, 0]
        if not mapped:
            return Expansion(value, gradient, curvature)
        which = self.coordinates.bounds.which
        slopes, bends = np.ones(self._head), np.zeros(len(point))
        slopes[which] = mapped.slope[:, 0]
        pulled = gradient[which, None] * mapped.slope
        gradient[which] = (pulled + self.jacobian * mapped.jacobian_slope)[:, 0]
        bends[which] = -(pulled * mapped.jacobian_slope + self.jacobian * mapped.jacobian_bend)[
            :, 0
        ]
        value += float(mapped.log_jacobian[0]) if self.jacobian else 0.0
        return Expansion(value, gradient, curvature.stretched(slopes).plus_diagonal(bends))

    def _prior_bends(self, stacked: Floats) -> tuple[float, Floats]:
        value, seconds = self._prior(stacked)
        bends = np.ones(stacked.shape)
        for (rows, _, _), second in zip(self._others, seconds, strict=True):
            bends[rows] = -second
        return float(value[0]), bends[self._size :, 0]

    def prior_share(self, point: Floats, factor: Any) -> float:
        """How many parameters' worth of the curvature at ``point`` comes from the priors."""
        stacked, slopes = self._forward_map(point[:, None])[0], self.coordinates.slopes(point)
        sds = factor.sds(by_rows(self._forward[self._size :] * slopes))
        return float(abs(self._prior_bends(stacked)[1]) @ sds**2)


def _logpdf(prior: Any) -> Callable[[Floats], Floats]:
    """Within its support, a Gamma needs its costly normalising constant only once."""
    if type(prior).__name__ not in ("Gamma", "Exponential"):
        return lambda x: np.asarray(prior.logpdf(x))
    mean, rate = prior.mean, prior.rate
    power, at_mean = mean * rate - 1, prior.logpdf(mean)
    return lambda x: power * np.log(x / mean) - rate * (x - mean) + at_mean


def _is_not_normal(term: Any) -> bool:
    return type(term.distribution) is not Normal


def _outer(rows: Matrix, bends: Floats, like: Curvature) -> Curvature:
    """Σ bend · row rowᵀ, in the shape of an arrow.

    The intercept's prior touches all the levels of the tail together. Its slight curvature among
    them is replaced by a diagonal bound, which changes the path to the mode but not the mode.
    """
    size = len(like.head)
    head, tail = rows[:, :size], rows[:, size:]
    weighted = scale_rows(head, bends)
    if not len(like.cross):
        return Curvature(dense(head.T @ weighted), like.cross, like.blocks)
    diagonal = abs(tail).T @ (bends * abs(tail).sum(axis=1))
    blocks = diagonal.reshape(len(like.blocks), -1, 1) * np.eye(like.blocks.shape[1])
    return Curvature(dense(head.T @ weighted), dense(tail.T @ weighted), blocks)
