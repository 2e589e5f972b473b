"""``credo sensitivity``"""

from typing import Annotated

import typer

from credo.cli import saved
from credo.cli.output import AsJson, Seed, Threads
from credo.cli.reading import Reading


def command(
    model: saved.SavedModel,
    reading: Reading,
    data: saved.Data = None,
    factor: Annotated[float, typer.Option(help="How many times as tight, and as wide.")] = 2.0,
    output: saved.Output = None,
    plot: saved.Plot = None,
    as_json: AsJson = False,
    seed: Seed = 0,
    threads: Threads = None,
) -> None:
    """Show what moves under tighter and wider priors."""
    fit, rows = saved.regression(model), saved.rows(reading, data)
    found = fit.sensitivity(rows, factor=factor, rng=seed, threads=threads)
    saved.deliver(found, output, plot, as_json)
