"""``credo effects``"""

from typing import TYPE_CHECKING, Annotated

import typer

from credo.cli import averaging, saved
from credo.cli.reading import Reading
from credo.errors import ParameterError

if TYPE_CHECKING:
    from credo.analysis.estimates import Estimates


def command(
    model: saved.SavedModel,
    reading: Reading,
    deliver: saved.Delivery,
    options: averaging.AverageOptions,
    variables: Annotated[
        list[str] | None, typer.Argument(help="The columns to change. [default: each predictor]")
    ] = None,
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
) -> None:
    """Average effects and contrasts, on the outcome's scale."""
    fit, sole = saved.regression(model), variables[0] if variables and not variables[1:] else None
    keywords = options.keywords(saved.rows(reading, options.data), sole)
    found: Estimates
    if sole is None or sole not in keywords["at"]:
        listed = saved.values(between)
        found = fit.effects(
            variables or None, change=change, between=listed, scale=scale, **keywords
        )
    elif (change, between, scale) == (None, None, "difference"):
        found = fit.curve(sole, **keywords)
    else:
        raise ParameterError(
            "With the column's own values in --at, this gives its means. "
            "Leave out --change, --between and --scale."
        )
    for name in across or ():
        found = found.pairs(name)
    deliver(found)
