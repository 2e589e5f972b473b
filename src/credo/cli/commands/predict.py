"""``credo predict``"""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from credo.cli.output import Seed, Threads
from credo.cli.reading import Reading, reads_tables
from credo.cli.saved import ModelProb, Output, flag_doubt
from credo.errors import ParameterError, require_choice


@reads_tables
def command(
    model: Annotated[Path, typer.Argument(help="A file that `credo fit` or `credo smooth` saved.")],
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
    """Predict new rows from a saved regression or process, with intervals."""
    import credo
    from credo.numerics.threads import using_threads

    fit = credo.load(model)
    if hasattr(fit, "bands"):  # Asking for its class would import every model.
        require_choice("interval", interval := interval or "outcome", ["outcome", "mean"])
        if groups != "own":
            raise ParameterError("A process has no groups. Leave out --groups.")
        given = {} if prob is None else {"prob": prob}
        bands = partial(fit.bands, noise=interval == "outcome", keep=keep, **given)
        with using_threads(threads):
            reading.chunks(data).write(bands, output)
    elif isinstance(fit, credo.Regression):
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
    else:
        raise ParameterError(
            f'"{model}" holds a {type(fit).__name__}, not a regression or a process. Save one with '
            "`credo fit` or `credo smooth`."
        )
    if fit.diagnostics is not None:
        flag_doubt(fit)
