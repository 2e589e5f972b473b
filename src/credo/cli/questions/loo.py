"""``credo loo``"""

from typing import Annotated

from credo.cli import saved
from credo.cli.output import Seed, Threads, option
from credo.cli.reading import Reading


def command(
    model: saved.SavedModel,
    reading: Reading,
    deliver: saved.Delivery,
    data: saved.Data = None,
    by: Annotated[str | None, option("COLUMN", "Leave out each of its groups in turn.")] = None,
    refits: saved.Refits = None,
    seed: Seed = 0,
    threads: Threads = None,
) -> None:
    """Cross-validate a regression, leaving out each row or group in turn."""
    fit, rows = saved.regression(model), saved.rows(reading, data)
    deliver(fit.loo(rows, by=by, refits=refits, rng=seed, threads=threads))
