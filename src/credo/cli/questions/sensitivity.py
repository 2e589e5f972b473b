"""``credo sensitivity``"""

from typing import Annotated

import typer

from credo.cli import saved
from credo.cli.output import Seed, Threads
from credo.cli.reading import Reading


def command(
    model: saved.SavedModel,
    reading: Reading,
    deliver: saved.Delivery,
    data: saved.Data = None,
    factor: Annotated[float, typer.Option(help="How many times as tight, and as wide.")] = 2.0,
    seed: Seed = 0,
    threads: Threads = None,
) -> None:
    """Show what moves under tighter and wider priors."""
    fit, rows = saved.regression(model), saved.rows(reading, data)
    found = fit.sensitivity(rows, factor=factor, rng=seed, threads=threads)
    deliver(found)
