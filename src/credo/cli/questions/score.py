"""``credo score``"""

from typing import Annotated

import typer

from credo.cli import saved
from credo.cli.output import Seed, Threads
from credo.cli.reading import Reading


def command(
    model: saved.SavedModel,
    holdout: Annotated[
        str, typer.Argument(help='Rows that were not fitted, or "-" for standard input.')
    ],
    reading: Reading,
    deliver: saved.Delivery,
    prob: saved.ModelProb = None,
    seed: Seed = 0,
    threads: Threads = None,
) -> None:
    """Score a regression's predictions of held-out rows."""
    fit, rows = saved.regression(model), reading.chunks(holdout)
    deliver(fit.score(rows, prob=prob, rng=seed, threads=threads))
