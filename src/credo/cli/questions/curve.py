"""``credo curve``"""

from typing import Annotated

import typer

from credo.cli import averaging, saved
from credo.cli.output import AsJson, Threads
from credo.cli.reading import Reading, reads_tables


@reads_tables
def command(
    model: saved.SavedModel,
    reading: Reading,
    variable: Annotated[str, typer.Argument(help="The column to run across its range.")],
    data: saved.Data = None,
    by: averaging.By = None,
    at: averaging.At = None,
    within: averaging.Within = None,
    over: averaging.Over = "rows",
    groups: averaging.Groups = None,
    weights: averaging.Weights = None,
    scale: averaging.Scale = "modelled",
    prob: saved.ModelProb = None,
    output: saved.Output = None,
    plot: saved.Plot = None,
    as_json: AsJson = False,
    threads: Threads = None,
) -> None:
    """The average prediction as one column changes."""
    found = saved.regression(model).curve(
        variable,
        by,
        at=averaging.settings(at, variable),
        within=within,
        over=over,
        groups=groups,
        scale=scale,
        data=saved.rows(reading, data),
        weights=weights,
        prob=prob,
        threads=threads,
    )
    saved.deliver(found, output, plot, as_json)
