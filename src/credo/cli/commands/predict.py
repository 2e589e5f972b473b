"""``credo predict``"""

from pathlib import Path
from typing import Annotated

import typer

from credo.cli.output import FAILED_CHECKS, Seed, Threads, tell
from credo.cli.reading import Reading, reads_tables
from credo.errors import ParameterError


@reads_tables
def command(
    model: Annotated[Path, typer.Argument(help="A file that `credo fit --save` wrote.")],
    data: Annotated[str, typer.Argument(help='The new rows, or "-" for standard input.')],
    reading: Reading,
    output: Annotated[
        Path | None,
        typer.Option(
            "-o", "--output", help="A CSV, TSV, Parquet, xlsx or JSON Lines file to write."
        ),
    ] = None,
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
    prob: Annotated[
        float | None, typer.Option(help="Probability in each interval. [default: the model's]")
    ] = None,
    seed: Seed = 0,
    threads: Threads = None,
) -> None:
    """Predict new rows from a saved regression, with intervals."""
    from credo.loading import load
    from credo.regression.fit import Regression

    fit = load(model)
    if not isinstance(fit, Regression):
        raise ParameterError(
            f'"{model}" holds a {type(fit).__name__}, not a regression. '
            "Make one with `credo fit --save`."
        )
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
    if not fit.diagnostics.ok:
        tell(fit.diagnostics.verdict)
        raise typer.Exit(FAILED_CHECKS)
