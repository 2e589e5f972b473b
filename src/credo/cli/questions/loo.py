"""``credo loo``"""

from typing import Annotated

from credo.cli import saved
from credo.cli.output import AsJson, Seed, Threads, option
from credo.cli.reading import Reading


def command(
    model: saved.SavedModel,
    reading: Reading,
    data: saved.Data = None,
    by: Annotated[str | None, option("COLUMN", "Leave out each of its groups in turn.")] = None,
    refits: saved.Refits = None,
    output: saved.Output = None,
    plot: saved.Plot = None,
    as_json: AsJson = False,
    seed: Seed = 0,
    threads: Threads = None,
) -> None:
    """Cross-validate a regression, leaving out each row or group in turn."""
    fit, rows = saved.regression(model), saved.rows(reading, data)
    saved.deliver(
        fit.loo(rows, by=by, refits=refits, rng=seed, threads=threads), output, plot, as_json
    )
