"""The reader as users meet it, in fits and predictions."""

import json
import os
import subprocess
import sys

import dask.dataframe as dd
import numpy as np
import polars as pl
import pytest

import credo
from credo.data.chunks import streaming
from credo.data.io import blocks
from credo.data.table import as_table


@pytest.fixture
def save(tmp_path):
    def saved(text, name="data.csv"):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return saved


def test_levels_trained_as_text_match_numbers_in_a_file(save):
    data = {"g": list("112233"), "y": [1, 2, 5, 6, 9, 10]}
    fit = credo.regress("y ~ g", data, method="mle")
    assert fit.predict(save("g\n1\n2\n3.0\n"))["mean"].to_list() == pytest.approx([1.5, 5.5, 9.5])


def test_a_missing_predictor_keeps_its_row(cli, save, tmp_path):
    data = {"a": range(1, 7), "y": [1, 3, 2, 5, 4, 6]}
    credo.regress("y ~ a", data, method="mle").save(model := tmp_path / "m.credo")
    assert cli("predict", model, save("a\n1\n\n6\n"), "-o", tmp_path / "out.csv").status == 0
    means = credo.read_table(tmp_path / "out.csv").column("mean").values
    assert means == pytest.approx([9 / 7, np.nan, 40 / 7], nan_ok=True)


def test_a_message_names_an_option_that_works(cli, save):
    path = save("y;sex\n1,5;Male\n2,5;male\n4;Female\n6;Female\n")
    refused = cli("fit", path, "y ~ sex", "--method", "mle", "--json")
    assert refused.status == 2
    assert "--case merge" in refused.err
    merged = cli("fit", path, "y ~ sex", "--method", "mle", "--json", "--case", "merge")
    assert json.loads(merged.out)["coef"]["sex[male]"] == pytest.approx(-3)


def test_streamed_fits_and_predictions_equal_those_in_memory(tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    x = rng.normal(size=400)
    frame = pl.DataFrame(
        {"x": x, "g": ["a", "b"] * 195 + ["late"] * 10, "y": rng.random(400) < 0.5 + 0.1 * x}
    )
    fit = credo.regress("y ~ x + g", frame, method="mle")
    frame.write_csv(tmp_path / "t.csv")
    frame.write_parquet(tmp_path / "t.parquet")
    monkeypatch.setattr(streaming, "MEMORY_BYTES", 2000)
    monkeypatch.setattr(streaming, "CHUNK_BYTES", 48 * 128)
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 4000)
    lazy = [frame.lazy(), dd.from_pandas(frame.to_pandas(), npartitions=2)]
    for data in [tmp_path / "t.csv", tmp_path / "t.parquet", *lazy]:
        assert credo.regress("y ~ x + g", data, method="mle").coef == pytest.approx(
            fit.coef, abs=1e-8
        )
        means = as_table(fit.predict(data)).column("mean").values
        assert means == pytest.approx(fit.predict(frame)["mean"].to_numpy())


def test_a_new_process_delivers_all_its_output_and_its_status(tmp_path):
    def run(*words):
        command = [sys.executable, "-m", "credo", *words]
        environment = os.environ | {"PYTHONIOENCODING": "cp437"}
        return subprocess.run(command, capture_output=True, env=environment, check=False)

    assert b"--columns" in run("impute", "--help").stdout
    credo.Normal(1, 2).save(path := tmp_path / "normal.credo")
    shown = run("show", path)
    assert (shown.returncode, shown.stdout[:6]) == (0, b"Normal")
    assert run("show", tmp_path / "absent").returncode == 2
