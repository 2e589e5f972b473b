"""``credo check``"""

from credo.cli import saved
from credo.cli.output import Seed, Threads
from credo.cli.reading import Reading


def command(
    model: saved.SavedModel,
    reading: Reading,
    deliver: saved.Delivery,
    data: saved.Data = None,
    seed: Seed = 0,
    threads: Threads = None,
) -> None:
    """Set a regression's data against data simulated from it."""
    fit, rows = saved.regression(model), saved.rows(reading, data)
    deliver(fit.check(rows, rng=seed, threads=threads))
