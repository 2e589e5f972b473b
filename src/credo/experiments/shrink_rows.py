"""A table's rows as the groups that are shrunk."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from credo.beliefs.learned import Learned
from credo.beliefs.reading import Columns
from credo.conjugate.batch import Batch
from credo.data.chunks.base import Chunks, as_chunks
from credo.data.frames import frame_like
from credo.data.table import Table
from credo.errors import FitError, quoted
from credo.experiments.arms import Arm
from credo.experiments.marginal import Tallied
from credo.experiments.populations import POPULATIONS, Population
from credo.numerics.arrays import Floats, Integers
from credo.statistics.moments import Moments


class Roles(NamedTuple):
    """The columns. ``size`` plays the ``role`` of trials, exposure or se, and is 1 if None."""

    role: str
    outcome: str
    size: str | None
    weights: str | None = None
    by: str | None = None

    @property
    def population(self) -> Population:
        return POPULATIONS[self.role]

    @property
    def columns(self) -> Columns:
        return Columns(self.outcome, self.size, self.weights, self.by)

    @property
    def pooled(self) -> "Roles":
        """The roles in a table that has a row for each group."""
        return self if self.by is None else Roles(self.role, self.outcome, self.size or self.role)

    def read(self, table: Table) -> Batch:
        """The complete rows, checked, with their sizes as what is given."""
        batch = Columns(self.outcome, self.size).read(table).batch
        return self._sized(batch)

    def _sized(self, batch: Batch) -> Batch:
        if batch.given is None:
            batch = batch._replace(given=np.ones(len(batch.x)))
        self.population.check(batch)
        return batch._replace(given=self.population.sizes(batch.given))

    def pool(self, tables: Chunks[Table]) -> tuple[Chunks[Table], int]:
        """A table with a row for each group, and how many rows were left out of it."""
        if self.by is None:
            return tables, 0
        joined = partial(Learned.then, empty=Arm())
        arms, _, keys, missing = tables.only(self.columns.used).reduce(self._pool, joined)
        assert keys is not None
        x, size = arms.total, arms.weight
        if not self.population.counted:
            x, size = arms.moments.mean, size**-0.5 * (1.0 if self.size else self._noise(arms))
        names = keys.tolist() if keys.dtype.kind == "O" else keys
        pooled = {self.by: names, self.outcome: _whole(x), str(self.pooled.size): _whole(size)}
        return as_chunks(frame_like(tables.kind, pooled)), missing

    def _noise(self, arms: Arm) -> float:
        """The sd of rows about their group's mean, taken to be the same in every group."""
        freedom = float((arms.weight - 1).clip(0).sum())
        if not (freedom and arms.sd.any()):
            raise FitError(
                f"{quoted([self.outcome])} does not vary within any group, so its error is "
                "unknown. Name its trials=, exposure= or se=."
            )
        return float(np.hypot.reduce(arms.sd * np.sqrt(arms.weight / freedom)))

    def _pool(self, table: Table) -> Learned:
        batch, keys, missing = self.columns.read(table)
        batch, nothing = self._sized(batch), np.zeros(batch.count)
        moments = Moments(batch.total(batch.given), *[nothing] * 5)
        if not self.population.counted and batch.groups is not None:
            weights = batch.given * (1.0 if batch.weights is None else batch.weights)
            moments = Moments.of_groups(batch.x, batch.groups, batch.count, weights)
        arms = Arm(*moments, nothing, batch.total(batch.x), nothing)
        return Learned(arms, arms.weight, keys, missing)

    def tallied(self, table: Table) -> tuple[Tallied, int]:
        """The rows that inform the prior, and how many lacked a value."""
        batch, _, missing = self.columns.read(table)
        batch = self._sized(batch)
        batch = batch if batch.given.all() else batch.take(batch.given > 0)
        x, sizes, places = distinct(batch.x, batch.given)
        return Tallied(x, sizes, np.bincount(places, batch.weights, len(x)).astype(float)), missing


def _whole(values: Floats) -> Any:
    exact = (abs(values) < 2**53).all() and (values == np.floor(values)).all()
    return values.astype(np.int64) if exact else values


def distinct(x: Floats, sizes: Floats) -> tuple[Floats, Floats, Integers]:
    """The pairs to work on, and each row's place among them. Small counts repeat a great deal."""
    span = x.max(initial=0) + 1
    if len(x) and x.min() >= 0 and span * (sizes.max() + 1) < max(16 * len(x), 2**16):
        cells = (sizes * span + x).astype(np.intp)
        if (x == np.floor(x)).all() and (sizes == np.floor(sizes)).all():
            present = np.bincount(cells) > 0
            pairs = np.divmod(np.flatnonzero(present), span)
            return pairs[1], pairs[0], (present.cumsum() - 1)[cells]
    return x, sizes, np.arange(len(x))
