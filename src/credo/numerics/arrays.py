"""Names for the array types, and the arguments that every feature shares."""

import math
from functools import lru_cache
from numbers import Integral, Real
from statistics import NormalDist
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from credo.errors import CredoError, ParameterError

Floats: TypeAlias = NDArray[np.float64]
Integers: TypeAlias = NDArray[np.integer[Any]]
Flags: TypeAlias = NDArray[np.bool_]
Seed: TypeAlias = "int | np.random.Generator | None"


def generator(rng: Seed) -> "np.random.Generator":
    """The generator that an ``rng=`` argument stands for."""
    return np.random.default_rng(checked_seed(rng))


def checked_seed(rng: Seed) -> Seed:
    """An ``rng=`` argument, for work that may turn out to draw nothing."""
    if rng is None or isinstance(rng, np.random.Generator):
        return rng
    return whole_number("rng", rng, least=0)


def whole_number(name: str, value: object, least: int = 1) -> int:
    """Check an argument that counts something."""
    if isinstance(value, bool) or not isinstance(value, int | Integral) or int(value) < least:
        raise ParameterError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    return int(value)


def in_base(nats: Any, base: float) -> Any:
    """An amount of information in other units: bits, for a ``base`` of 2."""
    if not (isinstance(base, int | float) and 1 < base < np.inf):
        raise ParameterError(f"base must be a number above 1, such as 2 for bits, not {base!r}.")
    return nats / float(np.log(base))


def tails(prob: object) -> tuple[float, float]:
    """The quantile levels of the equal-tailed interval that holds ``prob``."""
    if not isinstance(prob, float | Real) or not 0 < float(prob) < 1:
        raise ParameterError(f"prob must lie between 0 and 1, such as 0.95, not {prob!r}.")
    return (1 - float(prob)) / 2, (1 + float(prob)) / 2


def frozen(array: NDArray[Any]) -> NDArray[Any]:
    """A read-only view, for what an immutable object hands out."""
    view = array.view()
    view.setflags(write=False)
    return view


def as_numbers(what: str, value: object, error: type[CredoError] = ParameterError) -> Floats:
    """``value`` as an array of doubles, or an error that says ``what`` should be numbers."""
    if type(value) is np.ndarray and value.dtype == np.float64:
        return value
    try:
        array = np.asarray(value)
        # A mask, and pandas' NA, say "missing" without being NaN.
        if array.dtype.kind == "O" and hasattr(value, "isna"):
            array = np.where(value.isna(), math.nan, array)
        elif hasattr(value, "filled") and hasattr(value, "mask"):
            array = np.where(value.mask, math.nan, array)
        if array.dtype.kind in "biuf" or (array.dtype.kind == "O" and value is not None):
            return np.asarray(array, dtype=np.float64)
    except (TypeError, ValueError, OverflowError):
        pass
    raise error(f"{what} must be a number or an array of numbers, not {brief(value)}.")


def evenly_spaced(count: int, length: int) -> NDArray[np.intp]:
    """So many positions among ``length``, from the first.

    >>> evenly_spaced(4, 10)
    array([0, 2, 5, 7])
    """
    return np.arange(count) * length // count


def brief(value: object) -> str:
    """A value, short enough for a message."""
    text = " ".join(repr(value).split())
    return text if len(text) <= 60 else f"{text[:57]}..."


def first_fault(values: Floats, allowed: Flags) -> str:
    """The first value that is not allowed and, in an array, its position."""
    place = tuple(map(int, np.unravel_index(np.argmin(allowed), np.shape(allowed))))
    value = f"{np.broadcast_to(values, np.shape(allowed))[place]:.15g}"
    return f"{value} at position {place[0] if len(place) == 1 else place}" if place else value


@lru_cache(8)
def normal_scores(count: int) -> Floats:
    """Evenly spaced quantiles of a standard normal."""
    return frozen(np.array([NormalDist().inv_cdf((k + 0.5) / count) for k in range(count)]))
