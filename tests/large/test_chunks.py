"""Files, queries and Dask frames give the rows that the table in memory has."""

import gzip
import operator
import os
import time

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from distributed import Client

from credo import DataError, ParameterError, read_table
from credo.data.chunks import streaming
from credo.data.io import blocks
from credo.data.read import as_chunks, scan_table
from credo.data.table import as_table

ROWS = 300
FRAME = pl.DataFrame(
    {
        "x": np.random.default_rng(0).normal(size=ROWS),
        # Alone, the first rows would be numbers, and have another spelling of yes.
        "g": ["1"] * 100 + ['a "quoted",\nbroken cell'] * 199 + ["last"],
        "ok": ["YES"] * 100 + ["yes", "no"] * 100,
    }
)


def rows_of(table):
    g, ok = table.column("g"), table.column("ok")
    levels = [[column.levels[code] for code in column.codes] for column in (g, ok)]
    return list(zip(table.column("x").values.tolist(), *levels, strict=True))


def doubled(table):
    return table.answer({"twice": 2 * table.column("x").values}, keep=True)


EXPECTED = rows_of(as_table(FRAME))


@pytest.fixture(autouse=True)
def _little_memory(monkeypatch):
    monkeypatch.setattr(streaming, "MEMORY_BYTES", 2000)
    monkeypatch.setattr(streaming, "CHUNK_BYTES", 48 * 64)
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 2000)


def folder_of(folder, suffix, frames=(FRAME[:0], FRAME[:1], FRAME[1:299], FRAME[299:])):
    folder.mkdir()
    for number, frame in enumerate(frames, 8):
        getattr(frame, f"write_{suffix}")(folder / f"part-{number}.{suffix}")
    (folder / "_SUCCESS").touch()
    return folder


def file_of(path, content):
    path.write_bytes(content)
    return path


SOURCES = {
    "CSV": lambda at: file_of(at, ("Title\n\n" + FRAME.write_csv() + "\n\n").encode()),
    "gzipped UTF-16": lambda at: file_of(at, gzip.compress(FRAME.write_csv().encode("utf-16"))),
    "Parquet": lambda at: FRAME.write_parquet(at) or at,
    "folder of CSV": lambda at: folder_of(at, "csv"),
    "pattern of Parquet": lambda at: f"{folder_of(at, 'parquet')}/*.parquet",
    "LazyFrame": lambda at: FRAME.lazy(),
    "LazyFrame of Parquet": lambda at: FRAME.write_parquet(at) or pl.scan_parquet(at),
    "Dask": lambda at: dd.from_pandas(FRAME.to_pandas(), npartitions=4),
}


@pytest.mark.parametrize("source", SOURCES)
def test_every_source_streams_the_same_rows(tmp_path, source):
    data = SOURCES[source](tmp_path / "data")
    chunks = as_chunks(data)
    assert not chunks.in_memory
    assert chunks.names == ("x", "g", "ok")
    assert len(list(chunks.each(rows_of))) > 3
    assert chunks.map(rows_of).reduce(list, operator.add) == EXPECTED
    assert rows_of(chunks.to_table()) == rows_of(as_table(data)) == EXPECTED
    answer = chunks.answer(doubled)
    assert isinstance(answer, type(data) if source.startswith(("Lazy", "Dask")) else pl.DataFrame)
    chunks.write(doubled, path := tmp_path / "out.parquet")
    for table in (as_table(answer), read_table(path)):
        assert rows_of(table) == EXPECTED
        assert table.column("twice").values.tolist() == (2 * FRAME["x"]).to_list()


def test_small_data_and_small_results_are_kept(tmp_path):
    FRAME[:5].write_parquet(small := tmp_path / "small.parquet")
    assert as_chunks(small).in_memory
    assert as_chunks(FRAME[:5].lazy()).in_memory
    FRAME.write_parquet(large := tmp_path / "large.parquet")
    for size, passes in [(1, 1), (1000, 2)]:
        calls = []
        mapped = as_chunks(large).map(lambda _, n=size, calls=calls: calls.append(1) or np.ones(n))
        assert mapped.reduce(len, operator.add) == mapped.reduce(len, operator.add) == 5 * size
        assert len(calls) == 5 * passes


def test_tables_that_have_not_read_their_columns_yet_are_not_kept(tmp_path):
    pl.DataFrame({"x": np.zeros(1000)}).write_parquet(path := tmp_path / "large.parquet")
    tables = as_chunks(path).map(as_table)
    first = list(tables.each(as_table))
    assert next(tables.each(as_table)) is not first[0]


def test_rules_hold_over_all_chunks(tmp_path):
    lines = [
        "x,sex,day,n",
        *[f"{k}.5,Male,01/02/2024,{k}" for k in range(400)],
        "oops,male,31/01/2024,",
    ]
    chunks = as_chunks(file_of(tmp_path / "t.csv", "\n".join(lines).encode()))
    first = next(chunks.each(lambda table: table))
    assert first.rows < 400
    assert first.column("day").values[0] == np.datetime64("2024-02-01").astype(int)
    with pytest.raises(DataError, match=r'"oops" in line 402 of ".*t\.csv"'):
        first.column("x")
    with pytest.raises(DataError, match="letter case"):
        first.column("sex")


def test_a_query_in_no_fixed_order_gives_each_row_once(tmp_path):
    FRAME.write_parquet(path := tmp_path / "t.parquet")
    query = pl.scan_parquet(path).head(250).unique()
    assert sorted(as_chunks(query).reduce(rows_of, operator.add)) == sorted(EXPECTED[:250])


@pytest.mark.parametrize("source", SOURCES)
def test_only_the_columns_in_use_are_held(tmp_path, source):
    chunks = as_chunks(SOURCES[source](tmp_path / "data"))
    assert set(chunks.only(["OK", "x"]).each(operator.attrgetter("names"))) == {("x", "ok")}
    assert chunks.only(["x", "absent"]).names == chunks.names


def test_folders_name_columns(tmp_path):
    FRAME.write_parquet(tmp_path / "data", partition_by="ok")
    for file in tmp_path.rglob("*.parquet"):
        pl.read_parquet(file, hive_partitioning=False).drop("ok").write_parquet(tmp_path / "new")
        (tmp_path / "new").replace(file)
    assert sorted(as_chunks(tmp_path / "data").reduce(rows_of, operator.add)) == sorted(EXPECTED)


@pytest.mark.parametrize("reader", [as_chunks, as_table])
def test_bad_parts_are_named(tmp_path, reader):
    typed = folder_of(tmp_path / "a", "parquet", [FRAME, FRAME.cast({"x": str})])
    with pytest.raises(DataError, match=r'"x" is of type Float64.*String in ".*part-9\.parquet"'):
        reader(typed)
    with pytest.raises(DataError, match=r'"g" in .*, but not in ".*part-9\.csv"'):
        as_table(reader(folder_of(tmp_path / "b", "csv", [FRAME, FRAME.drop("g")])))
    file_of(part := typed / "part-9.parquet", part.read_bytes()[:100])
    with pytest.raises(DataError, match=r'part-9\.parquet" is damaged'):
        reader(typed)
    sound = (typed / "part-8.parquet").read_bytes()
    file_of(part, sound[:4] + bytes(200) + sound[204:])
    with pytest.raises(DataError, match=r'part-9\.parquet" is damaged.* column "x"'):
        as_chunks(reader(typed)).reduce(rows_of, operator.add)


def test_bad_partitions_are_named():
    sound = pd.DataFrame({"x": [1.0]})
    with dask.config.set({"dataframe.convert-string": False}):
        mixed = dd.from_map(
            lambda frame: frame, [sound, sound.astype(str)], meta=sound, enforce_metadata=False
        )
    with pytest.raises(DataError, match=r'"x" is of type float64.*in partition 1'):
        as_chunks(mixed).reduce(lambda table: table.rows, operator.add)


def test_workers_read_files_for_themselves(cluster, tmp_path):
    folder = folder_of(tmp_path / "data", "parquet")
    chunks = scan_table(folder, scheduler=cluster.scheduler_address)
    assert os.getpid() not in chunks.each(lambda _: os.getpid())
    columns = chunks.map(lambda table: table.column("x").values.tolist())
    assert columns.reduce(list, operator.add) == FRAME["x"].to_list()
    with pytest.raises(DataError, match="no column"):
        chunks.reduce(operator.methodcaller("column", "absent"), max)
    with pytest.raises(ParameterError, match="No Dask scheduler"):
        scan_table(folder, scheduler="nonsense://127.0.0.1")


def test_a_worker_that_dies_changes_nothing(cluster, tmp_path):
    def total(values, fuse):
        if values[0] == 8:
            try:
                fuse.unlink()
                os._exit(1)
            except FileNotFoundError:
                pass
        return [values.sum()]

    frame = dd.from_pandas(pd.DataFrame({"x": np.arange(16.0)}), npartitions=8)
    with Client(cluster):
        mapped = as_chunks(frame).map(lambda table: (table.column("x").values, time.time()))
        times = list(mapped.each(operator.itemgetter(1)))
        assert list(mapped.each(operator.itemgetter(1))) == times
        (fuse := tmp_path / "fuse").touch()
        sums = mapped.reduce(lambda pair: total(pair[0], fuse), operator.add)
    assert not fuse.exists()
    assert sums == list(range(1, 32, 4))
