"""Designs that are learned from files and streams, and that meet other files later."""

from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pytest

import credo
from credo.archive.format import read
from credo.data.table import as_table
from credo.formula.design import Design
from tests.formula.matrices import Holder, assert_close, centred, example, learn


def test_a_design_that_the_first_release_saved_encodes_as_it_did():
    """It has "log(y) ~ . + x:g + spline(x, 2) - x + (1 | h:g) + g", with a slope for ZIP codes."""
    fields = read(Path(__file__).with_name("released.credo"), lambda tag: Holder).design
    design = Design.from_fields(fields)
    new = {"x": [6.5], "day": ["2021-06-01"], "g": ["c"], "zip": ["08163"], "row_id": [9], "h": [2]}
    numbers = [1, 62.5, -26624.85, -20.5333333333, 0.1717830345, 0.1521568165]
    np.testing.assert_allclose(centred(design, new)[0], [*numbers, 0, 1, 0, 0, 1.4153721274])
    assert design.encode(as_table(new), fitting=False).groups[0][0].tolist() == [8]
    averaged = centred(design, new | {"g": ["d"]}, new_levels="average")
    np.testing.assert_allclose(averaged[0, 6:8], [21 / 60, 11 / 60])
    assert design.outcome_transform.logarithmic


@pytest.mark.parametrize("source", ["parquet", "dask"])
def test_blanks_are_kept_alike_in_streams_and_on_dask(tmp_path, source):
    data = example()
    data = data.assign(x=data.x[70:], c=data.c[:150], k=data.k[5:])
    for number, start in enumerate(range(0, 240, 60)):
        data[start : start + 60].to_parquet(tmp_path / f"{number}.parquet", index=False)
    text = "y ~ x * c + C(k) + (1 | c:a)"
    found = learn(text, tmp_path if source == "parquet" else dd.from_pandas(data, 4), blanks="keep")
    expected = learn(text, data, blanks="keep")
    assert (found.names, found.groups[0].levels) == (expected.names, expected.groups[0].levels)
    assert_close([found.sd, centred(found, data)], [expected.sd, centred(expected, data)])


def saved(path, *lines):
    path.write_text("\n".join(lines) + "\n")
    return path


@pytest.mark.parametrize(
    ("cells", "options", "new", "meant"),
    [
        (["5.250", "7.100", "6.000"], {"decimal": ","}, ["5.100"], [5100.0]),
        (["5,25", "7,1", "1.006,5"], {}, ["5.100"], [5100.0]),
        (["25/01/2024", "03/02/2024", "04/03/2024"], {}, ["05/06/2024"], ["2024-06-05"]),
        (["01/25/2024", "03/02/2024", "04/03/2024"], {}, ["05/06/2024"], ["2024-05-06"]),
        (["1", "2", "-99", "4"], {"missing": "-99"}, ["-99", "3"], [3.0]),
        (["a", "b", "unknown", "a"], {"missing": "unknown"}, ["unknown", "b"], ["b"]),
        (["Red", "red", "Red", "Blue"], {"case": "merge"}, ["RED", "blue"], ["Red", "Blue"]),
    ],
)
def test_new_rows_are_read_as_the_fitted_ones_were(tmp_path, cells, options, new, meant):
    lines = [f"{row};{cell}" for row, cell in enumerate(cells)]
    table = credo.read_table(saved(tmp_path / "old.csv", "y;x", *lines), **options)
    design = Design.from_fields(learn("y ~ x", table).to_fields())
    found = centred(design, saved(tmp_path / "new.csv", "x", *new))
    assert_close(found, centred(design, {"x": meant}))


@pytest.mark.parametrize("pair", [("1.1", "1.10"), ("007", "7"), ("1e3", "1000")])
def test_codes_that_are_equal_as_numbers_stay_apart(tmp_path, pair):
    lines = [f"{row},{code},{'pq'[row % 2]}" for row, code in enumerate([*pair, "2"] * 4)]
    path = saved(tmp_path / "old.csv", "y,plot,a", *lines)
    design = learn("y ~ 0 + C(plot) + (1 | plot) + (1 | plot:a)", path)
    assert set(design.names) == {f"plot[{code}]" for code in (*pair, "2")}
    assert [len(group.levels) for group in design.groups] == [3, 6]
    for code in pair:
        new = as_table(saved(tmp_path / "new.csv", "plot,a", f"{code},p"))
        (group,), _ = design.encode(new, fitting=False).groups[0]
        assert design.groups[0].levels[group] == code


def test_codes_with_leading_zeros_are_levels(tmp_path):
    path = saved(tmp_path / "t.csv", "y,area", "1,08163", "2,90210", "4,08163", "3,10001")
    assert learn("y ~ .", path).variables["area"].levels == ("08163", "10001", "90210")
