"""``credo fit`` as a new process, beside a script that prints statsmodels' point estimate.

Then reading: a clean CSV file, with every column turned into its type.
"""

import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl

from benchmarks.harness import Row, best_time, process, timed
from benchmarks.tables import r_table
from credo import read_table
from credo.data.table import as_table

FORMULA = "switch ~ arsenic + distance * education"
SCRIPT = f"""
import sys, pandas, statsmodels.formula.api as smf
table = pandas.read_csv(sys.argv[1])
table["switch"] = (table["switch"] == "yes").astype(int)
print(smf.logit("{FORMULA}", table).fit(disp=0).summary())
"""


def run():
    yield from starting()
    for rows in (3_000, 1_000_000):
        yield from reading(rows)
    yield from other_sources()


def starting():
    credo = shutil.which("credo", path=Path(sys.executable).parent)
    with tempfile.TemporaryDirectory() as folder:
        table = Path(folder, "wells.csv")
        r_table("carData", "Wells").to_csv(table, index=False)
        fit = [credo, "fit", table, FORMULA]
        peer = best_time(process([sys.executable, "-c", SCRIPT, table]))
        yield Row("credo fit, 3,020 rows", best_time(process(fit)), peer, "statsmodels", target=2)
        first, _ = timed(process(fit, NUMBA_CACHE_DIR=folder))
        yield Row("its first run, which compiles", first, 10, "the limit", target=1)
        yield Row("credo --help", best_time(process([credo, "--help"])))


def other_sources():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(30_000, 7))).add_prefix("x")
    with tempfile.TemporaryDirectory() as folder:
        frame.to_excel(path := Path(folder, "table.xlsx"), index=False)
        ours = best_time(lambda: list(map(read_table(path).column, frame.columns)))
        peer = best_time(lambda: pd.read_excel(path, engine="calamine"))
        yield Row("read a workbook of 30,000 x 7", ours, peer, "pandas")
    ids = pd.DataFrame({"id": [f"user_{k}" for k in rng.integers(0, 300_000, 1_000_000)]})
    ours = best_time(lambda: as_table(ids).column("id"))
    yield Row("a million ids as levels", ours, best_time(lambda: pd.Categorical(ids.id)), "pandas")


def reading(rows):
    rng = np.random.default_rng(0)
    frame = pl.DataFrame(
        {
            "y": rng.normal(size=rows),
            "size": rng.normal(50, 9, rows).round(3),
            "count": rng.integers(0, 1000, rows),
            "gappy": np.where(rng.random(rows) < 0.05, np.nan, rng.normal(size=rows).round(2)),
            "region": rng.choice(["north", "south", "east", "west"], rows),
            "member": rng.choice(["yes", "no"], rows),
            "day": np.datetime64("2020-01-01") + rng.integers(0, 2000, rows),
        },
        nan_to_null=True,
    )
    factors = ["region", "member"]
    with tempfile.TemporaryDirectory() as folder:
        frame.write_csv(path := Path(folder, "table.csv"))
        ours = best_time(lambda: list(map(read_table(path).column, frame.columns)))
        peers = {
            "pandas": lambda: pd.read_csv(
                path, dtype=dict.fromkeys(factors, "category"), parse_dates=["day"]
            ),
            "Polars": lambda: pl.read_csv(
                path, schema_overrides=dict.fromkeys(factors, pl.Categorical), try_parse_dates=True
            ),
        }
        for name, read in peers.items():
            target = 1 / 1.2 if name == "Polars" else 1
            yield Row(
                f"read a CSV of {rows:,} x 7", ours, best_time(read), name, target=round(target, 2)
            )
