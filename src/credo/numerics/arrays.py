"""Names for the array types, and the arguments that every feature shares."""

from numbers import Integral, Real
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from credo.errors import ParameterError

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
