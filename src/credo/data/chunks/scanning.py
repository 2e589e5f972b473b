"""A table that stays outside memory, of which a job reads only the columns that it uses."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import copy
from functools import cache, partial
from typing import Self, TypeVar

from credo.data.chunks.base import Chunks
from credo.data.parsing.profile import ColumnProfile, merge_profiles
from credo.data.table import Table

U = TypeVar("U")

Reader = Callable[[Sequence[str], Callable[[Table], Table]], Chunks[Table]]
"""Gives the chunks of some columns, each of which is passed through a function as it is read."""


class Scanned(Chunks[Table]):
    """The columns in ``texts`` are read by the evidence of every chunk.

    That evidence takes a pass, which is made once, when the first of them is needed.
    """

    in_memory = False

    def __init__(
        self, read: Reader, names: Sequence[str], texts: Iterable[str], on_cluster: bool = False
    ) -> None:
        super().__init__((), names)
        self._read, self._texts, self.on_cluster = read, tuple(texts), on_cluster
        self._evidence = cache(partial(_evidence, read, self._texts))

    def only(self, names: Iterable[str]) -> Self:
        own = set(map(self.find, names))
        if not own or None in own:  # The error for an unknown name lists all the others.
            return self
        narrow = copy(self)
        narrow.names = tuple(name for name in self.names if name in own)
        return narrow

    def map(self, work: Callable[[Table], U]) -> Chunks[U]:
        return self._read(self.names, self._judge()).map(work)

    def each(self, work: Callable[[Table], U]) -> Iterator[U]:
        return self._read(self.names, self._judge()).each(work)

    def _judge(self) -> Callable[[Table], Table]:
        if set(self._texts).isdisjoint(self.names):
            return _as_it_is
        return partial(Table.judged_as, whole=self._evidence())


def _as_it_is(table: Table) -> Table:
    return table


def _evidence(read: Reader, texts: Sequence[str]) -> dict[str, ColumnProfile]:
    return read(texts, _as_it_is).reduce(Table.profiles, merge_profiles)
