"""The values that a table's variables take, and the limits on how many there may be."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeAlias

import numpy as np

from credo.data.columns import Labels, label_of, labels_of, match_levels
from credo.errors import LimitError, ParameterError, quoted, suggestion
from credo.numerics.arrays import Integers

Level: TypeAlias = str | int | float | bool
Axes: TypeAlias = dict[str, tuple[Level, ...]]
"""Each variable's levels, in the order of an array's axes."""
Names: TypeAlias = str | Sequence[str]

MOST_CELLS = 2**26
MOST_VARIABLES = 32


def as_level(value: object) -> Level:
    """Numbers stay numbers, so that they have expectations. Anything else becomes text."""
    if isinstance(value, np.number | np.bool_):
        value = value.item()
    return value if isinstance(value, int | float) else label_of(value)


def as_names(names: Names) -> tuple[str, ...]:
    if isinstance(names, set | frozenset):
        names = sorted(names, key=str)
    listed = tuple(names) if isinstance(names, list | tuple) else (names,)
    checked = tuple(name for name in listed if isinstance(name, str))
    if len(set(checked)) < len(listed):
        raise ParameterError(f"Name each variable once, with text, not as {quoted(listed)}.")
    return checked


def shape_of(axes: Mapping[str, Sequence[Level]]) -> tuple[int, ...]:
    """The shape of the table over ``axes``, if that is within the limits."""
    shape = tuple(map(len, axes.values()))
    if len(shape) > MOST_VARIABLES or math.prod(shape) > MOST_CELLS:
        raise LimitError(
            f"A table over {quoted(axes)} would have {len(shape)} variables and "
            f"{math.prod(shape):,} cells, and the limits are {MOST_VARIABLES} and {MOST_CELLS:,}. "
            "Leave out variables with many values, or take marginals before multiplying."
        )
    return shape


def matched(levels: Sequence[Level], values: Iterable[object]) -> Integers:
    """Where ``values`` stand among the ``levels``, however they are spelled, or -1."""
    labels = tuple(map(label_of, values))
    return match_levels(Labels(np.arange(len(labels), dtype=np.int32), labels), labels_of(levels))[
        0
    ]


def positions(name: str, levels: Sequence[Level], values: Iterable[object]) -> Integers:
    """The same, for values that must be levels of the variable ``name``."""
    if (unseen := (codes := matched(levels, listed := list(values))) < 0).any():
        level = label_of(listed[unseen.argmax()])
        hint = suggestion(level, labels_of(levels))
        raise ParameterError(f"{quoted([name])} has no level {quoted([level])}. {hint}")
    return codes


def cell_at(axes: Axes, index: Iterable[int | np.intp]) -> dict[str, Level]:
    """The levels at an index into the leading axes."""
    return {name: levels[i] for (name, levels), i in zip(axes.items(), index, strict=False)}


def spelled(cell: Mapping[str, object]) -> str:
    return ", ".join(f"{name} = {label_of(value)}" for name, value in cell.items())
