"""``credo means``"""

from typing import Annotated, Any

import typer

from credo.cli import averaging, saved
from credo.cli.output import AsJson, Threads
from credo.cli.reading import Reading, reads_tables


@reads_tables
def command(
    model: saved.SavedModel,
    reading: Reading,
    variable: Annotated[str | None, typer.Argument(help="The column to set to each level.")] = None,
    data: saved.Data = None,
    by: averaging.By = None,
    at: averaging.At = None,
    within: averaging.Within = None,
    over: averaging.Over = "rows",
    groups: averaging.Groups = None,
    weights: averaging.Weights = None,
    scale: averaging.Scale = "modelled",
    pairs: averaging.Pairs = False,
    across: averaging.Across = None,
    compare: Annotated[
        str | None, typer.Option(metavar="NAME", help="Pairs as a difference, ratio or odds.")
    ] = None,
    against: Annotated[
        str | None, typer.Option(metavar="LEVEL", help="Set each level against this one.")
    ] = None,
    prob: saved.ModelProb = None,
    output: saved.Output = None,
    plot: saved.Plot = None,
    as_json: AsJson = False,
    threads: Threads = None,
) -> None:
    """Marginal means and their differences, or averages over a population."""
    found: Any = saved.regression(model).means(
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
    if pairs or compare or against:
        found = found.pairs(scale=compare, against=against)
    for name in across or ():
        found = found.pairs(name)
    saved.deliver(found, output, plot, as_json)
