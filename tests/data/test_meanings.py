"""Codes, months and amounts mean what their writer meant, for a fit and for its new rows."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import credo
from credo import DataError
from credo.data.chunks import streaming
from credo.data.columns import Numbers, match_levels
from credo.data.io import blocks
from credo.data.options import Convention
from credo.data.read import scan_table
from credo.data.table import as_table


def column_of(*written, name="x"):
    return f"{name}\tn\n" + "".join(f"{cell}\t{k % 2}\n" for k, cell in enumerate(written))


def days(*dates):
    return np.array(dates, dtype="datetime64[D]").astype(float).tolist()


@pytest.mark.parametrize(
    "codes",
    [["1.1", "1.10", "1.2"], ["1.10", "1.2"], ["1E2", "100"], ["7", "007", "7.0"], ["+1", "1"]],
)
def test_distinct_cells_are_distinct_levels(read, cells, codes):
    assert cells(read(column_of(*codes)).labels("x")) == codes


def test_numbers_as_levels_are_spelled_plainly_where_nothing_merges(read):
    assert read(column_of("2.0", "10.0", "0.5")).labels("x").levels == ("0.5", "2", "10")


def test_codes_stay_apart_in_chunks_in_new_rows_and_in_output(read, tmp_path, monkeypatch):
    table = read(column_of(*["1.1"] * 400, *["1.10"] * 400))
    assert table.to_polars()["x"].n_unique() == 2
    monkeypatch.setattr(streaming, "MEMORY_BYTES", 1000)
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 1000)
    levels = list(scan_table(tmp_path / "table.csv").each(lambda part: part.labels("x").levels))
    assert (levels[0], levels[-1]) == (("1.1",), ("1.10",))
    known = ["1.1", "1.10", "2.1"]
    codes, unseen = match_levels(read(column_of("1.10", "2.10")).labels("x", known), known)
    assert (codes.tolist(), unseen) == ([1, -1], ("2.10",))
    codes, unseen = match_levels(read(column_of("1.1", "1.10")).labels("x", ["1.1"]), ["1.1"])
    assert (codes.tolist(), unseen) == ([0, -1], ("1.10",))


def test_leading_zeros_make_codes(read, cells):
    table = read(column_of("10001", "08163", "NA"))
    assert cells(table.column("x")) == ["10001", "08163", None]
    assert cells(table.numbers("x")) == [10001, 8163, None]
    assert cells(read(column_of("01", "12")).column("x")) == [1, 12]


def test_a_comma_among_decimal_points_may_be_a_list(read, cells):
    table = read('picked,y\n"1,3",0.5\n2,1.25\n')
    with pytest.raises(DataError, match=r"may hold codes.*I\(picked\).*C\(picked\)"):
        table.column("picked")
    assert cells(table.column("y")) == [0.5, 1.25]
    assert cells(table.numbers("picked")) == [1.3, 2]
    assert cells(table.labels("picked")) == ["1,3", "2"]


@pytest.mark.parametrize(
    "written",
    [
        ["R$ 1.250,50", "-R$ 3,00"],
        ["US$1,250.50", "(US$3)"],
        ["1 250,50 kr", "-3 kr"],
        ["CHF 1'250.50", "CHF -3"],
    ],
)
def test_amounts(read, cells, written):
    assert cells(read(column_of(*written)).column("x")) == [1250.5, -3]


@pytest.mark.parametrize(
    ("name", "written"),
    [("x", ["Dec-22", "Jan-23"]), ("month", ["202212", "202301"]), ("x", ["Dec '22", "Jan '23"])],
)
def test_months(read, cells, name, written):
    table = read(column_of(*written, name=name))
    assert cells(table.column(name)) == days("2022-12-01", "2023-01-01")
    assert cells(table.labels(name)) == written


def test_six_digits_are_months_only_with_evidence(read):
    months = [f"2023{month:02}" for month in range(1, 13)]
    assert read(column_of(*months)).column("x").dated
    assert read(column_of(*months)).to_polars()["x"][0] == 202301
    assert not read(column_of(*months[:3])).column("x").dated
    assert not read(column_of(*months, "202313", name="month")).column("month").dated


@pytest.mark.parametrize(
    "written", [["Jan-22", "Jan-23", "Jan-24"], ["Jan-30", "Jan-31", "Feb-01"]]
)
def test_a_number_that_may_be_a_day_or_a_year_is_asked_about(read, cells, written):
    with pytest.raises(DataError, match=r"a year or a day.*--dates month-first"):
        read(column_of(*written)).column("x")
    assert read(column_of(*written), dates="month-first").column("x").dated
    assert cells(read(column_of(*written)).labels("x")) == written


def test_clocks(read):
    written = ["1/13/70 24:00", "1/14/70 6:00:30.5 PM", "1/14/70 06:00 -0600", "1/14/70 12:00 UTC"]
    hours = (read(column_of(*written)).column("x").values - 13) * 24
    assert hours == pytest.approx([0, 18 + 30.5 / 3600, 12, 12])


def test_a_forecast_goes_on_by_months(cli, tmp_path):
    rows = [f"{2022 + k // 12}{k % 12 + 1:02},{k + np.sin(k):.2f}\n" for k in range(24)]
    (path := tmp_path / "t.csv").write_text("t,y\n" + "".join(rows))
    assert (
        cli("smooth", path, "-x", "t", "-y", "y", "--ahead", 2, "-o", tmp_path / "o.csv").status
        == 0
    )
    assert credo.read_table(tmp_path / "o.csv").column("t").values[-2:].tolist() == days(
        "2024-01-01", "2024-02-01"
    )


@pytest.mark.parametrize(
    ("fitted", "options", "new", "expected"),
    [
        (["5.250", "1.100"], {"decimal": ","}, ["5.250"], [5250]),
        (["5.250", "950,5"], {}, ["5.250"], [5250]),
        (["5.250", "950,5"], {}, ["5.25"], [5.25]),
        (["01/02/2024"], {"dates": "month-first"}, ["03/04/2024"], days("2024-03-04")),
        (["01.02.2024"], {"dates": "month-first"}, ["03.04.2024"], days("2024-03-04")),
        (["31/01/2024"], {}, ["03/04/2024"], days("2024-04-03")),
        (["31/01/2024"], {}, ["04/30/2024"], days("2024-04-30")),
        (["1", "-999"], {"missing": [-999, "refused"]}, ["-999", "refused", "2"], [None, None, 2]),
        ([*map(str, range(30)), "None"], {}, ["None", "2"], [None, 2]),
        ([f"2023{k:02}" for k in range(1, 9)], {}, ["202401"], days("2024-01-01")),
        (["202301", "202313"], {}, [f"2023{k:02}" for k in range(1, 9)], [*range(202301, 202309)]),
    ],
)
def test_new_rows_are_read_as_the_fitted_ones_were(read, cells, fitted, options, new, expected):
    table = read(column_of(*fitted), **options)
    table.column("x")
    saved = {"x": Convention.restored(table.convention("x")._asdict())}
    assert table.read_as(saved) is table
    assert cells(read("x\n" + "\n".join(new)).read_as(saved).column("x")) == expected


def test_conventions_reach_frames_and_keep_what_was_taken_and_replaced(cells):
    table = as_table(pd.DataFrame({"m": [202312, 202401], "x": [-999, 1], "g": ["a", "B"]}))
    saved = {
        "m": Convention(dated=True),
        "x": Convention(missing=("-999",)),
        "g": Convention(case="merge"),
    }
    assert cells(table.read_as(saved).column("x")) == [None, 1]
    changed = table.replace("x", table.column("m")).take([1]).read_as(saved)
    assert cells(changed.column("m")) == days("2024-01-01")
    assert cells(changed.column("x")) == [202401]
    assert cells(changed.labels("g", ["a", "b"])) == ["b"]


def test_a_saved_model_remembers_the_decimal_mark(read, tmp_path):
    prices = "y;price\n" + "".join(f"{k}\t{k}.250\n".replace("\t", ";") for k in range(1, 4))
    credo.regress("y ~ price", read(prices + "4,1;4.250\n", decimal=","), method="mle").save(
        tmp_path / "m"
    )
    assert credo.load(tmp_path / "m").predict(read("price\n5.250\n"))["mean"][0] == pytest.approx(
        5.1
    )


def test_a_clock_keeps_its_zone(read):
    written = ["1970-01-02T06:00:00+09:00", "1970-01-02T18:00:00+09:00"]
    moments = pd.DataFrame({"x": pd.to_datetime(written).tz_convert("Asia/Tokyo")})
    for data in (read(column_of(*written)), moments, pl.from_pandas(moments)):
        table = as_table(data)
        assert table.numbers("x").values.tolist() == [0.875, 1.375]
        assert table.take([1, 0]).clock("x").tolist() == [1.75, 1.25]
        assert table.replace("x", Numbers(np.zeros(2), True)).clock("x").tolist() == [0.375] * 2
    assert read(column_of("1970-01-02")).clock("x").tolist() == [1]
