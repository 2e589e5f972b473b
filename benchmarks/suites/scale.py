"""A checked logistic posterior on Parquet that is larger than the memory it may use."""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

import credo
from benchmarks.harness import Row, process, timed

COLUMNS = [f"x{j}" for j in range(10)]
SLOPES = np.linspace(-0.5, 0.5, 10)
FORMULA = "y ~ " + " + ".join(COLUMNS)

# A process of its own, whose peak memory is then that of the fit alone.
STREAM = """
import json, sys, time
import credo
start = time.perf_counter()
fit = credo.regress(sys.argv[1], sys.argv[2], rng=0)
assert fit.diagnostics.ok and fit.diagnostics.route == sys.argv[3], fit.diagnostics
status = dict(line.split(":", 1) for line in open("/proc/self/status"))
print(json.dumps([time.perf_counter() - start, int(status["VmHWM"].split()[0]) / 1024]))
"""


def write(folder, millions):
    """A file for each million rows. The column ``rare`` is 1 in one row of each."""
    for number in millions:
        rng = np.random.default_rng(number)
        x = rng.standard_normal((len(COLUMNS), 10**6))
        y = (SLOPES @ x + rng.logistic(size=10**6) > 0.5).astype(np.int8)
        columns = dict(zip(COLUMNS, x, strict=True)) | {"y": y, "rare": np.arange(10**6) == 0}
        pl.DataFrame(columns).cast({"rare": pl.Int8}).write_parquet(folder / f"{number:03}.parquet")


def streamed(path, formula=FORMULA, route="gaussian"):
    """The seconds and peak megabytes of one fit."""
    return json.loads(process([sys.executable, "-c", STREAM, formula, path, route])().stdout)


def on_cluster(folder):
    """Both start from the same Dask frame on two workers, and have been run once on a part."""
    import dask.dataframe as dd
    from dask_ml.linear_model import LogisticRegression
    from distributed import Client

    from benchmarks.clusters import local_cluster

    def ours(frame):
        fit = credo.regress(FORMULA, frame, rng=0)
        assert fit.diagnostics.ok
        return np.array([fit.coef[name] for name in COLUMNS])

    def theirs(frame):
        frame = frame.persist()
        x, y = (frame[each].to_dask_array(lengths=True) for each in (COLUMNS, "y"))
        return LogisticRegression(solver="lbfgs", C=1e6).fit(x, y).coef_

    with local_cluster() as cluster, Client(cluster):
        frame, seconds = dd.read_parquet(folder, columns=[*COLUMNS, "y"]), []
        for fit in (ours, theirs):
            fit(frame.partitions[:4])
            taken, slopes = timed(lambda fit=fit: fit(frame))
            assert abs(slopes - SLOPES).max() < 0.005
            seconds.append(taken)
    return Row("30M × 10 on two Dask workers", *seconds, "dask-ml L-BFGS, a point", target=3)


def run():
    with tempfile.TemporaryDirectory() as name:
        write(folder := Path(name), range(30))
        streamed(folder / "00[0-3].parquet", f"{FORMULA} + rare", "hmc")  # Compiles the loops.
        seconds, peak = streamed(folder)
        yield Row("30M × 10 streamed", seconds)
        yield Row("30M × 10, peak memory", peak, 1024, "the limit", "MB", 1)
        rare, peak = streamed(folder, f"{FORMULA} + rare", "hmc")
        yield Row("30M × 11 with a level of 30 rows, streamed", rare)
        yield Row("30M × 11 with that level, peak memory", peak, 1024, "the limit", "MB", 1)
        yield on_cluster(folder)
        write(folder, range(30, 100))
        longer, peak = streamed(folder)
        yield Row("100M × 10 streamed", longer, seconds * 100 / 30, "30M, scaled by the rows")
        yield Row("100M × 10, peak memory", peak, 1024, "the limit", "MB", 1)
