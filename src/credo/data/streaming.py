"""Chunks that this machine reads afresh on each pass."""

import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, Protocol, TypeVar

from credo.data.chunks import Chunks
from credo.data.frames import Frame
from credo.data.stacking import merge_surveys
from credo.data.table import Table

T = TypeVar("T")
U = TypeVar("U")

MEMORY_BYTES = 256 << 20
"""Data up to this size is held in memory, and so are the results of a map."""

CHUNK_BYTES = 48 << 20


class Part(Protocol):
    """A piece of a table that can be read by itself, in any process."""

    def load(self, wanted: set[str]) -> Table:
        """Read it. ``wanted`` gathers the columns that this pass has needed so far."""


class Streamed(Chunks[T]):
    """``count`` chunks, which each call of ``source`` yields again."""

    in_memory = False

    def __init__(self, source: Callable[[], Iterable[T]], count: int, names: Sequence[str]) -> None:
        super().__init__((), names)
        self._source, self._count = source, count

    def each(self, work: Callable[[T], U]) -> Iterator[U]:
        return map(work, self._source())

    def map(self, work: Callable[[T], U]) -> Chunks[U]:
        return self._like(_Keeping(partial(self.each, work), self._count))

    def judged(self: "Streamed[Table]") -> "Streamed[Table]":
        """The same chunks, whose text columns are read by the evidence of them all."""
        whole = self.reduce(Table.surveys, merge_surveys)
        return self._like(partial(self.each, partial(Table.judged_as, whole=whole)))

    def _like(self, source: Callable[[], Iterable[Any]]) -> "Streamed[Any]":
        return type(self)(source, self._count, self.names)


class _Keeping:
    """A source that keeps what its first whole pass yields, if that fits."""

    def __init__(self, source: Callable[[], Iterable[Any]], count: int) -> None:
        self._source, self._count = source, count
        self._kept: list[Any] | None = None
        self._fits = True

    def __call__(self) -> Iterator[Any]:
        if self._kept is not None:
            yield from self._kept
            return
        items, scales = [], _Scales()
        for item in self._source():
            if self._fits:
                items.append(item)
                scales.dump(item)
                scales.clear_memo()
                self._fits = scales.size * self._count <= MEMORY_BYTES * len(items)
            if not self._fits:
                items.clear()
            yield item
            del item  # Let it go before the next is made.
        if self._fits:
            self._kept = items


class _Scales(pickle.Pickler):
    """Weighs an object. Pickle finds every array in it, and hands them over without copying."""

    size = 0

    def __init__(self) -> None:
        super().__init__(self, protocol=5, buffer_callback=self.write)

    def write(self, data: Any) -> None:
        self.size += memoryview(data).nbytes

    def persistent_id(self, item: object) -> int | None:
        if not isinstance(item, Frame):
            return None
        # A frame may read its columns later, so it counts as if it had them all.
        self.size += 16 * item.rows * len(item.names)
        return 0


def read_ahead(parts: Sequence[Part]) -> Iterator[Table]:
    """Read each part while the one before is worked on."""
    wanted: set[str] = set()
    with ThreadPoolExecutor(1, "credo-reader") as reader:
        waiting = [reader.submit(parts[0].load, wanted)]
        for part in parts[1:]:
            waiting.append(reader.submit(part.load, wanted))
            yield waiting.pop(0).result()
        yield waiting.pop().result()


def chunk_rows(row_bytes: float) -> int:
    """The rows in a chunk: a power of two, as Parquet's row groups tend to be."""
    return 1 << max(int(CHUNK_BYTES / max(row_bytes, 48)).bit_length() - 1, 0)
