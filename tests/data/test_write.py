import csv
from datetime import date, datetime

import openpyxl
import polars as pl
import pytest

from credo import DataError, ParameterError, read_table
from credo.data.io.write import write_frames, write_table

TEXTS = ["=1+1", "@SUM(A1)", "+cmd", "-2+3", "'=x", "{=A1}", "<r><t>x</t></r>", 'a,"b"\nc', "-"]
FRAME = pl.DataFrame(
    {
        "=text": TEXTS,
        "x": [-1.5, None, 1e-20, 0.1, 1.234, 2.0, 3.0, 4.0, 5.0],
        "n": range(-1, 8),
        "day": [date(2024, 1, 31)] * 9,
    }
)


@pytest.mark.parametrize("suffix", ["csv", "tsv", "csv.gz", "jsonl", "parquet", "XLSX"])
def test_output_reads_back_unchanged(tmp_path, suffix):
    write_frames([FRAME[:0], FRAME[:4], FRAME[4:]], path := tmp_path / f"out.{suffix}")
    assert read_table(path, missing="").to_polars().equals(FRAME)
    assert list(tmp_path.iterdir()) == [path]


def test_text_never_becomes_a_formula(tmp_path, capsys):
    write_table(FRAME.with_columns(pl.col("=text").cast(pl.Categorical)), None)
    rows = list(csv.reader(capsys.readouterr().out.splitlines(keepends=True)))
    assert [row[0] for row in rows[:5]] == ["'=text", "'=1+1", "'@SUM(A1)", "'+cmd", "'-2+3"]
    assert rows[1][1] == "-1.5"
    write_table(FRAME, path := tmp_path / "out.xlsx")
    column = openpyxl.load_workbook(path).active["A"]
    assert [(cell.value, cell.data_type) for cell in column[1:]] == [(text, "s") for text in TEXTS]


@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx"])
def test_a_failure_leaves_the_good_file(tmp_path, suffix):
    def failing():
        yield from [FRAME] * 3
        raise DataError("A bad row.")

    (path := tmp_path / f"out.{suffix}").write_text("good")
    with pytest.raises(DataError, match="bad row"):
        write_frames(failing(), path)
    assert path.read_text() == "good"
    assert list(tmp_path.iterdir()) == [path]


def test_bad_targets(tmp_path):
    with pytest.raises(ParameterError, match=r"\.parquet"):
        write_table(FRAME, tmp_path / "out.xls")
    with pytest.raises(DataError, match="cannot be written"):
        write_table(FRAME, tmp_path / "absent" / "out.csv")


def test_a_missing_number_is_an_empty_cell_unless_its_row_would_be_blank(tmp_path):
    frame = pl.DataFrame({"p": [0.5, float("nan"), float("nan")], "g": ["a", "b", None]})
    write_table(frame, path := tmp_path / "out.csv")
    assert path.read_text() == "p,g\n0.5,a\n,b\nNaN,\n"
    assert read_table(path).rows == 3


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet", "xlsx"])
def test_names_that_polars_takes_for_patterns(tmp_path, contents, suffix):
    data = {"*": [1.5, float("inf"), None], "^g$": ["a", "'=b", "a"], "^n$": [1.5, None, 3]}
    write_table(pl.DataFrame(data, strict=False), path := tmp_path / f"out.{suffix}")
    table = read_table(path)
    assert contents(table) == data
    assert table.labels("^n$").levels == ("1.5", "3")
    assert table.texts("^g$").str.len_chars().to_list() == [1, 3, 1]
    assert table.answer({"p": [1, 2, 3]}, keep=True).columns == [*data, "p"]
    assert table.take([2]).to_polars().rows() == [(None, "a", 3)]


def test_a_sheet_keeps_the_moment_of_a_time_with_a_zone(tmp_path):
    nine = pl.Series([datetime(1970, 1, 2, 9)]).dt.replace_time_zone("Asia/Tokyo")
    write_table(pl.DataFrame({"at": nine}), tmp_path / "out.xlsx")
    assert read_table(tmp_path / "out.xlsx").column("at").values.tolist() == [1]
