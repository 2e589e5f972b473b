"""Take some of a chunk's rows, and join what was taken from several chunks."""

import zlib
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from credo.numerics.arrays import Floats, Integers
from credo.regression.passes.rows import PackedRows, ScaledColumn
from credo.regression.passes.tiles import WEIGHT


def row_bytes(rows: PackedRows) -> int:
    """The memory that one encoded row takes."""
    return sum(array.itemsize for array in _arrays(rows) if array is not None)


def taken(rows: PackedRows, picks: Integers) -> PackedRows:
    """The rows at these positions."""
    return _holding(rows, len(picks), [a if a is None else a[picks] for a in _arrays(rows)])


def in_group_order(rows: PackedRows) -> PackedRows:
    """Sorted by the largest grouping, so that a pass reads its effects in turn, not at random."""
    if (codes := max(rows.slots, key=lambda slot: slot.start).codes) is None:
        return rows
    short = (codes + 1).astype(np.min_scalar_type(codes.max(initial=0) + 1))  # For a radix sort.
    return taken(rows, np.argsort(short, kind="stable"))


def drawn(rows: PackedRows, chances: Floats | float, seed: int) -> PackedRows:
    """Each row with its chance, and its weight divided by that, so that sums stay unbiased."""
    # A chunk does not know its number, so its own rows set its draws apart from the others'.
    own = [zlib.crc32(array[:256].tobytes()) for array in _arrays(rows) if array is not None]
    picks = np.flatnonzero(np.random.default_rng([seed, *own]).random(rows.count) < chances)
    some = taken(rows, picks)
    weights = rows.columns[WEIGHT].read(picks) / np.broadcast_to(chances, rows.count)[picks]
    columns = (*some.columns[:WEIGHT], ScaledColumn(weights), *some.columns[WEIGHT + 1 :])
    return replace(some, columns=columns)


def joined(parts: Sequence[PackedRows]) -> PackedRows:
    """The rows of all the parts, which come from one design, as one chunk."""
    parts = [part for part in parts if part.count] or parts[:1]
    if len(parts) == 1:
        return parts[0]
    arrays = zip(*map(_arrays, parts), strict=True)
    whole = [None if each[0] is None else np.concatenate(each) for each in arrays]
    return _holding(parts[0], sum(part.count for part in parts), whole)


def _arrays(rows: PackedRows) -> list[Any]:
    """Everything that has an entry for each row, with None for a constant."""
    in_slots = [array for slot in rows.slots for array in (slot.codes, slot.values.values)]
    return [*(column.values for column in rows.columns), *in_slots]


def _holding(rows: PackedRows, count: int, arrays: list[Any]) -> PackedRows:
    """Rows of the same layout, with these in the place of ``_arrays``."""
    each = iter(arrays)
    columns = tuple(column._replace(values=next(each)) for column in rows.columns)
    slots = tuple(
        slot._replace(codes=next(each), values=slot.values._replace(values=next(each)))
        for slot in rows.slots
    )
    return replace(rows, count=count, columns=columns, slots=slots)
