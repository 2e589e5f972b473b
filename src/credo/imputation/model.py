"""A joint normal or Student-t for a table with gaps: EM, and data augmentation (Schafer, 1997)."""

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
from credo.distributions.multivariate.inverse_wishart import InverseWishart
from credo.errors import DataError
from credo.numerics.arrays import Floats, Integers
from credo.numerics.linalg import cholesky
from credo.numerics.linalg.mahalanobis import squared_lengths
from credo.numerics.linalg.positive_definite import PositiveDefinite
from credo.progress import progress
from credo.statistics.batch import Batch
from credo.statistics.dataset import Vectors
from credo.statistics.reading import repeated
from credo.statistics.vector_moments import VectorMoments

_LEAST_RIDGE = 1e-8
"""Lets one column be an exact sum of others, and is otherwise too small to matter."""
_PASSES_WITH_LEVELS, _SLOWNESS_WITH_LEVELS = 90, 10.0


class Imputation(NamedTuple):
    """A fitted normal or Student-t, with how many rows each column's regression rests on."""

    state: State
    rows: Floats

    def quantiles(self, tail: float) -> Floats:
        """The Student-t quantile for each number of cells that a row has, and each column."""
        seen = np.arange(len(self.rows))[:, None]
        df = 1 / (1 / (self.rows - seen - 1).clip(1) + 1 / (self.state.df + seen))
        return np.asarray(StudentT(df).quantile(tail, upper=True))

    def intervals(self, quantiles: Floats, block: Batch, logged: Integers) -> Floats:
        """The filled cells, their lower ends and their upper ends, stacked on a first axis.

        The interval is that of a regression of the column on the cells that the row has. So it is
        exact for a normal where one column has all the gaps, and approximate otherwise. The cells
        of ``logged`` columns are the logs of means, which lie above the means of logs.
        """
        gaps, (centre, matrix, df) = Gaps.of(block), self.state
        filled = gaps.fill(centre, matrix)
        distances, reach = squared_lengths(matrix.whiten(filled.x)), np.zeros(block.x.shape)
        spreads = np.zeros(block.x.shape)
        for group, roots in gaps.each(filled):
            (rows, columns), seen = group.cells, gaps.seen[group.rows[0]]
            spare, own = (self.rows - seen - 1).clip(1), quantiles[int(seen), columns]
            stretch = 1 + (distances[rows] - seen) / (df + seen)
            leverage = (1 + distances[rows]) / self.rows[columns]
            spreads[rows, columns] = spread = squared_lengths(roots)[group.which]
            variances = spread * (1 + (seen + 1) / spare[columns])
            reach[rows, columns] = own * np.sqrt(variances * (stretch + leverage))
        values = np.where(np.isnan(block.x), centre + filled.x, block.x)
        found = np.array([values, values - reach, values + reach])
        found[0][:, logged] += 0.5 * spreads[:, logged]
        return found


def drawn(state: State, seed: int, block: Batch) -> Floats:
    """The block with a random value in each gap."""
    gaps = _draw_gaps(state, seed, Gaps.of(block))[0]
    return np.where(np.isnan(block.x), state.centre + gaps, block.x)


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

    def __init__(self, data: Vectors, heavy: bool, level_rows: Floats) -> None:
        """``level_rows`` has the rows of each indicator's level, and infinity for a number."""
        complete, self._rows = data.blocks.reduce(_count_rows, add)
        # With so few whole rows a plane passes through them all, and the likelihood has no
        # maximum. A ridge that is worth one row rules that out. Each level has one too.
        self._ridge = np.maximum(
            1 / level_rows + (complete <= data.size) / self._rows, _LEAST_RIDGE
        )
        self._sample = sample = Sample(data, "imputation", self._ridge)
        held = sample.columns.weight
        if held.min() <= data.size:
            raise DataError(
                f"{data.label(int(held.argmin()))} has {held.min():.0f} values, too few to learn "
                f"how it goes with {data.size - 1} other columns. Choose fewer columns."
            )
        if np.isfinite(level_rows).any():
            # What the rows say nothing of, such as a rare level beside a gap, would never settle.
            found = sample.run_em(math.inf, None, None, _PASSES_WITH_LEVELS)
            found = found._replace(slowness=min(found.slowness, _SLOWNESS_WITH_LEVELS))
        elif heavy:
            found = sample.best_student(None, None, None)
        else:
            found = sample.run_em(math.inf, None, None)
        # A row tells less where its predictors are missing too, so count the rows of each pair.
        paired = (sample.together.sum(axis=1) - held) / (data.size - 1) if data.size > 1 else held
        self.model = Imputation(sample.settled(found), paired)
        self.loglik = found.loglik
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
                posterior = InverseWishart(
                    self._rows - 1, PositiveDefinite(moments.scatter + ridge)
                )
                matrix = PositiveDefinite(posterior.sample_cholesky(rng=rng), "lower")
                noise = matrix.unwhiten(rng.standard_normal(matrix.size)) / math.sqrt(
                    moments.weight
                )
                state = State(state.centre + moments.mean + noise, matrix, state.df)
                if not step % self._steps:
                    yield state._replace(centre=origin + state.centre)


def _copies(block: Batch) -> Batch:
    """Each time that a row counts, its gaps are drawn anew."""
    if block.weights is None:
        return block
    return block.take(repeated(block.weights, "a multiple imputation"))._replace(weights=None)


def _count_rows(block: Batch) -> Floats:
    """How many rows hold every column, and how many hold any."""
    seen = block.x == block.x
    return np.array([block.counts @ seen.all(axis=1), block.counts @ seen.any(axis=1)])
