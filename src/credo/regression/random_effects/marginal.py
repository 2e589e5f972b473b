"""The Laplace approximation to the density that is left when group effects are integrated out."""

import copy
import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from credo.inference.log_posterior import LogPosterior
from credo.inference.target import BlockDiagonal
from credo.numerics.arrays import Flags, Floats, Integers
from credo.numerics.linalg.curvature import Curvature
from credo.numerics.optimize.newton import Mode, find_mode
from credo.numerics.optimize.objective import Expansion, Held
from credo.numerics.simd.vectors import padded
from credo.regression.layout import ParameterLayout
from credo.regression.random_effects.collapsed import Collapsed
from credo.regression.random_effects.one_grouping import OneGrouping
from credo.regression.random_effects.pooled_squares import PooledSquares
from credo.regression.random_effects.scales import GroupScales, Roots
from credo.regression.random_effects.serial import Autoregression
from credo.regression.random_effects.spherical import Spherical

MOST_STEPS = 60
"""For the inner and the outer search, whose costs multiply."""

EXACT = 1e-12
"""The squared distance from the inner mode, in sds, that a linear correction makes up for."""

_PLAIN_STEPS = 6
_MANY_PENALISED = 100
_NUDGE = 3e-3  # In sds, for third derivatives as second differences of the gradient.
_LINK_UNIT = 0.3  # The least that counts as an sd there, on the scale of a link.
_USUAL_MISFIT, _COARSEST = 5.0, 150.0


def population_of(joint: LogPosterior, layout: ParameterLayout) -> Integers:
    """A target's coordinates that are no random effects."""
    return np.flatnonzero(~layout.is_random[joint.parameters.free])


@dataclass(frozen=True, eq=False)
class Evaluation:
    """The marginal at one point, with the inner mode and what was found there."""

    value: float
    gradient: Floats
    conditional: Spherical
    spherical: Mode
    joint: Expansion
    held: Integers

    @cached_property
    def point(self) -> Floats:
        """The inner mode, in the joint target's coordinates, as all that follows is."""
        return self.conditional.centred(self.spherical.point)

    @cached_property
    def precisions(self) -> list[Floats]:
        """Those of each grouping's effects, kept finite where a covariance is singular."""
        found = []
        for root in self.conditional.roots:
            sds = np.hypot.reduce(root, axis=1, initial=0.0)[:, None]
            correlations = (root / sds) @ (root / sds).T + 1e-10 * np.eye(len(root))
            found.append(np.linalg.inv(correlations) / sds / sds.T)
        return found

    @cached_property
    def curvature(self) -> Curvature:
        conditional, diagonal = self.conditional, np.zeros(len(self.point))
        diagonal[conditional.penalised] = conditional.sds**-2.0
        curvature = self.joint.curvature.plus_diagonal(diagonal)
        if conditional.serial:
            excess, precision = conditional.serial.excess(curvature)[0], self.precisions[-1].item()
            assert excess.links is not None
            curvature += replace(
                excess, blocks=precision * excess.blocks, links=precision * excess.links
            )
        return BlockDiagonal(conditional.blocks, self.precisions) + curvature

    @cached_property
    def mode(self) -> Mode:
        own, factor = self.spherical, self.curvature.holding(self.held).factor()
        step = self.conditional.centred(own.step)
        return Mode(self.point, own.value, factor or own.factor, own.ending, step)


@dataclass(frozen=True, eq=False)
class Marginal:
    """A density over the joint target's ``outer`` coordinates, then those of the scales.

    Every other coordinate is integrated out, around a mode that is sought from ``inner``.
    ``anchor`` is the precision of a faint pull towards 0, which gives a bounded parameter a finite
    mode where the likelihood is highest at a limit. If ``joint`` is only an expansion, the
    ``exact`` target is kept.
    """

    joint: LogPosterior
    scales: GroupScales
    outer: Integers
    inner: Floats
    anchor: float = 0.0
    exact: LogPosterior | None = None
    pooled: PooledSquares | None = None
    """What gives the same density in closed form."""
    grouping: OneGrouping | None = None
    """What gives it at many points in one pass."""

    @cached_property
    def collapsed(self) -> Collapsed | None:
        return self.pooled and Collapsed(self.joint, self.scales, self.pooled)

    @cached_property
    def blocks(self) -> list[Integers]:
        """Each grouping's coordinates as (groups, width), with the tail last."""
        layout = self.scales.layout
        fixed = layout.model.size - len(self.inner)
        return [layout.index[block.positions] - fixed for block in layout.groupings]

    @cached_property
    def penalties(self) -> list[Integers]:
        """Each penalty's coordinates."""
        layout, free = self.scales.layout, self.joint.parameters.free
        return [free.searchsorted(layout.index[each.effects]) for each in layout.model.penalties]

    @cached_property
    def population(self) -> Integers:
        """The coordinates that are no random effects."""
        return population_of(self.joint, self.scales.layout)

    @cached_property
    def gaps(self) -> Floats:
        """Those of the serial term's timeline."""
        serial = self.scales.layout.model.serial
        return serial.term.timeline.gaps if serial and serial.term.timeline else np.empty(0)

    @cached_property
    def _effects(self) -> tuple[Integers, Floats, Integers, Integers]:
        """The penalised coordinates, each one's unit and penalty, and those of all effects."""
        penalised = np.concatenate([self.outer[:0], *self.penalties])
        units = np.concatenate([np.empty(0), *self.scales.penalty_units])
        owners = np.repeat(np.arange(len(self.penalties)), [*map(len, self.penalties)])
        return penalised, units, owners, np.concatenate([penalised, *map(np.ravel, self.blocks)])

    def conditional(self, roots: Roots, column: int = 0) -> Spherical:
        """The target given one column of scales."""
        penalised, units, owners, effects = self._effects
        return Spherical(
            self.joint,
            self.blocks,
            [each[..., column] for each in roots.matrices],
            penalised,
            units * roots.sds[owners, column],
            Autoregression(roots.rho[0, column], self.gaps) if len(roots.rho) else None,
            effects,
        )

    def freedoms(self, at: Evaluation) -> Floats:
        """The effective degrees of freedom of each penalty's effects, given all the scales."""
        curvature = at.conditional.of(at.spherical.point, at.joint).curvature
        factor = curvature.holding(self.joint.parameters.bounds.which).factor()
        shares = 1 - ((factor or at.spherical.factor).head ** 2).sum(axis=0)
        return np.array([max(shares[own].sum(), 0.0) for own in self.penalties])

    @cached_property
    def bounded(self) -> Flags:
        limited = np.isin(self.outer, self.joint.parameters.bounds.which)
        return np.append(limited, np.ones(self.scales.size, dtype=bool))

    @property
    def quadratic(self) -> bool:
        return self.scales.layout.model.has_sufficient_statistics

    @cached_property
    def _one_step(self) -> bool:
        """Whether one Newton step should reach the inner mode."""
        free = len(self.joint.parameters.bounds.which) == self.bounded.sum() - self.scales.size
        return self.quadratic and free and not self.scales.priors.multimodal

    @cached_property
    def _smooth(self) -> LogPosterior:
        """The joint target as its curvature has it, with any corner rounded."""
        return self.joint.on(getattr(self.joint.likelihood, "smoothed", self.joint.likelihood))

    @property
    def _ends(self) -> tuple[str, ...]:
        """Under proper priors, a drift has all but reached a mode that very wide ones put far."""
        return ("converged", "drifting") if self.scales.priors.all_proper else ("converged",)

    def inner_mode(self, scales: Floats) -> tuple[Floats, list[float]] | None:
        """Roughly, under these scales, with only the bounded coordinates held.

        Beside it is the share of each grouping's effects that the data determine.
        """
        given, parameters = (
            self.conditional(self.scales.roots(scales[:, None])),
            self.joint.parameters,
        )
        held, enough = Held(given, parameters.bounds.which), math.inf if self._one_step else 1.0
        mode = find_mode(held, given.spherical(self.inner), parameters.max_step, enough, 8)
        if mode.ending != "converged":
            return None
        pivots = mode.factor.pivots()
        return given.centred(mode.point), [1 - np.mean(1 / pivots[own]) for own in self.blocks]

    def starting_at(self, inner: Floats) -> "Marginal":
        """With another ``inner``, on which nothing that is cached depends."""
        vars(other := copy.copy(self)).update(inner=inner)
        return other

    def log_prior(self, point: Floats) -> float:
        """That of the scales alone."""
        return float(self.scales.roots(point[len(self.outer) :, None]).log_prior[0])

    def evaluate(self, point: Floats, slack: float = 0.0) -> Evaluation:
        """If ``inner`` is near the inner mode, plain Newton steps go on until within ``slack``."""
        outer, start = self.outer, self.inner.copy()
        start[outer] = point[: len(outer)]
        roots = self.scales.roots(point[len(outer) :, None])
        conditional = self.conditional(roots)
        mode, joint = self._inner_mode(conditional, conditional.spherical(start), slack)
        if mode.ending != "converged":
            return Evaluation(-math.inf, point * np.nan, conditional, mode, joint, outer)

        # The determinant moves with the outer coordinates directly, and through the inner mode.
        tilt, spreads, traces = self._determinant(conditional, mode, joint)
        inner_tilt = conditional.pulled(tilt)
        inner_tilt[outer] = 0.0
        shift = mode.factor.solve(inner_tilt)
        falls = joint.curvature @ conditional.centred(np.column_stack([mode.step, shift]))
        scores = joint.gradient - falls[:, 0]
        whole = scores + tilt - falls[:, 1]
        in_roots = [
            (whole[block].T @ mode.point[block] + scores[block].T @ shift[block] - spread)[
                ..., None
            ]
            for block, spread in zip(self.blocks, spreads, strict=True)
        ]
        in_sds, in_rho = np.empty((len(self.penalties), 1)), 0.0
        for k, own in enumerate(self.penalties):
            each = whole[own] * mode.point[own] + scores[own] * shift[own] - traces[own]
            in_sds[k] = each @ self.scales.penalty_units[k]
        if conditional.serial:
            variances, covariances = mode.factor.linked_covariances()
            u, moves = mode.point[-len(variances) :], shift[-len(variances) :]
            products = u[1:] * (u + moves)[:-1] + moves[1:] * u[:-1] + covariances
            in_rho = conditional.serial.gradient(u * (u + 2 * moves) + variances, products)
        pull = self.anchor * self.bounded * point
        gradient = (
            np.concatenate([whole[outer], roots.chain_rule(in_roots, in_sds, in_rho)[:, 0]]) - pull
        )
        value = mode.value + roots.log_prior[0] - (mode.factor.log_determinant() + pull @ point) / 2
        return Evaluation(
            float(value + inner_tilt @ mode.step), gradient, conditional, mode, joint, outer
        )

    def _inner_mode(
        self, conditional: Spherical, start: Floats, slack: float
    ) -> tuple[Mode, Expansion]:
        """The mode, and the joint target's expansion a last small step before it."""
        point, height = start, -math.inf
        for _ in range(_PLAIN_STEPS if slack or self._one_step else 0):
            mode, joint, gain = self._newton_step(conditional, point)
            if not (mode and gain < math.inf and mode.value - gain / 2 > height):
                break
            if gain < max(slack, EXACT):
                return mode, joint
            start, point, height = point, mode.point, mode.value - gain / 2
        # Effects cannot drift, and one more step follows.
        enough = 1e-6 if len(self.outer) == len(self.population) else 1e-10
        held, max_step = Held(conditional, self.outer), self.joint.parameters.max_step
        found = find_mode(held, start, max_step, enough, MOST_STEPS)
        mode, joint, _ = self._newton_step(conditional, found.point)
        if mode and found.ending in self._ends:
            return mode, joint
        return replace(found, ending="drifting" if found.ending == "drifting" else "failed"), joint

    def _newton_step(
        self, conditional: Spherical, point: Floats
    ) -> tuple[Mode | None, Expansion, float]:
        """Where it leads if the density is concave, the joint expansion, and its length in sds²."""
        joint = self.joint.expand(conditional.centred(point))
        value, gradient, curvature = conditional.of(point, joint)
        if (factor := curvature.holding(self.outer).factor()) is None:
            return None, joint, math.nan
        gradient = gradient.copy()
        gradient[self.outer] = 0.0
        gain = float(gradient @ (step := factor.solve(gradient)))
        return Mode(point + step, value + gain / 2, factor, "converged", step), joint, gain

    def coarseness(self, joint: Expansion) -> float:
        """How many times longer a difference should be, where rows that fit badly round coarsely.

        Rounding reaches the outer curvature through three differences, one after another.
        """
        misfit = abs(joint.value) / self.scales.layout.model.design.rows_used
        return min(max(misfit / _USUAL_MISFIT, 1.0) ** (1 / 3), _COARSEST)

    def _determinant(
        self, conditional: Spherical, mode: Mode, joint: Expansion
    ) -> tuple[Floats, list[Floats], Floats]:
        """The gradient of -½ log det in the coordinates, and minus that in each root and each sd.

        All are sums over the columns of the covariance's root.
        """
        factor, point = mode.factor, conditional.centred(mode.point)
        tilt, spreads = np.zeros(len(point)), [np.zeros((b.shape[1],) * 2) for b in self.blocks]
        in_sds, own = np.zeros(len(point)), conditional.penalised
        # The curvature of a normal model goes as 1 / sigma².
        if exact := self.quadratic and (len(own) or not self.joint.jacobian):
            sigma, parameters = self.scales.sigma(self.joint), self.joint.parameters
            rates = parameters.slopes(point)[sigma] / parameters.constrain(point[:, None])[sigma, 0]
        if exact and len(own) > _MANY_PENALISED and not self.blocks:  # Only traces matter.
            variances = np.vecdot(factor.head.T, factor.head.T)[own]
            tilt[sigma], in_sds[own] = (
                rates * (len(point) - len(self.outer) - variances.sum()),
                (1 - variances) / conditional.sds,
            )
            return tilt, spreads, in_sds
        location_scale = self.scales.layout.model.family.location_scale
        for spherical in factor.trace_columns(self.outer, 31):
            directions, count = conditional.centred(spherical), spherical.shape[1]
            falls = joint.curvature @ directions
            if len(own):
                in_sds[own] += np.vecdot(falls[own], spherical[own])
            for spread, block in zip(spreads, self.blocks, strict=True):
                spread += np.einsum("gik,gjk->ij", falls[block], spherical[block])
            if exact:
                tilt[sigma] += rates * np.vdot(falls, directions)
                continue
            points = np.repeat(point[:, None], padded(2 * count + 1), axis=1)
            # Under a link, far shorter nudges would leave only the rounding of huge counts.
            reach = abs(directions).max(axis=0).clip(1e-50, _LINK_UNIT) / _LINK_UNIT
            nudges = np.tile(_NUDGE * self.coarseness(joint) / reach ** (not location_scale), 2)
            points[:, : 2 * count] += nudges * np.hstack([directions, -directions])
            gradients = self._smooth.gradient(points)[1]
            tilt += (gradients[:, : 2 * count] - gradients[:, -1:]) @ (0.5 / nudges**2)
        return tilt, spreads, in_sds
