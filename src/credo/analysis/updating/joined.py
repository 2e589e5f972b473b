"""Several tables' chunks, one after another."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from typing import Any, Self, TypeVar

from credo.data.chunks.base import Chunks

T = TypeVar("T")
U = TypeVar("U")


class Joined(Chunks[T]):
    """The ``parts`` may be of different kinds. ``names`` are columns that they all have."""

    def __init__(self, parts: Sequence[Chunks[T]], names: Sequence[str]) -> None:
        super().__init__((), names)
        self.parts: list[Chunks[T]] = []
        for part in parts:
            self.parts += part.parts if isinstance(part, Joined) else [part]
        self.in_memory = all(part.in_memory for part in self.parts)

    @property
    def kind(self) -> str:
        first: Chunks[Any] = self.parts[0]
        return first.kind

    def only(self, names: Iterable[str]) -> Self:
        names = tuple(names)
        return type(self)([part.only(names) for part in self.parts], self.names)

    def map(self, work: Callable[[T], U]) -> Chunks[U]:
        return Joined([part.map(work) for part in self.parts], self.names)

    def each(self, work: Callable[[T], U]) -> Iterator[U]:
        return chain.from_iterable(part.each(work) for part in self.parts)

    def answer(self, work: Callable[[T], Any]) -> Any:
        import narwhals
        import polars as pl

        frames = [narwhals.from_native(frame, eager_only=True) for frame in self.each(work)]
        if len({frame.implementation for frame in frames}) == 1:
            return narwhals.concat(frames, how="diagonal").to_native()
        return pl.concat([frame.to_polars() for frame in frames], how="diagonal_relaxed")
