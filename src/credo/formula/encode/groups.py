"""Group terms: their groups, and each row's group."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from credo.data.columns import Codes
from credo.errors import DataError, quoted
from credo.formula.encode.coding import Levels
from credo.formula.encode.encoding import codes_among
from credo.formula.encode.rows import Rows
from credo.formula.learn.passes import Learner, Request
from credo.formula.learn.survey import Tally
from credo.numerics.arrays import Floats, Integers


@dataclass(frozen=True, eq=False)
class GroupTerm:
    """``effects`` that vary over the ``levels`` of a grouping, with ``counts`` weighted rows each.

    A group's printed effects are ``to_printed`` times those of the centred model, whose columns
    ``sd`` and ``gap`` describe.
    """

    name: str
    levels: tuple[str, ...]
    effects: tuple[str, ...]
    correlated: bool
    to_printed: Floats
    sd: Floats
    gap: Floats
    counts: Floats


class Grouping(NamedTuple):
    """The groups that have rows, and their weights. ``cells`` holds each column's level in each."""

    cells: Integers
    counts: Floats


class NewGroups(NamedTuple):
    """Each row's position among the ``labels`` of unseen groups, or -1 in a known group."""

    codes: Codes
    labels: tuple[str, ...]


def _distinct(cells: Integers) -> tuple[Integers, Integers]:
    """The distinct columns of ``cells`` in sorted order, and the position of each among them."""
    ranks = np.zeros(cells.shape[1], dtype=np.int64)
    for codes in cells:
        # Ranking after each column keeps the keys small, however many columns there are.
        keys = ranks * (int(codes.max(initial=0)) + 2) + codes
        _, firsts, ranks = np.unique(keys, return_index=True, return_inverse=True)
    return cells[:, firsts], ranks


def learn_grouping(columns: Sequence[str], tallies: Mapping[str, Tally]) -> Learner[Grouping]:
    """Find the groups. Only a grouping by several columns needs a pass."""
    levels = {name: tallies[name].levels for name in columns}

    def pooled(cells: Integers, weights: Floats | None) -> Grouping:
        distinct, positions = _distinct(cells)
        return Grouping(distinct, np.bincount(positions, weights).astype(float))

    def summarise(rows: Rows) -> Grouping:
        return pooled(np.array([codes_among(rows, *each) for each in levels.items()]), rows.weights)

    def merge(first: Grouping, second: Grouping) -> Grouping:
        return pooled(
            np.hstack([first.cells, second.cells]), np.append(first.counts, second.counts)
        )

    counts = tallies[columns[0]].weights
    grouping = Grouping(np.arange(len(counts), dtype=np.int32)[None], counts)
    if len(columns) > 1:
        grouping = yield Request(summarise, merge)
    if len(grouping.counts) < 2:
        only = group_labels(grouping.cells, list(levels.values()))
        raise DataError(
            f"The grouping {quoted([':'.join(columns)])} has only one level, {quoted(only)}, so "
            "nothing can vary between groups. Remove the group term."
        )
    return grouping


def group_labels(cells: Integers, levels: Sequence[Sequence[str]]) -> tuple[str, ...]:
    """Each group's levels, joined by colons."""
    parts = [map(own.__getitem__, codes) for own, codes in zip(levels, cells.tolist(), strict=True)]
    return tuple(parts[0] if len(parts) == 1 else map(":".join, zip(*parts, strict=True)))


def group_codes(
    rows: Rows, columns: Sequence[str], levels: Levels, grouping: Grouping, fitting: bool
) -> tuple[Codes, NewGroups | None]:
    """Each row's group, or -1 for an unseen one, and the unseen groups if there are any."""
    cells = np.array([codes_among(rows, name, levels[name], fitting) for name in columns])
    codes: Codes = cells[0]
    if len(columns) > 1:
        count = len(grouping.counts)
        distinct, positions = _distinct(np.hstack([grouping.cells, cells]))
        known = np.full(distinct.shape[1], -1, dtype=np.int32)
        known[positions[:count]] = np.arange(count)
        codes = known[positions[count:]]
    unseen = np.flatnonzero(codes < 0)
    if not len(unseen):
        return codes, None
    distinct, positions = _distinct(np.array([rows.labels[n].codes[unseen] for n in columns]))
    labels = group_labels(distinct, [rows.labels[name].levels for name in columns])
    if fitting:
        raise DataError(
            f"{quoted([':'.join(columns)])} is {quoted([labels[positions[0]]])} in "
            f"{rows.place(int(unseen[0]))}, a group that the model was not fitted to. "
            "Fit it again on all the rows."
        )
    new = np.full(rows.count, -1, dtype=np.int32)
    new[unseen] = positions
    return codes, NewGroups(new, labels)
