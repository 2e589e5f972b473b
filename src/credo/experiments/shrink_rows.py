"""A table's rows as the groups that are shrunk."""

from functools import partial
from typing import NamedTuple

import numpy as np

from credo.beliefs.learned import Learned
from credo.conjugate.counting import Totals
from credo.data.chunks.base import Chunks
from credo.data.frames import frame_like
from credo.data.read import as_chunks
from credo.data.table import Table
from credo.errors import FitError, quoted
from credo.experiments.conventions import Conventions
from credo.experiments.marginal import GroupTotals
from credo.experiments.populations import POPULATIONS, GroupModel
from credo.numerics.arrays import Floats, Integers
from credo.statistics.batch import Batch, compacted
from credo.statistics.moments import Moments
from credo.statistics.reading import Columns


class ShrinkRoles(NamedTuple):
    """The columns. ``size`` plays the ``role`` of trials, exposure or se, and is 1 if None."""

    role: str
    outcome: str
    size: str | None
    weights: str | None = None
    by: str | None = None

    @property
    def population(self) -> GroupModel:
        return POPULATIONS[self.role]

    @property
    def columns(self) -> Columns:
        return Columns(self.outcome, self.size, self.weights, self.by)

    @property
    def pooled(self) -> "ShrinkRoles":
        """The roles in a table that has a row for each group."""
        return (
            self
            if self.by is None
            else ShrinkRoles(self.role, self.outcome, self.size or self.role)
        )

    def read(self, table: Table) -> Batch:
        """The complete rows, checked, with their sizes as what is given."""
        return self._sized(Columns(self.outcome, self.size).read(table))

    def _sized(self, batch: Batch) -> Batch:
        if batch.given is None:
            batch = batch._replace(given=np.ones(len(batch.x)))
        self.population.check(batch)
        return batch._replace(given=self.population.sizes(batch.given))

    def pool(self, tables: Chunks[Table], conventions: Conventions) -> tuple[Chunks[Table], int]:
        """A table with a row for each group, and how many rows were left out of it."""
        if self.by is None:
            return tables, 0
        counted = self.population.counted
        joined = partial(Learned.then, empty=Totals(0.0, np.zeros(2)) if counted else Moments())
        work = partial(self._pool, conventions)
        sums, _, keys, missing = tables.only(self.columns.used).reduce(work, joined)
        assert keys is not None
        if counted:
            x, size = sums.sums.reshape(-1, 2).T
        else:
            x, size = sums.mean, sums.weight**-0.5 * (1.0 if self.size else self._noise(sums))
        names = keys.tolist() if keys.dtype.kind == "O" else keys
        pooled = {self.by: names, self.outcome: _whole(x), str(self.pooled.size): _whole(size)}
        return as_chunks(frame_like(tables.kind, pooled)), missing

    def _noise(self, groups: Moments) -> float:
        """The sd of rows about their group's mean, taken to be the same in every group."""
        freedom = float((groups.weight - 1).clip(0).sum())
        if not (freedom and groups.sd.any()):
            raise FitError(
                f"{quoted([self.outcome])} does not vary within any group, so its error is "
                "unknown. Name its trials=, exposure= or se=."
            )
        return float(np.hypot.reduce(groups.sd * np.sqrt(groups.weight / freedom)))

    def _pool(self, conventions: Conventions, table: Table) -> Learned:
        batch = self._sized(self.columns.read(table.read_as(conventions)))
        sums: Totals | Moments = Totals.of(batch, (batch.x, batch.given))
        if not self.population.counted and batch.groups is not None:
            sums = Moments.of_groups(batch.x, batch.groups, batch.count, batch.given * batch.counts)
        return Learned(sums, sums.weight, batch.keys, batch.missing)

    def tallied(self, table: Table) -> tuple[GroupTotals, int]:
        """The rows that inform the prior, and how many lacked a value."""
        batch = self._sized(self.columns.read(table))
        batch = batch if batch.given.all() else batch.take(batch.given > 0)
        x, sizes, places = distinct(batch.x, batch.given)
        weights = np.bincount(places, batch.weights, len(x)).astype(float)
        return GroupTotals(x, sizes, weights), batch.missing


def _whole(values: Floats) -> Floats | Integers:
    exact = (abs(values) < 2**53).all() and (values == np.floor(values)).all()
    return values.astype(np.int64) if exact else values


def distinct(x: Floats, sizes: Floats) -> tuple[Floats, Floats, Integers]:
    """The pairs to work on, and each row's place among them. Small counts repeat a great deal."""
    span = x.max(initial=0) + 1
    if len(x) and x.min() >= 0 and span * (sizes.max() + 1) < max(16 * len(x), 2**16):
        cells = (sizes * span + x).astype(np.intp)
        if (x == np.floor(x)).all() and (sizes == np.floor(sizes)).all():
            present, places = compacted(cells)
            return present % span, present // span, places
    return x, sizes, np.arange(len(x))
