"""Moving lanes to and from memory. Most of these exist only inside compiled loops.

Lanes are ``WIDTH`` floats (single or double) that arithmetic, comparisons and the primitives
treat at once. Positions count items from the start of a contiguous array, whatever its shape,
and are not checked.
"""

import math
from typing import Any, NoReturn

import numpy as np
from numpy.typing import DTypeLike

from credo.numerics.arrays import Floats
from credo.numerics.primitives import Value

WIDTH = 16


def padded(count: int) -> int:
    """``count``, rounded up to whole lanes."""
    return -(-count // WIDTH) * WIDTH


def aligned_empty(shape: tuple[int, ...], kind: DTypeLike = float) -> Floats:
    """An array that, if large, starts a cache line. Scattered lanes then read a third fewer."""
    if (size := math.prod(shape)) < 2**12:
        return np.empty(shape, kind)
    room = np.empty(size + WIDTH, kind)
    return room[-room.ctypes.data % 64 // room.itemsize :][:size].reshape(shape)


def _compiled_only() -> NoReturn:
    raise TypeError("Lanes exist only inside compiled loops.")


def load(array: Any, position: int) -> Value:
    """Lanes from ``position`` on."""
    _compiled_only()


def load_each(sources: tuple[Any, ...], position: int) -> tuple[Value, ...]:
    """Lanes from each array of a tuple, with each plain number repeated."""
    _compiled_only()


def store(array: Any, position: int, lanes: Value) -> None:
    """Write ``lanes`` from ``position`` on."""
    _compiled_only()


def store_each(arrays: tuple[Any, ...], position: int, results: Value) -> None:
    """Write lanes, or a tuple of them, to as many arrays."""
    _compiled_only()


def spread(number: Any) -> Value:
    """The same number in every lane: single precision for a float32, else double."""
    _compiled_only()


def total(lanes: Value) -> Any:
    """The sum across the lanes, in a fixed order."""
    _compiled_only()


def pointer(address: int, like: Any) -> Any:
    """Treat ``address`` as the start of items of the type of the array ``like``."""
    _compiled_only()


def ahead(array: Any, position: int) -> Any:
    """A pointer to ``position`` in an array or past another pointer. It indexes without checks."""
    _compiled_only()


def aligned(array: Any, position: int) -> Any:
    """Like ``ahead``, but moved on to the next boundary of a cache line, up to 64 bytes."""
    _compiled_only()


def call(address: int, arguments: tuple[Any, ...]) -> None:
    """Call the callback at ``address`` with pointers and integers, whose types are not checked."""
    _compiled_only()


def window(start: Any, stride: int, count: int) -> Any:
    """A list of ``count`` lanes from a pointer on, ``stride`` items apart, to read and assign."""
    _compiled_only()


def broadcast_window(start: Any, stride: int, count: int) -> Any:
    """Like ``window``, to read single numbers, each of which fills all the lanes."""
    _compiled_only()


def to_bits(lanes: Value) -> Value:
    """The bits of doubles, as integers."""
    _compiled_only()


def from_bits(lanes: Value) -> Value:
    """The doubles that have these bits."""
    _compiled_only()
