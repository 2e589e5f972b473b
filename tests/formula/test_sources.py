"""Designs that are learned from files and streams, and that meet other files later."""

from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pytest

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
