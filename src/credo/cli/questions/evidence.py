"""``credo evidence``"""

from credo.cli import saved
from credo.cli.output import AsJson, Seed, Threads, present
from credo.cli.reading import Reading


def command(
    model: saved.SavedModel,
    reading: Reading,
    data: saved.Data = None,
    as_json: AsJson = False,
    seed: Seed = 0,
    threads: Threads = None,
) -> None:
    """The log evidence of a regression, with its error."""
    fit, rows = saved.regression(model), saved.rows(reading, data)
    present(fit.evidence(rows, rng=seed, threads=threads), as_json)
