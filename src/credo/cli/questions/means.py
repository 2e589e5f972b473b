"""``credo means``"""

from typing import TYPE_CHECKING, Annotated

import typer

from credo.cli import averaging, saved
from credo.cli.reading import Reading

if TYPE_CHECKING:
    from credo.analysis.estimates import Estimates


def command(
    model: saved.SavedModel,
    reading: Reading,
    deliver: saved.Delivery,
    options: averaging.AverageOptions,
    variable: Annotated[str | None, typer.Argument(help="The column to set to each level.")] = None,
    scale: averaging.Scale = "modelled",
    pairs: Annotated[
        bool, typer.Option("--pairs", help="Give the difference of every pair.")
    ] = False,
    across: averaging.Across = None,
    compare: Annotated[
        str | None, typer.Option(metavar="NAME", help="Pairs as a difference, ratio or odds.")
    ] = None,
    against: Annotated[
        str | None, typer.Option(metavar="LEVEL", help="Set each level against this one.")
    ] = None,
) -> None:
    """Marginal means and their differences, or averages over a population."""
    fit = saved.regression(model)
    keywords = options.keywords(saved.rows(reading, options.data), variable)
    found: Estimates = fit.means(variable, scale=scale, **keywords)
    if pairs or compare or against:
        found = found.pairs(scale=compare, against=against)
    for name in across or ():
        found = found.pairs(name)
    deliver(found)
