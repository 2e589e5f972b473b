"""Polars LazyFrames."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

import polars as pl

from credo.data.chunks import streaming
from credo.data.chunks.base import Chunks
from credo.data.chunks.scanning import Scanned
from credo.data.chunks.streaming import Streamed
from credo.data.frames import PolarsFrame
from credo.data.io.unpacking import scratch_path
from credo.data.places import Places, Run
from credo.data.table import Table
from credo.errors import DataError

T = TypeVar("T")


class _HeldQuery(Chunks[T]):
    def answer(self, work: Callable[[T], Any]) -> pl.LazyFrame:
        frame: pl.DataFrame = super().answer(work)
        return frame.lazy()


class _ScannedQuery(Scanned):
    def answer(self, work: Callable[[Table], Any]) -> pl.LazyFrame:
        self.write(work, path := scratch_path().with_suffix(".parquet"))
        return pl.scan_parquet(path, glob=False, hive_partitioning=False)


def collected(query: pl.LazyFrame) -> pl.DataFrame:
    """All the rows of a query."""
    with _reporting():
        return query.collect(engine="streaming")


def chunks_of_query(query: pl.LazyFrame) -> Chunks[Table]:
    """The rows of a query, which runs again on each pass unless they fit in memory."""
    head = collected(query.head(1000))
    row_bytes = max(head.estimated_size() / max(head.height, 1), 8 * head.width)
    rows = head.height if head.height < 1000 else collected(query.select(pl.len())).item()
    if rows * row_bytes <= streaming.MEMORY_BYTES:
        return _HeldQuery([Table(PolarsFrame(collected(query)))], head.columns)
    starts = range(0, rows, streaming.chunk_rows(row_bytes))
    texts = [name for name, dtype in head.schema.items() if dtype == pl.String]
    return _ScannedQuery(partial(_read, query, head.columns, starts), head.columns, texts)


def _read(
    query: pl.LazyFrame,
    every: list[str],
    starts: range,
    names: Sequence[str],
    prepare: Callable[[Table], Table],
) -> Streamed[Table]:
    # By position, since Polars would take a name such as "*" for a pattern.
    query = query.select(pl.nth([every.index(name) for name in names]))
    source = partial(_slices if _seeks(query) else _batches, query, starts)
    return Streamed(lambda: map(prepare, source()), len(starts), names)


def _seeks(query: pl.LazyFrame) -> bool:
    """Whether a slice of the query reads only its own rows of Parquet, which are in a fixed order.

    Slices then need less than half the memory of batches, for which Polars reads far ahead.
    """
    plan = query.slice(7, 3).explain()
    sliced = plan.count("SCAN") == plan.count("SLICE") == 1 and "offset: 7, len: 3 " in plan
    return sliced and "Parquet SCAN" in plan and "SELECTION" not in plan


def _slices(query: pl.LazyFrame, starts: range) -> Iterator[Table]:
    loads = [partial(collected, query.slice(start, starts.step)) for start in starts]
    return map(_numbered, streaming.read_ahead(loads), starts)


def _numbered(frame: pl.DataFrame, before: int) -> Table:
    return Table(PolarsFrame(frame), Places((Run(before=before),)))


def _batches(query: pl.LazyFrame, starts: range) -> Iterator[Table]:
    before = 0
    with _reporting():
        for batch in query.collect_batches(chunk_size=starts.step, engine="streaming"):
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
