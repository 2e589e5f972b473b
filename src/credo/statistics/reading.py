"""The one reader of weighted rows, from arrays or from a table's columns.

In a table, a row with an empty cell is left out and counted. In an array, a NaN is a fault.
Weights count as repeated rows, so a row with a weight of 0 is left out too.
"""

import os
import re
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np

from credo.data.columns import Labels, Numbers
from credo.errors import DataError, LimitError, ParameterError, quoted
from credo.numerics.arrays import Flags, Floats, Integers, as_numbers, first_fault
from credo.numerics.keywords import require_names
from credo.statistics.batch import Batch, Keys, compacted

if TYPE_CHECKING:
    from credo.data.chunks.base import Chunks
    from credo.data.table import Table

ColumnNames: TypeAlias = str | tuple[str, ...]
"""The name of a column of numbers, or the names of the columns that make a vector."""

_HEAVIEST = 1e150
MOST_REPEATS = 50_000_000
WHOLE_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,17}|[1-8][0-9]{18}")  # These fit in 64 bits.


class Columns(NamedTuple):
    """The part that each of a table's columns plays. ``given`` may be one number for every row.

    ``cells`` makes ``x`` from the table, where it is not just its numbers. With ``gaps``, a row
    whose ``x`` has empty cells is kept.
    """

    x: ColumnNames
    given: ColumnNames | float | None = None
    weights: str | None = None
    by: str | None = None
    cells: "Callable[[Table], Floats] | None" = None
    gaps: bool = False

    @property
    def used(self) -> list[str]:
        """The names of the columns that are read."""
        parts = (part if isinstance(part, tuple) else [part] for part in self[:4])
        return [name for part in parts for name in part if isinstance(name, str)]

    def read(self, table: "Table") -> Batch:
        """The table's rows, less those with an empty cell or no weight."""
        given = self.given
        batch = Batch(
            numbers_of(table, self.x) if self.cells is None else self.cells(table),
            read_weights(table, self.weights),
            numbers_of(table, given) if isinstance(given, str | tuple) else given,
            names=(_called(self.x), _called(given)),
            place=lambda row: f"in {table.place(row)}",
        )
        blank = np.zeros(table.rows, dtype=bool)
        for cells in batch[self.gaps : 3]:
            if isinstance(cells, np.ndarray):
                blank |= np.isnan(cells) if cells.ndim == 1 else np.isnan(cells).any(axis=1)
        if self.by is not None:
            keys, groups = read_groups(table, self.by)
            batch, blank = batch._replace(groups=groups, keys=keys), blank | (groups < 0)
        return batch.usable(blank)

    def batches(self, chunks: "Chunks[Table]") -> "Chunks[Batch]":
        """The rows of each chunk."""
        return chunks.only(self.used).map(self.read)


def read_arrays(
    x: Floats, weights: object = None, given: object = None, by: object = None
) -> Batch:
    """The rows on the first axis of ``x``. ``given`` is a number, or has a row for each."""
    batch = Batch(x, None if weights is None else checked_weights(weights, len(x)), given)
    if by is not None:
        from credo.data.table import as_table

        if isinstance(by, str) and len(x) != 1:
            raise ParameterError("With arrays, by= takes each row's group, and not a name.")
        keys, groups = read_groups(as_table({"by": [by] * len(x) if np.isscalar(by) else by}), "by")
        if len(groups) != len(x):
            raise DataError(f"There are {len(x):,} rows, but by= has {len(groups):,}.")
        batch = batch._replace(groups=groups, keys=keys)
        batch.require(groups >= 0, "Each row needs a group", lambda _: "there is none")
    return batch.usable()


def is_table(source: object) -> bool:
    """Whether ``source`` is a table, or the path of one, and not an array."""
    kinds = (str, os.PathLike, dict)
    return isinstance(source, kinds) or hasattr(type(source), "columns") or hasattr(source, "names")


def one_column(what: str, values: Floats) -> Floats:
    """``values`` as a vector, if they are one column or one row."""
    if values.ndim > 1 and sum(length != 1 for length in values.shape) > 1:
        raise DataError(f"{what} must be one column of numbers, but it has shape {values.shape}.")
    return values.reshape(-1)


def other_columns(names: Sequence[str], *used: object) -> list[str]:
    """The columns that are not ``used`` in another role, whatever their letter case."""
    folded = {name.casefold() for name in used if isinstance(name, str)}
    return [name for name in names if name.casefold() not in folded]


def chosen_column(names: Sequence[str], column: str | None, *used: object) -> str:
    """``column``, or else the only one that is not ``used`` in another role."""
    require_names(column=column)
    if column is None and len(other_columns(names, *used)) != 1:
        raise ParameterError(
            f"Say which column to use, with column=. The table has {quoted(names)}."
        )
    return other_columns(names, *used)[0] if column is None else column


def numbers_of(table: "Table", names: str | Sequence[str]) -> Floats:
    """A column's numbers, or for several, a matrix with a row for each of the table's."""
    if isinstance(names, str):
        return table.numbers(names).values
    return np.array([table.numbers(name).values for name in names]).T


def codes_of(labels: Labels) -> Floats:
    """Each row's level as a number, which is NaN where it is missing."""
    return np.where(labels.missing, np.nan, labels.codes)


def _called(names: object) -> str:
    if isinstance(names, tuple):
        return f"one of {quoted(names)}"
    return quoted([names]) if isinstance(names, str) else "it"


def read_weights(table: "Table", name: str | None) -> Floats | None:
    """A column of weights, which is NaN where a cell is empty."""
    return None if name is None else column_weights(table, name, table.numbers(name).values)


def column_weights(table: "Table", name: str, weights: Floats, role: str = "Weights") -> Floats:
    """The checked values of a column that counts rows or trials. It may be a derived one."""
    batch = Batch(weights, place=lambda row: f"in {table.place(row)}")
    return _sound_weights(batch, role, quoted([name]), np.isnan(weights))


def checked_weights(weights: object, rows: int) -> Floats:
    """An array of weights, from one for each row or one for them all."""
    values = as_numbers("weights", weights, DataError)
    values = one_column("weights", values) if values.ndim else np.full(rows, values)
    if len(values) != rows:
        raise DataError(f"There are {rows:,} rows but {len(values):,} weights.")
    return _sound_weights(Batch(values), "Weights", "one", False)


def _sound_weights(weights: Batch, role: str, name: str, blank: Flags | bool) -> Floats:
    values = weights.x
    weights.require(
        ((values >= 0) & (values <= _HEAVIEST)) | blank,
        f"{role} must be finite and not negative, and at most {_HEAVIEST:g}",
        lambda cell: f"{name} is {values[cell]:.15g}",
    )
    return values


def whole_weights(weights: Floats, user: str) -> Floats:
    """Refuse fractions, for a ``user`` that works on a copy of each row for each time it counts."""
    if not (whole := weights == np.floor(weights)).all():
        raise DataError(
            f"Weights repeat the rows of {user}, so they must be whole numbers, but one is "
            f"{first_fault(weights, whole)}."
        )
    return weights


def repeated(weights: Floats, user: str) -> Integers:
    """The position of each row, as many times as it counts."""
    if (total := whole_weights(weights, user).sum()) > max(MOST_REPEATS, len(weights)):
        raise LimitError(
            f"Weights repeat the rows of {user}, here to {total:,.0f}, and the limit is "
            f"{MOST_REPEATS:,}. Check the weights, or scale them down."
        )
    return np.arange(len(weights)).repeat(weights.astype(np.intp))


def read_groups(table: "Table", name: str) -> tuple[Keys, Integers]:
    """A column's groups, and each row's position among them, which is -1 where it is missing."""
    own = table.find(name) or name
    if own in table.names and not table.frame.is_text(own):
        column = table.column(own)
        # Spelling out a million ids as text would take longer than all the rest.
        if isinstance(column, Numbers) and not column.dated and (found := _of_ids(column.values)):
            return found
    labels = table.labels(name).used()
    if all(map(WHOLE_NUMBER.fullmatch, labels.levels)):
        keys = np.array(list(map(int, labels.levels)), dtype=np.int64)
    else:
        keys = np.array(labels.levels, dtype=object)
    order = np.argsort(keys, kind="stable")
    return keys[order], np.append(np.argsort(order), -1)[labels.codes]


def _of_ids(values: Floats) -> tuple[Keys, Integers] | None:
    if not len(values) or not -(2**53) < (low := values.min()) <= (high := values.max()) < 2**53:
        return None
    if not ((ids := values.astype(np.int64)) == values).all():
        return None
    if high - low > 8 * len(ids):
        return np.unique(ids, return_inverse=True)
    ids -= int(low)
    present, groups = compacted(ids)
    return np.add(present, int(low), dtype=np.int64), groups
