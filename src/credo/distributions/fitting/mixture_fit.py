"""The search for the most likely mixture.

The starts run side by side on a sample of the rows, and only the best go on to all of them.
"""

import math
from collections.abc import Sequence
from operator import add
from typing import NamedTuple

import numpy as np

from credo.distributions.continuous.normal import Normal
from credo.distributions.continuous.student_t import StudentT
from credo.distributions.core.base import Distribution
from credo.distributions.core.domains import POSITIVE, REAL
from credo.distributions.fitting.mixture_em import MixtureEm, Pass, Runs, seeded_starts
from credo.distributions.multivariate.multivariate_normal import MultivariateNormal
from credo.distributions.multivariate.multivariate_student_t import MultivariateStudentT
from credo.errors import FitError, LimitError, ParameterError
from credo.numerics.arrays import Flags, Floats, Integers, whole_number
from credo.numerics.threads import serial_blas
from credo.progress import progress
from credo.statistics.batch import Batch
from credo.statistics.condense import condense
from credo.statistics.dataset import Observations, Vectors

MOST_COMPONENTS, MOST_COLUMNS = 100, 200
_SAMPLE, _BIN_WIDTH = 1000, 0.01
_SHORT, _LONG, _FINALISTS, _MOST_SPLITS = 12, 500, 5, 4


class MixtureFit(NamedTuple):
    """The best mixture of one size. ``held`` says that a component is as narrow as it may be."""

    components: list[Distribution]
    weights: Floats
    loglik: float
    bic: float
    held: bool
    converged: bool


def fit_mixtures(
    data: Vectors,
    sizes: Sequence[int],
    family: object,
    df: float | None,
    starts: int,
    rng: np.random.Generator,
) -> dict[int, MixtureFit]:
    """The best mixture of each size that the rows are enough for."""
    if family not in (None, Normal, StudentT, MultivariateNormal, MultivariateStudentT):
        raise ParameterError(
            "family must be credo.Normal or credo.StudentT, or a multivariate one."
        )
    if family in (StudentT, MultivariateStudentT):
        df = None if df is None else float(POSITIVE.check("fit", "df", df))
    elif df is None:
        df = math.inf
    else:
        raise ParameterError("df goes with family=credo.StudentT.")
    sizes = sorted({whole_number("k", k, least=1) for k in sizes})
    starts = whole_number("starts", starts, least=1)
    if not sizes:
        raise ParameterError("k lists no number of components. Give a range that rises, or one.")
    if sizes[-1] > MOST_COMPONENTS or data.size > MOST_COLUMNS:
        raise LimitError(
            f"A mixture takes 1 to {MOST_COMPONENTS} components and {MOST_COLUMNS} columns."
        )
    data.require(REAL, "a mixture")
    search = _MixtureSearch(data, sizes[-1], df, rng)
    vectors = data.size > 1 or family in (MultivariateNormal, MultivariateStudentT)
    with np.errstate(all="ignore"), serial_blas(), progress("Fitting mixtures"):
        found = {k: search.fit(k, starts, vectors) for k in sizes if search.allows(k)}
    if not found:
        raise FitError(
            f"There are too few distinct rows for {sizes[0]} components. Use fewer, or add rows. "
            "Weights count as repeated rows."
        )
    return found


class _MixtureSearch:
    """The standardised rows, as ``passes`` from a sample ``x`` with its ``weights`` to them all."""

    def __init__(
        self, data: Vectors, most: int, df: float | None, rng: np.random.Generator
    ) -> None:
        whole = MultivariateNormal._fit(data)  # It refuses a column with no spread.
        self.mean, self.sd, self.names, self.rng = whole.mean, whole.sd, data.names, rng
        self.size, self.weight = data.size, float(data.reduce(Batch.total, add))

        def standardised(x: Floats) -> Floats:
            return np.ascontiguousarray(((x - whole.mean) / whole.sd).T)

        x, self.weights = _sample(data, max(_SAMPLE, 20 * most * (self.size + 1)), rng)
        self.x = standardised(x)
        gaps = [np.diff(np.unique(column), append=np.inf).clip(max=1.0) for column in self.x]
        # No component is narrower than the rounding of the values.
        self.em = MixtureEm(np.array([max(each.min() ** 2 / 12, 1e-13) for each in gaps]), df)
        self.spacing = min(np.median(each) for each in gaps)
        self.passes: list[Pass] = [lambda work: work(self.x, self.weights)]
        if math.isclose(self.weights.sum(), self.weight, rel_tol=1e-12):
            return
        if self.size == 1:
            column = Observations(data.chunks.map(lambda rows: rows._replace(x=rows.x[:, 0])))
            bins = condense(column, self.mean[0], self.sd[0], _BIN_WIDTH)
            self.passes.append(lambda work: work(bins.values[None] / self.sd, bins.weights))
        blocks = data.blocks.map(lambda block: (standardised(block.x), block.counts))
        self.passes.append(lambda work: blocks.reduce(lambda block: work(*block), add))

    def allows(self, k: int) -> bool:
        """Whether there are rows enough for ``k`` components, and two distinct ones for each."""
        return k == 1 or (k * (self.size + 1) <= self.weight and 2 * k <= len(self.weights))

    def fit(self, k: int, starts: int, vectors: bool) -> MixtureFit:
        runs = self._on_sample(k, starts if k > 1 else 1)
        for over in self.passes[1:]:
            close = runs.heights > runs.heights[self._order(runs)[0]] - 0.01
            best = self._distinct(Runs(*(each[close] for each in runs)))[:3]
            cycles = 1 if over is self.passes[-1] else _LONG
            runs = self.em.run(over, best, cycles, 1e-5 / self.weight)
            runs = self.em.run(over, self._distinct(runs)[:1], _LONG, 1e-3 / self.weight)
        height, state, moving = (each[self._order(runs)[0]] for each in runs)
        logs, df, centres, matrices, _ = (each[0] for each in self.em.unpacked(state[None]))
        order = centres[:, 0].argsort()
        parts = [self._component(df[j], centres[j], matrices[j], vectors) for j in order]
        loglik = self.weight * float(height - np.log(self.sd).sum())
        free = k * (1 + (self.em.df is None) + self.size * (self.size + 3) // 2) - 1
        bic, held = free * math.log(self.weight) - 2 * loglik, self._collapsed(state[None])[0]
        return MixtureFit(parts, np.exp(logs[order]), loglik, bic, bool(held), not moving)

    def _on_sample(self, k: int, starts: int) -> Runs:
        """Seeded starts and then, where the sample is all the rows, splits of the best so far."""
        runs = self._finalists(seeded_starts(self.x, self.weights, k, starts, self.rng))
        for _ in range(_MOST_SPLITS if k > 2 and len(self.passes) == 1 else 0):
            best = self._order(runs)[0]
            splits = self._finalists(self.em.split_starts(runs.states[best], starts, self.rng))
            height, both = runs.heights[best], zip(runs, splits, strict=True)
            runs = Runs._make(np.concatenate(pair) for pair in both)
            if abs(runs.heights[self._order(runs)[0]] - height) < 1e-6:
                break
        return runs

    def _finalists(self, starts: Floats) -> Runs:
        """Run every start briefly, and the best to their ends."""
        sample, tolerance = self.passes[0], 1e-10 if len(self.passes) == 1 else 1e-7
        leaders = self._distinct(self.em.run(sample, starts, _SHORT, 1e-7))
        # Some that lead at first go on to collapse, so a few are followed at a time.
        for first in range(0, len(leaders), _FINALISTS):
            runs = self.em.run(sample, leaders[first : first + _FINALISTS], _LONG, tolerance)
            if not self._collapsed(runs.states).all():
                break
        return runs

    def _collapsed(self, states: Floats) -> Flags:
        """Whether a component sits on tied values, or on a few that happen to be close."""
        logs, *_, excess = self.em.unpacked(states)
        rows = np.exp(logs) * min(self.weight, self.weights.sum())
        few = (rows < self.size + 0.5) | ((rows < 5 * (self.size + 1)) & (excess < self.spacing**2))
        return np.asarray((few | (excess <= 0)).any(axis=1))

    def _order(self, runs: Runs) -> Integers:
        """From the highest, with any that collapsed last."""
        return np.lexsort([-runs.heights, self._collapsed(runs.states)])

    def _distinct(self, runs: Runs) -> Floats:
        """The states in order, with one of each height."""
        order = self._order(runs)
        return runs.states[order[abs(np.diff(runs.heights[order], prepend=np.inf)) > 1e-7]]

    def _component(self, df: float, centre: Floats, matrix: Floats, vector: bool) -> Distribution:
        """In the data's own units."""
        centre, normal = self.mean + self.sd * centre, self.em.df == math.inf
        if not vector:
            scale = self.sd[0] * math.sqrt(matrix.item())
            return Normal(centre[0], scale) if normal else StudentT(df, centre[0], scale)
        matrix = (matrix + matrix.T) / 2 * np.outer(self.sd, self.sd)
        if normal:
            return MultivariateNormal(centre, matrix, names=self.names)
        return MultivariateStudentT(df, centre, matrix, names=self.names)


def _sample(data: Vectors, size: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """The distinct rows and their weights, or about ``size`` rows that are drawn by weight."""
    rows, weight = data.reduce(lambda part: np.array([len(part.x), part.total()]), add)
    seed = int(rng.integers(2**62))

    def drawn(part: Batch) -> Floats:
        counts = part.counts
        if rows > 2 * size:
            counts = np.random.default_rng([seed, len(counts)]).poisson(counts * size / weight)
        return np.column_stack([part.x[counts > 0], counts[counts > 0]])

    table = data.reduce(drawn, lambda first, second: np.vstack([first, second]))
    distinct, places = np.unique(table[:, :-1], axis=0, return_inverse=True)
    return distinct, np.bincount(places.ravel(), table[:, -1]).astype(float)
