"""The linear predictors of encoded rows, for many draws of the centred parameters at once."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from credo.distributions.continuous.normal import Normal
from credo.formula.design import DesignMatrix, Encoded
from credo.numerics.arrays import Floats
from credo.regression.model import Model
from credo.regression.predictor import Predictor


@dataclass(frozen=True, eq=False)
class LinearPredictors:
    """``draws`` is (parameters, S)."""

    model: Model
    draws: Floats

    def __reduce__(self) -> tuple[type["LinearPredictors"], tuple[Model, Floats]]:
        return LinearPredictors, (self.model, self.draws)

    def __call__(self, encoded: Encoded, rows: slice, offset: bool = True) -> Floats:
        """The linear predictors of some rows, as (linear predictors, rows, S).

        A group that was not fitted gets effects drawn from the population of groups.
        """
        each = [self._linear(*pair, rows, offset) for pair in self.model.matrices(encoded)]
        return each[0] if len(each) == 1 else np.concatenate(each)

    def inputs(self, encoded: Encoded, rows: slice) -> list[Floats]:
        """What the family takes, for some rows."""
        return self.inputs_from(self(encoded, rows))

    def inputs_from(self, eta: Floats) -> list[Floats]:
        """What the family takes, given the linear predictors."""
        model, count = self.model, len(self.model.family.prefixes)
        values = {each.name: self.draws[j, None] for j, each in model.constant_parameters.items()}
        for predictor, own in zip(model.predictors[1:], eta[count:], strict=True):
            assert predictor.parameter is not None
            values[predictor.parameter.name] = predictor.parameter.link.inverse(own)
        others = (values[each.name] for each in model.family.parameters)
        return [*eta[:count], *others, *self.draws[model.cuts, None]]

    def mean(self, encoded: Encoded, rows: slice) -> Floats:
        """The expected outcome (rows, S), or each level's probability (levels, rows, S)."""
        return self.model.family.mean(self.inputs(encoded, rows))

    @cached_property
    def _dense(self) -> dict[Predictor, Floats]:
        """The coefficients of each predictor's dense columns, side by side."""
        return {p: self.draws[p.coefficients[:, p.design.dense]] for p in self.model.predictors}

    @cached_property
    def _new_effects(self) -> dict[int, Floats]:
        """A new group's effects as (S, effects), by the position of each covariance's first.

        All new groups share them, so that no row's prediction depends on the other rows. They
        are evenly spaced quantiles, shuffled among the draws, and so are 0 for a single point.
        """
        rng, count = np.random.default_rng(0), self.draws.shape[1]
        quantiles = np.atleast_1d(Normal(0.0, 1.0).quantile((np.arange(count) + 0.5) / count))
        effects = {}
        for covariance in self.model.covariances:
            white = rng.permuted(np.tile(quantiles, (covariance.width, 1)), axis=1)
            root = covariance.root(self.draws[covariance.positions])
            effects[covariance.effects.item(0)] = np.einsum("sij,js->si", root, white)
        return effects

    def _linear(
        self, predictor: Predictor, matrix: DesignMatrix, rows: slice, offset: bool
    ) -> Floats:
        given = {column.position: column for column in matrix.dense}
        x = np.ones((len(predictor.design.dense), len(range(matrix.rows)[rows])))
        for out, position in zip(x, predictor.design.dense.tolist(), strict=True):
            if column := given.get(position):
                np.subtract(column.values[rows], column.shift, out=out)
        eta: Floats = x.T @ self._dense[predictor]
        for start, _, codes, values in matrix.slots:
            scale = (codes[rows] >= 0) * (1.0 if values is None else values[rows])
            eta += (
                self.draws[predictor.coefficients[:, start + codes[rows].clip(0)]] * scale[:, None]
            )
        for (codes, columns), own in zip(matrix.groups, predictor.effects, strict=False):
            unseen = np.flatnonzero(codes[rows] < 0)
            for effect, values in enumerate(columns):
                effects = self.draws[own[:, codes[rows], effect]]
                for part, first in zip(effects, own[:, 0, 0].tolist(), strict=True):
                    if len(unseen):
                        part[unseen] = self._new_effects[first][:, effect]
                eta += effects if values is None else effects * values[rows, None]
        if offset and matrix.offset is not None:
            eta += matrix.offset[rows, None]
        return eta
