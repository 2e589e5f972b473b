"""``credo r2``"""

from credo.cli import saved
from credo.cli.output import Threads
from credo.cli.reading import Reading


def command(
    model: saved.SavedModel,
    reading: Reading,
    deliver: saved.Delivery,
    data: saved.Data = None,
    prob: saved.ModelProb = None,
    threads: Threads = None,
) -> None:
    """The share of the outcome's variance that a regression predicts."""
    fit, rows = saved.regression(model), saved.rows(reading, data)
    deliver(fit.r2(rows, prob=prob, threads=threads))
