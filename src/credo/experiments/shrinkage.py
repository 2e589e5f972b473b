"""A prior that was learned from many groups, and their estimates shrunk towards it."""

import math
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from credo.archive.saveable import Saveable
from credo.data.chunks.base import Chunks, as_chunks
from credo.data.table import Table
from credo.display.summary import Summarised, Summary
from credo.errors import ParameterError
from credo.experiments.marginal import Fitted
from credo.experiments.populations import POPULATIONS
from credo.experiments.shrink_rows import Roles, distinct
from credo.files import PathLike
from credo.numerics.arrays import Floats, tails
from credo.numerics.keywords import require_names
from credo.numerics.row_blocks import map_blocks, row_blocks

if TYPE_CHECKING:
    from matplotlib.axes import Axes

COLUMNS = ("raw", "shrunk", "sd", "lower", "upper", "shrinkage")


@dataclass(frozen=True, eq=False, repr=False)
class Shrinkage(Summarised, Saveable):
    """What ``credo.shrink`` returns. ``missing`` counts the rows that lacked a value."""

    roles: Roles
    fitted: Fitted
    prob: float
    missing: int = 0
    _groups: Chunks[Table] | None = None

    @property
    def mean(self) -> float:
        """The prior's mean, which every group is shrunk towards."""
        return self.fitted.mean

    @property
    def prior(self) -> Any:
        """The best prior, or None if the likelihood is highest where the groups do not differ."""
        if self.fitted.strength == math.inf:
            return None
        return self.roles.population.distribution(self.mean, self.fitted.strength)

    @property
    def log_evidence(self) -> float:
        """The marginal log likelihood at the best prior, with all its constants."""
        return self.fitted.log_evidence

    def table(self, new: Any = None, *, keep: bool = True, to: PathLike | None = None) -> Any:
        """The groups that were fitted, or ``new`` ones, with their estimates.

        The columns are ``raw``, ``shrunk``, its ``sd``, ``lower``, ``upper``, and ``shrinkage``:
        the prior's share in the estimate. ``keep`` puts the table's own columns first, and ``to``
        writes the result to a file (or "-", standard output) as it goes, in bounded memory.
        """
        work, groups = partial(self._frame, keep=keep), self.groups(new)
        return groups.answer(work) if to is None else groups.write(work, to)

    def groups(self, new: Any = None) -> Chunks[Table]:
        """The chunks of ``new``, or else of the fitted table, with a row for each group."""
        if new is not None:
            return self.roles.pool(as_chunks(new))[0]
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
        batch = self.roles.pooled.read(table)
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
        pull, gaps = 1 / (1 + sizes / self.fitted.strength), raw - mean
        shrunk = np.where(pull < 0.5, raw - pull * gaps, mean + (1 - pull) * gaps)

        # The mean squared error of that estimate, over every prior that the data allow.
        error = np.zeros(len(x))
        for share, strength, shift, variance in self.fitted.doubts.T:
            other = strength / (strength + sizes)
            moved = (pull - other) * gaps + other * shift
            own = population.variance(shrunk + moved) / (sizes + strength + population.extra)
            error += share * (own + moved * moved + other * other * variance)
        strength = population.variance(shrunk) / error - population.extra
        bounds = population.distribution(shrunk, np.maximum(strength, 1e-3 * population.extra))
        raw = np.where(sizes > 0, raw, math.nan)
        return np.array([raw, shrunk, np.sqrt(error), *bounds.interval(self.prob), pull])

    def summary(self) -> Summary:
        """The prior, and the groups with the highest and lowest estimates."""
        from credo.experiments.shrink_views import summarise

        return summarise(self)

    def record(self) -> dict[str, Any]:
        """The prior and the groups as plain data, which is what ``--json`` prints."""
        from credo.experiments.shrink_views import record

        return record(self)

    def plot(self, *, ax: "Axes | None" = None) -> "Axes":
        """Draw each group's raw and shrunken estimate."""
        from credo.experiments.shrink_views import plot

        return plot(self, ax)

    def _fields(self) -> dict[str, Any]:
        parts = {"roles": self.roles._asdict(), "fitted": self.fitted._asdict()}
        return parts | {"prob": self.prob, "missing": self.missing}

    @classmethod
    def _restore(cls, fields: dict[str, Any]) -> "Shrinkage":
        roles, saved = Roles(**fields["roles"]), fields["fitted"]
        require_names(**roles._asdict())
        fitted = Fitted(doubts=saved.pop("doubts"), **{name: float(saved[name]) for name in saved})
        tails(fields["prob"])
        POPULATIONS[roles.role].distribution(fitted.mean, min(fitted.strength, 1.0))
        if fitted.doubts.ndim != 2 or len(fitted.doubts) != 4 or roles.outcome is None:
            raise ValueError("its prior is incomplete")
        return cls(roles, fitted, fields["prob"], int(fields["missing"]))

    def __reduce__(self) -> tuple[Any, ...]:
        return self._restore, (self._fields(),)  # Work that goes to a cluster carries no rows.
