"""``credo predict``"""

from typing import Annotated

import typer

from credo.cli.output import Seed, Threads
from credo.cli.reading import Reading, reads_tables
from credo.cli.saved import ModelProb, Output, SavedModel, flag_doubt, regression


@reads_tables
def command(
    model: SavedModel,
    data: Annotated[str, typer.Argument(help='The new rows, or "-" for standard input.')],
    reading: Reading,
    output: Output = None,
    keep: Annotated[
        bool, typer.Option("--keep", help="Put the table's own columns first.")
    ] = False,
    interval: Annotated[
        str | None,
        typer.Option(metavar="mean|outcome", help="Bound the mean, or a new outcome."),
    ] = None,
    groups: Annotated[
        str,
        typer.Option(metavar="own|new|population", help="Whose group effects each row gets."),
    ] = "own",
    prob: ModelProb = None,
    seed: Seed = 0,
    threads: Threads = None,
) -> None:
    """Predict new rows from a saved regression, with intervals."""
    fit = regression(model)
    fit.predict(
        reading.chunks(data),
        interval=interval,
        groups=groups,
        prob=prob,
        keep=keep,
        to=output or "-",
        rng=seed,
        threads=threads,
    )
    flag_doubt(fit)
