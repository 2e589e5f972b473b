"""A normal model with its effects integrated out exactly, as in collapsed Gibbs sampling.

With s = 1 / sigma², a group of the tail gives x the log density

    -½ s (F x)ᵀ V⁻¹ (F x) - ½ log det V, where V = I + s Lᵀ Σ L,

in the terms of ``pooled_squares``. The priors of the head are normal too, so all of x has a
quadratic -½ xᵀ M x. Its first entries are integrated out, and any others are held at the point's.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from credo.distributions.continuous.normal import Normal
from credo.inference.log_posterior import Constrained, LogPosterior, Transform
from credo.inference.log_prior import PriorTerm
from credo.inference.parameters import ParameterBlock, Parameters
from credo.numerics.arrays import Floats
from credo.numerics.linalg.matrices import Affine, dense, thinnest
from credo.numerics.simd.matrices import Inverses, inverses
from credo.numerics.simd.normals import standard_normals
from credo.numerics.simd.vectors import aligned_empty
from credo.numerics.special.gamma import LOG_ROOT_TWO_PI
from credo.regression.passes.sufficient import SufficientStatistics
from credo.regression.random_effects import whitening
from credo.regression.random_effects.pooled_squares import Patterns, PooledSquares
from credo.regression.random_effects.scales import GroupScales, Roots

_LEAST_NOISE = 1e-4  # Of the outcome's sd. Below it, M would lose too many digits.
_OVERHEAD = 6e-6  # Seconds for each point, which the coordinates of all the effects would cost.


class _Integrated(NamedTuple):
    value: Floats
    sigma: Constrained
    s: Floats
    roots: Roots
    tail: Inverses
    squares: Floats
    sds: Floats
    matrix: Floats
    head: Inverses
    held: Floats
    white: Floats


class Collapsed:
    """A density of the marginal's coordinates: any coefficients that are held, sigma and scales."""

    def __init__(self, joint: LogPosterior, scales: GroupScales, pooled: PooledSquares) -> None:
        assert isinstance(joint.likelihood, SufficientStatistics)
        self.joint, self.scales, self.pooled = joint, scales, pooled
        self._squares, layout, parameters = joint.likelihood, scales.layout, joint.parameters
        order, at = pooled.order, self._squares.sigma
        self._random = int(layout.is_random[order].sum())
        self._integrated = len(order) if joint.jacobian else self._random
        outer = np.append(order[self._integrated :], at)
        self._places = np.sort(outer[np.isin(outer, parameters.free)]).searchsorted(outer)
        self._coefficients = self._places[:-1]
        self._noise = self._places[-1:] if at in parameters.free else self._places[:0]
        self._outer = len(self._coefficients) + len(self._noise)

        on_sigma, self._prior = [], np.zeros(pooled.within.shape)
        for prior, (matrix, shift) in parameters.priors:
            rows = dense(matrix[:, : layout.head])
            if rows[:, at].any():
                on_sigma.append(PriorTerm(prior, Affine(rows[:, [at]], shift)))
                continue
            gaps = rows[:, order] @ pooled.origin + shift - prior.mean
            scores = np.column_stack([rows[:, order], gaps]) / np.reshape(prior.sd, (-1, 1))
            self._prior += scores.T @ scores
        block = ParameterBlock("sigma", (), *parameters.ranges[:, at])
        self._sigma = Transform(Parameters([block], on_sigma), joint.jacobian)

        # Each random effect of the head has the sd of one of these blocks, times its unit.
        blocks = [each.positions for each in layout.groupings[:-1]]
        blocks += [each.effects for each in layout.model.penalties]
        units = [1.0] * len(layout.groupings[:-1]) + scales.penalty_units
        self._units = np.zeros((self._random, len(blocks)))
        for k, (own, unit) in enumerate(zip(blocks, units, strict=True)):
            self._units[order[: self._random].searchsorted(layout.index[own.ravel()]), k] = unit

    @property
    def cost(self) -> float:
        layout = self.scales.layout
        return _cost(len(self.pooled.counts), layout.tail[1], layout.head)

    @property
    def log_constant(self) -> float:
        """What makes this the integral of the joint target times the normalised other priors."""
        coefficients = self._integrated - self._random
        return coefficients * LOG_ROOT_TWO_PI + self.scales.log_constant

    def _forward(self, points: Floats, whole: bool) -> _Integrated:
        pooled, count, first = self.pooled, points.shape[1], self._integrated
        sigma, roots = self._sigma(points[self._noise]), self.scales.roots(points[self._outer :])
        s, size = sigma.model[0] ** -2.0, len(pooled.within)
        *earlier, root = roots.matrices or [np.zeros((1, 1, count))]

        width, covariance = len(root), np.einsum("iks,jks->ijs", root, root * s)
        variances = pooled.congruence @ covariance.reshape(-1, count)
        variances.reshape(-1, width * width, count)[:, :: width + 1] += 1.0
        tail = inverses(variances.reshape(-1, width, width, count), whole=True)
        squares = pooled.products @ variances + pooled.within.reshape(-1, 1)

        matrix = squares * s + self._prior.reshape(-1, 1)
        value = self._squares.shared_term.weights[0] / 2 * np.log(s) - pooled.counts @ tail.logs
        sds = self._units @ np.vstack([*(each[0] for each in earlier), roots.sds])
        if self._random:
            matrix[: self._random * (size + 1) : size + 1] += sds**-2.0
            value -= np.log(sds).sum(axis=0)
        matrix = matrix.reshape(size, size, count)
        head, held = (
            inverses(matrix[None, :first, :first].copy(), whole),
            np.ones((size - first, count)),
        )
        held[:-1] = points[self._coefficients] - pooled.origin[first:, None]
        pushes = np.einsum("ijs,js->is", matrix[:, first:], held)
        white = np.einsum("ijs,js->is", head.roots[0], pushes[:first])
        rest = np.einsum("is,is->s", held, pushes[first:]) - np.einsum("is,is->s", white, white)
        # Rounding rules far out in the tails, where it must not make a peak.
        rest = np.maximum(rest, -2 * self._squares.around.value * s)
        value += sigma.log_prior + roots.log_prior - head.logs[0] - rest / 2
        value[value == np.inf] = -np.inf
        return _Integrated(value, sigma, s, roots, tail, squares, sds, matrix, head, held, white)

    def values(self, points: Floats) -> Floats:
        return self._forward(points, whole=False).value

    def gradient(self, points: Floats) -> tuple[Floats, Floats]:
        """By Fisher's identity, from the moments of x given the point."""
        value, sigma, s, roots, tail, squares, sds, matrix, head, held, white = self._forward(
            points, whole=True
        )
        pooled, first, gradient = self.pooled, self._integrated, np.empty(points.shape)
        mean = np.vstack([-np.einsum("jis,js->is", head.roots[0], white), held])
        gradient[self._coefficients] = -np.einsum("ijs,js->is", matrix[first:-1], mean)
        moments = mean[:, None] * mean
        moments[:first, :first] += head.whole[0]
        moments = moments.reshape(squares.shape)

        in_own = moments[: self._random * (len(mean) + 1) : len(mean) + 1] / sds**3 - 1 / sds
        in_sds = self._units.T @ in_own
        weights = tail.whole
        spread = (pooled.products.T @ moments * s).reshape(weights.shape)
        spread = np.einsum("piks,pkjs->pijs", weights, spread)
        spread = np.einsum("piks,pkjs->pijs", spread, weights)
        spread -= pooled.counts[:, None, None, None] * weights
        in_covariance = pooled.congruence.T @ spread.reshape(-1, len(s)) * s

        in_sigma = (
            s * np.einsum("is,is->s", moments, squares) - self._squares.shared_term.weights[0]
        )
        in_roots = [each[None, None] for each in in_sds[: len(roots.matrices[:-1])]]
        for root in roots.matrices[-1:]:
            in_roots.append(np.einsum("iks,kjs->ijs", in_covariance.reshape(root.shape), root))
            in_sigma -= np.einsum("ijs,ijs->s", in_roots[-1], root)
        gradient[self._noise] = sigma.pull(in_sigma * np.sqrt(s))
        in_penalties = in_sds[len(in_sds) - len(roots.sds) :]
        gradient[self._outer :] = roots.chain_rule(in_roots, in_penalties, 0.0)
        return value, gradient

    def free_values(self, points: Floats, rng: np.random.Generator) -> Floats:
        """A draw of those of the joint target, given each point."""
        state, pooled, layout = self._forward(points, False), self.pooled, self.scales.layout
        theta = aligned_empty((layout.model.size, points.shape[1]))
        white = standard_normals(state.white.shape, rng) - state.white
        theta[pooled.order] = np.einsum("jis,js->is", state.head.roots[0], white)
        theta[pooled.order] += pooled.origin[:, None]
        theta[self._squares.sigma] = state.sigma.model[0]
        for root in state.roots.matrices[-1:]:
            effects, blocks = theta[layout.head :], self._squares.around.curvature.blocks
            scores, z = self._scores(theta[: layout.head]), standard_normals(effects.shape, rng)
            whitening.unwhiten(root, state.s, blocks, scores, z, effects)
        return theta if len(self._noise) else theta[self.joint.parameters.free]

    @cached_property
    def _scores(self) -> Affine:
        """From the head of θ to the gradient of -½ the sum of squares in the tail, at 0."""
        _, gradient, curvature = self._squares.around
        start = gradient + curvature @ self._squares.best
        return Affine(thinnest(-curvature.cross), start[len(curvature.head) :])


def pooled_squares(joint: LogPosterior, scales: GroupScales) -> PooledSquares | None:
    """None unless all but sigma and the scales is normal given those, and cheap to integrate."""
    squares, layout, parameters = joint.likelihood, scales.layout, joint.parameters
    model, (groups, width) = layout.model, layout.tail
    if not isinstance(squares, SufficientStatistics) or parameters.to_model:
        return None
    restricted = np.flatnonzero(np.isfinite(parameters.ranges).any(axis=0))
    least = max(squares.noise, parameters.ranges[0, squares.sigma])
    if (
        restricted.tolist() != [squares.sigma]
        or not least > _LEAST_NOISE
        or any(
            type(prior) is not Normal and model.scale not in positions
            for positions, prior, _ in scales.priors.terms
        )
        or (groups and not layout.groupings)
        or any(each.positions.shape[1] > 1 for each in layout.groupings[:-1])
        or any(each.is_horseshoe for each in model.penalties)
        or model.serial
        or layout.crossed
    ):
        return None
    patterns = Patterns.of(squares.around.curvature.blocks)
    whole = _OVERHEAD + 2 * squares.cost + 3e-8 * groups * width
    if _cost(len(patterns.blocks), width, layout.head) > whole:
        return None
    return PooledSquares.of(squares, layout, patterns)


def _cost(patterns: int, width: int, head: int) -> float:
    return patterns * width**2 * (3e-9 + 5e-11 * head**2) + 1e-9 * head**2 + 5e-11 * head**3
