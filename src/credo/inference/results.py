"""What the results of every fit have in common."""

import math
from collections.abc import Mapping
from typing import Any, NoReturn, TypeVar

import numpy as np

from credo.errors import DataError, ParameterError, quoted, suggestion
from credo.inference.diagnostics.ranks import at_ranks
from credo.numerics.arrays import Floats, as_numbers, tails

METHODS = {"posterior": "posterior", "map": "posterior mode", "mle": "maximum likelihood"}
"""Each method's keyword, and its name in a summary."""

_SYNONYMS = {"estimate": "mean", "mean": "estimate", "sd": "se", "se": "sd"}

Value = TypeVar("Value")


class ByName(dict[str, Value]):
    """A dict that cannot be changed."""

    def _refuse(self, *arguments: Any, **keywords: Any) -> NoReturn:
        raise TypeError("A fit does not change. Copy this with dict(...) first.")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return ByName, (dict(self),)


def column(columns: Mapping[str, Any], name: str) -> np.ndarray:
    """One of a result's columns, where "estimate" and "sd" work under every method."""
    for key in (name, _SYNONYMS.get(name, name)):
        if key in columns:
            return np.array(columns[key])
    raise ParameterError(f"There is no column {quoted([name])}. {suggestion(name, columns)}")


def mean_and_sd(draws: Floats) -> tuple[Floats, Floats]:
    """The moments of each row, in any units, and exact where a row does not vary."""
    means, sds = draws[:, 0].copy(), np.zeros(len(draws))
    for start in range(0, len(draws), 256):
        with np.errstate(invalid="ignore"):
            block = draws[start : start + 256] - means[start : start + 256, None]
            reach = np.nan_to_num(abs(block).max(axis=1))
        varies = start + np.flatnonzero(reach)
        block = block[reach > 0] / reach[reach > 0, None]
        means[varies] += block.mean(axis=1) * reach[reach > 0]
        sds[varies] = block.std(axis=1, ddof=1) * reach[reach > 0]
    return means, sds


def quantiles(draws: Floats, levels: Floats) -> Floats:
    """NumPy's quantiles over the last axis, which may be reordered in place."""
    places = np.ravel(levels) * (draws.shape[-1] - 1)
    below, above = at_ranks(draws.reshape(-1, draws.shape[-1]), places.astype(np.intp)).T
    values: Floats = below + (above - below) * (places % 1)[:, None]
    return values.reshape((*np.shape(levels), *draws.shape[:-1]))


def hdi(draws: object, prob: float = 0.95) -> tuple[float, float]:
    """The ends of the shortest interval that holds ``prob`` of some draws.

    >>> hdi([0, 10, 11, 12, 30], 0.6)
    (10.0, 12.0)
    """
    values = np.sort(as_numbers("draws", draws, DataError), axis=None)
    if not len(values) or not np.isfinite(values).all():
        raise DataError("hdi needs some draws, all of them finite.")
    count = max(math.ceil((1 - 2 * tails(prob)[0]) * len(values) - 1e-9), 1)
    first = (values[count - 1 :] - values[: len(values) - count + 1]).argmin()
    return float(values[first]), float(values[first + count - 1])
