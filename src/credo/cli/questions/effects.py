"""``credo effects``"""

from typing import Annotated, Any

import typer

from credo.cli import averaging, saved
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
    by: averaging.By = None,
    at: averaging.At = None,
    within: averaging.Within = None,
    over: averaging.Over = "rows",
    groups: averaging.Groups = None,
    weights: averaging.Weights = None,
    change: Annotated[
        float | None, typer.Option(help="Add this much, in place of taking the slope.")
    ] = None,
    between: Annotated[
        str | None, typer.Option(metavar="A,B", help="Change the column from A to B.")
    ] = None,
    scale: Annotated[
        str, typer.Option(metavar="NAME", help="difference, ratio, odds, original or link.")
    ] = "difference",
    across: averaging.Across = None,
    prob: saved.ModelProb = None,
    output: saved.Output = None,
    plot: saved.Plot = None,
    as_json: AsJson = False,
    threads: Threads = None,
) -> None:
    """Average effects and contrasts, on the outcome's scale."""
    fit, sole = saved.regression(model), variables[0] if variables and not variables[1:] else None
    options: dict[str, Any] = {
        "at": averaging.settings(at, sole),
        "data": saved.rows(reading, data),
    }
    options |= {"within": within, "over": over, "groups": groups, "weights": weights}
    options |= {"prob": prob, "threads": threads}
    found: Any
    if sole is None or sole not in options["at"]:
        listed = saved.values(between)
        found = fit.effects(
            variables or None, by, change=change, between=listed, scale=scale, **options
        )
    elif (change, between, scale) == (None, None, "difference"):
        found = fit.curve(sole, by, **options)
    else:
        raise ParameterError(
            "With the column's own values in --at, this gives its means. "
            "Leave out --change, --between and --scale."
        )
    for name in across or ():
        found = found.pairs(name)
    saved.deliver(found, output, plot, as_json)
