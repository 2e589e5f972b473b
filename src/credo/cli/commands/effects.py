"""``credo effects``"""

from typing import Annotated

import typer

from credo.cli import saved
from credo.cli.output import AsJson, Threads
from credo.cli.reading import Reading, reads_tables
from credo.errors import ParameterError


@reads_tables
def command(
    model: saved.SavedModel,
    reading: Reading,
    variables: Annotated[
        list[str] | None, typer.Argument(help="The columns to change. [default: each predictor]")
    ] = None,
    data: saved.Data = None,
    by: saved.By = None,
    change: Annotated[
        float | None, typer.Option(help="Add this much, in place of taking the slope.")
    ] = None,
    between: Annotated[
        str | None, typer.Option(metavar="A,B", help="Change the column from A to B.")
    ] = None,
    at: Annotated[
        str | None, typer.Option(metavar="A,B,C", help="Give the average prediction at each value.")
    ] = None,
    scale: Annotated[
        str, typer.Option(metavar="NAME", help="difference, ratio or odds.")
    ] = "difference",
    prob: saved.ModelProb = None,
    output: saved.Output = None,
    plot: saved.Plot = None,
    as_json: AsJson = False,
    threads: Threads = None,
) -> None:
    """Average effects and contrasts, on the outcome's scale."""
    fit, rows = saved.regression(model), saved.rows(reading, data)
    if at is None:
        found = fit.effects(
            variables or None,
            by,
            change=change,
            between=saved.values(between),
            scale=scale,
            data=rows,
            prob=prob,
            threads=threads,
        )
        saved.deliver(found, output, plot, as_json)
    elif (
        variables and len(variables) == 1 and (change, between, scale) == (None, None, "difference")
    ):
        curve = fit.curve(
            variables[0], by, at=saved.values(at), data=rows, prob=prob, threads=threads
        )
        saved.deliver(curve, output, plot, as_json)
    else:
        raise ParameterError("--at takes one column, and no --change, --between or --scale.")
