"""A group's likelihood with its own effects integrated out, by Laplace importance sampling.

Leaving a group out then reweights only the parameters that it shares (Merkle, Furr and
Rabe-Hesketh, 2019). Where the draws have seen the group, their own effects are among the samples,
which makes the reciprocal of the estimate unbiased, as importance weights need.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from credo.analysis.pointwise import ObservedRows
from credo.numerics.arrays import Floats, Integers
from credo.numerics.simd.vectors import WIDTH
from credo.numerics.threads import ranges
from credo.regression.prediction.linear import (
    GivenPredictors,
    LinearPredictors,
    TermRows,
    group_terms,
)

_MOST_EFFECTS, _SAMPLES, _NEWTON_STEPS, _BLOCK = 64, 8, 3, 2**19


@dataclass(frozen=True, eq=False)
class GroupLikelihood:
    """That of a run of ``rows``. Effects are its ``own`` if no other row has them.

    Their samples start from ``centre``, the posterior mean of all the parameters.
    """

    cases: ObservedRows
    rows: slice
    own: list[tuple[TermRows, int]]
    centre: Floats
    rng: np.random.Generator

    @classmethod
    def each(
        cls, cases: ObservedRows, codes: Integers, centre: Floats, rng: np.random.Generator
    ) -> list["GroupLikelihood"]:
        """One for each of the rows' ``codes``, which must be in order."""
        ends = np.cumsum([0, *np.bincount(codes)]).tolist()
        owned: list[list[tuple[TermRows, int]]] = [[] for _ in ends[1:]]
        for term in group_terms(cases.model, cases.encoded):
            levels, owners = np.unique([term.codes, codes], axis=1)
            alone = np.bincount(levels)[levels] == 1
            for level, owner in zip(levels[alone].tolist(), owners[alone].tolist(), strict=True):
                owned[owner].append((term, level))
        # Serial effects are not independent, as the integral takes them to be.
        owned = [own * all(not t.covariance.term.timeline for t, _ in own) for own in owned]
        few = (own * (sum(t.covariance.width for t, _ in own) <= _MOST_EFFECTS) for own in owned)
        parts = zip(ends, ends[1:], few, rng.spawn(len(owned)), strict=False)
        return [cls(cases, slice(start, stop), own, centre, r) for start, stop, own, r in parts]

    @cached_property
    def _positions(self) -> Integers:
        return np.concatenate([term.covariance.effects[level] for term, level in self.own])

    def _design(self) -> Floats:
        """The columns of its own effects, as (linear predictors, rows, effects)."""
        rows, places = self.rows, np.eye(self.cases.model.linear_predictors)
        columns = [
            np.outer(
                places[term.place], (term.codes[rows] == level) * (1 if x is None else x[rows])
            )
            for term, level in self.own
            for x in term.columns
        ]
        return np.stack(columns, axis=-1)

    def __call__(self, linear: LinearPredictors, seen: bool) -> Floats:
        """Its log at each draw, given whether they have ``seen`` these rows."""
        if not self.own:
            return self.cases.log_likelihood(linear, self.rows, self.cases.weights[self.rows])
        size = max(self.rows.stop - self.rows.start, len(self.own) ** 2)
        pieces = ranges(linear.draws.shape[1], max(_BLOCK // size // WIDTH, 1) * WIDTH)
        if len(pieces) == 1:
            return self._integral(linear, seen)
        slabs = (LinearPredictors(linear.model, linear.draws[:, slice(*own)]) for own in pieces)
        return np.concatenate([self._integral(slab, seen) for slab in slabs])

    def _integral(self, linear: LinearPredictors, seen: bool) -> Floats:
        model, rows, weights = linear.model, self.rows, self.cases.weights[self.rows]

        def logs(eta: Floats) -> Floats:
            return self.cases.log_density(GivenPredictors(model, linear.draws, eta=eta), rows)

        drawn = linear(self.cases.encoded, rows)
        z, effects, root = self._design(), linear.draws[self._positions], self._root(linear)
        base, turned, size = drawn - z @ effects, root.swapaxes(1, 2), len(effects)

        def at(white: Floats) -> Floats:
            return np.asarray(base + z @ (root @ white)[..., 0].T)

        # Standard normal coordinates (S, effects, 1) also serve where an sd is 0.
        norms = np.linalg.norm(root, axis=2, keepdims=True) + 1e-300
        unit = (root / norms).swapaxes(1, 2)
        whiten = np.linalg.inv(unit @ unit.swapaxes(1, 2) + 1e-12 * np.eye(size)) @ unit
        mode = whiten @ (self.centre[self._positions] / norms)
        exact = model.has_sufficient_statistics
        for _ in range(1 if exact else _NEWTON_STEPS):
            middle, gradient, curvature = logs(eta := at(mode)), np.zeros(()), np.zeros(())
            for place in {term.place for term, _ in self.own}:
                h = 1e-3 * (model.unit if model.main.in_units and not place else 1.0)
                up, down = (
                    logs(eta + s * h * np.eye(len(z))[place, :, None, None]) for s in (1, -1)
                )
                x, bends = z[place], np.nan_to_num((2 * middle - up - down) / h**2).clip(0, 1e100)
                gradient = gradient + np.nan_to_num((up - down) / (2 * h)).T @ (
                    weights[:, None] * x
                )
                products = np.einsum("r,ri,rj->rij", weights, x, x).reshape(len(x), -1)
                curvature = curvature + bends.T @ products
            precision = turned @ curvature.reshape(-1, size, size) @ root + np.eye(size)
            factor = np.linalg.cholesky(precision).swapaxes(1, 2)
            spread = np.linalg.inv(factor)
            mode = mode + spread @ (spread.swapaxes(1, 2) @ (turned @ gradient[..., None] - mode))

        noise = self.rng.standard_normal((1 if exact else _SAMPLES, *mode.shape))
        if seen and not exact:
            noise[0] = factor @ (whiten @ (effects.T[..., None] / norms) - mode)
        ratios = [
            weights @ logs(at(white := mode + spread @ own)) + (own**2 - white**2).sum((1, 2)) / 2
            for own in noise
        ]
        volume = np.log(factor.diagonal(axis1=1, axis2=2)).sum(axis=1)
        return np.asarray(np.logaddexp.reduce(ratios) - np.log(len(noise)) - volume)

    def _root(self, linear: LinearPredictors) -> Floats:
        """The root (S, effects, effects) of the prior covariance of its own effects."""
        root, start = np.zeros((linear.draws.shape[1], *[len(self._positions)] * 2)), 0
        for term, _ in self.own:
            own = slice(start, start := start + term.covariance.width)
            root[:, own, own] = linear.roots[term.covariance.start]
        return root
