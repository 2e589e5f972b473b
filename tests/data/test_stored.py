"""Frames, Parquet files and workbooks give what was put in them, whatever happens to them later."""

import io
import json
import os
from datetime import timedelta

import dask.dataframe as dd
import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xlsxwriter

import credo
from credo import DataError, LimitError, ParameterError, read_table
from credo.data.chunks import streaming
from credo.data.io.write import write_table
from credo.data.read import as_chunks
from credo.data.table import as_table

X = np.random.default_rng(0).normal(size=60)
DATA = {"x": X, "y": X + np.sin(np.arange(60))}


def shuffle(data):
    if isinstance(data, pd.DataFrame):
        data.index = data.index[::-1]
        data.iloc[0, 0] = 99
    elif isinstance(data, pl.DataFrame):
        data[0, "x"] = 99
        data.drop_in_place("y")
    else:
        data["x"][0] = 99


@pytest.mark.parametrize(
    "make",
    [
        pd.DataFrame,
        pl.DataFrame,
        lambda data: {name: values.copy() for name, values in data.items()},
        lambda data: {name: values.tolist() for name, values in data.items()},
        lambda data: {name: pd.Series(values) for name, values in data.items()},
        lambda data: pd.DataFrame(data).to_records(index=False),
    ],
)
def test_a_fit_does_not_follow_later_edits(make):
    given = make(DATA)
    edited, untouched = (credo.regress("y ~ x", data, method="mle") for data in (given, make(DATA)))
    shuffle(given)
    assert edited.predict(keep=True).equals(untouched.predict(keep=True))


def test_series_are_not_paired_by_position_against_their_indexes():
    frame = pd.DataFrame(DATA)
    with pytest.raises(DataError, match='"y" and "x" have different indexes'):
        credo.regress("y ~ x", {"y": frame.y.sort_values(), "x": frame.x})
    assert as_table({"y": frame.y, "x": frame.x, "z": X}).rows == 60


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_predictions_line_up_with_a_dask_frame_whose_labels_repeat(tmp_path, kind):
    frame = pd.DataFrame(DATA).assign(unused="text")
    for k in range(4):
        getattr(frame[15 * k : 15 * k + 15], f"to_{kind}")(tmp_path / f"{k}.{kind}", index=False)
    parts, fit = (
        getattr(dd, f"read_{kind}")(f"{tmp_path}/*.{kind}"),
        credo.regress("y ~ x", frame, method="mle"),
    )
    for rows in (parts, parts[parts.x > 0]):
        found = rows.assign(m=fit.predict(rows)["mean"]).compute()
        np.testing.assert_allclose(found["m"], fit.coef["Intercept"] + fit.coef["x"] * found["x"])


CATEGORIES = pd.DataFrame(
    {
        "grade": pd.Categorical([10, 2, None, 10], ordered=True),
        "size": pd.Categorical(["m", "s", "s", None], ["s", "m", "l"]),
        "rank": pd.Categorical(["low", "high", "low", "low"], ["low", "high"], ordered=True),
    },
    index=[7, 3, 9, 4],
)


@pytest.mark.parametrize("route", ["Arrow", "pandas", "Dask", "streamed"])
def test_categories_are_those_of_the_frame_that_was_saved(tmp_path, monkeypatch, route):
    data = pa.table(CATEGORIES) if route == "Arrow" else tmp_path / "saved"
    if route == "pandas":
        CATEGORIES.to_parquet(data, row_group_size=2)
    elif route != "Arrow":
        dd.from_pandas(CATEGORIES, npartitions=2, sort=False).to_parquet(data)
    monkeypatch.setattr(streaming, "MEMORY_BYTES", 10 if route == "streamed" else 10**6)
    chunks = as_chunks(data)
    assert set(chunks.names) - set(chunks.index_names) == set(CATEGORIES)
    for name in CATEGORIES:
        found, saved = (as_table(each).column(name) for each in (chunks, CATEGORIES))
        assert (found.levels, found.ordered) == (saved.levels, saved.ordered)
        assert found.codes.tolist() == saved.codes.tolist()


def test_a_named_index_can_still_be_used(tmp_path):
    pd.DataFrame(DATA, index=pd.Index(X**2, name="id")).to_parquet(path := tmp_path / "t.parquet")
    assert as_chunks(path).index_names == ("id",)
    assert list(credo.regress("y ~ .", path, method="mle").coef) == ["Intercept", "x", "sigma"]
    assert "id" in credo.regress("y ~ id", path, method="mle").coef


@pytest.mark.parametrize("log", ["_delta_log/0.json", "metadata/v1.metadata.json"])
@pytest.mark.parametrize("given", ["", "/year=1", "/**/*.parquet"])
def test_a_folder_that_keeps_earlier_versions_is_refused(tmp_path, log, given):
    for file in (tmp_path / log, tmp_path / "year=1/old.parquet", tmp_path / "year=1/new.parquet"):
        file.parent.mkdir(exist_ok=True)
        pl.DataFrame(DATA).write_parquet(file)
    with pytest.raises(DataError, match="also keeps the files of deleted and earlier rows"):
        read_table(f"{tmp_path}{given}")


def by_openpyxl(rows):
    book = openpyxl.Workbook()
    list(map(book.active.append, rows))
    book.save(file := io.BytesIO())
    return file.getvalue()


def by_xlsxwriter(rows, **result):
    with xlsxwriter.Workbook(file := io.BytesIO()) as book:
        sheet = book.add_worksheet()
        for at, row in enumerate(rows):
            sheet.write_row(at, 0, row)
        if result:
            sheet.write_formula(2, 1, rows[2][1], **result)
    return file.getvalue()


@pytest.mark.parametrize("write", [by_openpyxl, by_xlsxwriter])
def test_formulas_that_were_never_calculated(read, cells, write):
    table = read(write([["x", "y"], [1, 5], [2, "=A3*2"]]))
    assert cells(table.column("x")) == [1, 2]
    for method in (table.column, table.labels):
        with pytest.raises(DataError, match="never calculated, as in row 3 of the sheet"):
            method("y")


def test_calculated_formulas_and_long_durations(read, cells):
    assert cells(read(by_xlsxwriter([["x", "y"], [1, 5], [2, "=A3*2"]], value=4)).column("y")) == [
        5,
        4,
    ]
    took = read(by_openpyxl([["took"], [timedelta(days=400)], [timedelta(days=401.5)]])).column(
        "took"
    )
    assert (cells(took), took.dated) == ([400, 401.5], False)


@pytest.mark.parametrize("cell", ["1,", "word "])
def test_one_endless_line_is_refused(read, cell):
    with pytest.raises(LimitError, match="Line 1 is over 8 MB"):
        read(cell * 5_000_000)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="There is no full disk here.")  # noqa: PTH110
@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet", "xlsx"])
def test_a_full_disk_gives_a_message(tmp_path, suffix):
    (path := tmp_path / f"out.{suffix}").symlink_to("/dev/full")
    with pytest.raises(DataError, match=r"cannot be written: .*No space left"):
        write_table(pl.DataFrame({"x": np.arange(10_000) ** 0.5}), path)


@pytest.mark.parametrize(
    "make", [pl.DataFrame, pa.table, lambda data: pl.DataFrame(data).to_dict()]
)
def test_a_fit_does_not_follow_the_arrays_that_its_frame_borrows(make):
    arrays = {name: values.copy() for name, values in DATA.items()}
    fit = credo.regress("y ~ x", make(arrays), method="mle")
    arrays["x"][:] = 99
    expected = credo.regress("y ~ x", DATA, method="mle").predict()["mean"]
    assert np.array_equal(fit.predict()["mean"], expected)


def test_predictions_do_not_replace_their_own_file(tmp_path):
    pl.DataFrame(DATA).write_csv(path := tmp_path / "t.csv")
    with pytest.raises(ParameterError, match="written over"):
        credo.regress("y ~ x", path, method="mle").predict(to=path)


def test_a_filled_table_does_not_replace_its_own_file(tmp_path):
    pl.DataFrame(DATA).write_csv(path := tmp_path / "t.csv")
    with pytest.raises(ParameterError, match="written over"):
        credo.impute(path, to=path)


def test_a_large_file_is_read_like_a_small_one(read):
    rows = [{"x": k + 0.5, "g": f'é "{k % 3}"'} for k in range(60_000)]
    clean = pl.DataFrame(rows).write_csv()
    lines = "\n".join(map(json.dumps, rows))
    for content in (
        clean,
        "Title\n\n" + clean,
        clean.replace('""', "'") + '1.5,5" bore',
        clean.encode("utf-16"),
        lines,
    ):
        assert read(content).column("x").values[:60_000].tolist() == [row["x"] for row in rows]
