"""Hot-deck imputation: fill a gap from the values that its column has held, by Bayes' rule.

The joint normal gives the likelihood of the rest of the row under each value, and the prior is how
often the column has held it, tilted to the model's mean. For levels, that is linear discriminant
analysis.
"""

import numpy as np

from credo.distributions.fitting.expectation_maximisation import State
from credo.distributions.fitting.gaps import Gaps
from credo.imputation.columns import SKETCH, HeldValues
from credo.numerics.arrays import Flags, Floats, Integers
from credo.numerics.linalg import cholesky
from credo.statistics.batch import Batch

_LEAST_DONORS = 20
_LEAST_SPREAD = 0.01
"""A gap with less than this share of its column's variance is all but fixed by its row."""


def donor_chances(state: State, x: Floats, start: int, column: HeldValues) -> tuple[Floats, Flags]:
    """Each candidate's probability in rows that lack the ``column``, and which rows that suits.

    It does not suit a number that few of the candidates come near.
    """
    values, counts = column.candidates
    own, gaps = start + np.arange(column.width), Gaps.of(Batch(x))
    filled = gaps.fill(state.centre, state.matrix)
    root = state.matrix.lower[own]
    values, marginal = values - state.centre[own], cholesky.gram(root)
    mean = counts @ values / counts.sum()
    spread = (values - mean).T * counts @ (values - mean) / counts.sum()
    prior = counts * (1 - (values - mean) @ np.linalg.solve(spread, mean)).clip(0.1)
    logs, variances = np.empty((len(x), len(values))), np.empty(len(x))
    for group, roots in gaps.each(filled):
        places = (group.patterns < start).sum(axis=1)[:, None] + np.arange(column.width)
        covariances = cholesky.gram(np.take_along_axis(roots, places[..., None], axis=1))
        # The likelihood is the conditional normal over the marginal one.
        precisions = np.asarray(np.linalg.inv(covariances), dtype=np.float64)
        squares = (values @ (np.linalg.inv(marginal) - precisions) * values).sum(axis=-1)
        linear = cholesky.applied(precisions[group.which], filled.x[group.rows[:, None], own])
        logs[group.rows] = squares[group.which] / 2 + linear @ values.T
        variances[group.rows] = covariances[group.which, 0, 0]
    chances = prior * np.exp(logs - logs.max(axis=1, keepdims=True))
    chances /= chances.sum(axis=1, keepdims=True)
    donors = 1 / (chances**2 @ (max(counts.sum() / SKETCH, 1.0) / counts))
    plenty = (donors >= _LEAST_DONORS) & (variances > _LEAST_SPREAD * marginal[0, 0])
    return chances, plenty | column.is_listed


def quantiles(chances: Floats, levels: Floats | float) -> Integers:
    """For each row, the position of the first candidate at which its chances add up to a level."""
    below = (chances.cumsum(axis=1) < np.reshape(levels, (-1, 1))).sum(axis=1)
    return np.asarray(below.clip(max=chances.shape[1] - 1))
