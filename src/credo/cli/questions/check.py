"""``credo check``"""

from credo.cli import saved
from credo.cli.output import AsJson, Seed, Threads
from credo.cli.reading import Reading


def command(
    model: saved.SavedModel,
    reading: Reading,
    data: saved.Data = None,
    output: saved.Output = None,
    plot: saved.Plot = None,
    as_json: AsJson = False,
    seed: Seed = 0,
    threads: Threads = None,
) -> None:
    """Set a regression's data against data simulated from it."""
    fit, rows = saved.regression(model), saved.rows(reading, data)
    saved.deliver(fit.check(rows, rng=seed, threads=threads), output, plot, as_json)
