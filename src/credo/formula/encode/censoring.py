"""The ranges that censoring and truncation give each row's outcome."""

import numpy as np

from credo.data.columns import Column, Numbers, label_of, truth
from credo.errors import DataError, quoted
from credo.formula.encode.matrix import Range
from credo.formula.encode.model_frame import ModelFrame
from credo.formula.parse.response import BoundPair, LeftSide
from credo.formula.parse.syntax import Expression
from credo.numerics.arrays import Floats, Integers


def observed_outcome(
    response: LeftSide, rows: ModelFrame
) -> tuple[Column, Range | None, Range | None]:
    """Each row's outcome, the range of its true value, and the range that could have been seen."""
    if not response.is_partial:
        return rows.outcome(response.value), None, None
    values, name = rows.decimal_values(response.value), quoted([response.value.text])
    censoring = truncation = None
    if response.event:
        rows.refuse(values < 0, f"A time cannot be negative, but {name} is", values)
        censoring = values, np.where(_events(response.event, rows), values, np.inf)
    elif response.ends.sides:
        censoring = _ranges(response.ends, rows)
    elif response.limits.sides:
        low, high = _ranges(response.limits, rows)
        rows.refuse(low >= high, "low= must be below high=, but it is", low)
        values = np.clip(values, low, high)
        censoring = (
            np.where(values == low, -np.inf, values),
            np.where(values == high, np.inf, values),
        )
    if response.entry:
        truncation = _late_entry(response.entry, name, values, rows)
    elif response.window.sides:
        truncation = _ranges(response.window, rows)
        low, high = censoring or (values, values)
        rows.refuse(np.greater(*truncation), "low= cannot be above high=, but it is", truncation[0])
        outside = (high < truncation[0]) | (low > truncation[1])
        fault = f"No row can lie outside the bounds of truncated(...), but {name} is"
        rows.refuse(outside, fault, values, "Correct the bounds, or remove that row.")
        if censoring:
            censoring = np.maximum(low, truncation[0]), np.minimum(high, truncation[1])
            values = np.clip(values, *censoring)
    return Numbers(values), censoring, truncation


def censored_counts(response: LeftSide, rows: ModelFrame) -> Integers:
    """How many rows are exact, and censored to the right, the left and an interval."""
    censoring = observed_outcome(response, rows)[1] if response.is_partial else None
    if censoring is None:
        return np.zeros(4, dtype=np.int64)
    low, high = censoring
    return np.bincount(
        np.select([low == high, high == np.inf, low == -np.inf], [0, 1, 2], 3), minlength=4
    )


def _ranges(bounds: BoundPair, rows: ModelFrame) -> Range:
    """The bounds in each row. One that is absent or blank is infinite."""
    ends = []
    for node, end in zip(bounds, (-np.inf, np.inf), strict=True):
        values = rows.table.values(node) if node else np.full(rows.table.table.rows, end)
        values[np.isnan(values)] = end
        ends.append(values if rows.kept is None else values[rows.kept])
    return ends[0], ends[1]


def _events(node: Expression, rows: ModelFrame) -> Floats:
    """1 for an event and 0 for none. Codes other than those, or yes and no, are an error."""
    labels = rows.labels.get(node.word) if node.kind == "name" else None
    if labels is None:
        values = rows.values(node)
    else:
        values = np.array([*map(truth, labels.levels)], dtype=float)[labels.codes]
    if not (unclear := (values != 0) & (values != 1)).any():
        return values
    if labels is None:
        codes = [*map(label_of, np.unique(values)[-3:])]
    else:
        codes = [f"'{level[:60]}'" for level in labels.used().levels[-3:]]
    choices = " or ".join(f"{node.text[:60]} == {code}" for code in reversed(codes))
    raise DataError(
        f"{quoted([node.text])} must be 1 or yes for an event, and 0 or no for none, but it is "
        f"neither in {rows.place(int(unclear.argmax()))}. Say which value means an event, by "
        f"writing {choices} in its place."
    )


def _late_entry(node: Expression, name: str, exits: Floats, rows: ModelFrame) -> Range:
    entries, shown = rows.decimal_values(node), quoted([node.text])
    rows.refuse(entries < 0, f"A time cannot be negative, but {shown} is", entries)
    rows.refuse(
        entries >= exits,
        f"A row must enter before it leaves, but {name} is not after {shown}, which is",
        entries,
        "Correct such rows, or remove them, as R's Surv() does: they are never at risk.",
    )
    return entries, np.full(rows.count, np.inf)
