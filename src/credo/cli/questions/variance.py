"""``credo variance``"""

from credo.cli import saved
from credo.cli.output import AsJson, Threads
from credo.cli.reading import Reading


def command(
    model: saved.SavedModel,
    reading: Reading,
    data: saved.Data = None,
    prob: saved.ModelProb = None,
    output: saved.Output = None,
    plot: saved.Plot = None,
    as_json: AsJson = False,
    threads: Threads = None,
) -> None:
    """Each grouping's share of the variance: the ICC, or I² in a meta-analysis."""
    fit, rows = saved.regression(model), saved.rows(reading, data)
    saved.deliver(fit.variance_shares(rows, prob=prob, threads=threads), output, plot, as_json)
