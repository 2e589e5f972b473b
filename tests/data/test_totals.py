"""Rows that sum up others are found by their arithmetic, and headings may take several rows."""

import numpy as np
import pytest

from credo import DataError
from credo.data.chunks import streaming
from credo.data.io import blocks
from credo.data.read import scan_table

ROWS = ["a,1,10", "b,2,8", "c,3,7", "d,4,4", "e,5,2"]
TABLE = {"g": list("abcde"), "x": [1, 2, 3, 4, 5], "y": [10, 8, 7, 4, 2]}
EAST, WEST = ["a,120,10.5", "b,245,8.25"], ["c,310,7.75", "d,472,4.5", "e,533,2.1"]
SUMS = ["East,365,18.75", "West,1315,14.35", "Everywhere,1680,33.1"]


def text(*rows, header="g,x,y"):
    return "\n".join([header, *rows]) + "\n"


@pytest.mark.parametrize("label", ["All", "", "Итого", "Total"])
@pytest.mark.parametrize("first", [False, True])
def test_a_total_is_left_out_whatever_it_is_called(read, contents, label, first):
    rows = [f"{label},15,31", *ROWS] if first else [*ROWS, f"{label},15,31"]
    assert contents(read(text(*rows))) == TABLE
    assert (
        contents(read(text(*(row.partition(",")[2] for row in rows), header="x,y")))["x"]
        == TABLE["x"]
    )
    assert read(text(*rows), totals="keep").rows == 6


@pytest.mark.parametrize(
    "rows",
    [
        [*EAST, SUMS[0], *WEST, SUMS[1], SUMS[2]],
        [*EAST, SUMS[0], "", *WEST, SUMS[1]],
        [SUMS[0], *EAST, SUMS[1], *WEST, SUMS[2]],
        [SUMS[2], SUMS[0], *EAST, SUMS[1], *WEST],
        [*EAST, SUMS[0], *WEST, SUMS[1], "Total,1680,33.1", "", "Source: our own"],
    ],
)
def test_subtotals(read, contents, rows):
    assert contents(read(text(*rows)))["g"] == list("abcde")


def test_rounded_sums_with_decimal_commas_beside_a_rate(read, contents):
    values = np.random.default_rng(0).lognormal(6, 1, (30, 2))
    values = np.vstack([values, values.sum(axis=0)])
    rows = [
        f"r{k};{a:.1f};{b:.1f};{a / b:.2f}".replace(".", ",") for k, (a, b) in enumerate(values)
    ]
    assert read(text(*rows, header="g;a;b;rate")).rows == 30


def test_weak_evidence_is_asked_about(read):
    content = text("a,112,5", "b,125,3", "c,131,9", "d,147,4", "e,515,6")
    with pytest.raises(DataError, match=r"line 6 look like the sums.*--totals drop.*--totals keep"):
        read(content)
    assert read("x\n112\n125\n131\n147\n515\n", totals="drop").rows == 4


def test_data_that_adds_up_by_design_or_by_accident_stays(read):
    assert read("x,y\n1,2\n2,4\n3,6\n").rows == 3
    assert read("panel,dose\n" + "1,0.2\n2,0.4\n3,0.6\n" * 30).rows == 90
    assert read("x,n\n1e20,5\n2.5,3\n1e20,8\n2.5,1\n1e20,4\n").rows == 5
    rng = np.random.default_rng(0)
    for _ in range(100):
        values = rng.integers(0, rng.choice([2, 6, 50]), (rng.integers(4, 12), 2))
        assert read(text(*(f"{a},{b}" for a, b in values), header="x,y")).rows == len(values)


def test_the_total_of_a_large_or_a_streamed_file(read, tmp_path, monkeypatch):
    values = np.random.default_rng(0).normal(5, 2, (3000, 2)).round(2)
    rows = [f"g{k % 9},{a:.2f},{b:.2f}" for k, (a, b) in enumerate([*values, values.sum(axis=0)])]
    assert read(text(*rows)).rows == 3000
    monkeypatch.setattr(streaming, "MEMORY_BYTES", 2000)
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 20_000)
    with pytest.raises(DataError, match="line 3002 look like the sums"):
        scan_table(tmp_path / "table.csv").to_table()
    assert scan_table(tmp_path / "table.csv", totals="drop").to_table().rows == 3000


def test_a_long_total_that_the_last_few_rows_reach_too(read):
    values = np.random.default_rng(0).integers(-9, 10, (6000, 3))
    values[-100:], values[0] = 3, 0
    values[0] = 300 - values.sum(axis=0)
    rows = (",".join(map(str, row)) for row in [*values, values.sum(axis=0)])
    assert read(text(*rows), totals="drop").rows == 6000


@pytest.mark.parametrize("grand", [False, True])
@pytest.mark.parametrize("step", [1, -1])
def test_a_streamed_file_refuses_the_subtotals_that_memory_leaves_out(
    read, tmp_path, monkeypatch, step, grand
):
    runs = np.random.default_rng(0).normal(5, 2, (150, 24, 2)).round(2)
    values = np.hstack([runs, runs.sum(axis=1, keepdims=True)]).reshape(-1, 2)
    values = [*values, *[runs.sum(axis=(0, 1))] * grand][::step]
    assert read(text(*(f"g,{a:.2f},{b:.2f}" for a, b in values))).rows == 3600
    monkeypatch.setattr(streaming, "MEMORY_BYTES", 2000)
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 20_000)
    for totals in (None, "drop"):
        with pytest.raises(DataError, match=r"line \d+ look like subtotals.*read_table"):
            scan_table(tmp_path / "table.csv", totals=totals).to_table()
    assert scan_table(tmp_path / "table.csv", totals="keep").to_table().rows == len(values)


ANSWERS = [f"{k},{['Yes', 'No'][k % 2]},{['Red', 'Blue'][k % 3 > 0]},{k % 5}" for k in range(12)]


@pytest.mark.parametrize(
    ("header", "names"),
    [
        (
            "ID,Would you buy it?,Rate these,\n,Response,Colour,Price",
            ("ID", "Would you buy it?", "Colour", "Price"),
        ),
        ("ID,2023,,2024\n,sales,cost,sales", ("ID", "2023 sales", "cost", "2024")),
        ("Who,,What,\nid,buy,colour,price", ("id", "buy", "colour", "price")),
        (
            "id,Q1,Q2,Q3\nId,Would you buy it?,Which colour?,Price\n"
            '"{""I"":1}","{""I"":2}","{""I"":3}","{""I"":4}"',
            ("id", "Q1", "Q2", "Q3"),
        ),
    ],
)
def test_several_rows_of_headings(read, header, names):
    table = read(text(*ANSWERS, header=header))
    assert (table.names, table.rows) == (names, 12)


def test_a_survey_of_words_alone(read):
    answers = [",".join(row.split(",")[1:3]) for row in ANSWERS]
    header = 'Q1,Q2\nWould you buy it?,Which colour?\n"{""Id"":1}","{""Id"":2}"'
    assert read(text(*answers, header=header)).column("Q1").levels == ("No", "Yes")


@pytest.mark.parametrize(("size", "mean"), [(2, 300), (12, 0), (100, 0)])
@pytest.mark.parametrize("above", [False, True])
def test_subtotals_that_do_not_stand_out_in_a_long_table(read, size, mean, above):
    groups = np.random.default_rng(size).normal(mean, 50, (2400 // size, size, 2)).round(2)
    parts = [groups, groups.sum(axis=1, keepdims=True)]
    values = np.concatenate(parts[::-1] if above else parts, axis=1).reshape(-1, 2)
    table = read(text(*(f"a,{x:.2f},{y:.2f}" for x, y in values)))
    assert np.array_equal(table.numbers("x").values, groups[..., 0].ravel())


def test_subtotals_of_which_one_is_wrong_are_asked_about(read):
    groups = np.random.default_rng(0).normal(300, 50, (600, 3)).round(2)
    values = np.column_stack([groups, groups.sum(axis=1) + (np.arange(600) == 300)]).ravel()
    content = text(*(f"a,{x:.2f}" for x in values), header="g,x")
    with pytest.raises(DataError, match=r"line 2401 look like subtotals.*Remove them\."):
        read(content)
    assert read(content, totals="keep").rows == 2400


def test_one_unit_among_dashes_is_a_row_of_units(read, contents):
    assert contents(read(text(",$,-", *ROWS))) == TABLE
    assert read(text("z,$,-", *ROWS)).rows == read(text(",NA,-", *ROWS)).rows == 6
