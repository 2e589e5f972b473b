"""A likelihood times its priors and the Jacobian, over unconstrained coordinates."""

import copy
from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from credo.inference.bounds import Mapped
from credo.inference.log_prior import LogPrior
from credo.inference.parameters import Parameters
from credo.inference.target import Target, log_densities
from credo.numerics.arrays import Flags, Floats
from credo.numerics.linalg.curvature import Curvature, Factor
from credo.numerics.linalg.matrices import (
    Affine,
    Matrix,
    by_rows,
    dense,
    identity,
    linear,
    scale_rows,
    stack,
)
from credo.numerics.optimize.objective import Expansion


class Constrained(NamedTuple):
    """What a likelihood takes at some points, and the log prior there, with any Jacobian.

    ``pull`` turns the likelihood's gradient in ``model`` into the posterior's in the coordinates.
    It overwrites ``model``, so it is called once, and last.
    """

    model: Floats
    log_prior: Floats
    pull: Callable[[Floats], Floats]


class Transform:
    """The map from coordinates to what a likelihood takes, with the priors met on the way.

    With the ``jacobian`` they are a density of the coordinates. Without, a mode is the mode in the
    parameters themselves.
    """

    def __init__(self, parameters: Parameters, jacobian: bool) -> None:
        self.parameters, self.jacobian = parameters, jacobian
        self._prior, size = LogPrior(parameters.priors), parameters.size
        self.log_constant = self._prior.log_constant
        # One product gives the model's parameters, and then each prior's argument.
        maps = [parameters.to_model or Affine(identity(size), np.zeros(size))]
        matrices, shifts = zip(*maps, *self._prior.arguments, strict=True)
        whole = Affine(stack(matrices), np.concatenate(shifts))
        self._forward = parameters.restrict(whole, parameters.infinity)
        self._size, self._backward = len(shifts[0]), linear(self._forward.matrix.T)
        self._head_map, self._still = None, np.empty(0, dtype=np.intp)
        if parameters.to_model or len(parameters.free) < size:
            tail = parameters.tail[0] * parameters.tail[1]
            head = self._forward.matrix[: self._size - tail]
            self._head_map = head[:, : len(parameters.free) - tail]
            # A value that is pinned at a bound may have no finite derivative there.
            self._still = np.flatnonzero(abs(self._forward.matrix).sum(axis=1) == 0)

    def _stacked(self, points: Floats) -> tuple[Floats, Mapped | None]:
        bounds, mapped = self.parameters.bounds, None
        if len(bounds.which):
            mapped, points = bounds.constrain(points.take(bounds.which, 0)), points.copy()
            points[bounds.which] = mapped.values
        return self._forward(points), mapped

    def _log_prior(self, stacked: Floats, mapped: Mapped | None) -> Floats:
        value = self._prior(stacked[self._size :])
        return value + mapped.log_jacobian if mapped and self.jacobian else value

    def _pull(self, stacked: Floats, mapped: Mapped | None, precisions: Floats | None) -> Floats:
        """The gradient in the coordinates, once ``stacked`` starts with the likelihood's."""
        self._prior.differentiate(stacked[self._size :], precisions)
        if len(self._still):
            stacked[self._still] = 0.0
        gradient = self._backward(stacked)
        if mapped:
            which = self.parameters.bounds.which
            pulled = gradient.take(which, 0) * mapped.slope
            gradient[which] = pulled + mapped.jacobian_gradient if self.jacobian else pulled
        return gradient

    def __call__(self, points: Floats) -> Constrained:
        stacked, mapped = self._stacked(points)

        def pull(gradient: Floats) -> Floats:
            stacked[: self._size] = gradient
            return self._pull(stacked, mapped, None)

        return Constrained(stacked[: self._size], self._log_prior(stacked, mapped), pull)

    def expand(self, point: Floats, likelihood: Callable[[Floats], Expansion]) -> Expansion:
        """The expansion of a likelihood times the priors, by the chain rule."""
        stacked, mapped = self._stacked(point[:, None])
        log_prior = float(self._log_prior(stacked, mapped)[0])
        value, stacked[: self._size, 0], curvature = likelihood(stacked[: self._size, 0].copy())
        precisions = np.empty((len(stacked), 1))
        gradient = self._pull(stacked, mapped, precisions[self._size :])
        if self._head_map is not None:
            curvature = curvature.through(self._head_map)
            precisions[self._still] = 0.0
        if len(stacked) > self._size:
            rows = self._forward.matrix[self._size :]
            curvature += _outer(rows, precisions[self._size :, 0], curvature)
        if mapped:
            which = self.parameters.bounds.which
            slopes, diagonal = np.ones(len(curvature.head)), np.zeros(len(point))
            pulled = gradient[which] - self.jacobian * mapped.jacobian_gradient
            second = pulled * mapped.jacobian_gradient + self.jacobian * mapped.jacobian_hessian
            slopes[which], diagonal[which] = mapped.slope[:, 0], -second[:, 0]
            curvature = curvature.stretched(slopes).plus_diagonal(diagonal)
        return Expansion(value + log_prior, gradient[:, 0], curvature)

    def prior_expansion(self, point: Floats) -> Expansion:
        """The expansion of the priors alone."""
        groups, width = self.parameters.tail
        head = self._size - groups * width
        zeros = map(np.zeros, [(head, head), (groups * width, head), (groups, width, width)])
        return self.expand(point, lambda at: Expansion(0.0, np.zeros(len(at)), Curvature(*zeros)))

    def prior_share(self, point: Floats, factor: Factor, among: Flags) -> float:
        """How many parameters' worth of the curvature ``among`` some coordinates is the priors'."""
        arguments = self._stacked(point[:, None])[0][self._size :]
        self._prior.differentiate(arguments, precisions := np.empty(arguments.shape))
        rows = self._forward.matrix[self._size :] * (among * self.parameters.slopes(point))
        return float(abs(precisions[:, 0]) @ factor.sds(by_rows(rows)) ** 2)


class LogPosterior:
    """The ``Target`` that a likelihood makes with its parameters' priors and ``Transform``."""

    enough = 1e-20
    """The squared distance from a mode, in sds, at which a search may end."""

    def __init__(self, likelihood: Target, parameters: Parameters, jacobian: bool) -> None:
        self.likelihood, self.parameters, self.jacobian = likelihood, parameters, jacobian
        self.transform = Transform(parameters, jacobian)
        moved = parameters.to_model or len(parameters.free) < parameters.size
        self._plain = not (moved or parameters.priors or len(parameters.bounds.which))

    def on(self, likelihood: Target) -> Self:
        """The same with another likelihood, such as that of a sample of the rows."""
        other = copy.copy(self)
        other.likelihood = likelihood
        return other

    def over(self, parameters: Parameters) -> "LogPosterior":
        """The same with other parameters, such as these with some pinned."""
        return LogPosterior(self.likelihood, parameters, self.jacobian)

    def constrain(self, points: Floats) -> Floats:
        """The free values, for columns of coordinates."""
        return self.parameters.constrain(points)

    @property
    def cost(self) -> float:
        return self.likelihood.cost

    def values(self, points: Floats) -> Floats:
        model, log_prior, _ = self.transform(points)
        return log_densities(self.likelihood, model) + log_prior

    def gradient(self, points: Floats) -> tuple[Floats, Floats]:
        model, log_prior, pull = self.transform(points)
        value, gradient = self.likelihood.gradient(model)
        return value + log_prior, pull(gradient)

    def expand(self, point: Floats) -> Expansion:
        if self._plain:
            return self.likelihood.expand(point)
        return self.transform.expand(point, self.likelihood.expand)


def _outer(rows: Matrix, precisions: Floats, like: Curvature) -> Curvature:
    """Σ precision · row rowᵀ, in the shape of an arrow.

    An intercept's prior touches all the levels of the tail together. Its slight curvature among
    them is replaced by a diagonal bound, which changes the path to the mode but not the mode.
    """
    size = len(like.head)
    head, tail = rows[:, :size], rows[:, size:]
    weighted = scale_rows(head, precisions)
    if not len(like.cross):
        return Curvature(dense(head.T @ weighted), like.cross, like.blocks)
    diagonal = abs(tail).T @ (precisions * abs(tail).sum(axis=1))
    blocks = diagonal.reshape(len(like.blocks), -1, 1) * np.eye(like.blocks.shape[1])
    return Curvature(dense(head.T @ weighted), dense(tail.T @ weighted), blocks)
