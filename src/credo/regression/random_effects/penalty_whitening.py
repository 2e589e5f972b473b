"""Partial non-centring for penalised coefficients, by the map that ``whitening`` describes."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from credo.numerics.arrays import Floats, Integers
from credo.regression.priors import WIDTH
from credo.regression.random_effects import whitening
from credo.regression.random_effects.marginal import Evaluation, Marginal

Pull: TypeAlias = Callable[[Floats], tuple[Floats, Floats, Floats, Floats | float]]
"""From the effects' gradient to those of their coordinates, the sd, log s and earlier effects."""


class Rotated(NamedTuple):
    """Effects that are ``basis`` times some whose D is diagonal, so each is a group of its own.

    ``cross`` gives the fall in their ``scores`` as the earlier effects leave the mode.
    """

    basis: Floats
    information: Floats
    scores: Floats
    cross: Floats

    @property
    def start(self) -> Floats:
        return np.zeros(len(self.basis))

    @property
    def cost(self) -> float:
        return 2e-10 * self.basis.size

    def unwhiten(
        self, z: Floats, sd: Floats, s: Floats, earlier: Floats
    ) -> tuple[Floats, Floats, Pull]:
        """The effects, the log of their prior density times the Jacobian, and the way back."""
        r, rotated = self.scores - self.cross @ earlier, np.empty(z.shape)
        given = sd[None, None], s, self.information, r, z

        def pull(gradient: Floats) -> tuple[Floats, Floats, Floats, Floats]:
            in_sd, in_log_s = whitening.whiten_gradient(*given, in_z := self.basis.T @ gradient)
            return in_z, in_sd[0, 0], in_log_s, -self.cross.T @ r

        value = whitening.unwhiten(*given, rotated)
        return self.basis @ rotated, value, pull


class LowRank(NamedTuple):
    """Effects of which the data see only some orthonormal ``directions``, which are ``seen``."""

    seen: Rotated
    directions: Floats
    units: Floats

    @property
    def start(self) -> Floats:
        return self.seen.start

    @property
    def cost(self) -> float:
        return 3 * self.seen.cost

    def unwhiten(
        self, z: Floats, sd: Floats, s: Floats, earlier: Floats
    ) -> tuple[Floats, Floats, Pull]:
        along = self.directions.T @ z
        effects, value, pull_seen = self.seen.unwhiten(along, sd, s, earlier)
        rest = z - self.directions @ along

        def pull(gradient: Floats) -> tuple[Floats, Floats, Floats, Floats | float]:
            in_along, in_sd, in_log_s, in_earlier = pull_seen(gradient)
            in_rest = sd * (direct := self.units * gradient) - rest
            in_z = in_rest + self.directions @ (in_along - self.directions.T @ in_rest)
            return in_z, in_sd + (direct * rest).sum(axis=0), in_log_s, in_earlier

        return effects + sd * self.units * rest, value - (rest**2).sum(axis=0) / 2, pull


class LocallyScaled(NamedTuple):
    """A horseshoe's effects. Their coordinates are standard normals, then each log multiple.

    An effect's prior sd is its entry of ``units`` times the sd and its multiple, a product that is
    softly capped at ``slab``. Its D and r are those with all other effects integrated out.
    """

    units: Floats
    slab: float
    information: Floats
    scores: Floats

    @property
    def start(self) -> Floats:
        return np.zeros(2 * len(self.units))

    @property
    def cost(self) -> float:
        return 5e-8 * len(self.units)

    def unwhiten(
        self, points: Floats, sd: Floats, s: Floats, _: Floats
    ) -> tuple[Floats, Floats, Pull]:
        z, logs = points.reshape(2, len(self.units), -1)
        multiples = np.exp(logs)
        uncapped, cauchy = 1 / (1 + (multiples * (sd / self.slab)) ** 2), 1 / (1 + multiples**2)
        root = self.units * sd * multiples * np.sqrt(uncapped)
        variance = 1 / (1 + root**2 * self.information * s)
        mean, spread = root * variance * self.scores * s, np.sqrt(variance)
        u = mean + (noise := z * spread)

        def pull(gradient: Floats) -> tuple[Floats, Floats, Floats, float]:
            in_u = (direct := gradient * root) - u
            in_precision = (variance - 1) * (in_u * (mean + noise / 2) + 0.5)
            in_log_s = in_u * mean + in_precision
            in_log = (direct * u + in_log_s + in_precision) * uncapped
            in_points = np.concatenate([in_u * spread, in_log + 2 * cauchy - 1])
            return in_points, in_log.sum(axis=0) / sd, in_log_s.sum(axis=0), 0.0

        value = np.log(spread * cauchy * (2 / np.pi)) + logs - u**2 / 2
        return root * u, value.sum(axis=0), pull


def penalty_stages(
    marginal: Marginal, at: Evaluation, rest: Floats, fixed: Integers
) -> tuple[Floats, list[Rotated | LowRank | LocallyScaled]]:
    """How the ``fixed`` coefficients follow the penalised, and those eliminated from the last.

    ``rest`` is the curvature with the group effects eliminated.
    """
    own, sds, scales = at.conditional.penalised, at.conditional.sds, marginal.scales
    found: list[Rotated | LowRank | LocallyScaled] = []
    if not len(own):
        return np.empty((len(fixed), 0)), found
    follow = -np.linalg.solve(rest[fixed[:, None], fixed], rest[fixed[:, None], own])
    rest = rest[own[:, None], own] + rest[own[:, None], fixed] @ follow
    model = scales.layout.model
    for penalty, units in [*zip(model.penalties, scales.penalty_units, strict=True)][::-1]:
        # Many slopes can separate classes, and then the rows say far less than at the mode.
        separable = model.family.levels and not penalty.is_smooth
        trust = min(model.design.total_weight / (5 * len(units)), 1.0) if separable else 1.0
        rows, earlier = slice(len(rest) - len(units), len(rest)), slice(len(rest) - len(units))
        whole, cross, mode = rest[rows, rows], rest[rows, earlier], at.point[own[rows], None]
        if penalty.is_horseshoe:
            precisions = 1 / np.linalg.inv(whole).diagonal()[:, None]
            information = trust * (precisions - sds[rows, None] ** -2.0).clip(0)
            slab = WIDTH * penalty.predictor.unit / scales.priors.typical_sds(penalty)[0]
            found.append(
                LocallyScaled(units[:, None], slab, information, trust * precisions * mode)
            )
        else:
            values, vectors = np.linalg.eigh(
                (whole - np.diag(sds[rows] ** -2.0)) * np.outer(units, units)
            )
            if thin := 0 < (kept := values > 1e-10 * values[-1]).sum() < len(values) / 4:
                values, vectors = values[kept], vectors[:, kept]
            basis, information = units[:, None] * vectors, trust * values.clip(0)[:, None, None]
            seen = Rotated(
                basis, information, trust * basis.T @ (whole @ mode), trust * basis.T @ cross
            )
            found.append(LowRank(seen, vectors, units[:, None]) if thin else seen)
        if rows.start:
            rest = rest[earlier, earlier] - cross.T @ np.linalg.solve(whole, cross)
    return follow.astype(float), found[::-1]
