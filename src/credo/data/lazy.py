"""Polars LazyFrames."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import polars as pl

from credo.data import streaming
from credo.data.chunks import Chunks
from credo.data.frames import PolarsFrame
from credo.data.places import Places, Run
from credo.data.streaming import Streamed, read_ahead
from credo.data.table import Table
from credo.data.unpacking import scratch_path
from credo.errors import DataError

T = TypeVar("T")


class _HeldQuery(Chunks[T]):
    def answer(self, work: Callable[[T], Any]) -> pl.LazyFrame:
        frame: pl.DataFrame = super().answer(work)
        return frame.lazy()


class _StreamedQuery(Streamed[T]):
    def answer(self, work: Callable[[T], Any]) -> pl.LazyFrame:
        self.write(work, path := scratch_path().with_suffix(".parquet"))
        return pl.scan_parquet(path, glob=False, hive_partitioning=False)


def collected(query: pl.LazyFrame) -> pl.DataFrame:
    """All the rows of a query."""
    with _reporting():
        return query.collect()


def chunks_of_query(query: pl.LazyFrame) -> Chunks[Table]:
    """The rows of a query, which runs again on each pass unless they fit in memory."""
    head = collected(query.head(1000))
    row_bytes = max(head.estimated_size() / max(head.height, 1), 8 * head.width)
    rows = head.height if head.height < 1000 else collected(query.select(pl.len())).item()
    if rows * row_bytes <= streaming.MEMORY_BYTES:
        return _HeldQuery([Table(PolarsFrame(collected(query)))], head.columns)
    step = streaming.chunk_rows(row_bytes)
    parts = [_Slice(query, start, step) for start in range(0, rows, step)]
    source = partial(read_ahead, parts) if _seeks(query) else partial(_batches, query, step)
    chunks = _StreamedQuery(source, len(parts), head.columns)
    return chunks.judged() if pl.String in head.dtypes else chunks


def _seeks(query: pl.LazyFrame) -> bool:
    """Whether a slice of the query reads only its own rows of Parquet.

    Slices then need less than half the memory of batches, for which Polars reads far ahead.
    """
    plan = query.slice(1, 1).explain()
    sliced = plan.count("SCAN") == plan.count("SLICE") == 1 and "SLICE: Positive" in plan
    return sliced and "Parquet SCAN" in plan and "SELECTION" not in plan


@dataclass(frozen=True)
class _Slice:
    query: pl.LazyFrame
    start: int
    rows: int

    def load(self, wanted: set[str]) -> Table:
        return _numbered(collected(self.query.slice(self.start, self.rows)), self.start)


def _numbered(frame: pl.DataFrame, before: int) -> Table:
    return Table(PolarsFrame(frame), Places((Run(before=before),)))


def _batches(query: pl.LazyFrame, step: int) -> Iterator[Table]:
    before = 0
    with _reporting():
        for batch in query.collect_batches(chunk_size=step, engine="streaming"):
            yield _numbered(batch, before)
            before += batch.height


@contextmanager
def _reporting() -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        cause = str(error).partition("\n")[0][:300]
        raise DataError(
            f"Polars cannot run the LazyFrame's query: {cause}. If it scans files, give their path "
            "instead, and Credo will name the one at fault."
        ) from error
