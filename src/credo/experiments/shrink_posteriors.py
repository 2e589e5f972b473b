"""Each group's empirical Bayes posterior, widened for the uncertainty of the learned prior."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from credo.data.chunks.base import Chunks
from credo.data.read import as_chunks
from credo.data.table import Table
from credo.distributions.core.univariate import Univariate
from credo.errors import ParameterError
from credo.experiments.conventions import Conventions
from credo.experiments.marginal import FittedPrior
from credo.experiments.shrink_rows import ShrinkRoles, distinct
from credo.files import PathLike
from credo.numerics.arrays import Floats
from credo.numerics.row_blocks import map_blocks, row_blocks

COLUMNS = ("raw", "shrunk", "sd", "lower", "upper", "shrinkage")


@dataclass(frozen=True, eq=False, repr=False)
class GroupPosteriors:
    """``missing`` counts the rows that lacked a value."""

    roles: ShrinkRoles
    fitted: FittedPrior
    prob: float
    missing: int
    conventions: Conventions
    _groups: Chunks[Table] | None = None

    @property
    def mean(self) -> float:
        """The prior's mean, which every group is shrunk towards."""
        return self.fitted.mean

    @property
    def prior(self) -> Univariate | None:
        """The best prior, or None if the likelihood is highest where the groups do not differ."""
        if self.fitted.strength == math.inf:
            return None
        return self.roles.population.distribution(self.mean, self.fitted.strength)

    @property
    def log_evidence(self) -> float:
        """The marginal log likelihood at the best prior, with all its constants."""
        return self.fitted.log_evidence

    def table(self, new: object = None, *, keep: bool = True, to: PathLike | None = None) -> Any:
        """The groups that were fitted, or ``new`` ones, with their estimates.

        The columns are ``raw``, ``shrunk``, its ``sd``, ``lower``, ``upper``, and ``shrinkage``:
        the prior's share in the estimate. ``keep`` puts the table's own columns first, and ``to``
        writes the result to a file (or "-", standard output) as it goes, in bounded memory.
        """
        work, groups = partial(self._frame, keep=keep), self.groups(new)
        return groups.answer(work) if to is None else groups.write(work, to)

    def groups(self, new: object = None) -> Chunks[Table]:
        """The chunks of ``new``, or else of the fitted table, with a row for each group."""
        if new is not None:
            return self.roles.pool(as_chunks(new), self.conventions)[0]
        if self._groups is None:
            raise ParameterError("A loaded prior holds no rows. Pass a table, as in table(data).")
        return self._groups

    def _frame(self, table: Table, keep: bool) -> Any:
        columns = self.estimates(table)
        # A column of the user's own is never written over.
        names = [f"shrink_{n}" if keep and n in table.names else n for n in COLUMNS]
        return table.answer(dict(zip(names, columns, strict=True)), keep=keep)

    def estimates(self, table: Table) -> Floats:
        """The ``COLUMNS`` for a table of groups, which are NaN where a row lacks a value."""
        batch = self.roles.pooled.read(table.read_as(self.conventions))
        x, sizes, places = distinct(batch.x, batch.given)
        parts = map_blocks(lambda rows: self._of(x[rows], sizes[rows]), row_blocks(len(x), 1))
        found = np.concatenate(parts, axis=1)
        found = found if x is batch.x else found.take(places, axis=1)
        if batch.origins is None:
            return found
        columns = np.full((len(COLUMNS), table.rows), math.nan)
        columns[:, batch.origins] = found
        return columns

    def _of(self, x: Floats, sizes: Floats) -> Floats:
        population, mean = self.roles.population, self.mean
        raw = population.raw(x, sizes)
        shrinkage, gaps = 1 / (1 + sizes / self.fitted.strength), raw - mean
        shrunk = np.where(shrinkage < 0.5, raw - shrinkage * gaps, mean + (1 - shrinkage) * gaps)

        # The mean squared error of that estimate, over every prior that the data allow.
        error = np.zeros(len(x))
        for share, strength, shift, variance in self.fitted.doubts.T:
            other = strength / (strength + sizes)
            moved = (shrinkage - other) * gaps + other * shift
            own = population.variance(shrunk + moved) / (sizes + strength + population.extra)
            error += share * (own + moved * moved + other * other * variance)
        strength = population.variance(shrunk) / error - population.extra
        bounds = population.distribution(shrunk, np.maximum(strength, 1e-3 * population.extra))
        raw = np.where(sizes > 0, raw, math.nan)
        return np.array([raw, shrunk, np.sqrt(error), *bounds.interval(self.prob), shrinkage])
