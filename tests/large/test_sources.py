"""Every call takes every kind of source, with empty parts and a level that comes last."""

import gc
import json
import pickle
import time

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from distributed import Client

import credo
import credo.data.chunks.cluster
from credo.data.table import as_table

pytestmark = pytest.mark.usefixtures("little_memory")
ROWS, FORMULA = 6000, "y ~ x + g"


def make_frame():
    """Its first row, which is a part by itself, has no outcome."""
    rng = np.random.default_rng(0)
    x, groups = rng.normal(size=ROWS), [*rng.choice(["b", "c"], ROWS - 8), *["a last"] * 8]
    y = [None, *np.where(x + rng.logistic(size=ROWS) > 0, "yes", "no")[1:].tolist()]
    return pl.DataFrame({"x": x + 1e6, "g": groups, "y": y, "k": rng.integers(9, size=ROWS)})


FRAME = make_frame()


def as_csv(folder):
    for file in [*folder.iterdir()]:
        pl.read_parquet(file).write_csv(file.with_suffix(".csv"))
    return f"{folder}/*.csv"


def of_objects(folder):
    """An empty column of objects does not say that it is text."""
    frames = [
        pd.read_parquet(file).astype({"g": object, "y": object})
        for file in sorted(folder.iterdir())
    ]
    with dask.config.set({"dataframe.convert-string": False}):
        return dd.from_map(lambda frame: frame, frames, meta=frames[0])


SOURCES = {
    "folder": lambda folder: folder,
    "pattern": as_csv,
    "query": lambda folder: pl.scan_parquet(folder).filter(pl.col("k") >= 0),
    "Dask": dd.read_parquet,
    "Dask of objects": of_objects,
}


@pytest.mark.parametrize("source", SOURCES)
def test_calls_agree_with_those_in_memory(source, parts):
    data = SOURCES[source](parts(FRAME))
    fit, truth = (credo.regress(FORMULA, each, method="mle") for each in (data, FRAME))
    assert fit.coef == pytest.approx(truth.coef, rel=1e-8)
    means = as_table(truth.predict(data)).column("mean").values
    np.testing.assert_allclose(means, truth.predict()["mean"], rtol=1e-8)
    kind = pd.DataFrame if source.startswith("Dask") else pl.DataFrame
    assert {type(each.table()) for each in (fit, fit.ratios(), fit.effects("x"))} == {kind}
    for call in (
        lambda rows: credo.ab(rows, "y", "g"),
        lambda rows: credo.shrink(rows, "y", by="k"),
        lambda rows: credo.Belief(credo.Bernoulli).update(rows, column="y", by="g"),
    ):
        assert repr(call(data)) == repr(call(FRAME))
    assert credo.Gamma.fit(data, column="x").mean == pytest.approx(FRAME["x"].mean(), rel=1e-8)


def test_commands_take_a_scheduler(cli, cluster, parts, tmp_path):
    folder, model, out = parts(FRAME), tmp_path / "fit.credo", tmp_path / "out.csv"
    there = "--scheduler", cluster.scheduler_address
    fitted = cli("fit", folder, FORMULA, "--method", "mle", "--json", "--save", model, *there)
    truth = credo.regress(FORMULA, FRAME, method="mle")
    assert json.loads(fitted.out)["coef"] == pytest.approx(dict(truth.coef), rel=1e-8)
    assert cli("predict", model, folder, "-o", out, *there).status == 0
    np.testing.assert_allclose(pl.read_csv(out)["mean"], truth.predict()["mean"], rtol=1e-6)
    for command in (("ab", folder, "y", "--by", "g"), ("shrink", folder, "y", "--by", "k")):
        assert cli(*command, *there)[:2] == (0, cli(*command).out)
    sound = (last := folder / "4.parquet").read_bytes()
    last.write_bytes(sound[:4] + bytes(60) + sound[64:])
    status, _, message = cli("fit", folder, FORMULA, *there)
    assert (status, "4.parquet" in message, '"x"' in message) == (2, True, True)


def test_a_cluster_reads_once_sends_little_and_keeps_nothing(cluster, tmp_path, monkeypatch):
    def make(number):
        with (tmp_path / "reads").open("a") as log:
            log.write(str(number))
        x, noise = np.random.default_rng(number).logistic(size=(2, 100_000))
        return pd.DataFrame({"x": x, "y": 1.0 * (x + noise > 0)})

    sizes, fetched = [], credo.data.chunks.cluster.fetched

    def weighed(*arguments):
        sizes.append(len(pickle.dumps(result := fetched(*arguments))))
        return result

    monkeypatch.setattr(credo.data.chunks.cluster, "fetched", weighed)
    frame = dd.from_map(make, range(4), meta={"x": float, "y": float})
    with Client(cluster) as client:
        before = {*client.who_has()}
        fit = credo.regress("y ~ x", frame, rng=0)
        gc.collect()
        deadline = time.monotonic() + 10
        while (held := {*client.who_has()} - before) and time.monotonic() < deadline:
            time.sleep(0.02)
    assert fit.diagnostics.ok
    assert sorted((tmp_path / "reads").read_text()) == [*"0123"]
    assert sum(sizes) < 4 * 100_000 * 16 / 20
    assert not held


def test_predictions_line_up_with_their_dask_frame():
    frame = dd.from_pandas(FRAME.to_pandas(), npartitions=3)
    fit = credo.regress(FORMULA, FRAME, method="mle")
    predicted = fit.predict(frame)
    assert predicted.divisions == frame.divisions
    np.testing.assert_allclose(
        frame.assign(p=predicted["mean"]).compute()["p"], fit.predict()["mean"]
    )


def test_a_damaged_partition_says_how_to_find_its_file(parts):
    (last := (folder := parts(FRAME)) / "4.parquet").write_bytes(last.read_bytes()[:100])
    with pytest.raises(credo.DataError, match=r"partition 4.*give the path"):
        credo.regress(FORMULA, dd.read_parquet(folder))
