"""``credo weights``"""

from typing import Annotated

import typer

from credo.cli import saved
from credo.cli.output import Threads, flag_doubt
from credo.cli.reading import Reading


def command(
    model: saved.SavedModel,
    reading: Reading,
    data: saved.Data = None,
    output: saved.Output = None,
    keep: Annotated[
        bool, typer.Option("--keep", help="Put the table's own columns first.")
    ] = False,
    threads: Threads = None,
) -> None:
    """Each row's weight in a Student-t regression. An outlier's is near 0."""
    fit = saved.regression(model)
    fit.row_weights(saved.rows(reading, data), keep=keep, to=output or "-", threads=threads)
    flag_doubt(fit)
