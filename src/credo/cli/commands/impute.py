"""``credo impute``"""

from pathlib import Path
from typing import Annotated

import typer

from credo.cli.output import Prob, Seed, Threads
from credo.cli.reading import Reading


def command(
    data: Annotated[str, typer.Argument(help='The table, or "-" for standard input.')],
    reading: Reading,
    columns: Annotated[
        list[str] | None,
        typer.Option(
            "--columns",
            "--column",
            metavar="A,B,C",
            help="The columns to model. [default: numbers, and text with few levels]",
        ),
    ] = None,
    family: Annotated[
        str, typer.Option(metavar="normal|student", help="student resists outliers.")
    ] = "normal",
    weights: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="How many times each row counts.")
    ] = None,
    restrict: Annotated[
        bool, typer.Option(help="Keep numbers to their column's signs, bounds and steps.")
    ] = True,
    draws: Annotated[
        int | None,
        typer.Option(help="Stack this many random completions, in place of intervals."),
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "-o", "--output", help="A CSV, TSV, Parquet, xlsx or JSON Lines file to write."
        ),
    ] = None,
    prob: Prob = 0.95,
    seed: Seed = 0,
    threads: Threads = None,
) -> None:
    """Fill a table's missing cells from its other columns, with intervals."""
    from credo.imputation.impute import impute
    from credo.numerics.threads import using_threads

    with using_threads(threads):
        chunks = reading.chunks(data)
        names = [
            name.strip()
            for listed in columns or ()
            for name in ([listed] if chunks.find(listed) else listed.split(","))
        ]
        impute(
            chunks,
            names or None,
            family=family,
            weights=weights,
            restrict=restrict,
            prob=prob,
            draws=draws,
            rng=seed,
            to=output or "-",
        )
