"""Chunks that this machine reads afresh on each pass."""

import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from types import FunctionType
from typing import Any, Generic, TypeVar

from credo.data.chunks.base import Chunks
from credo.data.frames import Frame
from credo.data.table import Table

T = TypeVar("T")
U = TypeVar("U")

MEMORY_BYTES = 256 << 20
"""Data up to this size is held in memory, and so are the results of a map."""

CHUNK_BYTES = 48 << 20


Loader = Callable[[Sequence[str]], Table]
"""Reads some columns of a piece of a table, in any process."""


class Streamed(Chunks[T]):
    """``count`` chunks, which each call of ``source`` yields again."""

    in_memory = False

    def __init__(self, source: Callable[[], Iterable[T]], count: int, names: Sequence[str]) -> None:
        super().__init__((), names)
        self._source, self._count = source, count

    def each(self, work: Callable[[T], U]) -> Iterator[U]:
        return map(work, self._source())

    def map(self, work: Callable[[T], U]) -> Chunks[U]:
        return Streamed(_Keeping(partial(self.each, work), self._count), self._count, self.names)


def stream_parts(
    loaders: Sequence[Loader], names: Sequence[str], prepare: Callable[[Table], Table]
) -> Streamed[Table]:
    """Some columns of the pieces of a table, as a ``Reader`` gives them."""
    loads = [partial(load, names) for load in loaders]
    return Streamed(lambda: map(prepare, read_ahead(loads)), len(loads), names)


class _Keeping(Generic[T]):
    """A source that keeps what its first whole pass yields, if that fits."""

    def __init__(self, source: Callable[[], Iterable[T]], count: int) -> None:
        self._source, self._count = source, count
        self._kept: list[T] | None = None
        self._fits = True

    def __call__(self) -> Iterator[T]:
        if self._kept is not None:
            yield from self._kept
            return
        items, size = [], 0
        for item in self._source():
            if self._fits:
                items.append(item)
                cells, rest = weigh(item)
                size += 16 * cells + rest  # A cell, and what it will be converted to.
                self._fits = size * self._count <= MEMORY_BYTES * len(items)
            if not self._fits:
                items.clear()
            yield item
            del item  # Let it go before the next is made.
        if self._fits:
            self._kept = items


def weigh(item: object) -> tuple[int, int]:
    """The cells of the frames in an object, read yet or not, and the bytes of all else in it."""
    (scales := _Scales()).dump(item)
    scales.clear_memo()  # It would hold the item until the next collection of cycles.
    return sum(scales.cells.values()), scales.size


class _Scales(pickle.Pickler):
    """Pickle finds every array in an object, and hands them over without copying."""

    def __init__(self) -> None:
        super().__init__(self, protocol=5, buffer_callback=self.write)
        self.size = 0
        self.cells: dict[int, int] = {}

    def write(self, data: Any) -> None:
        self.size += memoryview(data).nbytes

    def reducer_override(self, item: object) -> Any:
        """A local function has no name to be pickled by, and weighs what it closes over."""
        if not (isinstance(item, FunctionType) and "<" in item.__qualname__):
            return NotImplemented
        return tuple, ([cell.cell_contents for cell in item.__closure__ or ()],)

    def persistent_id(self, item: object) -> int | None:
        if not isinstance(item, Frame):
            return None
        self.cells[id(item)] = item.rows * len(item.names)
        return 0


def read_ahead(loads: Sequence[Callable[[], T]]) -> Iterator[T]:
    """Load each part while the one before is worked on."""
    with ThreadPoolExecutor(1, "credo-reader") as reader:
        waiting = [reader.submit(loads[0])]
        for load in loads[1:]:
            waiting.append(reader.submit(load))
            yield waiting.pop(0).result()
        yield waiting.pop().result()


def chunk_rows(row_bytes: float) -> int:
    """The rows in a chunk: a power of two, as Parquet's row groups tend to be."""
    return 1 << max(int(CHUNK_BYTES / max(row_bytes, 48)).bit_length() - 1, 0)
