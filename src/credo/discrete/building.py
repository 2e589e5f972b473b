"""Turn nested dicts, arrays and rows of data into an array with named axes."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from credo.data.columns import Labels, label_of
from credo.data.read import as_chunks
from credo.data.table import Table
from credo.discrete.levels import Axes, Level, as_level, cell_at, positions, shape_of, spelled
from credo.errors import DataError, ParameterError, quoted, suggestion
from credo.numerics.arrays import Floats
from credo.numerics.keywords import ordered
from credo.statistics.batch import Batch
from credo.statistics.reading import read_weights

_SUM_TOLERANCE = 1e-6


def lay_out(
    names: Sequence[str], values: object, levels: Mapping[str, Sequence[object]]
) -> tuple[Axes, Floats]:
    """The axes and cells of nested dicts, or of an array. ``levels`` fixes some of the axes."""
    for name, listed in levels.items():
        if name not in names:
            raise ParameterError(
                f"There is no variable {quoted([name])}. {suggestion(name, names)}"
            )
        if len(set(map(label_of, ordered("levels", listed)))) < len(listed):
            raise ParameterError(f"The levels of {quoted([name])} repeat: {quoted(listed)}.")
    if hasattr(values, "items"):
        keys, numbers = zip(*_entries(values, len(names), ()), strict=True)
        columns = dict(zip(names, zip(*keys, strict=True), strict=True))
        found = {name: {label_of(v): v for v in column} for name, column in columns.items()}
        axes = {n: tuple(map(as_level, levels.get(n, found[n].values()))) for n in names}
        cells = np.zeros(shape_of(axes))
        index = tuple(positions(name, axes[name], columns[name]) for name in names)
        np.add.at(cells, index, _numbers(numbers))
        return axes, cells
    cells = _numbers(values)
    sizes = zip(names, cells.shape, strict=False)
    axes = {name: tuple(map(as_level, levels.get(name, range(size)))) for name, size in sizes}
    if cells.ndim != len(names) or cells.shape != shape_of(axes):
        raise ParameterError(
            f"The probabilities need an axis for each of {quoted(names)}, with an entry for each "
            f"level, but their shape is {cells.shape}."
        )
    return axes, cells


def _numbers(values: object) -> Floats:
    try:
        return np.array(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise ParameterError(f"Probabilities must be numbers: {error}.") from error


def _entries(
    value: Any, depth: int, key: tuple[object, ...]
) -> Iterator[tuple[tuple[object, ...], object]]:
    if len(key) < depth and hasattr(value, "items") and len(value):
        for part, inner in value.items():
            yield from _entries(inner, depth, key + (part if isinstance(part, tuple) else (part,)))
    elif len(key) == depth and not hasattr(value, "__len__"):
        yield key, value
    else:
        raise ParameterError(
            f"Each probability is one number under {depth} key(s), the given variables' first, "
            f"but {list(key)} holds {str(value)[:60]}."
        )


def normalised(cells: Floats, conditions: int) -> Floats:
    """Divide by the total at each setting of the leading axes. An empty one becomes NaN."""
    with np.errstate(invalid="ignore"):
        shares: Floats = cells / cells.sum(tuple(range(conditions, cells.ndim)), keepdims=True)
    return shares


def require_probabilities(axes: Axes, cells: Floats, conditions: int) -> None:
    """Refuse negative cells and wrong totals. A setting that is all NaN is left undefined."""
    for index in np.argwhere(cells < 0)[:1]:
        raise ParameterError(
            f"A probability cannot be negative, but that of {spelled(cell_at(axes, index))} is "
            f"{cells[tuple(index)]:g}."
        )
    inner = tuple(range(conditions, cells.ndim))
    totals = cells.sum(inner, keepdims=True)
    undefined = np.isnan(cells).all(inner, keepdims=True)
    wrong = ~(abs(totals - 1) <= _SUM_TOLERANCE) & (~undefined | undefined.all())
    for index in np.argwhere(wrong)[:1]:
        given = f" given {spelled(cell_at(axes, index[:conditions]))}" if conditions else ""
        raise ParameterError(
            f"The probabilities of {quoted(list(axes)[conditions:])}{given} must sum to 1, but "
            f"they sum to {totals[tuple(index)]:.10g}. Correct them, or divide them by their sum."
        )


Combinations = tuple[list[dict[Level, bool]], "Counter[tuple[Level, ...]]"]
"""Each column's levels, with whether they were declared, and the weight of each combination."""


def count_rows(data: object, names: Sequence[str], weights: str | None) -> tuple[Axes, Floats]:
    """The total weight of each combination, among the rows that miss none of the columns."""
    chunks = as_chunks(data, kept=False).only(names if weights is None else [*names, weights])
    found, counts = chunks.reduce(partial(_tally, names, weights), _merge)
    if not sum(counts.values()) > 0:
        raise DataError(f"No row has a value for all of {quoted(names)}, and a positive weight.")
    levels = {
        name: list(seen) if all(seen.values()) else sorted(seen, key=_numbers_first)
        for name, seen in zip(names, found, strict=True)
    }
    cells = np.zeros(shape_of(levels))
    places = [{level: place for place, level in enumerate(levels[name])} for name in names]
    columns = zip(places, zip(*counts, strict=True), strict=True)
    cells[tuple([own[level] for level in column] for own, column in columns)] = [*counts.values()]
    return lay_out(names, cells, levels)


def _numbers_first(level: Level) -> tuple[bool, Level]:
    return isinstance(level, str), level


def _tally(names: Sequence[str], weights: str | None, table: Table) -> Combinations:
    columns = [table.labels(name) for name in names]
    levels = [_levels(table, name, column) for name, column in zip(names, columns, strict=True)]
    shape = shape_of(dict(zip(names, levels, strict=True)))
    rows = Batch(np.empty((table.rows, 0)), read_weights(table, weights))
    rows = rows.usable(np.any([column.missing for column in columns], axis=0))
    complete = slice(None) if rows.origins is None else rows.origins
    counts: Counter[tuple[Level, ...]] = Counter()
    if len(rows.x):
        flat = np.ravel_multi_index([column.codes[complete] for column in columns], shape)
        totals = np.bincount(flat, rows.weights)
        filled = np.flatnonzero(totals)
        indices = zip(levels, np.unravel_index(filled, shape), strict=True)
        keys = zip(*([own[i] for i in index.tolist()] for own, index in indices), strict=True)
        counts.update(dict(zip(keys, totals[filled].tolist(), strict=True)))
    return [dict.fromkeys(own, c.declared) for own, c in zip(levels, columns, strict=True)], counts


def _levels(table: Table, name: str, labels: Labels) -> Sequence[Level]:
    column = table.column(name)
    if isinstance(column, Labels) or column.dated:
        return labels.levels
    values = np.empty(len(labels.levels) + 1)
    values[labels.codes] = column.values
    return [int(value) if value.is_integer() else value for value in values[:-1].tolist()]


def _merge(one: Combinations, other: Combinations) -> Combinations:
    return [a | b for a, b in zip(one[0], other[0], strict=True)], one[1] + other[1]
