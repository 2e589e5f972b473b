"""``credo loo``"""

from credo.cli import saved
from credo.cli.output import AsJson, Seed, Threads
from credo.cli.reading import Reading, reads_tables


@reads_tables
def command(
    model: saved.SavedModel,
    reading: Reading,
    data: saved.Data = None,
    refits: saved.Refits = None,
    output: saved.Output = None,
    plot: saved.Plot = None,
    as_json: AsJson = False,
    seed: Seed = 0,
    threads: Threads = None,
) -> None:
    """Cross-validate a regression, leaving out each row in turn."""
    fit, rows = saved.regression(model), saved.rows(reading, data)
    saved.deliver(fit.loo(rows, refits=refits, rng=seed, threads=threads), output, plot, as_json)
