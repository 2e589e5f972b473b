"""Partial non-centring: coordinates in which the posterior is near a standard normal.

The scales come first: sigma if there is one, then the sds and correlations. Given them, each
penalty's effects, the other coefficients and each grouping's effects are whitened in turn, given
all that came before and with the rest integrated out. These Gaussians come from one expansion at
the marginal mode. They are only a change of coordinates: the density is the exact posterior
however rough they are.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from credo.numerics.arrays import Floats, Integers
from credo.numerics.linalg.curvature import Curvature, Factor, inverse_cholesky
from credo.numerics.linalg.lanczos import Operator
from credo.numerics.linalg.low_rank import LowRankFactor
from credo.numerics.optimize.newton import Mode
from credo.numerics.simd.vectors import WIDTH, aligned_empty
from credo.numerics.special.gamma import LOG_ROOT_TWO_PI
from credo.regression.random_effects import whitening
from credo.regression.random_effects.elimination import eliminate, exact_factor
from credo.regression.random_effects.marginal import Evaluation, Marginal
from credo.regression.random_effects.penalty_whitening import Pull, penalty_stages
from credo.regression.random_effects.scales import Roots
from credo.regression.random_effects.serial import SerialPull, SerialWhitening

_NUDGE, _MOST_LEADING = 1e-3, 12
_MOST_EXACT = 2048  # Crossed effects whose factor is cheap even if it fills in.


class _Coefficients:
    """The coefficients are the mode plus ``basis`` times independent normals.

    Along each direction, a share of the precision at the mode is the prior's. The variance that
    the data leave is a weighted sum of sigma² and the groups' covariances, as in a balanced design.
    """

    def __init__(self, marginal: Marginal, at: Evaluation, factor: Factor, rows: Integers) -> None:
        units = np.zeros((len(at.mode.point), len(rows)))
        units[rows, np.arange(len(rows))] = 1.0
        responses = factor.solve(units)
        responses = responses @ np.linalg.inv(np.linalg.cholesky(responses[rows], upper=True))
        _, prior_gradient, prior = marginal.joint.transform.prior_expansion(at.mode.point)
        prior_part = responses.T @ (prior @ responses)
        # Unrelated weights keep directions apart that answer to different scales.
        blend, weight = -prior_part, 1.0
        pairs = list(zip(marginal.blocks, at.precisions, strict=True))
        for block, precision in pairs:
            for effect in np.swapaxes(np.linalg.cholesky(precision).T @ responses[block], 0, 1):
                blend, weight = blend + weight * effect.T @ effect, weight * 0.618
        turn = np.linalg.eigh(blend)[1]
        responses = responses @ turn
        self.basis = responses[rows]
        self.prior = np.einsum("ij,ij->j", turn, prior_part @ turn).clip(0, 1)[:, None]
        self.prior_gradient = (prior_gradient @ responses)[:, None]
        self.weights, shares = [], np.zeros(len(rows))
        for block, precision in pairs:
            scores = precision @ responses[block]
            if at.conditional.serial and block is marginal.blocks[-1]:  # How rho acts is left out.
                prior = (at.curvature @ responses - at.joint.curvature @ responses)[block]
                share = np.einsum("gik,gik->k", prior, responses[block]).clip(0)
                self.weights.append(share[:, None] * precision)
                shares += share
                continue
            self.weights.append(
                np.einsum("gik,gjk->kij", scores, scores).reshape(len(rows), precision.size)
            )
            shares += np.einsum("gik,gik->k", scores, responses[block])
        self.noise = np.maximum(1 - self.prior - shares[:, None], 1e-9)
        whole = self.noise + shares[:, None]
        self.noise, self.weights = self.noise / whole, [each / whole for each in self.weights]

    def variance(self, s: Floats, roots: list[Floats]) -> Floats:
        """The data's variance along each direction, over its value at the mode."""
        variance: Floats = self.noise / s
        for weights, root in zip(self.weights, roots, strict=True):
            variance += weights @ np.einsum("iks,jks->ijs", root, root).reshape(-1, len(s))
        return variance


class _State(NamedTuple):
    joint: Floats
    value: Floats
    roots: Roots
    s: Floats
    variance: Floats
    precision: Floats
    mean: Floats
    scores: list[Floats]
    precisions: list[Floats]
    pulls: list[Pull]
    serial_pull: SerialPull | None


class PartiallyNoncentred:
    """A density over the marginal's coordinates, then a standard normal for each other one."""

    def __init__(self, marginal: Marginal, mode: Mode, at: Evaluation) -> None:
        self.marginal = replace(marginal, joint=marginal.exact or marginal.joint)
        self._scales = len(mode.point)
        self._centre, outer = at.mode.point[:, None], marginal.outer
        self._rows, self._penalised = (
            np.setdiff1d(marginal.population, outer),
            at.conditional.penalised,
        )
        self.shared = self._scales + len(self._rows)
        """How many coordinates come before those of any effects."""
        self.leading = min(self.shared, _MOST_LEADING)
        """How many of those may drive a warp. They lie in the head of the Gaussian's factor."""
        factor = at.mode.factor
        if marginal.penalties:
            factor = at.curvature.holding(np.append(outer, self._penalised)).factor() or factor
        self._coefficients = _Coefficients(marginal, at, factor, self._rows)
        self._groupings, remainders, rest = eliminate(marginal, at)
        self._follow, self._penalties = penalty_stages(marginal, at, rest, self._rows)
        self._last_variance = sum(np.square(root).sum() for root in at.conditional.roots[-1:])
        self._serial = None
        if at.conditional.serial:
            gaps = np.unique(marginal.gaps, return_inverse=True)
            self._serial = SerialWhitening(*gaps, self._groupings[-1].information.ravel())
        edges = np.cumsum([self.shared, *(len(each.start) for each in self._penalties)]).tolist()
        self._whites = [*map(slice, edges, edges[1:])]
        self._shift = marginal.scales.size + edges[-1] - self.shared - len(self._penalised)
        parameters = marginal.joint.parameters
        sigma = parameters.constrain(self._centre)[outer, 0]
        self._sigma_power = -2 * parameters.slopes(at.mode.point)[outer] / sigma
        self.gaussian = self._gaussian(mode, at.curvature, remainders)
        self.skewed = sum(each.size for each in marginal.blocks[len(remainders) :])
        """How many of the last coordinates are independent effects that are not quite normal."""
        self.skewed *= not (marginal.quadratic or self._serial)

    @property
    def cost(self) -> float:
        parts = (
            3e-9 * each.information.size * each.information.shape[1] ** 0.5
            for each in self._groupings
        )
        crosses = 1e-10 * sum(each.scores.matrix.size for each in self._groupings)
        crosses += sum(each.cost for each in self._penalties)
        crosses += 1e-8 * len(self.marginal.gaps)
        return self.marginal.joint.cost + sum(parts) + crosses

    @property
    def log_constant(self) -> float:
        """What makes this the joint target times the normalised prior of effects and scales."""
        effects = len(self._centre) - len(self.marginal.population)
        stretch = float(np.linalg.slogdet(self._coefficients.basis)[1])
        return stretch - effects * LOG_ROOT_TWO_PI + self.marginal.scales.log_constant

    def _precisions(self, s: Floats, roots: list[Floats]) -> list[Floats]:
        """What multiplies each grouping's D, as sigma and the last grouping's variance move."""
        if len(roots) < 2:
            return [s] * len(roots)
        last = np.square(roots[-1]).sum(axis=(0, 1)) / self._last_variance
        return [1 / (each.noise / s + (1 - each.noise) * last) for each in self._groupings]

    def _forward(self, points: Floats) -> _State:
        outer, fixed = self.marginal.outer, self._coefficients
        roots = self.marginal.scales.roots(points[len(outer) : self._scales])
        joint = aligned_empty((len(self._centre), points.shape[1]))
        joint[outer] = points[: len(outer)]
        s = np.exp(self._sigma_power @ (joint[outer] - self._centre[outer]))
        variance = fixed.variance(s, roots.matrices)
        precision = (1 - fixed.prior) / variance + fixed.prior
        mean = fixed.prior_gradient * (1 - 1 / variance) / precision
        white = points[self._scales : self._scales + len(self._rows)]
        joint[self._rows] = self._centre[self._rows] + fixed.basis @ (
            mean + white * precision**-0.5
        )
        value, scores = roots.log_prior - np.log(precision).sum(axis=0) / 2, []
        moves, pulls, done = np.empty((len(self._penalised), len(s))), [], 0
        for stage, own, span, sd in zip(
            self._penalties, self.marginal.penalties, self._whites, roots.sds, strict=True
        ):
            joint[own], density, pull = stage.unwhiten(points[span], sd, s, moves[:done])
            moves[done : (done := done + len(own))] = joint[own] - self._centre[own]
            value += density
            pulls.append(pull)
        if self._penalties:
            joint[self._rows] += self._follow @ moves
        serial_pull = None
        precisions = self._precisions(s, roots.matrices)
        for (rows, information, scores_at, *_), root, own_s in zip(
            self._groupings, roots.matrices, precisions, strict=True
        ):
            scores.append(scores_at(joint[: rows.start]))
            white = points[self._shift :][rows]
            if self._serial and rows.stop == len(joint):
                density, serial_pull = self._serial.unwhiten(
                    root[0, 0], roots.rho[0], s, scores[-1], white, joint[rows]
                )
            else:
                density = whitening.unwhiten(
                    root, own_s, information, scores[-1], white, joint[rows]
                )
            value += density
        return _State(
            joint,
            value,
            roots,
            s,
            variance,
            precision,
            mean,
            scores,
            precisions,
            pulls,
            serial_pull,
        )

    def values(self, points: Floats) -> Floats:
        state = self._forward(points)
        return state.value + self.marginal.joint.values(state.joint)

    def gradient(self, points: Floats) -> tuple[Floats, Floats]:
        state, outer, fixed = self._forward(points), self.marginal.outer, self._coefficients
        value, joint = self.marginal.joint.gradient(state.joint)
        gradient, in_log_s = np.empty_like(points), np.zeros(len(value))
        in_roots: list[Floats] = []
        in_rho: Floats | float = 0.0
        roots = state.roots.matrices
        parts = zip(self._groupings, roots, state.scores, state.precisions, strict=True)
        for (rows, information, _, pulled, noise), root, scores, own_s in reversed(list(parts)):
            white = points[self._shift :][rows]
            if state.serial_pull and not in_roots:
                in_sd, in_rho, in_s = state.serial_pull(joint[rows])
                in_root = in_sd[None, None]
            else:
                in_root, in_s = whitening.whiten_gradient(
                    root, own_s, information, scores, white, joint[rows]
                )
            gradient[self._shift :][rows] = joint[rows]
            joint[: rows.start] += pulled(scores)
            in_roots.insert(0, in_root)
            if noise < 1:
                in_s = in_s * own_s
                in_roots[-1] -= roots[-1] * (in_s * (2 * (1 - noise) / self._last_variance))
                in_s *= noise / state.s
            in_log_s += in_s

        in_sds = np.empty_like(state.roots.sds)
        if self._penalties:
            in_moves = joint[self._penalised] + self._follow.T @ joint[self._rows]
            for k, pull in reversed([*enumerate(state.pulls)]):
                count = len(in_moves) - len(self.marginal.penalties[k])
                gradient[self._whites[k]], in_sds[k], in_s, earlier = pull(in_moves[count:])
                in_moves = in_moves[:count] + earlier
                in_log_s += in_s
        rows = slice(self._scales, self.shared)
        along = fixed.basis.T @ joint[self._rows]
        gradient[rows] = along * state.precision**-0.5
        in_precision = along * state.mean + (gradient[rows] * points[rows] + 1) / 2
        in_variance = (1 - fixed.prior) * in_precision + along * fixed.prior_gradient
        in_variance /= state.precision * state.variance**2
        in_log_s -= (fixed.noise.T @ in_variance)[0] / state.s
        for in_root, weights, root in zip(
            in_roots, fixed.weights, state.roots.matrices, strict=True
        ):
            in_root += np.einsum(
                "iks,kjs->ijs", (weights.T @ (2 * in_variance)).reshape(root.shape), root
            )
        gradient[: len(outer)] = joint[outer] + self._sigma_power[:, None] * in_log_s
        gradient[len(outer) : self._scales] = state.roots.chain_rule(in_roots, in_sds, in_rho)
        return value + state.value, gradient

    def free_values(self, points: Floats, rng: np.random.Generator) -> Floats:
        """Those of the joint target. Nothing is left to draw."""
        joint, bounds = self._forward(points).joint, self.marginal.joint.parameters.bounds
        joint[bounds.which] = bounds.constrain(joint[bounds.which]).values
        return joint

    def _gaussian(self, mode: Mode, curvature: Curvature, remainders: list[Floats]) -> Mode:
        """The Gaussian to start from, in which only crossed effects are not yet independent."""
        size = len(self._centre) + self._shift
        crossed = self.marginal.scales.layout.crossed
        starts = [each.rows.start + self._shift for each in self._groupings]
        head = starts[len(remainders)] if len(starts) > 1 else max(self._scales, self.leading)
        matrix, point = np.eye(head), np.append(mode.point, np.zeros(size - self._scales))
        for stage, own in zip(self._penalties, self._whites, strict=True):
            point[own] = stage.start
        root = np.linalg.inv(mode.factor.head)
        matrix[: self._scales, : self._scales] = root @ root.T
        at = self._forward(np.repeat(point[:, None], 16, axis=1))
        pairs = zip(self._groupings, at.roots.matrices, strict=True)
        stretches = [whitening.stretches(root, at.s, each.information) for each, root in pairs]
        for start, blocks, remainder in zip(starts, stretches, remainders, strict=False):
            stretch, rows = block_diag(*blocks), slice(start, start + len(remainder))
            matrix[rows, rows] = stretch.T @ remainder @ stretch
        inverse = inverse_cholesky(matrix)
        assert inverse is not None
        factor: Factor
        factor = plain = LowRankFactor.of_head(inverse, size)
        enough = not crossed
        if crossed and starts[-1] - head > _MOST_EXACT:
            product = self._curvature_among(point, slice(head, starts[-1]))
            factor, enough = plain.corrected(product, starts[-1] - head)
        if not enough:
            in_tail = stretches[len(remainders) :]
            factor = exact_factor(plain, curvature, self._groupings, in_tail) or factor
        return Mode(point, mode.value, factor, "converged", np.zeros(size))

    def _curvature_among(self, point: Floats, rows: slice) -> Operator:
        """That among some ``rows``, by differences of the gradient, for a vector's width."""
        points = np.repeat(point[:, None], WIDTH, axis=1)
        here = self.gradient(points)[1][rows]

        def product(columns: Floats) -> Floats:
            moved = points.copy()
            moved[rows] += _NUDGE * columns
            return (here - self.gradient(moved)[1][rows]) / _NUDGE

        return product
