"""Tables come back in the kind of frame that went in."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import credo

COLUMNS = {"g": list("aabbcc"), "k": [1, 4, 0, 2, 9, 7], "n": [9, 9, 8, 8, 10, 10]}


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table, dict])
def test_every_table_follows_the_data(make, tmp_path):
    data, start = make(COLUMNS), credo.Belief(credo.Binomial, prior=credo.Beta(1, 1))
    grouped = start.update(data, column="k", n="n", by="g")
    start.update(1, n=2, state=(state := tmp_path / "belief.credo"))
    tables = [
        grouped.table(),
        grouped["a"].update(1, n=2).update([0, 1], n=2).table(),
        start.merge(grouped).table(),
        start.update(data, column="k", n="n", state=state).table(),
        credo.ab(data, "k", "g", trials="n").table(),
        credo.shrink(data, "k", trials="n").table(),
        credo.shrink(data, "k", trials="n", by="g").table(),
    ]
    assert {type(table) for table in tables} == {pl.DataFrame if make is dict else type(data)}
    assert np.asarray(tables[0]["group"]).tolist() == ["a", "b", "c"]
    assert np.asarray(tables[0]["mean"]) == pytest.approx([6 / 20, 3 / 18, 17 / 22])


def test_a_pandas_series_counts_as_pandas():
    assert type(credo.Belief(credo.Poisson).update(pd.Series([1, 2])).table()) is pd.DataFrame
