"""``credo compare``"""

from pathlib import Path
from typing import Annotated

import typer

from credo.cli import saved
from credo.cli.output import Seed, Threads, option
from credo.cli.reading import Reading


def command(
    models: Annotated[list[Path], typer.Argument(help="Two or more saved regressions.")],
    reading: Reading,
    deliver: saved.Delivery,
    data: saved.Data = None,
    by: Annotated[str | None, option("COLUMN", "Leave out each of its groups in turn.")] = None,
    refits: saved.Refits = None,
    seed: Seed = 0,
    threads: Threads = None,
) -> None:
    """Rank regressions of the same rows by how well they predict."""
    from credo.analysis.comparison.compare import compare

    fits = {str(path): saved.regression(path) for path in models}
    found = compare(
        fits, data=saved.rows(reading, data), by=by, refits=refits, rng=seed, threads=threads
    )
    deliver(found)
