"""``credo survival``"""

from typing import Annotated

import typer

from credo.cli import averaging, saved
from credo.cli.output import AsJson, Threads, option
from credo.cli.reading import Reading, reads_tables


@reads_tables
def command(
    model: saved.SavedModel,
    reading: Reading,
    new: Annotated[str | None, typer.Argument(help="A few rows, which get a curve each.")] = None,
    times: Annotated[str | None, option("A,B,C", "The times at which to give the chance.")] = None,
    data: saved.Data = None,
    by: averaging.By = None,
    at: averaging.At = None,
    within: averaging.Within = None,
    groups: averaging.Groups = None,
    prob: saved.ModelProb = None,
    output: saved.Output = None,
    plot: saved.Plot = None,
    as_json: AsJson = False,
    threads: Threads = None,
) -> None:
    """Survival curves, with median and restricted mean times."""
    found = saved.regression(model).survival(
        None if new is None else reading.chunks(new),
        saved.values(times),
        by=by,
        at=averaging.settings(at, None),
        within=within,
        groups=groups,
        data=saved.rows(reading, data) if new is None or data else None,
        prob=prob,
        threads=threads,
    )
    saved.deliver(found, output, plot, as_json)
