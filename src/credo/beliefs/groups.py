"""The names of groups, and statistics that have one entry for each."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from credo.data.columns import Numbers, label_of
from credo.errors import ParameterError, quoted, suggestion
from credo.numerics.arrays import Integers

if TYPE_CHECKING:
    from credo.data.table import Table

Keys: TypeAlias = NDArray[Any]
"""Distinct names in order: integers if they all are, and otherwise Python strings."""

_WHOLE = re.compile(r"0|-?[1-9][0-9]{0,17}|[1-8][0-9]{18}")  # These fit in 64 bits.
_MOST_SUGGESTIONS = 1000


def read_groups(table: "Table", name: str) -> tuple[Keys, Integers]:
    """A column's groups, and each row's position among them, which is -1 where it is missing."""
    own = table.find(name) or name
    if own in table.names and not table.frame.is_text(own):
        column = table.column(own)
        # Spelling out a million ids as text would take longer than all the rest.
        if isinstance(column, Numbers) and not column.dated and (found := _of_ids(column)):
            return found
    labels = table.labels(name).used()
    if all(map(_WHOLE.fullmatch, labels.levels)):
        keys = np.array(list(map(int, labels.levels)), dtype=np.int64)
    else:
        keys = np.array(labels.levels, dtype=object)
    order = np.argsort(keys, kind="stable")
    return keys[order], np.append(np.argsort(order), -1)[labels.codes]


def _of_ids(column: Numbers) -> tuple[Keys, Integers] | None:
    values = column.values
    if not len(values) or not -(2**53) < (low := values.min()) <= (high := values.max()) < 2**53:
        return None
    if not ((ids := values.astype(np.int64)) == values).all():
        return None
    if high - low > 8 * len(ids):
        return np.unique(ids, return_inverse=True)
    ids -= int(low)
    present = np.zeros(int(high - low) + 1, dtype=bool)
    present[ids] = True
    return np.flatnonzero(present) + int(low), ids if present.all() else (present.cumsum() - 1)[ids]


def checked_keys(names: Any) -> Keys:
    """The keys in a saved file."""
    keys = names if isinstance(names, np.ndarray) else np.array([*map(str, names)], dtype=object)
    if keys.ndim != 1 or keys.dtype.kind not in "iO" or not (keys[:-1] < keys[1:]).all():
        raise ValueError("its groups are not distinct and in order")
    return keys


def united(first: Keys, second: Keys) -> tuple[Keys, Integers, Integers]:
    """The groups of both, and where those of each stand among them."""
    if first.dtype != second.dtype and len(first) and len(second):
        first, second = (keys.astype(str).astype(object) for keys in (first, second))
    both = np.concatenate([keys for keys in (first, second) if len(keys)] or [first])
    order = np.argsort(both, kind="stable")
    new = np.ones(len(both), dtype=bool)
    new[1:] = both[order[1:]] != both[order[:-1]]
    places = np.empty(len(both), dtype=np.intp)
    places[order] = new.cumsum() - 1
    return both[order[new]], places[: len(first)], places[len(first) :]


def position(keys: Keys, name: object, what: str = "group") -> int:
    """Where a group stands."""
    label: Any = label_of(name)
    if keys.dtype.kind == "O" or _WHOLE.fullmatch(label):
        key = label if keys.dtype.kind == "O" else int(label)
        if (at := int(np.searchsorted(keys, key))) < len(keys) and keys[at] == key:
            return at
    hint = suggestion(label, keys.tolist()) if len(keys) <= _MOST_SUGGESTIONS else ""
    raise ParameterError(f"There is no {what} {quoted([label])}. {hint}".strip())


def taken(statistic: Any, at: Any) -> Any:
    """The statistic of one group, or of several."""
    fields = (field[at] for field in statistic)
    return type(statistic)(*(field if field.ndim else float(field) for field in fields))


def placed(fields: Sequence[Any], empty: Sequence[Any], places: Integers, count: int) -> list[Any]:
    """The fields with their groups at ``places`` among ``count``, and the others ``empty``."""
    spread = [np.full((count, *np.shape(nothing)), nothing, dtype=np.float64) for nothing in empty]
    for whole, field in zip(spread, fields, strict=True):
        whole[places] = field
    return spread
