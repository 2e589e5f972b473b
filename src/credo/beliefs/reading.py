"""Batches of rows, from a table's columns or from arrays."""

from collections.abc import Sequence
from functools import partial
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from credo.conjugate.pair import AnyPair
from credo.data.columns import match_levels, truth
from credo.data.frames import require_aligned
from credo.distributions.core.array_domains import split_names
from credo.distributions.multivariate.categories import indices_of
from credo.errors import DataError, ParameterError, quoted, suggestion
from credo.numerics.arrays import Floats, as_numbers
from credo.numerics.keywords import ordered, require_names
from credo.statistics.batch import Batch
from credo.statistics.reading import (
    Columns,
    chosen_column,
    is_table,
    numbers_of,
    one_column,
    other_columns,
    read_arrays,
)

if TYPE_CHECKING:
    from credo.data.table import Table


def choose_columns(
    pair: AnyPair, names: Sequence[str], column: Any, given: Any, weights: Any, by: Any
) -> Columns:
    """The columns for a belief. Those not named are the pair's own, or else all that remain."""
    require_names(weights=weights, by=by)
    if pair.given == "x":
        given = pair.names if given is None else _name_list("x", given)
    elif isinstance(given, Real):
        given = float(given)
    else:
        require_names(**{str(pair.given): given})
    used = weights, by, *(given if isinstance(given, tuple) else [given])
    if pair.width is not None and pair.given != "x":
        listed = column or pair.names or other_columns(names, *used)
        return Columns(_name_list("column", listed), given, weights, by)
    name = chosen_column(names, column, *used)
    cells = None if pair.labels is None else partial(_indices, name, pair.labels)
    return Columns(name, given, weights, by, cells)


def _indices(name: str, known: tuple[str, ...], table: "Table") -> Floats:
    labels = table.labels(name, known)
    codes, unseen = match_levels(labels, known)
    if unseen:
        row = int(np.argmax((codes < 0) & ~labels.missing))
        label = labels.levels[labels.codes[row]]
        raise DataError(
            f"{quoted([name])} holds the unknown category {quoted([label])} in "
            f"{table.place(row)}. {suggestion(label, known)}"
        )
    return np.where(codes < 0, np.nan, codes)


def _name_list(role: str, names: object) -> tuple[str, ...]:
    names = ordered(role, names)
    listed = tuple(names) if np.iterable(names) and not isinstance(names, str) else (names,)
    if not listed or not all(isinstance(name, str) for name in listed):
        raise ParameterError(f"With a table, {role}= takes the names of its columns.")
    return listed


def holds_table(pair: AnyPair, data: object, column: object) -> bool:
    """Whether ``data`` is a table, and not values. Text is a path unless it can be a label."""
    if type(data) is np.ndarray:
        return column is not None
    if isinstance(data, str) and (pair.labels is not None or truth(data) is not None):
        return column is not None
    if isinstance(data, dict) and pair.width and all(isinstance(v, Real) for v in data.values()):
        return False
    return column is not None or (is_table(data) and not hasattr(type(data), "dtype"))


def read_values(pair: AnyPair, data: object, given: object, weights: object, by: object) -> Batch:
    """Rows from arrays, or from one row's values. Here a NaN is a fault, not an empty cell."""
    require_aligned({"data": data, str(pair.given): given, "weights": weights, "by": by})
    x = _values(pair, data)
    if given is not None and pair.given == "x":
        given = predictors(pair, given, len(x))
        given = given.reshape(-1, given.shape[-1])
    elif given is not None:
        given = _numbers(pair, str(pair.given), given)
        given = given.reshape(-1) if given.ndim else float(given)
    if isinstance(given, np.ndarray) and len(given) != len(x):
        raise DataError(f"There are {len(x):,} rows, but {pair.given}= has {len(given):,}.")
    return read_arrays(x, weights, given, by)


def _numbers(pair: AnyPair, what: str, values: object) -> Floats:
    if pair.takes_integers and type(values) is np.ndarray and values.dtype == np.intp:
        return values
    return as_numbers(what, values, DataError)


def _values(pair: AnyPair, data: Any) -> Floats:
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
    return one_column("The data", _numbers(pair, "The data", data))


def predictors(pair: AnyPair, x: object, rows: int | None = None) -> Floats:
    """A regression's predictors, on the last axis. A vector is one row, or else one column."""
    if holds_table(pair, x, None):
        from credo.data.table import as_table

        table = as_table(x)
        return numbers_of(table, pair.names or table.names)
    values = as_numbers("x", split_names(x, pair.names)[0], DataError)
    lone = pair.width == 1 or (not pair.width and rows != 1)
    return values[..., None] if not values.ndim or (values.ndim == 1 and lone) else values
