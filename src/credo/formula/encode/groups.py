"""Random effects: the groups of each term, and each row's group."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from credo.data.columns import Codes, match_levels
from credo.errors import DataError, quoted
from credo.formula.encode.contrasts import Levels
from credo.formula.encode.encoding import distinct_cells
from credo.formula.encode.layout import in_quotes
from credo.formula.encode.matrix import AdjacentEffects, NewGroups
from credo.formula.encode.model_frame import ModelFrame
from credo.formula.encode.serial import Timeline, months
from credo.numerics.arrays import Floats, Integers


@dataclass(frozen=True, eq=False)
class GroupTerm:
    """``effects`` that vary over the ``levels`` of a grouping, with ``counts`` weighted rows each.

    A group's printed effects are ``to_printed`` times those of the centred model, whose columns
    ``sd`` and ``gap`` describe. A serial term's levels are the entries of its ``timeline``.
    """

    name: str
    levels: tuple[str, ...]
    effects: tuple[str, ...]
    correlated: bool
    to_printed: Floats
    sd: Floats
    gap: Floats
    counts: Floats
    timeline: Timeline | None = None


class Grouping(NamedTuple):
    """The groups that have rows, and their weights. ``cells`` holds each column's level in each.

    A serial term's groups are its series, whose effects have a ``timeline``.
    """

    cells: Integers
    counts: Floats
    timeline: Timeline | None = None


def group_labels(cells: Integers, levels: Sequence[Sequence[str]]) -> tuple[str, ...]:
    """Each group's levels, joined by colons, and in quotes if two would otherwise be alike."""

    def joined(levels: Sequence[Sequence[str]]) -> tuple[str, ...]:
        pairs = zip(levels, cells.tolist(), strict=True)
        parts = [map(own.__getitem__, codes) for own, codes in pairs]
        return tuple(map(":".join, zip(*parts, strict=True)))

    labels = joined(levels)
    if len(set(labels)) == len(labels):
        return labels
    return joined([[*map(in_quotes, own)] for own in levels])


def group_codes(
    rows: ModelFrame, columns: Sequence[str], levels: Levels, grouping: Grouping, fitting: bool
) -> tuple[Codes, NewGroups | None]:
    """Each row's group, or -1 for an unseen one, and the unseen groups if there are any."""
    if not columns:
        return np.zeros(rows.count, np.int32), None
    cells = [match_levels(rows.groups[name], levels[name])[0] for name in columns]
    codes = cells[0]
    if len(columns) > 1:
        count = len(grouping.counts)
        distinct, positions = distinct_cells(np.hstack([grouping.cells, cells]))
        known = np.full(distinct.shape[1], -1, dtype=np.int32)
        known[positions[:count]] = np.arange(count)
        codes = known[positions[count:]]
    if codes.min(initial=0) >= 0:
        return codes, None
    unseen = np.flatnonzero(codes < 0)
    distinct, positions = distinct_cells(np.array([rows.groups[n].codes[unseen] for n in columns]))
    labels = group_labels(distinct, [rows.groups[name].levels for name in columns])
    if fitting:
        raise DataError(
            f"{quoted([':'.join(columns)])} is {quoted([labels[positions[0]]])} in "
            f"{rows.place(int(unseen[0]))}, a group that the model was not fitted to. "
            "Fit it again on all the rows."
        )
    new = np.full(rows.count, -1, dtype=np.int32)
    new[unseen] = positions
    return codes, NewGroups(new, labels)


def serial_codes(
    rows: ModelFrame, times: Floats, series: Codes, new: NewGroups | None, timeline: Timeline
) -> tuple[Codes, NewGroups | None, AdjacentEffects]:
    """Each row's effect, given its series. A time that a series lacks is a new group."""
    codes, neighbours = timeline.locate(series, times)
    if not (unseen := codes < 0).any():
        return codes, None, neighbours
    owners = series if new is None else np.where(series < 0, -1 - new.codes, series)
    distinct, firsts, places = np.unique((owners + 1j * times)[unseen], True, True)
    firsts = np.flatnonzero(unseen)[firsts]
    which, gaps = neighbours.which[:, firsts], neighbours.gaps[:, firsts]
    apart = (np.diff(distinct.real) != 0) | np.diff(which).any(axis=0)
    lapses = np.diff(months(distinct.imag) if timeline.monthly else distinct.imag)
    gaps = np.vstack([gaps, np.append(np.inf, np.where(apart, np.inf, timeline.steps(lapses)))])
    groups = np.full(rows.count, -1, dtype=np.int32)
    groups[unseen] = places
    labels = (
        f"{new.labels[-1 - int(own.real)] if new and own.real < 0 else own.real}:{own.imag}"
        for own in distinct.tolist()
    )
    return codes, NewGroups(groups, tuple(labels), gaps), neighbours
