"""Data that is mapped and reduced a chunk at a time, in a fixed order."""

from collections.abc import Callable
from functools import reduce
from typing import Any, Generic, TypeVar

from credo.data.table import Table, as_table

T = TypeVar("T")
U = TypeVar("U")


class Chunks(Generic[T]):
    """Chunks of a table, or of what has been made from them."""

    in_memory = True

    def __init__(self, items: list[T], names: tuple[str, ...]) -> None:
        self._items, self.names = items, names

    def map(self, work: Callable[[T], U]) -> "Chunks[U]":
        """Apply ``work`` to each chunk."""
        return Chunks([work(item) for item in self._items], self.names)

    def reduce(self, work: Callable[[T], U], merge: Callable[[U, U], U]) -> U:
        """Apply ``work`` to each chunk, and merge the results in order."""
        return reduce(merge, map(work, self._items))


def as_chunks(data: Any) -> Chunks[Table]:
    """The chunks that a ``data`` argument stands for."""
    if isinstance(data, Chunks):
        return data
    table = as_table(data)
    return Chunks([table], table.names)
