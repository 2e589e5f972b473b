"""Polars LazyFrames."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import polars as pl

from credo.data.chunks import streaming
from credo.data.chunks.base import Chunks
from credo.data.chunks.scanning import Scanned
from credo.data.chunks.streaming import Streamed
from credo.data.frames import Frame, Origin
from credo.data.io.parquet import collected, running_query
from credo.data.io.unpacking import scratch_path
from credo.data.table import Table, as_table


class _HeldQuery(Chunks[Table]):
    def answer(self, work: Callable[[Table], object]) -> pl.LazyFrame:
        frame: pl.DataFrame = super().answer(work)
        return frame.lazy()


class _ScannedQuery(Scanned):
    def answer(self, work: Callable[[Table], object]) -> pl.LazyFrame:
        self.write(work, path := scratch_path().with_suffix(".parquet"))
        return pl.scan_parquet(path, glob=False, hive_partitioning=False)


def chunks_of_query(query: pl.LazyFrame) -> Chunks[Table]:
    """The rows of a query, which runs again on each pass unless they fit in memory."""
    head = collected(query.head(1000))
    row_bytes = max(head.estimated_size() / max(head.height, 1), 8 * head.width)
    rows = head.height if head.height < 1000 else collected(query.select(pl.len())).item()
    if rows * row_bytes <= streaming.MEMORY_BYTES:
        return _HeldQuery([as_table(query)], head.columns)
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
    return Streamed(lambda: map(prepare, _batches(query, starts.step)), len(starts), names)


def _batches(query: pl.LazyFrame, size: int) -> Iterator[Table]:
    before = 0
    with running_query():
        for batch in query.collect_batches(chunk_size=size, engine="streaming"):
            yield Table(Frame(batch, batch.columns, batch.height, Origin(before=before)))
            before += batch.height
