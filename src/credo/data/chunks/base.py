"""Data that is mapped and reduced a chunk at a time, in a fixed order."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import reduce
from typing import Any, Generic, Self, TypeVar

from credo.data.columns import find_name
from credo.data.frames import Stack, kind_of
from credo.data.table import Table, as_table
from credo.files import PathLike, protect

T = TypeVar("T")
U = TypeVar("U")


class Chunks(Generic[T]):
    """The chunks of a table, or what has been made from them. There is always at least one.

    Functions that are passed in must be picklable, as they may run on a cluster.
    """

    in_memory = True
    """Whether the data is held in this process. Subclasses stream it, or leave it on a cluster."""

    on_cluster = False
    """Whether ``map`` keeps its results on a cluster's workers."""

    index_names: tuple[str, ...] = ()
    """The columns that were the index of a saved pandas frame, and so are no variables."""

    files: Sequence[PathLike] = ()
    """The files that the rows are read from."""

    def __init__(self, items: Iterable[Any], names: Sequence[str]) -> None:
        self._items, self.names = items, tuple(names)

    @staticmethod
    def of(table: Table) -> "Chunks[Table]":
        """A table in memory, as one chunk."""
        chunks: Chunks[Table] = Chunks([table], table.names)
        chunks.index_names = table.frame.index_names
        return chunks

    def find(self, name: str) -> str | None:
        """The table's own spelling of a column's name, or None if it has no such column."""
        return find_name(name, self.names)

    @property
    def kind(self: "Chunks[Table]") -> str:
        """The library in which tables about these rows are given, for ``frame_like``."""
        return kind_of(next(self.each(as_table)).frame.native) if self.in_memory else "polars"

    def only(self, names: Iterable[str]) -> Self:
        """The same rows, for work that uses just these columns. The others may go unread."""
        return self

    def map(self, work: Callable[[T], U]) -> "Chunks[U]":
        """Apply ``work`` to each chunk: once if the results fit, and otherwise on each pass."""
        return Chunks(list(self.each(work)), self.names)

    def each(self, work: Callable[[T], U]) -> Iterator[U]:
        """Make one pass, and give the result of ``work`` on each chunk in order."""
        return map(work, self._items)

    def reduce(self, work: Callable[[T], U], merge: Callable[[U, U], U]) -> U:
        """Make one pass, and merge the results of ``work`` from first to last."""
        return reduce(merge, self.each(work))

    def answer(self, work: Callable[[T], Any]) -> Any:
        """Stack the frames that ``work`` makes by ``Table.answer``, in the user's kind of frame."""
        first, *others = self.each(work)
        if not others:
            return first
        import polars as pl

        return pl.concat([first, *others], how="vertical_relaxed")

    def write(self, work: Callable[[T], object], path: PathLike | None) -> None:
        """Write those frames to one file, a few at a time, or as CSV to standard output."""
        from credo.data.io.write import write_frames

        protect(self.files, [path] if path else [])
        write_frames(self.each(work), path)

    def to_table(self: "Chunks[Table]") -> Table:
        """All the rows in memory, for work that cannot go a chunk at a time."""
        if self.in_memory and len(tables := list(self.each(as_table))) == 1:
            return tables[0]
        tables = list(self.each(_detached))
        return Table(Stack([table.frame for table in tables]), tables[0].options)


def _detached(table: Table) -> Table:
    return Table(table.frame.only(table.frame.names), table.options)
