"""``credo report``"""

from pathlib import Path
from typing import Annotated

import typer

from credo.cli import saved
from credo.cli.output import Seed, Threads, command_line, flag_doubt, show
from credo.cli.reading import Reading


def command(
    model: saved.SavedModel,
    reading: Reading,
    output: Annotated[Path, typer.Option("-o", "--output", help="The HTML file to write.")],
    data: saved.Data = None,
    seed: Seed = 0,
    threads: Threads = None,
) -> None:
    """Write one HTML page on a saved regression, and print its findings and verdict."""
    fit, typed = saved.regression(model), command_line()
    show(fit.report(output, saved.rows(reading, data), command=typed, rng=seed, threads=threads))
    flag_doubt(fit)
