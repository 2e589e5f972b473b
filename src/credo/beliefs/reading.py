"""Batches of rows, from a table's columns or from arrays."""

from collections.abc import Sequence
from numbers import Real
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from credo.beliefs.groups import Keys, read_groups
from credo.conjugate.batch import Batch
from credo.conjugate.pair import Pair
from credo.data.columns import match_levels, truth
from credo.distributions.core.array_domains import split_names
from credo.distributions.core.domains import as_numbers
from credo.distributions.fitting.vector_rows import checked_weights, is_table, stacked
from credo.distributions.multivariate.categories import indices_of
from credo.errors import DataError, ParameterError, quoted, suggestion
from credo.numerics.arrays import Floats
from credo.numerics.keywords import require_names

if TYPE_CHECKING:
    from credo.data.table import Table

Names = str | tuple[str, ...]


class Rows(NamedTuple):
    """The rows that count, the names of their groups, and how many lacked a value."""

    batch: Batch
    groups: Keys | None = None
    missing: int = 0


class Columns(NamedTuple):
    """The part that each of a table's columns plays. A tuple of names makes a vector.

    ``given`` may be one number for every row. With ``labels``, ``x`` is read as one of them.
    """

    x: Names
    given: Names | float | None = None
    weights: str | None = None
    by: str | None = None
    labels: tuple[str, ...] | None = None

    @property
    def used(self) -> list[str]:
        """The names of the columns that are read."""
        parts = (part if isinstance(part, tuple) else [part] for part in self[:4])
        return [name for part in parts for name in part if isinstance(name, str)]

    def read(self, table: "Table") -> Rows:
        """The table's rows, less those with an empty cell or no weight."""
        given = self.given
        batch = Batch(
            _cells(table, self.x) if self.labels is None else self._indices(table, self.labels),
            _cells(table, given) if isinstance(given, str | tuple) else given,
            None if self.weights is None else table.weights(self.weights),
            names=(_called(self.x), _called(given)),
            place=lambda row: f"in {table.place(row)}",
        )
        blank = np.zeros(table.rows, dtype=bool)
        for cells in batch[:2]:
            if isinstance(cells, np.ndarray):
                blank |= np.isnan(cells) if cells.ndim == 1 else np.isnan(cells).any(axis=1)
        groups = None
        if self.by is not None:
            groups, codes = read_groups(table, self.by)
            batch, blank = batch._replace(groups=codes, count=len(groups)), blank | (codes < 0)
        return _counted(batch, groups, blank)

    def _indices(self, table: "Table", known: tuple[str, ...]) -> Floats:
        labels = table.labels(str(self.x), known)
        codes, unseen = match_levels(labels, known)
        if unseen:
            row = int(np.argmax((codes < 0) & ~labels.missing))
            label = labels.levels[labels.codes[row]]
            raise DataError(
                f"{quoted([self.x])} holds the unknown category {quoted([label])} in "
                f"{table.place(row)}. {suggestion(label, known)}"
            )
        return np.where(codes < 0, np.nan, codes)


def _cells(table: "Table", names: Names) -> Floats:
    return table.numbers(names).values if isinstance(names, str) else stacked(table, names)


def _called(names: object) -> str:
    if isinstance(names, tuple):
        return f"one of {quoted(names)}"
    return quoted([names]) if isinstance(names, str) else "it"


def _counted(batch: Batch, groups: Keys | None, blank: Any) -> Rows:
    dropped = blank if batch.weights is None else blank | (batch.weights == 0)
    if dropped is False or not dropped.any():
        return Rows(batch, groups)
    batch = batch.take(~dropped)
    if groups is not None and batch.groups is not None:
        present = np.bincount(batch.groups, minlength=len(groups)) > 0
        groups, codes = groups[present], (present.cumsum() - 1)[batch.groups]
        batch = batch._replace(groups=codes, count=len(groups))
    return Rows(batch, groups, int(np.count_nonzero(blank)))


def choose_columns(
    pair: Pair, names: Sequence[str], column: Any, given: Any, weights: Any, by: Any
) -> Columns:
    """The columns for a belief. Those not named are the pair's own, or else all that remain."""
    require_names(weights=weights, by=by)
    if pair.given == "x":
        given = pair.names if given is None else _name_list("x", given)
    elif isinstance(given, Real):
        given = float(given)
    else:
        require_names(**{str(pair.given): given})
    used = {weights, by, *(given if isinstance(given, tuple) else [given])}
    folded = {name.casefold() for name in used if isinstance(name, str)}
    rest = [name for name in names if name.casefold() not in folded]
    if pair.width is not None and pair.given != "x":
        return Columns(_name_list("column", column or pair.names or rest), given, weights, by)
    require_names(column=column)
    if column is None and len(rest) != 1:
        raise ParameterError(
            f"Say which to learn from with column=. The table has {quoted(names)}."
        )
    return Columns(column or rest[0], given, weights, by, pair.labels)


def _name_list(role: str, names: Any) -> tuple[str, ...]:
    listed = tuple(names) if np.iterable(names) and not isinstance(names, str) else (names,)
    if not listed or not all(isinstance(name, str) for name in listed):
        raise ParameterError(f"With a table, {role}= takes the names of its columns.")
    return listed


def holds_table(pair: Pair, data: Any, column: Any) -> bool:
    """Whether ``data`` is a table, and not values. Text is a path unless it can be a label."""
    if type(data) is np.ndarray:
        return column is not None
    if isinstance(data, str) and (pair.labels is not None or truth(data) is not None):
        return column is not None
    if isinstance(data, dict) and pair.width and all(isinstance(v, Real) for v in data.values()):
        return False
    return column is not None or (is_table(data) and not hasattr(type(data), "dtype"))


def read_arrays(pair: Pair, data: Any, given: Any, weights: Any, by: Any) -> Rows:
    """Rows from arrays, or from one row's values. Here a NaN is a fault, not an empty cell."""
    x = _values(pair, data)
    if given is not None and pair.given == "x":
        given = predictors(pair, given, len(x))
        given = given.reshape(-1, given.shape[-1])
    elif given is not None:
        given = _numbers(pair, str(pair.given), given)
        given = given.reshape(-1) if given.ndim else float(given)
    if weights is not None:
        weights = checked_weights(
            np.full(len(x), weights) if np.ndim(weights) == 0 else weights, len(x)
        )
    groups = codes = None
    if by is not None:
        from credo.data.table import as_table

        lone = np.ndim(by) == 0
        if isinstance(by, str) and len(x) != 1:
            raise ParameterError("With arrays, by= takes each row's group, and not a name.")
        groups, codes = read_groups(as_table({"by": [by] * len(x) if lone else by}), "by")
    for role, values in ((pair.given, given), ("by", codes)):
        if isinstance(values, np.ndarray) and len(values) != len(x):
            raise DataError(f"There are {len(x):,} rows, but {role}= has {len(values):,}.")
    batch = Batch(x, given, weights, codes, 0 if groups is None else len(groups))
    if codes is not None:
        batch.require(codes >= 0, "Each row needs a group", lambda _: "there is none")
    return _counted(batch, groups, False)


def _numbers(pair: Pair, what: str, values: Any) -> Any:
    if pair.takes_integers and type(values) is np.ndarray and values.dtype == np.intp:
        return values
    return as_numbers(what, values, DataError)


def _values(pair: Pair, data: Any) -> Any:
    if pair.width is not None and pair.given != "x":
        x = _numbers(pair, "The data", split_names(data, pair.names)[0])
        if not 0 < x.ndim <= 2:
            raise DataError(f"The data must be a vector, or rows of them, not of shape {x.shape}.")
        if x.ndim == 2:
            return x
        return x.reshape(-1, pair.width or 1) if pair.width == 1 or not x.size else x[None]
    if pair.family == "Categorical" and (pair.labels or np.ndim(data) > 1):
        data = indices_of(data, pair.labels, pair.prior.alpha.shape, unseen=None)
    elif pair.family == "Bernoulli" and (cells := np.asarray(data)).dtype.kind in "OU":
        from credo.data.table import as_table

        data = as_table({"outcome": cells.ravel()}).numbers("outcome").values
    x = _numbers(pair, "The data", data)
    if x.ndim > 1 and sum(length != 1 for length in x.shape) > 1:
        raise DataError(f"The data must be one column of numbers, but its shape is {x.shape}.")
    return x.reshape(-1)


def predictors(pair: Pair, x: Any, rows: int | None = None) -> Floats:
    """A regression's predictors, on the last axis. A vector is one row, or else one column."""
    if holds_table(pair, x, None):
        from credo.data.table import as_table

        table = as_table(x)
        return stacked(table, pair.names or table.names)
    values = as_numbers("x", split_names(x, pair.names)[0], DataError)
    one_column = pair.width == 1 or (not pair.width and rows != 1)
    return values[..., None] if not values.ndim or (values.ndim == 1 and one_column) else values
