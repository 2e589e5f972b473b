"""Rows as a pair takes them."""

from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple, TypeVar

import numpy as np

from credo.distributions.core.domains import Domain
from credo.errors import DataError
from credo.numerics.arrays import Flags, Floats, Integers
from credo.numerics.threads import parallel_map, ranges
from credo.statistics.moments import Statistic

Summary = TypeVar("Summary", bound=Statistic)

_CELLS = 2**17


class Batch(NamedTuple):
    """Values ``x``, and what is ``given`` with each: its trials, exposure or predictors.

    ``groups`` holds each row's group as an index below ``count``. ``names`` are what the user
    calls ``x`` and ``given``, and ``place`` says where the user finds each of ``origins``.
    """

    x: Floats
    given: Any = None
    weights: Floats | None = None
    groups: Integers | None = None
    count: int = 0  # type: ignore[assignment]
    names: tuple[str, str] = ("the value", "it")
    place: Callable[[int], str] = "at position {}".format
    origins: Any = None

    def take(self, rows: slice | Flags) -> "Batch":
        """Some of the rows. They keep their places."""
        origins = range(len(self.x)) if self.origins is None else self.origins
        cut: dict[str, Any] = {
            field: values[rows]
            for field in ("x", "given", "weights", "groups")
            if isinstance(values := getattr(self, field), np.ndarray)
        }
        kept = origins[rows] if isinstance(rows, slice) else np.asarray(origins)[rows]
        return self._replace(**cut, origins=kept)

    def require(self, allowed: Any, rule: str, found: Callable[[tuple[int, ...]], str]) -> None:
        """Refuse the first cell that is not ``allowed``, which ``found`` describes."""
        if not np.all(allowed):
            cell = tuple(map(int, np.argwhere(~np.atleast_1d(allowed))[0]))
            place = self.place(cell[0] if self.origins is None else int(self.origins[cell[0]]))
            raise DataError(f"{rule}, but {found(cell)} {place}. Correct or remove that row.")

    def require_within(self, domain: Domain, what: str, given: bool = False) -> None:
        """Refuse a value of ``x``, or else of ``given``, that lies outside ``domain``."""
        values = np.atleast_1d(self.given if given else self.x)
        self.require(
            domain.contains(values),
            f"{what} must be {domain.rule}",
            lambda cell: f"{self.names[given]} is {values[cell]:.15g}",
        )

    def total(self, values: Any = None) -> Any:
        """The weighted sum of a number or a vector for each row, or of 1, in each group."""
        weights, groups = self.weights, self.groups
        if not isinstance(values, np.ndarray):
            times = 1.0 if values is None else values
            if groups is not None:
                return times * np.bincount(groups, weights, self.count)
            return times * float(len(self.x) if weights is None else weights.sum())
        if groups is None:
            if weights is None:
                return 1.0 * np.einsum("i...->...", values)
            return np.einsum("i,i...->...", weights, values)
        if values.ndim > 1:
            return np.stack([self.total(column) for column in values.T], axis=-1)
        return 1.0 * np.bincount(
            groups, values if weights is None else weights * values, self.count
        )


def in_blocks(summarise: Callable[[Batch], Summary], batch: Batch, width: int = 1) -> Summary:
    """Summarise rows in blocks that fit the cache, on threads, unless the groups are many."""
    size = _CELLS // width + 1
    if len(batch.x) <= size or 64 * batch.count > size:
        return summarise(batch)
    parts = parallel_map(
        lambda ends: summarise(batch.take(slice(*ends))), ranges(len(batch.x), size)
    )
    return reduce(lambda first, second: first.merge(second), parts)


def group_order(groups: Integers) -> Integers:
    """The rows by group, and in their own order within each. A plain sort beats an argsort."""
    return np.sort(groups.astype(np.int64) * len(groups) + np.arange(len(groups))) % len(groups)
