"""The names of groups, and statistics that have one entry for each."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from credo.data.columns import label_of
from credo.errors import ParameterError, quoted, suggestion
from credo.numerics.arrays import Floats, Integers
from credo.statistics.batch import Keys
from credo.statistics.reading import WHOLE_NUMBER

_MOST_SUGGESTIONS = 1000


def checked_keys(names: Keys | list[str]) -> Keys:
    """The keys in a saved file."""
    keys = (
        names if isinstance(names, np.ndarray) else np.array([*map(str, names)], dtype=np.object_)
    )
    if keys.ndim != 1 or keys.dtype.kind not in "iO" or not np.less(keys[:-1], keys[1:]).all():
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
    label = label_of(name)
    if keys.dtype.kind == "O" or WHOLE_NUMBER.fullmatch(label):
        key = label if keys.dtype.kind == "O" else int(label)
        if (at := int(np.searchsorted(keys, key))) < len(keys) and keys[at] == key:
            return at
    hint = suggestion(label, keys.tolist()) if len(keys) <= _MOST_SUGGESTIONS else ""
    raise ParameterError(f"There is no {what} {quoted([label])}. {hint}".strip())


def placed(
    fields: Sequence[ArrayLike], empty: Sequence[ArrayLike], places: Integers, count: int
) -> list[Floats]:
    """The fields with their groups at ``places`` among ``count``, and the others ``empty``."""
    spread = [np.full((count, *np.shape(nothing)), nothing, dtype=np.float64) for nothing in empty]
    for whole, field in zip(spread, fields, strict=True):
        whole[places] = field
    return spread
