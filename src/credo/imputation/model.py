"""The model behind ``impute``: a value, an interval or a draw for each missing cell."""

import math
from collections.abc import Iterator
from functools import partial
from operator import add
from typing import NamedTuple

import numpy as np

from credo.distributions.continuous.student_t import StudentT
from credo.distributions.fitting.elliptical_fit import Sample
from credo.distributions.fitting.expectation_maximisation import State
from credo.distributions.fitting.gaps import Gaps
from credo.distributions.fitting.vector_rows import Block, Vectors, repeated
from credo.distributions.multivariate.inverse_wishart import InverseWishart
from credo.errors import DataError
from credo.numerics.arrays import Floats
from credo.numerics.linalg import cholesky
from credo.numerics.linalg.mahalanobis import squared_lengths
from credo.numerics.linalg.positive_definite import Dense
from credo.progress import progress
from credo.statistics.vector_moments import VectorMoments

_LEAST_RIDGE = 1e-8
"""Lets one column be an exact sum of others, and is otherwise too small to matter."""


class Imputation(NamedTuple):
    """A fitted normal or Student-t, with how many rows each column's regression rests on."""

    state: State
    rows: Floats

    def intervals(self, tail: float, block: Block) -> Floats:
        """The filled cells, their lower ends and their upper ends, stacked on a first axis.

        The interval is that of a regression of the column on the cells that the row has. So it is
        exact for a normal where one column has all the gaps, and approximate otherwise.
        """
        gaps, (centre, matrix, df) = Gaps.of(block), self.state
        filled = gaps.fill(centre, matrix)
        distances, reach = squared_lengths(matrix.whiten(filled.x)), np.zeros(block.x.shape)
        for group, roots in gaps.each(filled):
            (rows, columns), seen = group.cells, gaps.seen[group.rows[0]]
            spare = (self.rows - seen - 1).clip(1)
            quantiles = StudentT(1 / (1 / spare + 1 / (df + seen))).quantile(tail, upper=True)
            stretch = 1 + (distances[rows] - seen) / (df + seen)
            leverage = (1 + distances[rows]) / self.rows[columns]
            variances = squared_lengths(roots)[group.which] * (1 + (seen + 1) / spare[columns])
            reach[rows, columns] = quantiles[columns] * np.sqrt(variances * (stretch + leverage))
        values = np.where(np.isnan(block.x), centre + filled.x, block.x)
        return np.array([values, values - reach, values + reach])


def drawn(state: State, seed: int, block: Block) -> Floats:
    """The block with a random value in each gap, with a first axis of length 1."""
    gaps = _draw_gaps(state, seed, Gaps.of(block))[0]
    return np.where(np.isnan(block.x), state.centre + gaps, block.x)[None]


def _draw_gaps(state: State, seed: int, gaps: Gaps) -> tuple[Floats, Floats]:
    """The centred rows with their gaps drawn, and the precision that was drawn for each row."""
    rng, filled = np.random.default_rng([seed, gaps.key]), gaps.fill(*state[:2])
    precisions = np.ones(len(filled.x))
    if state.df < math.inf:
        distances = squared_lengths(state.matrix.whiten(filled.x))
        precisions = rng.chisquare(state.df + gaps.seen) / (state.df + distances)
    for group, roots in gaps.each(filled):
        noise = rng.standard_normal((len(group.rows), roots.shape[-1]))
        noise /= np.sqrt(precisions[group.rows, None])
        filled.x[group.cells] += cholesky.applied(roots[group.which], noise)
    return filled.x, precisions


def _drawn_moments(state: State, seed: int, gaps: Gaps) -> VectorMoments:
    return VectorMoments.of(*_draw_gaps(state, seed, gaps))


class Imputer:
    """Fits the model by EM, and draws its parameters from their posterior."""

    def __init__(self, data: Vectors, heavy: bool) -> None:
        complete, self._rows = data.blocks.reduce(_count_rows, add)
        # With so few whole rows a plane passes through them all, and the likelihood has no
        # maximum. A ridge that is worth one row rules that out.
        self._ridge = _LEAST_RIDGE if complete > data.size else max(1 / self._rows, _LEAST_RIDGE)
        self._sample = sample = Sample(data, "imputation", self._ridge)
        held = sample.columns.weight
        if held.min() <= data.size:
            raise DataError(
                f"{data.label(int(held.argmin()))} has {held.min():.0f} values, too few to learn "
                f"how it goes with {data.size - 1} other columns. Choose fewer columns."
            )
        found = (
            sample.best_student(None, None, None) if heavy else sample.climb(math.inf, None, None)
        )
        # A row tells less where its predictors are missing too, so count the rows of each pair.
        paired = (sample.together.sum(axis=1) - held) / (data.size - 1) if data.size > 1 else held
        self.model = Imputation(sample.settled(found), paired)
        self._steps = math.ceil(4 * (found.slowness + data.size / found.state.df))

    def states(self, count: int, rng: np.random.Generator) -> Iterator[State]:
        """Draws of the centre and the matrix, by data augmentation under Jeffreys's prior.

        The chain alternates between the gaps and the parameters, and forgets as fast as EM
        converges, so that sets how many steps lie between draws. df stays at its estimate.
        """
        origin, state = self._sample.origin, self.model.state
        ridge = np.diag(self._ridge * self._rows * state.matrix.diagonal)
        state = state._replace(centre=state.centre - origin)
        rows = self._sample.gaps_of(self._sample.data.blocks.map(_copies))
        with progress("Drawing") as report:
            for step in range(1, count * self._steps + 1):
                report(step / (count * self._steps))
                work = partial(_drawn_moments, state, int(rng.integers(2**63)))
                moments = rows.reduce(work, VectorMoments.merge)
                posterior = InverseWishart(self._rows - 1, Dense(moments.scatter + ridge))
                matrix = Dense(posterior.sample_cholesky(rng=rng), "lower")
                noise = matrix.colour(rng.standard_normal(matrix.size)) / math.sqrt(moments.weight)
                state = State(state.centre + moments.mean + noise, matrix, state.df)
                if not step % self._steps:
                    yield state._replace(centre=origin + state.centre)


def _copies(block: Block) -> Block:
    """Each time that a row counts, its gaps are drawn anew."""
    if block.weights is None:
        return block
    rows = repeated(block.weights, "a multiple imputation")
    return Block(block.x[rows], None, np.asarray(block.origins)[rows], block.place)


def _count_rows(block: Block) -> Floats:
    """How many rows hold every column, and how many hold any."""
    seen = block.x == block.x
    return np.array([block.counts @ seen.all(axis=1), block.counts @ seen.any(axis=1)])
