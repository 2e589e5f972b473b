"""Categorical data in its three spellings: labels, indices and one-hot rows."""

import math
import re
from collections.abc import Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from credo.data.columns import Labels, label_of, match_levels
from credo.data.frames import require_aligned
from credo.distributions.core.base import Shape
from credo.distributions.core.domains import COUNT
from credo.errors import DataError, LimitError, ParameterError, quoted, suggestion
from credo.numerics.arrays import Floats, as_numbers, first_fault
from credo.numerics.keywords import ordered, require_names
from credo.statistics.batch import Batch, left_out
from credo.statistics.dataset import chunks_of, require_weight
from credo.statistics.levels import LevelWeights
from credo.statistics.reading import Columns, checked_weights, chosen_column, codes_of, is_table

if TYPE_CHECKING:
    from credo.data.table import Table

Label: TypeAlias = str | int | float | bool
Cells: TypeAlias = NDArray[Any]

MOST_CATEGORIES = 10**7


def checked_labels(labels: Iterable[object] | None, size: int) -> tuple[Label, ...] | None:
    """Numbers stay numbers, and anything else becomes text."""
    if labels is None:
        return None
    labels = ordered("labels", labels)
    plain = [label.item() if isinstance(label, np.number | np.bool_) else label for label in labels]
    if len(plain) != size or len(set(map(label_of, plain))) != size:
        raise ParameterError(f"Categorical needs {size} different labels, not {quoted(plain)}.")
    return tuple(label if isinstance(label, int | float) else label_of(label) for label in plain)


def _as_array(x: object) -> Cells:
    try:
        return np.asarray(x)
    except ValueError:
        raise DataError("x must be labels, indices or one-hot rows of equal length.") from None


def _is_one_hot(values: Cells) -> bool:
    if values.dtype.kind not in "biuf" or not values.ndim or not values.size:
        return False
    return bool(((values == 0) | (values == 1)).all() and (values.sum(axis=-1) == 1).all())


def _from_one_hot(values: Cells, size: int | None) -> Floats:
    if not _is_one_hot(values) or size not in (None, values.shape[-1]):
        raise DataError(
            "One-hot rows need a column for each category, with one 1 and otherwise 0. For rows "
            "of counts, use Multinomial."
        )
    return np.asarray(values.argmax(axis=-1), dtype=float)


def _as_labels(values: Cells) -> Labels:
    """A vector's cells as labels. None, NaN and pandas' NA are missing."""
    cells = values.tolist()
    distinct = [c for c in dict.fromkeys(cells) if c is not None and (c == c) is True]
    levels = sorted(set(map(label_of, distinct)))
    places = {level: place for place, level in enumerate(levels)}
    codes = {cell: places[label_of(cell)] for cell in distinct}
    return Labels(np.array([codes.get(cell, -1) for cell in cells], np.int32), tuple(levels))


def number_of(label: Label) -> float | None:
    """The number that a label is or spells, if any."""
    if isinstance(label, str) and not re.fullmatch(r"-?[0-9]*\.?[0-9]+", label):
        return None
    return float(label)


def _holds_indices(values: Cells, labels: Sequence[Label] | None) -> bool:
    """Numbers are labels if all those are numbers, or if an index would name another label."""
    if labels is None:
        return True
    numbers = list(map(number_of, labels))
    clash = any(
        own is not None and own != place and 0 <= own < len(labels)
        for place, own in enumerate(numbers)
    )
    return values.dtype.kind in "iuf" and None in numbers and not clash


def indices_of(
    x: object,
    labels: Sequence[Label] | None,
    shape: Shape,
    unseen: float | None,
    one_hot: bool | None = None,
) -> Floats:
    """Each value's index, for probabilities of this ``shape``, and NaN where it is missing.

    An unknown label gets the index ``unseen``, or is an error if that is None.
    """
    values = _as_array(x)
    if one_hot is None and values.ndim > 1 and values.shape[-1] == shape[-1] > 1:
        # Draws from a batch have the batch's shape last, and must stay indices.
        drawn = len(shape) > 1 and values.shape[1 - len(shape) :] == shape[:-1]
        one_hot = not drawn and _is_one_hot(values)
    if one_hot:
        return _from_one_hot(values, shape[-1])
    if _holds_indices(values, labels) or (values.dtype.kind == "f" and np.isinf(values).all()):
        return as_numbers("Without labels, x", x, DataError)
    cells, known = _as_labels(values.reshape(-1)), list(map(label_of, labels or ()))
    codes, unknown = match_levels(cells, known)
    if unknown and unseen is None:
        raise DataError(f"There is no label {quoted(unknown[:1])}. {suggestion(unknown[0], known)}")
    indices = np.where(codes >= 0, codes, math.nan if unseen is None else unseen)
    return np.where(cells.missing, math.nan, indices).reshape(values.shape)


_Counted: TypeAlias = tuple[LevelWeights, int]
"""The weight of each label, and the number of rows left out."""


def _counted(column: Labels, rows: Batch, kind: str = "text") -> _Counted:
    """From rows that hold the column's codes."""
    return LevelWeights.of(column, rows.x.astype(np.intp), rows.weights, kind), rows.missing


def _of_table(column: str, weights: str | None, known: list[str], table: "Table") -> _Counted:
    labels = table.labels(column, known)
    rows = Columns(column, weights=weights, cells=lambda _: codes_of(labels)).read(table)
    return _counted(labels, rows, "numbers" if all(map(str.isdigit, labels.levels)) else "text")


def count(
    x: Any, weights: object, column: str | None, labels: Any
) -> tuple[Floats, Sequence[Label] | None, str]:
    """The weight in each category, their labels if they have any, and a note of rows left out."""
    labels = None if labels is None else checked_labels(labels, len(labels))
    known = list(map(label_of, labels or ()))
    if column is not None or is_table(x):
        totals = _table_totals(x, weights, column, known)
    else:
        require_aligned({"x": x, "weights": weights})
        values = _as_array(x)
        weights = None if weights is None else checked_weights(weights, len(np.atleast_1d(values)))
        if values.ndim == 2 and values.shape[1] > 1:
            indices = _from_one_hot(values, len(known) or None)
            return _count_indices(indices, weights, values.shape[1]), labels, ""
        values = values.reshape(-1)
        if hasattr(x, "cat") and str(x.dtype).startswith(("category", "Enum")):
            name = None if weights is None else "weights"
            table = {"x": x} | ({} if weights is None else {"weights": weights})
            totals = _table_totals(table, name, "x", known)
        elif values.dtype.kind in "biuf" and _holds_indices(values, labels):
            return _count_indices(values.astype(float), weights, len(known) or None), labels, ""
        else:
            cells = _as_labels(values)
            totals = _counted(cells, Batch(codes_of(cells), weights).usable(cells.missing))
    tally, note = totals[0], left_out(totals[1])
    if tally.order != "declared":
        tally = tally.take(np.argsort(tally.levels).tolist()).used()
    levels, sums = list(tally.levels), tally.weights
    require_weight(sums.sum(), "Categorical")
    if labels is not None:
        seen = np.array(levels)[sums > 0]
        indices = indices_of(seen, labels, (len(labels),), unseen=None)
        return _count_indices(indices, sums[sums > 0], len(labels)), labels, note
    if tally.order == "numbers":
        return _count_indices(np.array(levels, dtype=float), sums, None), None, note
    return sums, levels, note


def _table_totals(source: object, weights: Any, column: str | None, known: list[str]) -> _Counted:
    require_names(weights=weights)
    chunks = chunks_of(source, kept=False)
    name = chosen_column(chunks.names, column, weights)
    chunks = chunks.only(Columns(name, weights=weights).used)
    return chunks.reduce(
        partial(_of_table, name, weights, known), lambda a, b: (a[0].merge(b[0]), a[1] + b[1])
    )


def _count_indices(indices: Floats, weights: Floats | None, size: int | None) -> Floats:
    allowed = COUNT.contains(indices) & (indices < (size or math.inf))
    if not allowed.all():
        rule = f"from 0 to {size - 1}" if size else "from 0"
        raise DataError(
            f"To fit Categorical, each index must be a whole number {rule}, but one is "
            f"{first_fault(indices, allowed)}. Correct it, or list the categories in labels=."
        )
    if indices.max(initial=0) >= MOST_CATEGORIES:
        raise LimitError(
            f"An index of {indices.max():,.0f} means more than {MOST_CATEGORIES:,} categories. "
            "If the numbers are labels, list them in labels=."
        )
    totals = np.bincount(indices.astype(np.intp), weights, size or 0).astype(float)
    require_weight(totals.sum(), "Categorical")
    return totals
