"""``credo variance``"""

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
    """Each grouping's share of the variance: the ICC, or I² in a meta-analysis."""
    fit, rows = saved.regression(model), saved.rows(reading, data)
    deliver(fit.variance_shares(rows, prob=prob, threads=threads))
