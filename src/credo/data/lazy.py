"""Polars LazyFrames."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

import polars as pl

from credo.data import streaming
from credo.data.chunks import Chunks
from credo.data.frames import PolarsFrame
from credo.data.places import Places, Run
from credo.data.streaming import Streamed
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
    chunks = _StreamedQuery(partial(_batches, query, step), -(-rows // step), head.columns)
    return chunks.judged() if pl.String in head.dtypes else chunks


def _batches(query: pl.LazyFrame, step: int) -> Iterator[Table]:
    before = 0
    with _reporting():
        for batch in query.collect_batches(chunk_size=step, engine="streaming"):
            yield Table(PolarsFrame(batch), Places((Run(before=before),)))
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
