"""The linear predictors of encoded rows, for many draws of the centred parameters at once."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from credo.distributions.continuous.normal import Normal
from credo.formula.design import Encoded
from credo.numerics.arrays import Floats
from credo.regression.model import Model


@dataclass(frozen=True, eq=False)
class Linear:
    """``draws`` is (parameters, S)."""

    model: Model
    draws: Floats

    @cached_property
    def shared(self) -> Floats:
        return self.draws[self.model.shared]

    @cached_property
    def _coefficients(self) -> Floats:
        """(predictors, design columns, S), as a view."""
        shape = self.model.coefficients.shape
        return self.draws[: shape[0] * shape[1]].reshape(*shape, self.draws.shape[1])

    @cached_property
    def _dense(self) -> Callable[[tuple[int, ...]], Floats]:
        """The coefficients of some columns side by side, which are gathered only once."""
        coefficients = self._coefficients
        return lru_cache(1)(lambda columns: np.ascontiguousarray(coefficients[:, list(columns)]))

    def __getstate__(self) -> dict[str, Any]:
        return {"model": self.model, "draws": self.draws}

    @cached_property
    def _new_effects(self) -> list[Floats]:
        """For each group term, a new group's effects as (predictors, S, effects).

        All new groups share them, so that no row's prediction depends on the other rows. They
        are evenly spaced quantiles, shuffled among the draws, and so are 0 for a single point.
        """
        if not self.model.covariances:
            return []
        rng, count = np.random.default_rng(0), self.draws.shape[1]
        quantiles = np.atleast_1d(Normal(0.0, 1.0).quantile((np.arange(count) + 0.5) / count))
        effects = []
        for covariance in self.model.covariances:
            white = rng.permuted(np.tile(quantiles, (covariance.width, 1)), axis=1)
            root = covariance.root(self.draws[covariance.positions])
            effects.append(np.einsum("sij,js->si", root, white))
        each = self.model.predictors
        return [np.array(effects[first : first + each]) for first in range(0, len(effects), each)]

    def __call__(self, encoded: Encoded, rows: slice, offset: bool = True) -> Floats:
        """The linear predictors of some rows, as (predictors, rows, S).

        A group that was not fitted gets effects drawn from the population of groups.
        """
        count, intercept = len(range(encoded.rows)[rows]), self.model.design.intercept
        positions = [column.position for column in encoded.dense]
        x = np.ones((len(positions) + (intercept is not None), count))
        for out, column in zip(x, encoded.dense, strict=False):
            np.subtract(column.values[rows], column.shift, out=out)
        eta: Floats = x.T @ self._dense((*positions, *[intercept or 0] * (intercept is not None)))
        for start, _, codes, values in encoded.slots:
            scale = (codes[rows] >= 0) * (1.0 if values is None else values[rows])
            eta += self._coefficients[:, start + codes[rows].clip(0)] * scale[:, None]
        terms = zip(encoded.groups, self.model.effects, self._new_effects, strict=False)
        for (codes, columns), own, new in terms:
            unseen = np.flatnonzero(codes[rows] < 0)
            for effect, values in enumerate(columns):
                effects = self.draws[own[:, codes[rows], effect]]
                effects[:, unseen] = new[:, None, :, effect]
                eta += effects if values is None else effects * values[rows, None]
        if offset and encoded.offset is not None:
            eta += encoded.offset[rows, None]
        return eta
