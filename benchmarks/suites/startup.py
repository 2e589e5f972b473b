"""``credo fit`` as a new process, beside a script that prints statsmodels' point estimate."""

import shutil
import sys
import tempfile
from pathlib import Path

from benchmarks.harness import Row, best_time, process, timed
from benchmarks.tables import r_table

FORMULA = "switch ~ arsenic + distance * education"
SCRIPT = f"""
import sys, pandas, statsmodels.formula.api as smf
table = pandas.read_csv(sys.argv[1])
table["switch"] = (table["switch"] == "yes").astype(int)
print(smf.logit("{FORMULA}", table).fit(disp=0).summary())
"""


def run():
    credo = shutil.which("credo", path=Path(sys.executable).parent)
    with tempfile.TemporaryDirectory() as folder:
        table = Path(folder, "wells.csv")
        r_table("carData", "Wells").to_csv(table, index=False)
        fit = [credo, "fit", table, FORMULA]
        peer = best_time(process([sys.executable, "-c", SCRIPT, table]))
        yield Row("credo fit, 3,020 rows", best_time(process(fit)), peer, "statsmodels", target=1)
        first, _ = timed(process(fit, NUMBA_CACHE_DIR=folder))
        yield Row("its first run, which compiles", first, 10, "the limit", target=1)
        yield Row("credo --help", best_time(process([credo, "--help"])))
